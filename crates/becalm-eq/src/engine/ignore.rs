//! Leaves paths to another writer, by putting live's values into desired there.

use std::collections::{BTreeMap, BTreeSet};

use bumpalo::Bump;

use crate::{
    error::Error,
    fieldpath::{self, Segment, Set, Step},
    kubernetes::rules::Rule,
    schema::{Go, List, Merge, Type},
    value::{Node, members},
};

#[derive(Clone, Debug)]
pub(crate) struct Ignored {
    text: String,
    segments: Vec<Segment>,
}

/// Which of live's values at an ignored path are copied into desired.
#[derive(Clone, Copy)]
pub(crate) enum Keep<'a> {
    All,
    /// Only those in this field set, so that an apply neither changes a value nor gains a field.
    Only(Set<'a>),
}

impl<'a> Keep<'a> {
    fn below(self, step: Step<'_>) -> Self {
        match self {
            Self::All => Self::All,
            Self::Only(set) => Self::Only(set.child(step).unwrap_or(Set::EMPTY)),
        }
    }
}

impl Ignored {
    pub(crate) fn parse(text: &str) -> Result<Self, Error> {
        Ok(Self { segments: fieldpath::parse(text)?, text: text.into() })
    }

    /// Fails unless the path can match in an object of this type. A field that one of `objects` has is
    /// no typo, though it may be newer than the type.
    pub(crate) fn check(&self, root: &Type, kind: &str, objects: &[Node<'_>]) -> Result<(), Error> {
        let lacking = |reason: String| Error::UnknownPath {
            path: self.text.clone(),
            kind: kind.into(),
            reason,
        };
        let mut ty = root;
        for (index, segment) in self.segments.iter().enumerate() {
            ty = match (ty, segment) {
                (Type::Opaque, _) => return Ok(()),
                (Type::Loose(_), Segment::Every | Segment::Index(_) | Segment::Where(_)) => {
                    return Ok(());
                }
                (Type::List(list), Segment::Where(tests)) => {
                    for (name, _) in tests.iter().filter(|(name, _)| !name.is_empty()) {
                        if !has_field(&list.item.ty, name) {
                            return Err(lacking(format!("the items have no field {name:?}")));
                        }
                    }
                    &list.item.ty
                }
                (Type::List(list), Segment::Every | Segment::Index(_)) => &list.item.ty,
                (Type::List(_), Segment::Field(name)) => {
                    return Err(lacking(format!(
                        "{name:?} follows a list; choose items with [*] or [key=value]"
                    )));
                }
                (_, Segment::Field(name)) if has_field(ty, name) => &ty.below(Step::Field(name)).ty,
                (Type::Object(_), Segment::Field(_))
                    if objects.iter().any(|it| occurs_in(*it, &self.segments[..=index])) =>
                {
                    return Ok(());
                }
                (_, Segment::Field(name)) => {
                    return Err(lacking(format!("there is no field {name:?}")));
                }
                (Type::Object(object), Segment::Every) if object.declared("").is_some() => {
                    &object.field("").ty
                }
                _ => return Err(lacking("brackets follow something that is no list".into())),
            };
        }
        Ok(())
    }

    pub(crate) fn apply<'a>(
        &'a self,
        graft: Graft<'a>,
        desired: Node<'a>,
        live: Node<'a>,
        ty: &'a Type,
        keep: Keep<'a>,
    ) -> Node<'a> {
        let desired =
            graft.at(&self.segments, Some(desired), Some(live), ty, keep).unwrap_or(desired);
        let twin = match (Rule::of(ty).folded, self.segments.first()) {
            (Some([first, second]), Some(Segment::Field(name))) if name == first => second,
            (Some([first, second]), Some(Segment::Field(name))) if name == second => first,
            _ => return desired,
        };
        let step = Step::Field(twin);
        let value = graft.at(
            &self.segments[1..],
            desired.member(twin),
            live.member(twin),
            &ty.below(step).ty,
            keep.below(step),
        );
        desired.with(graft.arena, twin, value)
    }
}

