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
    schema::Go,
    value::{Draft, Node},
};

/// Edits the new object in view of the stored one.
type Carry = for<'a> fn(&mut Draft<'a>, Node<'a>);

pub(crate) struct Rule {
    /// Fields whose probed default holds only sometimes, and that `defaults` decides instead.
    pub(crate) computes: &'static [&'static str],
    /// Runs once the struct's members are normalised, and must leave them so.
    pub(crate) defaults: fn(&mut Draft<'_>),
    /// For a whole object: what the server does on every update.
    pub(crate) update: Carry,
    /// For a whole object: what the server assigns once, and a replace may not drop.
    pub(crate) assigned: &'static [&'static str],
    /// For a whole object: what an apply never owns, besides the status.
    pub(crate) unowned: &'static [&'static str],
}

impl Rule {
    pub(crate) const NONE: Self =
        Self { computes: &[], defaults: |_| {}, update: |_, _| {}, assigned: &[], unowned: &[] };

    const fn defaults(computes: &'static [&'static str], defaults: fn(&mut Draft<'_>)) -> Self {
        Self { computes, defaults, ..Self::NONE }
    }

    const fn update(update: Carry) -> Self {
        Self { update, ..Self::NONE }
    }
}

pub(crate) use admitted::may_be_added_to_pod;
pub(crate) use service::may_gain_an_ip_family;

/// Gives a desired object what the server made up for the stored one, and a replace may not drop.
pub(crate) fn carry_generated<'a>(go: Go, draft: &mut Draft<'a>, stored: Node<'a>) {
    for path in rule(go).assigned {
        draft.fill(path, stored.at(path));
    }
    match go {
        Go::BatchJob => batch::carry_generated_labels(draft, stored),
        Go::CorePod => admitted::carry_into_pod(draft, stored),
        _ => {}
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
