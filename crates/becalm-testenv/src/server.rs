use std::{fmt, path::Path};

use k8s_openapi::api::core::v1::{Namespace, ServiceAccount};
use kube::{
    Api, Client, ResourceExt,
    api::{ObjectMeta, PostParams},
};

use crate::{Audit, Builder, Error, Kubelet, User, kubelet, plane::Plane};

/// A running etcd and kube-apiserver, with whatever else its [`Builder`] asked for. Dropping it kills
/// them and removes their files.
///
/// ```
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let server = becalm_testenv::TestServer::shared().await?;
/// let version = server.client().apiserver_version().await?;
/// assert_eq!(version.git_version, server.version());
/// # Ok(()) }
/// ```
pub struct TestServer {
    /// This field comes first, so that the kubelet stops before the server that it watches.
    pub(crate) kubelet: Option<kubelet::Running>,
    pub(crate) plane: Plane,
}

impl TestServer {
    /// Starts a server with the default options.
    ///
    /// # Errors
    /// As [`Builder::start`].
    pub async fn start() -> Result<Self, Error> {
        Self::builder().start().await
    }

    /// Options for a server.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// One server for all tests of this process. The first call starts it; it ends with the process.
    ///
    /// # Errors
    /// As [`Builder::start`].
    pub async fn shared() -> Result<&'static Self, Error> {
        Self::builder().shared().await
    }

    /// The version that the server reports, such as `v1.34.3`.
    pub fn version(&self) -> &str {
        &self.plane.version
    }

    /// The minor version of Kubernetes: 34 for `v1.34.3`.
    pub fn minor_version(&self) -> u32 {
        self.plane.minor_version
    }

    /// Decides what becomes of pods.
    ///
    /// # Panics
    /// If the server was started without [`Builder::with_fake_kubelet`].
    pub fn kubelet(&self) -> &Kubelet {
        let running = self.kubelet.as_ref();
        &running.expect("this server was started without `with_fake_kubelet`").handle
    }

    /// A new client for the user `admin`, who may do anything. See [`User::client`].
    pub fn client(&self) -> Client {
        self.plane.admin.client()
    }

    /// A kubeconfig file for `admin`.
    pub fn kubeconfig(&self) -> &Path {
        self.plane.admin.kubeconfig()
    }

    /// A user with only the rights that RBAC bindings give to `name`. A ServiceAccount is named
    /// `system:serviceaccount:NAMESPACE:NAME`.
    ///
    /// # Errors
    /// If its kubeconfig cannot be written.
    pub async fn user(&self, name: &str) -> Result<User, Error> {
        self.plane.endpoint.user(Some(name), &[]).await
    }

    /// A user who may do anything, under a name of its own in the audit log.
    ///
    /// # Errors
    /// If its kubeconfig cannot be written.
    pub async fn superuser(&self, name: &str) -> Result<User, Error> {
        self.plane.endpoint.user(Some(name), &["system:masters"]).await
    }

    /// Creates a namespace that no other test has, and returns its name.
    ///
    /// # Errors
    /// If the server refuses.
    pub async fn namespace(&self) -> Result<String, Error> {
        let metadata = ObjectMeta { generate_name: Some("test-".into()), ..Default::default() };
        let created = Api::all(self.client())
            .create(&PostParams::default(), &Namespace { metadata, ..Default::default() })
            .await
            .map_err(Error::request("create a namespace"))?;
        let name = created.name_any();
        if self.plane.options.service_accounts {
            self.wait_for_default_account(&name).await?;
        }
        Ok(name)
    }

    /// Admission refuses a namespace's pods until a controller has made this account.
    pub(crate) async fn wait_for_default_account(&self, namespace: &str) -> Result<(), Error> {
        let accounts = Api::<ServiceAccount>::namespaced(self.client(), namespace);
        self.wait(&accounts, "default").until(|_| true).await.map(drop)
    }

    /// Marks the present end of the audit log, to ask later what was requested since.
    pub fn audit(&self) -> Audit {
        self.plane.admin.audit()
    }

    /// Restarts kube-apiserver with its first flags and these. Its data and its clients stay good.
    ///
    /// ```no_run
    /// # async fn example(server: becalm_testenv::TestServer) -> Result<(), becalm_testenv::Error> {
    /// server.restart_with(["--feature-gates=ImageVolume=true"]).await
    /// # }
    /// ```
    ///
    /// # Errors
    /// If it does not come up again.
    pub async fn restart_with(
        &self,
        flags: impl IntoIterator<Item = impl Into<String>>,
    ) -> Result<(), Error> {
        self.plane.restart_api_server(flags.into_iter().map(Into::into).collect()).await
    }
}

impl fmt::Debug for TestServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TestServer")
            .field("port", &self.plane.endpoint.port)
            .field("folder", &self.plane.endpoint.folder)
            .finish()
    }
}
