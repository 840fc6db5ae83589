//! `once`, through failures, rollbacks, pauses and TTLs.

use std::time::Duration;

use becalm_apply::{Apply, Conditional, Outcome, Reconciled, Skip};
use becalm_testenv::{Behaviour, Pods};
use becalm_tests::eventually;
use k8s_openapi::api::{batch::v1::Job, core::v1::ConfigMap};
use serde_json::{Value, json};

use super::{Fixture, changed};
use crate::typed;

struct Runs {
    fixture: Fixture<'static>,
    owner: ConfigMap,
    ttl: Option<u32>,
}

impl Runs {
    async fn new(ttl: Option<u32>) -> Self {
        let fixture = Fixture::with_controllers().await;
        fixture
            .server
            .kubelet()
            .set(&Pods::in_namespace(&fixture.namespace).image("bad"), Behaviour::Fail);
        Self { owner: fixture.parent("owner").await, fixture, ttl }
    }

    fn job(&self, image: &str) -> Value {
        let spec = json!({"backoffLimit": 0, "ttlSecondsAfterFinished": self.ttl});
        changed(self.fixture.job("migrate", image), json!({"spec": spec}))
    }

    fn once(&self, image: &str) -> Apply<'_, Job, Conditional<Job>> {
        let apply = self.fixture.applier.apply(&typed::<Job>(self.job(image))).owner(&self.owner);
        apply.once(image, |job| json!(job.status)["completionTime"].is_string())
    }

    /// Starts a run, and waits for its end.
    async fn run(&self, image: &str) {
        assert!(is_created(&self.once(image).await.unwrap()));
        let has_ended = |it: &Value| {
            ["Complete", "Failed"]
                .iter()
                .any(|end| becalm_tests::operator::condition(it, end).is_object())
        };
        self.fixture.until(&self.job(image), has_ended).await;
    }

    async fn skipped(&self, image: &str) -> Option<Skip> {
        self.once(image).await.unwrap().skipped()
    }
}

fn is_created(result: &Reconciled<Job>) -> bool {
    result.applied().is_some_and(|it| *it.outcome() == Outcome::Created)
}

#[tokio::test]
async fn a_ttl_of_zero_takes_a_job_only_after_its_end_is_recorded_whatever_is_wanted_by_then() {
    let mut runs = Runs::new(Some(0)).await;
    for (image, wanted_next, is_waiting) in [("a", "a", false), ("b", "a", false), ("c", "d", true)]
    {
        runs.run(image).await;
        runs.fixture.restart();
        assert!(runs.once(wanted_next).when(|| !is_waiting).await.unwrap().skipped().is_some());
        runs.fixture.until_gone(&runs.job(image)).await;
        assert_eq!(runs.skipped(image).await, Some(Skip::RanAlready));
    }
}

#[tokio::test]
async fn a_success_that_only_a_look_has_seen_is_not_run_again() {
    let runs = Runs::new(None).await;
    runs.run("a").await;
    runs.fixture.writes().await;
    runs.once("a").look_only().await.unwrap();
    assert_eq!(runs.fixture.writes().await, [""; 0]);
    runs.fixture.delete(&runs.job("a"), "Background").await;
    assert_eq!(runs.skipped("a").await, Some(Skip::RanAlready));
}

#[tokio::test]
async fn a_failure_is_told_gives_way_to_a_new_value_and_is_repeated_only_when_asked() {
    for ttl in [None, Some(0)] {
        let runs = Runs::new(ttl).await;
        runs.run("bad").await;
        assert!(runs.once("bad").await.unwrap().has_failed());
        if ttl.is_some() {
            runs.fixture.until_gone(&runs.job("bad")).await;
            assert_eq!(runs.skipped("bad").await, Some(Skip::Failed));
        }
        let hour = Duration::from_secs(3600);
        let early = runs.once("bad").repeat_failed_after(hour).await.unwrap();
        assert_eq!((early.has_failed(), early.call_again_in()), (true, Some(hour)));
        let repeated = runs.once("bad").repeat_failed_after(Duration::ZERO).await.unwrap();
        assert!(is_created(&repeated) && !repeated.has_failed());
        let is_replaced = async || Ok(is_created(&runs.once("good").await?).then_some(()));
        eventually("the new value runs", is_replaced).await.unwrap();
    }
}

#[tokio::test]
async fn an_older_copy_of_the_owner_starts_no_run_and_dated_names_share_one_record() {
    let mut runs = Runs::new(None).await;
    let old = runs.owner.clone();
    runs.owner = typed(runs.fixture.patch(&json!(old), json!({"data": {"image": "b"}})).await);
    runs.run("b").await;
    let dated = changed(runs.job("b"), json!({"metadata": {"name": "backup-monday"}}));
    for _ in 0..2 {
        runs.fixture.start(&dated).await.owner(&runs.owner).once("b", |_| true).await.unwrap();
    }
    assert_eq!(runs.skipped("b").await, Some(Skip::RanAlready));
    assert_eq!(
        runs.fixture.get(&json!(old)).await["metadata"]["annotations"].as_object().unwrap().len(),
        1
    );
    runs.owner = old;
    runs.fixture.writes().await;
    assert_eq!(runs.skipped("a").await, Some(Skip::ParentChanged));
    assert_eq!(runs.fixture.writes().await, [""; 0]);
}
