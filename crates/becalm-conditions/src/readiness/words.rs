//! What the words in condition types, reasons and phases usually mean.

use heck::ToSnakeCase;

use super::{Readiness, State, json::Condition};

/// These say that the thing as a whole works, or has done its job.
const GOALS: &[&str] = &[
    "available",
    "bound",
    "complete",
    "completed",
    "deployed",
    "done",
    "established",
    "finished",
    "green",
    "healthy",
    "ok",
    "online",
    "operational",
    "passed",
    "programmed",
    "ready",
    "succeed",
    "succeeded",
    "success",
    "successful",
];
/// These say that a controller has done its part, which may be all there is to do.
const STEPS: &[&str] = &[
    "accepted",
    "admitted",
    "applied",
    "configured",
    "installed",
    "provisioned",
    "reconciled",
    "refs",
    "released",
    "resolved",
    "synced",
    "synchronised",
    "synchronized",
    "uptodate",
    "valid",
];
/// As the whole of a phase, these say that the thing is at rest. In a condition's type they say less: an
/// autoscaler is well while it is not `Active`.
const AT_REST: &[&str] =
    &["active", "connected", "issued", "live", "normal", "stable", "steady", "verified"];
const TROUBLES: &[&str] = &[
    "aborted",
    "broken",
    "canceled",
    "cancelled",
    "crashed",
    "degraded",
    "denied",
    "error",
    "errored",
    "errors",
    "exceeded",
    "expired",
    "fail",
    "failed",
    "failing",
    "failure",
    "fatal",
    "invalid",
    "offline",
    "red",
    "rejected",
    "rollback",
    "stalled",
    "timeout",
    "unhealthy",
    "unreachable",
    "unsuccessful",
];
const PAUSES: &[&str] = &["hibernated", "hibernating", "paused", "stopped", "suspended"];
/// These say that work is under way, as most words that end in "ing" do.
const WORK: &[&str] =
    &["fallback", "missing", "progress", "queued", "unavailable", "unready", "update", "yellow"];
/// Words that end in "ing", and that are as often a steady state as they are work.
const STEADY: &[&str] = &["archiving", "monitoring", "running", "serving", "warning"];
const NEGATIONS: &[&str] = &["no", "non", "not", "without"];
/// A kind with one of these in its name runs to an end, and so is not done while it is running.
const TASKS: &[&str] = &[
    "action",
    "analysis",
    "backup",
    "build",
    "chaos",
    "check",
    "clone",
    "execution",
    "experiment",
    "export",
    "import",
    "job",
    "migration",
    "operation",
    "ops",
    "plan",
    "rebalance",
    "request",
    "restore",
    "rollout",
    "run",
    "scan",
    "snapshot",
    "task",
    "test",
    "update",
    "upgrade",
    "workflow",
];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Sense {
    Goal,
    Step,
    Work,
    Pause,
    Trouble,
}

/// Splits `CatalogSourcesUnhealthy`, `IN_PROGRESS` or `In progress` into lower-case words.
pub(super) fn split(text: &str) -> Vec<String> {
    // Digits separate words here, where heck would keep them.
    let letters = text.chars().take(256).map(|it| if it.is_ascii_alphabetic() { it } else { ' ' });
    let snake = letters.collect::<String>().to_snake_case();
    let mut words: Vec<String> = snake.split_terminator('_').map(Into::into).collect();
    if let Some(index) = words.windows(3).position(|it| it == ["up", "to", "date"]) {
        words.splice(index..index + 3, ["uptodate".into()]);
    }
    words
}

pub(super) fn sense(word: &str) -> Option<Sense> {
    let lists = [
        (GOALS, Sense::Goal),
        (STEPS, Sense::Step),
        (TROUBLES, Sense::Trouble),
        (PAUSES, Sense::Pause),
        (WORK, Sense::Work),
    ];
    let listed = lists.into_iter().find(|(words, _)| words.contains(&word)).map(|(_, sense)| sense);
    listed.or((word.ends_with("ing") && !STEADY.contains(&word)).then_some(Sense::Work))
}

