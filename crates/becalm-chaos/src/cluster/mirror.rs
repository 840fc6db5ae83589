//! Watches every kind, so that the state of the cluster and its changes are known without asking.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::{Duration, Instant},
};

use futures::{
    StreamExt,
    stream::{self, AbortHandle, BoxStream, SelectAll},
};
use kube::{
    Api, Client,
    api::DynamicObject,
    runtime::watcher::{self, Event},
};
use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};
use tokio::{task::JoinHandle, time::sleep};

use super::kinds::Kind;
use crate::{
    scenario::group_of,
    state::{CRDS, Change, Key, State, text},
};

const AFTER_AN_ERROR: Duration = Duration::from_millis(200);

pub(crate) struct Mirror {
    seen: Arc<Mutex<Seen>>,
    task: JoinHandle<()>,
}

/// What the watches have delivered.
pub(crate) struct Seen {
    pub(crate) state: State,
    /// The changes since a run last took them.
    pub(crate) changes: Vec<Change>,
    pub(crate) last_change: Instant,
    kinds: BTreeMap<String, Watched>,
}

struct Watched {
    kind: Kind,
    stop: Option<AbortHandle>,
    /// The objects of a list that is under way. It is `None` once the kind is in sync.
    listing: Option<BTreeSet<Key>>,
    highest_version: u64,
}

type Events = BoxStream<'static, (String, Event<DynamicObject>)>;

impl Mirror {
    pub(super) fn start(client: Client, kinds: Vec<Kind>) -> Self {
        let mut seen = Seen {
            state: State::default(),
            changes: Vec::new(),
            last_change: Instant::now(),
            kinds: BTreeMap::new(),
        };
        let mut watches: SelectAll<Events> =
            kinds.into_iter().filter_map(|kind| seen.watch(&client, kind)).collect();
        let seen = Arc::new(Mutex::new(seen));
        let shared = seen.clone();
        let task = tokio::spawn(async move {
            while let Some((resource, event)) = watches.next().await {
                let mut seen = shared.lock();
                let new_kind = seen.follow_crd(&resource, &event);
                watches.extend(new_kind.and_then(|kind| seen.watch(&client, kind)));
                seen.note(&resource, event);
            }
        });
        Self { seen, task }
    }

    pub(crate) fn seen(&self) -> MutexGuard<'_, Seen> {
        self.seen.lock()
    }
}

impl Drop for Mirror {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Seen {
    /// The name under which the object of a manifest is stored, if the server has its kind.
    pub(crate) fn key_of(&self, manifest: &Value) -> Option<Key> {
        let mut kinds = self.kinds.values().map(|watched| &watched.kind);
        let kind = kinds
            .find(|it| manifest["kind"] == it.api.kind && group_of(manifest) == it.api.group)?;
        Some(kind.key_of(manifest))
    }

    pub(super) fn is_in_sync(&self) -> bool {
        self.kinds.values().all(|watched| watched.listing.is_none())
    }

    /// Whether the write that returned this object has arrived. All kinds of this server are in one
    /// etcd, whose revisions are the resource versions, so they can be compared as numbers.
    pub(super) fn has_reached(&self, key: &Key, written: &Value) -> bool {
        let watched = self.kinds.get(&key.resource).filter(|watched| watched.stop.is_some());
        watched.is_none_or(|watched| watched.highest_version >= version(written))
    }

    fn watch(&mut self, client: &Client, kind: Kind) -> Option<Events> {
        let resource = kind.resource();
        let api = Api::<DynamicObject>::all_with(client.clone(), &kind.api);
        let mut watched = Watched { kind, stop: None, listing: None, highest_version: 0 };
        let name = resource.clone();
        let events = watcher::watcher(api, watcher::Config::default()).filter_map(move |event| {
            let resource = name.clone();
            async move {
                if event.is_err() {
                    sleep(AFTER_AN_ERROR).await;
                }
                Some((resource, event.ok()?))
            }
        });
        let (events, stop) = stream::abortable(events);
        let is_watched = watched.kind.is_watched();
        if is_watched {
            watched.stop = Some(stop);
            watched.listing = Some(BTreeSet::new());
        }
        self.kinds.insert(resource, watched);
        is_watched.then(|| events.boxed())
    }

    /// Ends the watch of a kind whose CRD has gone or changed, and returns the kind to watch now.
    fn follow_crd(&mut self, resource: &str, event: &Event<DynamicObject>) -> Option<Kind> {
        let (crd, kind) = match event {
            _ if resource != CRDS => return None,
            Event::Apply(crd) | Event::InitApply(crd) => (crd, Kind::of_crd(&crd.data)),
            Event::Delete(crd) => (crd, None),
            Event::Init | Event::InitDone => return None,
        };
        let defined = crd.metadata.name.as_deref()?;
        if self.kinds.get(defined).map(|watched| &watched.kind) == kind.as_ref() {
            return None;
        }
        if let Some(stop) = self.kinds.remove(defined).and_then(|watched| watched.stop) {
            stop.abort();
        }
        if kind.is_none() {
            self.keep_only(defined, &BTreeSet::new());
        }
        kind
    }

    fn note(&mut self, resource: &str, event: Event<DynamicObject>) {
        let Some(watched) = self.kinds.get_mut(resource) else { return };
        let (object, exists) = match event {
            Event::Apply(object) | Event::InitApply(object) => (object, true),
            Event::Delete(object) => (object, false),
            Event::Init => return watched.listing = Some(BTreeSet::new()),
            Event::InitDone => {
                let listed = watched.listing.take().unwrap_or_default();
                return self.keep_only(resource, &listed);
            }
        };
        let mut object = json!(object);
        // The items of a list of a built-in kind do not say what they are.
        object["apiVersion"] = json!(watched.kind.api.api_version);
        object["kind"] = json!(watched.kind.api.kind);
        let key = watched.kind.key_of(&object);
        watched.highest_version = watched.highest_version.max(version(&object));
        if let Some(listing) = &mut watched.listing {
            listing.insert(key.clone());
        }
        self.store(key, exists.then(|| Arc::new(object)));
    }

    fn keep_only(&mut self, resource: &str, kept: &BTreeSet<Key>) {
        let keys = self.state.objects.keys();
        let gone = keys.filter(|key| key.resource == resource && !kept.contains(key));
        for key in gone.cloned().collect::<Vec<Key>>() {
            self.store(key, None);
        }
    }

    fn store(&mut self, key: Key, after: Option<Arc<Value>>) {
        let before = match &after {
            Some(object) => self.state.objects.insert(key.clone(), object.clone()),
            None => self.state.objects.remove(&key),
        };
        if before.as_deref().map(version) != after.as_deref().map(version) {
            self.last_change = Instant::now();
            self.changes.push(Change { key, before, after });
        }
    }
}

fn version(object: &Value) -> u64 {
    text(&object["metadata"]["resourceVersion"]).parse().unwrap_or_default()
}
