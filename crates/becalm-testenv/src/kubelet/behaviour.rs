//! What a test can ask of the stand-in kubelet.

use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use serde_json::Value;

use super::world::items;

/// Stands in for the kubelets and the storage of a cluster. **No container runs**: it only writes the
/// status that a kubelet would.
///
/// | Object | Unless a test says otherwise |
/// |---|---|
/// | Node | `node-0`, `node-1` and so on are ready, each in a zone of its own. So is any that the test adds. |
/// | Pod | It is bound, and gets ready once its claims are bound and the ConfigMaps, Secrets and keys that it needs exist. It can be resized, and fails at its `activeDeadlineSeconds`. It has no IP address. |
/// | A Job's pod | It runs for a moment, and succeeds. |
/// | A deleted pod | It terminates for a moment, and goes. |
/// | Claim | It binds if its StorageClass exists, and grows. The default class, `becalm`, allows that. It gets a new volume unless it or a volume names the other. |
/// | A LoadBalancer Service | It gets an address only [if you ask](crate::Builder::with_load_balancers). |
///
/// Without [the scheduler](crate::Builder::with_scheduler), a pod goes to the emptiest node that its
/// `nodeSelector` allows, or to the one that its DaemonSet chose. Other affinities and taints count
/// for nothing then.
///
/// ```
/// use becalm_testenv::{Behaviour, Pods, TestServer};
///
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let server = TestServer::builder().with_fake_kubelet().start().await?;
/// let broken = Pods::in_namespace("default").image("shop:2");
/// server.kubelet().set(&broken, Behaviour::NeverReady);
/// // A rollout to that image stalls, until:
/// server.kubelet().set(&broken, Behaviour::Normal);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Kubelet(Arc<Mutex<Vec<(Pods, Behaviour)>>>);

// A panic cannot leave the state half changed, so callers may keep this across `catch_unwind`.
impl std::panic::UnwindSafe for Kubelet {}
impl std::panic::RefUnwindSafe for Kubelet {}

/// What becomes of a pod. [`Kubelet`] has an example.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Behaviour {
    /// It gets ready. A Job's pod then succeeds.
    Normal,
    /// It runs, and is not ready.
    NeverReady,
    /// It stays pending, in `ImagePullBackOff`.
    CannotPull,
    /// Its containers exit with 1: `CrashLoopBackOff`, or the phase `Failed` if it may not restart.
    Crash,
    /// It ends in the phase `Failed`, whatever its restart policy.
    Fail,
    /// It ends in the phase `Succeeded`.
    Succeed,
    /// It gets ready and stays so, even if it is a Job's.
    KeepRunning,
    /// As `Normal`, but once it is deleted it keeps terminating.
    Linger,
}

/// A choice of pods, present and future. Each method narrows it. [`Kubelet`] has an example.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Pods {
    namespace: Option<String>,
    name: Option<String>,
    image: Option<String>,
    labels: Vec<(String, String)>,
}

impl Kubelet {
    pub(super) fn new() -> Self {
        Self(Arc::default())
    }

    /// Sets the behaviour of these pods, from now on. Where choices overlap, the latest wins. A pod
    /// that has succeeded or failed stays so.
    pub fn set(&self, pods: &Pods, behaviour: Behaviour) {
        let mut rules = self.rules();
        rules.retain(|(earlier, _)| earlier != pods);
        rules.push((pods.clone(), behaviour));
    }

    pub(super) fn behaviour_of(&self, pod: &Value) -> Behaviour {
        let rules = self.rules();
        rules.iter().rfind(|(pods, _)| pods.include(pod)).map_or(Behaviour::Normal, |rule| rule.1)
    }

    fn rules(&self) -> MutexGuard<'_, Vec<(Pods, Behaviour)>> {
        self.0.lock()
    }
}

impl Pods {
    /// Every pod of the server.
    pub fn all() -> Self {
        Self { namespace: None, name: None, image: None, labels: Vec::new() }
    }

    /// Every pod of a namespace.
    pub fn in_namespace(namespace: &str) -> Self {
        Self { namespace: Some(namespace.into()), ..Self::all() }
    }

    /// Only those with this name.
    pub fn name(mut self, name: &str) -> Self {
        self.name = Some(name.into());
        self
    }

    /// Only those with a container or init container of exactly this image.
    pub fn image(mut self, image: &str) -> Self {
        self.image = Some(image.into());
        self
    }

    /// Only those with this label.
    pub fn label(mut self, key: &str, value: &str) -> Self {
        self.labels.push((key.into(), value.into()));
        self
    }

    fn include(&self, pod: &Value) -> bool {
        let metadata = &pod["metadata"];
        let spec = &pod["spec"];
        let mut containers = items(&spec["containers"]).chain(items(&spec["initContainers"]));
        self.namespace.iter().all(|namespace| metadata["namespace"] == *namespace)
            && self.name.iter().all(|name| metadata["name"] == *name)
            && self.labels.iter().all(|(key, value)| metadata["labels"][key] == *value)
            && self.image.iter().all(|image| containers.any(|found| found["image"] == *image))
    }
}
