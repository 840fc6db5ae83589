//! Lists the differences between live and the predicted result, in an order that works as a patch.

use std::{collections::BTreeMap, sync::Arc};

use bumpalo::Bump;
use serde_json::Value;

use crate::{
    fieldpath::{FieldPath, Step},
    ownership::{Managers, Owners, OwnersBelow},
    report::{
        diff::{Change, ChangeKind, Texts},
        redact::Secrecy,
    },
    schema::{List, Type},
    value::{Node, members},
};

#[derive(Clone, Copy)]
struct Place<'t, 'a> {
    /// The container's path, the step from there and a list item's position. The root has none.
    way: Option<(&'t FieldPath, Step<'a>, usize)>,
    secrecy: Secrecy,
    owners: Owners<'a>,
    /// Inside an atomic value, the owners are those of the whole, and its changes share the names.
    atomic: Option<&'t Arc<[String]>>,
}

/// A place whose members or items are being walked.
struct Container<'t, 'a> {
    place: Place<'t, 'a>,
    path: FieldPath,
    below: Option<OwnersBelow<'a>>,
}

struct Walk<'a> {
    arena: &'a Bump,
    knows_owners: bool,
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
    let owners = Owners::of_root(arena, managers, us);
    let root = Place { way: None, secrecy: Secrecy::Public, owners, atomic: None };
    let mut walk = Walk { arena, knows_owners: !managers.is_empty(), changes: Vec::new() };
    walk.compare(live, result, ty, root);
    walk.changes
}

impl Place<'_, '_> {
    fn path(&self) -> FieldPath {
        self.way.map(|(parent, step, index)| parent.then(step.into(), index)).unwrap_or_default()
    }

    fn owner_names(&self) -> Arc<[String]> {
        self.atomic.map_or_else(|| self.owners.names().map(Into::into).collect(), Arc::clone)
    }
}

impl<'t, 'a> Container<'t, 'a> {
    fn new(arena: &'a Bump, place: Place<'t, 'a>) -> Self {
        Self {
            place,
            path: place.path(),
            below: place.atomic.is_none().then(|| place.owners.below(arena)),
        }
    }

    fn enter(&'t self, step: Step<'a>, index: usize) -> Place<'t, 'a> {
        let Place { secrecy, owners, atomic, .. } = &self.place;
        Place {
            way: Some((&self.path, step, index)),
            secrecy: secrecy.below(if let Step::Field(name) = step { name } else { "" }),
            owners: self.below.map_or(*owners, |below| below.at(step)),
            atomic: *atomic,
        }
    }
}

impl<'a> Walk<'a> {
    fn compare(&mut self, live: Node<'a>, result: Node<'a>, ty: &'a Type, place: Place<'_, 'a>) {
        let ty = ty.of(result);
        let place = Place { secrecy: place.secrecy.of(live).of(result), ..place };
        match (live, result) {
            (Node::Map(..), Node::Map(..)) => {
                let names = ty.is_atomic().then(|| place.owner_names());
                let place = Place { atomic: names.as_ref().or(place.atomic), ..place };
                self.maps(live, result, ty, &Container::new(self.arena, place));
            }
            (Node::List(stored, _), Node::List(wanted, _)) => {
                if let Type::List(list) = ty
                    && !ty.is_atomic()
                    && self
                        .keyed_lists(stored, wanted, list, &Container::new(self.arena, place))
                        .is_some()
                {
                    return;
                }
                if stored.len() != wanted.len() {
                    return self.record(Some(live), Some(result), &place);
                }
                let names = place.owner_names();
                let list = Container::new(self.arena, Place { atomic: Some(&names), ..place });
                for (index, (stored, wanted)) in
                    stored.iter().zip(wanted).enumerate().filter(|(_, (a, b))| !a.is(**b))
                {
                    let step = Step::Index(index);
                    self.compare(*stored, *wanted, &ty.below(step).ty, list.enter(step, index));
                }
            }
            _ if live != result => self.record(Some(live), Some(result), &place),
            _ => {}
        }
    }

