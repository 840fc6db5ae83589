//! What a parent's user is told, and when a pass may begin.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use becalm_operator::{Monitor, becalm_conditions::Report};
use becalm_tests::{Cluster, operator::condition};
use k8s_openapi::api::apps::v1::Deployment;
use prometheus_client::{encoding::text::encode, registry::Registry};

use super::*;

/// The reasons of the Events about the Shops, sorted.
async fn events(fixture: &Fixture<'_>) -> Vec<String> {
    let events = fixture
        .list("events")
        .await
        .into_iter()
        .filter(|it| it["involvedObject"]["kind"] == "Shop");
    let mut reasons: Vec<String> = events.map(|mut it| typed(it["reason"].take())).collect();
    reasons.sort();
    reasons
}

fn metric(registry: &Registry, name: &str) -> f64 {
    let mut text = String::new();
    encode(&mut text, registry).unwrap();
    text.lines().find_map(|line| line.strip_prefix(name)?.trim().parse().ok()).unwrap()
}

#[tokio::test]
async fn however_a_pass_fails_the_status_says_so_and_nothing_is_pruned() {
    let fixture = with_shops().await;
    let mut registry = Registry::default();
    let monitor = Monitor::register(&mut registry);
    let mut running = start(operator(&fixture, fixture.server.client()).monitor(&monitor));
    let shop = fixture.put(&shop(&fixture, "shop", json!({"pages": ["old"]}))).await;
    let old = fixture.object("v1", "ConfigMap", "old");
    fixture.until(&shop, |it| has_ready(it, "True")).await;
    until("the parents are listed", || monitor.is_synced() && monitor.is_active()).await;

    for (mode, pages, also, message) in [
        ("down", json!([]), "Reconciling", "was not answered"),
        ("wrong", json!([]), "Stalled", "no such size"),
        ("panic", json!([]), "Reconciling", "has panicked"),
        ("", json!(["Not_A_Name"]), "Stalled", "Not_A_Name"),
        ("unfit", json!(["old"]), "Reconciling", "cannot write the status"),
    ] {
        let before = metric(&registry, "becalm_failed_passes_total");
        let told = edit(&fixture, &shop, json!({"mode": mode, "pages": pages}), "False").await;
        assert!(condition(&told, also)["message"].as_str().unwrap().contains(message), "{told}");
        assert_eq!(told["status"]["observedGeneration"], told["metadata"]["generation"]);
        assert_eq!(told["status"]["count"], 1);
        assert!(!told.to_string().contains("hunter2") && exists(&fixture, &old).await);
        let has_failed_again = || metric(&registry, "becalm_failed_passes_total") >= before + 2.0;
        until("it has failed again", has_failed_again).await;
    }
    let told = edit(&fixture, &shop, json!({"mode": "", "pages": ["new"]}), "True").await;
    assert_eq!(told["status"]["conditions"].as_array().unwrap().len(), 1);
    assert!(!exists(&fixture, &old).await && told["metadata"]["finalizers"].is_null());

    let all = async || Ok(Some(events(&fixture).await).filter(|it| it.contains(&"Pruned".into())));
    let expected = [&["Created", "Created", "Pruned"][..], &["ReconciliationFailed"; 5]].concat();
    assert_eq!(eventually("the prune is told", all).await.unwrap(), expected);
    assert!(monitor.is_healthy());
    running.0.abort();
    drop((&mut running.0).await);
    assert!(!monitor.is_healthy() && !monitor.is_synced());
}

