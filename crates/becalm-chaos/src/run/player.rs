//! Plays the steps of a scenario, and carries the disturbance out.

use std::time::Instant;

use becalm_testenv::{Audit, Fault};
use serde_json::Value;

use super::{
    Pace, Run, Stage, Write,
    session::{Session, Waited},
    traffic::{self, Trap},
};
use crate::{
    Error, Scenario,
    cluster::Cluster,
    disturbance::{Disturbance, Names, Then, What},
    operator::Operator,
    scenario::is_same,
    secrets::Secrets,
    state::{Key, State, is_terminating, is_the_control_planes, resource_name},
};

/// Says whether the state after a step looks right.
pub(crate) type LooksRight<'a> = Box<dyn Fn(usize, &State) -> bool + Send + Sync + 'a>;

/// What one run is to do.
pub(crate) struct Script<'a> {
    pub(crate) scenario: &'a Scenario,
    pub(crate) disturbance: Option<&'a Disturbance>,
    pub(crate) names: &'a Names,
    pub(crate) pace: Pace,
    /// The test of each step's state. Without one, each step waits for a long silence.
    pub(crate) looks_right: Option<LooksRight<'a>>,
}

impl<'a> Script<'a> {
    pub(crate) fn undisturbed(scenario: &'a Scenario, names: &'a Names, pace: Pace) -> Self {
        Self { scenario, disturbance: None, names, pace, looks_right: None }
    }
}

pub(crate) struct Player<'a> {
    cluster: &'a Cluster,
    script: &'a Script<'a>,
    session: Session<'a>,
    has_struck: bool,
}

impl<'a> Player<'a> {
    /// Plays one run. The cluster must be at its baseline, and needs a reset afterwards.
    pub(crate) async fn play(
        cluster: &'a Cluster,
        operator: &'a Operator,
        script: &'a Script<'a>,
        secrets: &'a Secrets,
    ) -> Result<Run, Error> {
        let session = Session::new(cluster, operator, script.pace, secrets).await?;
        let mut player = Self { cluster, script, session, has_struck: false };
        let stages = player.all_stages().await;
        let run = player.session.finish().await?;
        Ok(Run { stages: stages?, has_struck: player.has_struck, ..run })
    }

    async fn all_stages(&mut self) -> Result<Vec<Stage>, Error> {
        self.session.start()?;
        self.session.settle().await?;
        let mut stages = Vec::new();
        let mut step = 0;
        while step < self.script.scenario.steps.len() {
            let stage = self.stage(step).await?;
            let is_missed =
                self.script.disturbance.is_some_and(|it| it.step == step) && !self.has_struck;
            let is_last =
                is_missed || stage.is_restless || !self.looks_right(stage.step, &stage.state);
            step = stage.step + 1;
            stages.push(stage);
            if is_last {
                break;
            }
        }
        Ok(stages)
    }

    async fn stage(&mut self, step: usize) -> Result<Stage, Error> {
        let audit = self.cluster.server.audit();
        let mut stage = Stage { first_step: step, step, ..Stage::default() };
        match self.script.disturbance.filter(|it| it.step == step) {
            Some(disturbance) => {
                self.session.expect_crashes();
                self.has_struck = self.disturb(&disturbance.what, &mut stage).await?;
            }
            None => self.apply(step).await?,
        }
        stage.is_restless = self.rest(stage.step).await? == Waited::Restless;
        self.session.close(&mut stage);
        stage.writes = self.writes(&audit).await?;
        Ok(stage)
    }

    /// Applies the stage's steps under a disturbance, and returns whether that struck.
    async fn disturb(&mut self, what: &What, stage: &mut Stage) -> Result<bool, Error> {
        let step = stage.step;
        match what {
            What::AfterWrite(write, then) => {
                let fault = if *then == Then::LoseAnswer { Fault::reset() } else { Fault::hold() };
                let write = write.clone();
                let names = self.script.names.clone();
                self.session.set_trap(Trap::Write { write, names, fault: fault.after_commit() });
                self.apply(step).await?;
                if !self.until_struck(step).await? {
                    return Ok(false);
                }
                self.after_write(*then, stage).await?;
            }
            What::Down { steps } => {
                self.session.kill().await?;
                self.apply_in_a_row(*steps, stage).await?;
            }
            What::Lag { resource, steps } => {
                self.session.proxy.hold_watches(resource);
                self.apply_in_a_row(*steps, stage).await?;
            }
            What::Refuse { resource } => {
                self.session.set_trap(Trap::Refuse { resource: resource.clone() });
                self.apply(step).await?;
                if !self.until_struck(step).await? {
                    return Ok(false);
                }
                stage.while_refused = self.session.watch_refusals().await?;
            }
            What::Relabel { child, .. } | What::Delete { child } => {
                self.apply(step).await?;
                self.rest(step).await?;
                let Some((key, object)) = self.find(step, child) else { return Ok(false) };
                if let What::Relabel { label, .. } = what {
                    return self.cluster.relabel(&key, &object, label).await;
                }
                self.cluster.delete(&key, &object).await?;
            }
        }
        self.session.end_disturbance()?;
        Ok(true)
    }

