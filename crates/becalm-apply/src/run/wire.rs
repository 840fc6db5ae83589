//! Turns the planner's requests into HTTP, in plain JSON.

use std::time::Duration;

use http::header::{ACCEPT, CONTENT_TYPE, HeaderName, HeaderValue, RETRY_AFTER};
use kube::{
    Client,
    api::{DeleteParams, GetParams, ListParams, Patch, PatchParams, PostParams, VersionMatch},
    client::Body,
    core::{self, Status},
};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{
    object_url::{Built, PLACEHOLDER, with_name},
    single_use,
};
use crate::{
    formats::replacing_manager,
    model::{Conflicts, Target, refusal},
    plan::{Answer, Question, Request, Settings, Write},
};

const METADATA_ONLY: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";

/// The limits on sending a request again are the same as kube's.
const MOST_RESENDS: u32 = 15;
const FIRST_RESEND: Duration = Duration::from_millis(5);

pub(super) async fn send(
    client: &Client,
    settings: &Settings,
    target: &Target,
    request: &Request,
) -> Answer {
    let about = match request {
        Request::Ask(
            Question::Get(other)
            | Question::GetVersion(other, _)
            | Question::ListLabelled(other, _)
            | Question::DryRunGrowth { claim: other, .. },
        )
        | Request::Write(
            Write::GrowClaim { claim: other, .. }
            | Write::SaveSecret { place: other, .. }
            | Write::RemoveCarried { place: other }
            | Write::Patch { object: other, .. },
        ) => other,
        _ => target,
    };
    let url = core::Request::new(about.collection());
    let name = about.name();
    let built = match request {
        Request::Read { .. } => url.get(PLACEHOLDER, &GetParams::default()),
        Request::Ask(question) => ask(settings, &url, name, question),
        Request::Write(it) => write(settings, &url, it),
    };
    exchange(client, about, with_name(built, &url, name)).await
}

fn ask(settings: &Settings, url: &core::Request, name: &str, question: &Question) -> Built {
    let dry_run = PatchParams::apply(&settings.manager).dry_run();
    match question {
        Question::Get(_) => url.get(PLACEHOLDER, &GetParams::default()),
        Question::DryRunApply { body, .. } => {
            url.patch(PLACEHOLDER, &applying(settings).dry_run(), &Patch::Apply(body))
        }
        Question::DryRunReplace(operations) => json_patch(url, &dry_run, operations),
        Question::DryRunGrowth { patch, .. } => {
            url.patch(PLACEHOLDER, &dry_run, &Patch::Merge(patch))
        }
        Question::DryRunCreate(body) => {
            let params = PostParams { dry_run: true, field_manager: dry_run.field_manager };
            url.create(&params, body.to_string().into_bytes())
        }
        Question::GetVersion(_, version) => {
            let one = ListParams::default().fields(&format!("metadata.name={name}"));
            url.list(&one.at(&version.to_string()).matching(VersionMatch::Exact))
        }
        Question::ListLabelled(_, selector) => url.list(&ListParams::default().labels(selector)),
        Question::Discover(url) => {
            http::Request::get(url).body(Vec::new()).map_err(core::request::Error::BuildRequest)
        }
        Question::List(url) => core::Request::new(url).list(&Default::default()),
        Question::ListMetadata(url) => {
            with_header(core::Request::new(url).list(&Default::default()), ACCEPT, METADATA_ONLY)
        }
    }
}

fn write(settings: &Settings, url: &core::Request, write: &Write) -> Built {
    let plain = PatchParams::apply(&settings.manager);
    match write {
        Write::Create(body) => url.patch(PLACEHOLDER, &applying(settings), &Patch::Apply(body)),
        Write::Apply(attempt) => {
            url.patch(PLACEHOLDER, &applying(settings), &Patch::Apply(&attempt.body))
        }
        Write::Replace(operations) => {
            json_patch(url, &PatchParams::apply(&replacing_manager(&settings.manager)), operations)
        }
        Write::EditManagers { entries, version } => {
            let patch = json!({"metadata": {"managedFields": entries, "resourceVersion": version}});
            url.patch(PLACEHOLDER, &plain, &Patch::Merge(patch))
        }
        Write::Delete { params, .. } => url.delete(PLACEHOLDER, params),
        Write::GrowClaim { patch, .. } | Write::Patch { patch, .. } => {
            url.patch(PLACEHOLDER, &plain, &Patch::Merge(patch))
        }
        Write::SaveSecret { secret, .. } => {
            url.patch(PLACEHOLDER, &plain.force(), &Patch::Apply(secret))
        }
        Write::RemoveCarried { .. } => url.delete(PLACEHOLDER, &DeleteParams::default()),
    }
}

