//! Objects of which admission has made something else than was asked for.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
    time::Duration,
};

use becalm_apply::{Apply, Outcome, Reason, Recreate};
use becalm_tests::skip_time;
use kube::api::{DynamicObject, PropagationPolicy::Background};
use serde_json::{Value, json};

use super::{Fixture, US, changed, remaining};
use crate::webhook::serve_in;

fn may_recreate(apply: Apply<'_, DynamicObject>) -> Apply<'_, DynamicObject> {
    apply.recreate(Recreate::new(Background))
}

/// Restarts and a new label leave the object in place, and `real` does not.
async fn stays_until_it_really_changes(fixture: &mut Fixture<'_>, object: Value, real: Value) {
    assert_eq!(fixture.apply_with(&object, may_recreate).await.unwrap(), Outcome::Created);
    let uid = fixture.uid(&object).await;
    for (label, restarts) in [("1", false), ("2", true)] {
        let labelled = changed(object.clone(), json!({"metadata": {"labels": {"new": label}}}));
        if restarts {
            fixture.restart();
        }
        let outcome = fixture.apply_with(&labelled, may_recreate).await.unwrap();
        assert!(outcome.to_string().starts_with("updated: metadata.labels"), "{outcome}");
        fixture.restart();
        assert_eq!(fixture.apply(&labelled).await.unwrap(), Outcome::Unchanged);
        let again = fixture.applied(&labelled, may_recreate).await.unwrap();
        assert_eq!((again.outcome(), again.call_again_in()), (&Outcome::Unchanged, None));
        assert_eq!(fixture.uid(&object).await, uid);
    }
    let outcome = fixture.apply_with(&changed(object, real), may_recreate).await.unwrap();
    assert!(matches!(outcome, Outcome::Created | Outcome::Replacing), "{outcome}");
}

#[tokio::test]
async fn a_pod_that_the_server_has_completed_is_not_recreated_for_that() {
    let mut fixture = Fixture::with_controllers().await;
    let mut class = fixture.object("node.k8s.io/v1", "RuntimeClass", &fixture.namespace);
    class = changed(
        class,
        json!({"handler": "a",
        "scheduling": {"nodeSelector": {"kubernetes.io/os": "linux"}, "tolerations": [{"key": "sandbox", "operator": "Exists"}]}}),
    );
    fixture.put(&class).await;
    let labels = json!({"app": "a", "version": "1"});
    let selector = json!({"matchLabels": {"app": "a"}});
    let term =
        json!({"topologyKey": "zone", "labelSelector": selector, "matchLabelKeys": ["version"]});
    let spread =
        changed(term.clone(), json!({"maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway"}));
    let specs = [
        json!({"topologySpreadConstraints": [spread]}),
        json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}),
        json!({"runtimeClassName": fixture.namespace, "nodeSelector": {"kubernetes.io/arch": "amd64"},
            "tolerations": [{"key": "ours", "operator": "Exists"}]}),
    ];
    for (index, spec) in specs.into_iter().enumerate() {
        // 1.30 drops an affinity's label keys, where later versions resolve them.
        if fixture.server.minor_version() == 30 && spec["affinity"].is_object() {
            continue;
        }
        let pod = changed(
            fixture.pod(&format!("p{index}")),
            json!({"metadata": {"labels": labels}, "spec": spec}),
        );
        stays_until_it_really_changes(&mut fixture, pod, json!({"spec": {"hostname": "other"}}))
            .await;
    }
}

#[tokio::test]
async fn nor_is_a_job_whose_image_a_policy_rewrote_on_create() {
    let mut fixture = Fixture::with_controllers().await;
    serve_in(&fixture.cluster, &fixture.namespace, &["jobs"], |request| {
        let job = &request["object"];
        let path = "/spec/template/spec/containers/0/image";
        let image = format!(
            "mirror/{}/{}",
            job["metadata"]["name"].as_str().unwrap(),
            job.pointer(path).unwrap().as_str().unwrap()
        );
        Ok(if request["operation"] == "CREATE" {
            json!([{"op": "add", "path": path, "value": image}])
        } else {
            json!([])
        })
    })
    .await;
    let job = fixture.job("task", "task:1");
    let other = fixture.job("task", "task:2");
    stays_until_it_really_changes(&mut fixture, job, json!({"spec": other["spec"]})).await;
}

