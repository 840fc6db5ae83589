use std::{collections::BTreeMap, path::PathBuf};

use crate::binaries::Sources;

/// The options of a [`TestServer`](crate::TestServer). By default it is etcd and kube-apiserver alone.
///
/// ```
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let cluster = becalm_testenv::TestServer::builder()
///     .with_controllers()
///     .with_fake_kubelet()
///     .with_service_accounts()
///     .shared()
///     .await?;
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
#[must_use]
pub struct Builder {
    pub(crate) sources: Sources,
    pub(crate) scheduler: bool,
    pub(crate) webhooks: bool,
    pub(crate) service_accounts: bool,
    pub(crate) dual_stack: bool,
    pub(crate) kubelet: bool,
    pub(crate) load_balancers: bool,
    pub(crate) nodes: Option<usize>,
    pub(crate) controllers: Vec<String>,
    pub(crate) gates: BTreeMap<String, bool>,
    pub(crate) flags: Vec<String>,
}

impl Builder {
    /// Looks for the binaries in this folder first, in place of `KUBEBUILDER_ASSETS`.
    pub fn binaries(mut self, folder: impl Into<PathBuf>) -> Self {
        self.sources.folder = Some(folder.into());
        self
    }

    /// The version to take from the cache or install: one of
    /// [`installable_versions`](crate::installable_versions). The default is `BECALM_KUBERNETES`, or
    /// else 1.34. Binaries that you supply win over it; [`TestServer::version`](crate::TestServer::version) tells what runs.
    pub fn kubernetes(mut self, version: impl Into<String>) -> Self {
        self.sources.kubernetes = Some(version.into());
        self
    }

    /// Also starts kube-scheduler. It binds pods to the stand-in kubelet's nodes, or to the Node
    /// objects that the test creates.
    pub fn with_scheduler(mut self) -> Self {
        self.scheduler = true;
        self
    }

    /// Also starts kube-controller-manager: garbage collection, namespace deletion, workloads, Jobs
    /// and the rest. The controllers that bind, attach and resize volumes stay off, and so does the
    /// one that waits for nodes' heartbeats.
    pub fn with_controllers(self) -> Self {
        self.with_only_controllers(["*"])
    }

    /// Starts just these controllers, named as `kube-controller-manager --controllers` names them.
    ///
    /// ```
    /// let options = becalm_testenv::TestServer::builder()
    ///     .with_only_controllers(["garbage-collector-controller", "namespace-controller"]);
    /// ```
    pub fn with_only_controllers(
        mut self,
        names: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        self.controllers = names.into_iter().map(Into::into).collect();
        self
    }

    /// Stands in for three nodes and their storage, so that pods get ready and claims bind. No
    /// container runs. [`Kubelet`](crate::Kubelet) says what happens, and how to change it.
    pub fn with_fake_kubelet(mut self) -> Self {
        self.kubelet = true;
        self
    }

    /// As [`with_fake_kubelet`](Self::with_fake_kubelet), with this many nodes.
    pub fn with_fake_nodes(mut self, count: usize) -> Self {
        self.nodes = Some(count);
        self.with_fake_kubelet()
    }

    /// As [`with_fake_kubelet`](Self::with_fake_kubelet), and each Service of the type LoadBalancer gets
    /// a loopback address. Nothing listens there.
    ///
    /// ```
    /// let options = becalm_testenv::TestServer::builder().with_controllers().with_load_balancers();
    /// ```
    pub fn with_load_balancers(mut self) -> Self {
        self.load_balancers = true;
        self.with_fake_kubelet()
    }

    /// Admits pods as a real cluster does: each gets a ServiceAccount, its token volume and its pull
    /// secrets. It also starts the controllers that give each namespace its default account and
    /// `kube-root-ca.crt`.
    pub fn with_service_accounts(mut self) -> Self {
        self.service_accounts = true;
        self
    }

    /// Gives Services an IPv6 range beside the IPv4 one.
    pub fn with_dual_stack(mut self) -> Self {
        self.dual_stack = true;
        self
    }

    /// Turns webhook admission on. The server will then dial the webhooks that are configured in
    /// it, so use this only for those that the test serves on loopback.
    pub fn with_webhooks(mut self) -> Self {
        self.webhooks = true;
        self
    }

    /// Turns a feature gate on, in the API server, the controllers and the scheduler alike.
    pub fn enable_gate(mut self, gate: impl Into<String>) -> Self {
        self.gates.insert(gate.into(), true);
        self
    }

    /// Turns a feature gate off.
    pub fn disable_gate(mut self, gate: impl Into<String>) -> Self {
        self.gates.insert(gate.into(), false);
        self
    }

    /// Adds a kube-apiserver flag, such as `--runtime-config=api/beta=true`.
    pub fn api_server_flag(mut self, flag: impl Into<String>) -> Self {
        self.flags.push(flag.into());
        self
    }
}
