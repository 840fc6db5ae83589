//! The modes in which an apply may do nothing.

use std::{
    any::Any,
    fmt,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use kube::Resource;
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    Always, Apply, Error,
    api::children::{Reconciled, Skip, once, once::Once, reconciled::Inner},
    model::object::Object,
    plan::{Wish, ownership},
    run::side,
    watch::cache::{Cache, Health},
};

/// The mode of an [`Apply`] that may be skipped, which gives a [`Reconciled`].
pub struct Conditional<K> {
    pub(super) only_looks: bool,
    is_waiting: bool,
    needs_no_kind: bool,
    once: Option<Once<K>>,
    pub(super) ticket: Option<Ticket>,
}

/// A child's part in its set. Until it has succeeded, the pass is not complete.
pub(super) struct Ticket {
    pub(super) unfinished: Arc<AtomicUsize>,
    pub(super) cache: Option<Arc<Cache>>,
}

impl Ticket {
    fn succeeded(self) {
        self.unfinished.fetch_sub(1, Ordering::SeqCst);
    }
}

impl<K> From<Always> for Conditional<K> {
    fn from(_: Always) -> Self {
        Self {
            only_looks: false,
            is_waiting: false,
            needs_no_kind: false,
            once: None,
            ticket: None,
        }
    }
}

impl<K> fmt::Debug for Conditional<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Conditional").finish_non_exhaustive()
    }
}

impl<'a, K, M: Into<Conditional<K>>> Apply<'a, K, M> {
    pub(super) fn in_mode(
        self,
        edit: impl FnOnce(&mut Conditional<K>),
    ) -> Apply<'a, K, Conditional<K>> {
        let Self { applier, target, desired, cached, options, mode } = self;
        let mut mode = mode.into();
        edit(&mut mode);
        Apply { applier, target, desired, cached, options, mode }
    }

    /// Only finds the live object and its [diff](Reconciled::diff). Nothing is written, remembered or
    /// counted.
    pub fn look_only(self) -> Apply<'a, K, Conditional<K>> {
        self.in_mode(|mode| mode.only_looks = true)
    }

    /// Applies only if `condition` holds now, such as that another child is ready. If not, the result is
    /// [`Skip::Waiting`] at once, and a set does not prune the object. Let a watch bring the next pass.
    pub fn when(self, condition: impl FnOnce() -> bool) -> Apply<'a, K, Conditional<K>> {
        self.in_mode(|mode| mode.is_waiting |= !condition())
    }

    /// Skips the apply if the server does not have the kind. That is remembered for 15 seconds.
    pub fn if_served(self) -> Apply<'a, K, Conditional<K>> {
        self.in_mode(|mode| mode.needs_no_kind = true)
    }

    /// Runs a Job, or the like, once for `value`. When `has_finished` says so of the object, that is
    /// recorded on the [owner](Self::owner), and it is never created for that value again, though its TTL
    /// removes it and the operator restarts. This needs `get` and `patch` on the owner.
    ///
    /// An object of this name that was made for another value is replaced once it has finished. Before
    /// that, this call waits for it, unless it has [`recreate`](Self::recreate). The last 64 values are
    /// kept. Give a Job a TTL that outlasts a restart of the operator, or its end may go unseen.
    ///
    /// ```
    /// use k8s_openapi::api::batch::v1::Job;
    ///
    /// async fn migrate(children: &becalm_apply::Children<'_>, job: &Job, image: &str) -> Result<(), becalm_apply::Error> {
    ///     let has_succeeded = |job: &Job| job.status.as_ref().is_some_and(|it| it.completion_time.is_some());
    ///     children.apply(job).once(image, has_succeeded).await.map(drop)
    /// }
    /// ```
    pub fn once(
        self,
        value: &str,
        has_finished: impl Fn(&K) -> bool + Send + Sync + 'static,
    ) -> Apply<'a, K, Conditional<K>> {
        self.in_mode(|mode| mode.once = Some(Once::new(value, has_finished)))
    }
}

