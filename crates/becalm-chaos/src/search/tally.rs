//! Counts how often each suspected bug has been seen, and says which need another run.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    disturbance::Disturbance,
    judge::{Sighting, Signature},
};

/// A run is repeated at most twice.
const MOST_TRIES: usize = 3;

/// The disturbance of a run, if it has one.
pub(super) type Which = Option<Disturbance>;

#[derive(Default)]
pub(super) struct Tally(BTreeMap<Which, Tries>);

#[derive(Default)]
struct Tries {
    repeats: usize,
    /// What the last run showed.
    open: BTreeSet<Signature>,
    seen: BTreeMap<Signature, Seen>,
}

#[derive(Default)]
struct Seen {
    runs: usize,
    /// The last sighting in a patient run.
    patient: Option<Sighting>,
}

impl Tally {
    pub(super) fn add(
        &mut self,
        which: Option<&Disturbance>,
        sightings: Vec<(Signature, Sighting)>,
        is_patient: bool,
    ) {
        let tries = self.0.entry(which.cloned()).or_default();
        tries.repeats += usize::from(is_patient);
        if is_patient {
            tries.open.clear();
        }
        // A stage can repeat what an earlier one showed, and the first sighting tells most.
        let distinct: BTreeMap<Signature, Sighting> = sightings.into_iter().rev().collect();
        for (signature, sighting) in distinct {
            let seen = tries.seen.entry(signature.clone()).or_default();
            seen.runs += 1;
            if is_patient {
                seen.patient = Some(sighting);
            }
            tries.open.insert(signature);
        }
    }

    /// Each bug that has shown twice under one disturbance, at least once in a patient run. The
    /// simplest disturbance stands for the others.
    pub(super) fn confirmed(&self) -> BTreeMap<&Signature, (&Which, &Sighting)> {
        let mut confirmed = BTreeMap::new();
        for (which, tries) in &self.0 {
            for (signature, seen) in tries.seen.iter().filter(|(_, seen)| seen.runs >= 2) {
                if let Some(sighting) = &seen.patient {
                    confirmed.entry(signature).or_insert((which, sighting));
                }
            }
        }
        confirmed
    }

    /// The runs to repeat. With `fewest`, one run is enough for each signature.
    pub(super) fn suspects(&self, fewest: bool) -> Vec<Which> {
        let mut covered: BTreeSet<&Signature> = self.confirmed().into_keys().collect();
        let mut suspects = Vec::new();
        for (which, tries) in self.0.iter().filter(|(_, tries)| tries.repeats + 1 < MOST_TRIES) {
            if tries.open.iter().any(|signature| !covered.contains(signature)) {
                suspects.push(which.clone());
                covered.extend(tries.open.iter().filter(|_| fewest));
            }
        }
        suspects
    }

    /// How many runs showed something that is in no finding.
    pub(super) fn unconfirmed(&self) -> usize {
        let confirmed = self.confirmed();
        self.0
            .values()
            .filter(|tries| tries.seen.keys().any(|it| !confirmed.contains_key(it)))
            .count()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{FindingKind, disturbance::What, state::Key};

    fn down(step: usize) -> Disturbance {
        Disturbance { step, what: What::Down { steps: 1 } }
    }

    fn missing(name: &str) -> Vec<(Signature, Sighting)> {
        let sighting = Sighting::new(FindingKind::Diverged, &Key::new("pods", "", name), "");
        vec![((sighting.kind, sighting.key.clone()), sighting)]
    }

    #[test]
    fn only_what_a_patient_run_shows_again_is_confirmed() {
        let mut tally = Tally::default();
        (0..3).for_each(|step| tally.add(Some(&down(step)), missing("a"), false));
        assert_eq!(tally.suspects(true), [Some(down(0))]);

        tally.add(Some(&down(0)), Vec::new(), true);
        assert_eq!(tally.suspects(false), [Some(down(1)), Some(down(2))]);
        tally.add(Some(&down(1)), missing("b"), true);
        assert!(tally.confirmed().is_empty());

        tally.add(Some(&down(2)), missing("a"), true);
        assert_eq!(tally.suspects(false), [Some(down(1))]);
        tally.add(Some(&down(1)), missing("c"), true);
        assert!(tally.suspects(false).is_empty());
        let confirmed: Vec<_> = tally.confirmed().into_values().map(|it| it.0.clone()).collect();
        assert_eq!((confirmed, tally.unconfirmed()), (vec![Some(down(2))], 1));
    }
}
