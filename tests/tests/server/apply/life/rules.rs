//! The model: which objects must exist, and which must never be touched. It knows the rules of the
//! manual, and none of the marks by which becalm follows them.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::spec::{self, SLOTS, Slot};

/// What matters of a stored child.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Child {
    pub(super) uid: Value,
    pub(super) value: Value,
    pub(super) password: Value,
    pub(super) controller: Value,
    pub(super) is_kept: bool,
    pub(super) is_terminating: bool,
}

/// One parent's children.
#[derive(Clone, Debug, Default)]
pub(super) struct Family {
    pub(super) stored: BTreeMap<Slot, Child>,
    /// The set in which each child of ours was last applied. The others are strangers.
    pub(super) ours: BTreeMap<Slot, String>,
    /// The children that have outlived an earlier parent. This one may never have used their kinds, and
    /// so need not find them.
    pub(super) inherited: BTreeSet<Slot>,
}

impl Child {
    pub(super) fn of(object: &Value) -> Self {
        let metadata = &object["metadata"];
        Self {
            uid: metadata["uid"].clone(),
            value: metadata["labels"]["value"].clone(),
            password: object["data"]["password"].clone(),
            controller: metadata["ownerReferences"][0]["uid"].clone(),
            is_kept: metadata["annotations"]["becalm.rs/keep"].is_string(),
            is_terminating: metadata["deletionTimestamp"].is_string(),
        }
    }
}

impl Family {
    pub(super) fn must_be_spared(&self, slot: Slot, parent: &Value) -> bool {
        self.stored[&slot].is_kept || (slot.is_data() && parent["spec"]["losesData"] != true)
    }

    /// Whether an unwanted child may be left, though it need not be.
    pub(super) fn may_stay(&self, slot: Slot) -> bool {
        slot.is_data() || self.inherited.contains(&slot)
    }

    /// Whether a wanted child of this kind waits to be created.
    fn may_get_a_successor(&self, slot: Slot, parent: &Value) -> bool {
        spec::wants(parent).iter().any(|(other, want)| {
            other.kind == slot.kind && want.mode == "wait" && !self.stored.contains_key(other)
        })
    }

    /// Whether a wanted child of this kind waits, and no live child of ours has its name. A stranger
    /// of that name is no successor.
    fn lacks_a_successor(&self, slot: Slot, parent: &Value) -> bool {
        spec::wants(parent).iter().any(|(other, want)| {
            let is_there = self.ours.contains_key(other) && !self.stored[other].is_terminating;
            other.kind == slot.kind && want.mode == "wait" && !is_there
        })
    }

    /// Whether a child of this set cannot be applied.
    fn is_blocked(&self, set: &str, parent: &Value) -> bool {
        spec::wants(parent).iter().any(|(slot, want)| {
            let is_strangers = self.stored.contains_key(slot) && !self.ours.contains_key(slot);
            want.set == set && (want.mode == "invalid" || (want.is_applied() && is_strangers))
        })
    }

    /// Why a pass for `parent`, which is current, may not leave this slot as `after`.
    pub(super) fn objection(
        &self,
        slot: Slot,
        after: Option<&Child>,
        parent: &Value,
    ) -> Option<&'static str> {
        let is_going = parent["metadata"]["deletionTimestamp"].is_string();
        let want = spec::wants(parent).remove(&slot).filter(|_| !is_going);
        let is_applied = want.as_ref().is_some_and(spec::Want::is_applied);
        let Some(before) = self.stored.get(&slot).filter(|it| !it.is_terminating) else {
            let is_new = after.is_some_and(|it| !it.is_terminating);
            return (is_new && !is_applied).then_some("it was created, and is not to be applied");
        };
        let Some(set) = self.ours.get(&slot) else { return Some("it is not ours") };
        match after.filter(|after| after.uid == before.uid && !after.is_terminating) {
            _ if parent["spec"]["paused"] == true && !is_going => Some("the pass only looks"),
            Some(after) if after.password != before.password => Some("its password has changed"),
            Some(after) if after.value != before.value && !is_applied => {
                Some("it was changed, and is not to be applied")
            }
            Some(_) => None,
            None if want.is_some() => Some("it is wanted"),
            None if self.must_be_spared(slot, parent) => Some("it is kept, or holds data"),
            None if is_going => None,
            None if self.may_get_a_successor(slot, parent) => Some("its successor waits"),
            None if spec::wants(parent)
                .values()
                .any(|it| it.set == *set && it.mode == "invalid") =>
            {
                Some("an apply of its set has failed")
            }
            None => None,
        }
    }

    /// Whether an unwanted child of ours is still there, which a finished prune would have deleted.
    pub(super) fn leftover(&self, parent: &Value) -> Option<Slot> {
        let is_left = |slot: &&Slot| {
            !spec::wants(parent).contains_key(slot) && !self.must_be_spared(**slot, parent)
        };
        self.ours.keys().filter(|slot| !self.may_stay(**slot)).find(is_left).copied()
    }

    /// What is yet to happen, however many passes it takes.
    pub(super) fn shortfall(&self, parent: &Value, has_gadgets: bool) -> Option<String> {
        let wants = spec::wants(parent);
        let slots = SLOTS.into_iter().filter(|slot| has_gadgets || slot.kind != "Gadget");
        slots.filter(|_| parent["spec"]["paused"] != true).find_map(|slot| {
            let child = self.stored.get(&slot);
            let set = self.ours.get(&slot);
            let problem = match (wants.get(&slot), child.zip(set)) {
                (Some(want), None) if want.is_applied() && child.is_none() => "is missing",
                (Some(want), Some((child, _))) if want.is_applied() => {
                    let can_refer = slot.kind != "ClusterRole" || parent["kind"] != "Family";
                    let refers =
                        can_refer && spec::has_references(parent, &want.set) && !child.is_kept;
                    let controller = if refers { &parent["metadata"]["uid"] } else { &Value::Null };
                    if child.value != *want.value || child.is_terminating {
                        "has not the wanted content"
                    } else if want.mode == "outlive" && !child.is_kept {
                        "is not marked to outlive its parent"
                    } else if child.controller != *controller {
                        "has the wrong owner"
                    } else {
                        return None;
                    }
                }
                (None, Some((child, set))) if !self.is_blocked(set, parent) => {
                    if self.must_be_spared(slot, parent) {
                        child.controller.as_str().map(|_| "is spared, and left to the collector")?
                    } else if self.lacks_a_successor(slot, parent) || self.may_stay(slot) {
                        return None;
                    } else {
                        "is left over"
                    }
                }
                _ => return None,
            };
            Some(format!("{} {problem}", slot.name(parent)))
        })
    }
}
