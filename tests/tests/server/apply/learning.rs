//! An applier that learns the server's version and schemas.

use std::time::Duration;

use becalm_apply::{Conflicts, Outcome};
use becalm_testenv::Fault;
use becalm_testenv::TestServer;
use becalm_tests::{eventually, skip_time};
use serde_json::{Value, json};

use super::Fixture;
use crate::{
    deployment,
    equality::{
        every_kind,
        versions::{gated_objects, with_later_gates},
    },
    install_kind_on,
};

fn restart_learning(fixture: &mut Fixture<'_>) {
    fixture.restart();
    fixture.applier = fixture.applier.clone().learn_from_server();
}

async fn count_writes(fixture: &Fixture<'_>, object: &Value) -> usize {
    let audit = fixture.server.audit();
    fixture.apply(object).await.unwrap();
    audit.requests().await.unwrap().user(fixture.user.name()).writes().len()
}

/// Waits until the index has a URL for the group `test.example` other than `known`.
pub(super) async fn next_edition(fixture: &Fixture<'_>, known: &Value) -> Value {
    let probe = async || {
        let mut index = fixture.cluster.get_path("/openapi/v3").await?;
        Ok(Some(index["paths"]["apis/test.example/v1"].take()).filter(|url| url != known))
    };
    eventually("the schema is published", probe).await.unwrap()
}

#[tokio::test]
async fn after_a_restart_nothing_is_written_to_any_kind() {
    rests_after_a_restart(&TestServer::start().await.unwrap()).await;
}

#[tokio::test]
async fn nor_with_the_gates_of_later_versions() {
    rests_after_a_restart(&with_later_gates().start().await.unwrap()).await;
}

async fn rests_after_a_restart(server: &TestServer) {
    let mut fixture = Fixture::on(server).await;
    let (mut objects, _) = every_kind::objects(server).await;
    objects.push(fixture.manifest("{apiVersion: v1, kind: Namespace, metadata: {name: bare}}"));
    for (index, mut gated) in gated_objects().into_iter().enumerate() {
        gated["metadata"]["name"] = json!(format!("gated-{index}"));
        gated["metadata"]["namespace"] = json!(fixture.namespace);
        // A server refuses a field that it has never heard of, and what a dropped field leaves invalid.
        if fixture.cluster.dry_run_apply(&gated, "us").await.is_ok() {
            objects.push(gated);
        }
    }
    restart_learning(&mut fixture);
    for object in &objects {
        fixture.apply(object).await.unwrap();
    }

    restart_learning(&mut fixture);
    let audit = server.audit();
    for object in &objects {
        assert_eq!(fixture.apply(object).await.unwrap(), Outcome::Unchanged, "{object}");
    }
    let writes = audit.requests().await.unwrap().user(fixture.user.name()).writes();
    assert!(writes.is_empty(), "{writes}");
}

#[tokio::test]
async fn a_changed_crd_is_followed_without_a_restart() {
    let server = TestServer::start().await.unwrap();
    let mut fixture = Fixture::on(&server).await;
    let schema = |default: &str| {
        let item = json!({"type": "object", "properties": {"size": {"type": "string", "default": default}}});
        json!({"spec": {"type": "object", "properties": {"disks": {"type": "array", "items": item}}}})
    };
    install_kind_on(&server, "Rack", schema("first")).await;
    let first = next_edition(&fixture, &Value::Null).await;
    let rack = fixture.manifest("{apiVersion: test.example/v1, kind: Rack, spec: {disks: [{}]}}");
    fixture.apply(&rack).await.unwrap();
    restart_learning(&mut fixture);
    assert_eq!(count_writes(&fixture, &rack).await, 0);

    install_kind_on(&server, "Rack", schema("second")).await;
    next_edition(&fixture, &first).await;
    skip_time(Duration::from_secs(31)).await;
    fixture.apply(&rack).await.unwrap();
    assert_eq!(fixture.get(&rack).await["spec"]["disks"][0]["size"], "second");
    assert_eq!(count_writes(&fixture, &rack).await, 0);
}

#[tokio::test]
async fn a_running_applier_sends_a_field_once_its_gate_has_opened() {
    let server = TestServer::builder().kubernetes("1.34").start().await.unwrap();
    let mut fixture = Fixture::on(&server).await;
    restart_learning(&mut fixture);
    let web = deployment(&fixture.namespace, json!({"hostnameOverride": "own"}));
    let field = async |fixture: &Fixture<'_>| {
        fixture.get(&web).await["spec"]["template"]["spec"]["hostnameOverride"].take()
    };
    assert!(fixture.start(&web).await.await.unwrap().call_again_in().is_some());
    restart_learning(&mut fixture);
    for _ in 0..2 {
        assert_eq!((count_writes(&fixture, &web).await, field(&fixture).await), (0, Value::Null));
        skip_time(Duration::from_secs(600)).await;
    }

    server.restart_with(["--feature-gates=HostnameOverride=true"]).await.unwrap();
    fixture.causes();
    let outcome = fixture.apply(&web).await.unwrap();
    assert!(outcome.to_string().contains("hostnameOverride"), "{outcome}");
    assert_eq!((field(&fixture).await, fixture.causes()), (json!("own"), vec!["us".into()]));
    assert_eq!(fixture.start(&web).await.await.unwrap().call_again_in(), None);
}

#[tokio::test]
async fn without_discovery_it_works_as_before_and_says_so_once() {
    let mut fixture = Fixture::new().await;
    let proxy = fixture.server.proxy(&fixture.user).await.unwrap();
    proxy.intercept(|call| (!call.path().starts_with("/api")).then_some(Fault::status(403)));
    fixture.restart_with(proxy.client(), Conflicts::Force);
    fixture.applier = fixture.applier.clone().learn_from_server();
    let log = crate::log_of(async {
        let map = fixture.config_map("1");
        assert_eq!(fixture.apply(&map).await.unwrap(), Outcome::Created);
        skip_time(Duration::from_secs(31)).await;
        assert_eq!(count_writes(&fixture, &map).await, 0);
    });
    assert_eq!(log.await.matches("cannot learn from the server").count(), 1);
}
