//! Turns the changes that rest on a guess into doubts.

use super::pair::Pair;
use crate::{
    fieldpath::{PathSet, Segment, Step},
    kubernetes::catalog::{self, KnownFrom},
    report::{
        diff::{Change, ChangeKind, Diff},
        doubt::Reason,
    },
    schema::Type,
    value::{Capture, Node, Origin},
};

impl Pair<'_> {
    pub(super) fn weigh(&self, mut diff: Diff) -> Diff {
        let Diff { changes, doubts, .. } = &mut diff;
        if doubts.paths().next().is_some() {
            // Below a path that has no schema, a change is itself only a guess.
            let mut in_doubt = PathSet::default();
            for path in doubts.paths() {
                in_doubt.insert(path);
            }
            let is_sure: Vec<bool> = changes.iter().map(|it| !in_doubt.covers(&it.path)).collect();
            let mut is_sure = is_sure.into_iter();
            changes.retain(|_| is_sure.next() == Some(true));
        }
        let guesses = changes.extract_if(.., |change| match self.known_from {
            KnownFrom::ManagedFields => self.may_be_undone(change),
            KnownFrom::OpenApi => self.may_be_a_default(change),
            _ => false,
        });
        doubts.extend(guesses.map(|change| Reason::NoSchema(change.path)));
        diff
    }

    fn wants_zero(&self, change: &Change) -> bool {
        Capture::new(self.arena, Origin::Fresh).run(&change.wanted()).is_ok_and(Node::is_zero)
    }

    /// Whether this empties a field whose default and zero the tables do not know.
    fn may_be_a_default(&self, change: &Change) -> bool {
        let segments = change.path.segments();
        let is_in_tables = catalog::built_in(self.api_version, self.kind)
            .is_some_and(|ty| declares(ty, &segments));
        let is_metadata =
            matches!(segments.first(), Some(Segment::Field(name)) if name == "metadata");
        !is_in_tables
            && !is_metadata
            && matches!(change.path.last(), Some(Segment::Field(_)))
            && self.wants_zero(change)
    }

    /// Whether a schema that we have not seen could turn this change into none.
    fn may_be_undone(&self, change: &Change) -> bool {
        let segments = change.path.segments();
        let is_field = |segment: &&Segment, name: &str| matches!(segment, Segment::Field(found) if found == name);
        let starts_with = |name: &str| segments.first().is_some_and(|first| is_field(first, name));
        let is_in_metadata =
            segments.iter().rev().skip(1).any(|segment| is_field(segment, "metadata"));
        let is_item = !matches!(change.path.last(), Some(Segment::Field(_)));
        let may_be_defaulted = match change.kind {
            ChangeKind::Removed => !is_item,
            // An embedded resource's metadata goes through Go, which drops what is empty.
            ChangeKind::Added if is_in_metadata => self.wants_zero(change),
            _ => change.wanted().is_some_and(serde_json::Value::is_null),
        };
        !starts_with("metadata")
            && (may_be_defaulted
                || starts_with("status")
                || catalog::is_built_in_group(self.api_version))
    }
}

fn declares(mut ty: &Type, segments: &[&Segment]) -> bool {
    for segment in segments {
        let step =
            if let Segment::Field(name) = segment { Step::Field(name) } else { Step::Index(0) };
        if let (Type::Object(object), Step::Field(name)) = (ty, step)
            && object.declared(name).is_none()
        {
            return false;
        }
        ty = &ty.below(step).ty;
    }
    true
}
