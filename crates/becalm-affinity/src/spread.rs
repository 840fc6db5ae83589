//! Topology spread constraints.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::TopologySpreadConstraint;

use crate::{Error, Selector, non_empty, selector::Choice, strings, syntax};

pub(crate) const RULE: &str = "topology spread";

/// An even spread of pods over the values of a node label.
///
/// ```
/// use becalm_affinity::{Placement, Spread};
///
/// let racks = Spread::over("example.com/rack", [("app", "db")]).required().max_skew(2).honor_taints();
/// assert_eq!(Placement::new().spread(racks).topology_spread()?.unwrap()[0].max_skew, 2);
/// # Ok::<(), becalm_affinity::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Spread {
    topology_key: String,
    pods: Selector,
    max_skew: i32,
    is_required: bool,
    min_domains: Option<i32>,
    match_label_keys: BTreeSet<String>,
    ignores_node_affinity: bool,
    honors_taints: bool,
}

impl Spread {
    /// Prefers that the counts of these pods differ by 1 at most (`ScheduleAnyway`).
    pub fn over(topology_key: impl Into<String>, pods: impl Into<Selector>) -> Self {
        Self {
            topology_key: topology_key.into(),
            pods: pods.into(),
            max_skew: 1,
            is_required: false,
            min_domains: None,
            match_label_keys: BTreeSet::new(),
            ignores_node_affinity: false,
            honors_taints: false,
        }
    }

    /// Leaves a pod Pending rather than break the spread (`DoNotSchedule`). Nodes without the label
    /// then get no pods.
    pub fn required(mut self) -> Self {
        self.is_required = true;
        self
    }

    /// How much the counts may differ.
    pub fn max_skew(mut self, skew: i32) -> Self {
        self.max_skew = skew;
        self
    }

    /// How many values of the label to expect. This needs [`required`](Self::required).
    pub fn min_domains(mut self, domains: i32) -> Self {
        self.min_domains = Some(domains);
        self
    }

    /// Counts only the pods that have this pod's own values for these labels.
    pub fn match_label_keys(mut self, keys: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.match_label_keys = strings(keys);
        self
    }

    /// Also counts the nodes that the pod's node affinity rules out.
    pub fn ignore_node_affinity(mut self) -> Self {
        self.ignores_node_affinity = true;
        self
    }

    /// Does not count the nodes whose taints the pod does not tolerate.
    pub fn honor_taints(mut self) -> Self {
        self.honors_taints = true;
        self
    }

    pub(crate) fn resolve(self) -> Result<Option<TopologySpreadConstraint>, Error> {
        syntax::key("the topology key", &self.topology_key)?;
        syntax::positive("maxSkew", self.max_skew)?;
        if let Some(domains) = self.min_domains {
            syntax::positive("minDomains", domains)?;
            if !self.is_required {
                let reason = "only a required spread may have it";
                return Err(Error::invalid("minDomains", &domains.to_string(), reason));
            }
        }
        let pods = match self.pods.resolve()? {
            Choice::Of(pods) => pods,
            Choice::LeftOut => return Ok(None),
            Choice::Nothing(why) => return Err(why),
        };
        pods.check_label_keys(&self.match_label_keys)?;
        let when_unsatisfiable = if self.is_required { "DoNotSchedule" } else { "ScheduleAnyway" };
        Ok(Some(TopologySpreadConstraint {
            topology_key: self.topology_key,
            label_selector: Some(pods.build()),
            max_skew: self.max_skew,
            when_unsatisfiable: when_unsatisfiable.into(),
            min_domains: self.min_domains,
            match_label_keys: non_empty(self.match_label_keys),
            node_affinity_policy: self.ignores_node_affinity.then(|| "Ignore".into()),
            node_taints_policy: self.honors_taints.then(|| "Honor".into()),
        }))
    }
}

/// Sorts the constraints. The server takes one for each key and `whenUnsatisfiable`.
pub(crate) fn arrange(
    mut constraints: Vec<TopologySpreadConstraint>,
) -> Result<Option<Vec<TopologySpreadConstraint>>, Error> {
    fn slot(constraint: &TopologySpreadConstraint) -> (&str, &str) {
        (&constraint.topology_key, &constraint.when_unsatisfiable)
    }
    constraints.sort_by(|a, b| slot(a).cmp(&slot(b)));
    constraints.dedup();
    if let Some([clash, _]) = constraints.windows(2).find(|it| slot(&it[0]) == slot(&it[1])) {
        let reason = "another constraint has that key and the same whenUnsatisfiable";
        return Err(Error::invalid("the topology key", &clash.topology_key, reason).in_rule(RULE));
    }
    Ok(non_empty(constraints))
}

/// Whether one of our constraints gives way to one that the pod has.
pub(crate) fn gives_way(ours: &TopologySpreadConstraint, own: &TopologySpreadConstraint) -> bool {
    ours.topology_key == own.topology_key
        && (ours.when_unsatisfiable == "ScheduleAnyway"
            || ours.when_unsatisfiable == own.when_unsatisfiable)
}
