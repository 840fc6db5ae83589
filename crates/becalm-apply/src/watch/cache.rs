//! The children of one kind, by name and by parent. kube's `Store` has no index, so finding one parent's
//! children in it would mean looking at every parent's.

use std::{
    collections::{BTreeSet, HashMap},
    sync::{Arc, Mutex},
};

use kube::core::DynamicObject;
use serde_json::Value;

use super::{
    feed::{Event, Feed, Health, Watch},
    lock,
};
use crate::{
    formats::membership::{self, Membership},
    model::{
        Target,
        object::{self, Object, Parse},
    },
};

type Key = (Option<String>, String);

pub(crate) struct Cache {
    pub(crate) watch: Watch,
    /// This is known of a kind that is watched from its first use, and not of one that was named.
    pub(crate) is_namespaced: Option<bool>,
    parse: Parse,
    objects: Mutex<Objects>,
    /// What the list that is under way has given so far.
    listing: Mutex<Objects>,
}

#[derive(Default)]
struct Objects {
    by_name: HashMap<Key, Arc<dyn Object>>,
    /// By the annotation that names the parent, or by the set's label if someone has removed that.
    by_mark: HashMap<String, BTreeSet<Key>>,
}

fn key_of(object: &dyn Object) -> Key {
    (object.metadata().namespace.clone(), object.metadata().name.clone().unwrap_or_default())
}

fn mark_of(object: &dyn Object) -> Option<&String> {
    membership::parent_of(object.metadata()).or(membership::label_of(object.metadata()))
}

impl Objects {
    /// Returns the version that it replaces.
    fn insert(&mut self, object: Arc<dyn Object>) -> Option<Arc<dyn Object>> {
        let (key, old) = (key_of(&*object), self.remove(&*object));
        if let Some(mark) = mark_of(&*object) {
            self.by_mark.entry(mark.clone()).or_default().insert(key.clone());
        }
        self.by_name.insert(key, object);
        old
    }

    fn remove(&mut self, object: &dyn Object) -> Option<Arc<dyn Object>> {
        let (key, old) = self.by_name.remove_entry(&key_of(object))?;
        if let Some(mark) = mark_of(&*old)
            && self.by_mark.get_mut(mark).is_some_and(|keys| keys.remove(&key) && keys.is_empty())
        {
            self.by_mark.remove(mark);
        }
        Some(old)
    }

    /// Its objects that the other lacks, or has in another version.
    fn not_in<'o>(&'o self, other: &'o Self) -> impl Iterator<Item = &'o Arc<dyn Object>> {
        self.by_name.iter().filter_map(|(key, object)| {
            let version = other.by_name.get(key).map(|it| &it.metadata().resource_version);
            (version != Some(&object.metadata().resource_version)).then_some(object)
        })
    }
}

impl Cache {
    pub(crate) fn new(place: Target, parse: Parse) -> Self {
        Self {
            watch: Watch::new(place),
            is_namespaced: None,
            parse,
            objects: Mutex::default(),
            listing: Mutex::default(),
        }
    }

    pub(crate) fn get(&self, target: &Target) -> Option<Arc<dyn Object>> {
        lock(&self.objects).by_name.get(&(target.namespace.clone(), target.name.clone())).cloned()
    }

    /// The objects that may be children of this set's parent.
    pub(crate) fn marked(&self, membership: &Membership) -> Vec<Arc<dyn Object>> {
        let objects = lock(&self.objects);
        let marks = [&membership.parent, &membership.set_label].into_iter();
        let keys = marks.filter_map(|mark| objects.by_mark.get(mark)).flatten();
        keys.filter_map(|key| objects.by_name.get(key).cloned()).collect()
    }

    /// An object that does not fit the Rust type is still a child, which a prune has to see.
    fn read(&self, mut raw: Value) -> Option<Arc<dyn Object>> {
        // The items of a list of a built-in kind do not say their type.
        let (members, resource) = (raw.as_object_mut()?, &self.watch.place.resource);
        members.insert("apiVersion".into(), resource.api_version.as_str().into());
        members.insert("kind".into(), resource.kind.as_str().into());
        (self.parse)(&raw).or_else(|_| object::parse::<DynamicObject>(&raw)).ok()
    }
}

impl Feed for Cache {
    fn watch(&self) -> &Watch {
        &self.watch
    }

    fn selector(&self) -> Option<&'static str> {
        Some(membership::SET_LABEL)
    }

    fn absorb(&self, event: Event) -> Vec<String> {
        let mut changed: Vec<Arc<dyn Object>> = Vec::new();
        match event {
            Event::ListBegins => *lock(&self.listing) = Objects::default(),
            Event::Listed(raw) => drop(self.read(raw).map(|it| lock(&self.listing).insert(it))),
            Event::ListEnds => {
                let (new, mut objects) =
                    (std::mem::take(&mut *lock(&self.listing)), lock(&self.objects));
                // The passes so far have waited for the first list.
                if self.watch.health() != Health::Starting {
                    changed.extend(objects.not_in(&new).chain(new.not_in(&objects)).cloned());
                }
                *objects = new;
            }
            Event::Changed(raw) => {
                changed.extend(self.read(raw));
                changed.extend(
                    changed.first().and_then(|new| lock(&self.objects).insert(new.clone())),
                );
            }
            Event::Deleted(raw) => {
                changed.extend(self.read(raw).and_then(|it| lock(&self.objects).remove(&*it)))
            }
        }
        let parents = changed.iter().filter_map(|it| membership::parent_of(it.metadata()).cloned());
        parents.collect::<BTreeSet<String>>().into_iter().collect()
    }
}
