use std::time::Duration;

use kube::core::Status;

use crate::model::{refusal, refusal::WITHHELD};

/// Why an object could not be made to match. Its text has the server's reason, except that for a
/// Secret whatever may quote it is withheld. Branch on the variants and predicates, not on the text.
///
/// ```
/// use std::time::Duration;
///
/// fn when_to_try_again(error: &becalm_apply::Error) -> Option<Duration> {
///     if error.is_owned_by_another() || error.is_permanent() {
///         None
///     } else if error.is_forbidden() || error.is_kind_not_served() || error.is_namespace_missing() {
///         Some(Duration::from_secs(60))
///     } else {
///         Some(Duration::from_secs(1))
///     }
/// }
/// ```
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The desired object cannot be applied as it is. Nothing was sent.
    #[error("cannot apply {object}: {reason}")]
    #[non_exhaustive]
    Misuse {
        /// The object.
        object: String,
        /// What is wrong.
        reason: &'static str,
    },
    /// The garbage collector would not honour this owner. Nothing was sent.
    #[error("{owner} cannot own {object}: {reason}")]
    #[non_exhaustive]
    InvalidOwner {
        /// The object.
        object: String,
        /// The owner.
        owner: String,
        /// What is wrong.
        reason: &'static str,
    },
    /// The object, a path to ignore or a CRD is bad input to the comparison.
    #[error("cannot compare {object}: {source}")]
    #[non_exhaustive]
    Compare {
        /// The object.
        object: String,
        /// The path, and what is wrong there.
        source: Box<becalm_eq::Error>,
    },
    /// The object does not convert to or from the Rust type.
    #[error("{object} does not fit its Rust type: {reason}")]
    #[non_exhaustive]
    Json {
        /// The object.
        object: String,
        /// What serde said.
        reason: String,
    },
    /// Under [`Conflicts::Fail`](crate::Conflicts::Fail), another manager's fields are in the way.
    #[error("other managers own fields of {object}: {}", conflicts.join("; "))]
    #[non_exhaustive]
    FieldManagerConflict {
        /// The object.
        object: String,
        /// Each field, with its owner.
        conflicts: Vec<String>,
    },
    /// The server finds the object, or its replacement, invalid. Nothing was deleted.
    #[error("the server refused {object}: {message}")]
    #[non_exhaustive]
    Invalid {
        /// The object.
        object: String,
        /// The fields that the server names.
        fields: Vec<String>,
        /// The server's message.
        message: String,
    },
    /// Only [recreating](crate::Apply::recreate) the object can change these fields.
    #[error("cannot change {} of {object}: immutable", fields.join(", "))]
    #[non_exhaustive]
    Immutable {
        /// The object.
        object: String,
        /// The fields.
        fields: Vec<String>,
    },
    /// Recreating this object needs [`Recreate::allow_data_loss`](crate::Recreate::allow_data_loss).
    #[error(
        "cannot change {} of {object}: immutable, and recreating it loses data",
        fields.join(", ")
    )]
    #[non_exhaustive]
    WouldLoseData {
        /// The object.
        object: String,
        /// The immutable fields that differ.
        fields: Vec<String>,
    },
    /// The replacement needs something that is taken, most likely by the old object: a fixed
    /// `nodePort` or `clusterIP`, `globalDefault`, or the last of a quota. So no dry run can show
    /// that it is valid, and nothing was deleted.
    #[error(
        "will not recreate {object} to change {}: the replacement cannot be checked while the old \
         object holds what it needs: {message}",
        fields.join(", ")
    )]
    #[non_exhaustive]
    HeldByOldObject {
        /// The object.
        object: String,
        /// The immutable fields that differ.
        fields: Vec<String>,
        /// What is held, mostly in the server's words.
        message: String,
    },
    /// Others changed the object between each read and write.
    #[error("gave up on {object} after {attempts} attempts: it kept changing")]
    #[non_exhaustive]
    GaveUp {
        /// The object.
        object: String,
        /// How many attempts were made.
        attempts: u32,
    },
    /// The server refused for another reason, or could not be reached.
    #[error("cannot {action} {object}: {}", reason(source))]
    #[non_exhaustive]
    Request {
        /// What the call was to do, such as `apply`, `delete` or `list`.
        action: &'static str,
        /// The object.
        object: String,
        /// The client's error.
        source: Box<kube::Error>,
    },
    /// Another owner controls the object. It was neither written nor deleted.
    #[error("{object} is controlled by {controller}")]
    #[non_exhaustive]
    OwnedByAnother {
        /// The object.
        object: String,
        /// Its controller's kind and name, such as `Database/orders`.
        controller: String,
    },
    /// The object is not ours, and the call may not take it. It was neither written nor deleted.
    #[error("{object} is not ours: {reason}")]
    #[non_exhaustive]
    NotOurs {
        /// The object.
        object: String,
        /// What the call would have needed.
        reason: &'static str,
    },
    /// The owner is being deleted or has gone, so the collector would delete what it was given now.
    /// Nothing was written.
    #[error("{owner} is being deleted, and so cannot take {object}")]
    #[non_exhaustive]
    OwnerTerminating {
        /// The object.
        object: String,
        /// The owner.
        owner: String,
    },
    /// The replacement is larger than etcd stores, which no dry run shows. Nothing was deleted.
    #[error(
        "will not recreate {object}: the replacement takes about {bytes} bytes, and etcd stores {limit}"
    )]
    #[non_exhaustive]
    TooLarge {
        /// The object.
        object: String,
        /// The estimated size.
        bytes: usize,
        /// The most that is taken to fit.
        limit: usize,
    },
    /// The ignored values could not be kept safe during a recreate, or read back after it. While
    /// this is so, the object is neither deleted nor created.
    #[error("cannot carry the ignored values of {object} over a recreate: {source}")]
    #[non_exhaustive]
    NotCarried {
        /// The object.
        object: String,
        /// What became of the Secret that holds them meanwhile.
        source: Box<Error>,
    },
    /// Deleting it loses stored data, which needs `allow_data_loss`.
    #[error("will not delete {object}: stored data would go with it")]
    #[non_exhaustive]
    HoldsData {
        /// The object.
        object: String,
    },
    /// The claims cannot be [grown](crate::Apply::grow_claims) as asked. The StatefulSet was not
    /// deleted. Each claim is tried by dry run first, but some may have grown before one was refused.
    #[error("cannot resize the claims of {object}: {reason}")]
    #[non_exhaustive]
    CannotGrow {
        /// The StatefulSet.
        object: String,
        /// What is in the way.
        reason: String,
        /// Whether that can pass by itself, as with a claim that is not bound yet, or a quota.
        is_temporary: bool,
    },
    /// Someone keeps deleting the object, and the applier is
    /// [backing off](crate::Applier::back_off_in_fights). Nothing was written.
    #[error("someone keeps deleting {object}, so it is not created again for {wait:.1?}")]
    #[non_exhaustive]
    BackingOff {
        /// The object.
        object: String,
        /// When a call will create it.
        wait: Duration,
    },
    /// The replacement's selector misses pods that an orphaning recreate would leave behind. Nothing was
    /// deleted. Give the pod template the new labels first, and the selector once that is rolled out.
    #[error(
        "will not recreate {object} to change {}: the new selector misses its pods, which would run on without an owner",
        fields.join(", ")
    )]
    #[non_exhaustive]
    WouldStrandPods {
        /// The workload.
        object: String,
        /// The immutable fields that differ.
        fields: Vec<String>,
    },
    /// An object that a pass was to [read](crate::Children::read) does not exist.
    #[error("{object} does not exist")]
    #[non_exhaustive]
    Missing {
        /// The object.
        object: String,
    },
    /// The [clean-up Job](crate::Children::take_down_after) has failed, and is to be run again.
    #[error("the clean-up {object} has failed")]
    #[non_exhaustive]
    CleanUpFailed {
        /// The Job.
        object: String,
    },
    /// **The old object is gone**: this call deleted it, and then could not create the new one.
    #[error("{object} was deleted to be recreated, and the old object is gone, but: {source}")]
    #[non_exhaustive]
    NotReplaced {
        /// The object.
        object: String,
        /// What went wrong after the delete.
        source: Box<Error>,
    },
}

