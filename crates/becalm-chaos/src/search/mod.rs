//! The course of a search.
//!
//! 1. Three patient undisturbed runs show which names and values vary anyway, how quick the operator
//!    is, and which writes there are to disturb.
//! 2. If they do not come to rest, a still more patient one decides whether the search ends here.
//! 3. Each step that a disturbance cuts short is left out of two further undisturbed runs.
//! 4. Each disturbance gets a brisk run, which moves on as soon as the state looks right.
//! 5. What looked wrong gets more undisturbed runs to compare with, and then a patient run.

mod lanes;
mod plan;
mod tally;

use std::collections::BTreeSet;

use lanes::Lanes;
use plan::UNDISTURBED;
use tally::{Tally, Which};

use crate::{
    Error, Finding, FindingKind, Report, Scenario,
    disturbance::Disturbance,
    judge::{Judge, Norm, Sighting, Signature},
    operator::Operator,
    run::{Habits, Pace, Run, Script},
    secrets::{Secrets, printable},
    settings::Settings,
    state::State,
};

const FIRST_SAMPLES: usize = 3;
/// How many more undisturbed runs a suspicion gets. A field that takes one of two values by chance
/// is the same in seven runs less than twice in a hundred.
const MORE_SAMPLES: usize = 4;

struct Search<'a> {
    scenario: &'a Scenario,
    settings: &'a Settings,
    secrets: &'a Secrets,
    lanes: Lanes<'a>,
    norm: Norm,
    habits: Habits,
    tally: Tally,
}

pub(crate) async fn run(
    scenario: Scenario,
    operator: &Operator,
    settings: &Settings,
) -> Result<Report, Error> {
    scenario.check()?;
    let secrets = Secrets::default();
    scenario.objects().for_each(|object| secrets.learn(object));
    (settings.on_progress)("starting the control planes");
    let mut search = Search {
        scenario: &scenario,
        settings,
        secrets: &secrets,
        lanes: Lanes::start(&scenario, operator, settings, &secrets).await?,
        norm: Norm::new(&scenario),
        habits: Habits::default(),
        tally: Tally::default(),
    };
    let mut report = Report { seed: settings.seed, ..Report::default() };
    search.learn_the_norm().await?;
    report.stopped_early = search.at_rest() < 2;
    if !report.stopped_early {
        let all =
            plan::all(&scenario, search.norm.runs(), &search.norm.names, settings.only.is_some());
        let chosen = plan::choose(all.clone(), settings)?;
        report.runs = chosen.len();
        report.left_out = all.len() - chosen.len();
        search.learn_variants(&chosen).await?;
        report.not_reached = search.disturb(&chosen).await?;
        search.confirm().await?;
    }
    report.findings = search
        .tally
        .confirmed()
        .into_values()
        .map(|(which, it)| search.finding(which, it))
        .collect();
    report.unconfirmed = search.tally.unconfirmed();
    report.set_aside(&settings.expected);
    Ok(report)
}