/// A webhook that caps a Deployment's replicas at the number that it returns.
async fn cap_replicas(fixture: &Fixture<'_>) -> Arc<AtomicU64> {
    let cap = Arc::new(AtomicU64::new(1));
    let limit = cap.clone();
    serve_in(&fixture.cluster, &fixture.namespace, &["deployments"], move |request| {
        let replicas =
            request["object"]["spec"]["replicas"].as_u64().unwrap().min(limit.load(SeqCst));
        Ok(json!([{"op": "add", "path": "/spec/replicas", "value": replicas}]))
    })
    .await;
    cap
}

#[tokio::test]
async fn an_overruled_value_is_reported_checked_without_a_write_and_reached_when_it_can_be() {
    let fixture = Fixture::with_controllers().await;
    let cap = cap_replicas(&fixture).await;
    let web = changed(fixture.workload("Deployment", "web"), json!({"spec": {"replicas": 5}}));
    fixture.apply(&web).await.unwrap();
    let mut applied = fixture.applied(&web, |apply| apply).await.unwrap();
    assert_eq!(applied.remaining()[0].reason(), &Reason::Overruled);
    assert!(remaining(&applied)[0].starts_with("spec.replicas: 1 -> 5"), "{applied:?}");
    fixture.writes().await;

    let mut waits = Vec::new();
    for _ in 0..7 {
        waits.push(applied.call_again_in().unwrap());
        skip_time(waits[waits.len() - 1]).await;
        applied = fixture.applied(&web, |apply| apply.cached(applied.into_object())).await.unwrap();
        assert_eq!(applied.outcome(), &Outcome::Unchanged);
    }
    assert!(
        waits[0] < Duration::from_secs(30)
            && waits[..6].is_sorted()
            && waits[6] <= Duration::from_secs(600),
        "{waits:?}"
    );
    assert_eq!(fixture.writes().await, [""; 0]);

    for limit in [3, 9] {
        cap.store(limit, SeqCst);
        skip_time(applied.call_again_in().unwrap()).await;
        applied = fixture.applied(&web, |apply| apply).await.unwrap();
        assert_eq!(applied.object().data["spec"]["replicas"], limit.min(5));
    }
    assert_eq!((applied.remaining(), applied.call_again_in()), (vec![], None));
    assert_eq!(fixture.causes(), [US; 3]);
}

#[tokio::test]
async fn a_change_that_a_webhook_swallowed_is_made_later_and_a_made_up_value_is_no_progress() {
    let fixture = Fixture::with_controllers().await;
    let mode = Arc::new(AtomicU64::new(0));
    let current = mode.clone();
    serve_in(&fixture.cluster, &fixture.namespace, &["configmaps"], move |request| {
        Ok(match current.load(SeqCst) {
            0 => json!([]),
            1 => json!([{"op": "add", "path": "/data", "value": request["oldObject"]["data"]}]),
            _ => json!([{"op": "add", "path": "/data/a", "value": request["uid"]}]),
        })
    })
    .await;
    fixture.apply(&fixture.config_map("1")).await.unwrap();
    mode.store(1, SeqCst);
    let mut applied = fixture.applied(&fixture.config_map("2"), |apply| apply).await.unwrap();
    assert_eq!((applied.outcome(), applied.remaining().len()), (&Outcome::Unchanged, 1));
    for (next, expected) in [(2, "1"), (0, "2")] {
        mode.store(next, SeqCst);
        skip_time(applied.call_again_in().unwrap()).await;
        applied = fixture.applied(&fixture.config_map("2"), |apply| apply).await.unwrap();
        assert_eq!(fixture.get(&fixture.config_map("2")).await["data"]["a"], expected);
    }
}
