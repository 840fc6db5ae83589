//! The objects of one kind that passes read and do not own.
//!
//! The watch gets only metadata, and of each object only two hashes are kept: its name and its version.
//! The content is kept only of those that a parent has read, and only while that version stands.

use std::{
    collections::{BTreeSet, HashMap},
    hash::BuildHasher,
    sync::Arc,
};

use foldhash::quality::RandomState;
use parking_lot::Mutex;

use super::{
    feed::{Event, Feed, Watch},
    item::Item,
};
use crate::model::{Target, object::Object};

/// An object as it was read, or `None` if it was missing.
pub(crate) type Found = Option<Arc<dyn Object>>;

pub(crate) struct Reads {
    pub(crate) watch: Watch,
    hasher: RandomState,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    versions: HashMap<u64, u64>,
    /// What the list that is under way has given so far.
    listing: HashMap<u64, u64>,
    reads: HashMap<u64, Read>,
}

#[derive(Default)]
struct Read {
    parents: BTreeSet<String>,
    /// What the server gave, with its version. It is `None` until the answer has come.
    answer: Option<(Found, Option<u64>)>,
}

impl Read {
    /// What was found, if that is this version.
    fn at(&self, version: Option<&u64>) -> Option<&Found> {
        self.answer.as_ref().filter(|(_, read)| read.as_ref() == version).map(|(found, _)| found)
    }
}

impl Reads {
    pub(crate) fn new(place: Target) -> Self {
        Self { watch: Watch::new(place), hasher: RandomState::default(), state: Mutex::default() }
    }

    /// Notes that the parent depends on the object. Gives the object, unless the server has to be asked.
    pub(crate) fn get(&self, target: &Target, parent: &str) -> Option<Found> {
        let key = self.hasher.hash_one((target.namespace(), target.name()));
        let State { versions, reads, .. } = &mut *self.state.lock();
        let read = reads.entry(key).or_default();
        read.parents.insert(parent.into());
        read.at(versions.get(&key)).cloned()
    }

    pub(crate) fn store(&self, target: &Target, found: Found) {
        let key = self.hasher.hash_one((target.namespace(), target.name()));
        let version = found
            .as_ref()
            .map(|it| self.hasher.hash_one(it.metadata().resource_version.as_deref()));
        if let Some(read) = self.state.lock().reads.get_mut(&key) {
            read.answer = Some((found, version));
        }
    }

    /// Lets go of what only these parents have read.
    pub(crate) fn forget(&self, parents: &BTreeSet<String>) {
        self.state.lock().reads.retain(|_, read| {
            read.parents.retain(|parent| !parents.contains(parent));
            !read.parents.is_empty()
        });
    }

    fn key_and_version(&self, Item { metadata, .. }: &Item<'_>) -> (u64, u64) {
        let key = self.hasher.hash_one((metadata.namespace.as_deref(), &*metadata.name));
        (key, self.hasher.hash_one(metadata.resource_version.as_deref()))
    }
}

impl Feed for Reads {
    fn watch(&self) -> &Watch {
        &self.watch
    }

    fn selector(&self) -> Option<&'static str> {
        None
    }

    fn absorb(&self, event: Event<'_>) -> Vec<String> {
        let State { versions, listing, reads } = &mut *self.state.lock();
        let mut changed: Vec<u64> = Vec::new();
        match event {
            Event::ListBegins => listing.clear(),
            Event::Listed(object) => listing.extend([self.key_and_version(&object)]),
            Event::ListEnds => {
                *versions = std::mem::take(listing);
                changed.extend(reads.keys());
            }
            Event::Changed(object) => {
                let (key, version) = self.key_and_version(&object);
                versions.insert(key, version);
                changed.push(key);
            }
            Event::Deleted(object) => {
                let (key, _) = self.key_and_version(&object);
                versions.remove(&key);
                changed.push(key);
            }
        }
        // A parent that still needs the object reads it again in the pass that this causes.
        changed
            .retain(|key| reads.get(key).is_some_and(|read| read.at(versions.get(key)).is_none()));
        changed.iter().filter_map(|key| reads.remove(key)).flat_map(|read| read.parents).collect()
    }
}
