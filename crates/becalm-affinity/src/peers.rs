//! The terms of pod affinity and anti-affinity.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::PodAffinityTerm;

use crate::{
    Error, HOSTNAME, Selector, ZONE, non_empty,
    requirement::{Test, can_all_pass},
    selector::{Choice, Tests},
    strings, syntax,
};

/// Other pods, and what counts as being in the same place as they are.
///
/// ```
/// use becalm_affinity::{Peers, Placement};
///
/// let database = Peers::in_zone([("app", "db")]).namespaces(["storage"]);
/// let same_rollout = Peers::on_node([("app", "web")]).match_label_keys(["pod-template-hash"]);
/// let placement = Placement::new().require_near(database).require_apart(same_rollout);
/// assert!(placement.affinity()?.is_some());
/// # Ok::<(), becalm_affinity::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Peers {
    topology_key: String,
    pods: Selector,
    namespaces: Option<BTreeSet<String>>,
    namespace_selector: Option<Selector>,
    match_label_keys: BTreeSet<String>,
    mismatch_label_keys: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct PodTerm {
    topology_key: String,
    pods: Tests,
    namespaces: BTreeSet<String>,
    namespace_selector: Option<Tests>,
    match_label_keys: BTreeSet<String>,
    mismatch_label_keys: BTreeSet<String>,
}

impl Peers {
    /// These pods of the pod's own namespace, on nodes that share the value of this label.
    pub fn sharing(topology_key: impl Into<String>, pods: impl Into<Selector>) -> Self {
        Self {
            topology_key: topology_key.into(),
            pods: pods.into(),
            namespaces: None,
            namespace_selector: None,
            match_label_keys: BTreeSet::new(),
            mismatch_label_keys: BTreeSet::new(),
        }
    }

    /// These pods, on the same node.
    pub fn on_node(pods: impl Into<Selector>) -> Self {
        Self::sharing(HOSTNAME, pods)
    }

    /// These pods, in the same zone.
    pub fn in_zone(pods: impl Into<Selector>) -> Self {
        Self::sharing(ZONE, pods)
    }

    /// Looks in these namespaces instead of the pod's own. An empty list has no pods.
    pub fn namespaces(mut self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.namespaces = Some(strings(names));
        self
    }

    /// Looks in the namespaces that match, and in any that are listed, instead of the pod's own.
    pub fn namespace_selector(mut self, selector: impl Into<Selector>) -> Self {
        self.namespace_selector = Some(selector.into());
        self
    }

    /// Counts only the pods that have this pod's own values for these labels.
    pub fn match_label_keys(mut self, keys: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.match_label_keys = strings(keys);
        self
    }

    /// Counts only the pods that lack this pod's own values for these labels.
    pub fn mismatch_label_keys(mut self, keys: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.mismatch_label_keys = strings(keys);
        self
    }

    pub(crate) fn resolve(self) -> Result<Choice<PodTerm>, Error> {
        let Self { topology_key, match_label_keys, mismatch_label_keys, .. } = self;
        syntax::key("the topology key", &topology_key)?;
        self.namespaces.iter().flatten().try_for_each(|name| syntax::namespace(name))?;
        for key in &mismatch_label_keys {
            syntax::key("a key in mismatchLabelKeys", key)?;
            if match_label_keys.contains(key) {
                let reason = "matchLabelKeys has that key too";
                return Err(Error::invalid("a key in mismatchLabelKeys", key, reason));
            }
        }
        let namespace_selector = self.namespace_selector.map(Selector::resolve).transpose()?;
        let pods = match self.pods.resolve()? {
            Choice::Of(pods) => pods,
            Choice::LeftOut => return Ok(Choice::LeftOut),
            Choice::Nothing(why) => return Ok(Choice::Nothing(why)),
        };
        pods.check_label_keys(&match_label_keys)?;

        // With neither a list nor a selector, the API would look in the pod's own namespace.
        let was_listed = self.namespaces.is_some();
        let namespaces = self.namespaces.unwrap_or_default();
        let namespace_selector = match namespace_selector {
            Some(Choice::Of(tests)) => Some(tests),
            _ if !namespaces.is_empty() => None,
            Some(Choice::Nothing(why)) => return Ok(Choice::Nothing(why)),
            _ if was_listed => return Ok(Choice::Nothing(Error::empty_list("namespaces"))),
            _ => None,
        };
        Ok(Choice::Of(PodTerm {
            topology_key,
            pods,
            namespaces,
            namespace_selector,
            match_label_keys,
            mismatch_label_keys,
        }))
    }
}

/// Whether one pod could match all of these terms, as the scheduler demands of required affinity.
pub(crate) fn can_match_one_pod(terms: &BTreeSet<PodTerm>) -> bool {
    let labels: Vec<Test> = terms.iter().flat_map(|term| term.pods.all()).collect();
    // A term with both a list and a selector, or with neither, may look in any namespace.
    let by_selector = terms.iter().filter(|term| term.namespaces.is_empty());
    let namespaces: Vec<Test> =
        by_selector.flat_map(|term| &term.namespace_selector).flat_map(Tests::all).collect();
    let by_list = terms
        .iter()
        .filter(|term| term.namespace_selector.is_none() && !term.namespaces.is_empty());
    let listed = by_list.map(|term| term.namespaces.clone()).reduce(|a, b| &a & &b);
    can_all_pass(labels.iter())
        && can_all_pass(namespaces.iter())
        && listed.is_none_or(|names| !names.is_empty())
}

impl PodTerm {
    pub(crate) fn build(&self) -> PodAffinityTerm {
        PodAffinityTerm {
            topology_key: self.topology_key.clone(),
            label_selector: Some(self.pods.build()),
            namespaces: non_empty(self.namespaces.iter().cloned()),
            namespace_selector: self.namespace_selector.as_ref().map(Tests::build),
            match_label_keys: non_empty(self.match_label_keys.iter().cloned()),
            mismatch_label_keys: non_empty(self.mismatch_label_keys.iter().cloned()),
        }
    }
}
