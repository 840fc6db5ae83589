//! Recognises, in one walk, an apply that changes neither a value nor an owner.
//!
//! That is what nearly every comparison of a running operator finds. The server's steps would take four
//! walks to show it: validate, work out the field set, compare that with the last one, and merge. This
//! walk only goes down through structs, maps and keyed lists, and hands every other value to those same
//! steps. If it finds any difference it gives up, and the whole comparison is made.

use super::{
    claim::claim,
    ignore::{Ignored, Keep},
    merge::Merger,
    normalise::Normaliser,
    pair::Pair,
    validate::Validator,
};
use crate::{
    error::Side,
    fieldpath::{Paths, Set, Step, Trail},
    kubernetes::catalog::KnownFrom,
    schema::{List, Merge, Object, Scalar, Type},
    value::{Entry, Node, seek},
};

impl<'a> Pair<'a> {
    /// Whether desired is valid, and applying it would leave live and this manager's field set as they are.
    pub(super) fn is_settled(
        &self,
        manager: &str,
        ignored: &'a [Ignored],
        normaliser: &mut Normaliser<'a>,
    ) -> bool {
        let Some(last) = self.managers.applier(manager) else { return false };
        let Type::Object(root) = self.ty else { return false };
        let is_plain = self.known_from != KnownFrom::ManagedFields
            && self.rule.unowned.is_empty()
            && !root.atomic
            && last.api_version == self.api_version
            && self.unconvertible_version(manager, false).is_none();
        let desired = is_plain.then(|| self.owned_part(ignored, last.set)).flatten();
        let mut walk = Walk { merger: Merger { arena: self.arena, normaliser } };
        desired.is_some_and(|it| walk.members(it.entries(), self.live.entries(), last.set, root))
    }

    /// Desired as it is sent, without the fields that identify it, which no manager owns.
    fn owned_part(&self, ignored: &'a [Ignored], last: Set<'a>) -> Option<Node<'a>> {
        let mut desired = self.desired;
        if !ignored.is_empty() {
            self.validate(desired, Side::Desired, true).ok().filter(Vec::is_empty)?;
            desired = self.graft(ignored, Keep::Only(last), None).ok()?;
            let claimed = self.graft(ignored, Keep::Only(last), Some(Node::Null)).ok()?;
            (claimed == desired).then_some(())?;
        }
        let mut metadata = desired.member("metadata").filter(|it| it.is_map())?;
        for name in ["name", "namespace"] {
            if let Some(Node::Str(_)) = metadata.member(name) {
                metadata = metadata.with(self.arena, name, None);
            }
        }
        let is_ownable = |entry: &Entry<'_>| !super::predict::SERVER_METADATA.contains(&entry.0);
        metadata.entries().iter().all(is_ownable).then_some(())?;
        let metadata = Some(metadata).filter(|it| !it.is_zero());
        let desired = desired.with(self.arena, "metadata", metadata);
        Some(desired.with(self.arena, "apiVersion", None).with(self.arena, "kind", None))
    }
}

struct Walk<'s, 'a> {
    merger: Merger<'s, 'a>,
}

