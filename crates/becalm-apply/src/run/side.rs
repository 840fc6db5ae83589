//! Requests about single objects that need no planning.

use std::sync::Arc;

use kube::{
    api::{DeleteParams, GetParams, ListParams, Patch, PatchParams},
    core::{Request, Status},
};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::wire::{Built, exchange};
use crate::{Applier, Error, Target, model::refusal};

/// Why a request failed, where the caller may want to go on.
pub(crate) enum Failure {
    Gone,
    Changed,
    Other(Error),
}

impl Failure {
    pub(crate) fn into_error(self, target: &Target) -> Error {
        match self {
            Self::Other(error) => error,
            Self::Gone | Self::Changed => {
                Error::GaveUp { object: target.to_string(), attempts: MOST_ATTEMPTS }
            }
        }
    }
}

/// For a write that is bound to the version that was read.
pub(crate) const MOST_ATTEMPTS: u32 = 16;

async fn send(applier: &Applier, target: &Target, request: Built) -> Result<Value, Failure> {
    let of_status = |status: &Status| match status {
        _ if refusal::is_gone(status) => Failure::Gone,
        _ if refusal::is_outdated(status) => Failure::Changed,
        _ => Failure::Other(target.refusal_error(status)),
    };
    exchange(&applier.client, target, request).await.result.map_err(|error| match error {
        kube::Error::Api(status) => of_status(&status),
        error => Failure::Other(target.request_error(error)),
    })
}

pub(crate) async fn read(applier: &Applier, target: &Target) -> Result<Option<Value>, Error> {
    match send(
        applier,
        target,
        Request::new(target.collection()).get(target.name(), &GetParams::default()),
    )
    .await
    {
        Ok(object) => Ok(Some(object)),
        Err(Failure::Gone) => Ok(None),
        Err(failure) => Err(failure.into_error(target)),
    }
}

/// The cached object, or else the server's.
pub(crate) async fn current<K: DeserializeOwned>(
    applier: &Applier,
    target: &Target,
    cached: Option<Arc<K>>,
) -> Result<Option<Arc<K>>, Error> {
    if cached.is_some() {
        return Ok(cached);
    }
    let parse = |raw| K::deserialize(raw).map(Arc::new).map_err(|error| target.json_error(&error));
    read(applier, target).await?.map(parse).transpose()
}

/// Lists a collection. Errors name `about`.
pub(crate) async fn list(
    applier: &Applier,
    about: &Target,
    url: &str,
    params: &ListParams,
) -> Result<Value, Error> {
    send(applier, about, Request::new(url).list(params))
        .await
        .map_err(|failure| failure.into_error(about))
}

pub(crate) async fn merge(
    applier: &Applier,
    target: &Target,
    patch: &Value,
) -> Result<Value, Failure> {
    let params = PatchParams::apply(&applier.manager);
    send(
        applier,
        target,
        Request::new(target.collection()).patch(target.name(), &params, &Patch::Merge(patch)),
    )
    .await
}

pub(crate) async fn delete(
    applier: &Applier,
    target: &Target,
    params: &DeleteParams,
) -> Result<Value, Failure> {
    send(applier, target, Request::new(target.collection()).delete(target.name(), params)).await
}
