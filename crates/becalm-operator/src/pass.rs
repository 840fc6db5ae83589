//! One pass: the finalizer, the reconciler or the clean-up, the status, the Events and the next time.

use std::{
    panic::AssertUnwindSafe,
    sync::atomic::{AtomicBool, Ordering},
    time::{Duration, Instant},
};

use becalm_apply::{Applier, Children, Conflicts};
use becalm_retry::Retry;
use futures::FutureExt;
use k8s_openapi::jiff::Timestamp;
use kube::{Api, Client, Resource, ResourceExt};

use crate::{
    Context, Failure, Parent, Watched,
    context::Requested,
    events,
    lifecycle::Stage,
    memory::{Freshness, Memory, WATCH_LAG},
    operator::Settings,
    requeue,
    results::Results,
    status,
};

const LONGEST_PAUSE_IN_FIGHTS: Duration = Duration::from_secs(30);
/// A message that changes in each pass is written only this often, since each write brings a pass.
const BETWEEN_MESSAGES: Duration = Duration::from_secs(10);

/// What all passes share.
pub(crate) struct Runner<'o, K: Parent, R, C> {
    settings: &'o Settings<K>,
    reconcile: R,
    clean_up: &'o C,
    client: Client,
    pub(crate) applier: Applier,
    retry: Retry,
    has_warned_of_events: AtomicBool,
}

/// How a pass has ended.
pub(crate) struct Ending {
    pub(crate) failure: Option<Failure>,
    pub(crate) again_in: Option<Duration>,
}

struct Pass<'p, K: Parent, R, C> {
    runner: &'p Runner<'p, K, R, C>,
    api: Api<Watched<K>>,
    /// The latest known version of the parent.
    parent: Watched<K>,
    memory: &'p mut Memory,
    /// Whether the parent has gone, or is going and is no longer ours to report on.
    has_let_go: bool,
}