/// Whether there is something at this path, in any item of the lists on the way.
fn occurs_in(value: Node<'_>, path: &[Segment]) -> bool {
    match path.split_first() {
        None => true,
        Some((Segment::Field(name), rest)) => {
            value.member(name).is_some_and(|it| occurs_in(it, rest))
        }
        Some((_, rest)) => {
            let entries = value.entries().iter().map(|entry| &entry.1);
            value.items().iter().chain(entries).any(|inside| occurs_in(*inside, rest))
        }
    }
}

fn has_field(ty: &Type, name: &str) -> bool {
    matches!(ty, Type::Opaque)
        || ty.as_object().is_some_and(|object| object.declared(name).is_some())
}

#[derive(Clone, Copy)]
pub(crate) struct Graft<'a> {
    pub(crate) arena: &'a Bump,
    /// The value to use for an owned member that live lacks, such as a `false` that Go has dropped.
    /// Null keeps the member in the field set, but must not be merged or sent.
    pub(crate) placeholder: Option<Node<'a>>,
}

type Slot<'a> = Option<Node<'a>>;

impl<'a> Graft<'a> {
    fn at(
        self,
        path: &'a [Segment],
        desired: Slot<'a>,
        live: Slot<'a>,
        ty: &'a Type,
        mut keep: Keep<'a>,
    ) -> Slot<'a> {
        let Some((segment, rest)) = path.split_first() else { return self.kept(live, ty, keep) };
        let sample = desired.or(live).unwrap_or(Node::Null);
        let ty = ty.of(sample);
        if ty.is_atomic() && matches!(keep, Keep::Only(_)) {
            // An atomic value is sent whole or not at all.
            desired?;
            keep = Keep::All;
        }
        let before = desired.unwrap_or(Node::Null);
        let stored = live.unwrap_or(Node::Null);
        let after = match (segment, sample) {
            (_, Node::List(..)) => self.items(segment, rest, before, stored, ty, keep),
            (Segment::Field(name), _) => {
                before.with(self.arena, name, self.member(rest, name, before, stored, ty, keep))
            }
            (Segment::Every, Node::Map(..)) => {
                let entries: Vec<_> = members(before, stored)
                    .filter_map(|(name, ..)| {
                        Some((name, self.member(rest, name, before, stored, ty, keep)?))
                    })
                    .collect();
                Node::map(self.arena.alloc_slice_copy(&entries))
            }
            _ => before,
        };
        match (before.is_zero(), after.is_zero()) {
            (true, true) => desired,
            // An apply of `{}` owns the object itself, so a parent that has become empty is left
            // out.
            (false, true) if matches!(keep, Keep::Only(_)) || live.is_none() => None,
            _ => Some(after),
        }
    }

    fn member(
        self,
        rest: &'a [Segment],
        name: &str,
        desired: Node<'a>,
        live: Node<'a>,
        ty: &'a Type,
        keep: Keep<'a>,
    ) -> Slot<'a> {
        let step = Step::Field(name);
        self.at(rest, desired.member(name), live.member(name), &ty.below(step).ty, keep.below(step))
    }

    fn items(
        self,
        segment: &Segment,
        rest: &'a [Segment],
        desired: Node<'a>,
        live: Node<'a>,
        ty: &'a Type,
        keep: Keep<'a>,
    ) -> Node<'a> {
        let item_type = &*ty.below(Step::Index(0)).ty;
        let selected = |list: Node<'a>| -> Vec<Option<Step<'a>>> {
            let mut count = 0;
            let identify = |(index, &item): (usize, &Node<'a>)| {
                let step = if let Type::List(list) = ty {
                    list.step(self.arena, item, index)
                } else {
                    Step::Index(index)
                };
                segment.selects_item(item, index, step).then(|| {
                    // Without keys, the nth selected item of one side is the nth of the other.
                    count += 1;
                    if let Step::Index(_) = step { Step::Index(count) } else { step }
                })
            };
            list.items().iter().enumerate().map(identify).collect()
        };
        let wanted = selected(desired);
        let stored = selected(live);
        let partners: BTreeMap<_, _> = stored
            .iter()
            .zip(live.items())
            .filter_map(|(step, item)| Some(((*step)?, *item)))
            .collect();
        let mut items = Vec::new();
        for (step, &item) in wanted.iter().zip(desired.items()) {
            items.extend(match step.map(|step| (step, partners.get(&step))) {
                Some((step, Some(&partner))) => {
                    let grafted =
                        self.at(rest, Some(item), Some(partner), item_type, keep.below(step));
                    grafted.map(|item| self.with_keys(item, partner, ty))
                }
                Some((_, None)) if rest.is_empty() => None,
                // A list item that live lacks has no live value to keep, so it is sent as desired.
                _ => Some(item),
            });
        }
        if rest.is_empty() {
            let wanted: BTreeSet<_> = wanted.into_iter().collect();
            for (index, (step, &item)) in stored.iter().zip(live.items()).enumerate() {
                let unlisted = step.filter(|_| !wanted.contains(step));
                if let Some(kept) =
                    unlisted.and_then(|step| self.kept(Some(item), item_type, keep.below(step)))
                {
                    items.insert(index.min(items.len()), self.with_keys(kept, item, ty));
                }
            }
        }
        Node::list(self.arena.alloc_slice_copy(&items))
    }

    /// The part of `live` that is kept.
    fn kept(self, live: Slot<'a>, ty: &'a Type, keep: Keep<'a>) -> Slot<'a> {
        let Keep::Only(set) = keep else { return live };
        let value = live.unwrap_or(Node::Null);
        let ty = ty.of(value);
        let part =
            match ty {
                _ if set.is_empty() => return None,
                _ if ty.is_atomic() => return live.or(self.placeholder),
                Type::List(list) => {
                    let item = |(step, &item): (&Step<'a>, &Node<'a>)| {
                        Some(self.with_keys(
                            self.kept(Some(item), &list.item.ty, keep.below(*step))?,
                            item,
                            ty,
                        ))
                    };
                    let items: Vec<_> = list
                        .steps(self.arena, value.items())
                        .iter()
                        .zip(value.items())
                        .filter_map(item)
                        .collect();
                    Node::list(self.arena.alloc_slice_copy(&items))
                }
                _ => {
                    let member = |&(step, inside): &(Step<'a>, Set<'a>)| {
                        let Step::Field(name) = step else { return None };
                        Some((
                            name,
                            self.kept(value.member(name), &ty.below(step).ty, Keep::Only(inside))?,
                        ))
                    };
                    Node::map(self.arena.alloc_slice_copy(
                        &set.children.iter().filter_map(member).collect::<Vec<_>>(),
                    ))
                }
            };
        match (part.is_zero(), live) {
            (false, _) => Some(part),
            _ if !set.member => None,
            (_, Some(Node::Map(..))) => Some(Node::EMPTY),
            _ => self.placeholder,
        }
    }

    /// Gives a part of an item the key fields that it needs to name the same item.
    fn with_keys(self, part: Node<'a>, whole: Node<'a>, list: &'a Type) -> Node<'a> {
        let Type::List(List { merge: Merge::Keyed(keys), .. }) = list else { return part };
        let needed = keys.iter().filter(|key| part.member(&key.name).is_none());
        needed
            .filter(|key| key.default.node(self.arena) != whole.member(&key.name))
            .fold(part, |part, key| part.with(self.arena, &key.name, whole.member(&key.name)))
    }
}

/// Gives each `metadata` of desired the labels and annotations that only live has.
pub(crate) fn adopt_extra_metadata<'a>(
    arena: &'a Bump,
    desired: Node<'a>,
    live: Node<'a>,
    ty: &Type,
) -> Node<'a> {
    let Some(object) = ty.as_object().filter(|_| desired.is_map()) else { return desired };
    let mut draft = crate::value::Draft { arena, node: desired };
    if object.go == Some(Go::MetaObjectMeta) {
        draft.fill_members("labels", live.at("labels"));
        draft.fill_members("annotations", live.at("annotations"));
        return draft.node;
    }
    for &(name, stored) in live.entries() {
        if let Some(field) = object.named(name) {
            let is_metadata = field.ty.go() == Some(Go::MetaObjectMeta);
            let wanted = desired.member(name).or(is_metadata.then_some(Node::EMPTY));
            draft.node = draft.node.with(
                arena,
                name,
                wanted.map(|wanted| adopt_extra_metadata(arena, wanted, stored, &field.ty)),
            );
        }
    }
    draft.node
}