fn has_any(words: &[String], list: &[&str]) -> bool {
    words.iter().any(|word| list.contains(&word.as_str()))
}

/// Whether a word of the text has this sense, and none negates it.
pub(super) fn mentions(text: &str, wanted: Sense) -> bool {
    let words = split(text);
    !has_any(&words, NEGATIONS) && words.iter().any(|word| sense(word) == Some(wanted))
}

pub(super) fn is_a_task(kind: &str) -> bool {
    has_any(&split(kind), TASKS)
}

/// What a condition's type says when it is true, and whether it says it of the whole object.
pub(super) fn meaning_of_type(type_: &str) -> Option<(Sense, bool)> {
    let words = split(type_.rsplit('/').next()?);
    let first = words.first()?;
    let last = words.last()?;
    // A type such as `UpdateAvailable` says nothing about whether the object works.
    if last == "available" && has_any(&words, &["new", "update", "updates", "upgrade", "upgrades"])
    {
        return None;
    }
    // The last word says what is the case, as in `NodesReady`, or else the first, as in `InvalidSpec`
    // and `RollingOut`.
    let has_a_particle =
        words.len() == 2 && ["back", "down", "in", "out", "up"].contains(&last.as_str());
    let of_first =
        sense(first).filter(|it| *it == Sense::Trouble || (*it == Sense::Work && has_a_particle));
    let is_partial = has_any(&words, &["partially"]);
    let sense = match (sense(last).or(of_first)?, has_any(&words, NEGATIONS)) {
        (Sense::Goal | Sense::Step, is_negated) if is_negated || is_partial => Sense::Work,
        (sense, false) => sense,
        (_, true) => Sense::Step,
    };
    Some((sense, words.len() == 1))
}

/// The state that a condition suggests by its words alone, unless it suggests that all is well.
pub(super) fn objection_of(condition: Condition<'_>) -> Option<Readiness> {
    let state = match meaning_of_type(condition.type_())?.0 {
        Sense::Goal | Sense::Step => (!condition.is(true)).then_some(State::Progressing),
        Sense::Work => condition.is(true).then_some(State::Progressing),
        Sense::Pause => condition.is(true).then_some(State::Suspended),
        Sense::Trouble => condition.is(true).then_some(State::Failed),
    };
    state.map(|state| condition.tells(state))
}

/// What a phase says. It is `None` if no word of it is understood.
pub(super) fn state_of_phase(phase: &str) -> Option<State> {
    let words = split(phase);
    let has = |wanted: Sense| words.iter().any(|word| sense(word) == Some(wanted));
    Some(match () {
        () if has_any(&words, &["unknown"]) => State::Unknown,
        () if has_any(&words, NEGATIONS) => State::Progressing,
        () if has(Sense::Trouble) => State::Failed,
        () if has(Sense::Pause) => State::Suspended,
        () if has_any(&words, &["terminating", "deleting"]) => State::Terminating,
        () if has(Sense::Work) || has_any(&words, &["partially"]) => State::Progressing,
        () if has(Sense::Goal)
            || has(Sense::Step)
            || (words.len() == 1 && has_any(&words, AT_REST)) =>
        {
            State::Ready
        }
        () => return None,
    })
}

/// Whether a phase that is ready says so of the whole, and not only of a step.
pub(super) fn is_a_goal(phase: &str) -> bool {
    mentions(phase, Sense::Goal) || has_any(&split(phase), AT_REST)
}

/// Whether the reason of a true condition says that what has ended has failed.
pub(super) fn has_bad_end(reason: &str) -> bool {
    let words = split(reason);
    let is_trouble =
        |word: Option<&String>| word.is_some_and(|it| sense(it) == Some(Sense::Trouble));
    !has_any(&words, NEGATIONS)
        && (is_trouble(words.last()) || words.first().is_some_and(|it| it == "failed"))
}

/// Whether a phase, such as `Created`, only says that a controller has seen the object. It then
/// fits a ready object as well as one that is not.
pub(super) fn is_neutral(words: &[String]) -> bool {
    words.len() <= 2
        && has_any(words, &["created", "enabled", "idle", "initialized", "started", "updated"])
}
