use std::path::PathBuf;

use crate::{Error, TestServer, binaries::Sources, launch};

/// The options of a [`TestServer`].
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Builder {
    pub(crate) sources: Sources,
    pub(crate) scheduler: bool,
    pub(crate) webhooks: bool,
    pub(crate) flags: Vec<String>,
}

impl Builder {
    /// Looks for the binaries in this folder first, in place of `KUBEBUILDER_ASSETS`.
    pub fn binaries(mut self, folder: impl Into<PathBuf>) -> Self {
        self.sources.folder = Some(folder.into());
        self
    }

    /// The version to take from the cache or install: `"1.33"` or `"1.34"`. The default is
    /// `BECALM_KUBERNETES`, or else 1.34. Binaries that you supply win over it.
    pub fn kubernetes(mut self, version: impl Into<String>) -> Self {
        self.sources.kubernetes = Some(version.into());
        self
    }

    /// Also starts kube-scheduler. It binds pods to the Node objects that the test creates.
    pub fn with_scheduler(mut self) -> Self {
        self.scheduler = true;
        self
    }

    /// Turns webhook admission on. The server will then dial the webhooks that are configured in
    /// it, so use this only for those that the test serves on loopback.
    pub fn with_webhooks(mut self) -> Self {
        self.webhooks = true;
        self
    }

    /// Adds a kube-apiserver flag, such as `--feature-gates=ImageVolume=true`.
    pub fn api_server_flag(mut self, flag: impl Into<String>) -> Self {
        self.flags.push(flag.into());
        self
    }

    /// Starts the server and returns once it is ready.
    ///
    /// # Errors
    /// If a binary is missing and cannot be installed, or a program exits or is not ready within
    /// two minutes. Nothing is left running.
    pub async fn start(self) -> Result<TestServer, Error> {
        launch::launch(&self).await
    }
}
