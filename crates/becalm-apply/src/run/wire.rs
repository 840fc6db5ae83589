//! Turns the planner's requests into HTTP, in plain JSON.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use http::header::{ACCEPT, CONTENT_TYPE, HeaderValue};
use kube::{
    Client,
    api::{DeleteParams, GetParams, Patch, PatchParams, PostParams},
    client::Body,
    core::{self, Status},
};

use crate::{
    Conflicts, Target,
    model::refusal,
    plan::{Answer, Question, Request, Wish},
};

const METADATA_ONLY: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";

pub(crate) type Built = Result<http::Request<Vec<u8>>, core::request::Error>;

pub(super) async fn send(client: &Client, wish: &Wish, request: &Request) -> Answer {
    let about = match request {
        Request::Ask(
            Question::Get(other)
            | Question::Put(other, _)
            | Question::Remove(other)
            | Question::Merge { target: other, .. },
        ) => other,
        _ => &wish.target,
    };
    exchange(client, about, build(wish, about, request)).await
}

fn build(wish: &Wish, target: &Target, request: &Request) -> Built {
    let (url, name) = (core::Request::new(target.collection()), target.name());
    let plain = PatchParams::apply(&wish.manager);
    let applying = PatchParams { force: wish.conflicts == Conflicts::Force, ..plain.clone() };
    let with_header = |mut request: http::Request<Vec<u8>>, header, value| {
        request.headers_mut().insert(header, HeaderValue::from_static(value));
        request
    };
    match request {
        Request::Read { .. } | Request::Ask(Question::Get(_)) => {
            url.get(name, &GetParams::default())
        }
        Request::Create(body) | Request::Apply { body, .. } => {
            url.patch(name, &applying, &Patch::Apply(body))
        }
        Request::EditManagers(patch) => url.patch(name, &plain, &Patch::Merge(patch)),
        Request::Delete { params, .. } => url.delete(name, params),
        Request::Ask(Question::Put(_, body)) => {
            url.patch(name, &plain.force(), &Patch::Apply(body))
        }
        Request::Ask(Question::Merge { patch, is_dry_run, .. }) => {
            url.patch(name, &PatchParams { dry_run: *is_dry_run, ..plain }, &Patch::Merge(patch))
        }
        Request::Ask(Question::Remove(_)) => url.delete(name, &DeleteParams::default()),
        Request::Ask(Question::TryApply { body, .. }) => {
            url.patch(name, &applying.dry_run(), &Patch::Apply(body))
        }
        // kube's own JSON patch needs a feature; only the media type differs.
        Request::Ask(Question::TryPatch(operations)) => url
            .patch(name, &plain.dry_run(), &Patch::Merge(operations))
            .map(|request| with_header(request, CONTENT_TYPE, "application/json-patch+json")),
        Request::Ask(Question::TryCreate(body)) => {
            let params = PostParams { dry_run: true, field_manager: plain.field_manager };
            url.create(&params, body.to_string().into_bytes())
        }
        Request::Ask(Question::List(url)) => core::Request::new(url).list(&Default::default()),
        Request::Ask(Question::ListMetadata(url)) => core::Request::new(url)
            .list(&Default::default())
            .map(|request| with_header(request, ACCEPT, METADATA_ONLY)),
    }
}

/// Counts the copies of a request. kube's retry layer makes one before each send, and says nothing
/// else about the answers that it has swallowed.
#[derive(Default)]
struct Copies(Arc<AtomicUsize>);

impl Clone for Copies {
    fn clone(&self) -> Self {
        self.0.fetch_add(1, Ordering::Relaxed);
        Self(self.0.clone())
    }
}

/// `Client::request` would log a refusal's message, which may quote a Secret.
pub(crate) async fn exchange(client: &Client, about: &Target, request: Built) -> Answer {
    let copies = Arc::<AtomicUsize>::default();
    let result = async {
        let mut request = request.map_err(kube::Error::BuildRequest)?.map(Body::from);
        request.extensions_mut().insert(Copies(copies.clone()));
        let response = client.send(request).await?;
        let (code, body) = (response.status(), response.into_body().collect_bytes().await?);
        if code.is_success() {
            return serde_json::from_slice(&body).map_err(kube::Error::SerdeError);
        }
        let mut status = serde_json::from_slice(&body)
            .unwrap_or_else(|_| Status::failure(String::from_utf8_lossy(&body).trim(), ""))
            .with_code(code.as_u16());
        if about.is_secret() {
            refusal::redact(&mut status);
        }
        Err(kube::Error::Api(status.boxed()))
    };
    Answer { result: result.await, was_resent: copies.load(Ordering::Relaxed) > 1 }
}
