//! Caches that are fresh or lag, and objects that change in the middle of a call.

use std::sync::Arc;

use becalm_apply::{Error, Outcome};
use futures::future::join_all;
use serde_json::json;

use super::{Fixture, US, changed};

#[tokio::test]
async fn an_unchanged_cached_object_costs_nothing_even_after_a_restart() {
    let mut fixture = Fixture::new().await;
    let map = fixture.config_map("1");
    assert_eq!(fixture.apply(&map).await.unwrap(), Outcome::Created);
    assert_eq!(fixture.apply(&map).await.unwrap(), Outcome::Unchanged);
    assert_eq!(fixture.requests().await, ["get 404", "patch 201", "get 200"]);

    let live = fixture.patch(&map, json!({"data": {"theirs": "x"}})).await;
    assert_eq!(fixture.apply_cached(&map, &live).await, Outcome::Unchanged);
    fixture.restart();
    assert_eq!(fixture.apply_cached(&map, &live).await, Outcome::Unchanged);
    assert_eq!(fixture.requests().await, [""; 0]);

    let outcome = fixture.apply_cached(&fixture.config_map("2"), &live).await;
    assert_eq!(outcome.to_string(), r#"updated: data.a: "1" -> "2" (set by us)"#);
    assert_eq!(fixture.causes(), [US, US]);
}

#[tokio::test]
async fn a_cache_without_managed_fields_costs_one_read_per_version() {
    let fixture = Fixture::new().await;
    let map = fixture.config_map("1");
    fixture.apply(&map).await.unwrap();
    let live = fixture.patch(&map, json!({"data": {"theirs": "x"}})).await;
    let stripped = changed(live, json!({"metadata": {"managedFields": []}}));
    fixture.requests().await;
    for _ in 0..3 {
        assert_eq!(fixture.apply_cached(&map, &stripped).await, Outcome::Unchanged);
    }
    assert_eq!(fixture.requests().await, ["get 200"]);
}

#[tokio::test]
async fn a_lagging_cache_causes_neither_a_skip_nor_a_second_count() {
    let fixture = Fixture::new().await;
    let one = fixture.config_map("1");
    let two = fixture.config_map("2");
    fixture.apply(&one).await.unwrap();
    let old = fixture.get(&one).await;
    fixture.apply_cached(&two, &old).await;
    assert!(matches!(fixture.apply_cached(&one, &old).await, Outcome::Updated(_)));
    assert_eq!(fixture.get(&one).await["data"]["a"], "1");
    assert_eq!(fixture.causes(), [US; 3]);

    let drifted = fixture.patch(&one, json!({"data": {"a": "theirs"}})).await;
    let outcomes = join_all((0..8).map(|_| fixture.apply_cached(&one, &drifted))).await;
    assert_eq!(outcomes.iter().filter(|outcome| **outcome != Outcome::Unchanged).count(), 1);
    assert_eq!(fixture.causes(), ["editor"]);
}

#[tokio::test]
async fn a_write_whose_answer_is_lost_is_not_taken_for_someone_elses() {
    let mut fixture = Fixture::new().await;
    let one = fixture.config_map("1");
    let two = fixture.config_map("2");
    let landed = Arc::new(tokio::sync::Notify::new());
    let has_landed = two.clone();
    let notify = landed.clone();
    fixture.interfere("PATCH", move |cluster, count| {
        let two = has_landed.clone();
        let notify = notify.clone();
        Box::pin(async move {
            if count == 2 {
                cluster.apply(&two, US).await.unwrap();
                notify.notify_one();
                std::future::pending::<()>().await;
            }
        })
    });
    fixture.apply(&one).await.unwrap();
    let old = fixture.get(&one).await;
    tokio::select! {
        _ = fixture.apply(&two) => panic!("the answer arrived"),
        () = landed.notified() => {}
    }
    assert!(matches!(fixture.apply_cached(&one, &old).await, Outcome::Updated(_)));
    assert_eq!(fixture.causes(), [US; 2]);
}

#[tokio::test]
async fn an_object_that_vanishes_or_is_replaced_mid_call_ends_up_matching() {
    for (is_replaced, expected) in [(false, "created"), (true, "updated")] {
        let mut fixture = Fixture::new().await;
        let theirs = fixture.config_map("theirs");
        fixture.interfere("PATCH", move |cluster, count| {
            let theirs = theirs.clone();
            Box::pin(async move {
                if count == 2 {
                    cluster.delete(&theirs).await.unwrap();
                    if is_replaced {
                        cluster.apply(&theirs, "rival").await.unwrap();
                    }
                }
            })
        });
        fixture.apply(&fixture.config_map("1")).await.unwrap();
        assert!(
            fixture
                .apply(&fixture.config_map("2"))
                .await
                .unwrap()
                .to_string()
                .starts_with(expected)
        );
        assert_eq!(fixture.get(&fixture.config_map("2")).await["data"]["a"], "2");
        assert_eq!(fixture.causes(), [US, if is_replaced { "rival" } else { "someone" }]);
    }
}

#[tokio::test]
async fn an_object_that_appears_mid_call_keeps_its_ignored_paths() {
    let mut fixture = Fixture::new().await;
    let theirs = fixture.config_map("theirs");
    fixture.interfere("PATCH", move |cluster, _| {
        let theirs = theirs.clone();
        Box::pin(async move { drop(cluster.apply(&theirs, "rival").await.unwrap()) })
    });
    let map = changed(fixture.config_map("1"), json!({"data": {"b": "ours"}}));
    let outcome = fixture.apply_with(&map, |apply| apply.ignore("data.a")).await.unwrap();
    assert!(matches!(outcome, Outcome::Updated(_)));
    assert_eq!(fixture.get(&map).await["data"], json!({"a": "theirs", "b": "ours"}));
}

#[tokio::test]
async fn a_writer_that_never_pauses_holds_up_only_an_apply_with_ignored_paths() {
    let mut fixture = Fixture::new().await;
    let map = fixture.config_map("1");
    fixture.apply(&map).await.unwrap();
    fixture.interfere("PATCH", move |cluster, count| {
        let map = map.clone();
        let patch = json!({"data": {"busy": count.to_string()}});
        Box::pin(async move { drop(cluster.patch(&map, &patch, "rival").await.unwrap()) })
    });
    let outcome = fixture.apply(&fixture.config_map("2")).await.unwrap();
    assert_eq!(outcome.to_string(), r#"updated: data.a: "1" -> "2" (set by us)"#);
    let result = fixture.apply_with(&fixture.config_map("3"), |apply| apply.ignore("data.b")).await;
    assert!(matches!(result, Err(Error::GaveUp { attempts: 16, .. })), "{result:?}");
}

#[tokio::test]
async fn an_object_that_is_being_deleted_is_not_written() {
    let fixture = Fixture::new().await;
    let map = fixture.config_map("1");
    fixture.apply(&map).await.unwrap();
    fixture.patch(&map, json!({"metadata": {"finalizers": ["test.example/hold"]}})).await;
    fixture.cluster.delete(&map).await.unwrap();
    let going = fixture.get(&map).await;
    fixture.requests().await;
    assert_eq!(fixture.apply_cached(&map, &going).await, Outcome::Replacing);
    assert_eq!(fixture.apply(&fixture.config_map("2")).await.unwrap(), Outcome::Replacing);
    assert_eq!(fixture.requests().await, ["get 200"; 2]);

    fixture.patch(&map, json!({"metadata": {"finalizers": null}})).await;
    assert_eq!(fixture.apply_cached(&map, &going).await, Outcome::Created);
    assert_eq!(fixture.causes(), [US, "someone"]);
}
