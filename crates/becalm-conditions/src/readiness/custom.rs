//! Custom resources that follow no published convention, by the words in their status. No rule here knows
//! any one vendor's kind.

use serde_json::Value;

use super::{
    Readiness, State,
    json::{Condition, items, lags, number, text_of},
    kinds::Hints,
    parts, progressing, ready, suspended, unknown, unseen,
    words::{self, Sense},
};

/// What one part of a status says. Of several, the first in this order decides.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Stale,
    Trouble,
    Pause,
    Work,
    /// A goal is not met, for a reason that sounds like trouble. Work that is under way may cure that.
    Setback,
    Unmet,
    Doubt,
    Goal,
    /// A part is ready, or a step is done.
    Step,
}

type Sign = (Rank, Readiness);

pub(super) fn judge(object: &Value, hints: &Hints) -> Readiness {
    let status = &object["status"];
    if status.as_object().is_none_or(|members| members.is_empty()) && !status.is_string() {
        return unknown("NoStatus", "it has no status yet, or its kind never has one");
    }
    let conditions = conditions(object);
    let of_conditions = conditions.iter().filter_map(|it| of_condition(object, *it, hints));
    let unanswered = hints.conditions.iter().filter(|type_| {
        is_a_goal(type_, hints) && !conditions.iter().any(|it| it.type_() == *type_)
    });
    let unanswered = unanswered.map(|it| {
        (Rank::Unmet, progressing("NotYetReported", format!("it has no condition {it} yet")))
    });
    let signs = of_conditions
        .chain(unanswered)
        .chain(of_phases(object, hints))
        .chain(parts::unfinished(status).map(|it| (Rank::Unmet, it)))
        .chain(of_flags(object))
        .chain(of_counts(object));
    match signs.min_by_key(|(rank, _)| *rank) {
        // If only single steps are known to be done, a condition that is not understood may be the
        // one that matters.
        Some((Rank::Step, _))
            if conditions
                .iter()
                .any(|it| !it.is(true) && words::meaning_of_type(it.type_()).is_none()) =>
        {
            unknown(
                "NoClearSign",
                "some of its conditions are not true, and none says that it is ready",
            )
        }
        Some((_, readiness)) => readiness,
        None => unknown("NoClearSign", "its status has no condition or phase that is understood"),
    }
}

/// The conditions that count towards readiness.
fn conditions(object: &Value) -> Vec<Condition<'_>> {
    let status = &object["status"];
    // Some kinds have conditions for each object that uses them, or keep their own one level down
    // in the status.
    let members = status.as_object().into_iter().flatten();
    let members =
        members.filter(|(name, _)| !parts::is_about_the_past(name) && *name != "deprecated");
    let nested =
        members.flat_map(|(_, it)| items(it).chain([it])).flat_map(|it| items(&it["conditions"]));
    let by_name = status["conditions"].as_object().into_iter().flat_map(|it| it.values());
    let mut all: Vec<_> =
        items(&status["conditions"]).chain(by_name).chain(nested).map(Condition).collect();

    let ready = Condition::of(object, "Ready");
    if ready.is(true) {
        all.retain(|it| it.type_() == "Ready" || !it.is_advisory());
    }
    // A step that was done for an earlier generation need not be done again for this one.
    if ready.is(true) && number(&ready.0["observedGeneration"]).is_some() && !lags(object, ready.0)
    {
        let is_a_step = |it: &Condition<'_>| {
            matches!(words::meaning_of_type(it.type_()), Some((Sense::Goal | Sense::Step, _)))
        };
        all.retain(|it| !lags(object, it.0) || (is_a_step(it) && !it.is(true)));
    }
    all
}

/// A condition that the CRD shows in a column is a goal, unless its words say otherwise.
fn meaning(type_: &str, hints: &Hints) -> Option<(Sense, bool)> {
    let is_the_only_column = hints.conditions == [type_];
    words::meaning_of_type(type_).or(is_the_only_column.then_some((Sense::Goal, true)))
}

fn is_a_goal(type_: &str, hints: &Hints) -> bool {
    matches!(meaning(type_, hints), Some((Sense::Goal | Sense::Step, _)))
}

fn of_condition(object: &Value, condition: Condition<'_>, hints: &Hints) -> Option<Sign> {
    let (sense, is_of_the_whole) = meaning(condition.type_(), hints)?;
    let sign = |rank, state| Some((rank, condition.tells(state)));
    let is_goal = matches!(sense, Sense::Goal | Sense::Step);
    if lags(object, condition.0) && (is_goal || condition.is(true)) {
        return Some((Rank::Stale, unseen(object)));
    }
    let has_reason = |sense| words::mentions(condition.reason(), sense);
    match sense {
        // A true condition such as `Completed` may have a reason that tells of a failure.
        _ if is_goal && condition.is(true) && words::has_bad_end(condition.reason()) => {
            sign(Rank::Setback, State::Failed)
        }
        Sense::Goal if condition.is(true) && is_of_the_whole => sign(Rank::Goal, State::Ready),
        _ if is_goal && condition.is(true) => sign(Rank::Step, State::Ready),
        _ if is_goal && condition.is(false) && has_reason(Sense::Trouble) => {
            sign(Rank::Setback, State::Failed)
        }
        _ if is_goal => sign(Rank::Unmet, State::Progressing),
        // A Deployment keeps Progressing true once it is done, and so do those that copy it.
        Sense::Work if condition.type_() == "Progressing" && has_reason(Sense::Goal) => None,
        Sense::Work if condition.is(true) => sign(Rank::Work, State::Progressing),
        Sense::Work if condition.type_() == "Progressing" && has_reason(Sense::Trouble) => {
            sign(Rank::Trouble, State::Failed)
        }
        Sense::Pause if condition.is(true) => sign(Rank::Pause, State::Suspended),
        Sense::Trouble if condition.is(true) => sign(Rank::Trouble, State::Failed),
        Sense::Trouble if !condition.is(false) => sign(Rank::Doubt, State::Unknown),
        _ => None,
    }
}

