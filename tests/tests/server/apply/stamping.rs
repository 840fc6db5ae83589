//! The stamp, under admission that rewrites what we send.

use becalm_apply::{Outcome, Recreate};
use kube::api::PropagationPolicy::Background;
use serde_json::{Value, json};

use super::{changed, scene::Scene};
use crate::webhook::serve_in;

const IMAGE: &str = "/spec/template/spec/containers/0/image";

impl Scene {
    fn restart_stamping(&mut self) {
        self.restart();
        self.applier = self.applier.clone().stamp();
    }

    /// With admission that sends each image to a mirror.
    async fn mirrored() -> Self {
        let mut scene = Self::new().await;
        serve_in(&scene.cluster, &scene.namespace, &["deployments"], |request| {
            let image = request["object"].pointer(IMAGE).unwrap().as_str().unwrap();
            let mirrored = format!("mirror/{}", image.trim_start_matches("mirror/"));
            Ok(json!([{"op": "add", "path": IMAGE, "value": mirrored}]))
        })
        .await;
        scene.restart_stamping();
        scene
    }

    /// What a new process writes when it meets the object in its cache.
    async fn writes_after_restart(&mut self, desired: &Value) -> usize {
        self.restart_stamping();
        self.writes().await;
        self.apply_cached(desired, &self.live(desired).await).await;
        self.writes().await.len()
    }
}

fn with_image(mut workload: Value, image: &str) -> Value {
    *workload.pointer_mut(IMAGE).unwrap() = json!(image);
    workload
}

#[tokio::test]
async fn a_restart_under_a_webhook_is_silent_and_still_sees_every_change() {
    let mut scene = Scene::mirrored().await;
    let web = changed(
        scene.lab.workload("Deployment", "web"),
        json!({"metadata": {"labels": {"a": "1"}}}),
    );
    scene.apply(&web).await.unwrap();
    scene.restart_stamping();
    scene.requests().await;
    assert_eq!(scene.apply_cached(&web, &scene.live(&web).await).await, Outcome::Unchanged);
    assert_eq!(scene.requests().await, [""; 0]);

    let edited = json!({"spec": {"template": {"spec": {"containers": [{"name": "app", "image": "evil:1"}]}}}});
    for edit in [edited, json!({"metadata": {"labels": {"a": null}}})] {
        scene.edit(&web, edit).await;
        assert!(scene.writes_after_restart(&web).await > 0);
        let live = scene.live(&web).await;
        assert_eq!(
            [live.pointer(IMAGE).unwrap(), &live["metadata"]["labels"]["a"]],
            ["mirror/app:1", "1"]
        );
    }
    let newer = with_image(web, "app:2");
    assert!(scene.writes_after_restart(&newer).await > 0);
    assert_eq!(scene.live(&newer).await.pointer(IMAGE).unwrap(), "mirror/app:2");
    assert_eq!(scene.writes_after_restart(&newer).await, 0);

    let later_format = json!({"metadata": {"annotations": {"becalm.rs/stamp": "v9:anything"}}});
    scene
        .cluster
        .apply(&changed(with_image(newer.clone(), "other:1"), later_format), super::US)
        .await
        .unwrap();
    assert!(scene.writes_after_restart(&newer).await > 0);
    assert_eq!(scene.live(&newer).await.pointer(IMAGE).unwrap(), "mirror/app:2");
}

#[tokio::test]
async fn a_stamp_does_not_vouch_for_a_restored_copy_that_differs() {
    let mut scene = Scene::mirrored().await;
    let web = scene.lab.workload("Deployment", "web");
    // The first is the stamp of a create, and the second that of an update.
    for desired in [web.clone(), with_image(web, "app:2")] {
        scene.apply(&desired).await.unwrap();
        let stored = scene.live(&desired).await;
        scene.lab.delete(&desired, "Background").await;
        let mut backup = with_image(stored.clone(), "old:1");
        for key in ["uid", "resourceVersion", "creationTimestamp"] {
            backup["metadata"].as_object_mut().unwrap().remove(key);
        }
        scene.cluster.create(&backup, "restorer").await.unwrap();
        scene.writes_after_restart(&desired).await;
        assert_eq!(scene.live(&desired).await.pointer(IMAGE), stored.pointer(IMAGE));
    }
}

#[tokio::test]
async fn switching_the_stamp_costs_one_write_and_rolls_no_pod() {
    let mut scene = Scene::new().await;
    let web = scene.lab.workload("Deployment", "web");
    let template =
        scene.applied(&web, |it| it).await.unwrap().object().data["spec"]["template"].clone();
    for is_on in [true, false] {
        if is_on {
            scene.restart_stamping()
        } else {
            scene.restart()
        };
        scene.writes().await;
        for _ in 0..3 {
            scene.apply(&web).await.unwrap();
        }
        assert_eq!(scene.writes().await, ["patch deployments"]);
        let live = scene.live(&web).await;
        assert_eq!(live["metadata"]["annotations"]["becalm.rs/stamp"].is_string(), is_on);
        assert_eq!(live["spec"]["template"], template);
    }
}

#[tokio::test]
async fn an_immutable_value_that_admission_sets_anew_causes_no_recreate() {
    let mut scene = Scene::new().await;
    serve_in(&scene.cluster, &scene.namespace, &["jobs"], |request| {
        let unique = format!("mirror/{}", request["uid"].as_str().unwrap());
        let patch = json!([{"op": "add", "path": IMAGE, "value": unique}]);
        Ok(if request["operation"] == "CREATE" { patch } else { json!([]) })
    })
    .await;
    let job = changed(scene.lab.job("task", "task:1"), json!({"spec": {"suspend": true}}));
    let labelled = changed(job.clone(), json!({"metadata": {"labels": {"a": "1"}}}));
    let mut uids = Vec::new();
    for desired in [&job, &job, &labelled, &labelled, &with_image(labelled.clone(), "task:2")] {
        scene.restart_stamping();
        scene.apply_with(desired, |apply| apply.recreate(Recreate::new(Background))).await.unwrap();
        uids.push(scene.uid(&job).await);
    }
    assert!(uids[..4].iter().all(|uid| *uid == uids[0]) && uids[4] != uids[0], "{uids:?}");
}