impl<'a> Walk<'_, 'a> {
    /// `is_member` says that an apply owns this place itself, as it does a map's entry or a list's item.
    fn value(
        &mut self,
        desired: Node<'a>,
        live: Node<'a>,
        owned: Set<'a>,
        ty: &'a Type,
        is_member: bool,
    ) -> bool {
        let arena = self.merger.arena;
        match (ty, desired, live) {
            (Type::Object(object), Node::Map(wanted @ [_, ..], _), Node::Map(stored, _))
                if !object.atomic =>
            {
                owned.member == is_member && self.members(wanted, stored, owned, object)
            }
            (Type::List(list), Node::List(wanted @ [_, ..], _), Node::List(stored, _))
                if matches!(list.merge, Merge::Keyed(_))
                    && list.lines_up(arena, stored, wanted) =>
            {
                owned.member == is_member && self.items(wanted, stored, owned, list)
            }
            _ => {
                let undeclared = Paths::default();
                let mut validator =
                    Validator { arena, side: Side::Desired, check_keys: true, undeclared };
                let mut claimed = claim(arena, desired, ty);
                claimed.member |= is_member || matches!(desired, Node::Null | Node::Map([], _));
                validator.check(desired, ty, &Trail::ROOT).is_ok()
                    && validator.undeclared.found.is_empty()
                    && claimed == owned
                    && self.merger.merge(live, desired, ty).is(live)
            }
        }
    }

    fn members(
        &mut self,
        desired: &'a [Entry<'a>],
        mut live: &'a [Entry<'a>],
        owned: Set<'a>,
        object: &'a Object,
    ) -> bool {
        let mut fields = &*object.fields;
        desired.len() == owned.children.len()
            && desired.iter().zip(owned.children).all(|(&(name, wanted), (step, inside))| {
                let field = seek(&mut fields, |field| &field.name, name).or(object.other());
                let stored = seek(&mut live, |entry| entry.0, name);
                let (Some(field), Some(&(_, stored))) = (field, stored) else { return false };
                *step == Step::Field(name)
                    && match (&*field.ty, wanted, stored) {
                        (Type::Scalar(Scalar::String), Node::Str(a), Node::Str(b)) => {
                            a == b && inside.is_leaf()
                        }
                        (ty, ..) => self.value(wanted, stored, *inside, ty, !field.named),
                    }
            })
    }

    fn items(
        &mut self,
        desired: &'a [Node<'a>],
        live: &'a [Node<'a>],
        owned: Set<'a>,
        list: &'a List,
    ) -> bool {
        let arena = self.merger.arena;
        // The server refuses two items with one key, so each owned item may be found only once.
        let is_found = arena.alloc_slice_fill_copy(owned.children.len(), false);
        desired.len() == owned.children.len()
            && desired.iter().zip(live).all(|(&wanted, &stored)| {
                let step = list.step(arena, wanted, 0);
                let has_a_key = wanted.is_map() && step != Step::Key(Node::EMPTY);
                has_a_key
                    && owned.children.binary_search_by(|child| child.0.cmp(&step)).is_ok_and(|at| {
                        !std::mem::replace(&mut is_found[at], true)
                            && self.value(wanted, stored, owned.children[at].1, &list.item.ty, true)
                    })
            })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::{
        engine::pair::{Pair, Storage},
        kubernetes::catalog::Catalog,
        value::Origin,
    };

    /// Every copy of a value in which one place is removed, emptied, repeated or given another value.
    fn edits(value: &Value) -> Vec<Value> {
        let mut all = vec![Value::Null, json!({}), json!([]), json!(""), json!({".": {}})];
        for (name, member) in value.as_object().into_iter().flatten() {
            let mut without = value.clone();
            without.as_object_mut().unwrap().remove(name);
            all.extend(edits(member).into_iter().map(|edited| {
                let mut with = without.clone();
                with[name] = edited;
                with
            }));
            all.push(without);
        }
        let items = value.as_array().map_or(&[][..], Vec::as_slice);
        for (index, item) in items.iter().enumerate() {
            let with = |middle: &[Value]| [&items[..index], middle, &items[index + 1..]].concat();
            all.extend(edits(item).into_iter().map(|edited| with(&[edited]).into()));
            all.extend([with(&[]).into(), with(&[item.clone(), item.clone()]).into()]);
        }
        all
    }

    /// Whether the walk finds the pair settled. If it does, the server's steps must find no change.
    fn is_rightly_settled(desired: &Value, live: &Value) -> bool {
        let storage = Storage::new();
        let catalog = Catalog::default();
        let Ok(pair) = Pair::capture(&storage, &catalog, desired, live, Origin::Stored) else {
            return false;
        };
        if !pair.is_settled("us", &[], &mut pair.normaliser(pair.ty)) {
            return false;
        }
        let merged = pair.merge_and_prune("us", &[], &mut pair.normaliser(pair.ty));
        let stored = |node| pair.update(&mut pair.normaliser(pair.ty), node, pair.live).ok();
        let agrees = merged.is_ok_and(|it| {
            stored(it.node) == stored(pair.live) && !it.ownership_changes && it.doubts.is_empty()
        });
        assert!(agrees, "{desired}\n{live}");
        true
    }

    #[test]
    fn the_walk_agrees_with_the_servers_steps() {
        let rulings = include_str!("../../tests/offline/recorded.jsonl").lines();
        let mut settled = 0;
        for ruling in rulings.map(|line| line.parse::<Value>().unwrap()) {
            let desired = &ruling["desired"];
            let live = &ruling["live"];
            if is_rightly_settled(desired, live) {
                settled += 1;
                edits(desired).iter().for_each(|it| _ = is_rightly_settled(it, live));
                edits(live).iter().for_each(|it| _ = is_rightly_settled(desired, it));
            }
        }
        assert!(settled >= 20, "{settled}");
    }
}
