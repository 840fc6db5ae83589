//! Creates an object that is missing.

use serde_json::json;

use super::stamping;
use crate::{
    kinds,
    memory::Memory,
    plan::{
        Call, Done, Goal, Question, State, Step, Write, fail, fight, nulls, ownership,
        replace::{carried, growth},
    },
};

/// An apply creates a missing object whatever version it names. So with one that no object has, it
/// can only create.
const NO_SUCH_VERSION: &str = "1";

/// Whether the create may be tried before any read. It is tried once at most, and only on a built-in kind,
/// since an aggregated server may ignore the version and overwrite someone else's object.
pub(in crate::plan) fn needs_no_read(call: &Call, memory: &Memory) -> bool {
    call.options.set.as_ref().is_some_and(|set| set.is_likely_absent)
        && matches!(call.goal, Goal::Apply)
        && call.options.once.is_none()
        && kinds::is_built_in(&call.target)
        && memory.is_blank()
}

/// Sends the create. This never returns a result: once the object exists, the plan starts again as
/// for any other.
pub(in crate::plan) fn decide(call: &Call, state: &State, memory: &Memory) -> Step<Done> {
    ownership::check_may_create(call)?;
    call.check_before_writing()?;
    fight::before_create(call, state, memory)?;
    // A comparison names the path of a wrong type, where the server would only answer 500.
    let against_nothing = call.comparer.compare(&call.desired, &json!({}), call.manager());
    drop(against_nothing.map_err(|error| call.target.compare_error(error))?);
    let mut body = match carried::read(call, state)? {
        Some(old) => carried::replacement(call, &old)?,
        None => call.body(None)?,
    };
    growth::before_create(call, state, &mut body)?;
    stamping::add(call, &mut body, None);
    let create = |mut body: serde_json::Value| {
        body["metadata"]["resourceVersion"] = json!(NO_SUCH_VERSION);
        state.refusal(Write::Create(body))
    };

    let mut refusal = create(body.clone())?;
    if refusal.is_invalid() && nulls::has_any(call) {
        match state.answer(Question::DryRunCreate(body.clone()))? {
            Ok(stored) => nulls::drop_those_missing_in(stored, &mut body),
            Err(status) => return fail(call.target.refusal_error(status)),
        }
        refusal = create(body)?;
    }
    fail(call.target.refusal_error(refusal))
}
