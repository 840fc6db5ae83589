//! The undisturbed runs, against which every other is judged.

use std::collections::{BTreeMap, BTreeSet};

use super::reference::{self, Objects, Reference};
use crate::{
    Scenario,
    disturbance::{Disturbance, Names},
    run::Run,
    state::Key,
};

/// Undisturbed runs of the scenario, and of its variants that leave a step out.
pub(crate) struct Norm {
    /// The whole scenario comes first.
    pub(crate) variants: Vec<Variant>,
    pub(crate) names: Names,
}

pub(crate) struct Variant {
    pub(crate) scenario: Scenario,
    pub(crate) left_out: Option<usize>,
    pub(crate) runs: Vec<Run>,
    /// One for each step.
    pub(super) references: Vec<Reference>,
}

impl Norm {
    pub(crate) fn new(scenario: &Scenario) -> Self {
        let mut norm = Self { variants: Vec::new(), names: Names::default() };
        norm.add_variant(scenario.clone(), None);
        norm
    }

    pub(crate) fn add_variant(&mut self, scenario: Scenario, left_out: Option<usize>) {
        self.variants.push(Variant {
            scenario,
            left_out,
            runs: Vec::new(),
            references: Vec::new(),
        });
    }

    /// The undisturbed runs of the whole scenario.
    pub(crate) fn runs(&self) -> &[Run] {
        self.variants.first().map_or(&[], |whole| &whole.runs)
    }

    /// Works the names and the references out anew, after runs were added.
    pub(crate) fn learn(&mut self, ignored: &[(String, String)]) {
        self.names = Names(self.variants.iter().flat_map(|it| repeated_names(&it.runs)).collect());
        for variant in &mut self.variants {
            let samples = |step: usize| -> Vec<Objects> {
                let stages = variant.runs.iter().filter_map(|run| run.stages.get(step));
                let stages = stages.filter(|stage| !stage.is_restless);
                stages.map(|stage| reference::objects(&stage.state, &self.names, ignored)).collect()
            };
            let steps =
                (0..variant.scenario.steps.len()).map(samples).take_while(|it| it.len() >= 2);
            variant.references = steps.map(|samples| Reference::learn(&samples)).collect();
        }
    }

    /// The variants that a disturbed run may rightly resemble after `step`.
    pub(super) fn like(
        &self,
        disturbance: Option<&Disturbance>,
        step: usize,
    ) -> impl Iterator<Item = &Variant> {
        let cut_short = disturbance.and_then(Disturbance::cuts_short).filter(|cut| *cut < step);
        self.variants.iter().filter(move |it| it.left_out.is_none() || it.left_out == cut_short)
    }
}

/// A name that two runs share was not generated.
fn repeated_names(runs: &[Run]) -> BTreeSet<Key> {
    let mut counts: BTreeMap<&Key, usize> = BTreeMap::new();
    for run in runs {
        let at_rest = run.stages.iter().flat_map(|stage| stage.state.objects.keys());
        let written = run.writes().map(|write| &write.key).filter(|key| !key.name.is_empty());
        let keys: BTreeSet<&Key> =
            at_rest.chain(written).chain(run.changes().map(|it| &it.key)).collect();
        keys.into_iter().for_each(|key| *counts.entry(key).or_default() += 1);
    }
    counts.into_iter().filter(|(_, count)| *count >= 2).map(|(key, _)| key.clone()).collect()
}
