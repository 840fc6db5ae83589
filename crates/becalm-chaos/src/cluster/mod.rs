//! One control plane, which serves one run after another.

mod kinds;
mod mirror;
mod reset;
mod steps;

use std::time::{Duration, Instant};

use becalm_testenv::{TestServer, User};
use kube::Client;
use mirror::{Mirror, Seen};
use serde_json::Value;
use tokio::time::sleep;

use crate::{
    Error,
    scenario::{Step, is_crd},
    settings::Settings,
    state::State,
};

pub(crate) const TICK: Duration = Duration::from_millis(20);
/// How long the control plane may take over something that it does at once when it is well.
const LIMIT: Duration = Duration::from_secs(60);
const FIELD_MANAGER: &str = "becalm-chaos";

pub(crate) struct Cluster {
    /// This field comes first, so that the watches end before the server does.
    pub(crate) mirror: Mirror,
    pub(crate) server: TestServer,
    /// The user that the operator acts as.
    pub(crate) user: User,
    admin: Client,
    /// What each run starts from.
    baseline: State,
}

impl Cluster {
    pub(crate) async fn start(settings: &Settings, set_up: &[Step]) -> Result<Self, Error> {
        let server = TestServer::builder().with_controllers().with_load_balancers().start().await?;
        let user = match &settings.user {
            Some(name) => server.user(name).await?,
            None => server.superuser("operator").await?,
        };
        let admin = server.client();
        let mirror = Mirror::start(admin.clone(), kinds::Kind::built_in(&admin).await?);
        let mut cluster = Self { mirror, server, user, admin, baseline: State::default() };
        cluster.install(set_up).await?;
        Ok(cluster)
    }

    /// Makes these objects part of what each run starts from.
    async fn install(&mut self, steps: &[Step]) -> Result<(), Error> {
        let objects =
            || steps.iter().flat_map(|step| step.objects.iter().map(move |it| (step, it)));
        for (step, crd) in objects().filter(|(_, object)| is_crd(object)) {
            self.install_crd(crd).await.map_err(|problem| steps::error(step, crd, problem))?;
        }
        self.until("watch every kind", Seen::is_in_sync).await?;
        for (step, object) in objects().filter(|(_, object)| !is_crd(object)) {
            self.apply(step, object, None).await?;
        }
        self.baseline = self.mirror.seen().state.clone();
        Ok(())
    }

    async fn install_crd(&self, manifest: &Value) -> Result<(), String> {
        let crd = serde_json::from_value(steps::as_new(manifest));
        let crd = crd.map_err(|error| error.to_string())?;
        self.server.install_crd(&crd).await.map_err(|error| match error {
            becalm_testenv::Error::Request { source, .. } => steps::refusal(&source),
            error => error.to_string(),
        })?;
        let is_served = crd.spec.versions.iter().any(|version| version.served);
        let sample = serde_json::json!({"apiVersion": format!("{}/", crd.spec.group), "kind": crd.spec.names.kind});
        let is_known = |seen: &Seen| !is_served || seen.key_of(&sample).is_some();
        self.until("watch its kind", is_known).await.map_err(|error| error.to_string())
    }

    async fn until(&self, action: &str, is_done: impl Fn(&Seen) -> bool) -> Result<(), Error> {
        let deadline = Instant::now() + LIMIT;
        while !is_done(&self.mirror.seen()) {
            if Instant::now() > deadline {
                return Err(Error::cluster(action, format!("no sign of it within {LIMIT:?}")));
            }
            sleep(TICK / 4).await;
        }
        Ok(())
    }

    async fn send(&self, method: &str, url: &str, body: &Value) -> kube::Result<Value> {
        let media =
            if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        let body = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
        let request = http::Request::builder().method(method).uri(url);
        let request = request.header("content-type", media).header("user-agent", FIELD_MANAGER);
        self.admin.request(request.body(body).map_err(kube::Error::HttpError)?).await
    }
}

fn code(result: &kube::Result<Value>) -> Option<u16> {
    match result {
        Err(kube::Error::Api(status)) => Some(status.code),
        _ => None,
    }
}
