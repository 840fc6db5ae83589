//! The shipped role, beside the one that the audit log calls for.

use std::collections::BTreeSet;

use becalm_tests::{database::RBAC, manifests};
use k8s_openapi::api::rbac::v1::PolicyRule;

use super::*;

fn rights(rules: &[PolicyRule]) -> BTreeSet<String> {
    let mut rights = BTreeSet::new();
    for rule in rules {
        for resource in rule.resources.iter().flatten() {
            rights.extend(rule.verbs.iter().map(|verb| format!("{verb} {resource}")));
        }
    }
    rights
}

#[tokio::test]
async fn the_shipped_role_is_what_a_whole_life_needs_and_no_more() {
    let server = server().await;
    let example = ExampleDatabase::install(&server).await.unwrap();
    install_monitors(&server).await;
    let audit = server.audit();
    let proxy = server.proxy(&example.fixture.user).await.unwrap();
    let mut is_first = true;
    proxy.intercept(move |call| {
        (call.path().ends_with("/status") && std::mem::take(&mut is_first)).then(Fault::hold)
    });
    let mut command = tokio::process::Command::new(env!("CARGO_BIN_EXE_run-database"));
    command.arg("--kubeconfig").arg(proxy.kubeconfig()).stderr(Stdio::null());
    let _operator = command.kill_on_drop(true).spawn().unwrap();
    example.create("db", json!({"main": {"replicas": 1}, "spare": {}})).await.unwrap();
    // Only a status write that meets a conflict needs `update`.
    let status = proxy.held().await;
    example.set("db", json!({"ui": true})).await.unwrap();
    status.resume();
    example.ready("db").await.unwrap();
    for edit in [json!({"image": "database:2"}), json!({"storage": "2Gi"})] {
        example.set("db", edit).await.unwrap();
        example.ready("db").await.unwrap();
    }
    for (kind, name) in [
        ("ConfigMap", "db"),
        ("Deployment", "db-ui"),
        ("PodDisruptionBudget", "db-main"),
        ("Secret", "db"),
        ("Service", "db-main"),
        ("ServiceMonitor", "db"),
    ] {
        let label = "app.kubernetes.io/instance";
        let drift = json!({"metadata": {"labels": {label: "drifted"}}});
        example.fixture.cluster.patch(&object(kind, name), &drift, "user").await.unwrap();
        example.until(kind, name, |it| it["metadata"]["labels"][label] == "db").await.unwrap();
    }
    example.set("db", json!({"ui": false, "groups": {"spare": null}})).await.unwrap();
    example.ready("db").await.unwrap();

    let requests = async || anyhow::Ok(audit.requests().await?.user(example.fixture.user.name()));
    let has_renewed =
        async || Ok(requests().await?.resource("leases").verb("update").iter().next().map(drop));
    eventually("the Lease is renewed", has_renewed).await.unwrap();
    let needed = rights(&requests().await.unwrap().least_role("needed").rules.unwrap());
    let roles = manifests::from_yaml(RBAC).unwrap();
    let rules = roles.iter().filter_map(|role| role["rules"].as_array()).flatten();
    let shipped = rights(&rules.cloned().map(typed).collect::<Vec<_>>());
    let unused: Vec<_> = shipped.difference(&needed).collect();
    let missing: Vec<_> = needed.difference(&shipped).collect();
    assert!(unused.is_empty() && missing.is_empty(), "unused {unused:?}, missing {missing:?}");
}
