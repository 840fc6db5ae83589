//! What is retried, and what is not.

use std::time::Duration;

use becalm_retry::{Error, Retry};
use k8s_openapi::{
    ByteString,
    api::{
        apps::v1::Deployment,
        core::v1::{ConfigMap, Secret},
    },
};
use kube::{
    Api, Client, Config, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams},
};
use serde_json::json;

use super::{Fixture, count, increment, meanwhile, store_counter};
use crate::{deployment, log_of, typed};

#[tokio::test]
async fn an_update_owns_only_what_it_changes() {
    let fixture = Fixture::new().await;
    let mut web = deployment(&fixture.namespace, json!({}));
    web["spec"]["replicas"] = json!(2);
    fixture.cluster.apply(&web, "operator").await.unwrap();
    fixture.cluster.patch(&web, &json!({"spec": {"replicas": 5}}), "kubectl-edit").await.unwrap();

    let api = Api::<Deployment>::namespaced(fixture.user.client(), &fixture.namespace);
    let params = PatchParams::apply("operator");
    let patch = Patch::Apply(&web);
    let error = Retry::new().run("web", || api.patch("web", &params, &patch)).await.unwrap_err();
    assert!(matches!(error, Error::FieldManagerConflict { .. }));
    assert!(
        error.to_string().contains(r#".spec.replicas (conflict with "kubectl-edit""#),
        "{error}"
    );
    assert_eq!(fixture.requests().await, ["patch 409"]);
}

#[tokio::test]
async fn deletion_and_recreation_between_tries_are_errors_of_their_own() {
    let fixture = Fixture::new().await;
    // A replace creates a missing Lease.
    for (group, kind) in [("", "ConfigMap"), ("coordination.k8s.io", "Lease")] {
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1", kind));
        let api = Api::<DynamicObject>::namespaced_with(
            fixture.user.client(),
            &fixture.namespace,
            &resource,
        );
        let object = json!(DynamicObject::new("o", &resource).within(&fixture.namespace));
        for (is_cached, recreate) in [(false, false), (false, true), (true, false), (true, true)] {
            let cached: DynamicObject =
                typed(fixture.cluster.apply(&object, "setup").await.unwrap());
            let mut calls = 0;
            let change = |found: &mut DynamicObject| {
                calls += 1;
                meanwhile(async |other| {
                    other.delete(&object).await.unwrap();
                    if recreate {
                        other.apply(&object, "setup").await.unwrap();
                    }
                });
                found.labels_mut().insert("edited".into(), "yes".into());
            };
            let retry = Retry::new().schedule(|| []);
            let result = match is_cached {
                true => retry.update(&api, &cached, change).await,
                false => retry.update(&api, "o", change).await,
            };
            match (recreate, result) {
                (false, Err(Error::Deleted { .. })) | (true, Err(Error::Recreated { .. })) => {}
                (_, other) => panic!("{kind} {is_cached} {recreate}: {other:?}"),
            }
            assert_eq!(calls, 1);
            let left = api.get_opt("o").await.unwrap();
            assert_eq!(left.map(|left| left.labels().len()), recreate.then_some(0));
        }
    }
    let missing = Retry::new().update(&fixture.maps, "missing", increment).await;
    assert!(matches!(missing, Err(Error::NotFound { .. })));
}

#[derive(Debug, thiserror::Error)]
enum Wrapper {
    #[error(transparent)]
    Transparent(kube::Error),
    #[error("wrapped")]
    Source(#[source] kube::Error),
}

#[tokio::test]
async fn the_general_form_sees_through_wrappers() {
    let fixture = Fixture::new().await;
    let stored = store_counter(&fixture).await;
    let retry = Retry::new().schedule(|| [Duration::ZERO; 2]);
    let stale = stored.clone();
    retry.update(&fixture.maps, "c", increment).await.unwrap();
    let replace = async || fixture.maps.replace("c", &Default::default(), &stale).await;
    fn gave_up<E: std::fmt::Debug>(result: Result<ConfigMap, Error<E>>) {
        assert!(
            matches!(result, Err(Error::GaveUp { attempts: 3, timed_out: false, .. })),
            "{result:?}"
        );
    }
    gave_up(retry.run("c", replace).await);
    gave_up(retry.run("c", || async { replace().await.map_err(Wrapper::Transparent) }).await);
    gave_up(retry.run("c", || async { replace().await.map_err(Wrapper::Source) }).await);
    gave_up(retry.run("c", || async { anyhow::Context::context(replace().await, "saving") }).await);

    let mut is_first = true;
    let read_and_replace = || {
        let use_stale = std::mem::take(&mut is_first);
        let fixture = &fixture;
        let replace = &replace;
        async move { if use_stale { replace().await } else { fixture.maps.get("c").await } }
    };
    assert_eq!(count(&retry.run("c", read_and_replace).await.unwrap()), "1");

    let again: ConfigMap = typed(json!({"metadata": {"name": "c"}}));
    let taken =
        retry.run("c", || async { fixture.maps.create(&Default::default(), &again).await }).await;
    assert!(matches!(taken, Err(Error::AlreadyExists { .. })));
    assert_eq!(
        fixture.requests().await.iter().filter(|line| line.starts_with("create")).count(),
        1
    );
}

#[tokio::test]
async fn the_deadline_covers_a_server_that_never_answers() {
    let silent = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let config = Config::new(format!("http://{}", silent.local_addr().unwrap()).parse().unwrap());
    let maps = Api::<ConfigMap>::namespaced(Client::try_from(config).unwrap(), "team");
    let retry = Retry::new().deadline(Duration::from_millis(200));
    let error = retry.update(&maps, "c", increment).await.unwrap_err();
    assert!(matches!(error, Error::GaveUp { timed_out: true, .. }));
    assert!(
        error.to_string().starts_with("gave up on configmaps team/c after 1 attempt in "),
        "{error}"
    );
}

#[tokio::test]
async fn an_invalid_change_is_sent_once_and_a_secret_is_not_quoted() {
    let fixture = Fixture::new().await;
    let secrets = Api::<Secret>::namespaced(fixture.user.client(), &fixture.namespace);
    let secret = json!({"metadata": {"name": "s"}, "type": "kubernetes.io/dockerconfigjson", "stringData": {".dockerconfigjson": "{}"}});
    let cached = secrets.create(&Default::default(), &typed(secret)).await.unwrap();
    let spoil = |secret: &mut Secret| {
        secret
            .data
            .as_mut()
            .unwrap()
            .insert(".dockerconfigjson".into(), ByteString(b"Zebra".into()));
    };
    let mut shown = String::new();
    let log = log_of(async {
        shown = format!("{:?}", Retry::new().update(&secrets, &cached, spoil).await.unwrap_err());
    })
    .await;
    assert!(!log.contains("'Z'"), "{log}");
    // The server's JSON parser quotes the character at which it stops.
    assert!(shown.contains("data[.dockerconfigjson]") && !shown.contains('Z'), "{shown}");
    assert_eq!(fixture.requests().await, ["create 201", "patch 422"]);
}