    fn maps(&mut self, live: Node<'a>, result: Node<'a>, ty: &'a Type, map: &Container<'_, 'a>) {
        for (name, stored, wanted) in members(live, result) {
            if stored.zip(wanted).is_some_and(|(stored, wanted)| stored.is(wanted)) {
                continue;
            }
            let step = Step::Field(name);
            let field = ty.below(step);
            let place = map.enter(step, 0);
            // A typed object spells an unset field in its own way: absent, null or zero.
            if [stored, wanted].iter().flatten().all(|value| field.is_unset(*value))
                && !(field.shows_zero_time() && self.is_told_from_absent(stored, wanted, &place))
            {
                continue;
            }
            match (stored, wanted) {
                (Some(stored), Some(wanted)) => self.compare(stored, wanted, &field.ty, place),
                _ => self.record(stored, wanted, &place),
            }
        }
    }

    /// Whether one side has null and the other nothing. A typed live object hides a null, but then
    /// someone owns the field. Inside an atomic value that cannot be seen, so it counts as absent.
    fn is_told_from_absent(
        &self,
        stored: Option<Node<'a>>,
        wanted: Option<Node<'a>>,
        place: &Place<'_, 'a>,
    ) -> bool {
        let is_unowned = || place.atomic.is_some() || place.owners.names().next().is_none();
        wanted.is_none() || (stored.is_none() && self.knows_owners && is_unowned())
    }

    /// Records the changes of a keyed list, item by item. If a key repeats, it records nothing and
    /// returns `None`.
    fn keyed_lists(
        &mut self,
        stored: &'a [Node<'a>],
        wanted: &'a [Node<'a>],
        list: &'a List,
        container: &Container<'_, 'a>,
    ) -> Option<()> {
        let stored_steps = list.steps(self.arena, stored);
        let wanted_steps = list.steps(self.arena, wanted);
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
                    container.enter(*step, index),
                );
            }
            return Some(());
        }
        let positions = |steps: &'a [Step<'a>]| {
            Some(steps.iter().zip(0..).collect::<BTreeMap<_, usize>>())
                .filter(|positions| positions.len() == steps.len())
        };
        let in_live = positions(stored_steps)?;
        let in_result = positions(wanted_steps)?;
        let mut new_positions = Vec::new();
        for (index, step) in stored_steps.iter().enumerate() {
            if let Some(&partner) = in_result.get(step) {
                self.compare(
                    stored[index],
                    wanted[partner],
                    &list.item.ty,
                    container.enter(*step, index),
                );
                new_positions.push(partner);
            }
        }
        for (index, step) in
            stored_steps.iter().enumerate().rev().filter(|(_, step)| !in_result.contains_key(step))
        {
            self.record(Some(stored[index]), None, &container.enter(*step, index));
        }
        for (index, step) in
            wanted_steps.iter().enumerate().filter(|(_, step)| !in_live.contains_key(step))
        {
            self.record(None, Some(wanted[index]), &container.enter(*step, index));
        }
        if !new_positions.is_sorted() {
            let place = &container.place;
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
    let patch_value = match wanted.map_or(&[][..], Node::items) {
        // A patch leaves the item out, so that the server picks it.
        [given @ .., last] if last.is_allocated() => Some(Node::list(given).to_json()),
        _ => wanted.filter(|_| redacted).map(Node::to_json),
    };
    Change {
        kind: match (live, wanted) {
            (None, _) => ChangeKind::Added,
            (_, None) => ChangeKind::Removed,
            _ => ChangeKind::Changed,
        },
        path: place.path(),
        texts: Texts::default(),
        live: live.map(|value| place.secrecy.show(value, &mut false)),
        wanted: shown,
        patch_value,
        owners: place.owner_names(),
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
