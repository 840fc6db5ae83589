//! Follows the server through an apply or a replace, and says how the result differs from live.

use crate::{
    engine::{
        ignore::{Graft, Ignored, Keep, adopt_extra_metadata},
        merge::Merger,
        normalise::{Normaliser, Overgrown},
        pair::{KnownFrom, Pair},
        prune::prune,
        validate::Validator,
    },
    error::{Error, Side},
    fieldpath::{Segment, Set, Step, Trail},
    kubernetes::rules,
    report::{
        changes::changes,
        diff::{Change, ChangeKind, Diff, Doubt},
    },
    schema::{self, Go},
    value::{Capture, Draft, MAX_BYTES, Node, Origin},
};

/// The metadata that the server keeps, whatever is sent.
const SERVER_METADATA: [&str; 10] = [
    "creationTimestamp",
    "deletionGracePeriodSeconds",
    "deletionTimestamp",
    "generation",
    "managedFields",
    "name",
    "namespace",
    "resourceVersion",
    "selfLink",
    "uid",
];

impl From<Overgrown> for Error {
    fn from(_: Overgrown) -> Self {
        Self::TooLarge { side: Side::Crd, path: "its defaults".into(), limit: MAX_BYTES }
    }
}

impl<'a> Pair<'a> {
    /// `default(round_trip(prune(merge(live, desired))))`
    pub(crate) fn apply(&self, manager: &str, ignored: &'a [Ignored]) -> Result<Diff, Error> {
        let Self { arena, live, ty, .. } = *self;
        if !self.desired.at("metadata.managedFields").is_zero() {
            let (side, path) = (Side::Desired, "metadata.managedFields".into());
            return Err(Error::BadValue { side, path, reason: "an apply may not carry it" });
        }
        let undeclared =
            self.validate(self.desired, Side::Desired, self.source != KnownFrom::Inferred)?;
        let mut doubts: Vec<Doubt> =
            undeclared.into_iter().map(|path| Doubt::UnknownField { path }).collect();

        let last = self.managers.owned_by(manager);
        let desired = self.graft(ignored, Keep::Only(last), None)?;
        let claimed = self.graft(ignored, Keep::Only(last), Some(Node::Null))?;
        // The name keeps `metadata` from being pruned whole.
        let claimed =
            if claimed.at("metadata.name").is_null() { self.with_name(claimed) } else { claimed };
        let claimed = super::claim::claim(arena, claimed, ty);
        let owned = self.recorded(claimed);

        let mut normaliser = Normaliser::new(arena, live, ty);
        let mut merged = Merger { arena, normaliser: &mut normaliser }.merge(live, desired, ty);
        let loses_fields = owned != last && !last.is_subset(owned);
        // An entry that stays under an old version blocks every apply once that version is retired.
        let moves_version = self.managers.applier(manager).is_some_and(|entry| {
            !entry.api_version.is_empty() && entry.api_version != self.api_version
        });
        let ownership_changes = owned != last || moves_version;
        if let Some(api_version) = self.unconvertible_version(manager, loses_fields) {
            doubts.push(Doubt::OtherVersion { api_version: api_version.into() });
        } else if loses_fields {
            let everyone = Set::union(
                arena,
                [claimed, self.managers.owned_by_others(arena, manager)].into_iter(),
            );
            merged = prune(arena, merged, ty, last, everyone);
        }
        if self.managers.is_empty() {
            doubts.push(Doubt::NoManagedFields);
        }
        if self.source == KnownFrom::Inferred {
            let mut paths = Vec::new();
            schema::blind_spots(arena, desired, live, ty, &Trail::ROOT, &mut paths);
            doubts.extend(paths.into_iter().map(|path| Doubt::NoSchema { path }));
        }

        let result = self.update(&mut normaliser, merged, live)?;
        let changes = changes(arena, live, result, ty, &self.managers, manager);
        Ok(self.weigh(Diff { changes, doubts, ownership_changes }))
    }

    /// `default(round_trip(desired))`, against the same of live.
    pub(crate) fn replace(
        &self,
        ignored: &'a [Ignored],
        ignore_extra_metadata: bool,
    ) -> Result<Diff, Error> {
        let Self { arena, ty, .. } = *self;
        let is_custom = matches!(self.source, KnownFrom::Crd { .. });
        let undeclared = self.validate(self.desired, Side::Desired, false)?;
        self.validate(self.live, Side::Live, false)?;
        let mut doubts: Vec<Doubt> = undeclared
            .into_iter()
            .filter(|_| !is_custom)
            .map(|path| Doubt::UnknownField { path })
            .collect();

        let mut normaliser = Normaliser::new(arena, self.live, ty).prune_undeclared(is_custom);
        let live = self.update(&mut normaliser, self.live, self.live)?;
        let mut draft = Draft { arena, node: self.graft(ignored, Keep::All, None)? };
        for path in self.rule().assigned {
            draft.fill(path, live.at(path));
        }
        if ty.go() == Some(Go::BatchJob) {
            rules::carry_generated_labels(&mut draft, live);
        }
        if ignore_extra_metadata {
            draft.node = adopt_extra_metadata(arena, draft.node, live, ty);
        }
        let result = self.update(&mut normaliser, draft.node, live)?;
        // With no field set to change, a dropped field would never be sent to a server that has it.
        doubts.extend(
            normaliser.gated_fields().map(|field| Doubt::FeatureGate { field: field.into() }),
        );
        let changes = changes(arena, live, result, ty, &self.managers, "");
        Ok(self.weigh(Diff { changes, doubts, ownership_changes: false }))
    }