    async fn after_write(&mut self, then: Then, stage: &mut Stage) -> Result<(), Error> {
        if then != Then::LoseAnswer {
            self.session.take_held().await;
        }
        if matches!(then, Then::Kill | Then::KillAndNextStep) {
            self.session.kill().await?;
        }
        if matches!(then, Then::NextStep | Then::KillAndNextStep) {
            stage.step += 1;
            self.apply(stage.step).await?;
        }
        Ok(())
    }

    /// Gives the control plane, and the operator if it runs, only a moment after each step.
    async fn apply_in_a_row(&mut self, steps: usize, stage: &mut Stage) -> Result<(), Error> {
        for step in stage.first_step..stage.first_step + steps {
            stage.step = step;
            self.apply(step).await?;
            self.session.settle().await?;
        }
        Ok(())
    }

    async fn apply(&mut self, index: usize) -> Result<(), Error> {
        let Scenario { set_up, steps } = self.script.scenario;
        let step = &steps[index];
        for manifest in &step.objects {
            let key = self.cluster.key_in(step, manifest)?;
            if step.deletes {
                self.cluster.delete(&key, manifest).await?;
                continue;
            }
            self.until_free(&key).await?;
            let mut earlier = set_up.iter().chain(&steps[..index]).flat_map(|step| &step.objects);
            let previous = earlier.rfind(|it| is_same(it, manifest));
            self.cluster.apply(step, manifest, previous).await?;
        }
        Ok(())
    }

    /// An object that is being deleted cannot be made anew until it has gone, and its finalizer may
    /// need the operator. A user would wait for that, and so does a step.
    async fn until_free(&mut self, key: &Key) -> Result<(), Error> {
        let keys = [key.clone(), Key::new("namespaces", "", &key.namespace)];
        let is_free = |state: &State| {
            !keys.iter().filter_map(|it| state.objects.get(it)).any(|it| is_terminating(it))
        };
        let start = Instant::now();
        while !is_free(&self.cluster.mirror.seen().state)
            && start.elapsed() < self.script.pace.limit
        {
            self.session.end_disturbance()?;
            self.session.tick().await?;
        }
        Ok(())
    }

    /// The child to meddle with, unless the run has gone wrong before that.
    fn find(&self, step: usize, child: &Key) -> Option<(Key, Value)> {
        let state = self.cluster.mirror.seen().state.clone();
        let mut candidates = state.objects.iter().filter(|(_, it)| !is_the_control_planes(it));
        let (key, object) =
            candidates.find(|(key, _)| self.script.names.across_runs(key) == *child)?;
        self.looks_right(step, &state).then(|| (key.clone(), Value::clone(object)))
    }

    fn looks_right(&self, step: usize, state: &State) -> bool {
        self.script.looks_right.as_ref().is_none_or(|check| check(step, state))
    }

    async fn rest(&mut self, step: usize) -> Result<Waited, Error> {
        let check = self.script.looks_right.as_ref();
        self.session.rest(|state| check.is_some_and(|check| check(step, state))).await
    }

    async fn until_struck(&mut self, step: usize) -> Result<bool, Error> {
        Ok(self.rest(step).await? == Waited::Struck)
    }

    async fn writes(&self, audit: &Audit) -> Result<Vec<Write>, Error> {
        let writes = audit.requests().await?.user(self.cluster.user.name()).writes();
        let writes = writes.iter().filter(|it| traffic::counts(it.group())).map(|it| {
            let resource = resource_name(it.resource().unwrap_or_default(), it.group());
            Write {
                verb: it.verb().into(),
                key: traffic::key(&resource, it.namespace(), it.name()),
                subresource: it.subresource().map(String::from),
                code: it.code().unwrap_or_default(),
                refusal: it.refusal().map(String::from),
            }
        });
        Ok(writes.collect())
    }
}
