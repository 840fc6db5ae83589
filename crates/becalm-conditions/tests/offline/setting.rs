use std::time::Duration;

use becalm_conditions::{Conditions, Error, Report, Source, Status, status_of};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

use crate::{at, condition, row};

fn report(type_: &str, status: impl Into<Status>) -> Report {
    Report::new(type_, status, "Checked").unwrap()
}

fn types(list: &[Condition]) -> Vec<&str> {
    list.iter().map(|condition| condition.type_.as_str()).collect()
}

#[test]
fn cond_same_and_cond_slow() {
    let mut list = Vec::<Condition>::new();
    let start = at(0) + Duration::from_millis(987);
    assert!(Conditions::new(&mut list, Some(1), start).set(report("Ready", true)).changed());
    let stored: Vec<Condition> = serde_json::from_value(serde_json::json!(list)).unwrap();
    assert_eq!(stored, list);
    for later in [start, at(1), at(3600)] {
        assert!(!Conditions::new(&mut list, Some(1), later).set(report("Ready", true)).changed());
        assert_eq!(list[0].last_transition_time.0, at(0));
    }
    assert!(Conditions::new(&mut list, Some(1), at(9)).set(report("Ready", false)).changed());
    assert_eq!(list[0].last_transition_time.0, at(9));
}

#[test]
fn a_pass_that_ends_where_it_began_changes_nothing() {
    let mut list =
        vec![condition("B", "True", "Checked", ""), condition("A", "False", "Checked", "")];
    let mut conditions = Conditions::new(&mut list, None, at(5));
    assert!(conditions.set(report("A", Status::Unknown)).remove("B").changed());
    assert!(!conditions.set(report("A", false)).set(report("B", true)).changed());
    assert_eq!(types(&list), ["B", "A"]);
}

#[test]
fn duplicate_types_are_reduced_to_one() {
    let mut list = vec![condition("Old", "False", "A", ""), condition("Old", "True", "B", "")];
    Conditions::new(&mut list, None, at(0))
        .set(report("Synced", false))
        .set(report("Synced", true))
        .set(report("Audited", true));
    assert_eq!(types(&list), ["Audited", "Old", "Synced"]);
    assert_eq!([status_of(&list, "Synced"), status_of(&list, "Old")], [Status::True; 2]);
    assert_eq!(status_of(&list, "Absent"), Status::Unknown);
}

#[test]
fn a_condition_carries_the_generation() {
    let mut list = Vec::<Condition>::new();
    Conditions::new(&mut list, Some(3), at(0)).set(report("Ready", true));
    assert!(Conditions::new(&mut list, Some(4), at(7)).set(report("Ready", true)).changed());
    assert_eq!((list[0].observed_generation, list[0].last_transition_time.0), (Some(4), at(0)));
}

#[test]
fn a_result_becomes_degraded_with_each_cause_once() {
    #[derive(Debug, thiserror::Error)]
    enum Failure {
        #[error("cannot sync")]
        Sync(#[source] Box<Failure>),
        #[error("bad schedule: {0}")]
        Schedule(#[source] std::num::ParseIntError),
    }
    let failure = Failure::Sync(Failure::Schedule("foo".parse::<u8>().unwrap_err()).into());
    let boxed: Result<(), Box<dyn std::error::Error>> = Err(failure.into());
    let mut list = Vec::<Condition>::new();
    Conditions::new(&mut list, None, at(0))
        .set(Report::degraded("ADegraded", "SyncError", &boxed.as_ref().map_err(|e| &**e)).unwrap())
        .set(Report::degraded("BDegraded", "SyncError", &"1".parse::<u8>()).unwrap());
    let message = "cannot sync: bad schedule: invalid digit found in string";
    assert_eq!(row(&list, "ADegraded"), ["True", "SyncError", message]);
    assert_eq!(row(&list, "BDegraded"), ["False", "AsExpected", ""]);
}

#[test]
fn bad_types_and_reasons_are_errors() {
    for type_ in ["", "a b", "-A", "A.", "/A", "X.com/A", "a/b/c", "é", &"A".repeat(64)] {
        assert!(matches!(Report::new(type_, true, "R"), Err(Error::InvalidType { .. })), "{type_}");
    }
    for reason in ["", "not camel!", "_Err", "1st", "A:", &"A".repeat(1025)] {
        let result = Report::new("Ready", true, reason);
        assert!(matches!(result, Err(Error::InvalidReason { .. })), "{reason}");
    }
    assert!(Report::new("example.com/A-b_c.d", true, "a,b::C_").is_ok());
}

#[test]
fn a_long_message_is_cut_between_characters_and_says_so() {
    let mut list = Vec::<Condition>::new();
    Conditions::new(&mut list, None, at(0))
        .set(report("Long", true).message("€".repeat(20_000)))
        .set(report("Full", true).message("x".repeat(32_768)));
    let long = row(&list, "Long")[2];
    assert!(long.len() <= 32_768 && long.ends_with("€... (27282 more bytes cut)"));
    assert_eq!(row(&list, "Full")[2].len(), 32_768);
}

#[test]
fn mirroring_copies_repairs_and_marks_silence() {
    let stale = Condition { observed_generation: Some(1), ..condition("Synced", "True", "Ok", "") };
    let source = Source::new(&[condition("Ready", "False", "not ready!", "x"), stale], Some(2));
    let mut list = Vec::<Condition>::new();
    let mut conditions = Conditions::new(&mut list, Some(7), at(60));
    conditions.mirror(&source.clone().prefix("Db"), &["Ready", "Synced", "Backed"]).unwrap();
    assert!(conditions.mirror(&source.prefix("a b"), &["Ready"]).is_err());
    assert_eq!(row(&list, "DbReady"), ["False", "NotReady", "x"]);
    assert_eq!(row(&list, "DbSynced")[..2], ["Unknown", "Stale"]);
    assert_eq!(row(&list, "DbBacked")[..2], ["Unknown", "NotYetReported"]);
    assert_eq!((list[1].observed_generation, list[1].last_transition_time.0), (Some(7), at(0)));
}
