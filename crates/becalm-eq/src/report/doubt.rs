//! The reasons why a comparison cannot tell.

use std::fmt;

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
    /// On a dual-stack cluster, this Service would also gain a second IP family and address.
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
                f.write_str("spec.ipFamilies and spec.clusterIPs may each gain an item")
            }
            Self::FeatureGate { field } => write!(f, "{field} depends on a feature gate"),
        }
    }
}
