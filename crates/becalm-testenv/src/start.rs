//! Starts a server with its options, or finds the one that is shared.

use k8s_openapi::api::core::v1::Node;
use kube::Api;
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::OnceCell;

use crate::{Builder, Error, TestServer, audit::KUBELET, kubelet, plane::Plane};

const DEFAULT_NODES: usize = 3;

impl Builder {
    /// Starts the server and returns once it is ready.
    ///
    /// # Errors
    /// If a binary is missing and cannot be installed, or a program exits or is not ready within
    /// two minutes. Nothing is left running.
    pub async fn start(self) -> Result<TestServer, Error> {
        let mut server = TestServer { kubelet: None, plane: Plane::start(&self).await? };
        if self.kubelet {
            let nodes = self.nodes.unwrap_or(DEFAULT_NODES);
            let user = server.superuser(KUBELET).await?;
            let duties = kubelet::Duties {
                places_pods: !self.scheduler,
                serves_load_balancers: self.load_balancers,
                version: server.version().into(),
            };
            server.kubelet = Some(kubelet::start(user, duties, nodes).await?);
            for name in (0..nodes).map(kubelet::node_name) {
                let wait = server.wait(&Api::<Node>::all(server.client()), &name);
                wait.until(|node| kubelet::is_untainted(&json!(node))).await?;
            }
        }
        if self.service_accounts {
            server.wait_for_default_account("default").await?;
        }
        Ok(server)
    }

    /// One server for all tests of this process that ask for the same options. The first call starts
    /// it; it ends with the process.
    ///
    /// # Errors
    /// As [`start`](Self::start).
    pub async fn shared(self) -> Result<&'static TestServer, Error> {
        self.shared_cell().get_or_try_init(|| self.start()).await
    }

    fn shared_cell(&self) -> &'static OnceCell<TestServer> {
        static CELLS: Mutex<Vec<(Builder, &OnceCell<TestServer>)>> = Mutex::new(Vec::new());
        let mut cells = CELLS.lock();
        if let Some((_, cell)) = cells.iter().find(|(options, _)| options == self) {
            return cell;
        }
        let cell = Box::leak(Box::default());
        cells.push((self.clone(), cell));
        cell
    }
}
