use std::fmt;

/// Which input an [`Error`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Side {
    /// The object that you want.
    Desired,
    /// The object in the cluster.
    Live,
    /// A CustomResourceDefinition.
    Crd,
    /// An OpenAPI document.
    OpenApi,
}

impl fmt::Display for Side {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Desired => "the desired object",
            Self::Live => "the live object",
            Self::Crd => "the CRD",
            Self::OpenApi => "the OpenAPI document",
        })
    }
}

/// Input that cannot be compared. No variant holds the value of a field other than a name or a key.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The two sides are not the same object.
    #[error("{path} is {desired:?} in the desired object but {live:?} in the live one")]
    #[non_exhaustive]
    DifferentObjects {
        /// `kind`, or the name, namespace or uid in `metadata`.
        path: &'static str,
        /// Its value in desired.
        desired: String,
        /// Its value in live.
        live: String,
    },
    /// Read the live object in the version that you write.
    #[error("apiVersion is {desired:?} in the desired object but {live:?} in the live one")]
    #[non_exhaustive]
    DifferentVersions {
        /// The desired `apiVersion`.
        desired: String,
        /// The live `apiVersion`.
        live: String,
    },
    /// Neither side says what kind of object it is.
    #[error("neither object has {path}")]
    #[non_exhaustive]
    MissingType {
        /// `apiVersion` or `kind`.
        path: &'static str,
    },
    /// Two items of a desired list have the same key. The server refuses to apply that.
    #[error("{path} in the desired object has more than one item {key}")]
    #[non_exhaustive]
    DuplicateKey {
        /// The list.
        path: String,
        /// The key, such as `[name=MODE]`.
        key: String,
    },
    /// An item of a desired list has none of its key fields.
    #[error("{path} in the desired object has none of its list's key fields")]
    #[non_exhaustive]
    MissingKey {
        /// The item.
        path: String,
    },
    /// A resource quantity cannot be read.
    #[error("{path} in {side} is not a quantity: {reason}")]
    #[non_exhaustive]
    BadQuantity {
        /// The input.
        side: Side,
        /// The field.
        path: String,
        /// What is wrong.
        reason: &'static str,
    },
    /// A time or base64 text cannot be read, or a field may not be set.
    #[error("{path} in {side} is not valid: {reason}")]
    #[non_exhaustive]
    BadValue {
        /// The input.
        side: Side,
        /// The field.
        path: String,
        /// What is wrong.
        reason: &'static str,
    },
    /// A value has another type than the schema's.
    #[error("{} in {side} must be {expected}, not {found}", or_top(path))]
    #[non_exhaustive]
    WrongType {
        /// The input.
        side: Side,
        /// The field; empty for the whole object.
        path: String,
        /// The schema's type.
        expected: &'static str,
        /// The value's type.
        found: &'static str,
    },
    /// The live object's managedFields are not as a server writes them.
    #[error("{path} in the live object {reason}")]
    #[non_exhaustive]
    MalformedManagedFields {
        /// The place.
        path: String,
        /// What is wrong.
        reason: &'static str,
    },
    /// An input nests too deeply.
    #[error("{side} nests deeper than {limit} levels, at {path:.200}")]
    #[non_exhaustive]
    TooDeep {
        /// The input.
        side: Side,
        /// Where the limit was passed.
        path: String,
        /// The most levels.
        limit: usize,
    },
    /// An input, or what a CRD's defaults make of it, is too large.
    #[error("{side} is larger than {limit} bytes, at {:.200}", or_top(path))]
    #[non_exhaustive]
    TooLarge {
        /// The input.
        side: Side,
        /// Where the limit was passed.
        path: String,
        /// The most bytes.
        limit: usize,
    },
    /// An input's `Serialize` failed, or gave something that is not JSON.
    #[error("cannot serialise {} in {side}: {message}", or_top(path))]
    #[non_exhaustive]
    Serialize {
        /// The input.
        side: Side,
        /// The field.
        path: String,
        /// The serializer's message.
        message: String,
    },
    /// A CRD is not one that a server would accept.
    #[error("{path} in the CRD {name:?} {reason}")]
    #[non_exhaustive]
    InvalidCrd {
        /// The CRD's name.
        name: String,
        /// The place.
        path: String,
        /// What is wrong.
        reason: &'static str,
    },
    /// A document is not one of a server's OpenAPI v3 documents.
    #[error("cannot use the OpenAPI document: {reason}")]
    #[non_exhaustive]
    InvalidOpenApi {
        /// What is wrong.
        reason: &'static str,
    },
    /// A text is not a version of Kubernetes.
    #[error("{version:?} is not a Kubernetes version such as v1.34.3")]
    #[non_exhaustive]
    InvalidVersion {
        /// The text as given.
        version: String,
    },
    /// A path to ignore cannot be parsed.
    #[error("cannot parse the path {path:?}: {reason}")]
    #[non_exhaustive]
    InvalidPath {
        /// The path as given.
        path: String,
        /// What is wrong.
        reason: &'static str,
    },
    /// A path to ignore can never match.
    #[error("a {kind} has no path {path:?}: {reason}")]
    #[non_exhaustive]
    UnknownPath {
        /// The path as given.
        path: String,
        /// The kind that was compared.
        kind: String,
        /// Where the path leaves the schema.
        reason: String,
    },
}

fn or_top(path: &str) -> &str {
    if path.is_empty() { "the top level" } else { path }
}
