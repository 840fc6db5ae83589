//! Follows the server through an apply or a replace, and says how the result differs from live.

use crate::{
    engine::{
        ignore::{Graft, Ignored, Keep, adopt_extra_metadata},
        merge::Merger,
        normalise::{Normaliser, Overgrown},
        pair::Pair,
        prune::prune,
        validate::Validator,
    },
    error::{Error, Side},
    fieldpath::{FieldPath, PathSet, Paths, Set, Step, Trail},
    kubernetes::{
        catalog::KnownFrom,
        gated_defaults,
        gates::{self, Feature},
    },
    report::{
        changes::changes,
        diff::{ChangeKind, Diff},
        doubt::{Doubt, Doubts, Reason},
    },
    schema::{self, Type},
    value::{Draft, MAX_BYTES, Node},
};

/// The metadata that the server keeps, whatever is sent.
pub(super) const SERVER_METADATA: [&str; 10] = [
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

/// The object after the merge and the prune of an apply, before it is normalised.
pub(super) struct Merged<'a> {
    pub(super) node: Node<'a>,
    pub(super) doubts: Doubts,
    pub(super) ownership_changes: bool,
}

impl<'a> Pair<'a> {
    /// `default(round_trip(prune(merge(live, desired))))`
    pub(crate) fn apply(&self, manager: &str, ignored: &'a [Ignored]) -> Result<Diff, Error> {
        if !self.desired.at("metadata.managedFields").is_zero() {
            let side = Side::Desired;
            let path = "metadata.managedFields".into();
            return Err(Error::BadValue { side, path, reason: "an apply may not carry it" });
        }
        let mut normaliser = self.normaliser(self.ty);
        let Merged { node, doubts, ownership_changes } =
            if self.is_settled(manager, ignored, &mut normaliser) {
                Merged { node: self.live, doubts: Doubts::default(), ownership_changes: false }
            } else {
                normaliser = self.normaliser(self.ty);
                self.merge_and_prune(manager, ignored, &mut normaliser)?
            };
        let result = self.update(&mut normaliser, node, self.live)?;
        let mut diff = self.diff(self.live, result, manager, doubts);
        // A dropped field that changes our field set is applied once in any case. So where the gates
        // are only assumed, a doubt is needed just for a field that no field set shows.
        self.add_gates(&mut diff, &normaliser, |feature| feature.is_unowned);
        Ok(self.weigh(Diff { ownership_changes, ..diff }))
    }

    pub(super) fn merge_and_prune(
        &self,
        manager: &str,
        ignored: &'a [Ignored],
        normaliser: &mut Normaliser<'a>,
    ) -> Result<Merged<'a>, Error> {
        let Self { arena, live, ty, .. } = *self;
        let undeclared = self.validate(
            self.desired,
            Side::Desired,
            self.known_from != KnownFrom::ManagedFields,
        )?;
        let mut doubts = Doubts::default();
        doubts.extend(undeclared.into_iter().map(Reason::UnknownField));

        let last = self.managers.owned_by(manager);
        let desired = self.graft(ignored, Keep::Only(last), None)?;
        let claimed = self.graft(ignored, Keep::Only(last), Some(Node::Null))?;
        // The server prunes `metadata` whole if the field set has nothing in it. A real apply
        // always has a name, so one is added.
        let claimed =
            if claimed.at("metadata.name").is_null() { self.with_name(claimed) } else { claimed };
        let claimed = super::claim::claim(arena, claimed, ty);
        let owned = self.recorded(claimed);

        let mut merged = Merger { arena, normaliser }.merge(live, desired, ty);
        let loses_fields = owned != last && !last.is_subset(owned);
        // An entry that stays under an old version blocks every apply once that version is retired.
        let last_version = self.managers.applier(manager).map_or("", |entry| entry.api_version);
        let moves_version = !last_version.is_empty() && last_version != self.api_version;
        let ownership_changes = owned != last || moves_version;
        if let Some(api_version) = self.unconvertible_version(manager, loses_fields) {
            doubts.push(Doubt::OtherVersion { api_version: api_version.into() });
        } else if loses_fields || moves_version {
            let last_ty = self.type_in(last_version);
            let everyone = self.owned_by_version(manager, claimed, last_ty);
            merged = prune(arena, merged, (last, last_ty), &everyone);
        }
        if self.managers.is_empty() && !(owned.is_empty() && self.is_bare(desired)?) {
            doubts.push(Doubt::NoManagedFields);
        }
        if self.known_from == KnownFrom::ManagedFields {
            let mut paths = Paths::default();
            schema::blind_spots(arena, desired, live, ty, &Trail::ROOT, &mut paths);
            doubts.extend(paths.found.into_iter().map(Reason::NoSchema));
        }

