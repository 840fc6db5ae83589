//! The children of one kind, by name and by set. kube's `Store` has no index, so finding one parent's
//! children in it would mean looking at every parent's.
#![cfg_attr(not(feature = "controller"), allow(dead_code))]

use std::{
    collections::{BTreeSet, HashMap},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use kube::core::ApiResource;
use tokio::sync::watch;

use crate::{
    formats::membership,
    model::{Target, object::Object},
};

/// How long a pass waits for the first list, before it asks the server itself.
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Health {
    Starting,
    Synced,
    NotServed,
    /// Its list or its watch is refused, so what it holds may be out of date for good.
    Failing,
}

type Key = (Option<String>, String);

pub(crate) struct Cache {
    pub(crate) resource: ApiResource,
    /// The one namespace that it watches, if it is only one.
    pub(crate) namespace: Option<String>,
    pub(crate) health: watch::Sender<Health>,
    objects: Mutex<Objects>,
}

#[derive(Default)]
pub(crate) struct Objects {
    by_name: HashMap<Key, Arc<dyn Object>>,
    by_set: HashMap<String, BTreeSet<Key>>,
}

fn key_of(object: &dyn Object) -> Key {
    (object.metadata().namespace.clone(), object.metadata().name.clone().unwrap_or_default())
}

impl Objects {
    /// Returns the version that it replaces.
    pub(crate) fn insert(&mut self, object: Arc<dyn Object>) -> Option<Arc<dyn Object>> {
        let (key, old) = (key_of(&*object), self.remove(&*object));
        if let Some(label) = membership::label_of(object.metadata()) {
            self.by_set.entry(label.clone()).or_default().insert(key.clone());
        }
        self.by_name.insert(key, object);
        old
    }

    pub(crate) fn remove(&mut self, object: &dyn Object) -> Option<Arc<dyn Object>> {
        let (key, old) = self.by_name.remove_entry(&key_of(object))?;
        if let Some(label) = membership::label_of(old.metadata())
            && self.by_set.get_mut(label).is_some_and(|set| set.remove(&key) && set.is_empty())
        {
            self.by_set.remove(label);
        }
        Some(old)
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &Arc<dyn Object>> {
        self.by_name.values()
    }
}

impl Cache {
    pub(crate) fn new(resource: ApiResource, namespace: Option<String>) -> Self {
        Self {
            resource,
            namespace,
            health: watch::Sender::new(Health::Starting),
            objects: Mutex::default(),
        }
    }

    /// Its health, once it has had the time to start.
    pub(crate) async fn started(&self) -> Health {
        let health = *self.health.borrow();
        if health != Health::Starting {
            return health;
        }
        let mut changes = self.health.subscribe();
        let started =
            tokio::time::timeout(PATIENCE, changes.wait_for(|health| *health != Health::Starting));
        if started.await.is_err() {
            self.health.send_replace(Health::Failing);
        }
        *self.health.borrow()
    }

    /// The object, if the cache has it in the version that the target names.
    pub(crate) fn get(&self, target: &Target) -> Option<Arc<dyn Object>> {
        let found =
            self.objects().by_name.get(&(target.namespace.clone(), target.name.clone())).cloned();
        found.filter(|_| self.resource.version == target.resource.version)
    }

    pub(crate) fn labelled(&self, label: &str) -> Vec<Arc<dyn Object>> {
        let objects = self.objects();
        objects
            .by_set
            .get(label)
            .into_iter()
            .flatten()
            .filter_map(|key| objects.by_name.get(key).cloned())
            .collect()
    }

    pub(crate) fn objects(&self) -> MutexGuard<'_, Objects> {
        self.objects.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The caches that the clones of one applier share.
#[derive(Default)]
pub(crate) struct Caches(Mutex<Vec<(String, Arc<Cache>)>>);

impl Caches {
    /// `parents` is the group and kind of those whose sets it serves.
    pub(crate) fn add(&self, parents: String, cache: Arc<Cache>) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).push((parents, cache));
    }

    pub(crate) fn of(&self, parents: &str) -> Vec<Arc<Cache>> {
        let caches = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        caches.iter().filter(|(kind, _)| kind == parents).map(|(_, cache)| cache.clone()).collect()
    }
}

pub(crate) fn kind_name(resource: &ApiResource) -> String {
    format!("{}/{}", resource.group, resource.kind)
}
