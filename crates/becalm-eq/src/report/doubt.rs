//! The reasons why a comparison cannot tell.

use std::{fmt, sync::OnceLock};

use crate::fieldpath::FieldPath;

/// A reason why the answer may be incomplete.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Doubt {
    /// The live object has no managedFields, so what an apply would remove cannot be seen.
    NoManagedFields,
    /// The kind has no schema here, and managedFields does not reveal enough about this path.
    #[non_exhaustive]
    NoSchema {
        /// The field.
        path: String,
    },
    /// The schema lacks this field. The server is newer than the schema, or will refuse it.
    #[non_exhaustive]
    UnknownField {
        /// The field.
        path: String,
    },
    /// Fields are owned under another API version, which only the server can convert.
    #[non_exhaustive]
    OtherVersion {
        /// That version.
        api_version: String,
    },
    /// The server stores this field only if a feature gate is on, and it is not known to be.
    #[non_exhaustive]
    FeatureGate {
        /// The field's name.
        field: String,
    },
    /// Only live has this field, and admission may have added it from another object.
    #[non_exhaustive]
    Admission {
        /// The field.
        path: String,
    },
    /// The server picks this Service's second address. Under `PreferDualStack`, it gets a second IP
    /// family only if the cluster [has one](crate::Kubernetes::dual_stack).
    DualStack,
}

impl fmt::Display for Doubt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoManagedFields => f.write_str("the live object has no managedFields"),
            Self::NoSchema { path } => write!(f, "{path} depends on a schema that is not known"),
            Self::UnknownField { path } => write!(f, "{path} is not in the schema"),
            Self::OtherVersion { api_version } => write!(f, "fields are owned under {api_version}"),
            Self::Admission { path } => write!(f, "{path} may have been added by admission"),
            Self::DualStack => {
                f.write_str("the address of a second IP family depends on the cluster")
            }
            Self::FeatureGate { field } => write!(f, "{field} depends on a feature gate"),
        }
    }
}

/// A doubt as the engine finds it. A path stays a [`FieldPath`], which shares its parents with others.
#[derive(Clone, PartialEq)]
pub(crate) enum Reason {
    NoSchema(FieldPath),
    UnknownField(FieldPath),
    Other(Doubt),
}

/// The doubts of one comparison. They are spelled out on request, since the text of each path
/// repeats the keys above it, and could be far larger than the input.
#[derive(Clone, Default)]
pub(crate) struct Doubts {
    reasons: Vec<Reason>,
    spelled: OnceLock<Box<[Doubt]>>,
}

impl Doubts {
    pub(crate) fn push(&mut self, doubt: Doubt) {
        self.extend([Reason::Other(doubt)]);
    }

    pub(crate) fn extend(&mut self, reasons: impl IntoIterator<Item = Reason>) {
        self.spelled.take();
        self.reasons.extend(reasons);
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.reasons.is_empty()
    }

    /// The paths for which there is no schema.
    pub(crate) fn paths(&self) -> impl Iterator<Item = &FieldPath> {
        self.reasons.iter().filter_map(|reason| match reason {
            Reason::NoSchema(path) | Reason::UnknownField(path) => Some(path),
            Reason::Other(_) => None,
        })
    }

    pub(crate) fn as_slice(&self) -> &[Doubt] {
        let spell = |reason: &Reason| match reason {
            Reason::NoSchema(path) => Doubt::NoSchema { path: path.to_string() },
            Reason::UnknownField(path) => Doubt::UnknownField { path: path.to_string() },
            Reason::Other(doubt) => doubt.clone(),
        };
        self.spelled.get_or_init(|| self.reasons.iter().map(spell).collect())
    }
}

impl PartialEq for Doubts {
    fn eq(&self, other: &Self) -> bool {
        self.reasons == other.reasons
    }
}

impl fmt::Debug for Doubts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_slice().fmt(f)
    }
}
