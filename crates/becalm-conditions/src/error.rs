/// A condition that the server would refuse, or a CRD that cannot be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A type is written like a label key.
    #[error(
        "{type_:?} is not a condition type: it must be up to 63 letters, digits, '-', '_' or \
         '.', start and end with a letter or digit, and may follow a DNS name and '/'"
    )]
    #[non_exhaustive]
    InvalidType {
        /// The type as given, cut if it is far too long.
        type_: String,
    },
    /// A reason is one word, such as `SyncError`.
    #[error(
        "{reason:?} is not a reason for the condition {type_}: it must be up to 1024 letters, \
         digits, '_', ',' or ':', start with a letter, and not end with ',' or ':'"
    )]
    #[non_exhaustive]
    InvalidReason {
        /// The condition's type.
        type_: String,
        /// The reason as given, cut if it is far too long.
        reason: String,
    },
    /// What was given to [`Judge::crd`](crate::Judge::crd) is no CustomResourceDefinition.
    #[error("the CRD {name:?} lacks spec.group, spec.names.kind or spec.versions")]
    #[non_exhaustive]
    InvalidCrd {
        /// Its name, if it has one.
        name: String,
    },
}
