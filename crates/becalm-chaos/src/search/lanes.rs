//! Spreads runs over several control planes. A run mostly waits, so they go well side by side.

use std::collections::VecDeque;

use futures::future::{join_all, try_join_all};
use parking_lot::Mutex;

use crate::{
    Error, Scenario,
    cluster::Cluster,
    disturbance::Names,
    operator::Operator,
    run::{Pace, Player, Run, Script},
    scenario::{Step, is_crd},
    secrets::Secrets,
    settings::Settings,
};

pub(super) struct Lanes<'a> {
    shared: Shared<'a>,
    clusters: Vec<Cluster>,
}

struct Shared<'a> {
    operator: &'a Operator,
    settings: &'a Settings,
    secrets: &'a Secrets,
    set_up: Vec<Step>,
}

impl<'a> Lanes<'a> {
    /// Starts one control plane, and the others once the scenario has proved to fit it.
    pub(super) async fn start(
        scenario: &Scenario,
        operator: &'a Operator,
        settings: &'a Settings,
        secrets: &'a Secrets,
    ) -> Result<Self, Error> {
        let mut shared = Shared { operator, settings, secrets, set_up: scenario.set_up.clone() };
        let mut cluster = Cluster::start(settings, &shared.set_up).await?;
        if scenario.objects().any(|it| cluster.mirror.seen().key_of(it).is_none()) {
            let crds = shared.operators_crds(&cluster).await?;
            shared.set_up.insert(0, crds);
            cluster = Cluster::start(settings, &shared.set_up).await?;
        }
        for step in &scenario.steps {
            step.objects.iter().try_for_each(|it| cluster.key_in(step, it).map(drop))?;
        }
        let others = (1..settings.jobs).map(|_| Cluster::start(settings, &shared.set_up));
        let mut clusters = try_join_all(others).await?;
        clusters.push(cluster);
        Ok(Self { shared, clusters })
    }

    /// Plays each script, and hands its index and its result to `take`.
    pub(super) async fn play(
        &mut self,
        doing: &str,
        scripts: &[Script<'_>],
        take: impl FnMut(usize, Result<Run, Error>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let queue = Mutex::new(VecDeque::from_iter(0..scripts.len()));
        let take = Mutex::new(take);
        let done = Mutex::new(0);
        let Self { shared, clusters } = self;
        let show = |done: usize| {
            (shared.settings.on_progress)(&format!("{doing}: {done} of {}", scripts.len()))
        };
        show(0);
        while !queue.lock().is_empty() {
            let is_alone = clusters.len() == 1;
            let work = async |cluster: &mut Cluster| -> Result<bool, Error> {
                loop {
                    let Some(index) = queue.lock().pop_front() else { return Ok(true) };
                    let result = shared
                        .play(cluster, &scripts[index])
                        .await
                        .inspect_err(|_| queue.lock().clear())?;
                    if !is_alone && matches!(result, Err(Error::Operator { .. })) {
                        queue.lock().push_front(index);
                        return Ok(false);
                    }
                    take.lock()(index, result).inspect_err(|_| queue.lock().clear())?;
                    *done.lock() += 1;
                    show(*done.lock());
                }
            };
            let results = join_all(clusters.iter_mut().map(work)).await;
            // An operator that listens on a fixed port cannot run beside a copy of itself.
            if results.into_iter().collect::<Result<Vec<bool>, Error>>()?.contains(&false) {
                clusters.truncate(1);
            }
        }
        Ok(())
    }
}

impl Shared<'_> {
    /// The outer error is the cluster's, and the inner one the run's.
    async fn play(
        &self,
        cluster: &mut Cluster,
        script: &Script<'_>,
    ) -> Result<Result<Run, Error>, Error> {
        let run = Player::play(cluster, self.operator, script, self.secrets).await;
        if cluster.reset().await.is_err() {
            *cluster = Cluster::start(self.settings, &self.set_up).await?;
        }
        Ok(run)
    }

    /// Many operators install their CRDs when they start. Those become part of the set-up, since the
    /// garbage collector would take half a minute to notice them in each run.
    async fn operators_crds(&self, cluster: &Cluster) -> Result<Step, Error> {
        let nothing =
            Step { name: "the operator's start".into(), deletes: false, objects: Vec::new() };
        let scenario = Scenario { set_up: Vec::new(), steps: vec![nothing.clone()] };
        let names = Names::default();
        let pace = Pace::brisk(self.settings.patience, Default::default());
        let script = Script::undisturbed(&scenario, &names, pace);
        let run = Player::play(cluster, self.operator, &script, self.secrets).await?;
        let created =
            run.changes().filter(|it| it.before.is_none()).filter_map(|it| it.after.as_deref());
        Ok(Step { objects: created.filter(|it| is_crd(it)).cloned().collect(), ..nothing })
    }
}
