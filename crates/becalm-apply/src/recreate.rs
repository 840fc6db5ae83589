use kube::api::PropagationPolicy;

use crate::Target;

/// Leave to delete an object and create it anew, when an immutable field has to change.
///
/// ```
/// use becalm_apply::Recreate;
/// use kube::api::PropagationPolicy;
///
/// // Spare a StatefulSet's pods.
/// let stateful_set = Recreate::new(PropagationPolicy::Orphan);
/// // The CRD has the rule `self == oldSelf` on this field.
/// let widget = Recreate::new(PropagationPolicy::Background).immutable("spec.id");
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Recreate {
    pub(crate) propagation: PropagationPolicy,
    pub(crate) immutable: Vec<String>,
    allows_data_loss: bool,
}

impl Recreate {
    /// `propagation` says what becomes of the old object's dependants.
    pub fn new(propagation: PropagationPolicy) -> Self {
        Self { propagation, immutable: Vec::new(), allows_data_loss: false }
    }

    /// Names a field as immutable, by its dotted path. Those of the built-in kinds are known.
    pub fn immutable(mut self, path: &str) -> Self {
        self.immutable.push(path.into());
        self
    }

    /// Also allows a PersistentVolumeClaim, PersistentVolume, Namespace or CRD to be recreated.
    /// Whatever it holds is lost.
    pub fn allow_data_loss(mut self) -> Self {
        self.allows_data_loss = true;
        self
    }

    pub(crate) fn allows(&self, target: &Target) -> bool {
        let holds_data = matches!(
            (target.group(), target.kind()),
            ("", "PersistentVolumeClaim" | "PersistentVolume" | "Namespace")
                | ("apiextensions.k8s.io", "CustomResourceDefinition")
        );
        self.allows_data_loss || !holds_data
    }
}
