//! Identities, and the clients that speak for them.

use std::{
    fmt, fs, io,
    path::{Path, PathBuf},
};

use kube::{
    Client, Config,
    config::{KubeConfigOptions, Kubeconfig},
};
use serde_json::json;

use crate::{Audit, Error};

/// How to reach one server.
pub(crate) struct Endpoint {
    pub(crate) folder: PathBuf,
    pub(crate) port: u16,
    pub(crate) token: String,
}

impl Endpoint {
    pub(crate) fn audit_log(&self) -> PathBuf {
        self.folder.join("audit.log")
    }

    /// The administrator, or a user that it impersonates: the token file is read only at start.
    pub(crate) async fn user(&self, name: Option<&str>, groups: &[&str]) -> Result<User, Error> {
        let mut credentials = json!({"token": self.token});
        let mut kubeconfig = self.folder.join(format!("kubeconfig-{}", self.port));
        if let Some(name) = name {
            credentials["as"] = json!(name);
            credentials["as-groups"] = json!(groups);
            kubeconfig.set_extension(format!("{:016x}", fastrand::u64(..)));
        }
        let document = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "clusters": [{"name": "test", "cluster": {
                "server": format!("https://127.0.0.1:{}", self.port),
                "certificate-authority": self.folder.join("apiserver.crt").to_string_lossy(),
            }}],
            "users": [{"name": "test", "user": credentials}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test", "namespace": "default"}}],
        });
        fs::write(&kubeconfig, format!("{document:#}")).map_err(Error::io(&kubeconfig))?;

        let unusable = |error| Error::io(&kubeconfig)(io::Error::other(error));
        let parsed = Kubeconfig::read_from(&kubeconfig).map_err(unusable)?;
        let options = KubeConfigOptions::default();
        let mut config =
            Config::from_custom_kubeconfig(parsed, &options).await.map_err(unusable)?;
        // kube takes a proxy from the environment, which cannot reach our loopback.
        config.proxy_url = None;
        Client::try_from(config.clone()).map_err(Error::request("build a client"))?;
        let name = name.unwrap_or("admin").to_owned();
        Ok(User { name, config, kubeconfig, audit_log: self.audit_log() })
    }
}

/// Someone who sends requests. The audit log tells users apart, so tests that share a server
/// should each have their own.
///
/// ```
/// async fn start_operator(server: &becalm_testenv::TestServer) -> Result<(), Box<dyn std::error::Error>> {
///     let account = server.user("system:serviceaccount:default:my-operator").await?;
///     std::process::Command::new("my-operator").env("KUBECONFIG", account.kubeconfig()).status()?;
///     Ok(())
/// }
/// ```
#[derive(Clone)]
pub struct User {
    name: String,
    config: Config,
    kubeconfig: PathBuf,
    audit_log: PathBuf,
}

impl User {
    /// The name that RBAC and the audit log know.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// A new client. It belongs to the current tokio runtime, so each test makes its own.
    ///
    /// # Panics
    /// Outside a tokio runtime.
    pub fn client(&self) -> Client {
        Client::try_from(self.config()).expect("the same configuration has built a client before")
    }

    /// The configuration behind [`client`](Self::client), for a client with layers of your own.
    pub fn config(&self) -> Config {
        self.config.clone()
    }

    /// A kubeconfig file, for other processes.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    pub(crate) fn audit(&self) -> Audit {
        Audit::from_now(self.audit_log.clone())
    }

    /// Runs `code` twice, in different seconds of the clock, and asserts that this user sent no
    /// write meanwhile. Timestamps are stored in whole seconds, so a loop that stamps the time
    /// stays hidden within one. Dry runs are not writes; refused and no-op writes are.
    ///
    /// Writes through any other client pass unseen. Prefer
    /// [`TestServer::assert_no_writes`](crate::TestServer::assert_no_writes), which sees them all.
    ///
    /// # Panics
    /// With the list of writes, if there were any, or if the audit log cannot be read.
    pub async fn assert_no_writes<F: Future<Output = ()>>(&self, code: impl FnMut() -> F) {
        let writes = self.audit().writes_around(code).await.user(&self.name);
        assert!(writes.is_empty(), "expected no writes by {}, but saw:\n{writes}", self.name);
    }
}

impl fmt::Debug for User {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("User").field("name", &self.name).finish_non_exhaustive()
    }
}
