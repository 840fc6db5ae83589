//! Turns a value into what the server would store: the round trip through Go, then the defaults.

use bumpalo::{Bump, collections::Vec as ArenaVec};

use crate::{
    kubernetes::{
        gated_defaults,
        gates::{self, Feature},
        rules::{self, Rule},
        version::Kubernetes,
    },
    schema::{Field, Fill, Go, Object, Others, Type, scalar},
    value::{Draft, MAX_BYTES, Node, Origin, order},
};

/// A CRD's defaults, nested in each other, have outgrown the limit.
pub(crate) struct Overgrown;

pub(crate) struct Normaliser<'a> {
    arena: &'a Bump,
    live: Node<'a>,
    root: &'a Type,
    /// A replace prunes a custom resource's undeclared members, where an apply is refused.
    prune_undeclared: bool,
    adds_defaults: bool,
    kubernetes: &'a Kubernetes,
    /// The gated fields that desired uses while their gate is not on, each with whether the server
    /// keeps it anyway.
    gated: Vec<(Go, &'static Feature, bool)>,
}

impl<'a> Normaliser<'a> {
    pub(crate) fn new(
        arena: &'a Bump,
        live: Node<'a>,
        root: &'a Type,
        kubernetes: &'a Kubernetes,
    ) -> Self {
        Self {
            arena,
            live,
            root,
            prune_undeclared: false,
            adds_defaults: true,
            kubernetes,
            gated: Vec::new(),
        }
    }

    pub(crate) fn without_defaults(mut self) -> Self {
        self.adds_defaults = false;
        self
    }

    pub(crate) fn prune_undeclared(mut self, prune: bool) -> Self {
        self.prune_undeclared = prune;
        self
    }

    /// The fields that were dropped because their feature gate is off.
    pub(crate) fn dropped(&self) -> impl Iterator<Item = &'static Feature> {
        self.gated.iter().filter(|(.., stays)| !stays).map(|(_, feature, _)| *feature)
    }

    pub(crate) fn normalise(
        &mut self,
        value: Node<'a>,
        ty: &'a Type,
    ) -> Result<Node<'a>, Overgrown> {
        match (ty.of(value), value) {
            (_, Node::Null | Node::List(_, Origin::Stored) | Node::Map(_, Origin::Stored)) => {
                Ok(value)
            }
            (inner, _) if ty.is_unchecked() => {
                let outside = std::mem::replace(&mut self.prune_undeclared, true);
                let normalised = self.normalise(value, inner);
                self.prune_undeclared = outside;
                normalised
            }
            (Type::Scalar(kind), _) => {
                Ok(scalar::stored_form(self.arena, value, *kind).unwrap_or(value))
            }
            (Type::List(list), Node::List(items, _)) => {
                let mut normalised = ArenaVec::with_capacity_in(items.len(), self.arena);
                for &item in items {
                    normalised
                        .push(self.place(Some(item), &list.item, true)?.unwrap_or(Node::Null));
                }
                Ok(Node::list(normalised.into_bump_slice()))
            }
            (Type::Object(object), Node::Map(..)) => self.object(value, object),
            _ => Ok(value),
        }
    }

    #[inline]
    fn place(
        &mut self,
        value: Option<Node<'a>>,
        field: &'a Field,
        fill: bool,
    ) -> Result<Option<Node<'a>>, Overgrown> {
        let value = match value.filter(|value| !field.is_unset(*value)) {
            Some(value) => value,
            None => match field.filling(self.arena).filter(|_| fill && self.adds_defaults) {
                Some(_) if self.arena.allocated_bytes() > MAX_BYTES => return Err(Overgrown),
                Some(default) => default,
                None => return Ok(None),
            },
        };
        self.normalise(value, &field.ty).map(Some)
    }

    fn object(&mut self, value: Node<'a>, object: &'a Object) -> Result<Node<'a>, Overgrown> {
        let rule = object.go.map_or(Rule::NONE, rules::rule);
        let mut normalised = ArenaVec::with_capacity_in(value.entries().len() + 8, self.arena);
        let mut entries = value.entries();
        let mut defaulted =
            object.fields.iter().filter(|field| !matches!(field.fill, Fill::Nothing)).peekable();
        loop {
            let next = entries.first();
            let missing = defaulted
                .next_if(|field| next.is_none_or(|(name, _)| order(&field.name, name).is_le()));
            let (name, given, field) = match (missing, next) {
                (Some(field), _) if next.is_none_or(|(name, _)| **name != *field.name) => {
                    (&*field.name, None, Some(field))
                }
                (_, Some(&(name, given))) => {
                    entries = &entries[1..];
                    (name, Some(given), missing.or_else(|| object.named(name)))
                }
                _ => break,
            };
            let stored = match (field, &object.others) {
                (Some(field), _) | (None, Others::Entries(field)) => {
                    self.place(given, field, !rule.computes.contains(&name))?
                }
                (None, Others::Undeclared) if !self.prune_undeclared => given,
                (None, _) => None,
            };
            normalised.extend(stored.map(|stored| (name, stored)));
        }
        let mut draft = Draft { arena: self.arena, node: Node::map(normalised.into_bump_slice()) };
        (rule.defaults)(&mut draft);
        if let Some(go) = object.go {
            gated_defaults::add(go, self.kubernetes, &mut draft);
            self.drop_gated(go, gates::features(go), &mut draft);
        }
        Ok(draft.node)
    }

    /// A server keeps a feature whose gate is off only if the stored object uses it too.
    #[inline]
    pub(crate) fn drop_gated(
        &mut self,
        go: Go,
        features: &'static [Feature],
        draft: &mut Draft<'a>,
    ) {
        for feature in features {
            if feature.is_kept_by(self.kubernetes) == Some(true) || !feature.is_used(draft.node) {
                continue;
            }
            let known = self.gated.iter().find(|met| (met.0, met.1.name) == (go, feature.name));
            let stays = known.map(|met| met.2).unwrap_or_else(|| {
                let stays = any_uses(self.live, self.root, go, feature);
                self.gated.push((go, feature, stays));
                stays
            });
            if !stays {
                feature.drop_from(draft);
            }
        }
    }
}

fn any_uses(value: Node<'_>, ty: &Type, go: Go, feature: &Feature) -> bool {
    match ty {
        Type::List(list) => {
            value.items().iter().any(|item| any_uses(*item, &list.item.ty, go, feature))
        }
        Type::Object(object) if object.go == Some(go) && feature.is_used(value) => true,
        Type::Object(object) => value
            .entries()
            .iter()
            .any(|&(name, member)| any_uses(member, &object.field(name).ty, go, feature)),
        _ => false,
    }
}
