//! All the rules of one pod.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::{
    Affinity, NodeAffinity, NodeSelector, PodAffinity, PodAffinityTerm, PodAntiAffinity, PodSpec,
    PreferredSchedulingTerm, TopologySpreadConstraint, WeightedPodAffinityTerm,
};

use crate::{
    Error, Nodes, Peers, Selector, Spread, ZONE,
    nodes::NodeSet,
    non_default, non_empty,
    peers::{PodTerm, can_match_one_pod},
    selector::Choice,
    spread, syntax,
    terms::{Term, Terms, check_size},
};

/// Where a pod may run. Every rule that is added must hold as well.
///
/// The first mistake is kept, and comes out of [`affinity`](Self::affinity),
/// [`topology_spread`](Self::topology_spread) and [`apply_to`](Self::apply_to). A weight is 1 to
/// 100. A preference or anti-affinity that can match nothing has no effect, and is left out.
///
/// ```
/// use becalm_affinity::{Peers, Placement, label};
/// use k8s_openapi::api::core::v1::{Affinity, PodSpec};
///
/// let from_the_user: Option<Affinity> = None;
/// let mut pod = PodSpec::default();
/// Placement::new()
///     .require_nodes(label("kubernetes.io/os").is("linux"))
///     .prefer_nodes(50, label("disk").is("ssd"))
///     .prefer_near(10, Peers::in_zone([("app", "db")]))
///     .and(&from_the_user)
///     .apply_to(&mut pod)?;
/// assert!(pod.affinity.is_some());
/// # Ok::<(), becalm_affinity::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Placement {
    required_nodes: Option<Terms>,
    preferred_nodes: Vec<(i32, Term)>,
    preferred_bytes: usize,
    near: PodRules,
    apart: PodRules,
    spread: Vec<TopologySpreadConstraint>,
    error: Option<Error>,
}

#[derive(Clone, Debug, Default)]
struct PodRules {
    required: BTreeSet<PodTerm>,
    preferred: Vec<(i32, PodTerm)>,
}

impl Placement {
    /// A placement with no rule, which lets the pod run anywhere.
    pub fn new() -> Self {
        Self::default()
    }

    /// Lets the pod run only on these nodes.
    pub fn require_nodes(self, nodes: impl Into<Nodes>) -> Self {
        self.add("required node affinity", |this| {
            let so_far = Nodes(this.required_nodes.take().map_or(NodeSet::All, NodeSet::Some));
            match so_far.and(nodes).0 {
                NodeSet::All => {}
                NodeSet::Some(terms) => this.required_nodes = Some(terms),
                NodeSet::None(error) | NodeSet::Invalid(error) => return Err(error),
            }
            Ok(())
        })
    }

    /// Prefers these nodes. A node earns the weight for each alternative that it meets.
    pub fn prefer_nodes(self, weight: i32, nodes: impl Into<Nodes>) -> Self {
        self.add("preferred node affinity", |this| {
            syntax::weight(weight)?;
            match nodes.into().0 {
                NodeSet::All | NodeSet::None(_) => {}
                NodeSet::Some(terms) => {
                    this.preferred_bytes += terms.bytes();
                    check_size(this.preferred_bytes)?;
                    this.preferred_nodes
                        .extend(terms.spelled_out().into_iter().map(|term| (weight, term)));
                }
                NodeSet::Invalid(error) => return Err(error),
            }
            Ok(())
        })
    }

    /// Lets the pod run only where these pods are. Of several such rules, the scheduler counts only
    /// the pods that match **all**: two rules do not mean "near a database and near a cache". Use
    /// [`prefer_near`](Self::prefer_near) for one of them. Rules that no one pod can match are an
    /// error.
    ///
    /// While no such pod exists, a pod that matches the rules itself may run anywhere.
    pub fn require_near(self, peers: Peers) -> Self {
        self.add("required pod affinity", |this| match peers.resolve()? {
            Choice::Nothing(why) => Err(why),
            choice => this.near.add(None, choice),
        })
    }