impl Error {
    /// The HTTP status of the server's refusal, if that is what this is.
    pub fn status_code(&self) -> Option<u16> {
        match self.root() {
            Self::Invalid { .. } | Self::Immutable { .. } | Self::WouldLoseData { .. } => Some(422),
            Self::FieldManagerConflict { .. } => Some(409),
            _ => self.status().map(|status| status.code),
        }
    }

    /// Whether RBAC, a quota or admission forbids the request.
    pub fn is_forbidden(&self) -> bool {
        self.status_code() == Some(403)
    }

    /// Whether the server has no such kind, as when its CRD is not installed.
    pub fn is_kind_not_served(&self) -> bool {
        self.status().is_some_and(refusal::is_kind_not_served)
    }

    /// Whether the object's namespace does not exist.
    pub fn is_namespace_missing(&self) -> bool {
        self.status().is_some_and(refusal::is_namespace_missing)
    }

    /// Whether another owner controls the object.
    pub fn is_owned_by_another(&self) -> bool {
        matches!(self.root(), Self::OwnedByAnother { .. })
    }

    /// Whether the same call will fail again until you or the object change. Rights, kinds and
    /// namespaces that are missing may yet arrive, and what is taken may be freed, so those errors are
    /// not permanent.
    pub fn is_permanent(&self) -> bool {
        match self {
            Self::NotReplaced { source, .. } | Self::NotCarried { source, .. } => {
                source.is_permanent()
            }
            Self::GaveUp { .. }
            | Self::BackingOff { .. }
            | Self::Missing { .. }
            | Self::CleanUpFailed { .. } => false,
            Self::Request { .. } => self.status().is_some_and(refusal::is_permanent),
            Self::CannotGrow { is_temporary, .. } => !is_temporary,
            Self::Invalid { message, .. } => !refusal::is_held(message),
            Self::HeldByOldObject { message, .. } => !message.contains("exceeded quota"),
            Self::Misuse { .. }
            | Self::InvalidOwner { .. }
            | Self::Compare { .. }
            | Self::Json { .. }
            | Self::FieldManagerConflict { .. }
            | Self::Immutable { .. }
            | Self::WouldLoseData { .. }
            | Self::OwnedByAnother { .. }
            | Self::NotOurs { .. }
            | Self::OwnerTerminating { .. }
            | Self::TooLarge { .. }
            | Self::WouldStrandPods { .. }
            | Self::HoldsData { .. } => true,
        }
    }

