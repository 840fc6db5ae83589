//! A change is made once, and nothing else with it, whatever becomes of requests and answers.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use becalm_apply::{Applier, Conflicts, Outcome};
use becalm_retry::{Error, Retry};
use becalm_testenv::Fault;
use fastrand::Rng;
use futures::future::join_all;
use k8s_openapi::api::core::v1::{ConfigMap, Pod, Secret};
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind},
    client::Body,
    discovery::Scope,
};
use serde_json::{Value, json};

use super::{Fixture, count, counter, increment, meanwhile, store_counter};
use crate::{install_kind, server, typed, webhook::serve_in};

/// The ConfigMaps behind the fixture's proxy, whose next write goes wrong.
async fn faulty_maps(fixture: &Fixture<'_>, fault: Fault) -> Api<ConfigMap> {
    fixture.proxy().await.intercept_write(0, fault);
    Api::namespaced(fixture.proxy().await.client(), &fixture.namespace)
}

#[tokio::test]
async fn a_write_whose_answer_is_lost_is_not_made_again() {
    for (fault, is_cached) in [Fault::status(504), Fault::status(500), Fault::reset()]
        .into_iter()
        .flat_map(|it| [(it, false), (it, true)])
    {
        let fixture = Fixture::new().await;
        let stored = store_counter(&fixture).await;
        let retry = Retry::new();
        let maps = faulty_maps(&fixture, fault.after_commit()).await;
        let result = if is_cached {
            retry.update(&maps, &stored, increment).await
        } else {
            retry.update(&maps, "c", increment).await
        };
        let error = result.unwrap_err();
        assert!(
            error.may_have_been_written() && error.to_string().contains("may have been written"),
            "{error}"
        );
        assert_eq!(count(&fixture.maps.get("c").await.unwrap()), "1");
    }

    let fixture = Fixture::new().await;
    store_counter(&fixture).await;
    let label = |map: &mut ConfigMap| drop(map.labels_mut().insert("a".into(), "b".into()));
    Retry::new()
        .update(&faulty_maps(&fixture, Fault::status(504).after_commit()).await, "c", label)
        .await
        .unwrap();
    let updated =
        Retry::new().update(&faulty_maps(&fixture, Fault::status(504)).await, "c", increment).await;
    assert_eq!(count(updated.unwrap().object()), "1");
}

fn faults() -> Vec<Fault> {
    [408, 429, 500, 502, 503, 504].map(Fault::status).into_iter().chain([Fault::reset()]).collect()
}

#[tokio::test]
async fn each_fault_before_or_after_the_commit_leaves_a_count_that_the_results_account_for() {
    for fault in faults().into_iter().flat_map(|it| [it, it.after_commit()]) {
        let fixture = Fixture::new().await;
        store_counter(&fixture).await;
        let mut done = 0;
        let mut doubted = 0;
        for (is_cached, has_a_rival) in [(false, false), (true, false), (false, true), (true, true)]
        {
            let maps = faulty_maps(&fixture, fault).await;
            let cached = fixture.maps.get("c").await.unwrap();
            let mut rival = has_a_rival.then(|| json!({"data": {"rival": is_cached.to_string()}}));
            let change = |map: &mut ConfigMap| {
                if let Some(patch) = rival.take() {
                    meanwhile(async |other| {
                        drop(other.patch(&counter(&fixture), &patch, "other").await.unwrap())
                    });
                }
                increment(map);
            };
            let result = match is_cached {
                true => Retry::new().update(&maps, &cached, change).await,
                false => Retry::new().update(&maps, "c", change).await,
            };
            done += usize::from(result.is_ok());
            doubted += usize::from(result.is_err_and(|error| error.may_have_been_written()));
            let stored: usize = count(&fixture.maps.get("c").await.unwrap()).parse().unwrap();
            assert!(
                (done..=done + doubted).contains(&stored),
                "{fault:?}: {stored} for {done} and {doubted}"
            );
        }
        assert_eq!(done + doubted, 4, "{fault:?}");
    }
}

#[tokio::test]
async fn a_real_conflict_after_a_429_or_503_is_still_absorbed() {
    for code in [429, 503] {
        let fixture = Fixture::new().await;
        store_counter(&fixture).await;
        let mut calls = 0;
        let change = |map: &mut ConfigMap| {
            calls += 1;
            if calls == 1 {
                let patch = json!({"data": {"count": "10"}});
                meanwhile(async |other| {
                    drop(other.patch(&counter(&fixture), &patch, "other").await.unwrap())
                });
            }
            increment(map);
        };
        let updated = Retry::new()
            .update(&faulty_maps(&fixture, Fault::status(code)).await, "c", change)
            .await;
        assert_eq!(count(updated.unwrap().object()), "11");
    }
}

