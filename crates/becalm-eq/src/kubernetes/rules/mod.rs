//! What probing cannot find: defaults that depend on other fields, and the steps of each kind.

mod admitted;
mod apiextensions;
mod apps;
mod batch;
mod converted;
mod core;
mod image;
mod pod;
mod service;
mod small_groups;

use crate::{
    fieldpath::FieldPath,
    kubernetes::version::Kubernetes,
    schema::{Go, Type},
    value::{Draft, Node},
};

/// Edits the new object in view of the stored one.
type Carry = for<'a> fn(&mut Draft<'a>, Node<'a>);

/// The rules for one Go type. The engine knows a kind only through these and through the gates.
pub(crate) struct Rule {
    /// The fields whose probed default holds only sometimes, and which `defaults` decides instead.
    pub(crate) computes: &'static [&'static str],
    /// Adds the defaults that depend on other fields. The struct's members are already normalised,
    /// and must stay so.
    pub(crate) defaults: fn(&mut Draft<'_>),

    // The other rules apply only where the type is that of a whole object.
    /// What the server does on every update.
    pub(crate) update: Carry,
    /// The fields that the server assigns once, and that a replace may not drop.
    pub(crate) assigned: &'static [&'static str],
    /// Copies what else the server generated on create, such as single labels or list items.
    pub(crate) generated: Carry,
    /// The top-level fields that an apply never owns, besides the status.
    pub(crate) unowned: &'static [&'static str],
    /// Two top-level maps that the server folds into one, so that ignoring a key ignores it in both.
    pub(crate) folded: Option<[&'static str; 2]>,
    /// Whether `metadata` is a template's, in which the server keeps no field of its own.
    pub(crate) is_template: bool,
    /// Whether admission may have added this field of the stored object, from some other object.
    pub(crate) may_be_admitted: fn(&FieldPath, Node<'_>) -> bool,
    /// Adds a second IP family where the update is sure to, and says whether a doubt is left.
    pub(crate) turn_dual_stack: for<'a> fn(&mut Draft<'a>, Node<'a>, &Kubernetes) -> bool,
}

impl Rule {
    pub(crate) const NONE: Self = Self {
        computes: &[],
        defaults: |_| {},
        update: |_, _| {},
        assigned: &[],
        generated: |_, _| {},
        unowned: &[],
        folded: None,
        is_template: false,
        may_be_admitted: |_, _| false,
        turn_dual_stack: |_, _, _| false,
    };

    const fn defaults(computes: &'static [&'static str], defaults: fn(&mut Draft<'_>)) -> Self {
        Self { computes, defaults, ..Self::NONE }
    }

    const fn update(update: Carry) -> Self {
        Self { update, ..Self::NONE }
    }

    pub(crate) fn of(ty: &Type) -> Self {
        ty.go().map_or(Self::NONE, rule)
    }

    /// Gives desired what the server made up for the stored object, and a replace may not drop.
    pub(crate) fn carry_generated<'a>(&self, desired: &mut Draft<'a>, stored: Node<'a>) {
        for path in self.assigned {
            desired.fill(path, stored.at(path));
        }
        (self.generated)(desired, stored);
    }
}

#[inline]
pub(crate) fn rule(go: Go) -> Rule {
    let groups = [
        pod::rule,
        service::rule,
        core::rule,
        apps::rule,
        batch::rule,
        apiextensions::rule,
        small_groups::rule,
    ];
    groups.iter().find_map(|rule| rule(go)).unwrap_or(Rule::NONE)
}
