//! Many writers, one object.

use std::{pin::pin, process::Command, time::Duration};

use becalm_conditions::{Conditions, Report};
use becalm_retry::{Error, Retry};
use becalm_tests::Cluster;
use futures::future::{Either, join_all, select};
use k8s_openapi::{
    api::core::v1::ConfigMap, apimachinery::pkg::apis::meta::v1::Condition, jiff::Timestamp,
};
use kube::{Api, api::DynamicObject};
use serde_json::{Value, json};

use super::{Fixture, count, counter, increment, meanwhile, store_counter};
use crate::{install_kind, server, typed};

#[tokio::test]
async fn sixty_four_writers_lose_nothing_and_log_nothing() {
    let server = server().await;
    let cluster = Cluster::new(server.client());
    let counter = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "counter"}, "data": {"count": "0"}});
    for (flags, most_requests) in [(&[][..], 1.2), (&["--separate"], 20.0)] {
        cluster.apply(&counter, "setup").await.unwrap();
        let user = server.superuser(&format!("contend{}", flags.concat())).await.unwrap();
        let audit = server.audit();
        let mut command = Command::new(env!("CARGO_BIN_EXE_run-contend"));
        let output = command.arg(user.kubeconfig()).args(["64", "5"]).args(flags).output().unwrap();
        let log = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.success(), "{log}");
        assert!(log.contains("INFO") && !log.contains("WARN") && !log.contains("ERROR"), "{log}");
        assert_eq!(cluster.get(&counter).await.unwrap()["data"]["count"], "320");
        let per_update = audit.requests().await.unwrap().user(user.name()).len() as f64 / 320.0;
        println!("{per_update} requests per update: {log}");
        assert!((1.0..=most_requests).contains(&per_update), "{per_update}");
    }
}

fn set_condition(object: &mut DynamicObject, type_: &str) {
    let stored = &mut object.data["status"]["conditions"];
    let mut list = typed::<Option<Vec<Condition>>>(stored.take()).unwrap_or_default();
    Conditions::new(&mut list, None, Timestamp::now())
        .set(Report::new(type_, true, "Done").unwrap());
    *stored = json!(list);
}

fn types(object: &DynamicObject) -> Vec<&str> {
    let conditions = object.data["status"]["conditions"].as_array().unwrap();
    conditions.iter().map(|condition| condition["type"].as_str().unwrap()).collect()
}

async fn with_conditions(kind: &str, is_keyed: bool) -> (Api<DynamicObject>, DynamicObject) {
    let mut list = json!({"type": "array", "items": {"type": "object", "required": ["type"],
        "properties": {"type": {"type": "string"}}, "x-kubernetes-preserve-unknown-fields": true}});
    if is_keyed {
        list["x-kubernetes-list-type"] = json!("map");
        list["x-kubernetes-list-map-keys"] = json!(["type"]);
    }
    let status = json!({"status": {"type": "object", "properties": {"conditions": list}}});
    let resource = install_kind(kind, status).await;
    let server = server().await;
    let api = Api::namespaced_with(server.client(), &server.namespace().await.unwrap(), &resource);
    let created = api.create(&Default::default(), &DynamicObject::new("o", &resource)).await;
    (api, created.unwrap())
}

#[tokio::test]
async fn eight_controllers_lose_no_condition() {
    let all = ["A", "B", "C", "D", "E", "F", "G", "H"];
    for (kind, is_keyed, is_shared) in [
        ("KeyedA", true, true),
        ("KeyedB", true, false),
        ("AtomicA", false, true),
        ("AtomicB", false, false),
    ] {
        let (api, cached) = with_conditions(kind, is_keyed).await;
        let shared = Retry::new();
        let controllers = all.map(|type_| {
            let retry = if is_shared { shared.clone() } else { Retry::new() };
            let api = api.clone();
            let cached = cached.clone();
            tokio::spawn(async move {
                retry.update_status(&api, &cached, |object| set_condition(object, type_)).await
            })
        });
        for result in join_all(controllers).await {
            assert!(result.unwrap().unwrap().was_written());
        }
        assert_eq!(types(&api.get("o").await.unwrap()), all, "{kind}");
    }
}

#[tokio::test]
async fn another_writers_condition_survives() {
    let (api, cached) = with_conditions("Audited", false).await;
    let resource = api.resource_url();
    let mut calls = 0;
    let change = |object: &mut DynamicObject| {
        calls += 1;
        if calls == 1 {
            meanwhile(async |_| {
                let mut audited = cached.clone();
                set_condition(&mut audited, "Audited");
                let request = http::Request::put(format!("{resource}/o/status"));
                let request = request.body(serde_json::to_vec(&audited).unwrap()).unwrap();
                server().await.client().request::<Value>(request).await.unwrap();
            });
        }
        set_condition(object, "Ready");
    };
    let updated = Retry::new().update_status(&api, "o", change).await.unwrap();
    assert_eq!(types(updated.object()), ["Audited", "Ready"]);
}

#[tokio::test]
async fn a_task_that_waits_blocks_only_its_own_object_and_only_while_it_lives() {
    let fixture = Fixture::new().await;
    store_counter(&fixture).await;
    let other = json!({"metadata": {"name": "d"}, "data": {"count": "0"}});
    fixture.maps.create(&Default::default(), &typed(other)).await.unwrap();
    let (asleep, mut heard) = tokio::sync::mpsc::unbounded_channel();
    let retry = Retry::new().schedule(move || {
        let asleep = asleep.clone();
        std::iter::repeat(Duration::from_secs(3600)).inspect(move |_| asleep.send(()).unwrap())
    });
    let conflict = |map: &mut ConfigMap| {
        let patch = json!({"data": {"count": "10"}});
        meanwhile(async |other| {
            drop(other.patch(&counter(&fixture), &patch, "other").await.unwrap())
        });
        increment(map);
    };
    let sleeper = Box::pin(retry.update(&fixture.maps, "c", conflict));
    let Either::Right((_, sleeper)) = select(sleeper, pin!(heard.recv())).await else {
        panic!("there was no conflict");
    };

    retry.update(&fixture.maps, "d", increment).await.unwrap();
    let impatient = retry.clone().deadline(Duration::from_millis(100));
    let blocked = impatient.update(&fixture.maps, "c", increment).await;
    assert!(
        matches!(blocked, Err(Error::GaveUp { attempts: 0, timed_out: true, .. })),
        "{blocked:?}"
    );

    drop(sleeper);
    assert_eq!(count(retry.update(&fixture.maps, "c", increment).await.unwrap().object()), "11");
}
