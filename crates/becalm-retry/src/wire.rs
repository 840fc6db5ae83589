//! The requests for one object, in plain JSON so that no field is dropped on the way.

use std::{
    pin::pin,
    time::{Duration, Instant},
};

use futures::AsyncBufReadExt;
use kube::{
    Api, Client,
    api::{GetParams, Patch, PatchParams, PostParams, WatchParams},
    client::Body,
    core::{Request, Status},
};
use serde_json::Value;

use crate::{
    Error,
    attempts::Attempts,
    object_url::{Built, PLACEHOLDER, with_name},
    single_use,
    status::{self, WITHHELD},
};

/// The limits on sending a request again are the same as kube's.
const MOST_RESENDS: u32 = 15;
const FIRST_RESEND: Duration = Duration::from_millis(5);

/// How long to watch for the next version. The server sends the events that it already has at once.
const WATCH_TIMEOUT: Duration = Duration::from_secs(2);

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
    pub(crate) manager: Option<&'w str>,
    is_status: bool,
    pub(crate) is_secret: bool,
    /// The object's name in errors, such as `configmaps default/settings`.
    pub(crate) label: String,
}

pub(crate) fn label<K: kube::Resource>(api: &Api<K>, name: &str) -> String {
    let plural = api.resource_url().rsplit('/').next().unwrap_or_default();
    let namespace = api.namespace().map(|namespace| format!("{namespace}/")).unwrap_or_default();
    format!("{plural} {namespace}{name}")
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
        Self {
            client: api.clone().into_client(),
            request: Request::new(url),
            name,
            manager,
            is_status,
            is_secret: url.starts_with("/api/") && plural == "secrets",
            label: label(api, name),
        }
    }

    pub(crate) fn url(&self) -> String {
        format!("{}/{}", self.request.url_path, self.name)
    }

    fn named(&self, request: Built) -> kube::Result<http::Request<Vec<u8>>> {
        with_name(request, &self.request, self.name).map_err(kube::Error::BuildRequest)
    }

    pub(crate) async fn read(&self) -> kube::Result<Answer> {
        let request = self.request.get(PLACEHOLDER, &GetParams::default());
        let request = self.named(request)?.map(Body::from);
        let asked_at = Instant::now();
        self.receive(self.client.send(request).await?, asked_at).await
    }

    pub(crate) async fn replace(
        &self,
        object: &Value,
        attempts: &mut Attempts<'_>,
    ) -> kube::Result<Answer> {
        let params = PostParams { field_manager: self.manager.map(Into::into), dry_run: false };
        let body = object.to_string().into_bytes();
        self.write(
            attempts,
            if self.is_status {
                self.request.replace_subresource("status", PLACEHOLDER, &params, body)
            } else {
                self.request.replace(PLACEHOLDER, &params, body)
            },
        )
        .await
    }

    pub(crate) async fn patch(
        &self,
        operations: Vec<Value>,
        attempts: &mut Attempts<'_>,
    ) -> kube::Result<Answer> {
        let params =
            PatchParams { field_manager: self.manager.map(Into::into), ..Default::default() };
        // kube's own JSON patch needs a feature and another crate; only the media type differs.
        let patch = Patch::Merge(operations);
        let request = if self.is_status {
            self.request.patch_subresource("status", PLACEHOLDER, &params, &patch)
        } else {
            self.request.patch(PLACEHOLDER, &params, &patch)
        };
        self.write(
            attempts,
            request.map(|mut request| {
                let media = http::HeaderValue::from_static("application/json-patch+json");
                request.headers_mut().insert(http::header::CONTENT_TYPE, media);
                request
            }),
        )
        .await
    }

    pub(crate) async fn apply_status(
        &self,
        body: &Value,
        attempts: &mut Attempts<'_>,
    ) -> kube::Result<Answer> {
        let params = PatchParams::apply(self.manager.unwrap_or_default()).force();
        self.write(
            attempts,
            self.request.patch_subresource("status", PLACEHOLDER, &params, &Patch::Apply(body)),
        )
        .await
    }

    /// The version of the object that came after this one, if a watch shows it.
    pub(crate) async fn version_after(&self, version: &str) -> Option<Value> {
        let params = WatchParams::default()
            .fields(&format!("metadata.name={}", self.name))
            .disable_bookmarks();
        let first_line = async {
            let events = self
                .client
                .request_stream(self.request.watch(&params, version).ok()?)
                .await
                .ok()?;
            let mut line = String::new();
            pin!(events).read_line(&mut line).await.ok()?;
            serde_json::from_str::<Value>(&line).ok()
        };
        let mut event = tokio::time::timeout(WATCH_TIMEOUT, first_line).await.ok()??;
        (event["type"] == "MODIFIED").then(|| event["object"].take())
    }

    /// Sends a write, and again after a 429, 503 or 504. kube would do that itself, but without saying
    /// so, and each of these may leave open whether the write was stored.
    async fn write(&self, attempts: &mut Attempts<'_>, request: Built) -> kube::Result<Answer> {
        let (parts, body) = self.named(request)?.into_parts();
        let mut resends = 0;
        loop {
            let request =
                http::Request::from_parts(parts.clone(), single_use::body(body.clone()).await?);
            let asked_at = Instant::now();
            let was_in_doubt = attempts.may_have_written;
            attempts.may_have_written = true;
            let response = self.client.send(request).await?;
            let code = response.status().as_u16();
            attempts.may_have_written =
                was_in_doubt || !status::rules_out_a_write(code, response.headers());
            let asked_pause = response.headers().get(http::header::RETRY_AFTER);
            let asked_pause = asked_pause.and_then(|text| text.to_str().ok()?.parse().ok());
            let answer = self.receive(response, asked_at).await;
            if let Err(kube::Error::Api(status)) = &answer {
                attempts.last_message = Some(status.message.clone());
            }
            if !matches!(code, 429 | 503 | 504) || resends == MOST_RESENDS {
                return answer;
            }
            let pause = (FIRST_RESEND * (1 << resends)).mul_f64(1.0 + fastrand::f64());
            tokio::time::sleep(pause.max(Duration::from_secs(asked_pause.unwrap_or(0)))).await;
            resends += 1;
        }
    }

    /// `Client::request` would log a refusal's message, which may quote a Secret.
    async fn receive(
        &self,
        response: http::Response<Body>,
        asked_at: Instant,
    ) -> kube::Result<Answer> {
        let code = response.status();
        let body = response.into_body().collect_bytes().await?;
        if !code.is_success() {
            let mut status = serde_json::from_slice(&body)
                .unwrap_or_else(|_| Status::failure(String::from_utf8_lossy(&body).trim(), ""))
                .with_code(code.as_u16());
            if self.is_secret {
                status::redact(&mut status);
            }
            return Err(kube::Error::Api(status.boxed()));
        }
        let object = serde_json::from_slice(&body).map_err(kube::Error::SerdeError)?;
        Ok(Answer { object, asked_at })
    }

    pub(crate) fn request_error<E>(&self, error: kube::Error) -> Error<E> {
        Error::Request {
            object: self.label.clone(),
            source: Box::new(error),
            may_have_been_written: false,
        }
    }

    pub(crate) fn json_error<E>(&self, error: &serde_json::Error) -> Error<E> {
        let reason = if self.is_secret { WITHHELD.into() } else { error.to_string() };
        Error::Json { object: self.label.clone(), reason }
    }

    pub(crate) fn misuse<E>(&self, reason: &'static str) -> Error<E> {
        Error::Misuse { object: self.label.clone(), reason }
    }
}
