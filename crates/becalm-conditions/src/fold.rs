//! Turns members into one report.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use k8s_openapi::jiff::Timestamp;

use crate::{
    Polarity, Report, Rule, Status,
    rule::{Health, Member},
    text::{self, AS_EXPECTED, MAX_MESSAGE, MAX_REASON, NOTE_ROOM},
};

const NAMES_SHOWN: usize = 3;
const GROUPS_SHOWN: usize = 10;
/// What a member may keep of its message when not all fit, so that one cannot crowd out the rest.
const LEAST_SHARE: usize = 2048;

/// What a fold came to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Folded {
    status: Status,
    recheck_after: Option<Duration>,
}

impl Folded {
    /// The result's status.
    pub fn status(self) -> Status {
        self.status
    }

    /// When the next member outlasts its inertia, if any is waiting. No event will tell you, so
    /// pass this to `Action::requeue`. It is never zero.
    pub fn recheck_after(self) -> Option<Duration> {
        self.recheck_after
    }
}

/// A member, with the name of its object in a fold over many.
pub(crate) type Named<'n> = (Option<&'n str>, Member);

/// Folds the members into one report. `stored` is the status that the result has in the stored
/// list.
pub(crate) fn fold(
    rule: &Rule,
    members: &[Named<'_>],
    stored: Option<Status>,
    now: Timestamp,
) -> (Report, Folded) {
    // With no stored result, Degraded counts as False, as its readers assume. Available has no such
    // default, so inertia cannot hold it.
    let held = stored.or((rule.polarity == Polarity::FalseIsHealthy).then_some(Status::False));
    let counting = |member: &Member| match (time_left(member, now), held) {
        (Some(_), Some(held)) => rule.polarity.judge(held),
        _ => member.health,
    };
    let health = members.iter().map(|(_, member)| counting(member)).min();
    let status = rule.polarity.status(health.unwrap_or(Health::Unknown));
    let all_well = health == Some(Health::Good);
    let shown: Vec<&Named<'_>> =
        members.iter().filter(|(_, member)| all_well || member.health != Health::Good).collect();
    let (reason, message) = match shown.first() {
        None => ("NoData".into(), "nothing has reported".into()),
        Some((object, _)) => {
            // A member that inertia holds back may show in the message of a healthy result, but not
            // in its reason.
            let members = shown.iter().map(|(_, member)| member);
            let causes = members.filter(|member| !all_well || member.health == Health::Good);
            let message = if object.is_some() { by_object(&shown) } else { by_type(&shown) };
            (reason(causes, rule.reason_separator), message)
        }
    };
    let recheck_after = members.iter().filter_map(|(_, member)| time_left(member, now)).min();
    (
        Report { type_: rule.type_.clone(), status, reason, message },
        Folded { status, recheck_after },
    )
}

/// How long an unhealthy member is still held back.
fn time_left(member: &Member, now: Timestamp) -> Option<Duration> {
    if member.health == Health::Good || member.inertia.is_zero() {
        return None;
    }
    let inertia = i64::try_from(member.inertia.as_secs()).unwrap_or(i64::MAX);
    let age = now.as_second() - member.reading.since?.as_second();
    // A time far in the future must not hide a failure.
    (age.abs() <= inertia).then(|| Duration::from_secs(inertia.abs_diff(age).saturating_add(1)))
}

fn reason<'m>(members: impl Iterator<Item = &'m Member>, separator: &str) -> String {
    let mut words = BTreeMap::<String, Health>::new();
    for Member { reading, health, prefix, .. } in members {
        let word = match (prefix.as_str(), reading.reason.as_str()) {
            (_, AS_EXPECTED) => continue,
            (_, "") if *health == Health::Good => continue,
            (word, "") | ("", word) => word.into(),
            (prefix, reason) => format!("{prefix}{separator}{reason}"),
        };
        let word = text::to_reason(&word, MAX_REASON - NOTE_ROOM);
        let worst = words.entry(if word.is_empty() { "NoReason".into() } else { word });
        worst.and_modify(|worst| *worst = (*worst).min(*health)).or_insert(*health);
    }
    if words.is_empty() {
        return AS_EXPECTED.into();
    }
    let words = words.into_iter().map(|(word, health)| (health, String::new(), word));
    join(words.collect(), "::", MAX_REASON, |count| format!("And{count}More"))
}

