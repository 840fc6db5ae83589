//! Lists the differences between live and the predicted result, in an order that works as a patch.

use std::collections::BTreeMap;

use bumpalo::Bump;
use serde_json::Value;

use crate::{
    diff::{Change, ChangeKind},
    ownership::{Managers, Set, Step},
    path::Trail,
    redact::Secrecy,
    schema::{List, Type},
    value::{Node, members},
};

type Owner<'a> = (&'a str, Set<'a>);

#[derive(Clone, Copy)]
struct Place<'t, 'a> {
    trail: Trail<'t, 'a>,
    secrecy: Secrecy,
    /// Each manager that owns something here, with its set from here down.
    owners: &'a [Owner<'a>],
    /// Inside an atomic value, the owners are those of the whole.
    atomic: bool,
}

struct Walk<'a> {
    arena: &'a Bump,
    changes: Vec<Change>,
}

pub(crate) fn changes<'a>(
    arena: &'a Bump,
    live: Node<'a>,
    result: Node<'a>,
    ty: &'a Type,
    managers: &Managers<'a>,
    us: &str,
) -> Vec<Change> {
    if live.is(result) {
        return Vec::new();
    }
    let mut owners: Vec<Owner<'a>> =
        managers.iter().map(|manager| (manager.name, manager.set)).collect();
    owners.sort_by_key(|(name, _)| (*name == us, *name));
    let root = Place {
        trail: Trail::ROOT,
        secrecy: Secrecy::Public,
        owners: arena.alloc_slice_copy(&owners),
        atomic: false,
    };
    let mut walk = Walk { arena, changes: Vec::new() };
    walk.compare(live, result, ty, root);
    walk.changes
}

