//! An applier that backs off, and one whose discovery hangs.

use std::{sync::Arc, time::Duration};

use becalm_apply::{Conflicts, Error, Outcome, Reason};
use becalm_testenv::Fault;
use becalm_tests::skip_time;
use futures::FutureExt;
use serde_json::json;

use super::{Fixture, learning::next_edition};
use crate::typed;

const LONGEST: Duration = Duration::from_secs(3600);

async fn backing_off() -> Fixture<'static> {
    let mut fixture = Fixture::new().await;
    fixture.applier = fixture.applier.clone().back_off_in_fights(LONGEST);
    fixture.apply(&fixture.config_map("ours")).await.unwrap();
    fixture
}

#[tokio::test]
async fn a_fight_slows_down_names_the_rival_and_lets_a_new_value_through() {
    let fixture = backing_off().await;
    let map = fixture.config_map("ours");
    let mut waits = Vec::new();
    // The pauses double, so they soon outlast a round however busy the machine is.
    while waits.last().is_none_or(|wait| *wait < Duration::from_secs(60)) {
        fixture.patch(&map, json!({"data": {"a": "theirs"}})).await;
        let applied = fixture.start(&map).await.await.unwrap();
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
        assert!(fixture.heard.lock().unwrap().len() < 40, "it does not back off: {waits:?}");
    }
    assert_eq!(fixture.get(&map).await["data"]["a"], "theirs");
    assert!(matches!(fixture.apply(&fixture.config_map("new")).await, Ok(Outcome::Updated(_))));
}

#[tokio::test]
async fn an_object_that_keeps_being_deleted_is_not_created_at_full_speed() {
    let fixture = backing_off().await;
    let map = fixture.config_map("ours");
    for _ in 0..30 {
        fixture.cluster.delete(&map).await.unwrap();
        if let Err(error) = fixture.apply(&map).await {
            let Error::BackingOff { wait, .. } = error else { panic!("{error}") };
            assert!(!error.is_permanent());
            skip_time(wait).await;
            return assert_eq!(fixture.apply(&map).await.unwrap(), Outcome::Created);
        }
    }
    panic!("it does not back off");
}

#[tokio::test]
async fn a_cached_call_does_not_wait_for_discovery_that_hangs() {
    let mut fixture = Fixture::new().await;
    let proxy = fixture.server.proxy(&fixture.user).await.unwrap();
    fixture.restart_with(proxy.client(), Conflicts::Force);
    fixture.applier = fixture.applier.clone().learn_from_server();
    let map = fixture.config_map("1");
    fixture.apply(&map).await.unwrap();
    let live = Arc::new(typed(fixture.get(&map).await));
    let cached_call =
        async || fixture.start(&map).await.cached(Arc::clone(&live)).into_future().now_or_never();
    becalm_tests::eventually("the schemas are known", async || Ok(cached_call().await))
        .await
        .unwrap()
        .unwrap();

    proxy.intercept(|call| (!call.path().starts_with("/api")).then_some(Fault::hold()));
    skip_time(Duration::from_secs(31)).await;
    assert!(cached_call().await.is_some_and(|it| it.is_ok()));
    let _hanging = proxy.held().await;
    assert!(cached_call().await.is_some_and(|it| it.is_ok()));
    assert!(matches!(fixture.apply(&fixture.config_map("2")).await, Ok(Outcome::Updated(_))));
}

#[tokio::test]
async fn a_second_kind_of_a_known_group_is_learned_within_seconds() {
    let server = becalm_testenv::TestServer::start().await.unwrap();
    let mut fixture = Fixture::on(&server).await;
    let mut edition = serde_json::Value::Null;
    fixture.applier = fixture.applier.clone().learn_from_server();
    let item =
        json!({"type": "object", "properties": {"size": {"type": "string", "default": "small"}}});
    for kind in ["Cup", "Mug"] {
        crate::install_kind_on(&server, kind, json!({"parts": {"type": "array", "items": item}}))
            .await;
        edition = next_edition(&fixture, &edition).await;
        skip_time(Duration::from_secs(6)).await;
        // Only the schema shows that the stored list is what an apply would give.
        let object = fixture
            .manifest(&format!("{{apiVersion: test.example/v1, kind: {kind}, parts: [{{}}]}}"));
        fixture.cluster.apply(&object, super::US).await.unwrap();
        fixture.requests().await;
        fixture.apply(&object).await.unwrap();
        assert!(fixture.requests().await.iter().all(|it| it.starts_with("get")), "{kind}");
    }
}
