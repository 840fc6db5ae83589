//! Finds on the server a parent's children, and the other objects that a pass needs.

use k8s_openapi::{
    api::core::v1::Pod,
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::core::{ApiResource, Status};
use serde_json::Value;

use crate::{
    formats::membership::Membership,
    kinds::workloads,
    model::{Target, object::items, refusal},
    plan::{Answers, Question, Step, fail, served},
};

/// The objects in one place that may be the parent's, and the version that they were read in.
pub(crate) type Listing = (ApiResource, Vec<Value>);

/// Lists the objects of one kind and namespace that may be the parent's. It fails unless the list
/// succeeds, or the kind is known not to exist. `has_been_used` says that the set has had children
/// there.
pub(crate) fn list(
    answers: &Answers,
    place: &Target,
    membership: &Membership,
    has_been_used: bool,
) -> Step<Listing> {
    let refused = |status: &Status| fail(place.refusal_error(status).during("list"));
    let not_served = match list_in_version(answers, place, membership)? {
        Ok(objects) => return Ok((place.resource.clone(), objects)),
        Err(status) if refusal::is_kind_not_served(status) => status,
        Err(status) => return refused(status),
    };
    if let Some(served) = served::in_any_version(answers, place)? {
        let namespace = place.namespace.clone().filter(|_| served.is_namespaced);
        let place = Target { resource: served.resource, namespace, name: place.name.clone() };
        return match list_in_version(answers, &place, membership)? {
            Ok(objects) => Ok((place.resource, objects)),
            Err(status) => refused(status),
        };
    }
    // A CRD that serves none of its versions keeps its objects, where nobody can see them.
    let name = format!("{}.{}", place.resource.plural, place.group());
    let crd = Target { namespace: None, ..place.beside::<CustomResourceDefinition>(&name) };
    if has_been_used && answers.if_allowed(Question::Get(Box::new(crd)), place)?.is_some() {
        return refused(not_served);
    }
    Ok((place.resource.clone(), Vec::new()))
}

fn list_in_version<'a>(
    answers: &'a Answers,
    place: &Target,
    membership: &Membership,
) -> Step<Result<Vec<Value>, &'a Status>> {
    if !place.name().is_empty() {
        return Ok(match answers.to(Question::Get(Box::new(place.clone())))? {
            Err(status) if refusal::is_gone(status) => Ok(Vec::new()),
            answer => answer.map(|object| vec![object.clone()]),
        });
    }
    let mut lists = Vec::new();
    for selector in membership.selectors() {
        match answers.to(Question::ListLabelled(Box::new(place.clone()), selector))? {
            Ok(list) => lists.push(list),
            Err(status) => return Ok(Err(status)),
        }
    }
    // A child that got its new marks between the two lists is in both, and the later one counts.
    Ok(Ok(lists.iter().rev().flat_map(|list| items(&list["items"])).cloned().collect()))
}

/// One object, if it exists.
pub(crate) fn get(answers: &Answers, target: &Target) -> Step<Option<Value>> {
    match answers.to(Question::Get(Box::new(target.clone())))? {
        Ok(object) => Ok(Some(object.clone())),
        Err(status) if refusal::is_gone(status) => Ok(None),
        Err(status) => fail(target.refusal_error(status)),
    }
}

/// The pods that a workload selects.
pub(crate) fn pods_of(answers: &Answers, target: &Target, workload: &Value) -> Step<Value> {
    let pods = target.beside::<Pod>("");
    let selector = workloads::selector(workload).unwrap_or_default().to_string();
    let list = answers.to(Question::ListLabelled(Box::new(pods.clone()), selector))?;
    Ok(list.map_err(|status| pods.refusal_error(status).during("list"))?.clone())
}