#[tokio::test]
async fn sixty_four_writers_behind_a_faulty_proxy_can_account_for_the_count() {
    for (is_shared, may_commit) in [(true, false), (true, true), (false, false), (false, true)] {
        let fixture = Fixture::new().await;
        store_counter(&fixture).await;
        let shared = Retry::new();
        let mut rng = Rng::with_seed(3);
        fixture.proxy().await.intercept(move |_| {
            let fault = rng.choice(faults())?;
            let fault = if may_commit && rng.bool() { fault.after_commit() } else { fault };
            (rng.u8(..4) == 0).then_some(fault)
        });
        let maps = Api::namespaced(fixture.proxy().await.client(), &fixture.namespace);
        let write = async |_| {
            if is_shared { shared.clone() } else { Retry::new() }
                .update(&maps, "c", increment)
                .await
        };
        let results = join_all((0..64).map(write)).await;
        let done = results.iter().flatten().count();
        let doubted = results
            .iter()
            .filter(|result| result.as_ref().is_err_and(Error::may_have_been_written))
            .count();
        let stored: usize = count(&fixture.maps.get("c").await.unwrap()).parse().unwrap();
        println!(
            "shared {is_shared}, may commit {may_commit}: {done} Ok, {doubted} in doubt, the count is {stored}"
        );
        assert!(
            done > 0
                && doubted > 0
                && (done..=done + if may_commit { doubted } else { 0 }).contains(&stored)
        );
    }
}

/// The server here is a stand-in that takes 20 requests a second, on a clock that is paused.
#[tokio::test(start_paused = true)]
async fn under_twice_the_load_the_servers_rate_is_kept_up() {
    let stored = Arc::new(Mutex::new(
        json!({"metadata": {"name": "c", "uid": "u", "resourceVersion": "1"}, "data": {"count": "0"}}),
    ));
    let service = tower::service_fn(move |request: http::Request<Body>| {
        let stored = stored.clone();
        async move {
            tokio::time::sleep(Duration::from_millis(50)).await;
            if request.method() != "GET" {
                *stored.lock().unwrap() =
                    serde_json::from_slice(&request.into_body().collect_bytes().await?).unwrap();
            }
            Ok::<_, kube::Error>(http::Response::new(Body::from(
                stored.lock().unwrap().to_string().into_bytes(),
            )))
        }
    });
    let maps = Api::<ConfigMap>::all(Client::new(service, "default"));
    let retry = Retry::new().deadline(Duration::from_secs(1));
    let began = tokio::time::Instant::now();
    let arrive = async |index: u64| {
        tokio::time::sleep(Duration::from_millis(25 * index)).await;
        retry.update(&maps, "c", increment).await.map(|_| began.elapsed().as_secs())
    };
    let results = join_all((0..400).map(arrive)).await;
    let by_second =
        (0..10).map(|second| results.iter().flatten().filter(|at| **at == second).count());
    let by_second: Vec<usize> = by_second.collect();
    println!("updates by second: {by_second:?}");
    assert!(by_second.iter().all(|count| *count >= 16), "{by_second:?}");
    assert!(!results.iter().any(|result| result.as_ref().is_err_and(Error::may_have_been_written)));
}

#[tokio::test]
async fn numbers_that_nobody_touched_stay_as_they_are() {
    let resource = install_kind(
        "Table",
        json!({"spec": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}}),
    )
    .await;
    let fixture = Fixture::on(server().await).await;
    let mut table = fixture.object("test.example/v1", "Table", "t");
    table["spec"]["numbers"] =
        (1..=1000).map(|i| f64::from(i) / 997.0).filter(|number| *number != 1.0).collect();
    let applier = Applier::new(fixture.server.client(), "us", Conflicts::Force);
    let applied =
        applier.apply_dynamic(&typed(table.clone()), &resource, Scope::Namespaced).await.unwrap();
    assert_eq!((applied.outcome(), applied.remaining()), (&Outcome::Created, vec![]));

    let label = |table: &mut DynamicObject| drop(table.labels_mut().insert("a".into(), "b".into()));
    let updated =
        Retry::new().update(&fixture.api(&table).await, "t", label).await.unwrap().into_object();
    assert_eq!((updated.metadata.generation, &updated.data["spec"]), (Some(1), &table["spec"]));
}

