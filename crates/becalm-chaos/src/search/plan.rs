//! Lists the disturbances that fit what the operator does undisturbed, and chooses among them.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    Error, Scenario,
    disturbance::{Disturbance, Names, NthWrite, Request, Then, What},
    judge::is_finished,
    run::{Run, Stage},
    scenario::is_same,
    settings::Settings,
    state::{CLAIMS, CRDS, Change, JOBS, Key, is_terminating, is_the_control_planes, members},
};

pub(super) const UNDISTURBED: &str = "undisturbed";

/// These are never deleted as a disturbance, since no operator could bring back what they held.
const NEVER_DELETED: [&str; 4] = [CLAIMS, "persistentvolumes", "namespaces", CRDS];

/// Every disturbance for the undisturbed `runs`. With `with_repeats`, this includes the writes
/// beyond the first that changed nothing.
pub(super) fn all(
    scenario: &Scenario,
    runs: &[Run],
    names: &Names,
    with_repeats: bool,
) -> Vec<Disturbance> {
    let mut all = BTreeSet::new();
    for run in runs {
        for stage in &run.stages {
            let has_next = stage.step + 1 < scenario.steps.len();
            let spans = if has_next { 1..=2 } else { 1..=1 };
            let mut here = Vec::new();
            for write in writes(stage, names, with_repeats) {
                let sorts = [Then::Kill, Then::LoseAnswer, Then::NextStep, Then::KillAndNextStep];
                let sorts = sorts.into_iter().take(if has_next { 4 } else { 2 });
                here.extend(sorts.map(|then| What::AfterWrite(write.clone(), then)));
            }
            here.extend(spans.clone().map(|steps| What::Down { steps }));
            for resource in run
                .watched
                .iter()
                .filter(|it| stage.changes.iter().any(|change| change.key.resource == **it))
            {
                here.extend(
                    spans.clone().map(|steps| What::Lag { resource: resource.clone(), steps }),
                );
            }
            let to_children = stage.requests.iter().filter(|it| !is_in(scenario, stage, &it.key));
            here.extend(to_children.map(|it| What::Refuse { resource: it.key.resource.clone() }));
            here.extend(meddling(scenario, run, stage, names));
            all.extend(here.into_iter().map(|what| Disturbance { step: stage.step, what }));
        }
    }
    all.into_iter().collect()
}

fn writes(stage: &Stage, names: &Names, with_repeats: bool) -> Vec<NthWrite> {
    let mut counts: BTreeMap<Request, usize> = BTreeMap::new();
    let mut writes = Vec::new();
    for request in stage.requests.iter().map(|it| names.request(it)) {
        let number = counts.entry(request.clone()).or_default();
        *number += 1;
        let is_about_it = |change: &&Change| match request.key.name.as_str() {
            Key::ANY if request.verb == "create" => {
                change.key.resource == request.key.resource && change.before.is_none()
            }
            _ => names.across_runs(&change.key) == request.key,
        };
        if with_repeats || *number <= stage.changes.iter().filter(is_about_it).count() + 1 {
            writes.push(NthWrite { request, number: *number });
        }
    }
    writes
}

/// Whether the scenario itself names the object. Every other that the operator writes is a child.
fn is_in(scenario: &Scenario, stage: &Stage, key: &Key) -> bool {
    let changed =
        stage.changes.iter().filter(|it| it.key == *key).filter_map(|it| it.before.as_ref());
    let mut versions = stage.state.objects.get(key).into_iter().chain(changed);
    versions.any(|object| scenario.objects().any(|manifest| is_same(manifest, object)))
}

