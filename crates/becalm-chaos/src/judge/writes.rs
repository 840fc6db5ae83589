//! Finds what is wrong with the writes themselves: endless, refused, hidden, or loud.

use std::{collections::BTreeMap, time::Duration};

use becalm_conditions::readiness;
use becalm_fights::{Detector, Fight, changed_fields};
use serde_json::Value;

use super::{Judge, Sighting};
use crate::{
    FindingKind,
    disturbance::What,
    run::{Run, Stage, Write},
    scenario::is_same,
    state::{Change, Key, State, is_terminating},
};

/// Sending the same write again cannot cure these answers.
const REFUSALS: [u16; 6] = [400, 403, 405, 413, 415, 422];
const AGAIN_AND_AGAIN: usize = 3;
/// So many logged conflicts are noise in an undisturbed run, and twice as many in a disturbed one.
const NOISE: usize = 5;
const SHOWN_WRITES: usize = 6;
/// A status that has one of these tells of the proxy's refusal, whatever its conditions say.
const WORDS_OF_A_REFUSAL: [&str; 3] = ["injected by", "InternalError", "Internal Server Error"];

impl Judge<'_> {
    /// Finds `refused`, `hidden` and `restless`. A refusal explains why the operator keeps writing,
    /// so `refused` replaces `restless`.
    pub(super) fn failing_writes(&self, stage: &Stage) -> Vec<Sighting> {
        let mut sightings = Vec::new();
        match self.disturbance.map(|it| &it.what) {
            None => {
                sightings = self.refused(stage);
                if let Some(refused) = sightings.first() {
                    let hidden = self.hidden(
                        stage.step,
                        &refused.key.resource,
                        std::slice::from_ref(&stage.state),
                    );
                    sightings.extend(hidden);
                }
            }
            Some(What::Refuse { resource }) if self.is_needed(resource, stage) => {
                sightings.extend(self.hidden(stage.step, resource, &stage.while_refused));
            }
            Some(_) => {}
        }
        if stage.is_restless && sightings.iter().all(|it| it.kind != FindingKind::Refused) {
            sightings.extend(self.restless(stage));
        }
        sightings
    }

    fn refused(&self, stage: &Stage) -> Vec<Sighting> {
        let mut streaks: BTreeMap<(Key, Option<&str>), Vec<&Write>> = BTreeMap::new();
        for write in &stage.writes {
            // An operator may delete an object to get round a refusal, and its create then succeeds.
            let streak = streaks
                .entry((self.norm.names.across_runs(&write.key), write.subresource.as_deref()))
                .or_default();
            match write.code {
                ..300 => streak.clear(),
                code if REFUSALS.contains(&code) => streak.push(write),
                _ => {}
            }
        }
        let sighting = |streak: &Vec<&Write>| {
            let Write { verb, key, code, refusal, .. } =
                streak.last().filter(|_| streak.len() >= AGAIN_AND_AGAIN)?;
            let reason = self.secrets.withhold(refusal.as_deref().unwrap_or("(withheld)"));
            let message = format!(
                "the server refused its {verb} {} times with {code}: {reason}",
                streak.len()
            );
            Some(Sighting {
                fields: fields_named_in(&reason),
                ..Sighting::new(FindingKind::Refused, key, message)
            })
        };
        streaks.values().filter_map(sighting).collect()
    }

    /// Whether the refused writes were to change something. If not, the status may stay healthy.
    fn is_needed(&self, resource: &str, stage: &Stage) -> bool {
        let lacks_it = |state: &State| {
            self.diverged(stage.step, state).iter().any(|it| it.key.resource == resource)
        };
        stage.while_refused.last().is_some_and(lacks_it)
    }

    /// Finds a status that hides refused writes. A child's parent cannot be known, so every
    /// resource of the step must claim to be healthy.
    fn hidden(&self, step: usize, refused: &str, states: &[State]) -> Option<Sighting> {
        let last = states.last()?;
        let resources_in = |manifests: Vec<&Value>| -> Vec<&Key> {
            let named = last
                .objects
                .iter()
                .filter(|(_, it)| manifests.iter().any(|manifest| is_same(manifest, it)));
            named.map(|(key, _)| key).filter(|key| last.is_custom(key)).collect()
        };
        let step = self.scenario.steps.get(step).filter(|step| !step.deletes)?;
        let mut parents = resources_in(step.objects.iter().collect());
        if parents.is_empty() {
            parents = resources_in(self.scenario.steps.iter().flat_map(|it| &it.objects).collect());
        }
        let claims_health = |state: &State, key: &Key| {
            state.objects.get(key).is_some_and(|object| {
                let status = object["status"].to_string();
                let tells = WORDS_OF_A_REFUSAL.iter().any(|word| status.contains(word));
                !is_terminating(object) && !tells && readiness(&**object).is_ready()
            })
        };
        let is_hidden =
            states.iter().all(|state| parents.iter().all(|key| claims_health(state, key)));
        let message =
            format!("its status stayed healthy while the writes to {refused} were refused");
        let sighting =
            Sighting::new(FindingKind::Hidden, parents.first().filter(|_| is_hidden)?, message);
        Some(Sighting { fields: vec!["status".into()], ..sighting })
    }

    /// Names the object that was written most often towards the end.
    fn restless(&self, stage: &Stage) -> Option<Sighting> {
        let late = &stage.writes[stage.writes.len() / 2..];
        // An operator that loops may also post an Event each time, and that is not the cause.
        let is_event = |write: &Write| write.key.resource.starts_with("events");
        let only_events = late.iter().all(is_event);
        let (last, count) =
            self.most_written(late.iter().filter(|it| only_events || !is_event(it)))?;
        let changes = stage.changes.iter().filter(|change| change.key == last.key);
        let changes_too = changes.clone().count() >= count;
        let fight = fight(&last.key, changes.clone()).filter(|_| changes_too);
        let effect = match (last.code, &fight) {
            (400.., _) => format!(", and the server answers {}", last.code),
            // A fight's message may hold a part of a value, which could not be told from a Secret's.
            (_, Some(fight)) => format!(". {}", fight.kind().cure()),
            _ if last.verb == "create" || changes_too => String::new(),
            _ => ", and the writes change nothing".into(),
        };
        let mut versions = changes.filter_map(|it| it.before.as_deref().zip(it.after.as_deref()));
        let fields = match (fight, versions.next_back().filter(|_| changes_too)) {
            (Some(fight), _) => fight.fields().to_vec(),
            (None, Some((before, after))) => changed_fields(before, after),
            (None, None) => Vec::new(),
        };
        let message =
            format!("the operator does not stop: it sent {} writes{effect}", stage.writes.len());
        Some(Sighting { fields, ..Sighting::new(FindingKind::Restless, &last.key, message) })
    }

    /// The last write to the object that has most of these writes, and their number.
    fn most_written<'a>(
        &self,
        writes: impl Iterator<Item = &'a Write>,
    ) -> Option<(&'a Write, usize)> {
        let mut counts: BTreeMap<Key, (&Write, usize)> = BTreeMap::new();
        for write in writes {
            let entry = counts.entry(self.norm.names.across_runs(&write.key)).or_insert((write, 0));
            *entry = (write, entry.1 + 1);
        }
        // Objects that are written in turn differ by one, and each run must name the same of them.
        let most = counts.values().map(|(_, count)| *count).max()?;
        counts.into_values().find(|(_, count)| count * 2 > most)
    }

    /// Finds conflicts in the operator's output. They count only if the server really answered with
    /// that many.
    pub(super) fn noisy(&self, run: &Run) -> Option<Sighting> {
        let conflicts = || run.writes().filter(|write| write.code == 409);
        let count = run
            .output
            .lines()
            .filter(|line| tells_of_a_conflict(line))
            .count()
            .min(conflicts().count());
        let limit = if self.disturbance.is_some() { NOISE * 2 } else { NOISE };
        let (write, _) = self.most_written(conflicts()).filter(|_| count >= limit)?;
        Some(Sighting::new(
            FindingKind::Noisy,
            &write.key,
            format!("the operator had logged {count} write conflicts"),
        ))
    }
}

