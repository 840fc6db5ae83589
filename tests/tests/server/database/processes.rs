//! The example database as other programs see it: its rivals for the Lease, and kubectl.

use becalm_testenv::{Program, Proxy, locate};
use tokio::process::{Child, Command};

use super::*;

struct Process {
    child: Child,
    proxy: Proxy,
}

impl Process {
    /// Its user has the name of its version.
    async fn start(server: &TestServer, version: &str) -> Self {
        let proxy = server.proxy(&server.superuser(version).await.unwrap()).await.unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_run-database-version"));
        command.arg(version).env("KUBECONFIG", proxy.kubeconfig()).stderr(Stdio::piped());
        Self { child: command.kill_on_drop(true).spawn().unwrap(), proxy }
    }

    async fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.child.id().unwrap());
        assert!(Command::new("sh").args(["-c", &kill]).status().await.unwrap().success());
    }

    async fn assert_it_exits_without_the_lease(mut self) {
        eventually("the process has ended", async || Ok(self.child.try_wait()?)).await.unwrap();
        let output = self.child.wait_with_output().await.unwrap();
        let error = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && error.contains("was lost"), "{error}");
    }
}

#[tokio::test]
async fn two_versions_never_both_write_when_the_leader_is_killed_paused_or_cut_off() {
    let server = server().await;
    let example = ExampleDatabase::install(&server).await.unwrap();
    let audit = server.audit();
    let leads = async |version: &str| {
        example.until("ConfigMap", "version", |it| it["data"]["version"] == version).await.unwrap();
        example.fixture.cluster.get(&object("Secret", "db")).await.unwrap()["data"].take()
    };
    let killed = Process::start(&server, "killed").await;
    example.create("db", json!({"main": {"replicas": 1}})).await.unwrap();
    let password = leads("killed").await;

    let paused = Process::start(&server, "paused").await;
    killed.signal("KILL").await;
    assert_eq!(leads("paused").await, password);

    let cut_off = Process::start(&server, "cut-off").await;
    paused.signal("STOP").await;
    assert_eq!(leads("cut-off").await, password);
    paused.signal("CONT").await;
    paused.assert_it_exits_without_the_lease().await;

    // Only its renewals are cut off, so that nothing but the operator itself stops its writes.
    let _last = Process::start(&server, "last").await;
    cut_off.proxy.intercept(|call| (call.resource() == Some("leases")).then(Fault::reset));
    assert_eq!(leads("last").await, password);
    cut_off.assert_it_exits_without_the_lease().await;

    let writes = audit.requests().await.unwrap().writes();
    let versions = ["killed", "paused", "cut-off", "last"];
    // A process may be paused while a write is in its connection. That one is refused for its version.
    let stored = writes.iter().filter(|write| write.code() != Some(409));
    let of_passes = stored.filter(|write| write.resource() != Some("leases"));
    let mut writers: Vec<&str> = of_passes.map(|write| write.user()).collect();
    writers.retain(|writer| versions.contains(writer));
    writers.dedup();
    assert_eq!(writers, versions);
}

#[tokio::test]
async fn kubectl_wait_returns_only_once_the_new_generation_is_rolled_out() {
    let server = server().await;
    let cache = tempfile::tempdir().unwrap();
    let mut example = ExampleDatabase::install(&server).await.unwrap();
    let wait = async |timeout: &str| {
        let mut kubectl = Command::new(locate(Program::Kubectl).unwrap());
        kubectl.args(["wait", "--for=condition=Ready", "database/db", "--timeout", timeout]);
        kubectl.arg("--kubeconfig").arg(server.kubeconfig()).arg("--cache-dir").arg(cache.path());
        let output = kubectl.output().await.unwrap();
        let error = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success() || error.contains("condition not met"), "{error}");
        output.status.success()
    };
    example.restart().await;
    example.create("db", json!({"main": {"replicas": 3}})).await.unwrap();
    assert!(wait("60s").await);

    // With no operator, `Ready` is still true, but of the earlier generation.
    example.kill().await;
    example.set("db", json!({"image": "database:2"})).await.unwrap();
    assert!(!wait("0").await);

    example.restart().await;
    assert!(wait("60s").await);
    let pods = example.list("Pod", "db-main").await.unwrap();
    let standing = |pod: &Value| {
        (pod["spec"]["containers"][0]["image"].clone(), condition(pod, "Ready")["status"].clone())
    };
    let expected = vec![(json!("database:2"), json!("True")); 3];
    assert_eq!(pods.iter().map(standing).collect::<Vec<_>>(), expected);
}
