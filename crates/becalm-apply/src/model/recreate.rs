use kube::api::PropagationPolicy;

/// Permission to delete an object and create it anew, when an immutable field has to change.
///
/// ```
/// use becalm_apply::Recreate;
/// use kube::api::PropagationPolicy;
///
/// // Spare a StatefulSet's pods, and the number of them that an autoscaler has chosen.
/// let stateful_set =
///     Recreate::new(PropagationPolicy::Orphan).only("spec.volumeClaimTemplates").keep_ignored();
/// // The CRD has the rule `self == oldSelf` on this field.
/// let widget = Recreate::new(PropagationPolicy::Background).immutable("spec.id").only("spec.id");
/// // Whatever is on the volume may go.
/// let scratch_claim = Recreate::new(PropagationPolicy::Background).allow_data_loss();
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Recreate {
    pub(crate) propagation: PropagationPolicy,
    pub(crate) immutable: Vec<String>,
    pub(crate) only: Vec<String>,
    pub(crate) keeps_ignored: bool,
    pub(crate) allows_data_loss: bool,
}

impl Recreate {
    /// `propagation` says what becomes of the old object's dependants.
    pub fn new(propagation: PropagationPolicy) -> Self {
        let (immutable, only) = Default::default();
        Self { propagation, immutable, only, keeps_ignored: false, allows_data_loss: false }
    }

    /// Names a field as immutable, as a [`FieldPath`](becalm_eq::FieldPath). Those of the built-in
    /// kinds need no naming. A path that is malformed, or that the kind lacks, fails the apply.
    pub fn immutable(mut self, path: &str) -> Self {
        self.immutable.push(path.into());
        self
    }

    /// Allows the delete only for changes within this path, or within any of several. A change to
    /// another immutable field is then [`Error::Immutable`](crate::Error::Immutable).
    pub fn only(mut self, path: &str) -> Self {
        self.only.push(path.into());
        self
    }

    /// Gives the replacement the old object's values at the [ignored](crate::Apply::ignore) paths.
    /// Without this it starts from desired: with the initial number of replicas, or a new password.
    ///
    /// Until the replacement exists, the values are kept in a Secret beside it, so that a restart
    /// loses nothing. That needs `get`, `create`, `patch` and `delete` on secrets; without them
    /// nothing is deleted, and the error is [`Error::NotCarried`](crate::Error::NotCarried).
    pub fn keep_ignored(mut self) -> Self {
        self.keeps_ignored = true;
        self
    }

    /// Also allows a recreate that loses stored data: that of a claim, volume, snapshot, Namespace or
    /// CRD, of anything that takes claims along, and of a StatefulSet whose replacement would scale
    /// claims away.
    pub fn allow_data_loss(mut self) -> Self {
        self.allows_data_loss = true;
        self
    }
}