#[tokio::test]
async fn any_other_409_comes_back_at_once_and_giving_up_keeps_the_last_message() {
    let fixture = Fixture::with_controllers().await;
    let pod = fixture
        .until(&fixture.put(&fixture.pod("a")).await, |pod| pod["spec"]["nodeName"].is_string())
        .await;
    let pods = Api::<Pod>::namespaced(fixture.server.client(), &fixture.namespace);
    let params = Default::default();
    let mut calls = 0;
    let binding =
        json!({"metadata": {"name": pod["metadata"]["name"]}, "target": {"name": "node-0"}});
    let bind = || {
        calls += 1;
        pods.create_subresource::<_, Value>("binding", "a", &params, &binding)
    };
    let error = Retry::new().run("the binding", bind).await.unwrap_err();
    assert!(
        error.to_string().contains("already assigned") && error.is_permanent() && calls == 1,
        "{error}"
    );

    serve_in(&fixture.cluster, &fixture.namespace, &["configmaps", "secrets"], |request| {
        match request["operation"].as_str() {
            Some("UPDATE") => {
                Err(format!("409 the object has been modified: {}", request["object"]["data"]))
            }
            _ => Ok(json!([])),
        }
    })
    .await;
    let user = fixture.server.superuser(&fixture.namespace).await.unwrap();
    let mut map = fixture.object("v1", "ConfigMap", "c");
    map["data"] = json!({"count": "0"});
    let (cached, audit): (ConfigMap, _) = (typed(fixture.put(&map).await), fixture.server.audit());
    let error = Retry::new()
        .update(&Api::namespaced(user.client(), &fixture.namespace), &cached, increment)
        .await
        .unwrap_err();
    assert!(
        error.to_string().contains("denied the request") && error.status_code() == Some(409),
        "{error}"
    );
    assert_eq!(audit.requests().await.unwrap().user(user.name()).len(), 1);

    let mut secret = fixture.object("v1", "Secret", "s");
    secret["stringData"] = json!({"a": "swordfish"});
    fixture.put(&secret).await;
    let secrets = Api::<Secret>::namespaced(user.client(), &fixture.namespace);
    let error = Retry::new()
        .update(&secrets, "s", |secret| secret.immutable = Some(true))
        .await
        .unwrap_err();
    let unchanged = Retry::new().update(&secrets, "s", |_| {}).await.unwrap();
    let shown = format!("{error} {error:?} {unchanged:?}");
    assert!(!shown.contains("c3dvcmRmaXNo") && !shown.contains("115, 119"), "{shown}");

    let fixture = Fixture::new().await;
    let stored = store_counter(&fixture).await;
    let retry = Retry::new().schedule(|| []);
    let stale = stored.clone();
    retry.update(&fixture.maps, "c", increment).await.unwrap();
    let error = retry.run("c", || fixture.maps.replace("c", &params, &stale)).await.unwrap_err();
    assert!(
        error.to_string().contains("the object has been modified")
            && !error.may_have_been_written(),
        "{error}"
    );
}

#[tokio::test]
async fn errors_have_the_servers_reason_and_predicates() {
    let fixture = Fixture::new().await;
    store_counter(&fixture).await;
    let nobody = server().await.user("nobody").await.unwrap();
    let error = Retry::new()
        .update(&Api::namespaced(nobody.client(), &fixture.namespace), "c", increment)
        .await
        .unwrap_err();
    assert!(
        error.is_forbidden()
            && !error.is_permanent()
            && error.to_string().contains("cannot get resource"),
        "{error}"
    );

    let absent = ApiResource::from_gvk(&GroupVersionKind::gvk("absent.example", "v1", "Thing"));
    let things = Api::<DynamicObject>::all_with(fixture.user.client(), &absent);
    assert!(
        Retry::new()
            .remove_finalizer(&things, "a", "a.example/b")
            .await
            .unwrap_err()
            .is_kind_not_served()
    );

    let homeless = Api::<ConfigMap>::namespaced(fixture.user.client(), "absent");
    let params = Default::default();
    let map = typed(json!({"metadata": {"name": "c"}}));
    assert!(
        Retry::new()
            .run("c", || homeless.create(&params, &map))
            .await
            .unwrap_err()
            .is_namespace_missing()
    );
}