        Ok(Merged { node: merged, doubts, ownership_changes })
    }

    /// `default(round_trip(desired))`, against the same of live.
    pub(crate) fn replace(
        &self,
        ignored: &'a [Ignored],
        ignore_extra_metadata: bool,
    ) -> Result<Diff, Error> {
        let Self { arena, ty, .. } = *self;
        let is_custom = matches!(self.known_from, KnownFrom::Crd { .. });
        let undeclared = self.validate(self.desired, Side::Desired, false)?;
        let undeclared_in_live = self.validate(self.live, Side::Live, false)?;
        let mut doubts = Doubts::default();
        if !is_custom {
            let mut seen = PathSet::default();
            let distinct =
                undeclared.iter().chain(&undeclared_in_live).filter(|it| seen.insert(it));
            doubts.extend(distinct.cloned().map(Reason::UnknownField));
        }

        let mut normaliser = self.normaliser(ty).prune_undeclared(is_custom);
        let live = self.update(&mut normaliser, self.live, self.live)?;
        let mut draft = Draft { arena, node: self.graft(ignored, Keep::All, None)? };
        self.rule.carry_generated(&mut draft, live);
        if let Some(go) = ty.go() {
            gated_defaults::carry(go, self.catalog.kubernetes(), &mut draft, live);
        }
        if ignore_extra_metadata {
            draft.node = adopt_extra_metadata(arena, draft.node, live, ty);
        }
        let result = self.update(&mut normaliser, draft.node, live)?;
        // A replace has no field set to change. Without a doubt, a field that is taken to be dropped
        // would never be sent to a server that keeps it.
        let mut diff = self.diff(live, result, "", doubts);
        self.add_gates(&mut diff, &normaliser, |_| true);
        let admitted = diff.changes.extract_if(.., |change| {
            change.kind == ChangeKind::Removed && (self.rule.may_be_admitted)(&change.path, live)
        });
        for change in admitted {
            diff.doubts.push(Doubt::Admission { path: change.path().into() });
        }
        Ok(self.weigh(diff))
    }

    fn diff(&self, live: Node<'a>, result: Node<'a>, manager: &str, mut doubts: Doubts) -> Diff {
        let mut result = Draft { arena: self.arena, node: result };
        if (self.rule.turn_dual_stack)(&mut result, self.live, self.catalog.kubernetes()) {
            doubts.push(Doubt::DualStack);
        }
        let changes = changes(self.arena, live, result.node, self.ty, &self.managers, manager);
        Diff { changes, doubts, ..Diff::default() }
    }

    /// Names the gates that dropped a field, and doubts those whose state is not known. If the caller
    /// has named no version, `doubts_assumed` chooses among the fields.
    fn add_gates(
        &self,
        diff: &mut Diff,
        normaliser: &Normaliser<'a>,
        doubts_assumed: fn(&Feature) -> bool,
    ) {
        for feature in normaliser.dropped() {
            diff.closed_gates.push(feature.gate.0);
            let is_in_doubt = match &self.catalog.version {
                Some(kubernetes) => feature.is_kept_by(kubernetes).is_none(),
                None => doubts_assumed(feature),
            };
            if is_in_doubt {
                diff.doubts.push(Doubt::FeatureGate { field: feature.name.into() });
            }
        }
    }

    pub(super) fn normaliser(&self, ty: &'a Type) -> Normaliser<'a> {
        Normaliser::new(self.arena, self.live, ty, self.catalog.kubernetes())
    }

    /// Whether live has nothing beyond what the server makes of desired, so that nothing can be pruned.
    fn is_bare(&self, desired: Node<'a>) -> Result<bool, Error> {
        Ok(self.update(&mut self.normaliser(self.ty), desired, self.live)? == self.live)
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
            path.check(self.ty, self.kind, &[self.desired, self.live])?;
            if self.arena.allocated_bytes() > MAX_BYTES {
                return Err(Error::TooLarge {
                    side: Side::Desired,
                    path: "its ignored paths".into(),
                    limit: MAX_BYTES,
                });
            }
            Ok(path.apply(graft, desired, self.live, self.ty, keep))
        })
    }

    /// Checks an object's types, and returns the paths that the schema lacks.
    pub(super) fn validate(
        &self,
        object: Node<'a>,
        side: Side,
        check_keys: bool,
    ) -> Result<Vec<FieldPath>, Error> {
        let mut validator =
            Validator { arena: self.arena, side, check_keys, undeclared: Paths::default() };
        // An inferred type says what the live object holds, not what it may hold.
        match (self.known_from, self.ty.as_object()) {
            (KnownFrom::ManagedFields, Some(root)) => {
                validator.check(
                    object.at("metadata"),
                    &root.field("metadata").ty,
                    &Trail::ROOT.field("metadata"),
                )?;
            }
            _ => validator.check(object, self.ty, &Trail::ROOT)?,
        }
        Ok(validator.undeclared.found)
    }

    fn with_name(&self, node: Node<'a>) -> Node<'a> {
        let mut draft = Draft { arena: self.arena, node };
        draft.set("metadata.name", Node::Str(""));
        draft.node
    }

    /// The part of an apply's field set that the server records in managedFields.
    fn recorded(&self, claimed: Set<'a>) -> Set<'a> {
        let unowned = self.rule.unowned;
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

    /// What the server stores when `sent` replaces `stored`.
    pub(super) fn update(
        &self,
        normaliser: &mut Normaliser<'a>,
        sent: Node<'a>,
        stored: Node<'a>,
    ) -> Result<Node<'a>, Error> {
        // A version that is not the stored one adds its defaults only to what has changed.
        let storage = self.other_storage_version();
        let node = if storage.is_some() && sent == stored {
            sent
        } else {
            normaliser.normalise(sent, self.ty)?
        };
        let mut draft = Draft { arena: self.arena, node };
        if let Some(go) = self.ty.go() {
            normaliser.drop_gated(go, gates::features_at_the_root(go), &mut draft);
        }
        if let Some(storage) = storage.filter(|_| self.has_same_paths_in_all_versions()) {
            let kept =
                self.normaliser(storage).prune_undeclared(true).normalise(draft.node, storage)?;
            let mut reader = self.normaliser(self.ty).prune_undeclared(true).without_defaults();
            draft.node = reader.normalise(kept, self.ty)?;
        }
        let (mut metadata, old) = (draft.get("metadata"), stored.at("metadata"));
        if !metadata.is(old) && !self.rule.is_template {
            for name in SERVER_METADATA {
                metadata = metadata.with(self.arena, name, old.member(name));
            }
            draft.set("metadata", metadata);
        }
        if self.status_is_separate {
            // A CRD may have given the status a default.
            draft.remove("status");
        }
        (self.rule.update)(&mut draft, stored);
        Ok(draft.node)
    }
}
