//! Puts the evidence about one object into words.

use becalm_eq::FieldPath;
use serde_json::Value;

use crate::{
    Fight, FightKind,
    fight::Key,
    history::{History, Step},
    owners::{self, Writer},
    rules::Evidence,
    text::first_few,
};

const SHOWN_FIELDS: usize = 3;
const SHOWN_SIDES: usize = 4;

/// An object may show several kinds of loop. The first in the order of [`FightKind`] causes the others.
pub(crate) fn fight(key: &Key, history: &History, mut all: Vec<Evidence<'_>>) -> Option<Fight> {
    let kind = all.iter().map(|it| it.kind).min()?;
    all.retain(|it| it.kind == kind || (is_idle(kind) && is_idle(it.kind)));
    let mut fields: Vec<String> = all.iter().filter_map(field).collect();
    fields.dedup();
    let mut managers: Vec<String> = all.iter().flat_map(managers).collect();
    managers.sort();
    managers.dedup();

    let object = history.last_version().unwrap_or_default();
    let by = match (&managers[..], &owners::managers(&object)[..]) {
        ([], []) => "writer unknown".into(),
        ([], others) => {
            format!("writer unknown; managed by {}", first_few(others, SHOWN_SIDES, ", "))
        }
        (known, _) => first_few(known, SHOWN_SIDES, ", "),
    };
    let paths = first_few(&fields, SHOWN_FIELDS, ", ");
    let message = match kind {
        FightKind::Recreated => {
            format!("deleted and made again ({by}); it is not known who deletes it")
        }
        FightKind::Order => format!("only the order of {paths} ({by})"),
        FightKind::Time | FightKind::Counter => format!("only {paths} ({by})"),
        FightKind::NewValues => format!("a new value each time in {paths} ({by})"),
        _ => {
            let lines: Vec<String> = all.iter().map(|it| sides(it, &object, &by)).collect();
            first_few(&lines, SHOWN_FIELDS, "; ")
        }
    };
    let per_minute = all.iter().map(|it| it.per_minute).fold(0.0, f64::max);
    Some(Fight::new(key, kind, per_minute, &message).with_fields(&fields, &managers))
}

fn is_idle(kind: FightKind) -> bool {
    matches!(kind, FightKind::Order | FightKind::Counter | FightKind::Time)
}

fn field(evidence: &Evidence<'_>) -> Option<String> {
    evidence.path.map(String::from).or_else(|| evidence.steps.last()?.value.clone())
}

fn managers(evidence: &Evidence<'_>) -> Vec<String> {
    let names = evidence.steps.iter().filter_map(|step| step.writer.name().or(step.author.name()));
    names.map(String::from).collect()
}

/// Such as `spec.replicas: 2 (argocd) <-> 3 (operator)`.
fn sides(evidence: &Evidence<'_>, object: &Value, by: &str) -> String {
    let Some(path) = evidence.path else {
        let field = field(evidence).unwrap_or_default();
        return format!("only {field}, since the server undoes the rest ({by})");
    };
    if evidence.steps.iter().all(|step| step.writer == Writer::Server) {
        return format!("{path} changes at each write, by a webhook or a default ({by})");
    }
    // The message sets the sides of a fight against each other. With one writer those are its
    // values, and otherwise the writers.
    let has_one_writer = evidence.kind == FightKind::Flapping;
    let is_same_side = |one: &Step, other: &Step| match has_one_writer {
        true => one.value == other.value,
        false => one.writer == other.writer && one.value.is_some() == other.value.is_some(),
    };
    let mut sides: Vec<&Step> = Vec::new();
    for step in evidence.steps.iter().rev() {
        if !sides.iter().any(|side| is_same_side(side, step)) {
            sides.push(step);
        }
    }
    // managedFields have times in whole seconds, so they show the writer of some removals and not
    // of others.
    if sides.iter().any(|it| it.value.is_none() && it.writer != Writer::Unknown) {
        sides.retain(|it| it.value.is_some() || it.writer != Writer::Unknown);
    }
    sides.truncate(SHOWN_SIDES);
    sides.sort_by_key(|it| {
        (it.value.is_none(), it.writer == Writer::Server, &it.value, it.writer.name())
    });
    let sides: Vec<String> = sides.iter().map(|step| side(step, path, object)).collect();
    format!("{path}: {}", sides.join(" <-> "))
}

fn side(step: &Step, path: &str, object: &Value) -> String {
    let is_default = step.value.as_deref().is_some_and(|it| is_default(it, path, object));
    match (&step.value, &step.writer) {
        (None, Writer::Manager(name)) => format!("removed ({name})"),
        (None, _) => "removed (it is not known by whom)".into(),
        (Some(value), Writer::Manager(name)) if is_default => {
            format!("{value} ({name}, the default)")
        }
        (Some(value), Writer::Manager(name)) => format!("{value} ({name})"),
        (Some(value), Writer::Server) if is_default => format!("{value} (the default)"),
        (Some(value), Writer::Server) => format!("{value} (a default or a webhook)"),
        (Some(value), Writer::Unknown) => format!("{value} (writer unknown)"),
    }
}

/// Whether the server would put this value back. An update that leaves a field out comes to own its
/// default, so managedFields alone do not tell.
fn is_default(shown: &str, path: &str, object: &Value) -> bool {
    let (Ok(value), Ok(field)) = (serde_json::from_str(shown), FieldPath::parse(path)) else {
        return false;
    };
    let mut with = object.clone();
    let mut without = object.clone();
    // becalm-eq passes over the status, and takes some of the metadata from the live object.
    path.starts_with("spec.")
        && field.set(&mut with, Some(value))
        && field.set(&mut without, None)
        && [(&without, &with), (&with, &without)].iter().all(|(desired, live)| {
            becalm_eq::equivalent(desired, live).is_ok_and(|diff| !diff.needs_apply())
        })
}
