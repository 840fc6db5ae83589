//! The watches that run now, and the kinds that controllers have named.

use std::{collections::BTreeSet, sync::Arc};

use parking_lot::Mutex;
use tokio::task::AbortHandle;

use super::{
    cache::Cache,
    feed::{Feed, Health, Wake},
    reads::Reads,
};
use crate::model::Target;

/// What the watches need of a running `Controller`.
pub(crate) trait Parents: Send + Sync + 'static {
    fn has(&self, parent: &str) -> bool;

    fn wake(&self, parents: Wake);

    /// Starts the task that keeps this feed up to date.
    fn start(self: Arc<Self>, feed: Arc<dyn Feed>) -> AbortHandle;
}

/// Where a kind is watched from its first use.
#[derive(Clone)]
pub(crate) enum Scope {
    Nowhere,
    Everywhere,
    /// In these namespaces, and across the cluster for a kind that has none.
    Within(Vec<String>),
}

/// The watches that one call of `WatchChildren` has asked for. They end when this is dropped.
pub(crate) struct Watches {
    parent_kind: String,
    parents: Arc<dyn Parents>,
    scope: Scope,
    caches: Vec<(Arc<Cache>, AbortHandle)>,
    reads: Vec<(Arc<Reads>, AbortHandle)>,
}

impl Watches {
    pub(crate) fn new(parent_kind: String, parents: Arc<dyn Parents>, scope: Scope) -> Self {
        Self { parent_kind, parents, scope, caches: Vec::new(), reads: Vec::new() }
    }

    pub(crate) fn start_cache(&mut self, cache: Cache) -> Arc<Cache> {
        let cache = Arc::new(cache);
        self.caches.push((cache.clone(), self.parents.clone().start(cache.clone())));
        cache
    }

    fn place_for(&self, target: &Target) -> Option<Target> {
        match (&self.scope, &target.namespace) {
            (Scope::Nowhere, _) => None,
            (Scope::Everywhere, _) => Some(Target { namespace: None, ..target.place() }),
            (Scope::Within(namespaces), Some(namespace)) if !namespaces.contains(namespace) => None,
            (Scope::Within(_), _) => Some(target.place()),
        }
    }
}

impl Drop for Watches {
    fn drop(&mut self) {
        let caches = self.caches.iter().map(|(cache, task)| (&cache.watch, task));
        for (watch, task) in
            caches.chain(self.reads.iter().map(|(reads, task)| (&reads.watch, task)))
        {
            task.abort();
            watch.set_health(Health::Down);
        }
    }
}

/// What the clones of one applier share. Kinds of parents are known by [`kind_name`].
#[derive(Default)]
pub(crate) struct Registry(Mutex<State>);

#[derive(Default)]
struct State {
    /// The kinds that controllers have named. They are kept after a controller ends, so that a set
    /// then asks the server for them.
    named: Vec<(String, Target)>,
    takes_any_kind: BTreeSet<String>,
    running: Vec<Watches>,
}

pub(crate) fn kind_name(target: &Target) -> String {
    format!("{}/{}", target.group(), target.kind())
}

impl State {
    /// The watches for this kind of parent. Those of a controller that has the parent in its store
    /// come first, since only they can wake it.
    fn for_parent(&mut self, kind: &str, parent: &str) -> Vec<&mut Watches> {
        let mut all: Vec<_> = self.running.iter_mut().filter(|it| it.parent_kind == kind).collect();
        all.sort_by_cached_key(|watches| !watches.parents.has(parent));
        all
    }

    fn caches(&self, kind: &str) -> impl Iterator<Item = &Arc<Cache>> {
        let all =
            self.running.iter().filter(move |it| it.parent_kind == kind).flat_map(|it| &it.caches);
        all.filter(|(_, task)| !task.is_finished()).map(|(cache, _)| cache)
    }
}

