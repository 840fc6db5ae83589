use std::{fmt, sync::Arc, time::Duration};

use becalm_eq::FieldPath;

use crate::{
    model::{
        Fight, Outcome, Remainder,
        object::{self, Object},
    },
    plan::{self, Call, remainder},
};

/// The result of an apply.
///
/// ```
/// use becalm_apply::Applied;
/// use k8s_openapi::api::apps::v1::Deployment;
/// use std::time::Duration;
///
/// fn when_to_reconcile_again(applied: &Applied<Deployment>) -> Duration {
///     for remainder in applied.remaining() {
///         println!("{}, but {remainder}", applied.outcome());
///     }
///     applied.call_again_in().unwrap_or(Duration::from_secs(3600))
/// }
/// ```
#[derive(Clone)]
pub struct Applied<K> {
    pub(super) object: Arc<K>,
    /// Turns the object into a trait object. The public methods have no bound on `K` that would
    /// allow that.
    pub(super) erase: fn(&K) -> &dyn Object,
    pub(super) call: Arc<Call>,
    pub(super) result: plan::Applied,
}

impl<K> Applied<K> {
    pub(super) fn new(
        call: Arc<Call>,
        object: Arc<dyn Object>,
        result: plan::Applied,
    ) -> Option<Self>
    where
        K: Object,
    {
        Some(Self { object: object::downcast(object)?, erase: |it| it, call, result })
    }

    /// What became of the object.
    pub fn outcome(&self) -> &Outcome {
        &self.result.outcome
    }

    /// The live object: the cached one, if that needed nothing. While replacing, the old one.
    pub fn object(&self) -> &Arc<K> {
        &self.object
    }

    /// As [`object`](Self::object), by value.
    pub fn into_object(self) -> Arc<K> {
        self.object
    }

    /// Where the object differs from what you asked for, or from what a fresh create would give,
    /// other managers' fields aside. It is worked out when you ask, and sends nothing.
    pub fn remaining(&self) -> Vec<Remainder> {
        remainder::find(&self.call, (self.erase)(&self.object), &self.result)
    }

    /// The paths of [`fill`](crate::Apply::fill) that this call has set, on create too. A password that
    /// was filled in again is not the one that your database has.
    pub fn filled(&self) -> &[FieldPath] {
        &self.result.filled
    }

    /// Whether the object keeps being rewritten, and why. See
    /// [`back_off_in_fights`](crate::Applier::back_off_in_fights).
    pub fn fight(&self) -> Option<&Fight> {
        self.result.fight.as_ref()
    }

    /// When to apply again even if nothing happens to the object. It is set while admission overrules
    /// you, since no watch event tells when that ends. The call then asks by dry run, and writes only
    /// if it would get further. The waits start at 15 to 30 seconds, and double up to 10 minutes.
    pub fn call_again_in(&self) -> Option<Duration> {
        self.result.call_again_in
    }
}

/// Leaves the object out, since it may be a Secret.
impl<K> fmt::Debug for Applied<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Applied")
            .field("outcome", &self.result.outcome)
            .field("remaining", &self.remaining())
            .field("call_again_in", &self.result.call_again_in)
            .finish_non_exhaustive()
    }
}
