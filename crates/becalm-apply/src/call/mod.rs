//! One call: its state, its attempts, and telling the observers.

mod delete;
mod judge;
mod overcome;
mod write;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use becalm_eq::Comparer;
use kube::Resource;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{
    Applied, Applier, Cause, Error, Observation, Outcome, Target, apply::Options, managed_fields,
    memory::Memory, report::loops, run::wire::Wire,
};

const MOST_ATTEMPTS: u32 = 16;
/// The attempts that follow each other at once.
const QUICK_ATTEMPTS: u32 = 4;

pub(crate) trait Object: Resource + Serialize + DeserializeOwned {}

impl<K: Resource + Serialize + DeserializeOwned> Object for K {}

/// An answer from the server. Verdicts rest on `typed`, as they do for a cached object.
struct Live<K> {
    typed: Arc<K>,
    raw: Value,
}

/// How a call ends. `None` in its place means: read again, and try once more.
struct Done<K> {
    applied: Applied<K>,
    cause: Option<Cause>,
}

impl<K> Done<K> {
    fn new(outcome: Outcome, object: Arc<K>, cause: Option<Cause>) -> Self {
        Self { applied: Applied { outcome, object }, cause }
    }
}

struct Deletion {
    cause: Cause,
    fields: Vec<String>,
    uid: Option<String>,
}

struct Call<'c> {
    applier: &'c Applier,
    target: &'c Target,
    options: &'c Options,
    comparer: Comparer,
    desired: Value,
    desired_hash: u64,
    memory: &'c mut Memory,
    /// Whether the object had an apply of ours when this call first read it.
    was_ours: Option<bool>,
    /// Empty fields that the server refuses to see, as JSON pointers.
    omitted: Vec<String>,
    /// A manager whose field this call has taken, so that managedFields no longer name it.
    dispossessed: Option<String>,
    deletion: Option<Deletion>,
}

pub(crate) async fn run<K: Object>(
    applier: &Applier,
    target: &Target,
    desired: Result<Value, Error>,
    options: &Options,
    cached: Option<Arc<K>>,
) -> Result<Applied<K>, Error> {
    let mut desired = desired?;
    if let Some(owner) = &options.owner {
        owner.add_to(&mut desired, target)?;
    }
    let comparer = (options.ignored.iter())
        .try_fold(applier.comparer.clone(), |comparer, path| comparer.ignore(path))
        .map_err(|error| target.compare_error(error))?;
    let desired_hash = applier.memories.hash((&desired, &options.ignored, &options.old_managers));

    let slot = applier.memories.slot(target);
    let memory = &mut *slot.lock().await;
    let mut call = Call {
        applier,
        target,
        options,
        comparer,
        desired,
        desired_hash,
        memory,
        was_ours: None,
        omitted: Vec::new(),
        dispossessed: None,
        deletion: None,
    };
    let result = call.make_match(cached).await;
    call.announce(result.as_ref().ok()).await;
    result.map(|done| done.applied)
}

impl Call<'_> {
    fn wire(&self) -> Wire<'_> {
        Wire { applier: self.applier, target: self.target }
    }

    fn live<K: Object>(&mut self, raw: Value) -> Result<Live<K>, Error> {
        let typed = K::deserialize(&raw).map_err(|error| self.target.json_error(&error))?;
        self.memory.heard(typed.meta());
        Ok(Live { typed: Arc::new(typed), raw })
    }

    async fn make_match<K: Object>(&mut self, cached: Option<Arc<K>>) -> Result<Done<K>, Error> {
        if let Some(cached) = cached
            && !self.memory.may_lag(cached.meta())
            && cached.meta().deletion_timestamp.is_none()
            && self.pending(&*cached)?.is_none()
        {
            return Ok(Done::new(Outcome::Unchanged, cached, None));
        }
        for attempt in 0..MOST_ATTEMPTS {
            if let Some(slow) = attempt.checked_sub(QUICK_ATTEMPTS) {
                let longest = (10 << slow).min(500);
                tokio::time::sleep(Duration::from_millis(fastrand::u64(..longest))).await;
            }
            // The values of ignored paths come from the read, so they must still be current.
            let is_bound = attempt < QUICK_ATTEMPTS || !self.options.ignored.is_empty();
            if let Some(done) = self.attempt(is_bound).await? {
                return Ok(done);
            }
        }
        Err(Error::GaveUp { object: self.target.to_string(), attempts: MOST_ATTEMPTS })
    }

    async fn attempt<K: Object>(&mut self, is_bound: bool) -> Result<Option<Done<K>>, Error> {
        let read = self.wire().read().await.map_err(|error| self.target.request_error(error))?;
        let Some(raw) = read else { return self.create().await };
        let live: Live<K> = self.live(raw)?;
        let metadata = live.typed.meta();
        if metadata.deletion_timestamp.is_some() {
            return Ok(Some(Done::new(Outcome::Replacing, live.typed, None)));
        }
        let Some(predicted) = self.pending(&*live.typed)? else {
            return Ok(Some(Done::new(Outcome::Unchanged, live.typed, None)));
        };
        self.was_ours
            .get_or_insert(managed_fields::claim(metadata, &self.applier.manager).is_some());
        if managed_fields::has_updates_by(metadata, &self.options.old_managers) {
            let mut edit = self.edit(metadata);
            edit.take_updates_by(&self.options.old_managers);
            return self.set_managed_fields(&live, edit).await.map(|()| None);
        }
        self.update(live, predicted, is_bound).await
    }

    async fn announce<K: Object>(&mut self, done: Option<&Done<K>>) {
        let new_uid = || done.and_then(|done| done.applied.object.meta().uid.clone());
        let (outcome, cause, replaced_for, _uid) = match (done, self.deletion.take()) {
            (None, None) => return,
            (Some(done), None) => {
                (done.applied.outcome.clone(), done.cause.clone(), Vec::new(), new_uid())
            }
            (_, Some(Deletion { cause, fields, uid })) => {
                let outcome = done.map_or(Outcome::Replacing, |done| done.applied.outcome.clone());
                (outcome, Some(cause), fields, new_uid().or(uid))
            }
        };
        let observation = Observation { target: self.target.clone(), outcome, cause, replaced_for };
        self.applier.observers.iter().for_each(|observer| observer.applied(&observation));

        let Some(cause) = &observation.cause else { return };
        tracing::debug!(?cause, "{} {}", self.target, observation.outcome);
        let owner = self.options.owner.as_ref();
        let generation = owner.and_then(|owner| owner.generation).unwrap_or(0);
        let is_rewrite = *cause != Cause::Ours || !observation.fields().is_empty();
        if is_rewrite && self.memory.streak.extend(cause, generation, Instant::now()) {
            tracing::warn!("{}", loops::explain(&observation, cause));
        }
        #[cfg(feature = "events")]
        if let Some(events) = &self.applier.events {
            events.publish(&self.applier.client, &observation, _uid, owner).await;
        }
    }
}
