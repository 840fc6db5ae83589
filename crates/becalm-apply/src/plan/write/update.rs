//! Brings an object that exists in line, in place if that can be done.

use becalm_eq::FieldPath;
use serde_json::{Value, json};

use super::{admission, refused, rehearsal, stamping};
use crate::{
    kinds::siblings,
    memory::Memory,
    plan::{
        Call, Done, Ending, Question, State, Step, Write,
        fields::{stale, takeover},
        fight,
        judge::{self, Need},
        nulls,
        ownership::{self, Relation},
        replace::{carried, growth},
        request::{Attempt, Recheck},
        state::{Live, QUICK_ATTEMPTS},
    },
};

pub(in crate::plan) fn decide(
    call: &Call,
    state: &State,
    memory: &Memory,
    live: &Live,
) -> Step<Done> {
    let relation = ownership::relation(call, live.metadata())?;
    carried::clean_up(call, state, live)?;
    let need = judge::need(call, state, memory, &*live.typed, &live.diff);
    if let Need::Nothing(agreement, recheck) = need {
        let kept = stale::kept(call, state, live)?;
        return Ok(live.done(Ending::Judged { agreement, recheck, kept }));
    }
    if let Some(ending) = fight::before_update(call, state, memory, live) {
        return Ok(live.done(ending));
    }
    call.check_before_writing()?;
    if relation != Relation::Stays {
        ownership::check_may_adopt(call, state, memory)?;
    }
    let mut attempt = Attempt { body: body(call, state, live)?, pinned: Vec::new() };
    growth::before_update(call, state, live, &mut attempt.body)?;
    let overruled = |recheck| {
        live.done(Ending::judged(judge::agreement(call, &*live.typed, &live.diff), recheck))
    };
    if let Need::Check = need {
        admission::pin_known(call, memory, live, &mut attempt);
        if !would_get_further(call, state, live, &attempt)? {
            return Ok(overruled(recheck(live, &attempt, Recheck::Later)));
        }
    }
    takeover::prepare(call, state, live, &relation, &attempt.body)?;
    if !state.phase.has_applied() {
        stale::reset(call, state, live, &attempt)?;
    }

    // The values of ignored paths come from the read, and so does the right to adopt.
    let rests_on_the_read = !call.options.ignored.is_empty() || relation != Relation::Stays;
    if state.attempts < QUICK_ATTEMPTS || rests_on_the_read {
        attempt.body["metadata"]["resourceVersion"] = json!(live.metadata().resource_version);
    }
    loop {
        let refusal = state.refusal(Write::Apply(attempt.clone()))?;
        if !state.phase.has_applied() {
            attempt = refused::next_attempt(call, state, memory, live, refusal, attempt)?;
        } else if !refusal.is_invalid() {
            return Ok(judge::unfinished(live));
        } else if nulls::has_any(call) && !rehearsal::was_asked(call, state) {
            rehearsal::ask(call, state, live, 0)?;
        } else {
            // Admission has changed an immutable field of what we have just written. Another apply is
            // then worth sending only to bind the stamp.
            let has_pinned = admission::pin_known(call, memory, live, &mut attempt);
            if !has_pinned || !stamping::is_due(call, live.metadata(), &live.diff) {
                return Ok(overruled(recheck(live, &attempt, Recheck::Soon)));
            }
        }
    }
}

fn body(call: &Call, state: &State, live: &Live) -> Step<Value> {
    let mut body = call.body(Some(&live.raw))?;
    siblings::keep_second_family(&call.target, &mut body, &live.raw);
    if let Some((paths, account)) = call.unmoved_account(|| live.raw.clone()) {
        // Admission may have chosen the account that the object has.
        let fresh = rehearsal::fresh(call, state, live, 0)?;
        if fresh.is_none_or(|fresh| paths[0].get(&fresh) != paths[0].get(&live.raw)) {
            for path in paths {
                path.set(&mut body, Some(account.clone()));
            }
        }
    }
    for path in call.unfilled(&live.raw) {
        path.set(&mut body, path.get(&call.desired).cloned());
    }
    if nulls::has_any(call) && rehearsal::was_asked(call, state) {
        let fresh = rehearsal::fresh(call, state, live, 0)?;
        nulls::drop_those_missing_in(fresh.as_ref().unwrap_or(&live.raw), &mut body);
    }
    for path in nulls::over_objects(call, &*live.typed, &body)
        .into_iter()
        .chain(call.outgrown(&*live.typed))
    {
        path.set(&mut body, None);
    }
    stamping::add(call, &mut body, live.metadata().uid.as_deref());
    // The uid keeps an apply from bringing a deleted object back unnoticed.
    body["metadata"]["uid"] = json!(live.metadata().uid);
    Ok(body)
}

/// When to check again. An immutable field stays as it is even if admission changes, so a
/// difference in one needs no check.
fn recheck(live: &Live, attempt: &Attempt, otherwise: Recheck) -> Recheck {
    let is_all_pinned = live.changed_paths().all(|path| attempt.pinned.contains(path));
    if is_all_pinned && live.diff.needs_apply() { Recheck::Never } else { otherwise }
}

/// Asks by dry run whether admission, or a feature gate, has stopped overruling the apply.
fn would_get_further(call: &Call, state: &State, live: &Live, attempt: &Attempt) -> Step<bool> {
    let dry_run =
        |round: u8| state.answer(Question::DryRunApply { body: attempt.body.clone(), round });
    let first = match dry_run(0)? {
        Ok(first) => first,
        // The real apply is refused alike, and the caller is told why.
        Err(status) => return Ok(status.is_invalid() && live.diff.needs_apply()),
    };
    if !live.diff.needs_apply() {
        let then = call.comparer.compare(&call.desired, first, call.manager());
        return Ok(
            then.is_ok_and(|then| then.closed_gates().len() < live.diff.closed_gates().len())
        );
    }
    let moved: Vec<&FieldPath> =
        live.changed_paths().filter(|path| path.get(first) != path.get(&live.raw)).collect();
    // A value that admission makes up anew each time is no progress.
    let is_steady = |second: &Value| moved.iter().any(|path| path.get(second) == path.get(first));
    Ok(!moved.is_empty() && dry_run(1)?.is_ok_and(is_steady))
}
