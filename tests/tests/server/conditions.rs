//! becalm-conditions.

use becalm_conditions::{Conditions, Polarity, Report, Rule, Source};
use fastrand::Rng;
use k8s_openapi::{
    api::policy::v1::PodDisruptionBudget,
    apimachinery::pkg::apis::meta::v1::{Condition, Time},
    jiff::Timestamp,
};
use kube::Api;
use serde_json::json;

use crate::{pipe, server, typed};

#[test]
fn the_aggregate_example_shows_the_failing_pruner() {
    let rows = [
        ["Available", "True", "Ready", "The registry is ready"],
        ["Progressing", "False", "Ready", "The registry is ready"],
        ["ImagePrunerAvailable", "True", "AsExpected", "Pruner CronJob has been created"],
        ["ImagePrunerDegraded", "True", "SyncError", "Error: bad schedule"],
    ];
    let members =
        rows.map(|[t, s, r, m]| json!({"type": t, "status": s, "reason": r, "message": m}));
    let aggregate = |input: &str| pipe(env!("CARGO_BIN_EXE_run-aggregate"), &[], input);
    let results: Vec<Condition> = typed(aggregate(&json!(members).to_string()).unwrap());
    let results = results.iter().map(|c| [&c.type_, &c.status, &c.reason, &c.message]);
    let available =
        "Available: The registry is ready\nImagePrunerAvailable: Pruner CronJob has been created";
    let expected = [
        ["Available", "True", "Ready", available],
        ["Progressing", "False", "Ready", "Progressing: The registry is ready"],
        ["Degraded", "True", "ImagePrunerSyncError", "ImagePrunerDegraded: Error: bad schedule"],
    ];
    assert_eq!(results.collect::<Vec<_>>(), expected);
    assert!(aggregate("[{").unwrap_err().contains("line 1"));
}

fn text(rng: &mut Rng) -> String {
    let words =
        ["", "Err", "AsExpected", "not camel!", "9", "a:b,", "日本語", "🦀\n", "<\u{0}>", "é_"];
    rng.choice(words).unwrap().repeat(rng.choice([1, 1, 1, 400, 12_000]).unwrap())
}

fn members(rng: &mut Rng) -> Vec<Condition> {
    let count = rng.choice([0, 3, 8, 60]).unwrap();
    let member = |n: usize| Condition {
        type_: [
            rng.choice(["", "Db", "x.io/a-b", "9", "ü"]).unwrap(),
            &"N".repeat(n % 7),
            rng.choice(["Available", "Degraded", "Progressing", "Upgradeable"]).unwrap(),
        ]
        .concat(),
        status: rng.choice(["True", "False", "Unknown", "true"]).unwrap().into(),
        reason: text(rng),
        message: text(rng),
        last_transition_time: Time(Timestamp::from_nanosecond(rng.i128(..1 << 62).max(0)).unwrap()),
        observed_generation: rng.bool().then(|| rng.i64(0..3)),
    };
    (0..count).map(member).collect()
}

fn pass(list: &mut Vec<Condition>, seed: u64) -> bool {
    let rng = &mut Rng::with_seed(seed);
    let source = Source::new(&members(rng), Some(1)).prefix(rng.choice(["", "Sub"]).unwrap());
    let mut conditions = Conditions::new(list, Some(1), Timestamp::now());
    let failure: Result<(), _> = Err(std::io::Error::other(text(rng)));
    conditions.set(Report::degraded("OwnDegraded", "SyncError", &failure).unwrap());
    conditions.mirror(&source.clone().prefix("Copy"), &["Available"]).unwrap();
    let underscored = Rule::progressing().underscored_reasons();
    for rule in
        [Rule::available(), underscored, Rule::degraded(), Rule::upgradeable(), Rule::ready()]
    {
        conditions.fold_with(&rule, [&source]);
    }
    let rule = Rule::new("Workers", Polarity::TrueIsHealthy).unwrap();
    let workers = (0..rng.usize(..15)).map(|_| (text(rng), Source::new(&members(rng), None)));
    conditions.fold_objects(&rule.member("Available", Polarity::TrueIsHealthy), workers);
    conditions.changed()
}

#[tokio::test]
async fn the_server_accepts_whatever_comes_out_and_a_second_pass_changes_nothing() {
    let server = server().await;
    let api = Api::namespaced(server.client(), &server.namespace().await.unwrap());
    let budget: PodDisruptionBudget = typed(json!({"metadata": {"name": "b"}, "spec": {}}));
    let mut budget = api.create(&Default::default(), &budget).await.unwrap();
    fn list(budget: &mut PodDisruptionBudget) -> &mut Vec<Condition> {
        budget.status.get_or_insert_default().conditions.get_or_insert_default()
    }
    let mut longest = (0, 0);
    for seed in 0..100 {
        pass(list(&mut budget), seed);
        let written = api.replace_status("b", &Default::default(), &budget).await;
        budget = written.unwrap_or_else(|error| panic!("seed {seed}: {:.500}", error.to_string()));
        assert!(!pass(list(&mut budget), seed), "seed {seed}");
        for Condition { reason, message, .. } in list(&mut budget) {
            longest = (longest.0.max(reason.len()), longest.1.max(message.len()));
        }
    }
    assert!(longest.0 > 1000 && longest.1 > 32_700, "the limits were not reached: {longest:?}");

    list(&mut budget)[0].reason = "not camel!".into();
    let refusal = api.replace_status("b", &Default::default(), &budget).await;
    assert!(refusal.is_err(), "this status does not validate conditions");
}
