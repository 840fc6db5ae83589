use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use parking_lot::{Mutex, MutexGuard};
use prometheus_client::{
    metrics::{counter::Counter, family::Family},
    registry::Registry,
};

use super::Observer;
use crate::model::{Cause, Error, Observation, Target};

const OUTCOMES: [&str; 5] = ["created", "failed", "replacing", "unchanged", "updated"];
/// The default limit on series is the number of objects that the applier remembers.
const MOST_SERIES: usize = 100_000;

type Labels = Vec<(&'static str, String)>;

/// An [`Observer`] that keeps Prometheus counters.
///
/// | Counter | Labels | Counts |
/// |---|---|---|
/// | `becalm_out_of_band_modifications_total` | `component_name="priorityclass/NAME"`, and `component_namespace` if there is one | outside changes that were repaired, deletions included |
/// | `becalm_applies_total` | `outcome`: created, unchanged, updated, replacing, failed or deleted | calls, and grown claims |
///
/// An object's series exists, at 0, from its first apply, even one that fails. It stays until the
/// object is [forgotten](crate::Applier::forget).
///
/// ```
/// use becalm_apply::{Applier, Metrics};
/// use prometheus_client::registry::Registry;
///
/// fn with_metrics(applier: Applier, registry: &mut Registry) -> Applier {
///     applier.observer(Metrics::register(registry).most_series(1000))
/// }
/// ```
#[derive(Clone, Debug)]
pub struct Metrics(Arc<Mutex<Counters>>);

// A panic cannot leave the state half changed, so callers may keep this across `catch_unwind`.
impl std::panic::UnwindSafe for Metrics {}
impl std::panic::RefUnwindSafe for Metrics {}

#[derive(Debug)]
struct Counters {
    outcomes: Family<[(&'static str, &'static str); 1], Counter>,
    repairs: Family<Labels, Counter>,
    /// The API groups of the objects in each series. Kinds of different groups may share a name.
    groups: BTreeMap<Labels, BTreeSet<String>>,
    most_series: usize,
}

impl Metrics {
    /// Adds the counters to a registry. Call it once; clones share them.
    #[must_use = "the counters move only if this is given to an applier as its observer"]
    pub fn register(registry: &mut Registry) -> Self {
        let outcomes = Family::<_, Counter>::default();
        let repairs = Family::default();
        OUTCOMES
            .into_iter()
            .for_each(|outcome| drop(outcomes.get_or_create(&[("outcome", outcome)])));
        registry.register(
            "becalm_applies",
            "Calls to make an object match, by outcome",
            outcomes.clone(),
        );
        let help = "Changes by someone else that were repaired";
        registry.register("becalm_out_of_band_modifications", help, repairs.clone());
        Self(Arc::new(Mutex::new(Counters {
            outcomes,
            repairs,
            groups: BTreeMap::new(),
            most_series: MOST_SERIES,
        })))
    }

    /// Limits the objects that have a series of their own; the default is 100,000. Those that come later
    /// are counted together as `component_name="other"`. No series is evicted, so no counter falls.
    #[must_use]
    pub fn most_series(self, most: usize) -> Self {
        self.counters().most_series = most;
        self
    }

    fn count(&self, target: &Target, outcome: &'static str, is_repair: bool) {
        let mut counters = self.counters();
        let mut labels = labels(target);
        counters.outcomes.get_or_create(&[("outcome", outcome)]).inc();
        if counters.groups.len() < counters.most_series || counters.groups.contains_key(&labels) {
            counters.groups.entry(labels.clone()).or_default().insert(target.group().into());
        } else {
            labels = vec![("component_name", "other".into())];
        }
        counters.repairs.get_or_create(&labels).inc_by(is_repair.into());
    }

    fn count_outcome(&self, observation: &Observation) {
        self.counters().outcomes.get_or_create(&[("outcome", observation.outcome.word())]).inc();
    }

    fn counters(&self) -> MutexGuard<'_, Counters> {
        self.0.lock()
    }
}

fn labels(target: &Target) -> Labels {
    let name = format!("{}/{}", target.kind().to_lowercase(), target.name());
    let namespace = target.namespace.clone().map(|namespace| ("component_namespace", namespace));
    [("component_name", name)].into_iter().chain(namespace).collect()
}

impl Observer for Metrics {
    fn applied(&self, observation: &Observation) {
        // Nothing would ever forget the series of a claim, which we do not apply.
        if observation.is_claim {
            return self.count_outcome(observation);
        }
        let is_repair = matches!(observation.cause(), Some(Cause::Outside { .. }));
        self.count(observation.target(), observation.outcome().word(), is_repair);
    }

    fn deleted(&self, observation: &Observation) {
        self.count_outcome(observation);
    }

    fn failed(&self, target: &Target, _: &Error) {
        self.count(target, "failed", false);
    }

    fn forgotten(&self, target: &Target) {
        let mut counters = self.counters();
        let labels = labels(target);
        if counters
            .groups
            .get_mut(&labels)
            .is_some_and(|groups| groups.remove(target.group()) && groups.is_empty())
        {
            counters.groups.remove(&labels);
            counters.repairs.remove(&labels);
        }
    }
}

#[test]
fn objects_past_the_limit_share_one_series_and_no_counter_falls() {
    let mut registry = Registry::default();
    let metrics = Metrics::register(&mut registry).most_series(2);
    for name in ["a", "b", "c", "d", "a"] {
        let resource = kube::core::ApiResource::erase::<k8s_openapi::api::core::v1::Node>(&());
        metrics.count(&Target { resource, namespace: None, name: name.into() }, "updated", true);
    }
    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &registry).unwrap();
    let series = text.lines().filter_map(|line| Some(line.split_once("{component_name=")?.1));
    assert_eq!(
        BTreeSet::from_iter(series),
        [r#""node/a"} 2"#, r#""node/b"} 1"#, r#""other"} 2"#].into()
    );
}
