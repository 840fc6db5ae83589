//! The stand-in kubelet. Its decisions are pure, and [`run`] carries them out.

mod behaviour;
mod mounts;
mod nodes;
mod pods;
mod run;
mod services;
mod storage;
mod world;

use std::time::Duration;

pub use behaviour::{Behaviour, Kubelet, Pods};
pub(crate) use nodes::{is_untainted, node_name};
pub(crate) use run::Duties;
use serde_json::json;
use tokio::time::{Instant, sleep};
use world::{Kind, Write};

use crate::{Error, User, background::Background};

const CLASS_LIMIT: Duration = Duration::from_secs(60);

/// The stand-in's thread. Dropping this stops it.
pub(crate) struct Running {
    pub(crate) handle: Kubelet,
    _thread: Background,
}

/// Returns once the nodes exist and new claims get the default class.
pub(crate) async fn start(user: User, duties: Duties, node_count: usize) -> Result<Running, Error> {
    let client = user.client();
    let handle = Kubelet::new();
    let work = || Ok(run::run(user.client(), handle.clone(), duties));
    let thread = Background::spawn("stand-in kubelet", work)?;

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
    let deadline = Instant::now() + CLASS_LIMIT;
    while Instant::now() < deadline {
        let admitted =
            create(Kind::Claim.collection("default") + "?dryRun=All", claim.clone()).await?;
        if admitted["spec"]["storageClassName"] == storage::CLASS {
            return Ok(Running { handle, _thread: thread });
        }
        sleep(Duration::from_millis(10)).await;
    }
    Err(Error::Timeout {
        object: format!("the StorageClass {}", storage::CLASS),
        limit: CLASS_LIMIT,
        state: "Admission does not give it to new claims. Is DefaultStorageClass turned off?"
            .into(),
    })
}