fn of_phases(object: &Value, hints: &Hints) -> Vec<Sign> {
    let mut phases = parts::own_phases(object);
    let shown = hints
        .phases
        .iter()
        .map(|pointer| (pointer.rsplit('/').next().unwrap_or_default(), object.pointer(pointer)));
    let mut signs = Vec::new();
    for (field, value) in shown {
        match value {
            Some(Value::String(phase)) => phases.push((field, phase)),
            Some(Value::Bool(is_ready)) if field.to_lowercase().contains("ready") => {
                signs.push(of_flag(field, *is_ready))
            }
            _ => {}
        }
    }
    signs.extend(phases.into_iter().filter_map(|(field, phase)| of_phase(object, field, phase)));
    signs
}

fn of_phase(object: &Value, field: &str, phase: &str) -> Option<Sign> {
    let words = words::split(phase);
    let (rank, state) = match words::state_of_phase(phase) {
        Some(State::Failed) => (Rank::Trouble, State::Failed),
        Some(state @ (State::Suspended | State::Terminating)) => (Rank::Pause, state),
        Some(State::Progressing) if words::mentions(phase, Sense::Work) => {
            (Rank::Work, State::Progressing)
        }
        Some(State::Progressing) => (Rank::Unmet, State::Progressing),
        Some(State::Ready) if words::is_a_goal(phase) => (Rank::Goal, State::Ready),
        Some(State::Ready) => (Rank::Step, State::Ready),
        // `Running` means ready for a database, and not yet done for a backup.
        None if words.last().is_some_and(|it| it == "running") => {
            let has_a_spec = object["spec"].as_object().is_some_and(|it| !it.is_empty());
            let says_more =
                has_a_spec || object["status"].as_object().is_some_and(|it| it.len() > 1);
            match words::is_a_task(text_of(&object["kind"])) || parts::has_begun_a_task(object) {
                true => (Rank::Doubt, State::Unknown),
                false => says_more.then_some((Rank::Step, State::Ready))?,
            }
        }
        None if words.is_empty() || words::is_neutral(&words) => return None,
        Some(State::Unknown) | None => (Rank::Doubt, State::Unknown),
    };
    Some((rank, Readiness::new(state, phase, format!("its {field} is {phase}"))))
}

fn of_flag(field: &str, holds: bool) -> Sign {
    match holds {
        true => (Rank::Goal, ready("Ready", format!("its status says that it is {field}"))),
        false => (
            Rank::Unmet,
            progressing("NotReady", format!("its status says that it is not {field}")),
        ),
    }
}

fn of_flags(object: &Value) -> impl Iterator<Item = Sign> {
    let is_paused =
        ["pause", "paused", "suspend", "suspended"].iter().any(|flag| object["spec"][flag] == true);
    let flags = [
        ("ready", "ready"),
        ("readyToUse", "ready"),
        ("healthy", "healthy"),
        ("available", "available"),
    ];
    let by_status = flags
        .into_iter()
        .filter_map(|(flag, word)| Some(of_flag(word, object["status"][flag].as_bool()?)));
    by_status.chain(is_paused.then(|| (Rank::Pause, suspended("Paused", "its spec pauses it"))))
}

fn of_counts(object: &Value) -> Option<Sign> {
    let status = &object["status"];
    let unmet = |message: String| (Rank::Unmet, progressing("WaitingForReplicas", message));
    if let Some(count) = number(&status["unavailableReplicas"]).filter(|count| *count > 0) {
        return Some(unmet(format!("{count} replicas are unavailable")));
    }
    let wanted = number(&object["spec"]["replicas"]).max(number(&status["replicas"]))?;
    let count = |what: &str| number(&status[format!("{what}Replicas")]);
    let short = ["updated", "upToDate", "ready", "available"].into_iter().find_map(|what| {
        count(what)
            .filter(|count| *count < wanted)
            .map(|count| unmet(format!("{count} of {wanted} replicas are {what}")))
    });
    // Only a count of updated replicas shows that the ready ones have the present spec.
    let are_all_there =
        wanted > 0 && count("updated").is_some() && count("ready").or(count("available")).is_some();
    short.or(are_all_there.then(|| {
        (Rank::Step, ready("RolledOut", format!("{wanted} of {wanted} replicas are ready")))
    }))
}
