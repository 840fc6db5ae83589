//! Reads the API's own types into builders, so that one set of rules holds for both.

use k8s_openapi::{
    api::core::v1::{
        Affinity, NodeSelectorRequirement, NodeSelectorTerm, PodAffinityTerm,
        WeightedPodAffinityTerm,
    },
    apimachinery::pkg::apis::meta::v1::LabelSelector,
};

use crate::{
    Error, Nodes, Peers, Placement, Requirement, Selector, label,
    nodes::{NAME_FIELD, NodeSet},
    requirement::Operator,
    strings,
};

impl Placement {
    /// Adds every rule of an existing affinity, or of an `Option` of one.
    ///
    /// Empty forms keep the meaning that the API gives them: an empty node term matches no node,
    /// `labelSelector: {}` every pod, and a missing `labelSelector` none. An empty list of node
    /// terms, which the server refuses, is no rule.
    pub fn and<'a>(self, affinity: impl Into<Option<&'a Affinity>>) -> Self {
        affinity
            .into()
            .into_iter()
            .fold(self, |this, found| Reader { omit_empty: false }.add(this, found))
    }

    /// As [`and`](Self::and), but reads each `In` as "one of these, if there are any".
    pub fn and_omitting_empty<'a>(self, affinity: impl Into<Option<&'a Affinity>>) -> Self {
        affinity
            .into()
            .into_iter()
            .fold(self, |this, found| Reader { omit_empty: true }.add(this, found))
    }
}

impl From<&LabelSelector> for Selector {
    fn from(selector: &LabelSelector) -> Self {
        Reader { omit_empty: false }.selector(selector)
    }
}

#[derive(Clone, Copy)]
struct Reader {
    /// Whether `In []` means "if there are any".
    omit_empty: bool,
}

impl Reader {
    fn add(self, mut placement: Placement, affinity: &Affinity) -> Placement {
        if let Some(nodes) = &affinity.node_affinity {
            let required = nodes.required_during_scheduling_ignored_during_execution.iter();
            // The server refuses a list without terms: it comes from having no requirements.
            for terms in required.map(|r| &r.node_selector_terms).filter(|t| !t.is_empty()) {
                placement =
                    placement.require_nodes(Nodes::any_of(terms.iter().map(|t| self.nodes(t))));
            }
            for term in nodes.preferred_during_scheduling_ignored_during_execution.iter().flatten()
            {
                placement = placement.prefer_nodes(term.weight, self.nodes(&term.preference));
            }
        }
        let weighted =
            |term: &WeightedPodAffinityTerm| (term.weight, self.peers(&term.pod_affinity_term));
        if let Some(near) = &affinity.pod_affinity {
            let required =
                near.required_during_scheduling_ignored_during_execution.iter().flatten();
            placement =
                required.map(|term| self.peers(term)).fold(placement, Placement::require_near);
            let preferred =
                near.preferred_during_scheduling_ignored_during_execution.iter().flatten();
            for (weight, peers) in preferred.map(weighted) {
                placement = placement.prefer_near(weight, peers);
            }
        }
        if let Some(apart) = &affinity.pod_anti_affinity {
            let required =
                apart.required_during_scheduling_ignored_during_execution.iter().flatten();
            placement =
                required.map(|term| self.peers(term)).fold(placement, Placement::require_apart);
            let preferred =
                apart.preferred_during_scheduling_ignored_during_execution.iter().flatten();
            for (weight, peers) in preferred.map(weighted) {
                placement = placement.prefer_apart(weight, peers);
            }
        }
        placement
    }

    fn selector(self, selector: &LabelSelector) -> Selector {
        let expressions = selector.match_expressions.iter().flatten().map(|test| {
            let read = self.requirement(&test.key, &test.operator, test.values.as_deref(), false);
            read.map_or_else(|error| failed_selector(Some(error), None), Selector::from)
        });
        expressions.fold(Selector::labels(selector.match_labels.iter().flatten()), Selector::and)
    }

