//! What an applier remembers of each parent.

use std::collections::BTreeMap;

use parking_lot::{Mutex, MutexGuard};

use crate::model::{Target, owner::Revision};

const MOST_PARENTS: usize = 30_000;

#[derive(Default)]
pub(crate) struct Families(Mutex<State>);

#[derive(Default)]
struct State {
    /// What is known of each parent, by its name. Unlike a hash map, this frees its memory as it
    /// empties.
    by_parent: BTreeMap<String, Family>,
    clock: u64,
}

#[derive(Default)]
struct Family {
    last_use: u64,
    /// Whether the parent was in a `Controller`'s store, which then shows when it has gone.
    is_watched: bool,
    /// The newest version of the parent that a pass has been given.
    newest: Option<Revision>,
    /// The parent's children, by [`Target::id`].
    children: BTreeMap<String, Child>,
    /// The children whose delete was sent, and may not have been answered.
    being_pruned: Vec<Target>,
}

#[derive(Clone)]
pub(crate) struct Child {
    pub(crate) target: Target,
    pub(crate) set: String,
    /// When the child was first applied, by the counter in [`State`].
    pub(crate) first_applied: Option<u64>,
    /// Why the child is still wanted, if its set's last pass did not apply it. It may then still
    /// have the label of another set.
    pub(crate) pending: Option<Pending>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Pending {
    /// The child is to be created or changed once its condition holds.
    Waiting,
    /// The child is kept, was only looked at, or could not be applied.
    Unapplied,
}

impl Families {
    /// Notes a copy of the parent. Returns whether a newer one has been seen, and the children of the
    /// parents that were forgotten to make room.
    pub(crate) fn meet(
        &self,
        parent: &str,
        copy: &Revision,
        is_watched: bool,
    ) -> (bool, Vec<Target>) {
        let mut state = self.state();
        let evicted = state.evict(MOST_PARENTS);
        state.clock += 1;
        let now = state.clock;
        let family = state.by_parent.entry(parent.into()).or_default();
        family.last_use = now;
        family.is_watched |= is_watched;
        if family.newest.as_ref().is_some_and(|newest| copy.is_older_than(newest)) {
            return (true, evicted);
        }
        if let Some(earlier) = family.newest.replace(copy.clone()) {
            if !earlier.is_like(copy) {
                family.forget_pending(|_| true);
            }
            if earlier.uid != copy.uid {
                family.children.values_mut().for_each(|child| child.first_applied = None);
            }
        }
        (false, evicted)
    }

    /// Whether some pass has been given a newer version of the parent than this copy.
    pub(crate) fn is_outdated(&self, parent: &str, copy: &Revision) -> bool {
        let newest = |family: &mut Family| family.newest.as_ref().map(|it| copy.is_older_than(it));
        self.with(parent, newest).flatten().unwrap_or(false)
    }

    /// Forgets what the set's last pass has left pending.
    pub(crate) fn begin_pass(&self, parent: &str, set: &str) {
        self.with(parent, |family| family.forget_pending(|child| child.set == set));
    }

    /// Notes that a set wants a child, and whether that is being applied.
    pub(crate) fn want(&self, parent: &str, set: &str, target: &Target, pending: Option<Pending>) {
        let mut state = self.state();
        state.clock += 1;
        let now = state.clock;
        let Some(family) = state.by_parent.get_mut(parent) else { return };
        let child = family.children.entry(target.id()).or_insert_with(|| Child {
            target: target.clone(),
            set: String::new(),
            first_applied: None,
            pending,
        });
        set.clone_into(&mut child.set);
        child.pending = pending;
        child.first_applied = child.first_applied.or(pending.is_none().then_some(now));
    }

    pub(crate) fn children(&self, parent: &str, is_chosen: impl Fn(&Child) -> bool) -> Vec<Child> {
        let chosen =
            |it: &mut Family| it.children.values().filter(|it| is_chosen(it)).cloned().collect();
        self.with(parent, chosen).unwrap_or_default()
    }