impl<'o, K: Parent, R, C> Runner<'o, K, R, C>
where
    R: AsyncFn(&K, &Context<'_>) -> Result<(), Failure>,
    C: AsyncFn(&K, &Context<'_>) -> Result<(), Failure>,
{
    pub(crate) fn new(
        settings: &'o Settings<K>,
        client: Client,
        reconcile: R,
        clean_up: &'o C,
    ) -> Self {
        let applier = Applier::new(client.clone(), &settings.manager, Conflicts::Force);
        let applier =
            applier.learn_from_server().stamp().back_off_in_fights(LONGEST_PAUSE_IN_FIGHTS);
        let applier = settings.of_applier.iter().fold(applier, |it, change| change(it));
        let retry = Retry::new().manager(&settings.manager);
        let has_warned_of_events = false.into();
        Self { settings, reconcile, clean_up, client, applier, retry, has_warned_of_events }
    }

    pub(crate) async fn pass(&self, parent: Watched<K>, memory: &mut Memory) -> Ending {
        let started = Instant::now();
        let freshness = memory.freshness(parent.meta(), started);
        if freshness == Freshness::Behind {
            return Ending { failure: None, again_in: Some(WATCH_LAG) };
        }
        let api = Watched::api(&self.client, parent.meta().namespace.as_deref());
        let pass = Pass { runner: self, api, parent, memory, has_let_go: false };
        // Few parents are in a pass at any time, so the large future is better on the heap.
        let ending = Box::pin(pass.run(freshness)).await;
        self.settings.vitals.count_pass(ending.failure.is_some(), started.elapsed());
        ending
    }
}

impl<K: Parent, R, C> Pass<'_, K, R, C>
where
    R: AsyncFn(&K, &Context<'_>) -> Result<(), Failure>,
    C: AsyncFn(&K, &Context<'_>) -> Result<(), Failure>,
{
    async fn run(mut self, freshness: Freshness) -> Ending {
        let mut results = self.work(freshness).await.unwrap_or_else(Results::failed);
        let acted_on = becalm_conditions::Pass::new(self.parent.meta(), Timestamp::now());
        if let Some(Ok(patched)) = results.patched_parent.take().map(serde_json::from_value) {
            self.take_in(patched);
        }
        let has_news = !results.is_outdated || !results.failures.is_empty();
        if self.runner.settings.writes_status && has_news && !self.has_let_go {
            self.report(acted_on, &mut results).await;
        }
        self.tell(&results).await;
        let Results { failures, requested, .. } = results;
        let before = self.memory.count_pass(self.parent.meta().generation, !failures.is_empty());
        let again_in = requeue::delay(&failures, before, requested.call_again_in, fastrand::f64());
        Ending { failure: failures.into_iter().next(), again_in }
    }

    async fn work(&mut self, freshness: Freshness) -> Result<Results, Failure> {
        if freshness == Freshness::Overdue {
            let Some(fresh) = self.api.get_opt(&self.parent.name_any()).await? else {
                self.has_let_go = true;
                return Ok(Results::default());
            };
            self.take_in(fresh);
        }
        let finalizers = &self.runner.settings.finalizers;
        let mut results = match finalizers.stage(self.parent.meta()) {
            Stage::Leave => {
                self.has_let_go = true;
                return Ok(Results::default());
            }
            Stage::Finalize { cleans_up } => return self.finalize(cleans_up).await,
            Stage::Reconcile { is_held: true } => return self.reconcile(true).await,
            Stage::Hold(finalizer) => return self.reconcile_under(finalizer).await,
            Stage::Reconcile { is_held: false } => self.reconcile(false).await?,
        };
        if results.needs_finalizer {
            let held = self.reconcile_under(&finalizers.of_children).await;
            let changes =
                std::mem::replace(&mut results, held.unwrap_or_else(Results::failed)).changes;
            results.changes.extend(changes);
        }
        Ok(results)
    }

    /// Continues the pass with a version of the parent that the server has just returned.
    fn take_in(&mut self, parent: Watched<K>) {
        self.memory.note_version(parent.meta(), Instant::now());
        self.parent = parent;
    }

    fn decoded(&self) -> Result<&K, Failure> {
        let parent = self.parent.0.as_ref();
        parent
            .map_err(|it| Failure::permanent(format!("the operator cannot read it: {}", it.reason)))
    }

    fn children(&self) -> Children<'_> {
        let children = self.runner.applier.children(&self.parent).any_kind();
        match self.runner.settings.allows_data_loss {
            true => children.allow_data_loss(),
            false => children.data_outlives_parent(),
        }
    }

    async fn reconcile_under(&mut self, finalizer: &str) -> Result<Results, Failure> {
        // A finalizer on a parent that cannot be read would only keep its user from deleting it.
        self.decoded()?;
        match self.runner.retry.add_finalizer(&self.api, &self.parent, finalizer).await {
            Ok(held) => self.take_in(held.into_object()),
            Err(error) if has_gone(&error) => self.has_let_go = true,
            Err(error) => return Err(error.into()),
        }
        if self.has_let_go || self.parent.meta().deletion_timestamp.is_some() {
            return Ok(Results { is_outdated: true, ..Results::default() });
        }
        self.reconcile(true).await
    }

    async fn reconcile(&self, is_held: bool) -> Result<Results, Failure> {
        let runner = self.runner;
        let parent = self.decoded()?;
        let is_paused =
            std::panic::catch_unwind(AssertUnwindSafe(|| (runner.settings.is_paused)(parent)))
                .map_err(Failure::of_panic)?;
        let children =
            if is_held { self.children() } else { self.children().require_owner_references() };
        let children = if is_paused { children.look_only() } else { children };
        let context = Context::new(children, &runner.client, is_paused);
        let result = catching(async { (runner.reconcile)(parent, &context).await }).await;
        let (children, requested) = context.into_parts();
        let summary = if result.is_ok() { children.finish().await } else { children.abandon() };
        let mut results = Results::new(requested, result);
        results.add_summary(&summary, &runner.settings.judge);
        Ok(results)
    }

    async fn finalize(&mut self, cleans_up: bool) -> Result<Results, Failure> {
        let runner = self.runner;
        let mut results = Results::default();
        if cleans_up {
            let parent = self.decoded()?;
            let context = Context::new(self.children(), &runner.client, false);
            let result = catching(async { (runner.clean_up)(parent, &context).await }).await;
            results = Results::new(context.into_parts().1, result);
            if !results.failures.is_empty() {
                return Ok(results);
            }
        }
        let left = self.children().take_down().await;
        results.add_take_down(&left);
        if left.is_finished() {
            self.let_go().await.unwrap_or_else(|failure| results.fail(failure));
        }
        Ok(results)
    }

    async fn let_go(&mut self) -> Result<(), Failure> {
        for finalizer in self.runner.settings.finalizers.on(self.parent.meta()) {
            match self.runner.retry.remove_finalizer(&self.api, &self.parent, finalizer).await? {
                Some(released) => self.take_in(released.into_object()),
                None => break,
            }
        }
        self.has_let_go = true;
        Ok(())
    }

    /// Writes the status. If that is refused, the user's own fields may be the cause. A second try
    /// then leaves them out, and reports the refusal.
    async fn report(&mut self, pass: becalm_conditions::Pass, results: &mut Results) {
        let pass = pass.keep_messages(BETWEEN_MESSAGES);
        let Err(failure) = self.write_status(&pass, results).await else { return };
        results.fail(failure);
        let Requested { patches, conditions, .. } = &mut results.requested;
        if !patches.is_empty() || !conditions.is_empty() {
            patches.clear();
            conditions.clear();
            // The first failure is the one to tell.
            drop(self.write_status(&pass, results).await);
        }
    }

    async fn write_status(
        &mut self,
        pass: &becalm_conditions::Pass,
        results: &mut Results,
    ) -> Result<(), Failure> {
        let mut recheck_after = None;
        let change = |latest: &mut Watched<K>| {
            status::report(latest, pass, results).map(|time| recheck_after = time)
        };
        match self.runner.retry.update_status(&self.api, &self.parent, change).await {
            Ok(updated) if updated.was_written() => {
                self.memory.note_version(updated.object().meta(), Instant::now());
            }
            Ok(_) => {}
            Err(error) if has_gone(&error) => {}
            Err(error) => return Err(format!("cannot write the status: {error}").into()),
        }
        results.requested.come_back_in(recheck_after);
        Ok(())
    }

    async fn tell(&mut self, results: &Results) {
        let Runner { settings, client, has_warned_of_events, .. } = self.runner;
        for notice in events::notices(results) {
            let gist = (self.parent.meta().generation, notice.gist());
            if !self.memory.is_news(gist, Instant::now()) {
                continue;
            }
            let name = kube::runtime::reflector::ObjectRef::from_obj(&self.parent);
            if notice.is_failure() {
                tracing::warn!("cannot reconcile {name}: {:?}", notice.note);
            }
            if settings.publishes_events
                && let Err(error) =
                    notice.publish(client, &settings.manager, self.parent.object_ref(&())).await
                && !has_warned_of_events.swap(true, Ordering::Relaxed)
            {
                tracing::warn!("cannot publish an event about {name}: {error}");
            }
        }
    }
}

async fn catching(work: impl Future<Output = Result<(), Failure>>) -> Result<(), Failure> {
    AssertUnwindSafe(work).catch_unwind().await.map_err(Failure::of_panic)?
}

fn has_gone<E>(error: &becalm_retry::Error<E>) -> bool {
    use becalm_retry::Error::{Deleted, NotFound, Recreated, Terminating};
    matches!(error, Deleted { .. } | NotFound { .. } | Recreated { .. } | Terminating { .. })
}
