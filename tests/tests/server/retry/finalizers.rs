//! Adding and removing a finalizer.

use becalm_retry::{Error, Retry};
use kube::ResourceExt;
use serde_json::json;

use super::{Fixture, counter, increment, store_counter};

const OURS: &str = "test.example/ours";
const THEIRS: &str = "test.example/theirs";

#[tokio::test]
async fn a_finalizer_comes_and_goes_without_touching_anothers() {
    let fixture = Fixture::new().await;
    let stored = store_counter(&fixture).await;
    let retry = Retry::new();
    assert!(
        !retry.remove_finalizer(&fixture.maps, &stored, OURS).await.unwrap().unwrap().was_written()
    );
    assert_eq!(fixture.requests().await, [""; 0]);

    fixture
        .cluster
        .patch(&counter(&fixture), &json!({"metadata": {"finalizers": [THEIRS]}}), "other")
        .await
        .unwrap();
    let held = retry.add_finalizer(&fixture.maps, &stored, OURS).await.unwrap().into_object();
    assert_eq!(held.finalizers(), [THEIRS, OURS]);
    fixture.requests().await;
    assert!(!retry.add_finalizer(&fixture.maps, &held, OURS).await.unwrap().was_written());
    assert_eq!(fixture.requests().await, [""; 0]);

    fixture.cluster.delete(&counter(&fixture)).await.unwrap();
    assert!(retry.add_finalizer(&fixture.maps, "c", OURS).await.is_ok());
    let released = retry.remove_finalizer(&fixture.maps, &held, OURS).await.unwrap().unwrap();
    assert_eq!(released.object().finalizers(), [THEIRS]);
    for late in [
        retry.add_finalizer(&fixture.maps, &stored, OURS).await,
        retry.add_finalizer(&fixture.maps, "c", OURS).await,
    ] {
        assert!(matches!(late, Err(Error::Terminating { .. })), "{late:?}");
    }

    assert!(
        retry.remove_finalizer(&fixture.maps, "c", THEIRS).await.unwrap().unwrap().was_written()
    );
    assert!(retry.remove_finalizer(&fixture.maps, &held, OURS).await.unwrap().is_none());
    assert!(retry.remove_finalizer(&fixture.maps, "c", OURS).await.unwrap().is_none());
}

#[tokio::test]
async fn every_future_can_be_spawned() {
    let fixture = Fixture::new().await;
    let stored = store_counter(&fixture).await;
    let retry = Retry::new();
    let maps = fixture.maps.clone();
    let cached = stored.clone();
    let task = tokio::spawn(async move {
        retry.update(&maps, &cached, increment).await?;
        retry.update_status(&maps, "c", |_| {}).await?;
        retry.add_finalizer(&maps, "c", OURS).await?;
        retry.remove_finalizer(&maps, "c", OURS).await?;
        anyhow::Ok(retry.run("c", || maps.get("c")).await?)
    });
    assert_eq!(super::count(&task.await.unwrap().unwrap()), "1");
}