impl<'a> Walk<'a> {
    fn enter<'t>(&self, parent: &'t Place<'t, 'a>, step: Step<'a>, index: usize) -> Place<'t, 'a> {
        let mut owners = parent.owners;
        if !parent.atomic {
            let below = owners.iter().filter_map(|(name, set)| Some((*name, set.child(step)?)));
            owners = bumpalo::collections::Vec::from_iter_in(below, self.arena).into_bump_slice();
        }
        let secrecy = parent.secrecy.below(if let Step::Field(name) = step { name } else { "" });
        Place { trail: parent.trail.item(step, index), secrecy, owners, atomic: parent.atomic }
    }

    fn compare(&mut self, live: Node<'a>, result: Node<'a>, ty: &'a Type, place: Place<'_, 'a>) {
        let ty = ty.of(result);
        let place = Place {
            atomic: place.atomic || ty.is_atomic(),
            secrecy: place.secrecy.of(live).of(result),
            ..place
        };
        match (live, result, ty) {
            (Node::Map(..), Node::Map(..), _) => self.maps(live, result, ty, &place),
            (Node::List(stored, _), Node::List(wanted, _), _) => {
                if let Type::List(list) = ty
                    && !ty.is_atomic()
                    && self.keyed_lists(stored, wanted, list, &place).is_some()
                {
                    return;
                }
                if stored.len() != wanted.len() {
                    return self.record(Some(live), Some(result), &place);
                }
                let place = Place { atomic: true, ..place };
                for (index, (stored, wanted)) in
                    stored.iter().zip(wanted).enumerate().filter(|(_, (a, b))| !a.is(**b))
                {
                    let step = Step::Index(index);
                    self.compare(
                        *stored,
                        *wanted,
                        &ty.below(step).ty,
                        self.enter(&place, step, index),
                    );
                }
            }
            _ if live != result => self.record(Some(live), Some(result), &place),
            _ => {}
        }
    }

    fn maps(&mut self, live: Node<'a>, result: Node<'a>, ty: &'a Type, place: &Place<'_, 'a>) {
        for (name, stored, wanted) in members(live, result) {
            if stored.zip(wanted).is_some_and(|(stored, wanted)| stored.is(wanted)) {
                continue;
            }
            let step = Step::Field(name);
            let field = ty.below(step);
            // A typed object spells an unset field in its own way: absent, null or zero.
            if [stored, wanted].iter().flatten().all(|value| field.is_unset(*value)) {
                continue;
            }
            let place = self.enter(place, step, 0);
            match (stored, wanted) {
                (Some(stored), Some(wanted)) => self.compare(stored, wanted, &field.ty, place),
                _ => self.record(stored, wanted, &place),
            }
        }
    }

    /// Gives up, having recorded nothing, if a key repeats.
    fn keyed_lists(
        &mut self,
        stored: &'a [Node<'a>],
        wanted: &'a [Node<'a>],
        list: &'a List,
        place: &Place<'_, 'a>,
    ) -> Option<()> {
        let (stored_steps, wanted_steps) =
            (list.steps(self.arena, stored), list.steps(self.arena, wanted));
        if stored_steps == wanted_steps {
            for (index, step) in stored_steps
                .iter()
                .enumerate()
                .filter(|(index, _)| !stored[*index].is(wanted[*index]))
            {
                self.compare(
                    stored[index],
                    wanted[index],
                    &list.item.ty,
                    self.enter(place, *step, index),
                );
            }
            return Some(());
        }
        let positions = |steps: &'a [Step<'a>]| {
            Some(steps.iter().zip(0..).collect::<BTreeMap<_, usize>>())
                .filter(|positions| positions.len() == steps.len())
        };
        let (in_live, in_result) = (positions(stored_steps)?, positions(wanted_steps)?);
        let mut new_positions = Vec::new();
        for (index, step) in stored_steps.iter().enumerate() {
            if let Some(&partner) = in_result.get(step) {
                self.compare(
                    stored[index],
                    wanted[partner],
                    &list.item.ty,
                    self.enter(place, *step, index),
                );
                new_positions.push(partner);
            }
        }
        for (index, step) in
            stored_steps.iter().enumerate().rev().filter(|(_, step)| !in_result.contains_key(step))
        {
            self.record(Some(stored[index]), None, &self.enter(place, *step, index));
        }
        for (index, step) in
            wanted_steps.iter().enumerate().filter(|(_, step)| !in_live.contains_key(step))
        {
            self.record(None, Some(wanted[index]), &self.enter(place, *step, index));
        }
        if !new_positions.is_sorted() {
            self.changes.push(Change {
                kind: ChangeKind::Reordered,
                live: Some(keys(stored_steps, place.secrecy)),
                wanted: Some(keys(wanted_steps, place.secrecy)),
                patch_value: Some(Node::list(wanted).to_json()),
                ..change(None, None, place)
            });
        }
        Some(())
    }

    fn record(&mut self, live: Option<Node<'a>>, wanted: Option<Node<'a>>, place: &Place<'_, 'a>) {
        self.changes.push(change(live, wanted, place));
    }
}

fn change<'a>(live: Option<Node<'a>>, wanted: Option<Node<'a>>, place: &Place<'_, 'a>) -> Change {
    let mut redacted = false;
    let shown = wanted.map(|value| place.secrecy.show(value, &mut redacted));
    let mut owners: Vec<String> = place.owners.iter().map(|(name, _)| (*name).into()).collect();
    owners.dedup();
    Change {
        kind: match (live, wanted) {
            (None, _) => ChangeKind::Added,
            (_, None) => ChangeKind::Removed,
            _ => ChangeKind::Changed,
        },
        path: place.trail.to_string(),
        pointer: place.trail.pointer(),
        live: live.map(|value| place.secrecy.show(value, &mut false)),
        wanted: shown,
        patch_value: wanted.filter(|_| redacted).map(Node::to_json),
        owners,
    }
}

fn keys(steps: &[Step<'_>], secrecy: Secrecy) -> Value {
    let key = |step: &Step<'_>| match *step {
        Step::Key(Node::Map([(_, only)], _)) => secrecy.show(*only, &mut false),
        Step::Key(key) | Step::Value(key) => secrecy.show(key, &mut false),
        Step::Field(_) | Step::Index(_) => Value::Null,
    };
    steps.iter().map(key).collect()
}