    /// Prefers the places where these pods are.
    pub fn prefer_near(self, weight: i32, peers: Peers) -> Self {
        self.add("preferred pod affinity", |this| this.near.add(Some(weight), peers.resolve()?))
    }

    /// Keeps the pod away from where these pods are.
    pub fn require_apart(self, peers: Peers) -> Self {
        self.add("required pod anti-affinity", |this| this.apart.add(None, peers.resolve()?))
    }

    /// Prefers the places where these pods are not.
    pub fn prefer_apart(self, weight: i32, peers: Peers) -> Self {
        self.add("preferred pod anti-affinity", |this| {
            this.apart.add(Some(weight), peers.resolve()?)
        })
    }

    /// Keeps the pod off any node that has one of these pods. Give it the pod's own labels.
    ///
    /// **This stalls a Deployment's rollout** when no node is free: the new pod waits for an old one to
    /// go, and the old for the new. Set `maxSurge: 0` and `maxUnavailable: 1`. Or, from Kubernetes 1.31,
    /// let old and new pods share a node, as in the example of [`Peers`]. StatefulSets never stall so.
    pub fn one_per_node(self, pods: impl Into<Selector>) -> Self {
        self.require_apart(Peers::on_node(pods))
    }

    /// Adds a topology spread constraint. It is no part of the [`affinity`](Self::affinity).
    pub fn spread(self, spread: Spread) -> Self {
        self.add(spread::RULE, |this| spread.resolve().map(|found| this.spread.extend(found)))
    }

    /// Prefers an even spread of these pods over the zones. A cluster without zones still runs them.
    pub fn spread_over_zones(self, pods: impl Into<Selector>) -> Self {
        self.spread(Spread::over(ZONE, pods))
    }

    /// The affinity, or `None` if there is nothing to say.
    ///
    /// # Errors
    /// The first mistake in any rule.
    pub fn affinity(&self) -> Result<Option<Affinity>, Error> {
        self.check()?;
        let required = self.required_nodes.as_ref().map(|terms| NodeSelector {
            node_selector_terms: terms.spelled_out().iter().map(Term::build).collect(),
        });
        let preferred = heaviest_first(&self.preferred_nodes).map(|(weight, term)| {
            PreferredSchedulingTerm { weight: *weight, preference: term.build() }
        });
        Ok(non_default(Affinity {
            node_affinity: non_default(NodeAffinity {
                required_during_scheduling_ignored_during_execution: required,
                preferred_during_scheduling_ignored_during_execution: non_empty(preferred),
            }),
            pod_affinity: non_default(PodAffinity {
                required_during_scheduling_ignored_during_execution: self.near.required(),
                preferred_during_scheduling_ignored_during_execution: self.near.preferred(),
            }),
            pod_anti_affinity: non_default(PodAntiAffinity {
                required_during_scheduling_ignored_during_execution: self.apart.required(),
                preferred_during_scheduling_ignored_during_execution: self.apart.preferred(),
            }),
        }))
    }

    /// The topology spread constraints, or `None` if there are none.
    ///
    /// # Errors
    /// The first mistake in any rule, or two constraints that the server would not take together.
    pub fn topology_spread(&self) -> Result<Option<Vec<TopologySpreadConstraint>>, Error> {
        self.check()?;
        spread::arrange(self.spread.clone())
    }

    /// Adds these rules to those that the pod has, whose affinity is tidied on the way. Start from
    /// a fresh pod on each pass: the weights of preferences add up.
    ///
    /// Where the two clash, the pod's own rule stays alone. A preferred spread gives way to any of the
    /// pod's constraints for its key, and a required one to a required one. A
    /// [`require_near`](Self::require_near) gives way if no one pod could match it and the pod's.
    ///
    /// # Errors
    /// If these rules or the pod's have a mistake. The pod is then left as it was.
    pub fn apply_to(&self, pod: &mut PodSpec) -> Result<(), Error> {
        self.topology_spread()?;
        let theirs: Vec<_> = pod.topology_spread_constraints.iter().flatten().cloned().collect();
        let mut ours = self.clone();
        let near = Self::new().and(&pod.affinity).near.required;
        ours.spread.retain(|default| !theirs.iter().any(|own| spread::gives_way(default, own)));
        ours.near
            .required
            .retain(|term| can_match_one_pod(&near.iter().chain([term]).cloned().collect()));
        let mut both = ours.and(&pod.affinity);
        both.spread.extend(theirs);
        pod.affinity = both.affinity()?;
        pod.topology_spread_constraints = both.topology_spread()?;
        Ok(())
    }

