//! Copies an error, so that both the caller of an apply and the summary of its pass can have it.

use super::Error;

/// kube's errors cannot be cloned. A refusal is copied whole, and any other as its text.
fn copy_of(error: &kube::Error) -> kube::Error {
    match error {
        kube::Error::Api(status) => kube::Error::Api(status.clone()),
        kube::Error::Service(source) => kube::Error::Service(source.to_string().into()),
        other => kube::Error::Service(other.to_string().into()),
    }
}

impl Error {
    pub(crate) fn copy(&self) -> Self {
        match self {
            Self::Misuse { object, reason } => Self::Misuse { object: object.clone(), reason },
            Self::InvalidOwner { object, owner, reason } => {
                Self::InvalidOwner { object: object.clone(), owner: owner.clone(), reason }
            }
            Self::Compare { object, source } => {
                Self::Compare { object: object.clone(), source: source.clone() }
            }
            Self::Json { object, reason } => {
                Self::Json { object: object.clone(), reason: reason.clone() }
            }
            Self::FieldManagerConflict { object, conflicts } => {
                Self::FieldManagerConflict { object: object.clone(), conflicts: conflicts.clone() }
            }
            Self::Invalid { object, fields, message } => Self::Invalid {
                object: object.clone(),
                fields: fields.clone(),
                message: message.clone(),
            },
            Self::Immutable { object, fields } => {
                Self::Immutable { object: object.clone(), fields: fields.clone() }
            }
            Self::WouldLoseData { object, fields } => {
                Self::WouldLoseData { object: object.clone(), fields: fields.clone() }
            }
            Self::HeldByOldObject { object, fields, message } => Self::HeldByOldObject {
                object: object.clone(),
                fields: fields.clone(),
                message: message.clone(),
            },
            Self::GaveUp { object, attempts } => {
                Self::GaveUp { object: object.clone(), attempts: *attempts }
            }
            Self::Request { action, object, source } => {
                Self::Request { action, object: object.clone(), source: Box::new(copy_of(source)) }
            }
            Self::OwnedByAnother { object, controller } => {
                Self::OwnedByAnother { object: object.clone(), controller: controller.clone() }
            }
            Self::NotOurs { object, reason } => Self::NotOurs { object: object.clone(), reason },
            Self::OwnerTerminating { object, owner } => {
                Self::OwnerTerminating { object: object.clone(), owner: owner.clone() }
            }
            Self::TooLarge { object, bytes, limit } => {
                Self::TooLarge { object: object.clone(), bytes: *bytes, limit: *limit }
            }
            Self::NotCarried { object, source } => {
                Self::NotCarried { object: object.clone(), source: Box::new(source.copy()) }
            }
            Self::HoldsData { object } => Self::HoldsData { object: object.clone() },
            Self::CannotGrow { object, reason, is_temporary } => Self::CannotGrow {
                object: object.clone(),
                reason: reason.clone(),
                is_temporary: *is_temporary,
            },
            Self::BackingOff { object, wait } => {
                Self::BackingOff { object: object.clone(), wait: *wait }
            }
            Self::WouldStrandPods { object, fields } => {
                Self::WouldStrandPods { object: object.clone(), fields: fields.clone() }
            }
            Self::Missing { object } => Self::Missing { object: object.clone() },
            Self::CleanUpFailed { object } => Self::CleanUpFailed { object: object.clone() },
            Self::NotReplaced { object, source } => {
                Self::NotReplaced { object: object.clone(), source: Box::new(source.copy()) }
            }
        }
    }
}
