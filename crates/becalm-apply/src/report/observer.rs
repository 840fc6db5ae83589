use crate::model::{Error, Observation, Target};

/// Hears what an [`Applier`](crate::Applier) does. It is called before the apply returns, in order
/// for any one object, and should not block. A closure that takes an [`Observation`] is one, which
/// hears what [`applied`](Self::applied) does.
///
/// ```
/// use becalm_apply::{Applier, Cause, Observation};
///
/// fn report_meddling(applier: Applier) -> Applier {
///     applier.observer(|seen: &Observation| {
///         if let Some(Cause::Outside { manager, .. }) = seen.cause() {
///             println!("{}: undid a change by {manager:?}", seen.target());
///         }
///     })
/// }
/// ```
pub trait Observer: Send + Sync + 'static {
    /// A call had an outcome. One that changed or deleted the object and then failed, or was dropped,
    /// is heard here too, and so is a claim that it grew. A write whose answer was lost is heard once
    /// a read shows that it landed.
    fn applied(&self, observation: &Observation);

    /// An object was deleted by a [delete](crate::Applier::delete) or a prune, or made way for a new
    /// [run](crate::Apply::once). The delete of a recreate is part of what `applied` hears.
    fn deleted(&self, _observation: &Observation) {}

    /// An apply failed.
    fn failed(&self, _target: &Target, _error: &Error) {}

    /// The object is [no longer managed](crate::Applier::forget).
    fn forgotten(&self, _target: &Target) {}
}

impl<F: Fn(&Observation) + Send + Sync + 'static> Observer for F {
    fn applied(&self, observation: &Observation) {
        self(observation);
    }
}
