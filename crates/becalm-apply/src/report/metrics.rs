use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, EncodeMetric},
    metrics::{MetricType, counter::ConstCounter},
    registry::Registry,
};

use crate::{Cause, Error, Observation, Observer, Target};

const OUTCOMES: [&str; 5] = ["created", "failed", "replacing", "unchanged", "updated"];

/// An [`Observer`] that keeps Prometheus counters.
///
/// | Counter | Labels | Counts |
/// |---|---|---|
/// | `becalm_out_of_band_modifications_total` | `component_name="priorityclass/NAME"`, and `component_namespace` if there is one | outside changes that were repaired, deletions included |
/// | `becalm_applies_total` | `outcome`: created, unchanged, updated, replacing or failed | calls |
///
/// An object's series exists, at 0, from its first apply, even one that fails. It stays until the
/// object is [forgotten](crate::Applier::forget).
///
/// ```
/// use becalm_apply::{Applier, Metrics};
/// use prometheus_client::registry::Registry;
///
/// fn with_metrics(applier: Applier, registry: &mut Registry) -> Applier {
///     applier.observer(Metrics::register(registry))
/// }
/// ```
#[derive(Clone, Debug)]
pub struct Metrics(Arc<Counters>);

#[derive(Debug)]
struct Counters(Mutex<Counts>);

type Labels = Vec<(&'static str, String)>;

#[derive(Debug)]
struct Counts {
    outcomes: BTreeMap<&'static str, u64>,
    repairs: BTreeMap<Labels, Series>,
}

#[derive(Debug, Default)]
struct Series {
    count: u64,
    /// Kinds of different groups may share a name, and so a series.
    groups: BTreeSet<String>,
}

impl Metrics {
    /// Adds the counters to a registry. Call it once; clones share them.
    #[must_use = "the counters move only if this is given to an applier as its observer"]
    pub fn register(registry: &mut Registry) -> Self {
        let outcomes = OUTCOMES.map(|outcome| (outcome, 0)).into();
        let counters =
            Arc::new(Counters(Mutex::new(Counts { outcomes, repairs: BTreeMap::new() })));
        registry.register_collector(Box::new(counters.clone()));
        Self(counters)
    }

    fn count(&self, target: &Target, outcome: &'static str, is_repair: bool) {
        let mut counts = self.0.lock();
        *counts.outcomes.entry(outcome).or_default() += 1;
        let series = counts.repairs.entry(labels(target)).or_default();
        series.count += u64::from(is_repair);
        series.groups.insert(target.group().into());
    }
}

fn labels(target: &Target) -> Labels {
    let name = format!("{}/{}", target.kind().to_lowercase(), target.name());
    let namespace = target.namespace.clone().map(|namespace| ("component_namespace", namespace));
    [("component_name", name)].into_iter().chain(namespace).collect()
}

impl Observer for Metrics {
    fn applied(&self, observation: &Observation) {
        let is_repair = matches!(observation.cause(), Some(Cause::Outside { .. }));
        self.count(observation.target(), observation.outcome().word(), is_repair);
    }

    fn failed(&self, target: &Target, _: &Error) {
        self.count(target, "failed", false);
    }

    fn forgotten(&self, target: &Target) {
        let (repairs, labels) = (&mut self.0.lock().repairs, labels(target));
        if let Some(series) = repairs.get_mut(&labels) {
            series.groups.remove(target.group());
            if series.groups.is_empty() {
                repairs.remove(&labels);
            }
        }
    }
}

impl Counters {
    fn lock(&self) -> MutexGuard<'_, Counts> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Collector for Counters {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let counts = self.lock();
        let help = "Calls to make an object match, by outcome.";
        let mut family =
            encoder.encode_descriptor("becalm_applies", help, None, MetricType::Counter)?;
        for (&outcome, &count) in &counts.outcomes {
            ConstCounter::new(count).encode(family.encode_family(&[("outcome", outcome)])?)?;
        }
        let name = "becalm_out_of_band_modifications";
        let help = "Changes by someone else that were repaired.";
        let mut family = encoder.encode_descriptor(name, help, None, MetricType::Counter)?;
        for (labels, series) in &counts.repairs {
            ConstCounter::new(series.count).encode(family.encode_family(labels)?)?;
        }
        Ok(())
    }
}
