//! becalm-chaos, on operators that run in this process.

use std::time::Duration;

use becalm_chaos::{Chaos, Error, Report, Scenario, manifests};
use becalm_tests::{
    database, operator, setting,
    site::{self, Bug},
};
use example_database::{Database, apply_children};
use k8s_openapi::api::core::v1::Secret;
use kube::{Client, CustomResourceExt};
use serde_json::{Value, json};

/// The operators of these tests retry within a second, so they need little patience.
fn quick(scenario: Scenario, only: &str) -> Chaos {
    Chaos::new(scenario).patience(Duration::from_secs(8)).jobs(2).only(only)
}

async fn search(bug: Bug, only: &str) -> Report {
    let scenario = Scenario::new().install([site::crd()]).apply("create", [site::manifest("1")]);
    let scenario = scenario.apply("upgrade", [site::manifest("2")]);
    quick(scenario, only).run(move |client| site::run(client, Some(bug))).await.unwrap()
}

fn headlines(report: &Report) -> Vec<String> {
    report.findings().iter().map(|it| format!("{}: {}", it.kind(), it.object())).collect()
}

#[tokio::test]
async fn a_correct_operator_passes_the_whole_search() {
    let report = Chaos::new(site::scenario()).run(|client| site::run(client, None)).await.unwrap();
    report.assert_clean();
    assert!(report.runs() - report.not_reached() >= 60 && report.left_out() == 0, "{report}");
}