impl Search<'_> {
    fn judge(&self) -> Judge<'_> {
        let Self { scenario, settings, secrets, norm, .. } = self;
        Judge { norm, scenario, settings, secrets, disturbance: None }
    }

    /// How many undisturbed runs have left states to compare with.
    fn at_rest(&self) -> usize {
        let is_stuck = |run: &Run| {
            run.stages.iter().any(|stage| stage.is_restless)
                || self.judge().run(run).iter().any(|it| it.kind == FindingKind::Refused)
        };
        self.norm.runs().iter().filter(|run| !is_stuck(run)).count()
    }

    async fn learn_the_norm(&mut self) -> Result<(), Error> {
        let patience = self.settings.patience;
        self.sample(&[0; FIRST_SAMPLES], Pace::survey(patience)).await?;
        if self.at_rest() < 2 {
            let first = std::mem::take(&mut self.norm.variants[0].runs);
            self.sample(&[0; 2], Pace::second_survey(patience)).await?;
            // The first runs count only if time was not all that the operator needed.
            if self.at_rest() < 2 {
                self.norm.variants[0].runs.extend(first);
            }
        }
        self.habits =
            self.norm.runs().iter().map(|run| run.habits).fold(Habits::default(), Habits::slower);

        let judge = self.judge();
        let sightings: Vec<_> =
            self.norm.runs().iter().map(|run| signed(&judge, judge.run(run))).collect();
        for sightings in sightings {
            self.tally.add(None, sightings, true);
        }
        Ok(())
    }

    async fn learn_variants(&mut self, chosen: &[Disturbance]) -> Result<(), Error> {
        for step in chosen.iter().filter_map(Disturbance::cuts_short).collect::<BTreeSet<usize>>() {
            for scenario in self.scenario.without_step(step) {
                self.norm.add_variant(scenario, Some(step));
            }
        }
        let twice: Vec<usize> = (1..self.norm.variants.len()).flat_map(|it| [it, it]).collect();
        self.sample(&twice, Pace::brisk(self.settings.patience, self.habits)).await
    }

    /// Adds an undisturbed run to each of these variants of the scenario.
    async fn sample(&mut self, variants: &[usize], pace: Pace) -> Result<(), Error> {
        let script = |index: &usize| {
            Script::undisturbed(&self.norm.variants[*index].scenario, &self.norm.names, pace)
        };
        let scripts: Vec<Script<'_>> = variants.iter().map(script).collect();
        let mut runs = Vec::new();
        let take = |index: usize, result: Result<Run, Error>| {
            match result {
                // A step may need the one that was left out.
                Err(Error::Step { .. }) if variants[index] != 0 => {}
                result => runs.push((variants[index], result?)),
            }
            Ok(())
        };
        self.lanes.play("undisturbed runs", &scripts, take).await?;
        drop(scripts);
        for (variant, run) in runs {
            self.norm.variants[variant].runs.push(run);
        }
        self.norm.learn(&self.settings.ignored);
        Ok(())
    }

    /// Returns in how many runs the disturbance did not strike.
    async fn disturb(&mut self, chosen: &[Disturbance]) -> Result<usize, Error> {
        let runs: Vec<Which> = chosen.iter().cloned().map(Some).collect();
        self.try_each(&runs, false).await
    }

    async fn confirm(&mut self) -> Result<(), Error> {
        let suspects = self.tally.suspects(false);
        if suspects.iter().any(Option::is_some) {
            let cut: Vec<usize> =
                suspects.iter().flatten().filter_map(Disturbance::cuts_short).collect();
            let is_needed = |index: &usize| {
                self.norm.variants[*index].left_out.is_some_and(|it| cut.contains(&it))
            };
            let variants = (1..self.norm.variants.len()).filter(is_needed);
            let variants: Vec<usize> = variants.chain([0; MORE_SAMPLES]).collect();
            self.sample(&variants, Pace::survey(self.settings.patience)).await?;
        }
        let mut suspects = self.tally.suspects(true);
        while !suspects.is_empty() {
            self.try_each(&suspects, true).await?;
            suspects = self.tally.suspects(false);
        }
        Ok(())
    }

    async fn try_each(&mut self, runs: &[Which], is_patient: bool) -> Result<usize, Error> {
        let Self { scenario, settings, secrets, lanes, norm, habits, tally } = self;
        let (doing, pace) = match is_patient {
            true => ("confirming", Pace::patient(settings.patience, *habits)),
            false => ("disturbed runs", Pace::brisk(settings.patience, *habits)),
        };
        let base = Judge { norm, scenario, settings, secrets, disturbance: None };
        // A bug that shows undisturbed shows in every run, and says nothing about the disturbance.
        let confirmed = tally.confirmed().into_iter().filter(|(_, (which, _))| which.is_none());
        let known: &BTreeSet<Signature> =
            &confirmed.map(|(signature, _)| signature.clone()).collect();
        let judges: Vec<Judge<'_>> =
            runs.iter().map(|it| Judge { disturbance: it.as_ref(), ..base }).collect();
        let mut scripts = Vec::new();
        for judge in &judges {
            let looks_right = move |step: usize, state: &State| {
                judge.state(step, state).iter().all(|it| known.contains(&judge.signature(it)))
            };
            let mut script = Script::undisturbed(scenario, &norm.names, pace);
            script.disturbance = judge.disturbance;
            script.looks_right = Some(Box::new(looks_right));
            scripts.push(script);
        }
        let mut not_reached = 0;
        let take = |index: usize, result: Result<Run, Error>| {
            let judge = &judges[index];
            let run = match result {
                // A step that came too early may have needed what the operator had not made yet.
                Err(Error::Step { .. }) if judge.disturbance.is_some() => Run::default(),
                result => result?,
            };
            let is_reached = run.has_struck || judge.disturbance.is_none();
            not_reached += usize::from(!is_reached);
            let sightings = if is_reached { judge.run(&run) } else { Vec::new() };
            tally.add(judge.disturbance, signed(judge, sightings), is_patient);
            Ok(())
        };
        lanes.play(doing, &scripts, take).await?;
        Ok(not_reached)
    }

    fn finding(&self, which: &Which, sighting: &Sighting) -> Finding {
        let run = printable(&which.as_ref().map_or(UNDISTURBED.into(), Disturbance::name));
        let step = self.scenario.steps.get(sighting.step).map_or("", |step| &step.name);
        let lines = |texts: &[String]| texts.iter().map(|text| printable(text)).collect();
        Finding {
            kind: sighting.kind,
            object: printable(&sighting.key.to_string()),
            fields: lines(&sighting.fields),
            message: printable(&sighting.message),
            step: printable(step),
            disturbance: printable(
                &which.as_ref().map_or("none".into(), |it| it.describe(self.scenario)),
            ),
            last_writes: lines(&sighting.last_writes),
            replay: format!("--only {run}, or .only({run:?}) in a test"),
            run,
        }
    }
}

fn signed(judge: &Judge<'_>, sightings: Vec<Sighting>) -> Vec<(Signature, Sighting)> {
    sightings.into_iter().map(|it| (judge.signature(&it), it)).collect()
}