    /// Whether nothing can be created in the object's namespace any more.
    pub(crate) fn is_namespace_going(&self) -> bool {
        let mut causes = self.status().into_iter().flat_map(refusal::causes);
        self.is_namespace_missing() || causes.any(|cause| cause.reason == "NamespaceTerminating")
    }

    /// Changes the verb in the error's text, for a call that was not an apply.
    pub(crate) fn during(mut self, doing: &'static str) -> Self {
        if let Self::Request { action, .. } = &mut self {
            *action = doing;
        }
        self
    }

    fn root(&self) -> &Self {
        match self {
            Self::NotReplaced { source, .. } | Self::NotCarried { source, .. } => source.root(),
            other => other,
        }
    }

    fn status(&self) -> Option<&Status> {
        let Self::Request { source, .. } = self.root() else { return None };
        if let kube::Error::Api(status) = &**source { Some(status) } else { None }
    }
}

/// The text of a client's error. For a refusal, kube's own would print the whole `Status`.
fn reason(error: &kube::Error) -> String {
    match error {
        kube::Error::Api(status) if refusal::is_kind_not_served(status) => {
            "the server does not serve this kind; is its CRD installed?".into()
        }
        kube::Error::Api(status) => format!("{} ({})", status.message, status.code),
        other => other.to_string(),
    }
}

impl super::Target {
    /// Refuses a missing name or namespace, and any that would turn the URL into another object's.
    pub(crate) fn check(&self) -> Result<(), Error> {
        let is_label = |text: &str| text.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-');
        if self.name.is_empty() {
            return Err(self.misuse("metadata.name is missing"));
        }
        if self.namespace().is_some_and(|namespace| namespace.is_empty() || !is_label(namespace)) {
            return Err(self.misuse("metadata.namespace is missing, or is no namespace's name"));
        }
        Ok(())
    }

    pub(crate) fn refusal_error(&self, status: &Status) -> Error {
        let object = self.to_string();
        if status.is_invalid() {
            let fields = refusal::causes(status).map(|cause| cause.field.clone());
            let mut fields: Vec<String> =
                fields.filter(|field| !refusal::is_whole_object(field)).collect();
            fields.dedup();
            let mut message = status.message.clone();
            if self.is_secret() && !fields.is_empty() {
                message = format!("{}: {message}", fields.join(", "));
            }
            return Error::Invalid { object, fields, message };
        }
        match refusal::conflicts(status) {
            conflicts if conflicts.is_empty() => {
                self.request_error(kube::Error::Api(status.clone().boxed()))
            }
            conflicts => Error::FieldManagerConflict { object, conflicts },
        }
    }

    /// The error that the server gives for a kind that it does not have.
    pub(crate) fn not_served(&self) -> Error {
        self.refusal_error(&Status::failure("", "NotFound").with_code(404))
    }

    pub(crate) fn misuse(&self, reason: &'static str) -> Error {
        Error::Misuse { object: self.to_string(), reason }
    }

    pub(crate) fn compare_error(&self, source: becalm_eq::Error) -> Error {
        Error::Compare { object: self.to_string(), source: Box::new(source) }
    }

    pub(crate) fn json_error(&self, error: &serde_json::Error) -> Error {
        let reason = if self.is_secret() { WITHHELD.into() } else { error.to_string() };
        Error::Json { object: self.to_string(), reason }
    }

    pub(crate) fn request_error(&self, source: kube::Error) -> Error {
        Error::Request { action: "apply", object: self.to_string(), source: Box::new(source) }
    }
}
