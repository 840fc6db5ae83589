//! Who controls an object, and what that allows.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::core::ObjectMeta;
use serde_json::Value;

use super::{Call, InSet, Question, State, Step};
use crate::{
    formats::membership,
    memory::Memory,
    model::{
        Error, field_set,
        object::items,
        owner::{controller, names, owned_by_another},
    },
};

/// The controller that desired names, whether by the option or by itself.
fn wanted_controller(call: &Call) -> Option<&Value> {
    let references = items(&call.desired["metadata"]["ownerReferences"]);
    references.filter(|reference| reference["controller"] == true).last()
}

fn is_namesake(reference: &OwnerReference, wanted: &Value) -> bool {
    let text = |name: &str| wanted[name].as_str().unwrap_or_default();
    names(reference, text("apiVersion"), text("kind"), text("name"))
}

/// What a write would do to an object's controller.
#[derive(PartialEq)]
pub(super) enum Relation<'m> {
    /// The call names no controller, or the one that the object has.
    Stays,
    Adopted,
    /// Our reference replaces this one, which names an earlier owner of the same kind and name.
    Succeeds(&'m OwnerReference),
    /// Our reference replaces this one, because the caller has named it in `hand_over_from`.
    HandedOver(&'m OwnerReference),
}

/// Fails if the call may not write the object at all.
pub(super) fn relation<'m>(call: &Call, live: &'m ObjectMeta) -> Result<Relation<'m>, Error> {
    let options = &call.options;
    let not_ours = |reason| Error::NotOurs { object: call.target.to_string(), reason };
    let is_former = |found: &OwnerReference| {
        options.former_owners.iter().any(|former| former.is_named_by(found))
    };
    if let Some(set) = &options.set {
        match controller(live) {
            None => return uncontrolled_relation(call, set, live),
            Some(found) if options.owner.is_none() && set.parent.is_named_by(found) => {
                return Ok(Relation::Stays);
            }
            Some(found) if options.owner.is_none() => {
                return Err(owned_by_another(&call.target, found));
            }
            Some(_) => {}
        }
    }
    match (wanted_controller(call), controller(live)) {
        // An object with nothing but a name has no managedFields, whoever made it.
        (None, _) if options.never_adopts && field_set::is_only_others(live, call.manager()) => {
            Err(not_ours("we have never applied it, and may not adopt it"))
        }
        (None, _) => Ok(Relation::Stays),
        (Some(_), None) if options.never_adopts => {
            Err(not_ours("it has no controller, and may not be adopted"))
        }
        (Some(_), None) => Ok(Relation::Adopted),
        (Some(wanted), Some(found)) if wanted["uid"] == found.uid.as_str() => Ok(Relation::Stays),
        (Some(wanted), Some(found)) if is_namesake(found, wanted) => Ok(Relation::Succeeds(found)),
        (Some(_), Some(found)) if is_former(found) => Ok(Relation::HandedOver(found)),
        (Some(_), Some(found)) => Err(owned_by_another(&call.target, found)),
    }
}

/// The relation to an object without a controller. A set's labels stand in for the owner reference
/// that a child cannot have, should not have, or has lost in a restore.
fn uncontrolled_relation<'m>(
    call: &Call,
    set: &InSet,
    live: &'m ObjectMeta,
) -> Result<Relation<'m>, Error> {
    let options = &call.options;
    let object = || call.target.to_string();
    let is_former = |name: &String| {
        options.former_owners.iter().any(|it| membership::parent_name(&it.target) == *name)
    };
    let named = membership::parent_of(live);
    if set.membership.was_applied_for_parent(live, call.manager()) || named.is_some_and(is_former) {
        return Ok(if options.owner.is_some() { Relation::Adopted } else { Relation::Stays });
    }
    // Other controllers copy annotations. For a child that could have an owner reference, the
    // annotation is believed only if we have applied the object.
    let is_believed = options.owner.is_none() || field_set::applied(live, call.manager()).is_some();
    match named.filter(|name| **name != set.membership.parent && is_believed) {
        Some(name) => Err(Error::OwnedByAnother {
            object: object(),
            controller: name.trim_start_matches("v1:").into(),
        }),
        None if options.never_adopts => Err(Error::NotOurs {
            object: object(),
            reason: "this set has never applied it, and may not adopt it",
        }),
        None => Ok(Relation::Adopted),
    }
}

/// Whether a reference names the call's owner, or an earlier one of the same kind and name.
pub(super) fn is_our_controller(call: &Call, found: &OwnerReference) -> bool {
    wanted_controller(call).is_some_and(|wanted| is_namesake(found, wanted))
        || call.owner_or_parent().is_some_and(|owner| owner.is_named_by(found))
}

pub(super) fn owner_hash(call: &Call) -> u32 {
    wanted_controller(call).map_or(0, |owner| call.hash(&owner["uid"]) as u32 | 1)
}

/// Fails if the owner is going, since the collector would then take the object along.
pub(super) fn check_may_adopt(call: &Call, state: &State, memory: &Memory) -> Step<()> {
    // A set reads its parent before each write anyway.
    let parent = call.options.set.as_ref().map(|set| &set.parent.target);
    let Some(owner) = call.options.owner.as_ref().filter(|it| Some(&it.target) != parent) else {
        return Ok(());
    };
    if owner.is_terminating {
        return Err(owner.terminating(&call.target).into());
    }
    // The caller's copy may be from before a deletion that has orphaned this very object.
    let is_going = match state.answer(Question::Get(Box::new(owner.target.clone())))? {
        Ok(fresh) => !owner.is(fresh) || !fresh["metadata"]["deletionTimestamp"].is_null(),
        Err(status) if status.code == 404 => memory.owner == owner_hash(call),
        // Without the right to read the owner, the caller's copy is believed.
        Err(status) if status.is_forbidden() => false,
        Err(status) => return Err(owner.target.refusal_error(status).into()),
    };
    if is_going { Err(owner.terminating(&call.target).into()) } else { Ok(()) }
}

/// A child that is made during a foreground deletion is collected at once, and made again, so that the
/// owner may never go. At other times a finalizer may well need a new child, such as a clean-up Job.
pub(super) fn check_may_create(call: &Call) -> Result<(), Error> {
    let owner = call.options.owner.as_ref().filter(|owner| owner.is_deleting_dependants);
    owner.map_or(Ok(()), |owner| Err(owner.terminating(&call.target)))
}