/// The run has shown already that the changes do not stop, so their times do not matter.
fn fight<'c>(key: &Key, changes: impl Iterator<Item = &'c Change>) -> Option<Fight> {
    let mut detector = Detector::new();
    let mut now = Duration::ZERO;
    for change in changes {
        now += Duration::from_secs(1);
        match (&change.before, &change.after) {
            (_, Some(after)) => detector.changed(&key.resource, after, now),
            (Some(before), None) => detector.deleted(&key.resource, before),
            (None, None) => {}
        }
    }
    detector.fights(now).pop()
}

fn tells_of_a_conflict(line: &str) -> bool {
    let line = line.to_lowercase();
    let mut numbers = line.split(|it: char| !it.is_ascii_alphanumeric() && it != '.');
    line.contains("conflict") || line.contains("has been modified") || numbers.any(|it| it == "409")
}

/// The server lists invalid fields as `is invalid: [spec.a: Required value, spec.b: Invalid value]`.
fn fields_named_in(refusal: &str) -> Vec<String> {
    let causes = refusal
        .split_once(" is invalid: ")
        .map_or("", |(_, causes)| causes.trim_start_matches('['));
    let fields = causes.split(", ").filter_map(|cause| Some(cause.split_once(": ")?.0));
    fields.filter(|field| !field.contains([' ', '"'])).map(String::from).collect()
}

/// The last writes of these stages, and the last two to `key` if those came earlier.
pub(super) fn last(stages: &[Stage], key: &Key) -> Vec<String> {
    let writes = stages.iter().flat_map(|stage| &stage.writes);
    let writes: Vec<&Write> =
        writes.filter(|it| !it.key.resource.starts_with("events") || it.key == *key).collect();
    let (earlier, last) = writes.split_at(writes.len().saturating_sub(SHOWN_WRITES));
    let to_it: Vec<&Write> = earlier.iter().copied().filter(|write| write.key == *key).collect();
    let shown = to_it[to_it.len().saturating_sub(2)..].iter().chain(last);
    shown.map(ToString::to_string).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn conflicts_are_recognised_as_clients_print_them() {
        for (line, expected) in [
            ("Error from server (Conflict): Operation cannot be fulfilled", true),
            ("the object has been modified; please apply your changes", true),
            ("kubernetes.client.exceptions.ApiException: (409)", true),
            ("12:00:01.409 reconciled web-409x in 1409 ms", false),
        ] {
            assert_eq!(tells_of_a_conflict(line), expected, "{line}");
        }
    }

    #[test]
    fn a_refusal_gives_its_fields() {
        let refusal = r#"Pod "a" is invalid: [spec.a[0].values: Required value: one, or more, spec.b: Invalid value: "x"]"#;
        assert_eq!(fields_named_in(refusal), ["spec.a[0].values", "spec.b"]);
        assert!(fields_named_in("pods is forbidden: User cannot create").is_empty());
    }
}
