//! The children of one kind, by name and by parent. kube's `Store` has no index, so finding one parent's
//! children in it would mean looking at every parent's.

use std::{
    collections::{BTreeSet, HashMap},
    sync::{Arc, Weak},
};

use kube::core::DynamicObject;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{
    feed::{Event, Feed, Health, Watch},
    item::Item,
};
use crate::{
    formats::membership::{self, Membership},
    model::{
        Target,
        object::{self, Object},
    },
};

type Key = (Option<String>, String);

pub(crate) struct Cache {
    pub(crate) watch: Watch,
    /// Whether the kind is namespaced. That is known for a kind that is watched from its first use,
    /// and not for one that was named.
    pub(crate) is_namespaced: Option<bool>,
    objects: Mutex<Objects>,
    /// What the list that is under way has given so far.
    listing: Mutex<Objects>,
}

#[derive(Default)]
struct Objects {
    by_name: HashMap<Key, Arc<Entry>>,
    by_mark: HashMap<String, Vec<Key>>,
}

/// An object is kept as text. Decoded, its managedFields alone would take ten times the room.
struct Entry {
    text: Box<str>,
    version: Option<String>,
    parent: Option<String>,
    set_label: Option<String>,
    /// The object while a pass holds it, so that the pass's prune need not decode it again.
    decoded: Mutex<Option<Weak<dyn Object>>>,
}

impl Entry {
    /// The annotation that names the parent, or the set's label if someone has removed that.
    fn mark(&self) -> Option<&String> {
        self.parent.as_ref().or(self.set_label.as_ref())
    }

    fn in_use(&self) -> Option<Arc<dyn Object>> {
        self.decoded.lock().as_ref()?.upgrade()
    }

    fn decode<K: Object + DeserializeOwned>(&self) -> serde_json::Result<Arc<K>> {
        if let Some(object) = self.in_use().and_then(object::downcast) {
            return Ok(object);
        }
        let object = Arc::new(serde_json::from_str::<K>(&self.text)?);
        *self.decoded.lock() = Some(Arc::downgrade(&object) as Weak<dyn Object>);
        Ok(object)
    }
}

impl Objects {
    /// Stores an object, and returns the version that it replaces.
    fn insert(&mut self, key: Key, entry: Arc<Entry>) -> Option<Arc<Entry>> {
        let old = self.remove(&key);
        if let Some(mark) = entry.mark() {
            let keys = self.by_mark.entry(mark.clone()).or_insert_with(|| Vec::with_capacity(1));
            keys.insert(keys.partition_point(|it| *it < key), key.clone());
        }
        self.by_name.insert(key, entry);
        old
    }

    fn remove(&mut self, key: &Key) -> Option<Arc<Entry>> {
        let old = self.by_name.remove(key)?;
        if let Some(mark) = old.mark()
            && let Some(keys) = self.by_mark.get_mut(mark)
            && let Ok(position) = keys.binary_search(key)
        {
            keys.remove(position);
            if keys.is_empty() {
                self.by_mark.remove(mark);
            }
        }
        Some(old)
    }

    /// The objects that `other` lacks, or has in another version.
    fn not_in<'o>(&'o self, other: &'o Self) -> impl Iterator<Item = &'o Arc<Entry>> {
        self.by_name.iter().filter_map(|(key, entry)| {
            (other.by_name.get(key).map(|it| &it.version) != Some(&entry.version)).then_some(entry)
        })
    }
}

impl Cache {
    pub(crate) fn new(place: Target) -> Self {
        Self {
            watch: Watch::new(place),
            is_namespaced: None,
            objects: Mutex::default(),
            listing: Mutex::default(),
        }
    }

    pub(crate) fn get<K: Object + DeserializeOwned>(
        &self,
        target: &Target,
    ) -> Option<serde_json::Result<Arc<K>>> {
        let key = (target.namespace.clone(), target.name.clone());
        let entry = self.objects.lock().by_name.get(&key).cloned()?;
        Some(entry.decode())
    }

    /// The objects that may be children of this set's parent. One that does not fit its Rust type is
    /// still a child, which a prune has to see.
    pub(crate) fn marked(&self, membership: &Membership) -> Vec<Arc<dyn Object>> {
        let entries: Vec<Arc<Entry>> = {
            let objects = self.objects.lock();
            let marks = [&membership.parent, &membership.set_label].into_iter();
            let keys = marks.filter_map(|mark| objects.by_mark.get(mark)).flatten();
            keys.filter_map(|key| objects.by_name.get(key).cloned()).collect()
        };
        let decode = |entry: &Entry| Some(entry.decode::<DynamicObject>().ok()? as Arc<dyn Object>);
        entries.iter().filter_map(|entry| entry.in_use().or_else(|| decode(entry))).collect()
    }

    fn read(&self, Item { text, has_type, metadata }: Item<'_>) -> (Key, Arc<Entry>) {
        let resource = &self.watch.place.resource;
        let text = match text.strip_prefix('{').filter(|_| !has_type) {
            Some(members) => {
                let [version, kind] =
                    [&resource.api_version, &resource.kind].map(|it| Value::from(&**it));
                format!(r#"{{"apiVersion":{version},"kind":{kind},{members}"#).as_str().into()
            }
            None => text.into(),
        };
        let entry = Entry {
            text,
            version: metadata.resource_version,
            parent: metadata.annotations.and_then(|it| it.parent),
            set_label: metadata.labels.and_then(|it| it.set),
            decoded: Mutex::default(),
        };
        ((metadata.namespace, metadata.name), Arc::new(entry))
    }
}

impl Feed for Cache {
    fn watch(&self) -> &Watch {
        &self.watch
    }

    fn selector(&self) -> Option<&'static str> {
        Some(membership::SET_LABEL)
    }

    fn absorb(&self, event: Event<'_>) -> Vec<String> {
        let mut changed: Vec<Arc<Entry>> = Vec::new();
        match event {
            Event::ListBegins => *self.listing.lock() = Objects::default(),
            Event::Listed(item) => {
                let (key, entry) = self.read(item);
                self.listing.lock().insert(key, entry);
            }
            Event::ListEnds => {
                let new = std::mem::take(&mut *self.listing.lock());
                let mut objects = self.objects.lock();
                // Every pass has waited for the first list, so that list need wake no parent.
                if self.watch.health() != Health::Starting {
                    changed.extend(objects.not_in(&new).chain(new.not_in(&objects)).cloned());
                }
                *objects = new;
            }
            Event::Changed(item) => {
                let (key, entry) = self.read(item);
                changed.extend(self.objects.lock().insert(key, entry.clone()));
                changed.push(entry);
            }
            Event::Deleted(Item { metadata, .. }) => {
                changed.extend(self.objects.lock().remove(&(metadata.namespace, metadata.name)));
            }
        }
        let parents = changed.iter().filter_map(|it| it.parent.clone());
        parents.collect::<BTreeSet<String>>().into_iter().collect()
    }
}
