//! Runs an apply that may be skipped: that of a set's child, or one in a mode.

use std::{
    any::Any,
    panic::AssertUnwindSafe,
    pin::Pin,
    sync::{Arc, atomic::Ordering},
    time::{Duration, SystemTime},
};

use k8s_openapi::api::core::v1::Pod;
use kube::Resource;
use serde::{Serialize, de::DeserializeOwned};

use super::{Child, Conditional, Reconciled, pass::Pass, reconciled::Inner};
use crate::{
    api::{applier::Applier, apply::Apply},
    formats::membership,
    kinds::{data, workloads},
    memory::families::Pending,
    model::{Error, Outcome, Skip, Target, object::Object},
    plan::{
        Call, Goal, Once, Options, Start,
        remove::{Removal, Subject},
        set::survey,
    },
    watch::feed::Health,
};

/// The bounds of an object that can be applied.
trait Applicable: Resource + Serialize + DeserializeOwned + Send + Sync + 'static {}

impl<K: Resource + Serialize + DeserializeOwned + Send + Sync + 'static> Applicable for K {}

impl<'a, K> IntoFuture for Apply<'a, K, Conditional<K>>
where
    K: Resource + Serialize + DeserializeOwned + Send + Sync + 'static,
{
    type Output = Result<Reconciled<K>, Error>;
    type IntoFuture = Pin<Box<dyn Future<Output = Self::Output> + Send + 'a>>;

    fn into_future(self) -> Self::IntoFuture {
        let (mut apply, mode) = self.split();
        apply.options.once = mode.once.map(|(digest, test)| {
            let has_finished =
                move |it: &dyn Object| (it as &dyn Any).downcast_ref().is_some_and(&test);
            let has_finished = Arc::new(AssertUnwindSafe(Box::new(has_finished) as Box<_>));
            let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
            Box::new(Once { digest, has_finished, now, ttl: None })
        });
        let goal = if mode.only_looks { Goal::Look } else { Goal::Apply };
        let replaces_stuck_pods = mode.replaces_stuck_pods && !mode.only_looks;
        Box::pin(async move {
            let mut running = Running { apply, goal, replaces_stuck_pods };
            match mode.in_set {
                Some((pass, index)) => running.in_set(&pass, index).await,
                None => match running.find_kind(None).await? {
                    Some(skipped) => Ok(skipped),
                    None => running.unless_absent(None).await,
                },
            }
        })
    }
}

struct Running<'a, K> {
    apply: Apply<'a, K>,
    goal: Goal,
    replaces_stuck_pods: bool,
}

/// Whether a kind counts as not served. A running watch knows. Without one, an earlier answer of
/// the server is believed for some seconds.
fn is_absent(health: Option<Health>, remembered: Option<Duration>) -> bool {
    match health {
        Some(Health::Running) => false,
        Some(Health::NotServed | Health::OtherVersion) => true,
        Some(Health::Starting | Health::Down) | None => remembered.is_some(),
    }
}

