//! The stamp, under admission that rewrites what we send.

use becalm_apply::{Outcome, Recreate};
use kube::api::PropagationPolicy::Background;
use serde_json::{Value, json};

use super::{Fixture, changed};
use crate::webhook::serve_in;

const IMAGE: &str = "/spec/template/spec/containers/0/image";

fn restart_stamping(fixture: &mut Fixture<'_>) {
    fixture.restart();
    fixture.applier = fixture.applier.clone().stamp();
}

/// With admission that sends each image to a mirror.
async fn mirrored() -> Fixture<'static> {
    let mut fixture = Fixture::with_controllers().await;
    serve_in(&fixture.cluster, &fixture.namespace, &["deployments"], |request| {
        let image = request["object"].pointer(IMAGE).unwrap().as_str().unwrap();
        let mirrored = format!("mirror/{}", image.trim_start_matches("mirror/"));
        Ok(json!([{"op": "add", "path": IMAGE, "value": mirrored}]))
    })
    .await;
    restart_stamping(&mut fixture);
    fixture
}

/// What a new process writes when it meets the object in its cache.
async fn writes_after_restart(fixture: &mut Fixture<'_>, desired: &Value) -> usize {
    restart_stamping(fixture);
    fixture.writes().await;
    fixture.apply_cached(desired, &fixture.get(desired).await).await;
    fixture.writes().await.len()
}

fn with_image(mut workload: Value, image: &str) -> Value {
    *workload.pointer_mut(IMAGE).unwrap() = json!(image);
    workload
}

#[tokio::test]
async fn a_restart_under_a_webhook_is_silent_and_still_sees_every_change() {
    let mut fixture = mirrored().await;
    let web =
        changed(fixture.workload("Deployment", "web"), json!({"metadata": {"labels": {"a": "1"}}}));
    fixture.apply(&web).await.unwrap();
    restart_stamping(&mut fixture);
    fixture.requests().await;
    assert_eq!(fixture.apply_cached(&web, &fixture.get(&web).await).await, Outcome::Unchanged);
    assert_eq!(fixture.requests().await, [""; 0]);

    let edited = json!({"spec": {"template": {"spec": {"containers": [{"name": "app", "image": "evil:1"}]}}}});
    for edit in [edited, json!({"metadata": {"labels": {"a": null}}})] {
        fixture.patch(&web, edit).await;
        assert!(writes_after_restart(&mut fixture, &web).await > 0);
        let live = fixture.get(&web).await;
        assert_eq!(
            [live.pointer(IMAGE).unwrap(), &live["metadata"]["labels"]["a"]],
            ["mirror/app:1", "1"]
        );
    }
    let newer = with_image(web, "app:2");
    assert!(writes_after_restart(&mut fixture, &newer).await > 0);
    assert_eq!(fixture.get(&newer).await.pointer(IMAGE).unwrap(), "mirror/app:2");
    assert_eq!(writes_after_restart(&mut fixture, &newer).await, 0);

    let later_format = json!({"metadata": {"annotations": {"becalm.rs/stamp": "v9:anything"}}});
    fixture
        .cluster
        .apply(&changed(with_image(newer.clone(), "other:1"), later_format), super::US)
        .await
        .unwrap();
    assert!(writes_after_restart(&mut fixture, &newer).await > 0);
    assert_eq!(fixture.get(&newer).await.pointer(IMAGE).unwrap(), "mirror/app:2");
}

#[tokio::test]
async fn a_stamp_does_not_vouch_for_a_restored_copy_that_differs() {
    let mut fixture = mirrored().await;
    let web = fixture.workload("Deployment", "web");
    // The first is the stamp of a create, and the second that of an update.
    for desired in [web.clone(), with_image(web, "app:2")] {
        fixture.apply(&desired).await.unwrap();
        let stored = fixture.get(&desired).await;
        fixture.delete(&desired, "Background").await;
        let mut backup = with_image(stored.clone(), "old:1");
        for key in ["uid", "resourceVersion", "creationTimestamp"] {
            backup["metadata"].as_object_mut().unwrap().remove(key);
        }
        fixture.cluster.create(&backup, "restorer").await.unwrap();
        writes_after_restart(&mut fixture, &desired).await;
        assert_eq!(fixture.get(&desired).await.pointer(IMAGE), stored.pointer(IMAGE));
    }
}

#[tokio::test]
async fn switching_the_stamp_costs_one_write_and_rolls_no_pod() {
    let mut fixture = Fixture::with_controllers().await;
    let web = fixture.workload("Deployment", "web");
    let template =
        fixture.applied(&web, |it| it).await.unwrap().object().data["spec"]["template"].clone();
    for is_on in [true, false] {
        if is_on {
            restart_stamping(&mut fixture)
        } else {
            fixture.restart()
        };
        fixture.writes().await;
        for _ in 0..3 {
            fixture.apply(&web).await.unwrap();
        }
        assert_eq!(fixture.writes().await, ["patch deployments"]);
        let live = fixture.get(&web).await;
        assert_eq!(live["metadata"]["annotations"]["becalm.rs/stamp"].is_string(), is_on);
        assert_eq!(live["spec"]["template"], template);
    }
}

#[tokio::test]
async fn an_immutable_value_that_admission_sets_anew_causes_no_recreate() {
    let mut fixture = Fixture::with_controllers().await;
    serve_in(&fixture.cluster, &fixture.namespace, &["jobs"], |request| {
        let unique = format!("mirror/{}", request["uid"].as_str().unwrap());
        let patch = json!([{"op": "add", "path": IMAGE, "value": unique}]);
        Ok(if request["operation"] == "CREATE" { patch } else { json!([]) })
    })
    .await;
    let job = changed(fixture.job("task", "task:1"), json!({"spec": {"suspend": true}}));
    let labelled = changed(job.clone(), json!({"metadata": {"labels": {"a": "1"}}}));
    let mut uids = Vec::new();
    for desired in [&job, &job, &labelled, &labelled, &with_image(labelled.clone(), "task:2")] {
        restart_stamping(&mut fixture);
        fixture
            .apply_with(desired, |apply| apply.recreate(Recreate::new(Background)))
            .await
            .unwrap();
        uids.push(fixture.uid(&job).await);
    }
    assert!(uids[..4].iter().all(|uid| *uid == uids[0]) && uids[4] != uids[0], "{uids:?}");
}