impl<'a, K> IntoFuture for Apply<'a, K, Conditional<K>>
where
    K: Resource + Serialize + DeserializeOwned + Send + Sync + 'static,
{
    type Output = Result<Reconciled<K>, Error>;
    type IntoFuture = Pin<Box<dyn Future<Output = Self::Output> + Send + 'a>>;

    fn into_future(self) -> Self::IntoFuture {
        let Self { applier, target, desired, cached, options, mut mode } = self;
        Box::pin(async move {
            let (ticket, families, about) =
                (mode.ticket.take(), applier.families.clone(), target.clone());
            let mut apply = Apply { applier, target, desired, cached, options, mode: Always };
            let health = match ticket.as_ref().and_then(|ticket| ticket.cache.as_ref()) {
                Some(cache) => {
                    let health = cache.started().await;
                    let found = || typed(cache.get(&about).filter(|_| health == Health::Synced)?);
                    apply.cached = apply.cached.or_else(found);
                    Some(health)
                }
                None => None,
            };
            let absent = |call_again_in| Inner::Skipped {
                why: Skip::NotServed,
                object: None,
                diff: None,
                call_again_in,
            };
            let absence = families.absence(&about).filter(|_| health != Some(Health::Synced));
            let result =
                if mode.needs_no_kind && (health == Some(Health::NotServed) || absence.is_some()) {
                    Ok(absent(absence))
                } else {
                    apply.options.may_be_unserved = mode.needs_no_kind;
                    match run(apply, &mode).await {
                        Err(error) if mode.needs_no_kind && error.is_kind_not_served() => {
                            Ok(absent(Some(families.note_absent(&about))))
                        }
                        result => result,
                    }
                };
            ticket.into_iter().filter(|_| result.is_ok()).for_each(Ticket::succeeded);
            result.map(|inner| Reconciled { target: about, inner })
        })
    }
}

/// A cache may have been made for another Rust type of the same kind.
fn typed<K: Object + DeserializeOwned>(object: Arc<dyn Object>) -> Option<Arc<K>> {
    let converted = || K::deserialize(object.to_json()).ok().map(Arc::new);
    (object.clone() as Arc<dyn Any + Send + Sync>).downcast().ok().or_else(converted)
}

async fn run<K>(mut apply: Apply<'_, K>, mode: &Conditional<K>) -> Result<Inner<K>, Error>
where
    K: Resource + Serialize + DeserializeOwned + Send + Sync + 'static,
{
    if apply.desired.is_err() {
        return apply.await.map(Inner::Applied);
    }
    if let Some(once) = &mode.once {
        once.mark(&mut apply)?;
        if once.is_recorded(&apply) {
            return Ok(Inner::skip(Skip::RanAlready, apply.cached));
        }
    }
    if mode.only_looks {
        return look(apply).await;
    }
    if let Some(once) = &mode.once
        && let Some(skip) = once::prepare(once, &mut apply, mode.is_waiting).await?
    {
        return Ok(Inner::skip(skip, apply.cached));
    }
    if mode.is_waiting {
        return Ok(Inner::skip(Skip::Waiting, apply.cached));
    }
    apply.await.map(Inner::Applied)
}

async fn look<K: Object + DeserializeOwned>(apply: Apply<'_, K>) -> Result<Inner<K>, Error> {
    let Apply { applier, target, desired, cached, options, .. } = apply;
    let settings = applier.settings(&target).await;
    let wish = Wish::new(settings, target, desired, options).map_err(|refused| refused.1)?;
    let object = side::current(&applier, &wish.target, cached).await?;
    object.iter().try_for_each(|live| ownership::check_may_write(&wish, live.metadata()))?;
    let diff = object.as_deref().map(|live| wish.compare(live)).transpose()?;
    Ok(Inner::Skipped { why: Skip::OnlyLooked, object, diff, call_again_in: None })
}
