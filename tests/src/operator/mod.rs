//! The example operator, running as a process under its own RBAC role.

pub mod classic_bugs;

use std::{
    ffi::OsString,
    fs,
    process::{Child, Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use becalm_testenv::TestServer;
use serde_json::{Value, json};
use tempfile::NamedTempFile;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use crate::{eventually, fixture::Fixture};

/// The operator's account, its role and their binding.
pub const RBAC: &str = include_str!("../../../crates/example-operator/rbac.yaml");
/// The name under which the server knows that account.
pub const ACCOUNT: &str = "system:serviceaccount:default:example-operator";
/// Kills its program once its input closes, which also happens if this process is killed.
const SUPERVISOR: &str = r#""$@" & read -r _; kill -9 $!; wait"#;

/// The field manager of every edit from outside.
pub const EDITOR: &str = "kubectl-edit";
/// The series that counts repairs of the PriorityClass.
pub const REPAIRS: &str =
    r#"becalm_out_of_band_modifications_total{component_name="priorityclass/main"}"#;

/// The operator's process, beside the Registry `main`.
pub struct ExampleOperator<'s> {
    /// Its user is the operator's account.
    pub fixture: Fixture<'s>,
    program: Vec<OsString>,
    log: NamedTempFile,
    supervisor: Option<Child>,
    metrics_address: String,
}

/// Names the Registry, or its object of this kind.
pub fn object(kind: &str) -> Value {
    let api_version = match kind {
        "Registry" => "becalm.example/v1",
        "Deployment" => "apps/v1",
        "CronJob" => "batch/v1",
        "PriorityClass" => "scheduling.k8s.io/v1",
        _ => "admissionregistration.k8s.io/v1",
    };
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "main"}})
}

/// An object's condition, or null.
pub fn condition<'v>(object: &'v Value, type_: &str) -> &'v Value {
    let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    conditions.find(|condition| condition["type"] == type_).unwrap_or(&Value::Null)
}

impl<'s> ExampleOperator<'s> {
    /// Installs the CRD, the role and a Registry, and runs `program` until that has settled.
    pub async fn start(server: &'s TestServer, program: Vec<OsString>) -> Result<Self> {
        let crd = Command::new(&program[0]).args(&program[1..]).arg("--print-crd").output()?;
        server.install_crd(&serde_json::from_slice(&crd.stdout)?).await?;
        let fixture =
            Fixture::with_role(server, RBAC, ACCOUNT, "/apis/becalm.example/v1/registries").await?;
        let cluster = &fixture.cluster;
        if server.minor_version() == 30 {
            // This version sends an empty list of policies without `items`, which kube cannot read.
            let mut policy = object("ValidatingAdmissionPolicy");
            policy["metadata"] =
                json!({"name": "unrelated", "labels": {"app.kubernetes.io/managed-by": "becalm"}});
            policy["spec"] = json!({"validations": [{"expression": "true"}], "matchConstraints": {"resourceRules":
                [{"apiGroups": ["none.example"], "apiVersions": ["*"], "operations": ["*"], "resources": ["*"]}]}});
            cluster.apply(&policy, "installer").await?;
        }
        let mut registry = object("Registry");
        registry["spec"] = json!({"namespace": "default", "image": "registry:3",
            "pruneSchedule": "0 3 * * *", "priority": 1000, "unavailablePairs": []});
        cluster.apply(&registry, "installer").await?;

        let log = NamedTempFile::new()?;
        let mut example =
            Self { fixture, program, log, supervisor: None, metrics_address: String::new() };
        example.restart().await?;
        example.settled().await?;
        Ok(example)
    }

    /// Ends the operator with SIGKILL.
    pub fn kill(&mut self) {
        self.supervisor.take().map(|mut supervisor| supervisor.wait());
    }

