/// Why an object could not be made to match. For a Secret, text that may quote it is withheld.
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
    #[error("cannot compare {object}")]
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
    /// Recreating this kind needs [`Recreate::allow_data_loss`](crate::Recreate::allow_data_loss).
    #[error(
        "cannot change {} of {object}: immutable, and recreating this kind loses data",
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
    #[error("cannot apply {object}")]
    #[non_exhaustive]
    Request {
        /// The object.
        object: String,
        /// The client's error.
        source: Box<kube::Error>,
    },
}

pub(crate) const WITHHELD: &str = "the message is withheld, since it may quote the Secret";

impl crate::Target {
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
        Error::Request { object: self.to_string(), source: Box::new(source) }
    }
}
