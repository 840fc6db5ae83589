//! What the test has asked of a proxy. The test's thread and the proxy's own share it.

use std::collections::BTreeSet;

use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot, watch};

use super::{Call, Fault};

pub(super) type Choose = dyn FnMut(&Call) -> Option<Fault> + Send;
pub(super) type Listen = dyn FnMut(&Call, Option<u16>) + Send;

pub(super) struct Rules {
    pub(super) choose: Mutex<Option<Box<Choose>>>,
    pub(super) listen: Mutex<Option<Box<Listen>>>,
    pub(super) held: mpsc::UnboundedSender<Held>,
    /// The resources whose watches are held back, each as `plural` or `plural.group`.
    pub(super) held_watches: watch::Sender<BTreeSet<String>>,
}

impl Rules {
    pub(super) fn fault_for(&self, call: &Call) -> Option<Fault> {
        self.choose.lock().as_mut()?(call)
    }

    pub(super) fn tell(&self, call: &Call, code: Option<u16>) {
        if let Some(listen) = self.listen.lock().as_mut() {
            listen(call, code);
        }
    }

    /// Hands the request to the test, and returns whether the test lets it go on.
    pub(super) async fn hold(&self, call: &Call) -> bool {
        let (resume, resumed) = oneshot::channel();
        self.held.send(Held { call: call.clone(), resume }).is_ok() && resumed.await.is_ok()
    }

    /// Returns once the events of this watch may pass.
    pub(super) async fn until_released(&self, call: &Call) {
        let plural = call.resource().unwrap_or_default();
        let with_group = format!("{plural}.{}", call.group());
        let may_pass =
            |held: &BTreeSet<String>| !held.contains(plural) && !held.contains(&with_group);
        drop(self.held_watches.subscribe().wait_for(may_pass).await);
    }
}

/// A request that [`Fault::hold`] has stopped. Dropping this closes its connection without an answer.
///
/// ```
/// use becalm_testenv::{Fault, Proxy};
///
/// async fn between_two_writes(proxy: &Proxy) {
///     proxy.intercept_write(0, Fault::hold().after_commit());
///     let first = proxy.held().await;
///     println!("{} is stored, and its sender does not know yet", first.call());
///     first.resume();
/// }
/// ```
#[derive(Debug)]
pub struct Held {
    call: Call,
    resume: oneshot::Sender<()>,
}

impl Held {
    /// The request.
    pub fn call(&self) -> &Call {
        &self.call
    }

    /// Lets the request go on to the server, or its answer to the client.
    pub fn resume(self) {
        // The proxy may have stopped meanwhile, and then nobody is waiting.
        let _ = self.resume.send(());
    }
}