impl<K: Applicable> Running<'_, K> {
    fn skip(&self, why: Skip, again: Option<Duration>) -> Reconciled<K> {
        Reconciled::new(self.apply.target.clone(), Inner::skip(why, None, again))
    }

    /// Asks discovery for the kind, if need be. If the kind is not served and the call may be
    /// skipped, this returns the call's result.
    async fn find_kind(&mut self, namespace: Option<&str>) -> Result<Option<Reconciled<K>>, Error> {
        let Apply { applier, target, options, .. } = &self.apply;
        let why = if options.is_waiting { Skip::Waiting } else { Skip::NotServed };
        let may_skip =
            options.needs_discovery && (options.is_waiting || options.skips_if_not_served);
        if let Some(left) = may_skip.then(|| applier.kinds.absence(target)).flatten() {
            return Ok(Some(self.skip(why, Some(left))));
        }
        match self.apply.discover(namespace).await {
            Err(error) if may_skip && error.is_kind_not_served() => {
                Ok(Some(self.skip(why, self.apply.applier.kinds.absence(&self.apply.target))))
            }
            other => other.map(|()| None),
        }
    }

    async fn in_set(mut self, pass: &Pass, index: usize) -> Result<Reconciled<K>, Error> {
        let applier = self.apply.applier.clone();
        let namespace = pass.parent.target.namespace();
        let is_named = pass.takes_any_kind
            || self.apply.options.needs_discovery
            || pass.is_named(&self.apply.target);
        let found = self.find_kind(namespace).await;
        let target = self.apply.target.clone();
        let mut recorded = Vec::new();
        let result = match found {
            Ok(None) => self.apply_child(pass, is_named, &mut recorded).await,
            Ok(Some(skipped)) => Ok(skipped),
            Err(error) => Err(error),
        };
        let is_applied = result.as_ref().is_ok_and(|it| it.applied().is_some());
        if let Some(namespace) = namespace.filter(|_| !is_applied && target.namespace().is_none()) {
            // The kind may be served in another version, and its scope may not be known.
            let beside_parent = Target { namespace: Some(namespace.into()), ..target.clone() };
            pass.want(&applier, &beside_parent, Some(Pending::Unapplied));
        }
        let child =
            result.as_ref().map_or_else(|error| Child::failed(target, error.copy()), Child::of);
        pass.settle(&applier, index, child, recorded);
        result
    }

    async fn apply_child(
        mut self,
        pass: &Pass,
        is_named: bool,
        recorded: &mut Vec<Target>,
    ) -> Result<Reconciled<K>, Error> {
        let Apply { applier, target, desired, cached, options, .. } = &mut self.apply;
        let parent = &pass.membership.parent;
        let writes = matches!(self.goal, Goal::Apply) && !options.is_waiting;
        pass.want(applier, target, Some(Pending::Unapplied));
        let taken = if writes { pass.take(target) } else { Ok(()) };
        let has_taken = writes && taken.is_ok();
        if pass.parent.reference.is_none() {
            *desired =
                Err(target.misuse("its parent has no name or no uid; read that from the server"));
        } else if !is_named && desired.is_ok() {
            let reason = "its set could not find it again to prune it; give the set a cache, `kind` or `kind_anywhere`";
            *desired = Err(target.misuse(reason));
        } else if let Err(twice) = taken {
            *desired = Err(twice);
        }

        let outlives_parent = desired.as_ref().is_ok_and(membership::asks_to_be_kept)
            || (pass.data_outlives_parent && data::is_data(target));
        if pass.requires_references && writes && !outlives_parent && desired.is_ok() {
            pass.parent.reference_for(target).map(drop).unwrap_or_else(|it| *desired = Err(it));
        }

        let mut health = None;
        if let Some(cache) =
            applier.watches.cache(&pass.parent_kind, parent, target, desired.is_ok())
        {
            cache.watch.awaits_kind.fetch_or(options.skips_if_not_served, Ordering::Relaxed);
            health = Some(cache.watch.health_for(parent).await);
            if health == Some(Health::Running) && cached.is_none() {
                let found = cache.get::<K>(target);
                options.has_cache = found.as_ref().is_none_or(Result::is_ok);
                *cached = found.and_then(Result::ok);
            }
        }
        let refers =
            pass.has_references && pass.parent.reference_for(target).is_ok() && !outlives_parent;
        options.owner = options.owner.take().or_else(|| refers.then(|| pass.parent.clone()));
        pass.complete(applier, target, options, health == Some(Health::Running));
        recorded.extend(options.set.iter().flat_map(|set| set.to_record.clone()));

        let target = target.clone();
        let result = self.unless_absent(health).await;
        let outcome = result.as_ref().ok().and_then(Reconciled::applied).map(|it| it.outcome());
        if has_taken && outcome.is_none_or(|it| *it == Outcome::Replacing) {
            pass.give_back(&target);
        }
        result
    }

    async fn unless_absent(self, health: Option<Health>) -> Result<Reconciled<K>, Error> {
        let applier = self.apply.applier.clone();
        let target = self.apply.target.clone();
        let may_skip = self.apply.options.skips_if_not_served;
        let remembered = may_skip.then(|| applier.kinds.absence(&target)).flatten();
        if may_skip && is_absent(health, remembered) {
            return Ok(self.skip(Skip::NotServed, remembered));
        }
        let (call, finished) = match self.apply.run(self.goal).await {
            Err(error) if may_skip && error.is_kind_not_served() => {
                let again = applier.kinds.absence(&target);
                return Ok(Reconciled::new(target, Inner::skip(Skip::NotServed, None, again)));
            }
            result => result?,
        };
        let result = Reconciled::of(&call, finished);
        if let Some(applied) =
            result.applied().filter(|it| self.replaces_stuck_pods && it.fight().is_none())
        {
            Box::pin(replace_stuck_pod(&applier, &call, &**applied.object())).await?;
        }
        Ok(result)
    }
}

async fn replace_stuck_pod(applier: &Applier, call: &Call, set: &dyn Object) -> Result<(), Error> {
    let set = set.to_json();
    if !workloads::may_be_stuck(&set) {
        return Ok(());
    }
    let pods = applier
        .engine
        .ask(&call.target, |answers| survey::pods_of(answers, &call.target, &set))
        .await?;
    let Some(pod) = workloads::stuck_pod(&set, &pods) else { return Ok(()) };
    let text = |name: &str| pod["metadata"][name].as_str().map(String::from);
    let target = call.target.beside::<Pod>(&text("name").unwrap_or_default());
    let removal = Removal {
        subject: Subject::Pod { version: text("resourceVersion") },
        ..Removal::default()
    };
    let options = Options { set: call.options.set.clone(), ..Options::default() };
    match applier.remove(target, removal, options, Start::Listed(pod.clone())).await {
        Ok(_) | Err(Error::NotOurs { .. }) => Ok(()),
        Err(error) => Err(error),
    }
}
