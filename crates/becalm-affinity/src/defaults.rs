//! Takes out of an operator's defaults whatever a pod has a rule of its own for.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::{
    NodeAffinity, NodeSelectorTerm, PodAffinityTerm, PodSpec, WeightedPodAffinityTerm,
};

use crate::nodes::NAME_FIELD;

/// The required and the preferred terms of a pod affinity or anti-affinity.
type PodTerms<'t> =
    (&'t mut Option<Vec<PodAffinityTerm>>, &'t mut Option<Vec<WeightedPodAffinityTerm>>);

pub(crate) fn give_way(defaults: &mut PodSpec, pod: &PodSpec) {
    let mut own = PodSpec { affinity: pod.affinity.clone(), ..PodSpec::default() };
    let spread_keys: BTreeSet<&String> =
        pod.topology_spread_constraints.iter().flatten().map(|it| &it.topology_key).collect();
    if let Some(constraints) = &mut defaults.topology_spread_constraints {
        constraints.retain(|it| !spread_keys.contains(&it.topology_key));
    }

    let mut topology_keys: BTreeSet<String> = BTreeSet::new();
    for (required, preferred) in pod_terms(&mut own) {
        let terms = required
            .iter()
            .flatten()
            .chain(preferred.iter().flatten().map(|it| &it.pod_affinity_term));
        topology_keys.extend(terms.map(|term| term.topology_key.clone()));
    }
    let stays = |term: &PodAffinityTerm| !topology_keys.contains(&term.topology_key);
    for (required, preferred) in pod_terms(defaults) {
        required.iter_mut().for_each(|terms| terms.retain(stays));
        preferred.iter_mut().for_each(|terms| terms.retain(|it| stays(&it.pod_affinity_term)));
    }

    let mut node_keys: BTreeSet<String> =
        pod.node_selector.iter().flat_map(|it| it.keys().cloned()).collect();
    node_keys.extend(pod.node_name.as_ref().map(|_| NAME_FIELD.into()));
    for term in node_affinity(&mut own).into_iter().flat_map(node_terms) {
        node_keys.extend(
            term.match_expressions
                .iter()
                .chain(&term.match_fields)
                .flatten()
                .map(|it| it.key.clone()),
        );
    }
    if let Some(nodes) = node_affinity(defaults) {
        drop_keys(nodes, &node_keys);
    }
}

fn pod_terms(pod: &mut PodSpec) -> Vec<PodTerms<'_>> {
    let Some(affinity) = &mut pod.affinity else { return Vec::new() };
    let near = affinity.pod_affinity.as_mut().map(|it| {
        (
            &mut it.required_during_scheduling_ignored_during_execution,
            &mut it.preferred_during_scheduling_ignored_during_execution,
        )
    });
    let apart = affinity.pod_anti_affinity.as_mut().map(|it| {
        (
            &mut it.required_during_scheduling_ignored_during_execution,
            &mut it.preferred_during_scheduling_ignored_during_execution,
        )
    });
    near.into_iter().chain(apart).collect()
}

fn node_affinity(pod: &mut PodSpec) -> Option<&mut NodeAffinity> {
    pod.affinity.as_mut()?.node_affinity.as_mut()
}

fn node_terms(nodes: &mut NodeAffinity) -> impl Iterator<Item = &mut NodeSelectorTerm> {
    let required = nodes.required_during_scheduling_ignored_during_execution.iter_mut();
    let preferred = nodes.preferred_during_scheduling_ignored_during_execution.iter_mut().flatten();
    required
        .flat_map(|it| &mut it.node_selector_terms)
        .chain(preferred.map(|it| &mut it.preference))
}

fn drop_keys(nodes: &mut NodeAffinity, keys: &BTreeSet<String>) {
    for term in node_terms(nodes) {
        for tests in [&mut term.match_expressions, &mut term.match_fields] {
            tests.iter_mut().for_each(|tests| tests.retain(|test| !keys.contains(&test.key)));
            tests.take_if(|tests| tests.is_empty());
        }
    }
    // A term that has lost its last requirement should match every node, but the API reads an empty
    // term as matching none.
    let required = &mut nodes.required_during_scheduling_ignored_during_execution;
    required.take_if(|it| it.node_selector_terms.contains(&NodeSelectorTerm::default()));
}
