//! The checks between a change that cannot be had in place and the delete.

use becalm_eq::Change;
use k8s_openapi::api::networking::v1::IPAddress;
use kube::{
    api::{DeleteParams, Preconditions, PropagationPolicy},
    core::{ApiResource, Status},
};
use serde_json::Value;

use crate::{
    Error, Recreate, Target,
    kinds::{data, held},
    model::{object::items, refusal},
    plan::{
        Facts, Wish,
        facts::Live,
        ownership,
        replace::{carried, growth},
        steps::{Question, Request, Step},
    },
};

/// Why a recreate is in question.
pub(crate) struct Grounds<'g> {
    pub(crate) changes: Vec<&'g Change>,
    /// Whether some are known to be immutable. If not, only a valid create shows that they are.
    pub(crate) are_known: bool,
    /// Whether they are known not to be admission's doing.
    pub(crate) is_sure: bool,
    pub(crate) refusal: &'g Status,
}

/// The object that would be created in place of `live`.
pub(crate) fn replacement(wish: &Wish, live: &Live) -> Result<Value, Error> {
    if carried::is_wanted(wish) {
        carried::replacement(wish, &carried::snapshot(live))
    } else {
        wish.body(None)
    }
}

pub(crate) fn request(
    wish: &Wish,
    facts: &Facts,
    live: &Live,
    grounds: &Grounds<'_>,
) -> Step<Request> {
    let (object, body) = (wish.target.to_string(), replacement(wish, live)?);
    let paths = |changes: &[&Change]| {
        changes.iter().map(|change| change.path().to_owned()).collect::<Vec<_>>()
    };
    let fields = paths(&grounds.changes);
    let try_create = || facts.ask(Question::TryCreate(body.clone()));
    // The name is checked last, so "already exists" says that all else is in order.
    let is_valid =
        |answer: Result<&Value, &Status>| answer.err().is_none_or(Status::is_already_exists);
    if !grounds.are_known && !is_valid(try_create()?) {
        return Err(wish.target.refusal_error(grounds.refusal).into());
    }
    let Some(recreate) = wish.options.recreate.as_ref().filter(|_| !facts.has_deleted) else {
        return Err(Error::Immutable { object, fields }.into());
    };
    let mut unnamed = grounds.changes.clone();
    unnamed.retain(|change| {
        !wish.recreate_only.iter().any(|path| change.field_path().is_within(path))
    });
    if !wish.recreate_only.is_empty() && !unnamed.is_empty() {
        return Err(Error::Immutable { object, fields: paths(&unnamed) }.into());
    }
    ownership::check_may_delete(wish, live)?;
    if !recreate.allows_data_loss && loses_data(wish, facts, live, recreate, &body)? {
        return Err(Error::WouldLoseData { object, fields }.into());
    }
    match try_create()? {
        Err(status) if refusal::is_held(&status.message) => {
            return Err(
                Error::HeldByOldObject { object, fields, message: status.message.clone() }.into()
            );
        }
        Err(status) if !status.is_already_exists() => {
            return Err(wish.target.refusal_error(status).into());
        }
        _ => {}
    }
    check_cluster_ips(wish, facts, live, &body, &fields)?;
    let bytes = held::stored_size(&wish.target, &body);
    if bytes > held::MOST_BYTES {
        return Err(Error::TooLarge { object, bytes, limit: held::MOST_BYTES }.into());
    }
    if !grounds.is_sure {
        return Err(Error::Immutable { object, fields }.into());
    }
    if wish.options.grows_claims {
        growth::grow_claims(wish, facts, live)?;
    }
    if carried::is_wanted(wish) {
        carried::save(wish, facts, live)?;
    }
    let (uid, resource_version) =
        (live.metadata().uid.clone(), live.metadata().resource_version.clone());
    let params = DeleteParams {
        preconditions: Some(Preconditions { uid, resource_version }),
        propagation_policy: Some(recreate.propagation.clone()),
        ..Default::default()
    };
    Ok(Request::Delete { params: Box::new(params), fields })
}

fn loses_data(
    wish: &Wish,
    facts: &Facts,
    live: &Live,
    recreate: &Recreate,
    replacement: &Value,
) -> Step<bool> {
    let (target, live) = (&wish.target, &live.raw);
    if data::is_data(target) || data::scales_claims_away(target, live, replacement) {
        return Ok(true);
    }
    if recreate.propagation == PropagationPolicy::Orphan {
        return Ok(false);
    }
    let mut lists = Vec::new();
    for url in data::lists_of_dependants(target, live) {
        lists.push(look(wish, facts, Question::ListMetadata(url))?);
    }
    Ok(data::takes_claims_along(target, live) || data::owns_claims(live, &lists))
}

/// The answer to a question that the operator need not have the right to ask.
fn look<'f>(wish: &Wish, facts: &'f Facts, question: Question) -> Step<Option<&'f Value>> {
    match facts.ask(question)? {
        Ok(found) => Ok(Some(found)),
        Err(status) if matches!(status.code, 403 | 404) => Ok(None),
        Err(status) => Err(wish.target.refusal_error(status).into()),
    }
}

/// A dry run takes a Service's fixed address to be free, where the real create would fail.
fn check_cluster_ips(
    wish: &Wish,
    facts: &Facts,
    live: &Live,
    body: &Value,
    fields: &[String],
) -> Step<()> {
    let target = &wish.target;
    for address in held::cluster_ips(target, body) {
        let (object, message) =
            (target.to_string(), format!("the clusterIP {address} is already allocated"));
        let holds_it = |service: &Value| held::cluster_ips(target, service).contains(&address);
        if holds_it(&live.raw) {
            return Err(Error::HeldByOldObject { object, fields: fields.into(), message }.into());
        }
        let resource = ApiResource::erase::<IPAddress>(&());
        let entry = Box::new(Target { resource, namespace: None, name: address.to_string() });
        let is_taken = match facts.ask(Question::Get(entry))? {
            Ok(_) => true,
            Err(status) if refusal::is_gone(status) => false,
            // Up to 1.32 only the Services themselves tell.
            Err(_) => look(wish, facts, Question::List("/api/v1/services".into()))?
                .is_some_and(|list| items(&list["items"]).any(holds_it)),
        };
        if is_taken {
            return Err(
                Error::Invalid { object, fields: vec!["spec.clusterIP".into()], message }.into()
            );
        }
    }
    Ok(())
}
