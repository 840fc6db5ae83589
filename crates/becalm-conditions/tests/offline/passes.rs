use std::time::Duration;

use becalm_conditions::{Conditions, Pass, Report};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, ObjectMeta, Time};
use serde_json::json;

use crate::at;

fn metadata(generation: i64) -> ObjectMeta {
    let entry = json!({"time": Time(at(0)), "fieldsV1": {"f:status": {"f:conditions": {}}}});
    serde_json::from_value(json!({"uid": "u", "generation": generation, "managedFields": [entry]}))
        .unwrap()
}

fn ready(message: &str) -> Report {
    Report::new("Ready", true, "Synced").unwrap().message(message)
}

#[test]
fn a_pass_stamps_its_own_generation_and_never_overwrites_a_newer_one() {
    let mut list = Vec::<Condition>::new();
    let mut stamp = None;
    let mut write = |acted_on: i64, latest: ObjectMeta| {
        let pass = Pass::new(&metadata(acted_on), at(0));
        let has_written = pass
            .conditions(&latest, &mut list, &mut stamp)
            .map(|mut it| it.set(ready("")).changed());
        (has_written, stamp, list[0].observed_generation)
    };
    assert_eq!(write(1, metadata(3)), (Some(true), Some(1), Some(1)));
    assert_eq!(write(3, metadata(3)), (Some(true), Some(3), Some(3)));
    assert_eq!(write(2, metadata(3)), (None, Some(3), Some(3)));
    assert_eq!(write(3, ObjectMeta { uid: Some("other".into()), ..metadata(3) }).0, None);
    // The object was restored from a backup, status and all, and its generation starts again.
    assert_eq!(write(1, metadata(1)), (Some(true), Some(1), Some(1)));
}

#[test]
fn a_message_is_kept_for_a_time_unless_something_else_changes() {
    for (second, generation, report, expected, recheck) in [
        (11, 1, ready("new"), "old", Some(50)),
        (11, 1, ready("old"), "old", None),
        (61, 1, ready("new"), "new", None),
        (11, 2, ready("new"), "new", None),
        (11, 1, Report::new("Ready", true, "Other").unwrap().message("new"), "new", None),
    ] {
        let mut list = Vec::<Condition>::new();
        Conditions::new(&mut list, Some(1), at(0)).set(ready("old"));
        let pass =
            Pass::new(&metadata(generation), at(second)).keep_messages(Duration::from_secs(60));
        let mut conditions = pass.conditions(&metadata(generation), &mut list, None).unwrap();
        assert_eq!(conditions.set(report).recheck_after(), recheck.map(Duration::from_secs));
        assert_eq!(list[0].message, expected);
    }
}

#[test]
fn many_long_messages_fit_in_one_object_and_a_second_pass_cuts_them_alike() {
    let mut list = Vec::<Condition>::new();
    for is_first in [true, false] {
        let mut conditions = Conditions::new(&mut list, None, at(0));
        for index in 0..50 {
            conditions.set(
                Report::new(&format!("T{index}"), true, "Long")
                    .unwrap()
                    .message("x".repeat(32_768)),
            );
        }
        assert_eq!(conditions.changed(), is_first);
    }
    assert!(
        (256 << 10..=512 << 10).contains(&list.iter().map(|it| it.message.len()).sum::<usize>())
    );
}

#[test]
fn only_the_writer_of_a_message_prolongs_its_keeping() {
    let entry = |second: i64, type_: &str| {
        let key = format!("k:{}", json!({"type": type_}));
        json!({"time": Time(at(second)), "fieldsV1": {"f:status": {"f:conditions": {key: {"f:message": {}}}}}})
    };
    for (entries, expected) in [
        ([entry(0, "Ready"), entry(99, "Theirs")], "new"),
        ([entry(99, "Ready"), entry(0, "Ready")], "new"),
        ([entry(0, "Theirs"), entry(99, "Ready")], "old"),
    ] {
        let metadata: ObjectMeta =
            serde_json::from_value(json!({"managedFields": entries})).unwrap();
        let mut list = Vec::<Condition>::new();
        Conditions::new(&mut list, None, at(0)).set(ready("old"));
        let pass = Pass::new(&metadata, at(100)).keep_messages(Duration::from_secs(60));
        pass.conditions(&metadata, &mut list, None).unwrap().set(ready("new"));
        assert_eq!(list[0].message, expected);
    }
}
