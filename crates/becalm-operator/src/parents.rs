//! Watches the parents, in all namespaces or in several, into one store.

use std::{any::TypeId, collections::HashSet, future::ready, sync::Arc};

use futures::{StreamExt, stream};
use kube::{
    Client, Resource,
    core::ClusterResourceScope,
    runtime::{
        Controller, WatchStreamExt,
        reflector::{ObjectRef, store::Writer},
        watcher::{self, Event},
    },
};

use crate::{Parent, Watched, memory::Memories, vitals::Vitals};

/// The watch of one namespace, or of all.
struct Source<K: Parent> {
    namespace: Option<String>,
    /// The parents of the list that is under way.
    listed: HashSet<ObjectRef<Watched<K>>>,
    is_listing: bool,
    has_failed: bool,
}

struct Parents<K: Parent> {
    sources: Vec<Source<K>>,
    writer: Writer<Watched<K>>,
    memories: Arc<Memories>,
}

/// A cluster-scoped kind is watched as a whole, whatever the namespaces.
pub(crate) fn controller<K: Parent>(
    client: &Client,
    namespaces: Option<&[String]>,
    memories: Arc<Memories>,
    vitals: Arc<dyn Vitals>,
) -> Controller<Watched<K>> {
    let is_namespaced = TypeId::of::<K::Scope>() != TypeId::of::<ClusterResourceScope>();
    let namespaces: Vec<Option<String>> = match namespaces.filter(|_| is_namespaced) {
        Some(names) => names.iter().cloned().map(Some).collect(),
        None => vec![None],
    };
    // Each watch has its own backoff, so a namespace that is forbidden does not hold up the others.
    let watches = namespaces.iter().enumerate().map(|(index, namespace)| {
        let api = Watched::<K>::api(client, namespace.as_deref());
        let events = watcher::watcher(api, watcher::Config::default()).default_backoff();
        events.map(move |event| (index, event)).boxed()
    });
    let events = stream::select_all(watches);
    let mut parents = Parents::new(namespaces, memories);
    let store = parents.writer.as_reader();
    let changed = events.filter_map(move |(index, event)| {
        let changed = parents.take_in(index, event);
        vitals.set_synced(parents.sources.iter().all(|it| !it.is_listing && !it.has_failed));
        ready(changed.map(Ok))
    });
    Controller::for_stream(changed, store)
}

impl<K: Parent> Parents<K> {
    fn new(namespaces: Vec<Option<String>>, memories: Arc<Memories>) -> Self {
        let source = |namespace| Source {
            namespace,
            listed: HashSet::new(),
            is_listing: true,
            has_failed: false,
        };
        // The store counts as ready from the start, since a pass needs only its own parent.
        let mut writer = Writer::default();
        writer.apply_watcher_event(&Event::InitDone);
        Self { sources: namespaces.into_iter().map(source).collect(), writer, memories }
    }

    /// Puts a watch event into the store, and returns the parent that needs a pass. The store would
    /// take one namespace's list for all parents, so a list is turned into single changes.
    fn take_in(
        &mut self,
        index: usize,
        event: watcher::Result<Event<Watched<K>>>,
    ) -> Option<Watched<K>> {
        let source = self.sources.get_mut(index)?;
        source.has_failed = event.is_err();
        match event {
            Err(error) => tracing::warn!("cannot watch {}: {error}", K::plural(&())),
            Ok(Event::Init) => (source.is_listing, source.listed) = (true, HashSet::new()),
            Ok(Event::InitApply(parent)) => {
                source.listed.insert(ObjectRef::from_obj(&parent));
                return Some(self.store(parent));
            }
            Ok(Event::InitDone) => {
                source.is_listing = false;
                let listed = std::mem::take(&mut source.listed);
                let mut gone = self.writer.as_reader().state();
                gone.retain(|parent| {
                    (source.namespace.is_none() || source.namespace == parent.meta().namespace)
                        && !listed.contains(&ObjectRef::from_obj(&**parent))
                });
                gone.into_iter().for_each(|parent| self.remove(Arc::unwrap_or_clone(parent)));
            }
            Ok(Event::Apply(parent)) => return Some(self.store(parent)),
            Ok(Event::Delete(parent)) => self.remove(parent),
        }
        None
    }

    fn store(&mut self, parent: Watched<K>) -> Watched<K> {
        let old = self.writer.as_reader().get(&ObjectRef::from_obj(&parent));
        self.writer.apply_watcher_event(&Event::Apply(parent.clone()));
        if let Some(old) = old.filter(|old| old.meta().uid != parent.meta().uid) {
            self.memories.take(old.meta());
        }
        parent
    }

    fn remove(&mut self, parent: Watched<K>) {
        let metadata = parent.meta().clone();
        self.writer.apply_watcher_event(&Event::Delete(parent));
        self.memories.take(&metadata);
    }
}

#[test]
fn a_new_list_of_one_namespace_leaves_the_others_alone() {
    type Parent = Watched<k8s_openapi::api::core::v1::Service>;
    let named = |namespace: &str, name: &str| -> Parent {
        let metadata = serde_json::json!({"namespace": namespace, "name": name});
        serde_json::from_value(serde_json::json!({"metadata": metadata})).unwrap()
    };
    let mut parents = Parents::new(vec![Some("a".into()), Some("b".into())], Arc::default());
    for (index, event) in [
        (0, Event::Apply(named("a", "stays"))),
        (0, Event::Apply(named("a", "goes"))),
        (1, Event::Apply(named("b", "other"))),
        (0, Event::Init),
        (0, Event::InitApply(named("a", "stays"))),
        (0, Event::InitDone),
    ] {
        parents.take_in(index, Ok(event));
    }
    let stored = parents.writer.as_reader().state();
    let mut names: Vec<_> = stored.iter().filter_map(|it| it.meta().name.clone()).collect();
    names.sort();
    assert_eq!(names, ["other", "stays"]);
}
