//! The requests for one object, in plain JSON so that no field is dropped on the way.

use std::time::Instant;

use kube::{
    Api, Client,
    api::{GetParams, Patch, PatchParams, PostParams},
    client::Body,
    core::{Request, Status},
};
use serde_json::Value;

use crate::Error;

const WITHHELD: &str = "the message is withheld, since it may quote the Secret";

/// The object as the server sent it.
pub(crate) struct Answer {
    pub(crate) object: Value,
    /// The answer was true at some moment after this one.
    pub(crate) asked_at: Instant,
}

pub(crate) struct Wire<'w> {
    client: Client,
    request: Request,
    name: &'w str,
    manager: Option<&'w str>,
    is_status: bool,
    is_secret: bool,
    /// For people: `configmaps default/settings`.
    pub(crate) label: String,
}

impl<'w> Wire<'w> {
    pub(crate) fn new<K: kube::Resource + Clone>(
        api: &Api<K>,
        name: &'w str,
        manager: Option<&'w str>,
        is_status: bool,
    ) -> Self {
        let url = api.resource_url();
        let plural = url.rsplit('/').next().unwrap_or(url);
        let namespace =
            api.namespace().map(|namespace| format!("{namespace}/")).unwrap_or_default();
        Self {
            client: api.clone().into_client(),
            request: Request::new(url),
            name,
            manager,
            is_status,
            is_secret: url.starts_with("/api/") && plural == "secrets",
            label: format!("{plural} {namespace}{name}"),
        }
    }

    pub(crate) fn url(&self) -> String {
        format!("{}/{}", self.request.url_path, self.name)
    }

    pub(crate) async fn read(&self) -> kube::Result<Answer> {
        self.send(self.request.get(self.name, &GetParams::default())).await
    }

    pub(crate) async fn replace(&self, object: &Value) -> kube::Result<Answer> {
        let params = PostParams { field_manager: self.manager.map(Into::into), dry_run: false };
        let body = object.to_string().into_bytes();
        self.send(if self.is_status {
            self.request.replace_subresource("status", self.name, &params, body)
        } else {
            self.request.replace(self.name, &params, body)
        })
        .await
    }

    pub(crate) async fn patch(&self, operations: Vec<Value>) -> kube::Result<Answer> {
        let params =
            PatchParams { field_manager: self.manager.map(Into::into), ..Default::default() };
        // kube's own JSON patch needs a feature and another crate; only the media type differs.
        let patch = Patch::Merge(operations);
        let request = if self.is_status {
            self.request.patch_subresource("status", self.name, &params, &patch)
        } else {
            self.request.patch(self.name, &params, &patch)
        };
        self.send(request.map(|mut request| {
            let media = http::HeaderValue::from_static("application/json-patch+json");
            request.headers_mut().insert(http::header::CONTENT_TYPE, media);
            request
        }))
        .await
    }

    async fn send(
        &self,
        request: Result<http::Request<Vec<u8>>, kube::core::request::Error>,
    ) -> kube::Result<Answer> {
        let asked_at = Instant::now();
        // `Client::request` would log a refusal's message, which may quote a Secret.
        let request = request.map_err(kube::Error::BuildRequest)?.map(Body::from);
        let response = self.client.send(request).await?;
        let (code, body) = (response.status(), response.into_body().collect_bytes().await?);
        if !code.is_success() {
            let status = serde_json::from_slice(&body)
                .unwrap_or_else(|_| Status::failure(String::from_utf8_lossy(&body).trim(), ""));
            return Err(kube::Error::Api(status.with_code(code.as_u16()).boxed()));
        }
        let object = serde_json::from_slice(&body).map_err(kube::Error::SerdeError)?;
        Ok(Answer { object, asked_at })
    }

    pub(crate) fn request_error<E>(&self, mut error: kube::Error) -> Error<E> {
        if let (true, kube::Error::Api(status)) = (self.is_secret, &mut error)
            && !status.message.contains("resource \"secrets\" in API group")
        {
            status.message = WITHHELD.into();
            let causes = status.details.iter_mut().flat_map(|details| &mut details.causes);
            causes.for_each(|cause| cause.message.clear());
        }
        Error::Request { object: self.label.clone(), source: Box::new(error) }
    }

    pub(crate) fn json_error<E>(&self, error: &serde_json::Error) -> Error<E> {
        let reason = if self.is_secret { WITHHELD.into() } else { error.to_string() };
        Error::Json { object: self.label.clone(), reason }
    }

    pub(crate) fn misuse<E>(&self, reason: &'static str) -> Error<E> {
        Error::Misuse { object: self.label.clone(), reason }
    }
}
