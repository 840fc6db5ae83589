//! Adding and removing a finalizer.

use becalm_retry::{Error, Retry};
use kube::ResourceExt;
use serde_json::json;

use super::{Stage, increment};

const OURS: &str = "test.example/ours";
const THEIRS: &str = "test.example/theirs";

#[tokio::test]
async fn a_finalizer_comes_and_goes_without_touching_anothers() {
    let stage = Stage::new().await;
    let retry = Retry::new();
    assert!(
        !retry
            .remove_finalizer(&stage.maps, &stage.cached(), OURS)
            .await
            .unwrap()
            .unwrap()
            .was_written()
    );
    assert_eq!(stage.requests().await, [""; 0]);

    stage
        .cluster
        .patch(&stage.map, &json!({"metadata": {"finalizers": [THEIRS]}}), "other")
        .await
        .unwrap();
    let held = retry.add_finalizer(&stage.maps, &stage.cached(), OURS).await.unwrap().into_object();
    assert_eq!(held.finalizers(), [THEIRS, OURS]);
    let count = stage.requests().await.len();
    assert!(!retry.add_finalizer(&stage.maps, &held, OURS).await.unwrap().was_written());
    assert_eq!(stage.requests().await.len(), count);

    stage.cluster.delete(&stage.map).await.unwrap();
    assert!(retry.add_finalizer(&stage.maps, "c", OURS).await.is_ok());
    let released = retry.remove_finalizer(&stage.maps, &held, OURS).await.unwrap().unwrap();
    assert_eq!(released.object().finalizers(), [THEIRS]);
    for late in [
        retry.add_finalizer(&stage.maps, &stage.cached(), OURS).await,
        retry.add_finalizer(&stage.maps, "c", OURS).await,
    ] {
        assert!(matches!(late, Err(Error::Terminating { .. })), "{late:?}");
    }

    assert!(retry.remove_finalizer(&stage.maps, "c", THEIRS).await.unwrap().unwrap().was_written());
    assert!(retry.remove_finalizer(&stage.maps, &held, OURS).await.unwrap().is_none());
    assert!(retry.remove_finalizer(&stage.maps, "c", OURS).await.unwrap().is_none());
}

#[tokio::test]
async fn every_future_can_be_spawned() {
    let stage = Stage::new().await;
    let retry = Retry::new();
    let maps = stage.maps.clone();
    let cached = stage.cached();
    let task = tokio::spawn(async move {
        retry.update(&maps, &cached, increment).await?;
        retry.update_status(&maps, "c", |_| {}).await?;
        retry.add_finalizer(&maps, "c", OURS).await?;
        retry.remove_finalizer(&maps, "c", OURS).await?;
        anyhow::Ok(retry.run("c", || maps.get("c")).await?)
    });
    assert_eq!(super::count(&task.await.unwrap().unwrap()), "1");
}