/// A child is deleted after each step that wrote it, and each label is changed after the step that
/// first set it.
fn meddling(scenario: &Scenario, run: &Run, stage: &Stage, names: &Names) -> Vec<What> {
    let mut all = Vec::new();
    let previous = stage.step.checked_sub(1).and_then(|step| run.stages.get(step));
    for (key, object) in &stage.state.objects {
        let is_created = |write: &crate::run::Write| write.key == *key && write.code == 201;
        let is_child = run.changes().any(|it| it.key == *key && it.before.is_none())
            && !is_the_control_planes(object)
            && !is_in(scenario, stage, key);
        let old = previous.and_then(|it| it.state.objects.get(key));
        let is_written = old.is_none() || stage.writes.iter().any(|it| it.key == *key);
        // An operator that only marks a controller's pod, say, has not made it.
        let is_made = run.writes().any(is_created) || !names.0.contains(key);
        // A Job has done its work once it has finished, and nobody needs to repair it.
        let is_spent = is_terminating(object) || (key.resource == JOBS && is_finished(object));
        if !is_child || !is_made || !is_written || is_spent {
            continue;
        }
        let child = names.across_runs(key);
        if !NEVER_DELETED.contains(&key.resource.as_str()) {
            all.push(What::Delete { child: child.clone() });
        }
        // A child with a generated name can be found only by its labels, so it must keep them.
        if child == *key && key.resource != JOBS && key.resource != CRDS {
            let is_new =
                |label: &str| old.is_none_or(|old| old["metadata"]["labels"][label].is_null());
            let labels = members(&object["metadata"]["labels"]).map(|(label, _)| label);
            let labels =
                labels.filter(|label| is_new(label) && *label != "kubernetes.io/metadata.name");
            all.extend(
                labels.map(|label| What::Relabel { child: child.clone(), label: label.clone() }),
            );
        }
    }
    all
}

/// Narrows the list by name, and then to the budget. A sample takes from each sort in turn, since
/// the writes alone would crowd out the rest.
pub(super) fn choose(
    mut all: Vec<Disturbance>,
    settings: &Settings,
) -> Result<Vec<Disturbance>, Error> {
    if let Some(only) = &settings.only {
        let sorts: BTreeSet<&str> =
            all.iter().map(Disturbance::sort).chain([UNDISTURBED]).collect();
        let prefix = format!("{}/", only.trim_end_matches('/'));
        all.retain(|it| format!("{}/", it.name()).starts_with(&prefix));
        if all.is_empty() && only != UNDISTURBED {
            return Err(Error::NoSuchRun {
                name: only.clone(),
                known: Vec::from_iter(sorts).join(", "),
            });
        }
    }
    // The order must not depend on which other disturbances there are, since those vary a little.
    all.sort_by_cached_key(|it| {
        let mix = |seed: u64, byte: u8| fastrand::Rng::with_seed(seed ^ u64::from(byte)).u64(..);
        it.name().bytes().fold(settings.seed, mix)
    });
    let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
    let mut ranked: Vec<(usize, Disturbance)> = Vec::new();
    for disturbance in all {
        let count = counts.entry(disturbance.sort()).or_default();
        *count += 1;
        ranked.push((*count, disturbance));
    }
    ranked.sort_by_key(|(rank, _)| *rank);
    let mut chosen: Vec<Disturbance> =
        ranked.into_iter().map(|(_, it)| it).take(settings.budget).collect();
    chosen.sort();
    Ok(chosen)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(settings: Settings) -> Result<Vec<String>, Error> {
        let downs = (0..20).map(|step| Disturbance { step, what: What::Down { steps: 1 } });
        let refusal = Disturbance { step: 0, what: What::Refuse { resource: "pods".into() } };
        Ok(choose(downs.chain([refusal]).collect(), &settings)?
            .iter()
            .map(Disturbance::name)
            .collect())
    }

    #[test]
    fn a_sample_depends_on_its_seed_and_has_every_sort() {
        let sample = |seed| names(Settings { seed, budget: 3, ..Settings::default() }).unwrap();
        assert_eq!(sample(1), sample(1));
        assert_ne!(sample(1), sample(2));
        assert!((0..20).all(|seed| sample(seed).contains(&"refuse/1/pods".into())));
    }

    #[test]
    fn a_name_is_matched_up_to_a_slash() {
        let only = |name: &str| names(Settings { only: Some(name.into()), ..Settings::default() });
        assert_eq!(only("down/1").unwrap(), ["down/1/1"]);
        assert!(only(UNDISTURBED).unwrap().is_empty());
        assert_eq!(
            only("dow").unwrap_err().to_string(),
            "no run is named dow; the names begin with down, refuse, undisturbed"
        );
    }
}