/// A member's message. An unhealthy member without one is described by its other fields.
fn explanation(Member { reading, health, .. }: &Member) -> String {
    match (reading.message.trim(), reading.reason.as_str()) {
        ("", _) if *health == Health::Good => String::new(),
        ("", "") => format!("is {}", reading.status),
        ("", reason) => reason.into(),
        _ => reading.message.clone(),
    }
}

fn by_type(members: &[&Named<'_>]) -> String {
    let paragraph = |(_, member): &&Named<'_>| {
        let type_ = &member.reading.type_;
        let explanation = explanation(member);
        let mut seen = BTreeSet::new();
        let lines =
            explanation.lines().filter(|line| !line.trim().is_empty() && seen.insert(*line));
        let lines: Vec<String> = lines.map(|line| format!("{type_}: {line}")).collect();
        (!lines.is_empty()).then(|| (member.health, type_.clone(), lines.join("\n")))
    };
    let mut paragraphs: BTreeSet<_> = members.iter().filter_map(paragraph).collect();
    if paragraphs.iter().map(|(.., text)| text.len() + 1).sum::<usize>() > MAX_MESSAGE + 1 {
        let share =
            ((MAX_MESSAGE - NOTE_ROOM) / paragraphs.len()).saturating_sub(1).max(LEAST_SHARE);
        let shorten =
            |(health, type_, text): (_, _, String)| (health, type_, text::cut(&text, share));
        paragraphs = paragraphs.into_iter().map(shorten).collect();
    }
    join(paragraphs, "\n", MAX_MESSAGE, |count| format!("... and {count} more"))
}

fn by_object(members: &[&Named<'_>]) -> String {
    let mut groups = BTreeMap::<(Health, String), BTreeSet<&str>>::new();
    for (object, member) in members {
        let explanation = explanation(member);
        if !explanation.is_empty() {
            groups.entry((member.health, explanation)).or_default().extend(*object);
        }
    }
    let mut groups: Vec<_> = groups.into_iter().collect();
    groups.sort_by_key(|((health, _), names)| {
        (*health, std::cmp::Reverse(names.len()), names.first().copied())
    });
    let rest = groups.split_off(groups.len().min(GROUPS_SHOWN));
    let rest: BTreeSet<&str> = rest.into_iter().flat_map(|(_, names)| names).collect();
    let line = |((_, explanation), names): ((Health, String), BTreeSet<&str>)| {
        let shown = names.iter().copied().take(NAMES_SHOWN).collect::<Vec<_>>().join(", ");
        let line = match names.len().saturating_sub(NAMES_SHOWN) {
            0 => format!("{shown}: {explanation}"),
            more => format!("{shown} and {more} more: {explanation}"),
        };
        text::cut(&line, (MAX_MESSAGE - NOTE_ROOM) / GROUPS_SHOWN - 1)
    };
    let note = (!rest.is_empty()).then(|| format!("... and {} more", rest.len()));
    groups.into_iter().map(line).chain(note).collect::<Vec<_>>().join("\n")
}

/// Keeps the worst parts that fit, and joins them in the order of their sort keys and texts.
fn join(
    parts: BTreeSet<(Health, String, String)>,
    separator: &str,
    limit: usize,
    note: impl Fn(usize) -> String,
) -> String {
    let lengths: Vec<usize> = parts.iter().map(|(.., text)| text.len()).collect();
    let count = text::fitting(&lengths, separator.len(), limit);
    let kept: BTreeSet<_> =
        parts.into_iter().take(count).map(|(_, key, text)| (key, text)).collect();
    let note = (count < lengths.len()).then(|| note(lengths.len() - count));
    kept.into_iter().map(|(_, text)| text).chain(note).collect::<Vec<_>>().join(separator)
}
