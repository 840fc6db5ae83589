//! What an applier remembers of each parent, and of the kinds that are not served.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use tokio::time::Instant;

use crate::model::Target;

/// How long a kind that was not served is taken to be absent still.
const ABSENCE: Duration = Duration::from_secs(15);

#[derive(Default)]
pub(crate) struct Families(Mutex<State>);

#[derive(Default)]
struct State {
    /// By the parent's name. Unlike a hash map, this frees its memory as it empties.
    families: BTreeMap<String, Family>,
    absent_until: HashMap<String, Instant>,
}

#[derive(Default)]
struct Family {
    /// The uid and the newest generation or version that a pass has had.
    newest: Option<(String, u64)>,
    children: Vec<Target>,
    /// The children whose delete was sent, and may not have been answered.
    being_pruned: Vec<Target>,
}

fn kind_of(target: &Target) -> String {
    format!("{}/{}", target.resource.api_version, target.resource.plural)
}

impl Families {
    /// Notes a copy of the parent, and returns whether a newer one has been seen.
    pub(crate) fn is_outdated(&self, parent: &str, uid: &str, revision: u64) -> bool {
        let mut state = self.state();
        let newest = &mut state.families.entry(parent.into()).or_default().newest;
        let is_outdated =
            newest.as_ref().is_some_and(|newest| newest.0 == uid && newest.1 > revision);
        if !is_outdated {
            *newest = Some((uid.into(), revision));
        }
        is_outdated
    }

    pub(crate) fn add_child(&self, parent: &str, child: &Target) {
        let mut state = self.state();
        let children = &mut state.families.entry(parent.into()).or_default().children;
        if let Err(index) = children.binary_search_by(|known| known.key().cmp(&child.key())) {
            children.insert(index, child.clone());
        }
    }

    /// Forgets a parent, and returns the children that were applied for it.
    pub(crate) fn remove(&self, parent: &str) -> Vec<Target> {
        self.state().families.remove(parent).unwrap_or_default().children
    }

    pub(crate) fn remove_child(&self, parent: &str, child: &Target) {
        if let Some(family) = self.state().families.get_mut(parent) {
            family.children.retain(|known| known.key() != child.key());
        }
    }

    pub(crate) fn being_pruned(&self, parent: &str) -> Vec<Target> {
        self.state().families.get(parent).map(|it| it.being_pruned.clone()).unwrap_or_default()
    }

    pub(crate) fn begin_prune(&self, parent: &str, child: &Target) {
        self.end_prune(parent, child);
        self.state().families.entry(parent.into()).or_default().being_pruned.push(child.clone());
    }

    pub(crate) fn end_prune(&self, parent: &str, child: &Target) {
        if let Some(family) = self.state().families.get_mut(parent) {
            family.being_pruned.retain(|known| known.key() != child.key());
        }
    }

    /// How much longer the kind counts as absent, if it does.
    pub(crate) fn absence(&self, target: &Target) -> Option<Duration> {
        let until = *self.state().absent_until.get(&kind_of(target))?;
        until.checked_duration_since(Instant::now()).filter(|left| !left.is_zero())
    }

    pub(crate) fn note_absent(&self, target: &Target) -> Duration {
        self.state().absent_until.insert(kind_of(target), Instant::now() + ABSENCE);
        ABSENCE
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
