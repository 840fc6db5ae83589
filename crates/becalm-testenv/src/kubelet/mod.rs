//! The stand-in kubelet. Its decisions are pure, and [`run`] carries them out on a thread of its own,
//! since a shared server outlives the runtime of the test that started it.

mod behaviour;
mod nodes;
mod pods;
mod run;
mod storage;
mod world;

use std::{
    panic::AssertUnwindSafe,
    thread::{self, JoinHandle},
    time::Duration,
};

pub use behaviour::{Behaviour, Kubelet, Pods};
pub(crate) use nodes::{is_untainted, node_name};
use serde_json::json;
use tokio::{sync::oneshot, time::sleep};
use world::{Kind, Write};

use crate::{Error, User};

const CLASS_ATTEMPTS: usize = 1000;

/// The stand-in's thread. Dropping this stops it.
pub(crate) struct Running {
    pub(crate) handle: Kubelet,
    /// It is touched only to stop it, so no panic can leave it half changed.
    thread: AssertUnwindSafe<Option<(oneshot::Sender<()>, JoinHandle<()>)>>,
}

/// Returns once the nodes exist and new claims get the default class.
pub(crate) async fn start(
    user: User,
    places_pods: bool,
    node_count: usize,
) -> Result<Running, Error> {
    let client = user.client();
    let (handle, (stop, stopped)) = (Kubelet::new(), oneshot::channel());
    let rules = handle.clone();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(Error::io("a runtime for the stand-in kubelet"))?;
    let work = async move {
        tokio::select! {
            _ = stopped => {}
            () = run::run(user.client(), rules, places_pods) => {}
        }
    };
    let thread = thread::Builder::new().name("fake-kubelet".into());
    let thread = thread.spawn(move || runtime.block_on(work));
    let thread = thread.map_err(Error::io("a thread for the stand-in kubelet"))?;
    let running = Running { handle, thread: AssertUnwindSafe(Some((stop, thread))) };

    let create = async |url: String, object| {
        let answer = run::send(&client, &Write::create(url, object)).await;
        answer.map_err(Error::request("set up the stand-in kubelet"))
    };
    create(Kind::Class.collection(""), storage::default_class()).await?;
    for index in 0..node_count {
        create(Kind::Node.collection(""), nodes::new_node(index)).await?;
    }
    // Admission learns of the class through a watch of its own.
    let claim = json!({"metadata": {"name": "probe"},
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1"}}}});
    for _ in 0..CLASS_ATTEMPTS {
        let admitted =
            create(Kind::Claim.collection("default") + "?dryRun=All", claim.clone()).await?;
        if admitted["spec"]["storageClassName"] == storage::CLASS {
            break;
        }
        sleep(Duration::from_millis(10)).await;
    }
    Ok(running)
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.thread.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}
