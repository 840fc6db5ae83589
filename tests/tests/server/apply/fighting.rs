//! An applier that backs off, and one whose discovery hangs.

use std::{sync::Arc, time::Duration};

use becalm_apply::{Conflicts, Error, Outcome, Reason};
use becalm_testenv::Fault;
use becalm_tests::skip_time;
use futures::FutureExt;
use serde_json::json;

use super::Stage;
use crate::typed;

const LONGEST: Duration = Duration::from_secs(3600);

async fn backing_off() -> Stage<'static> {
    let mut stage = Stage::new().await;
    stage.applier = stage.applier.clone().back_off_in_fights(LONGEST);
    stage.apply(&stage.map("ours")).await.unwrap();
    stage
}

#[tokio::test]
async fn a_fight_slows_down_names_the_rival_and_lets_a_new_value_through() {
    let stage = backing_off().await;
    let map = stage.map("ours");
    let mut waits = Vec::new();
    // The pauses double, so they soon outlast a round however busy the machine is.
    while waits.last().is_none_or(|wait| *wait < Duration::from_secs(60)) {
        stage.edit(&map, json!({"data": {"a": "theirs"}})).await;
        let applied = stage.start(&map).await.await.unwrap();
        if let Some(wait) = applied.call_again_in() {
            let fight = applied.fight().unwrap();
            assert_eq!(
                (fight.rival(), fight.fields()),
                (Some("editor"), &["data.a".to_owned()][..])
            );
            assert_eq!(
                (applied.outcome(), applied.remaining()[0].reason()),
                (&Outcome::Unchanged, &Reason::Fight)
            );
            waits.push(wait);
            if wait < Duration::from_secs(60) {
                skip_time(wait).await;
            }
        }
        assert!(stage.heard.lock().unwrap().len() < 40, "it does not back off: {waits:?}");
    }
    assert_eq!(stage.live(&map).await["data"]["a"], "theirs");
    assert!(matches!(stage.apply(&stage.map("new")).await, Ok(Outcome::Updated(_))));
}

#[tokio::test]
async fn an_object_that_keeps_being_deleted_is_not_created_at_full_speed() {
    let stage = backing_off().await;
    let map = stage.map("ours");
    for _ in 0..30 {
        stage.cluster.delete(&map).await.unwrap();
        if let Err(error) = stage.apply(&map).await {
            let Error::BackingOff { wait, .. } = error else { panic!("{error}") };
            assert!(!error.is_permanent());
            skip_time(wait).await;
            return assert_eq!(stage.apply(&map).await.unwrap(), Outcome::Created);
        }
    }
    panic!("it does not back off");
}

#[tokio::test]
async fn a_cached_call_does_not_wait_for_discovery_that_hangs() {
    let mut stage = Stage::new().await;
    let proxy = stage.server.proxy(&stage.user).await.unwrap();
    stage.restart_with(proxy.client(), Conflicts::Force);
    stage.applier = stage.applier.clone().learn_from_server();
    let map = stage.map("1");
    stage.apply(&map).await.unwrap();
    let live = Arc::new(typed(stage.live(&map).await));
    let cached_call =
        async || stage.start(&map).await.cached(Arc::clone(&live)).into_future().now_or_never();
    becalm_tests::eventually("the schemas are known", async || Ok(cached_call().await))
        .await
        .unwrap()
        .unwrap();

    proxy.intercept(|call| (!call.path().starts_with("/api")).then_some(Fault::hold()));
    skip_time(Duration::from_secs(31)).await;
    assert!(cached_call().await.is_some_and(|it| it.is_ok()));
    let _hanging = proxy.held().await;
    assert!(cached_call().await.is_some_and(|it| it.is_ok()));
    assert!(matches!(stage.apply(&stage.map("2")).await, Ok(Outcome::Updated(_))));
}

#[tokio::test]
async fn a_second_kind_of_a_known_group_is_learned_within_seconds() {
    let server = becalm_testenv::TestServer::start().await.unwrap();
    let mut stage = Stage::on(&server).await;
    let mut edition = serde_json::Value::Null;
    stage.applier = stage.applier.clone().learn_from_server();
    let item =
        json!({"type": "object", "properties": {"size": {"type": "string", "default": "small"}}});
    for kind in ["Cup", "Mug"] {
        crate::install_kind_on(&server, kind, json!({"parts": {"type": "array", "items": item}}))
            .await;
        edition = stage.next_edition(&edition).await;
        skip_time(Duration::from_secs(6)).await;
        // Only the schema shows that the stored list is what an apply would give.
        let object =
            stage.object(&format!("{{apiVersion: test.example/v1, kind: {kind}, parts: [{{}}]}}"));
        stage.cluster.apply(&object, super::US).await.unwrap();
        stage.requests().await;
        stage.apply(&object).await.unwrap();
        assert!(stage.requests().await.iter().all(|it| it.starts_with("get")), "{kind}");
    }
}