    fn nodes(self, term: &NodeSelectorTerm) -> Nodes {
        let labels = term.match_expressions.iter().flatten().map(|test| {
            self.requirement(&test.key, &test.operator, test.values.as_deref(), true)
                .map(Nodes::from)
        });
        let names = term.match_fields.iter().flatten().map(|test| self.names(test));
        let parts =
            labels.chain(names).map(|part| part.unwrap_or_else(|e| Nodes(NodeSet::Invalid(e))));
        let empty =
            || Nodes(NodeSet::None(Error::matches_nothing("an empty term matches no node")));
        parts.reduce(Nodes::and).unwrap_or_else(empty)
    }

    fn names(self, test: &NodeSelectorRequirement) -> Result<Nodes, Error> {
        let names = test.values.iter().flatten();
        match (&*test.key, &*test.operator) {
            (NAME_FIELD, "In") if self.omit_empty => Ok(Nodes::named_if_any(names)),
            (NAME_FIELD, "In") => Ok(Nodes::named(names)),
            (NAME_FIELD, "NotIn") => Ok(Nodes::not_named(names)),
            (NAME_FIELD, other) => Err(Error::invalid(
                "the operator of metadata.name",
                other,
                "it must be In or NotIn",
            )),
            (other, _) => {
                Err(Error::invalid("a key in matchFields", other, "it must be metadata.name"))
            }
        }
    }

    fn peers(self, term: &PodAffinityTerm) -> Peers {
        let selector = |selector: &LabelSelector| self.selector(selector).or_all();
        let missing =
            || failed_selector(None, Some(Error::matches_nothing("it has no labelSelector")));
        let pods = term.label_selector.as_ref().map_or_else(missing, selector);
        // In a stored Pod the server has put each key's value into the selector, and it refuses a new
        // pod that has both.
        let tests =
            term.label_selector.iter().flat_map(|selector| &selector.match_expressions).flatten();
        let resolved = strings(
            tests
                .filter(|it| it.operator == "In" && it.values.iter().flatten().count() == 1)
                .map(|it| &it.key),
        );
        let mut peers = Peers::sharing(&term.topology_key, pods)
            .match_label_keys(
                term.match_label_keys.iter().flatten().filter(|key| !resolved.contains(*key)),
            )
            .mismatch_label_keys(term.mismatch_label_keys.iter().flatten());
        if let Some(names) = term.namespaces.as_ref().filter(|names| !names.is_empty()) {
            peers = peers.namespaces(names);
        }
        term.namespace_selector.iter().map(selector).fold(peers, Peers::namespace_selector)
    }

    fn requirement(
        self,
        key: &str,
        operator: &str,
        values: Option<&[String]>,
        of_nodes: bool,
    ) -> Result<Requirement, Error> {
        let mut allowed = Operator::ALL.into_iter().filter(|known| of_nodes || !known.is_numeric());
        let Some(operator) = allowed.find(|known| known.name() == operator) else {
            let reason = "it must be In, NotIn, Exists, DoesNotExist or, for nodes, Gt or Lt";
            return Err(Error::invalid(format!("the operator of {key:.320}"), operator, reason));
        };
        let values = strings(values.unwrap_or_default());
        let reason = match (operator, values.len()) {
            (Operator::Exists | Operator::DoesNotExist, 1..) => "its operator takes no values",
            (Operator::Gt | Operator::Lt, 0 | 2..) => "its operator takes exactly one value",
            _ => {
                return Ok(Requirement {
                    if_any: self.omit_empty,
                    ..label(key).test(operator, values)
                });
            }
        };
        let field = format!("the list of values of {key:.320}");
        Err(Error::invalid(field, &Vec::from_iter(values).join(", "), reason))
    }
}

fn failed_selector(invalid: Option<Error>, nothing: Option<Error>) -> Selector {
    let mut selector = Selector::blank();
    selector.invalid = invalid;
    selector.nothing = nothing;
    selector
}
