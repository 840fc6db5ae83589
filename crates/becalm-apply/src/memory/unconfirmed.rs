//! A write that was sent and not answered.

use becalm_eq::Diff;
use kube::core::ObjectMeta;
use serde_json::Value;

use crate::model::{Cause, Target};

pub(crate) struct Unconfirmed {
    pub(crate) write: Sent,
    pub(crate) cause: Cause,
    /// The digest of the desired value that the write was sent for.
    pub(crate) digest: u64,
}

/// What a later read needs in order to tell whether the write landed.
pub(crate) enum Sent {
    Create,
    Update {
        before: Value,
        metadata: ObjectMeta,
        predicted: Diff,
    },
    /// A delete for immutable `fields` is half of a recreate.
    Delete {
        metadata: ObjectMeta,
        fields: Vec<String>,
    },
    Growth {
        claim: Target,
        before: Value,
        size: Value,
    },
}