    /// As [`apply_to`](Self::apply_to), for defaults that a user may override. Each gives way if the pod
    /// has any rule of its sort for the same key, be that required or preferred.
    ///
    /// | A default about | Gives way to |
    /// |---|---|
    /// | a label of nodes, or their name | a node affinity or a `nodeSelector` with that key |
    /// | being near pods, or apart from them | a pod affinity or anti-affinity with that topology key |
    /// | a spread | a constraint with that topology key |
    ///
    /// ```
    /// use becalm_affinity::{Placement, label};
    /// use k8s_openapi::api::core::v1::PodSpec;
    ///
    /// let mut pod = PodSpec { node_selector: Some([("disk".into(), "hdd".into())].into()), ..Default::default() };
    /// Placement::new().require_nodes(label("disk").is("ssd")).apply_as_defaults(&mut pod)?;
    /// assert!(pod.affinity.is_none());
    /// # Ok::<(), becalm_affinity::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for [`apply_to`](Self::apply_to).
    pub fn apply_as_defaults(&self, pod: &mut PodSpec) -> Result<(), Error> {
        let mut defaults = PodSpec {
            affinity: self.affinity()?,
            topology_spread_constraints: self.topology_spread()?,
            ..PodSpec::default()
        };
        crate::defaults::give_way(&mut defaults, pod);
        let spread = defaults.topology_spread_constraints.unwrap_or_default();
        Self { spread, ..Self::new().and(&defaults.affinity) }.apply_to(pod)
    }

    fn add(mut self, rule: &'static str, add: impl FnOnce(&mut Self) -> Result<(), Error>) -> Self {
        if self.error.is_none() {
            self.error = add(&mut self).err().map(|error| error.in_rule(rule));
        }
        self
    }

    fn check(&self) -> Result<(), Error> {
        self.error.clone().map_or(Ok(()), Err)?;
        let reason = "the scheduler looks for one pod that matches every term, and none can";
        let nothing = || Error::matches_nothing(reason).in_rule("required pod affinity");
        can_match_one_pod(&self.near.required).then_some(()).ok_or_else(nothing)
    }
}

impl PodRules {
    fn add(&mut self, weight: Option<i32>, choice: Choice<PodTerm>) -> Result<(), Error> {
        weight.map_or(Ok(()), syntax::weight)?;
        match (weight, choice) {
            (None, Choice::Of(term)) => self.required.extend([term]),
            (Some(weight), Choice::Of(term)) => self.preferred.push((weight, term)),
            (_, Choice::LeftOut | Choice::Nothing(_)) => {}
        }
        Ok(())
    }

    fn required(&self) -> Option<Vec<PodAffinityTerm>> {
        non_empty(self.required.iter().map(PodTerm::build))
    }

    fn preferred(&self) -> Option<Vec<WeightedPodAffinityTerm>> {
        non_empty(heaviest_first(&self.preferred).map(|(weight, term)| WeightedPodAffinityTerm {
            weight: *weight,
            pod_affinity_term: term.build(),
        }))
    }
}

/// Equal terms all stay, since the scheduler adds their weights.
fn heaviest_first<T: Ord>(terms: &[(i32, T)]) -> impl Iterator<Item = &(i32, T)> {
    let mut sorted = Vec::from_iter(terms);
    sorted.sort_by_key(|(weight, term)| (-weight, term));
    sorted.into_iter()
}