#[tokio::test]
async fn an_update_that_a_kill_loses_is_diverged() {
    let report = search(Bug::Diverged, "kill/2/patch/configmaps").await;
    let headlines = headlines(&report);
    let [deployment, pod] = &headlines[..] else { panic!("{report}") };
    assert_eq!(deployment, "diverged: deployments.apps default/shop");
    assert!(pod.starts_with("diverged: pods default/shop-"), "{report}");
    let finding = &report.findings()[0];
    assert_eq!(finding.fields(), ["spec.template.spec.containers[name=shop].image"]);
    assert_eq!(finding.run(), "kill/2/patch/configmaps/default/shop/1");
    assert!(finding.message().contains(r#"is "shop:1", and undisturbed "shop:2""#), "{finding}");
    assert!(finding.last_writes().contains(&"patch configmaps default/shop -> 200".into()));
    assert!(report.runs() == 1 && report.left_out() > 40, "{report}");
}

#[tokio::test]
async fn writes_that_change_nothing_are_restless() {
    let report = search(Bug::Restless, "kill").await;
    assert_eq!(headlines(&report), ["restless: services default/shop"]);
    assert!(report.to_string().contains("the writes change nothing"), "{report}");
    assert_eq!(report.runs(), 0);
}

#[tokio::test]
async fn a_delete_to_fix_a_label_is_recreated() {
    let report = search(Bug::Recreated, "relabel/1/services").await;
    assert_eq!(headlines(&report), ["recreated: services default/shop"]);
}

#[tokio::test]
async fn a_new_password_after_a_restart_is_overwritten_and_withheld() {
    let report = search(Bug::Overwritten, "down/2").await;
    assert_eq!(headlines(&report), ["overwritten: secrets default/shop"]);
    assert_eq!(report.findings()[0].fields(), ["data.password"]);
}

#[tokio::test]
async fn a_healthy_status_over_failing_writes_is_hidden() {
    let report = search(Bug::Hidden, "refuse/2/deployments.apps").await;
    assert_eq!(headlines(&report), ["hidden: sites.test.example default/shop"]);
}

#[tokio::test]
async fn an_in_without_values_is_refused() {
    let report = search(Bug::Refused, "kill").await;
    assert_eq!(headlines(&report), ["refused: deployments.apps default/shop"]);
    assert!(report.findings()[0].fields()[0].ends_with("matchExpressions[0].values"), "{report}");
}

#[tokio::test]
async fn logged_conflicts_are_noisy() {
    let report = search(Bug::Noisy, "undisturbed").await;
    assert_eq!(headlines(&report), ["noisy: sites.test.example default/shop"]);
}

#[tokio::test]
async fn a_spread_without_labels_is_an_empty_selector() {
    let report = search(Bug::EmptySelector, "undisturbed").await;
    assert_eq!(headlines(&report), ["empty-selector: deployments.apps default/shop"]);
}

#[tokio::test]
async fn an_invariant_is_checked_and_what_it_says_of_a_secret_is_withheld() {
    let scenario = Scenario::new().apply("create", [site::crd(), site::manifest("1")]);
    let chaos = quick(scenario, "undisturbed").invariant("no Secret", |state| {
        let Some(secret) = state.all::<Secret>().next() else { return Ok(()) };
        let password = secret.data.unwrap().remove("password").unwrap();
        Err(format!("it holds {} or {}", String::from_utf8_lossy(&password.0), json!(password)))
    });
    let report = chaos.run(|client| site::run(client, None)).await.unwrap();
    assert_eq!(headlines(&report), ["invariant: no Secret"]);
    assert_eq!(report.findings()[0].message(), r#"it holds (withheld) or "(withheld)""#);
}

#[tokio::test]
async fn an_operator_that_returns_is_an_error_with_its_log() {
    let operator = async |_| {
        tracing::error!("no licence");
        Err::<(), u8>(7)
    };
    let error = quick(site::scenario(), "kill").jobs(1).run(operator).await.unwrap_err();
    let Error::Operator { output, .. } = &error else { panic!("{error}") };
    assert!(output.contains("no licence") && output.contains("Err(7)"), "{error}");
}

fn database_scenario() -> Scenario {
    let database = |storage: &str, groups: &[&str]| {
        let groups: Value = groups.iter().map(|name| (*name, json!({"replicas": 1}))).collect();
        let mut database = database::object("Database", "db");
        database["spec"] = json!({"image": "db:1", "storage": storage, "groups": groups});
        [database]
    };
    Scenario::new()
        .install([Database::crd()])
        .install(manifests::parse(database::RBAC).unwrap())
        .apply("create", database("1Gi", &["a", "b"]))
        .apply("grow", database("2Gi", &["a", "b"]))
        .apply("drop a group", database("2Gi", &["a"]))
        .apply("add it back", database("2Gi", &["a", "b"]))
        .delete("delete", database("2Gi", &["a", "b"]))
}

async fn run_database(client: Client) -> Result<(), becalm_operator::Error> {
    let operator = example_database::operator(client).shutdown_on(std::future::pending());
    operator.run(async |db, children| apply_children(db, children).await).await
}

/// A growth deletes a StatefulSet and leaves its pods to the next one, which may never come.
#[tokio::test]
async fn an_interrupted_growth_of_the_example_database_leaves_no_pod_behind() {
    let chaos =
        quick(database_scenario(), "kill-and-next-step/2/delete/statefulsets.apps/default/db-b");
    let report = chaos.as_user(database::ACCOUNT).run(run_database).await.unwrap();
    report.assert_clean();
    assert!(report.runs() > report.not_reached(), "{report}");
}

/// The Secret has no owner, so its stamp is the same in each undisturbed run, and a repair changes that.
#[tokio::test]
async fn the_stamp_of_a_repaired_child_is_no_divergence() {
    let database = json!({"apiVersion": "becalm.example/v1", "kind": "Database",
        "metadata": {"name": "db"}, "spec": {"image": "db:1", "storage": "1Gi"}});
    let scenario = Scenario::new().install([Database::crd()]).apply("create", [database]);
    let report = quick(scenario, "relabel/1/secrets").run(run_database).await.unwrap();
    report.assert_clean();
    assert!(report.runs() > report.not_reached(), "{report}");
}

/// `BECALM_CHAOS_RUNS` gives a larger sample, or with a large number the whole search.
fn sample(scenario: Scenario) -> Chaos {
    let runs = usize::try_from(setting("BECALM_CHAOS_RUNS", 6)).unwrap();
    Chaos::new(scenario)
        .budget(runs)
        .seed(setting("BECALM_SEED", 1))
        .on_progress(|line| println!("{line}"))
}

#[tokio::test]
async fn nothing_is_found_in_the_example_database() {
    let report =
        sample(database_scenario()).as_user(database::ACCOUNT).run(run_database).await.unwrap();
    println!("{report}");
    report.assert_clean();
}

#[tokio::test]
async fn nothing_is_found_in_the_example_operator() {
    let registry = |image: &str, priority: u32| {
        let mut registry = operator::object("Registry");
        registry["spec"] = json!({"namespace": "default", "image": image,
            "pruneSchedule": "0 3 * * *", "priority": priority, "unavailablePairs": []});
        [registry]
    };
    let program = env!("CARGO_BIN_EXE_run-operator");
    let scenario = Scenario::new()
        .install([crate::pipe(program, &["--print-crd"], "").unwrap()])
        .install(manifests::parse(operator::RBAC).unwrap())
        .apply("create", registry("registry:3", 1000))
        .apply("upgrade", registry("registry:4", 2000))
        .delete("delete", registry("registry:4", 2000));
    let script = r#"exec "$0" --kubeconfig "$KUBECONFIG" --metrics-addr 127.0.0.1:0"#;
    let mut command = std::process::Command::new("sh");
    command.args(["-c", script, program]);
    let report = sample(scenario).as_user(operator::ACCOUNT).run_command(command).await.unwrap();
    println!("{report}");
    report.assert_clean();
}