fn applying(settings: &Settings) -> PatchParams {
    PatchParams {
        force: settings.conflicts == Conflicts::Force,
        ..PatchParams::apply(&settings.manager)
    }
}

/// kube's own JSON patch needs a feature that adds a variant to its `Patch`. Only the media type differs.
fn json_patch(url: &core::Request, params: &PatchParams, operations: &Value) -> Built {
    with_header(
        url.patch(PLACEHOLDER, params, &Patch::Merge(operations)),
        CONTENT_TYPE,
        "application/json-patch+json",
    )
}

fn with_header(request: Built, header: HeaderName, value: &'static str) -> Built {
    let mut request = request?;
    request.headers_mut().insert(header, HeaderValue::from_static(value));
    Ok(request)
}

/// The body at a URL that is no object's, such as that of a schema.
pub(super) async fn get(client: &Client, url: &str) -> kube::Result<Vec<u8>> {
    let request = http::Request::get(url).header(ACCEPT, "application/json").body(Vec::new());
    read(client, request.map_err(kube::Error::HttpError)?).await
}

/// The body of an answer, as it came.
pub(super) async fn read(
    client: &Client,
    request: http::Request<Vec<u8>>,
) -> kube::Result<Vec<u8>> {
    body_of(client.send(request.map(Body::from)).await?).await
}

async fn body_of(response: http::Response<Body>) -> kube::Result<Vec<u8>> {
    let code = response.status();
    let body = response.into_body().collect_bytes().await?;
    if code.is_success() {
        return Ok(body.into());
    }
    let status = serde_json::from_slice(&body)
        .unwrap_or_else(|_| Status::failure(String::from_utf8_lossy(&body).trim(), ""));
    Err(kube::Error::Api(status.with_code(code.as_u16()).boxed()))
}

/// `Client::request` would log a refusal's message, which may quote a Secret.
async fn exchange(client: &Client, about: &Target, request: Built) -> Answer {
    let mut resends = 0;
    let result = async {
        let request = request.map_err(kube::Error::BuildRequest)?;
        let response = send_patiently(client, request, &mut resends).await?;
        serde_json::from_slice(&body_of(response).await?).map_err(kube::Error::SerdeError)
    };
    let mut result = result.await;
    if let (Err(kube::Error::Api(status)), true) = (&mut result, about.is_secret()) {
        refusal::redact(status);
    }
    Answer { result, was_resent: resends > 0 }
}

/// Sends a request, and again after a 429, 503 or 504. Some versions of kube would do that themselves, but
/// without saying so, and each of these answers may leave open whether a write was stored.
async fn send_patiently(
    client: &Client,
    request: http::Request<Vec<u8>>,
    resends: &mut u32,
) -> kube::Result<http::Response<Body>> {
    let (parts, body) = request.into_parts();
    loop {
        let body = single_use::body(body.clone()).await?;
        let response = client.send(http::Request::from_parts(parts.clone(), body)).await?;
        if !matches!(response.status().as_u16(), 429 | 503 | 504) || *resends == MOST_RESENDS {
            return Ok(response);
        }
        let asked =
            response.headers().get(RETRY_AFTER).and_then(|it| it.to_str().ok()?.parse().ok());
        let pause = (FIRST_RESEND * (1 << *resends)).mul_f64(1.0 + fastrand::f64());
        sleep(pause.max(Duration::from_secs(asked.unwrap_or(0)))).await;
        *resends += 1;
    }
}
