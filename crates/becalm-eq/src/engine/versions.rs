//! What follows from managedFields that were recorded in other API versions.

use super::{pair::Pair, prune::Versioned};
use crate::{
    fieldpath::Set,
    kubernetes::catalog::KnownFrom,
    schema::Type,
    value::{Node, members},
};

impl<'a> Pair<'a> {
    /// The schema of a custom resource's storage version, if that is not the version being compared.
    pub(super) fn other_storage_version(&self) -> Option<&'a Type> {
        let stored = self.versions.iter().find(|version| version.is_stored)?;
        (!std::ptr::eq(&stored.ty, self.ty)).then_some(&stored.ty)
    }

    /// Whether every field has the same path in each version, as it has without a conversion webhook.
    pub(super) fn has_same_paths_in_all_versions(&self) -> bool {
        self.known_from == KnownFrom::Crd { may_convert_by_webhook: false }
    }

    /// The schema of an API version. The server reads each entry of managedFields by that of its
    /// own version.
    pub(super) fn type_in(&self, api_version: &str) -> &'a Type {
        let name = api_version.rsplit('/').next();
        let version = self.versions.iter().find(|version| Some(&*version.name) == name);
        version.map_or(self.ty, |version| &version.ty)
    }

    /// The fields that all managers own once `manager` has applied `claimed`. They are grouped by
    /// the schema of their API version, and the group of `first` comes first.
    pub(super) fn owned_by_version(
        &self,
        manager: &str,
        claimed: Set<'a>,
        first: &'a Type,
    ) -> Vec<Versioned<'a>> {
        let others = self.managers.iter().filter(|entry| !entry.is_applier(manager));
        let mut groups: Vec<(Vec<Set<'a>>, &'a Type)> = vec![(Vec::new(), first)];
        let sets = others.map(|entry| (entry.set, self.type_in(entry.api_version)));
        for (set, ty) in sets.chain([(claimed, self.ty)]) {
            match groups.iter_mut().find(|group| std::ptr::eq(group.1, ty)) {
                Some(group) => group.0.push(set),
                None => groups.push((vec![set], ty)),
            }
        }
        groups.retain(|(sets, _)| !sets.is_empty());
        groups
            .into_iter()
            .map(|(sets, ty)| (Set::union(self.arena, sets.into_iter()), ty))
            .collect()
    }

    /// An API version other than ours under which fields are owned, if the answer depends on those
    /// fields. Only the server can convert their paths.
    pub(super) fn unconvertible_version(
        &self,
        manager: &str,
        loses_fields: bool,
    ) -> Option<&'a str> {
        if self.has_same_paths_in_all_versions() {
            return None;
        }
        // The server prunes through each of the others' versions, where an empty value may not survive.
        let may_prune = || loses_fields || is_empty_over_content(self.desired, self.live);
        self.managers
            .iter()
            .filter(|entry| !entry.api_version.is_empty() && entry.api_version != self.api_version)
            .find(|entry| {
                entry.is_applier(manager) || (entry.subresource != "status" && may_prune())
            })
            .map(|entry| entry.api_version)
    }
}

/// Whether desired has an empty map, or null, where live has members.
fn is_empty_over_content<'a>(desired: Node<'a>, live: Node<'a>) -> bool {
    members(desired, live).any(|pair| match pair {
        (_, Some(desired), Some(live)) if desired.is_zero() => !live.entries().is_empty(),
        (_, Some(desired), Some(live)) => is_empty_over_content(desired, live),
        _ => false,
    })
}
