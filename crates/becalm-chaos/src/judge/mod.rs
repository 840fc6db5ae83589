//! Says what is wrong with a run, given the undisturbed ones. Nothing here does I/O.

mod diverged;
mod fields;
mod history;
mod norm;
mod reference;
mod selectors;
mod writes;

pub(crate) use fields::is_finished;
pub(crate) use norm::Norm;

use crate::{
    FindingKind, Scenario,
    disturbance::Disturbance,
    run::{Run, Stage},
    secrets::Secrets,
    settings::Settings,
    state::{Key, State},
};

/// Something that looks wrong in one run. It becomes a finding if it shows again.
#[derive(Clone, Debug)]
pub(crate) struct Sighting {
    pub(crate) kind: FindingKind,
    pub(crate) key: Key,
    pub(crate) fields: Vec<String>,
    pub(crate) message: String,
    pub(crate) step: usize,
    pub(crate) last_writes: Vec<String>,
}

/// Sightings with the same signature are reported as one bug.
pub(crate) type Signature = (FindingKind, Key);

/// Judges the runs that have one disturbance, or none.
#[derive(Clone, Copy)]
pub(crate) struct Judge<'a> {
    pub(crate) norm: &'a Norm,
    pub(crate) scenario: &'a Scenario,
    pub(crate) settings: &'a Settings,
    pub(crate) secrets: &'a Secrets,
    pub(crate) disturbance: Option<&'a Disturbance>,
}

impl Sighting {
    pub(crate) fn new(kind: FindingKind, key: &Key, message: impl Into<String>) -> Self {
        let key = key.clone();
        let message = message.into();
        Self { kind, key, message, fields: Vec::new(), step: 0, last_writes: Vec::new() }
    }
}

impl Judge<'_> {
    pub(crate) fn signature(&self, sighting: &Sighting) -> Signature {
        match sighting.kind {
            FindingKind::Invariant => (sighting.kind, sighting.key.clone()),
            kind => (kind, self.norm.names.across_runs(&sighting.key)),
        }
    }

    /// What is wrong with the state after a step, whatever led to it.
    pub(crate) fn state(&self, step: usize, state: &State) -> Vec<Sighting> {
        let mut sightings = Vec::new();
        if self.disturbance.is_some() {
            sightings.extend(self.diverged(step, state));
        }
        for (name, check) in &self.settings.invariants {
            if let Err(problem) = check(state) {
                let key = Key::any(name);
                let message = self.secrets.withhold(&problem);
                sightings.push(Sighting::new(FindingKind::Invariant, &key, message));
            }
        }
        sightings
    }

    pub(crate) fn run(&self, run: &Run) -> Vec<Sighting> {
        let mut all = Vec::new();
        for (index, stage) in run.stages.iter().enumerate() {
            let so_far = &run.stages[..=index];
            let mut sightings = self.state(stage.step, &stage.state);
            if stage.is_restless {
                // The state is then a moment's, and an invariant is about rest.
                sightings.retain(|it| it.kind != FindingKind::Invariant);
            }
            for diverged in sightings.iter_mut().filter(|it| it.kind == FindingKind::Diverged) {
                diverged.message += &patience_spent(stage);
            }
            sightings.extend(self.recreated(stage));
            sightings.extend(self.overwritten(so_far));
            sightings.extend(self.failing_writes(stage));
            sightings.extend(self.empty_selectors(stage));
            if index + 1 == run.stages.len() {
                sightings.extend(self.noisy(run));
            }
            all.extend(sightings.into_iter().map(|sighting| Sighting {
                step: stage.step,
                last_writes: writes::last(so_far, &sighting.key),
                ..sighting
            }));
        }
        all
    }
}

/// An operator that is only slow would put it right later, so the user must know how long we waited.
fn patience_spent(stage: &Stage) -> String {
    match stage.is_restless {
        true => "; the operator was still writing".into(),
        false => format!("; the operator had been silent for {} s", stage.silence.as_secs()),
    }
}