    /// Forgets some children, and returns them.
    pub(crate) fn remove_children(
        &self,
        parent: &str,
        is_chosen: impl Fn(&String, &Child) -> bool,
    ) -> Vec<Target> {
        let remove = |family: &mut Family| {
            let removed = take_out(&mut family.children, &is_chosen);
            removed.into_iter().map(|child| child.target).collect()
        };
        self.with(parent, remove).unwrap_or_default()
    }

    /// Forgets a parent, and returns the children that were applied for it.
    pub(crate) fn remove(&self, parent: &str) -> Vec<Target> {
        self.state().by_parent.remove(parent).into_iter().flat_map(Family::into_children).collect()
    }

    /// The parents that have been in a `Controller`'s store.
    #[cfg(feature = "controller")]
    pub(crate) fn watched(&self) -> Vec<String> {
        let state = self.state();
        state
            .by_parent
            .iter()
            .filter(|(_, it)| it.is_watched)
            .map(|(name, _)| name.clone())
            .collect()
    }

    pub(crate) fn being_pruned(&self, parent: &str) -> Vec<Target> {
        self.with(parent, |family| family.being_pruned.clone()).unwrap_or_default()
    }

    pub(crate) fn begin_prune(&self, parent: &str, child: &Target) {
        self.end_prune(parent, child);
        self.with(parent, |family| family.being_pruned.push(child.clone()));
    }

    pub(crate) fn end_prune(&self, parent: &str, child: &Target) {
        self.with(parent, |family| family.being_pruned.retain(|known| known.key() != child.key()));
    }

    fn with<T>(&self, parent: &str, act: impl FnOnce(&mut Family) -> T) -> Option<T> {
        self.state().by_parent.get_mut(parent).map(act)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock()
    }
}

impl State {
    /// Forgets the parents that were used longest ago. That takes a walk over all of them, so it
    /// waits until there are an eighth too many.
    fn evict(&mut self, most: usize) -> Vec<Target> {
        if self.by_parent.len() <= most + most / 8 {
            return Vec::new();
        }
        let mut times: Vec<u64> = self.by_parent.values().map(|family| family.last_use).collect();
        let oldest_kept = *times.select_nth_unstable(self.by_parent.len() - most).1;
        let evicted = take_out(&mut self.by_parent, |_, family| family.last_use < oldest_kept);
        evicted.into_iter().flat_map(Family::into_children).collect()
    }
}

/// Removes the chosen entries, and returns them. `BTreeMap::extract_if` needs Rust 1.91.
fn take_out<V>(map: &mut BTreeMap<String, V>, is_chosen: impl Fn(&String, &V) -> bool) -> Vec<V> {
    let chosen = map.iter().filter(|(key, value)| is_chosen(key, value));
    let keys: Vec<String> = chosen.map(|(key, _)| key.clone()).collect();
    keys.iter().filter_map(|key| map.remove(key)).collect()
}

impl Family {
    fn forget_pending(&mut self, is_chosen: impl Fn(&Child) -> bool) {
        self.children.retain(|_, child| {
            let was_pending = is_chosen(child) && child.pending.take().is_some();
            !was_pending || child.first_applied.is_some()
        });
    }

    fn into_children(self) -> impl Iterator<Item = Target> {
        self.children.into_values().map(|child| child.target)
    }
}

#[test]
fn the_parents_are_bounded_and_the_children_of_the_oldest_are_given_up() {
    let families = Families::default();
    let copy = Revision::of(&Default::default());
    let resource = kube::core::ApiResource::erase::<k8s_openapi::api::core::v1::Secret>(&());
    let child = Target { resource, namespace: None, name: "child".into() };
    let mut evicted = Vec::new();
    for number in 0..3 * MOST_PARENTS {
        evicted.extend(families.meet("busy", &copy, false).1);
        evicted.extend(families.meet(&number.to_string(), &copy, false).1);
        if number == 0 {
            families.want("0", "", &child, None);
            families.want("busy", "", &child, None);
        }
    }
    assert!(families.state().by_parent.len() <= MOST_PARENTS * 9 / 8 + 1);
    assert_eq!((evicted, families.remove("busy")), (vec![child.clone()], vec![child]));
}
