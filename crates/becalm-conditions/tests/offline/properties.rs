use std::time::Duration;

use becalm_conditions::{Conditions, Polarity, Rule, Source};
use fastrand::Rng;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

use crate::{at, condition};

fn members(rng: &mut Rng) -> Vec<Condition> {
    let count = rng.usize(..12);
    let member = |_| {
        let mut pick = |words: &[&'static str]| words[rng.usize(..words.len())];
        let type_ =
            [pick(&["", "A", "B", "x.io/C"]), pick(&["Available", "Degraded", "Ready", "Valid"])];
        let status = pick(&["True", "False", "Unknown", "true"]);
        let reason = pick(&["", "AsExpected", "Err", "not camel!", "1"]);
        let message = pick(&["", "x", "y\nx", "日本"]).repeat([1, 1, 1, 6000][rng.usize(..4)]);
        Condition {
            observed_generation: rng.bool().then(|| rng.i64(1..=3)),
            last_transition_time: Time(at(-rng.i64(0..200))),
            ..condition(&type_.concat(), status, reason, &message)
        }
    };
    (0..count).map(member).collect()
}

fn rules() -> [Rule; 3] {
    let degraded = Rule::degraded().member("AValid", Polarity::TrueIsHealthy);
    [Rule::available(), degraded.inertia(Duration::from_secs(100)), Rule::ready()]
}

#[test]
fn order_does_not_matter() {
    for seed in 0..300 {
        let mut rng = Rng::with_seed(seed);
        let mut members = members(&mut rng);
        let mut fold = || {
            rng.shuffle(&mut members);
            let (left, right) = members.split_at(rng.usize(..=members.len()));
            let sources = [left, right].map(|part| Source::new(part, Some(2)));
            let mut list = Vec::<Condition>::new();
            let mut grouped = Vec::<Condition>::new();
            let folded = rules().map(|rule| {
                let objects = members.chunks(1).map(|one| (&one[0].type_, Source::new(one, None)));
                Conditions::new(&mut grouped, None, at(0)).fold_objects(&rule, objects);
                Conditions::new(&mut list, None, at(0)).fold_with(&rule, &sources)
            });
            (list, grouped, folded)
        };
        assert!(fold() == fold(), "seed {seed}");
    }
}

#[test]
fn a_second_fold_changes_nothing() {
    for seed in 0..500 {
        let mut list = members(&mut Rng::with_seed(seed));
        let mut pass = || {
            let mut conditions = Conditions::new(&mut list, Some(2), at(0));
            (rules().map(|rule| conditions.fold(&rule)), conditions.changed())
        };
        let (first, _) = pass();
        assert_eq!(pass(), (first, false), "seed {seed}");
    }
}
