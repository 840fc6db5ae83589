//! Brings an object that exists in line, in place if that can be done.

use becalm_eq::FieldPath;
use serde_json::{Value, json};

use crate::{
    kinds::siblings,
    memory::Memory,
    plan::{
        Facts, Wish,
        facts::{Live, QUICK_ATTEMPTS},
        fields::takeover,
        judge,
        judge::Need,
        ownership,
        ownership::Relation,
        replace::carried,
        steps::{Attempt, Done, Ending, Question, Recheck, Step},
        write::{admission, refused, stamping},
    },
};

pub(crate) fn decide(wish: &Wish, facts: &Facts, memory: &Memory, live: &Live) -> Step<Done> {
    let relation = ownership::relation(wish, live.metadata())?;
    carried::clean_up(wish, facts, live)?;
    let need = judge::need(wish, facts, memory, &*live.typed, &live.diff);
    if let Need::Nothing(ending) = need {
        return Ok(live.done(ending));
    }
    wish.check_before_writing()?;
    if relation != Relation::Stays {
        ownership::check_may_adopt(wish, facts, memory)?;
    }
    let mut body = wish.body(Some(&live.raw))?;
    siblings::keep_second_family(&wish.target, &mut body, &live.raw);
    for path in wish.unfilled(&live.raw) {
        path.set(&mut body, path.get(&wish.desired).cloned());
    }
    stamping::add(wish, &mut body, live.metadata().uid.as_deref());
    // The uid keeps an apply from bringing a deleted object back unnoticed.
    body["metadata"]["uid"] = json!(live.metadata().uid);
    let mut attempt = Attempt { body, pinned: Vec::new() };
    if let Need::Check = need
        && let Some(recheck) = check(wish, facts, memory, live, &mut attempt)?
    {
        return Ok(
            live.done(Ending::Stands(judge::standing(wish, &*live.typed, &live.diff), recheck))
        );
    }
    takeover::prepare(wish, facts, live, &relation, &attempt.body)?;

    // The values of ignored paths come from the read, and so does the right to adopt.
    let rests_on_the_read = !wish.options.ignored.is_empty() || relation != Relation::Stays;
    if facts.attempts < QUICK_ATTEMPTS || rests_on_the_read {
        attempt.body["metadata"]["resourceVersion"] = json!(live.metadata().resource_version);
    }
    loop {
        let status = facts.apply(&attempt.body, &attempt.pinned)?;
        if facts.applies == 0 {
            refused::remedy(wish, facts, memory, live, status, &mut attempt)?;
            continue;
        }
        // Admission has changed an immutable field of what we have just written.
        if !status.is_invalid() {
            return Ok(judge::unfinished(live));
        }
        let standing = judge::standing(wish, &*live.typed, &live.diff);
        if admission::pin_known(wish, memory, live, &mut attempt)
            && stamping::is_due(wish, live.metadata(), &live.diff)
        {
            continue;
        }
        return Ok(
            live.done(Ending::Stands(standing, recheck(live, &attempt.pinned, Recheck::Soon)))
        );
    }
}

/// An immutable field stays as it is whatever becomes of admission, so it needs no checking.
fn recheck(live: &Live, pinned: &[FieldPath], otherwise: Recheck) -> Recheck {
    let mut paths = live.diff.changes().iter().map(|change| change.field_path());
    if paths.all(|path| pinned.contains(path)) { Recheck::Never } else { otherwise }
}

/// Asks by dry run whether an apply would get further now. If not, it says when to ask again.
fn check(
    wish: &Wish,
    facts: &Facts,
    memory: &Memory,
    live: &Live,
    attempt: &mut Attempt,
) -> Step<Option<Recheck>> {
    admission::pin_known(wish, memory, live, attempt);
    let unchanged = Some(recheck(live, &attempt.pinned, Recheck::Later));
    let try_apply = |round: u8| facts.ask(Question::TryApply { body: attempt.body.clone(), round });
    if !live.diff.needs_apply() {
        let closed_gates = |would_be: &Value| {
            Some(
                wish.comparer
                    .compare(&wish.desired, would_be, &wish.manager)
                    .ok()?
                    .closed_gates()
                    .len(),
            )
        };
        let has_opened = try_apply(0)?
            .ok()
            .and_then(closed_gates)
            .is_some_and(|count| count < live.diff.closed_gates().len());
        return Ok((!has_opened).then_some(Recheck::Later));
    }
    let first = match try_apply(0)? {
        Ok(first) => first,
        // The real apply is refused alike, and the caller is told why.
        Err(status) if status.is_invalid() => return Ok(None),
        Err(_) => return Ok(unchanged),
    };
    let paths = live.diff.changes().iter().map(|change| change.field_path());
    let moved: Vec<&FieldPath> =
        paths.filter(|path| path.get(first) != path.get(&live.raw)).collect();
    if moved.is_empty() {
        return Ok(unchanged);
    }
    // A value that admission makes up anew each time is no progress.
    let is_steady = |second: &Value| moved.iter().any(|path| path.get(second) == path.get(first));
    Ok(if try_apply(1)?.is_ok_and(is_steady) { None } else { unchanged })
}
