//! The example database operator, running in this process under its own RBAC role.

use std::{collections::HashMap, future::pending, sync::Arc};

use anyhow::{Context, Result};
use becalm_testenv::{Requests, TestServer};
use example_database::{Database, apply_children};
use futures::stream;
use kube::{Client, CustomResourceExt, ResourceExt};
use serde_json::{Value, json};
use tokio::{
    sync::{Notify, watch},
    task::JoinHandle,
};

use crate::{eventually, fixture::Fixture, operator::condition};

/// The operator's account, its role and their binding.
pub const RBAC: &str = include_str!("../../crates/example-database/rbac.yaml");
/// The name under which the server knows that account.
pub const ACCOUNT: &str = "system:serviceaccount:default:example-database";

/// The operator on a server that has its CRD and its role. Its objects are in the namespace `default`.
pub struct ExampleDatabase<'s> {
    /// Its user is the operator's account.
    pub fixture: Fixture<'s>,
    running: Option<Running>,
}

struct Running {
    task: JoinHandle<Result<(), becalm_operator::Error>>,
    /// Asks for a pass over each Database.
    wake: Arc<Notify>,
    /// How many passes have begun for each Database.
    passes: watch::Receiver<HashMap<String, usize>>,
}

/// Names a Database or one of its children.
pub fn object(kind: &str, name: &str) -> Value {
    let api_version = match kind {
        "Database" => "becalm.example/v1",
        "Deployment" | "StatefulSet" => "apps/v1",
        "Job" => "batch/v1",
        "PodDisruptionBudget" => "policy/v1",
        "ServiceMonitor" => "monitoring.coreos.com/v1",
        _ => "v1",
    };
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "namespace": "default"}})
}

/// Whether `Ready` has this status for the Database's present generation.
pub fn has_ready(database: &Value, status: &str) -> bool {
    let ready = condition(database, "Ready");
    ready["status"] == status && ready["observedGeneration"] == database["metadata"]["generation"]
}

impl<'s> ExampleDatabase<'s> {
    /// Installs the CRD and the role. The operator does not run yet.
    pub async fn install(server: &'s TestServer) -> Result<Self> {
        server.install_crd(&Database::crd()).await?;
        let fixture =
            Fixture::with_role(server, RBAC, ACCOUNT, "/apis/becalm.example/v1/databases").await?;
        Ok(Self { fixture, running: None })
    }

    /// Ends the operator wherever it is, and with it all that it remembers.
    pub async fn kill(&mut self) {
        if let Some(Running { task, .. }) = self.running.take() {
            task.abort();
            drop(task.await);
        }
    }

    /// Kills the operator if it runs, and starts a new one.
    pub async fn restart(&mut self) {
        self.restart_with(self.fixture.user.client()).await;
    }

    /// As [`restart`](Self::restart), with this client.
    pub async fn restart_with(&mut self, client: Client) {
        self.kill().await;
        let wake = Arc::new(Notify::new());
        let woken = wake.clone();
        let operator = example_database::operator(client).controller(move |controller| {
            controller.reconcile_all_on(stream::unfold(woken.clone(), async |woken| {
                woken.notified().await;
                Some(((), woken))
            }))
        });
        // Without a Lease, the next operator need not wait for a killed one.
        let operator = operator.without_election().shutdown_on(pending());
        let (counter, passes) = watch::channel(HashMap::new());
        let task = tokio::spawn(operator.run(async move |database, children| {
            counter.send_modify(|passes| *passes.entry(database.name_any()).or_default() += 1);
            apply_children(database, children).await
        }));
        self.running = Some(Running { task, wake, passes });
    }

    /// Lets the running operator make one more whole pass over a Database.
    pub async fn pass(&self, name: &str) -> Result<()> {
        let Running { wake, passes, .. } = self.running.as_ref().context("no operator runs")?;
        let count = || passes.borrow().get(name).copied();
        // A pass has ended when the next one begins.
        for _ in 0..2 {
            let before = count();
            wake.notify_one();
            eventually("a pass begins", async || Ok((count() > before).then_some(()))).await?;
        }
        Ok(())
    }

    /// The operator's requests while `code` runs.
    pub async fn requests_of<T>(&self, code: impl Future<Output = Result<T>>) -> Result<Requests> {
        let audit = self.fixture.server.audit();
        code.await?;
        Ok(audit.requests().await?.user(self.fixture.user.name()))
    }

    /// Creates a Database.
    pub async fn create(&self, name: &str, groups: Value) -> Result<Value> {
        let mut database = object("Database", name);
        database["spec"] = json!({"image": "database:1", "storage": "1Gi", "groups": groups});
        self.fixture.cluster.create(&database, "user").await
    }

    /// Merges this into a Database's spec.
    pub async fn set(&self, name: &str, spec: Value) -> Result<Value> {
        self.fixture.cluster.patch(&object("Database", name), &json!({"spec": spec}), "user").await
    }

    /// Waits until an object exists and passes a test.
    pub async fn until(
        &self,
        kind: &str,
        name: &str,
        test: impl Fn(&Value) -> bool,
    ) -> Result<Value> {
        let mut last = None;
        let what = format!("the {kind} {name} is as expected");
        let found = eventually(&what, async || {
            last = self.fixture.cluster.get(&object(kind, name)).await.ok();
            Ok(last.clone().filter(&test))
        });
        found.await.with_context(|| format!("its status: {}", last.unwrap_or_default()["status"]))
    }

    /// Waits until a Database's present generation is ready.
    pub async fn ready(&self, name: &str) -> Result<Value> {
        self.until("Database", name, |database| has_ready(database, "True")).await
    }

    /// The objects of one kind whose names start so, and that are not being deleted.
    pub async fn list(&self, kind: &str, prefix: &str) -> Result<Vec<Value>> {
        let sample = object(kind, "");
        let (plural, _) = self.fixture.cluster.discover(&sample).await?;
        let version = sample["apiVersion"].as_str().unwrap_or_default();
        let root = if version == "v1" { "api" } else { "apis" };
        let path = format!("/{root}/{version}/namespaces/default/{plural}");
        let mut items: Vec<Value> =
            serde_json::from_value(self.fixture.cluster.get_path(&path).await?["items"].take())?;
        items.retain(|item| {
            let metadata = &item["metadata"];
            metadata["name"].as_str().is_some_and(|name| name.starts_with(prefix))
                && metadata["deletionTimestamp"].is_null()
        });
        Ok(items)
    }

    /// The uids of what [`list`](Self::list) gives.
    pub async fn uids(&self, kind: &str, prefix: &str) -> Result<Vec<Value>> {
        let items = self.list(kind, prefix).await?;
        Ok(items.iter().map(|item| item["metadata"]["uid"].clone()).collect())
    }
}

impl Drop for ExampleDatabase<'_> {
    fn drop(&mut self) {
        self.running.iter().for_each(|running| running.task.abort());
    }
}
