//! Writes that land though their answer does not arrive.

use becalm_apply::{Apply, Outcome, Recreate};
use becalm_testenv::Fault;
use kube::api::{DynamicObject, PropagationPolicy::Background};
use serde_json::json;

use super::{Fixture, US, changed};

const FAULTS: [Fault; 4] = [Fault::status(504), Fault::status(500), Fault::reset(), Fault::hold()];

fn may_recreate(apply: Apply<'_, DynamicObject>) -> Apply<'_, DynamicObject> {
    apply.recreate(Recreate::new(Background))
}

#[tokio::test]
async fn each_write_that_lands_is_counted_once_whatever_becomes_of_its_answer() {
    // The create, the update, the repair, the refused update, the delete and the create.
    for (write, fault) in (0..6).flat_map(|write| FAULTS.map(|fault| (write, fault))) {
        for is_stored in [true, false] {
            let mut fixture = Fixture::new().await;
            let timed = if is_stored { fault.after_commit() } else { fault };
            let faulty = fixture.restart_faulty(write, timed).await;
            let frozen = |value| changed(fixture.config_map(value), json!({"immutable": true}));
            let mut outcomes = Vec::new();
            for (step, desired) in
                [fixture.config_map("1"), frozen("2"), frozen("2"), frozen("3")].iter().enumerate()
            {
                let desired =
                    &changed(desired.clone(), json!({"metadata": {"labels": {"a": "ours"}}}));
                if step == 2 {
                    fixture.patch(desired, json!({"metadata": {"labels": {"a": "theirs"}}})).await;
                }
                let first = faulty.unless_held(fixture.apply_with(desired, may_recreate)).await;
                let is_lost_answer = is_stored && fault != Fault::hold() && write != 3;
                assert!(!is_lost_answer || matches!(first, Some(Ok(_))), "{first:?}");
                let outcome = match first {
                    Some(Ok(outcome)) => outcome,
                    _ => fixture.apply_with(desired, may_recreate).await.unwrap(),
                };
                outcomes.push(outcome.to_string()[..7].to_owned());
            }
            let case = format!("write {write}, {timed:?}");
            assert_eq!(outcomes, ["created", "updated", "updated", "created"], "{case}");
            let deletes = fixture
                .heard
                .lock()
                .unwrap()
                .iter()
                .filter(|seen| seen.fields() == ["data.a"])
                .count();
            // A delete that is heard before its create is heard apart from it.
            let causes = fixture.causes();
            assert_eq!(
                (deletes, &causes[..3]),
                (1, &[US, US, "editor"].map(String::from)[..]),
                "{case}"
            );
            assert!(
                causes[3..] == [US] || (write == 5 && causes[3..] == [US; 2]),
                "{case}: {causes:?}"
            );
        }
    }
}

#[tokio::test]
async fn observers_hear_of_a_delete_though_the_call_is_dropped_before_the_create() {
    let mut fixture = Fixture::new().await;
    let faulty = fixture.restart_faulty(3, Fault::hold()).await;
    let frozen = |value| changed(fixture.config_map(value), json!({"immutable": true}));
    fixture.apply(&frozen("1")).await.unwrap();
    let call = may_recreate(fixture.start(&frozen("2")).await).into_owned_future();
    assert!(faulty.unless_held(call).await.is_none());
    let last = fixture.heard.lock().unwrap().pop().unwrap();
    assert_eq!((last.outcome(), last.fields()), (&Outcome::Replacing, vec!["data.a"]));

    let call = fixture.start(&frozen("2")).await.into_owned_future();
    assert_eq!(tokio::spawn(call).await.unwrap().unwrap().outcome(), &Outcome::Created);
}