#[tokio::test]
async fn with_only_roles_an_unreadable_parent_stops_no_other_and_rest_is_silent() {
    let tenants = [with_shops().await, with_shops().await];
    let mut registry = Registry::default();
    let user = tenants[0].server.user(&format!("shops-{}", tenants[0].namespace)).await.unwrap();
    for fixture in &tenants {
        let rule = |group: &str, resource: &str, verbs: &[&str]| json!({"apiGroups": [group], "resources": [resource], "verbs": verbs});
        let mut role = fixture.object("rbac.authorization.k8s.io/v1", "Role", US);
        role["rules"] = json!([
            rule("test.example", "shops", &["get", "list", "watch", "patch"]),
            rule("test.example", "shops/status", &["patch", "update"]),
            rule("", "configmaps", &["get", "list", "watch", "create", "patch", "delete"]),
            rule("events.k8s.io", "events", &["create"]),
        ]);
        let mut binding = fixture.object("rbac.authorization.k8s.io/v1", "RoleBinding", US);
        binding["roleRef"] =
            json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": US});
        binding["subjects"] = json!([{"kind": "User", "name": user.name()}]);
        fixture.put(&role).await;
        fixture.put(&binding).await;
        let limited = Cluster::new(user.client());
        let path = format!("/api/v1/namespaces/{}/configmaps", fixture.namespace);
        eventually("the role is in force", async || Ok(limited.get_path(&path).await.ok()))
            .await
            .unwrap();
    }
    let odd = tenants[0].put(&shop(&tenants[0], "odd", json!({"pages": 7}))).await;
    let monitor = Monitor::register(&mut registry);
    let operator = || {
        let namespaces = tenants.iter().map(|it| &it.namespace);
        operator(&tenants[0], user.client()).namespaces(namespaces).monitor(&monitor)
    };
    let mut running = start(operator());
    for fixture in &tenants {
        let shop = fixture.put(&shop(fixture, "shop", json!({"pages": ["home"]}))).await;
        fixture.until(&shop, |it| has_ready(it, "True")).await;
    }
    let told = tenants[0].until(&odd, |it| has_ready(it, "False")).await;
    assert!(condition(&told, "Stalled")["message"].as_str().unwrap().contains("cannot read it"));
    edit(&tenants[0], &odd, json!({"pages": ["mended"]}), "True").await;

    running.0.abort();
    drop((&mut running.0).await);
    let audit = tenants[0].server.audit();
    let passes = || metric(&registry, "becalm_pass_seconds_count");
    let before = passes();
    let _running = start(operator());
    until("each parent has had a pass", || passes() >= before + 3.0).await;
    let requests = audit.requests().await.unwrap().user(user.name());
    // The Event of the last change may have been on its way when the first operator was stopped.
    assert!(requests.writes().iter().all(|it| it.resource() == Some("events")), "{requests}");
    assert!(requests.iter().all(|it| it.code() != Some(403)), "{requests}");
}

#[tokio::test]
async fn no_pass_starts_from_a_parent_older_than_our_own_status() {
    let fixture = with_shops().await;
    let user = fixture.server.superuser(&format!("shops-{}", fixture.namespace)).await.unwrap();
    let proxy = Arc::new(fixture.server.proxy(&user).await.unwrap());
    fixture.put(&shop(&fixture, "shop", json!({}))).await;
    let seen = Mutex::new(Vec::new());
    let count = async |shop: &Shop, pass: &Context<'_>| {
        proxy.hold_watches("shops");
        let count = shop.status.as_ref().map_or(0, |it| it.count);
        seen.lock().unwrap().push(count);
        pass.set_status(json!({"count": count + 1}));
        pass.call_again_in(Duration::from_millis(1));
        Ok(())
    };
    tokio::select! {
        ended = operator(&fixture, proxy.client()).run(count) => panic!("{ended:?}"),
        () = until("three passes have begun", || seen.lock().unwrap().len() >= 3) => {}
    }
    assert_eq!(seen.lock().unwrap()[..3], [0, 1, 2]);
}

#[tokio::test]
async fn ready_is_true_only_for_a_generation_that_is_rolled_out_and_a_pause_writes_no_child() {
    let fixture = with_shops().await;
    let web = fixture.workload("Deployment", "web");
    let mut desired: Deployment = typed(web.clone());
    desired.spec.as_mut().unwrap().replicas = Some(3);
    let operator =
        operator(&fixture, fixture.server.client()).pause_when(|it| it.spec.mode == "paused");
    let _running = Running(tokio::spawn(operator.run(async move |shop, pass| {
        let mut desired = desired.clone();
        let pod = desired.spec.as_mut().unwrap().template.spec.as_mut().unwrap();
        pod.containers[0].image = shop.spec.pages.first().cloned();
        pass.set_condition(Report::new("Paused", pass.is_paused(), "AsAsked")?);
        pass.apply(&desired).await?;
        Ok(())
    })));
    let shop = fixture.put(&shop(&fixture, "shop", json!({"pages": ["app:0"]}))).await;
    let image = |web: &Value| web["spec"]["template"]["spec"]["containers"][0]["image"].clone();
    for wanted in ["app:1", "app:2", "app:3"] {
        edit(&fixture, &shop, json!({"pages": [wanted]}), "True").await;
        let web = fixture.get(&web).await;
        let counts =
            ["replicas", "updatedReplicas", "availableReplicas"].map(|it| &web["status"][it]);
        assert!(image(&web) == wanted && counts.iter().all(|it| **it == 3), "{web}");
        assert_eq!(web["status"]["observedGeneration"], web["metadata"]["generation"]);
    }
    let told = edit(&fixture, &shop, json!({"mode": "paused", "pages": ["app:4"]}), "False").await;
    assert_eq!(condition(&told, "Ready")["reason"], "Paused");
    assert_eq!(condition(&told, "Paused")["status"], "True");
    assert_eq!(image(&fixture.get(&web).await), "app:3");
}
