//! Ties what a reconciler reports to the generation that it acted on.

use std::time::Duration;

use k8s_openapi::{apimachinery::pkg::apis::meta::v1::ObjectMeta, jiff::Timestamp};

use crate::{ConditionLike, Conditions, keeping::Keeping};

/// One run of a reconciler. Make it from the object that the reconciler was given, before the work, and
/// write the status through it.
///
/// By the time that the status is written, the user may have changed the spec. The status must still
/// name the generation that was acted on, or `kubectl wait` passes for a spec that nobody has applied.
///
/// ```
/// use becalm_conditions::{Pass, Report};
/// use k8s_openapi::{api::policy::v1::PodDisruptionBudget, jiff::Timestamp};
/// use std::time::Duration;
///
/// # let mut given = PodDisruptionBudget::default();
/// # given.metadata.generation = Some(1);
/// let pass = Pass::new(&given.metadata, Timestamp::now()).keep_messages(Duration::from_secs(60));
/// let report = Report::new("Ready", true, "Synced")?;
///
/// // becalm-retry's `update_status` takes such a closure.
/// let write = |latest: &mut PodDisruptionBudget| {
///     let status = latest.status.get_or_insert_default();
///     let list = status.conditions.get_or_insert_default();
///     if let Some(mut conditions) = pass.conditions(&latest.metadata, list, &mut status.observed_generation) {
///         conditions.set(report.clone());
///     }
/// };
///
/// let mut latest = given.clone();
/// latest.metadata.generation = Some(2);
/// write(&mut latest);
/// assert_eq!(latest.status.unwrap().observed_generation, Some(1));
/// # Ok::<(), becalm_conditions::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Pass {
    uid: Option<String>,
    generation: Option<i64>,
    now: Timestamp,
    keeps_messages: Duration,
}

impl Pass {
    /// Begins a pass. `acted_on` is the metadata of the object that the reconciler was given.
    pub fn new(acted_on: &ObjectMeta, now: Timestamp) -> Self {
        Self {
            uid: acted_on.uid.clone(),
            generation: acted_on.generation,
            now,
            keeps_messages: Duration::ZERO,
        }
    }

    /// Keeps a condition's stored message, if nothing else about it changes, until this long after its
    /// writer last wrote. A message with a request id or a time in it would otherwise be written on
    /// every pass, and each write starts the next pass. Requeue after [`Conditions::recheck_after`].
    ///
    /// The time of that write comes from managedFields. Without them, the message is kept for good. If
    /// the list is not keyed by type, they cannot tell your write of it from another manager's.
    pub fn keep_messages(mut self, time: Duration) -> Self {
        self.keeps_messages = time;
        self
    }

    /// Opens the conditions of the `latest` version of the object, and sets `observed_generation`
    /// to the generation that was acted on. Pass `None` for that if your status has no such field.
    ///
    /// It changes nothing and returns `None` if a pass for a newer generation has written already, or if
    /// `latest` is another object of the same name.
    pub fn conditions<'l, 'g, C: ConditionLike>(
        &self,
        latest: &ObjectMeta,
        list: &'l mut Vec<C>,
        observed_generation: impl Into<Option<&'g mut Option<i64>>>,
    ) -> Option<Conditions<'l, C>> {
        let observed_generation = observed_generation.into();
        let stamps =
            list.iter().map(C::observed_generation).chain(observed_generation.as_deref().copied());
        // A status from a backup can name a generation that this object has never had.
        let is_overtaken =
            stamps.into_iter().any(|stamp| stamp > self.generation && stamp <= latest.generation);
        if is_overtaken || latest.uid != self.uid {
            return None;
        }
        let was_stamped =
            observed_generation.map(|stamp| std::mem::replace(stamp, self.generation));
        let mut conditions = Conditions::new(list, self.generation, self.now);
        conditions.has_new_generation = was_stamped.is_some_and(|old| old != self.generation);
        conditions.keeps_messages = Keeping::new(self.keeps_messages, latest, self.now);
        Some(conditions)
    }
}