impl Registry {
    /// Notes that the sets of such parents have children in this place, or with `None` in any.
    pub(crate) fn name(&self, kind: &str, place: Option<&Target>) {
        let mut state = self.0.lock();
        match place.map(|place| (kind.to_owned(), place.clone())) {
            Some(named) if state.named.contains(&named) => {}
            Some(named) => state.named.push(named),
            None => drop(state.takes_any_kind.insert(kind.into())),
        }
    }

    /// The places that controllers have named, and whether a set may use others.
    pub(crate) fn named(&self, kind: &str) -> (Vec<Target>, bool) {
        let state = self.0.lock();
        let places =
            state.named.iter().filter(|(it, _)| it == kind).map(|(_, place)| place.clone());
        (places.collect(), state.takes_any_kind.contains(kind))
    }

    pub(crate) fn add(&self, watches: Watches) {
        self.0.lock().running.push(watches);
    }

    pub(crate) fn remove(&self, parents: &Arc<dyn Parents>) {
        self.0.lock().running.retain(|it| !Arc::ptr_eq(&it.parents, parents));
    }

    pub(crate) fn has_parent(&self, kind: &str, parent: &str) -> bool {
        self.0.lock().running.iter().any(|it| it.parent_kind == kind && it.parents.has(parent))
    }

    /// The kinds that have been used so far, each as a place for a parent's record. That names only this
    /// namespace, so that the operator can later be given fewer rights.
    pub(crate) fn watched(&self, kind: &str, namespace: Option<&str>) -> Vec<Target> {
        let state = self.0.lock();
        let place = |cache: &Arc<Cache>| {
            let namespace = if cache.is_namespaced? { Some(namespace?.into()) } else { None };
            Some(Target { namespace, ..cache.watch.place.clone() })
                .filter(|it| cache.watch.place.covers(it))
        };
        state
            .caches(kind)
            .filter(|it| it.watch.health() == Health::Running)
            .filter_map(place)
            .collect()
    }

    /// The cache that covers a target in the target's version. With `may_start`, one is started if need be.
    pub(crate) fn cache(
        &self,
        kind: &str,
        parent: &str,
        target: &Target,
        may_start: bool,
    ) -> Option<Arc<Cache>> {
        let mut state = self.0.lock();
        if let Some(cache) = state.caches(kind).find(|cache| serves(&cache.watch.place, target)) {
            return Some(cache.clone());
        }
        if !may_start {
            return None;
        }
        state.for_parent(kind, parent).into_iter().find_map(|watches| {
            watches.caches.retain(|(_, task)| !task.is_finished());
            let place = watches.place_for(target)?;
            let mut cache = Cache::new(place);
            cache.is_namespaced = Some(target.namespace.is_some());
            Some(watches.start_cache(cache))
        })
    }

    /// The cache of reads for this target's kind, if a running controller has the parent in its
    /// store.
    pub(crate) fn reads(&self, kind: &str, parent: &str, target: &Target) -> Option<Arc<Reads>> {
        let mut state = self.0.lock();
        let mut all = state.for_parent(kind, parent);
        all.retain(|watches| watches.parents.has(parent));
        let mut known = all.iter().flat_map(|watches| &watches.reads);
        if let Some((reads, _)) =
            known.find(|(it, task)| serves(&it.watch.place, target) && !task.is_finished())
        {
            return Some(reads.clone());
        }
        let place =
            all.iter().find_map(|it| it.place_for(target)).unwrap_or_else(|| target.place());
        let watches = all.first_mut()?;
        let reads = Arc::new(Reads::new(place));
        reads.watch.awaits_kind.store(true, std::sync::atomic::Ordering::Relaxed);
        watches.reads.push((reads.clone(), watches.parents.clone().start(reads.clone())));
        Some(reads)
    }

    pub(crate) fn forget_readers(&self, parents: &BTreeSet<String>) {
        let state = self.0.lock();
        state.running.iter().flat_map(|it| &it.reads).for_each(|(reads, _)| reads.forget(parents));
    }
}

fn serves(place: &Target, target: &Target) -> bool {
    place.covers(target) && place.resource.version == target.resource.version
}