    /// Desired, with what is kept of live at each ignored path.
    pub(crate) fn graft(
        &self,
        ignored: &'a [Ignored],
        keep: Keep<'a>,
        placeholder: Option<Node<'a>>,
    ) -> Result<Node<'a>, Error> {
        let graft = Graft { arena: self.arena, placeholder };
        ignored.iter().try_fold(self.desired, |desired, path| {
            path.check(self.ty, self.kind)?;
            Ok(path.apply(graft, desired, self.live, self.ty, keep))
        })
    }

    /// Returns the paths that the schema lacks.
    fn validate(
        &self,
        object: Node<'a>,
        side: Side,
        check_keys: bool,
    ) -> Result<Vec<String>, Error> {
        let mut validator =
            Validator { arena: self.arena, side, check_keys, undeclared: Vec::new() };
        // An inferred type says what the live object holds, not what it may hold.
        match (self.source, self.ty.as_object()) {
            (KnownFrom::Inferred, Some(root)) => {
                validator.check(
                    object.at("metadata"),
                    &root.field("metadata").ty,
                    &Trail::ROOT.field("metadata"),
                )?;
            }
            _ => validator.check(object, self.ty, &Trail::ROOT)?,
        }
        Ok(validator.undeclared)
    }

    fn with_name(&self, node: Node<'a>) -> Node<'a> {
        let mut draft = Draft { arena: self.arena, node };
        draft.set("metadata.name", Node::Str(""));
        draft.node
    }

    /// The part of a claim that the server records in managedFields.
    fn recorded(&self, claimed: Set<'a>) -> Set<'a> {
        let unowned = self.rule().unowned;
        claimed.filter_map(self.arena, false, |step, set| match step {
            Step::Field("apiVersion" | "kind") => Set::EMPTY,
            Step::Field(name) if unowned.contains(&name) => Set::EMPTY,
            Step::Field("metadata") => set.filter_map(self.arena, false, |step, set| match step {
                Step::Field(name)
                    if SERVER_METADATA.contains(&name) && !name.starts_with("deletion") =>
                {
                    Set::EMPTY
                }
                _ => set,
            }),
            _ => set,
        })
    }

    /// Another version under which fields that matter here are owned, if its paths may differ.
    fn unconvertible_version(&self, manager: &str, loses_fields: bool) -> Option<&'a str> {
        if self.source == (KnownFrom::Crd { converts_by_webhook: false }) {
            return None;
        }
        self.managers
            .iter()
            .filter(|entry| {
                entry.is_applier(manager) || (loses_fields && entry.subresource != "status")
            })
            .map(|entry| entry.api_version)
            .find(|version| !version.is_empty() && *version != self.api_version)
    }

    /// What the server stores when `sent` replaces `stored`.
    fn update(
        &self,
        normaliser: &mut Normaliser<'a>,
        sent: Node<'a>,
        stored: Node<'a>,
    ) -> Result<Node<'a>, Error> {
        let mut draft = Draft { arena: self.arena, node: normaliser.normalise(sent, self.ty)? };
        let (mut metadata, old) = (draft.get("metadata"), stored.at("metadata"));
        // A template's metadata is all the user's.
        if !metadata.is(old) && self.ty.go() != Some(Go::CorePodTemplateSpec) {
            for name in SERVER_METADATA {
                metadata = metadata.with(self.arena, name, old.member(name));
            }
            draft.set("metadata", metadata);
        }
        if self.status_is_separate {
            // A CRD may have given it a default.
            draft.remove("status");
        }
        (self.rule().update)(&mut draft, stored);
        Ok(draft.node)
    }

    /// Turns the changes that rest on a guess into doubts.
    fn weigh(&self, mut diff: Diff) -> Diff {
        let Diff { changes, doubts, .. } = &mut diff;
        if !doubts.is_empty() {
            let blind: std::collections::BTreeSet<&str> = doubts
                .iter()
                .filter_map(|doubt| match doubt {
                    Doubt::NoSchema { path } | Doubt::UnknownField { path } => Some(path.as_str()),
                    _ => None,
                })
                .collect();
            changes.retain(|change| {
                let path = change.path();
                let ends = path.match_indices(['.', '[']).map(|(end, _)| end).chain([path.len()]);
                !ends.into_iter().any(|end| blind.contains(&path[..end]))
            });
        }
        if self.source == KnownFrom::Inferred {
            let guesses = changes.extract_if(.., |change| self.may_be_undone(change));
            doubts.extend(guesses.map(|change| Doubt::NoSchema { path: change.path().into() }));
        }
        diff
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
            ChangeKind::Added if is_in_metadata => Capture::new(self.arena, Origin::Fresh)
                .run(&change.wanted())
                .is_ok_and(Node::is_zero),
            _ => change.wanted().is_some_and(serde_json::Value::is_null),
        };
        !starts_with("metadata")
            && (may_be_defaulted
                || starts_with("status")
                || crate::kubernetes::catalog::is_built_in_group(self.api_version))
    }
}
