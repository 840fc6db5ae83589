//! What a set decides: whether its parent is current, where its children are, which of them go, and
//! what the parent's record has to say.

pub(crate) mod parent;
pub(crate) mod prune;
pub(crate) mod record;
pub(crate) mod survey;

use super::{Call, Done, State, Step, Write};
use crate::model::Skip;
use parent::Standing;

/// What has to happen just before a write for a parent. If the write may not be sent, this gives the end
/// of the call.
///
/// The parent is read after the child, and the write is bound to the child as it was read. So a pass for
/// an older copy cannot undo what a pass for a newer one has done.
pub(super) fn before_write(call: &Call, state: &State, write: &Write) -> Step<Option<Done>> {
    let set = call.options.set.as_ref();
    let runs_for = call.options.once.as_ref().and(call.options.owner.as_ref());
    let Some(parent) = set.map(|set| &set.parent).or(runs_for) else { return Ok(None) };
    let is_plain_create = matches!(write, Write::Create(_)) && call.options.once.is_none();
    if state.phase.has_applied()
        || (is_plain_create && set.is_some_and(|set| set.creates_unchecked))
    {
        return Ok(None);
    }
    let fresh = match parent::standing(&state.answers, parent)? {
        Standing::Current(fresh) => Some(fresh),
        Standing::Hidden if !set.is_some_and(|set| set.is_outdated) => None,
        Standing::Hidden | Standing::Changed => {
            let object = state.live.as_ref().map(|live| live.typed.clone());
            return Ok(Some(Done::Skipped { why: Skip::ParentChanged, object }));
        }
    };
    if let Some(set) = set {
        record::before_write(call, &state.answers, set, fresh, write)?;
    }
    Ok(None)
}
