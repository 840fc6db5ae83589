//! A write that was sent and not answered.

use becalm_eq::Diff;
use kube::core::ObjectMeta;
use serde_json::Value;

use crate::Cause;

pub(crate) struct Unconfirmed {
    pub(crate) write: Write,
    pub(crate) cause: Cause,
    /// The digest of the wish that it was sent for.
    pub(crate) digest: u64,
}

pub(crate) enum Write {
    Create,
    Apply { before: Value, metadata: ObjectMeta, predicted: Diff },
    Delete { metadata: ObjectMeta, fields: Vec<String> },
}
