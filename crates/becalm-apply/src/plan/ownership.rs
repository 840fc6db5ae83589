//! Who controls an object, and what that allows.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::core::ObjectMeta;
use serde_json::Value;

use crate::{
    Conflicts, Error,
    formats::{membership, membership::Membership},
    memory::Memory,
    model::{
        field_set,
        object::items,
        owner::{Owner, controller, names, owned_by_another},
    },
    plan::{
        Facts, Wish,
        facts::Live,
        steps::{Question, Step},
    },
};

impl Owner {
    fn terminating(&self, wish: &Wish) -> Error {
        Error::OwnerTerminating { object: wish.target.to_string(), owner: self.target.to_string() }
    }
}

/// The controller that desired names, whether by the option or by itself.
fn wanted_controller(wish: &Wish) -> Option<&Value> {
    let references = items(&wish.desired["metadata"]["ownerReferences"]);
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
    /// This reference gives way to ours.
    Succeeds(&'m OwnerReference),
    /// As `Succeeds`, because the caller has said so.
    HandedOver(&'m OwnerReference),
}

/// Fails if the call may not write the object at all.
pub(super) fn relation<'m>(wish: &Wish, live: &'m ObjectMeta) -> Result<Relation<'m>, Error> {
    let options = &wish.options;
    let not_ours = |reason| Error::NotOurs { object: wish.target.to_string(), reason };
    let is_former = |found: &OwnerReference| {
        options.former_owners.iter().any(|former| former.is_named_by(found))
    };
    if let (Some(parent), Some(membership)) = (&options.parent, &options.membership) {
        return unowned_relation(wish, parent, membership, live);
    }
    // Someone has taken the reference off a child of ours.
    let is_member = options.membership.as_ref().is_some_and(|it| it.includes(live, &wish.manager));
    match (wanted_controller(wish), controller(live)) {
        // An object with nothing but a name has no managedFields, whoever made it.
        (None, _) if options.never_adopts && field_set::is_only_others(live, &wish.manager) => {
            Err(not_ours("we have never applied it, and may not adopt it"))
        }
        (None, _) => Ok(Relation::Stays),
        (Some(_), None) if options.never_adopts && !is_member => {
            Err(not_ours("it has no controller, and may not be adopted"))
        }
        (Some(_), None) => Ok(Relation::Adopted),
        (Some(wanted), Some(found)) if wanted["uid"] == found.uid.as_str() => Ok(Relation::Stays),
        (Some(wanted), Some(found)) if is_namesake(found, wanted) => Ok(Relation::Succeeds(found)),
        (Some(_), Some(found)) if is_former(found) => Ok(Relation::HandedOver(found)),
        (Some(_), Some(found)) => Err(owned_by_another(&wish.target, found)),
    }
}

/// For a set's child that cannot refer to its parent, the annotation stands in for the reference.
fn unowned_relation<'m>(
    wish: &Wish,
    parent: &Owner,
    membership: &Membership,
    live: &'m ObjectMeta,
) -> Result<Relation<'m>, Error> {
    let object = || wish.target.to_string();
    let is_former = |name: &String| {
        wish.options.former_owners.iter().any(|it| membership::parent_name(&it.target) == *name)
    };
    let is_applied = field_set::claim(live, &wish.manager).is_some();
    match (controller(live), membership::parent_of(live)) {
        (Some(other), _) if !parent.is_named_by(other) => {
            Err(owned_by_another(&wish.target, other))
        }
        (_, Some(name)) if (*name == membership.parent && is_applied) || is_former(name) => {
            Ok(Relation::Stays)
        }
        (_, Some(name)) if *name != membership.parent => Err(Error::OwnedByAnother {
            object: object(),
            controller: name.trim_start_matches("v1:").into(),
        }),
        _ if wish.options.never_adopts => Err(Error::NotOurs {
            object: object(),
            reason: "this set has never applied it, and may not adopt it",
        }),
        _ => Ok(Relation::Adopted),
    }
}

pub(crate) fn check_may_write(wish: &Wish, live: &ObjectMeta) -> Result<(), Error> {
    relation(wish, live).map(drop)
}

pub(super) fn owner_hash(wish: &Wish) -> u32 {
    wanted_controller(wish).map_or(0, |owner| wish.hash(&owner["uid"]) as u32 | 1)
}

/// Fails if the owner is going, since the collector would then take the object along.
pub(super) fn check_may_adopt(wish: &Wish, facts: &Facts, memory: &Memory) -> Step<()> {
    let Some(owner) = &wish.options.owner else { return Ok(()) };
    if owner.is_terminating {
        return Err(owner.terminating(wish).into());
    }
    // The caller's copy may be from before a deletion that has orphaned this very object.
    let is_going = match facts.ask(Question::Get(Box::new(owner.target.clone())))? {
        Ok(fresh) => !owner.is(fresh) || !fresh["metadata"]["deletionTimestamp"].is_null(),
        Err(status) if status.code == 404 => memory.owner == owner_hash(wish),
        // Without the right to look, the caller's word stands.
        Err(status) if status.is_forbidden() => false,
        Err(status) => return Err(owner.target.refusal_error(status).into()),
    };
    if is_going { Err(owner.terminating(wish).into()) } else { Ok(()) }
}

/// A child that is made during a foreground deletion is collected at once, and made again, so that the
/// owner may never go. At other times a finalizer may well need a new child, such as a clean-up Job.
pub(super) fn check_may_create(wish: &Wish) -> Result<(), Error> {
    let owner = wish.options.owner.as_ref().filter(|owner| owner.is_deleting_dependants);
    owner.map_or(Ok(()), |owner| Err(owner.terminating(wish)))
}

pub(super) fn check_may_delete(wish: &Wish, live: &Live) -> Result<(), Error> {
    let is_ours =
        |found: &&OwnerReference| wanted_controller(wish).is_some_and(|it| is_namesake(found, it));
    if let Some(other) = controller(live.metadata()).filter(|found| !is_ours(found)) {
        return Err(owned_by_another(&wish.target, other));
    }
    if wish.conflicts != Conflicts::Force
        && field_set::claim(live.metadata(), &wish.manager).is_none()
    {
        let reason = "we have never applied it, so only `Conflicts::Force` may delete it";
        return Err(Error::NotOurs { object: wish.target.to_string(), reason });
    }
    check_may_create(wish)
}