    /// Kills the operator if it runs, and starts it with an empty log.
    pub async fn restart(&mut self) -> Result<()> {
        self.kill();
        let mut command = Command::new("/bin/sh");
        command.args(["-c", SUPERVISOR, "supervisor"]).args(&self.program);
        command.arg("--kubeconfig").arg(self.fixture.user.kubeconfig());
        command.args(["--metrics-addr", "127.0.0.1:0"]).env("NO_COLOR", "1");
        self.log = NamedTempFile::new()?;
        self.supervisor = Some(command.stdin(Stdio::piped()).stderr(self.log.reopen()?).spawn()?);
        let address = eventually("the operator serves its metrics", async || {
            let log = self.log()?;
            let rest = log.split_once("serving /metrics on ").map(|(_, rest)| rest);
            Ok(rest.and_then(|rest| rest.split_once('\n')).map(|(address, _)| address.to_owned()))
        });
        self.metrics_address = address.await.with_context(|| self.log().unwrap_or_default())?;
        Ok(())
    }

    /// What the operator has logged since it started.
    pub fn log(&self) -> Result<String> {
        Ok(fs::read_to_string(self.log.path())?)
    }

    /// The lines of the log at warn or above.
    pub fn warnings(&self) -> Result<Vec<String>> {
        let is_warning = |line: &&str| line.contains(" WARN ") || line.contains(" ERROR ");
        Ok(self.log()?.lines().filter(is_warning).map(Into::into).collect())
    }

    /// The value of a series, if it exists.
    pub async fn metric(&self, series: &str) -> Result<Option<u64>> {
        let mut stream = TcpStream::connect(&self.metrics_address).await?;
        let mut page = String::new();
        stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").await?;
        stream.read_to_string(&mut page).await?;
        ensure!(page.ends_with("# EOF\n"), "/metrics answered {page}");
        Ok(page.lines().find_map(|line| line.strip_prefix(series)?.trim().parse().ok()))
    }

    /// Sends a merge patch to the Registry or one of its objects.
    pub async fn edit(&self, kind: &str, patch: Value) -> Result<Value> {
        self.fixture.cluster.patch(&object(kind), &patch, EDITOR).await
    }

    /// Waits until the Registry, or its object of this kind, exists and passes a test.
    pub async fn until(&self, kind: &str, test: impl Fn(&Value) -> bool) -> Result<Value> {
        let what = format!("the {kind} is as expected");
        let found = eventually(&what, async || {
            Ok(self.fixture.cluster.get(&object(kind)).await.ok().filter(&test))
        });
        found
            .await
            .with_context(|| format!("the operator's log:\n{}", self.log().unwrap_or_default()))
    }

    /// Waits until both controllers have reported on the Registry's generation, and returns it.
    pub async fn settled(&self) -> Result<Value> {
        self.until("Registry", |registry| {
            ["RegistryDegraded", "ImagePrunerDegraded"].iter().all(|type_| {
                condition(registry, type_)["observedGeneration"]
                    == registry["metadata"]["generation"]
            })
        })
        .await
    }

    /// Changes the Registry's spec, and waits until that has settled.
    pub async fn set(&self, spec: Value) -> Result<Value> {
        self.edit("Registry", json!({"spec": spec})).await?;
        self.settled().await
    }

    /// Makes the controllers reconcile, by an edit that means nothing to them.
    pub async fn poke(&self) -> Result<()> {
        const UNCHANGED: &str = r#"becalm_applies_total{outcome="unchanged"}"#;
        let before = self.metric(UNCHANGED).await?.unwrap_or(0);
        let annotations = json!({"poke": fastrand::u64(..).to_string()});
        self.edit("Registry", json!({"metadata": {"annotations": annotations}})).await?;
        eventually("all four objects have been looked at", async || {
            Ok(self.metric(UNCHANGED).await?.filter(|now| *now >= before + 4).map(drop))
        })
        .await
    }
}

impl Drop for ExampleOperator<'_> {
    fn drop(&mut self) {
        self.kill();
    }
}
