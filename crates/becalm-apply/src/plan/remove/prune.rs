//! Decides what a prune does with each child that its set no longer wants.

use kube::core::ObjectMeta;
use serde_json::Value;

use crate::{formats::membership, kinds::data, model::Target};

/// A child of a set, as a cache or a list has it.
pub(crate) struct Member {
    pub(crate) target: Target,
    pub(crate) metadata: ObjectMeta,
    pub(crate) object: Value,
}

pub(crate) enum Verdict {
    IsTerminating,
    Spare,
    /// The delete makes its own checks, against the server.
    Delete,
}

/// What can be told from the child alone. So a set that spares a child sends no request for it.
pub(crate) fn verdict(member: &Member, allows_data_loss: bool) -> Verdict {
    let Member { target, metadata, object } = member;
    let holds_data = data::is_data(target) || data::takes_claims_along(target, object);
    if metadata.deletion_timestamp.is_some() {
        Verdict::IsTerminating
    } else if membership::is_kept(metadata) || (holds_data && !allows_data_loss) {
        Verdict::Spare
    } else {
        Verdict::Delete
    }
}
