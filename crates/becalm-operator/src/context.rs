//! What a reconciler is given besides its parent.

use std::{fmt, ops::Deref, time::Duration};

use becalm_apply::Children;
use becalm_conditions::Report;
use kube::Client;
use parking_lot::{Mutex, MutexGuard};
use serde_json::Value;

/// One pass over one parent. It derefs to the parent's set of [`Children`], which the operator prunes.
///
/// ```
/// use becalm_operator::{Context, Failure, becalm_conditions::Report};
/// use k8s_openapi::api::core::v1::Service;
/// use std::time::Duration;
///
/// async fn expose(pass: &Context<'_>, service: &Service) -> Result<(), Failure> {
///     pass.apply(service).await?;
///     pass.set_status(serde_json::json!({"url": "http://shop"}));
///     pass.set_condition(Report::new("Exposed", true, "ServiceApplied")?);
///     pass.call_again_in(Duration::from_secs(3600));
///     Ok(())
/// }
/// ```
pub struct Context<'a> {
    children: Children<'a>,
    client: &'a Client,
    is_paused: bool,
    requested: Mutex<Requested>,
}

/// What the reconciler has asked for.
#[derive(Default)]
pub(crate) struct Requested {
    pub(crate) patches: Vec<Value>,
    pub(crate) conditions: Vec<Report>,
    pub(crate) call_again_in: Option<Duration>,
}

impl Requested {
    /// Asks for another pass within this time. The earliest of all such requests counts.
    pub(crate) fn come_back_in(&mut self, time: Option<Duration>) {
        self.call_again_in = self.call_again_in.into_iter().chain(time).min();
    }
}

impl<'a> Context<'a> {
    pub(crate) fn new(children: Children<'a>, client: &'a Client, is_paused: bool) -> Self {
        Self { children, client, is_paused, requested: Mutex::default() }
    }

    pub(crate) fn into_parts(self) -> (Children<'a>, Requested) {
        (self.children, self.requested.into_inner())
    }

    fn requested(&self) -> MutexGuard<'_, Requested> {
        self.requested.lock()
    }

    /// Sets fields of the parent's status, even if the pass then fails. It is a JSON merge patch: the
    /// fields that it leaves out stay, and null removes one. For conditions, use
    /// [`set_condition`](Self::set_condition).
    pub fn set_status(&self, patch: Value) {
        self.requested().patches.push(patch);
    }

    /// Sets a condition of your own, even if the pass then fails. `Ready`, `Reconciling` and `Stalled` are
    /// the operator's.
    pub fn set_condition(&self, report: Report) {
        self.requested().conditions.push(report);
    }

    /// Asks for another pass within this time, though nothing changes in the cluster.
    pub fn call_again_in(&self, time: Duration) {
        self.requested().come_back_in(Some(time));
    }

    /// The client for your own requests. It sends no write once the lease may have lapsed.
    pub fn client(&self) -> &Client {
        self.client
    }

    /// Whether the parent is [paused](crate::Operator::pause_when). The set then only looks, and it is up
    /// to you to leave out any other work.
    pub fn is_paused(&self) -> bool {
        self.is_paused
    }
}

impl<'a> Deref for Context<'a> {
    type Target = Children<'a>;

    fn deref(&self) -> &Children<'a> {
        &self.children
    }
}

impl fmt::Debug for Context<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Context").field("children", &self.children).finish_non_exhaustive()
    }
}
