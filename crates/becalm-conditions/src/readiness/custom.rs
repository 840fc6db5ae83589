//! Custom resources, by the conventions that are in use. No rule here knows any one vendor's kind.

use serde_json::{Map, Value};

use super::{
    Readiness, State,
    json::{Condition, items, lags, number},
    progressing, ready, suspended, unknown, unseen,
    words::{self, Sense},
};

use crate::Status;

const PHASE_FIELDS: [&str; 4] = ["phase", "state", "status", "health"];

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

pub(super) fn judge(object: &Value) -> Readiness {
    let status = &object["status"];
    let Some(members) = status.as_object().filter(|members| !members.is_empty()) else {
        return unknown("NoStatus", "it has no status yet, or its kind never has one");
    };
    // A route or a policy has conditions for each of its parents.
    let nested = members.values().flat_map(items).flat_map(|entry| items(&entry["conditions"]));
    let conditions: Vec<Condition<'_>> =
        items(&status["conditions"]).chain(nested).map(Condition).collect();
    let of_conditions = conditions.iter().filter_map(|condition| of_condition(object, *condition));
    let of_phases =
        PHASE_FIELDS.iter().filter_map(|field| of_phase(field, status[field].as_str()?));
    let signs = of_conditions
        .chain(of_phases)
        .chain(of_parts(members))
        .chain(of_flags(object))
        .chain(of_counts(object));
    match signs.min_by_key(|(rank, _)| *rank) {
        // With steps alone, a condition that is not understood may be the one that matters.
        Some((Rank::Step, _))
            if conditions.iter().any(|it| !it.is(true) && meaning(it.type_()).is_none()) =>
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

/// What a condition's type says when it is true, and whether it says it of the whole object.
fn meaning(type_: &str) -> Option<(Sense, bool)> {
    let words = words::split(type_.rsplit('/').next()?);
    // The last word says what is the case, as in `NodesReady`, or else the first, as in `InvalidSpec`.
    let first = || words::sense(words.first()?).filter(|sense| *sense == Sense::Trouble);
    let sense = match (words::sense(words.last()?).or_else(first)?, words::is_negated(&words)) {
        (sense, false) => sense,
        (Sense::Goal | Sense::Step, true) => Sense::Work,
        (_, true) => Sense::Step,
    };
    Some((sense, words.len() == 1))
}

fn of_condition(object: &Value, condition: Condition<'_>) -> Option<Sign> {
    let (sense, is_of_the_whole) = meaning(condition.type_())?;
    let status = Status::from(condition.is(true));
    let status = if condition.is(true) || condition.is(false) { status } else { Status::Unknown };
    let spelled = format!("its condition {} is {status}", condition.type_());
    let sign = |rank, state| Some((rank, condition.says(state, &spelled)));
    let is_goal = matches!(sense, Sense::Goal | Sense::Step);
    if lags(object, condition.0) && (is_goal || condition.is(true)) {
        return Some((Rank::Stale, unseen(object)));
    }
    match sense {
        Sense::Goal if condition.is(true) && is_of_the_whole => sign(Rank::Goal, State::Ready),
        _ if is_goal && condition.is(true) => sign(Rank::Step, State::Ready),
        _ if is_goal
            && condition.is(false)
            && words::mentions(condition.reason(), Sense::Trouble) =>
        {
            sign(Rank::Setback, State::Failed)
        }
        _ if is_goal => sign(Rank::Unmet, State::Progressing),
        // A Deployment keeps Progressing true once it is done, and so do those that copy it.
        Sense::Work
            if condition.type_() == "Progressing"
                && words::mentions(condition.reason(), Sense::Goal) =>
        {
            None
        }
        Sense::Work if condition.is(true) => sign(Rank::Work, State::Progressing),
        Sense::Work
            if condition.type_() == "Progressing"
                && words::mentions(condition.reason(), Sense::Trouble) =>
        {
            sign(Rank::Trouble, State::Failed)
        }
        Sense::Pause if condition.is(true) => sign(Rank::Pause, State::Suspended),
        Sense::Trouble if condition.is(true) => sign(Rank::Trouble, State::Failed),
        Sense::Trouble if !condition.is(false) => sign(Rank::Doubt, State::Unknown),
        _ => None,
    }
}

fn of_phase(field: &str, phase: &str) -> Option<Sign> {
    let words = words::split(phase);
    let has = |sense: Sense| words.iter().any(|word| words::sense(word) == Some(sense));
    let (rank, state) = match () {
        () if words.iter().any(|word| word == "unknown") => (Rank::Doubt, State::Unknown),
        () if words::is_negated(&words) => (Rank::Unmet, State::Progressing),
        () if has(Sense::Trouble) => (Rank::Trouble, State::Failed),
        () if has(Sense::Pause) => (Rank::Pause, State::Suspended),
        () if words.iter().any(|word| word == "terminating" || word == "deleting") => {
            (Rank::Pause, State::Terminating)
        }
        () if has(Sense::Work) => (Rank::Work, State::Progressing),
        () if has(Sense::Goal) || words == ["active"] => (Rank::Goal, State::Ready),
        () if has(Sense::Step) => (Rank::Step, State::Ready),
        () => return None,
    };
    Some((rank, Readiness::new(state, phase, format!("its {field} is {phase}"))))
}

/// The phases of an object's parts and operations. They cannot vouch for the whole, and one that has
/// failed may be tried again, so all that they can say is "not yet".
fn of_parts(status: &Map<String, Value>) -> impl Iterator<Item = Sign> {
    let is_phase = |field: &str| {
        words::split(field).last().is_some_and(|word| PHASE_FIELDS.contains(&word.as_str()))
    };
    // A history lists what is over.
    let current = status
        .iter()
        .filter(|(field, _)| *field != "conditions" && !field.to_lowercase().contains("history"));
    let parts =
        current.flat_map(|(_, member)| items(member).chain([member])).filter_map(Value::as_object);
    let own = status.iter().filter(|(field, _)| !PHASE_FIELDS.contains(&field.as_str()));
    own.chain(parts.flatten()).filter(move |(field, _)| is_phase(field)).filter_map(
        |(field, phase)| {
            let (rank, sign) = of_phase(field, phase.as_str()?)?;
            let message = format!("a part of it has the {field} {}", phase.as_str()?);
            matches!(rank, Rank::Trouble | Rank::Work | Rank::Unmet)
                .then(|| (Rank::Unmet, progressing(sign.reason(), message)))
        },
    )
}

fn of_flags(object: &Value) -> impl Iterator<Item = Sign> {
    let is_paused =
        ["pause", "paused", "suspend", "suspended"].iter().any(|flag| object["spec"][flag] == true);
    let is_ready = ["ready", "readyToUse"].iter().find_map(|flag| object["status"][flag].as_bool());
    let by_status = is_ready.map(|is_ready| match is_ready {
        true => (Rank::Goal, ready("Ready", "its status says that it is ready")),
        false => (Rank::Unmet, progressing("NotReady", "its status says that it is not ready")),
    });
    by_status
        .into_iter()
        .chain(is_paused.then(|| (Rank::Pause, suspended("Paused", "its spec pauses it"))))
}

fn of_counts(object: &Value) -> Option<Sign> {
    let status = &object["status"];
    let existing = number(&status["replicas"]);
    let wanted = number(&object["spec"]["replicas"]).max(existing)?;
    ["updated", "ready", "available"].into_iter().find_map(|what| {
        let count = number(&status[format!("{what}Replicas")]).filter(|count| *count < wanted)?;
        Some((
            Rank::Unmet,
            progressing("WaitingForReplicas", format!("{count} of {wanted} replicas are {what}")),
        ))
    })
}
