//! The requests for one object, in plain JSON.

use kube::{
    Client, Resource,
    api::{DeleteParams, DynamicObject, GetParams, Patch, PatchParams, PostParams},
    client::Body,
    core::{Request, Status},
};
use serde_json::Value;

use crate::{Applier, Conflicts, Target, error::WITHHELD};

type Built = Result<http::Request<Vec<u8>>, kube::core::request::Error>;

pub(crate) struct Wire<'w> {
    pub(crate) applier: &'w Applier,
    pub(crate) target: &'w Target,
}

impl Wire<'_> {
    pub(crate) async fn read(&self) -> kube::Result<Option<Value>> {
        match self.send(self.request().get(&self.target.name, &GetParams::default())).await {
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
            answer => answer.map(Some),
        }
    }

    pub(crate) async fn apply(&self, body: &Value) -> kube::Result<Value> {
        let force = self.applier.conflicts == Conflicts::Force;
        let params = PatchParams { force, ..PatchParams::apply(&self.applier.manager) };
        self.send(self.request().patch(&self.target.name, &params, &Patch::Apply(body))).await
    }

    pub(crate) async fn merge(&self, patch: &Value) -> kube::Result<Value> {
        let params = PatchParams::apply(&self.applier.manager);
        self.send(self.request().patch(&self.target.name, &params, &Patch::Merge(patch))).await
    }

    pub(crate) async fn dry_run_create(&self, body: &Value) -> kube::Result<Value> {
        let field_manager = Some(self.applier.manager.to_string());
        let params = PostParams { dry_run: true, field_manager };
        self.send(self.request().create(&params, body.to_string().into_bytes())).await
    }

    pub(crate) async fn delete(&self, params: &DeleteParams) -> kube::Result<Value> {
        self.send(self.request().delete(&self.target.name, params)).await
    }

    fn request(&self) -> Request {
        Request::new(DynamicObject::url_path(&self.target.resource, self.target.namespace()))
    }

    async fn send(&self, request: Built) -> kube::Result<Value> {
        let mut answer = exchange(&self.applier.client, request).await;
        if let (true, Err(kube::Error::Api(status))) = (self.target.is_secret(), &mut answer) {
            redact(status);
        }
        answer
    }
}

/// `Client::request` would log a refusal's message, which may quote a Secret.
async fn exchange(client: &Client, request: Built) -> kube::Result<Value> {
    let response = client.send(request.map_err(kube::Error::BuildRequest)?.map(Body::from)).await?;
    let code = response.status();
    let body = response.into_body().collect_bytes().await?;
    if code.is_success() {
        return serde_json::from_slice(&body).map_err(kube::Error::SerdeError);
    }
    let status = serde_json::from_slice(&body)
        .unwrap_or_else(|_| Status::failure(String::from_utf8_lossy(&body).trim(), ""));
    Err(kube::Error::Api(status.with_code(code.as_u16()).boxed()))
}

/// Keeps the fields, and of the text only the server's fixed phrases.
fn redact(status: &mut Status) {
    let phrase = |message: &str| crate::refusal::fixed_phrase(message).unwrap_or_default().into();
    let is_rbac = status.is_forbidden() && status.message.contains("resource \"secrets\" in API");
    if !is_rbac && !status.is_not_found() {
        let known: String = phrase(&status.message);
        status.message =
            if known.is_empty() { WITHHELD.into() } else { format!("{known}; {WITHHELD}") };
    }
    let causes = status.details.iter_mut().flat_map(|details| &mut details.causes);
    for cause in causes.filter(|cause| cause.reason != "FieldManagerConflict") {
        cause.message = phrase(&cause.message);
    }
}
