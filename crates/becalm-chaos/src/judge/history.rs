//! Finds harm that leaves no trace in the state at rest: a needless deletion, and a lost password.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{Judge, Sighting};
use crate::{
    FindingKind,
    disturbance::What,
    run::{Run, Stage},
    secrets,
    state::{Change, JOBS, Key, is_terminating},
};

/// A shorter word is more likely a setting than something generated.
const SHORTEST_GENERATED: usize = 6;

impl Judge<'_> {
    /// The child that the disturbance deleted.
    fn deleted_child(&self) -> Option<&Key> {
        match &self.disturbance?.what {
            What::Delete { child } => Some(child),
            _ => None,
        }
    }

    /// With a Secret gone, an operator rightly renews whatever was derived from it.
    fn has_lost_a_secret(&self) -> bool {
        self.deleted_child().is_some_and(|child| child.resource == "secrets")
    }

    fn undisturbed_runs(&self, step: usize) -> impl Iterator<Item = &Run> {
        self.norm.like(self.disturbance, step).flat_map(|variant| &variant.runs)
    }

    pub(super) fn recreated(&self, stage: &Stage) -> Vec<Sighting> {
        if self.disturbance.is_none() || self.has_lost_a_secret() {
            return Vec::new();
        }
        let by_the_operator = |key: &Key| {
            stage.writes.iter().filter(|write| write.code < 300).any(|write| {
                match write.verb.as_str() {
                    "delete" => write.key == *key,
                    "deletecollection" => write.key.resource == key.resource,
                    _ => false,
                }
            })
        };
        // Pods are restarted, and Jobs run again, to make them notice a child that was made anew.
        let follows_our_deletion = |key: &Key| {
            self.deleted_child()
                .is_some_and(|it| it == key || ["pods", JOBS].contains(&&*key.resource))
        };
        let is_kept = |key: &Key| {
            let stays = |run: &Run| {
                run.stages.get(stage.step).is_some_and(|it| it.state.objects.contains_key(key))
            };
            let meanwhile = |it: &&Stage| (stage.first_step..=stage.step).contains(&it.step);
            let stages =
                self.undisturbed_runs(stage.step).flat_map(|run| &run.stages).filter(meanwhile);
            let mut changes = stages.flat_map(|stage| &stage.changes);
            self.norm.runs().iter().all(stays)
                && !changes.any(|it| it.key == *key && is_deletion(it))
        };
        let deleted: BTreeSet<&Key> =
            stage.changes.iter().filter(|it| is_deletion(it)).map(|it| &it.key).collect();
        let needless = deleted
            .into_iter()
            .filter(|key| by_the_operator(key) && !follows_our_deletion(key) && is_kept(key));
        let message = "the operator deleted it, and an undisturbed run does not";
        needless.map(|key| Sighting::new(FindingKind::Recreated, key, message)).collect()
    }

    /// Looks at the last of these stages. A rotation that undisturbed runs make too is no loss.
    pub(super) fn overwritten(&self, stages: &[Stage]) -> Vec<Sighting> {
        let Some(stage) = stages.last().filter(|_| !self.has_lost_a_secret()) else {
            return Vec::new();
        };
        let losses: Vec<(&Key, &str)> = stage
            .changes
            .iter()
            .flat_map(|it| self.lost_values(it).into_iter().map(|name| (&it.key, name)))
            .collect();
        let is_too_many = |key: &Key, name: &str| {
            if self.disturbance.is_none() {
                return losses.iter().filter(|it| **it == (key, name)).count() > 1;
            }
            let count = |stages: &[Stage], with_deletions: bool| {
                let stages = stages.iter().filter(|it| it.step <= stage.step);
                let changes = stages.flat_map(|it| &it.changes);
                let changes = changes.filter(|it| {
                    self.norm.names.across_runs(&it.key) == self.norm.names.across_runs(key)
                });
                changes
                    .filter(|it| {
                        self.lost_values(it).contains(&name) || (with_deletions && is_deletion(it))
                    })
                    .count()
            };
            self.undisturbed_runs(stage.step)
                .all(|run| count(stages, false) > count(&run.stages, true))
        };
        let distinct: BTreeSet<(&Key, &str)> = losses.iter().copied().collect();
        let sighting = |(key, name): (&Key, &str)| {
            let message = "the operator replaced a generated value that nobody had touched";
            Sighting {
                fields: vec![format!("data.{name}")],
                ..Sighting::new(FindingKind::Overwritten, key, message)
            }
        };
        distinct.into_iter().filter(|(key, name)| is_too_many(key, name)).map(sighting).collect()
    }

    /// The keys of a Secret whose generated values a change replaced. A value that is built around a
    /// password, such as a URL, may change as long as the password stays.
    fn lost_values<'a>(&self, change: &'a Change) -> Vec<&'a str> {
        let (Some(before), Some(after)) = (&change.before, &change.after) else {
            return Vec::new();
        };
        let new_values = secrets::values(after);
        let is_lost = |name: &str, word: &str| {
            let new = new_values.iter().find(|(it, _)| *it == name);
            new.is_some_and(|(_, value)| !value.contains(word)) && self.is_generated(word)
        };
        let lost = secrets::values(before)
            .into_iter()
            .filter(|(name, value)| words(value).any(|it| is_lost(name, it)));
        lost.map(|(name, _)| name).collect()
    }

    /// A word that two undisturbed runs share, or that the scenario gives, was not generated.
    fn is_generated(&self, word: &str) -> bool {
        let has =
            |object: &Value| secrets::values(object).iter().any(|(_, value)| value.contains(word));
        let runs = self.norm.variants.iter().flat_map(|variant| &variant.runs);
        let sharing =
            runs.filter(|run| run.changes().filter_map(|it| it.after.as_deref()).any(has));
        sharing.count() < 2 && !self.scenario.objects().any(has)
    }
}

fn is_deletion(change: &Change) -> bool {
    change.before.is_some() && change.after.as_deref().is_none_or(is_terminating)
}

/// A number alone is more likely a time or a port, and a date has its `T` between digits.
fn words(value: &str) -> impl Iterator<Item = &str> {
    let words = value.split(|it: char| !it.is_ascii_alphanumeric());
    words.filter(|word| {
        word.len() >= SHORTEST_GENERATED
            && word.contains(|it: char| it.is_ascii_alphabetic() && it != 'Z')
    })
}
