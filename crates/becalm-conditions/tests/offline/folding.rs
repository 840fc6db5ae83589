use std::time::Duration;

use becalm_conditions::{Conditions, Polarity::*, Rule, Source, Status};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

use crate::{at, condition, row};

fn fold(rule: &Rule, members: &[Condition]) -> [String; 3] {
    let mut list = Vec::<Condition>::new();
    Conditions::new(&mut list, None, at(0)).fold_with(rule, [&Source::new(members, Some(5))]);
    row(&list, &list[0].type_).map(String::from)
}

#[test]
fn the_failing_image_pruner_shows() {
    let registry = [
        condition("Available", "True", "Ready", "The registry is ready"),
        condition("Progressing", "False", "Ready", "The registry is ready"),
    ];
    let pruner = [
        condition("Available", "True", "AsExpected", "Pruner CronJob has been created"),
        condition("Degraded", "True", "SyncError", "Error: bad schedule"),
    ];
    let sources = [Source::new(&registry, None), Source::new(&pruner, None).prefix("ImagePruner")];
    let mut list = Vec::<Condition>::new();
    for is_first in [true, false] {
        let mut conditions = Conditions::new(&mut list, None, at(0));
        for rule in [Rule::available(), Rule::progressing(), Rule::degraded()] {
            conditions.fold_with(&rule, &sources);
        }
        assert_eq!(conditions.changed(), is_first);
    }
    let available =
        "Available: The registry is ready\nImagePrunerAvailable: Pruner CronJob has been created";
    assert_eq!(row(&list, "Available"), ["True", "Ready", available]);
    assert_eq!(row(&list, "Progressing"), ["False", "Ready", "Progressing: The registry is ready"]);
    assert_eq!(
        row(&list, "Degraded"),
        ["True", "ImagePrunerSyncError", "ImagePrunerDegraded: Error: bad schedule"]
    );
}

#[test]
fn bad_outranks_unknown_which_outranks_healthy() {
    let good = condition("ADegraded", "False", "Ok", "y");
    let bad = condition("CDegraded", "True", "Err", "x\nx\nz");
    let rule = Rule::degraded().member("BDegraded", FalseIsHealthy);
    assert_eq!(fold(&Rule::degraded(), &[])[..2], ["Unknown", "NoData"]);
    assert_eq!(
        fold(&Rule::degraded(), std::slice::from_ref(&good)),
        ["False", "AOk", "ADegraded: y"]
    );
    assert_eq!(
        fold(&rule, std::slice::from_ref(&good)),
        ["Unknown", "BNotYetReported", "BDegraded: not yet reported"]
    );
    assert_eq!(
        fold(&rule, &[bad, good]),
        [
            "True",
            "BNotYetReported::CErr",
            "BDegraded: not yet reported\nCDegraded: x\nCDegraded: z"
        ]
    );
}

#[test]
fn reasons_are_valid_in_both_styles() {
    let members = [
        condition("Degraded", "True", "Err", ""),
        condition("BDegraded", "True", "Err", ""),
        condition("x.io/a-Degraded", "maybe", "", ""),
    ];
    assert_eq!(fold(&Rule::degraded(), &members)[1], "BErr::Err::XIoA");
    assert_eq!(fold(&Rule::degraded().underscored_reasons(), &members)[1], "B_Err::Err::XIoA");
    assert_eq!(fold(&Rule::degraded(), &members[2..])[2], "x.io/a-Degraded: is Unknown");
}

#[test]
fn a_stale_condition_does_not_count() {
    let child = |observed| Condition {
        observed_generation: Some(observed),
        ..condition("ChildAvailable", "True", "AsExpected", "")
    };
    let message = "ChildAvailable: last reported on generation 4, not on 5";
    assert_eq!(fold(&Rule::available(), &[child(4)]), ["Unknown", "ChildStale", message]);
    assert_eq!(fold(&Rule::available(), &[child(5)]), ["True", "AsExpected", ""]);
}

#[test]
fn long_text_is_cut_to_what_the_server_takes() {
    let failing = |index: usize| {
        let status = if index == 299 { "True" } else { "Unknown" };
        condition(
            &format!("Child{index:03}Degraded"),
            status,
            "Err",
            &format!("{index}{}", "é".repeat(200)),
        )
    };
    let members: Vec<_> = (0..300).map(failing).collect();
    let [status, reason, message] = fold(&Rule::degraded(), &members);
    assert!(status == "True" && reason.len() <= 1024 && message.len() <= 32_768);
    let shown = reason.matches("Err").count();
    assert!(reason.ends_with(&format!("Child299Err::And{}More", 300 - shown)), "{reason}");
    let shown = message.matches("Degraded: ").count();
    assert!(
        message.contains("Child299") && message.ends_with(&format!("... and {} more", 300 - shown))
    );

    let children = members.chunks(1).map(|child| (&child[0].type_, Source::new(child, None)));
    let mut list = Vec::<Condition>::new();
    Conditions::new(&mut list, None, at(0)).fold_objects(&Rule::degraded(), children);
    let [status, reason, message] = row(&list, "Degraded");
    assert_eq!([status, reason], ["True", "Err"]);
    assert!(message.starts_with("Child299") && message.ends_with("\n... and 290 more"));
}

#[test]
fn one_huge_message_does_not_crowd_out_the_others() {
    let members = [
        condition("ADegraded", "True", "Err", &"x".repeat(40_000)),
        condition("BDegraded", "True", "Err", "disk full"),
    ];
    assert!(fold(&Rule::degraded(), &members)[2].ends_with("bytes cut)\nBDegraded: disk full"));
}

#[test]
fn objects_with_equal_messages_are_grouped() {
    let worker = |index: usize| {
        let conditions = match index {
            0 => vec![],
            1 => vec![condition("Available", "True", "Up", "fine")],
            2 => vec![condition("Available", "False", "Crash", "exit 1")],
            _ => vec![condition("Available", "False", "Pull", "no image")],
        };
        (format!("w{index}"), Source::new(&conditions, None))
    };
    let mut list = Vec::<Condition>::new();
    Conditions::new(&mut list, None, at(0)).fold_objects(&Rule::available(), (0..8).map(worker));
    let message = "w3, w4, w5 and 2 more: no image\nw2: exit 1\nw0: not yet reported";
    assert_eq!(row(&list, "Available"), ["False", "Crash::NotYetReported::Pull", message]);
}

#[test]
fn ready_reads_members_and_not_their_folds() {
    let mut list = vec![
        condition("DbDegraded", "True", "Full", "x"),
        condition("Available", "True", "Up", ""),
    ];
    let mut conditions = Conditions::new(&mut list, None, at(0));
    conditions.fold(&Rule::degraded());
    conditions.fold(&Rule::ready());
    assert_eq!(row(&list, "Ready"), ["False", "DbFull", "DbDegraded: x"]);
    let mut conditions = Conditions::new(&mut list, None, at(1));
    conditions.remove("DbDegraded").remove("Degraded").fold(&Rule::ready());
    assert_eq!(row(&list, "Ready"), ["True", "Up", ""]);
}

#[test]
fn inertia_holds_a_blip_back_and_says_when_to_look_again() {
    let minutes = |count: u64| Duration::from_secs(60 * count);
    let rule = Rule::degraded().inertia(minutes(2)).member_inertia("BDegraded", minutes(10));
    let mut list = vec![
        condition("ADegraded", "Unknown", "Lost", "x"),
        condition("BDegraded", "True", "Err", "y"),
    ];
    let mut look = |second| {
        let folded = Conditions::new(&mut list, None, at(second)).fold(&rule);
        (
            folded.status(),
            folded.recheck_after().map(|wait| wait.as_secs()),
            row(&list, "Degraded")[1].to_owned(),
        )
    };
    assert_eq!(look(0), (Status::False, Some(121), "AsExpected".into()));
    assert_eq!(look(120), (Status::False, Some(1), "AsExpected".into()));
    assert_eq!(look(121), (Status::Unknown, Some(480), "ALost::BErr".into()));
    assert_eq!(look(601), (Status::True, None, "ALost::BErr".into()));

    let future = Condition {
        last_transition_time: Time(at(9999)),
        ..condition("ADegraded", "True", "Err", "")
    };
    assert_eq!(fold(&rule, &[future])[0], "True");
    assert_eq!(
        fold(&rule.inertia(Duration::MAX).member("Valid", TrueIsHealthy), &[])[0],
        "Unknown"
    );
}

#[test]
fn inertia_holds_the_stored_result_and_never_improves_it() {
    let rule = Rule::available().inertia(Duration::from_secs(120));
    for steps in [
        &[(0, Status::False, Status::False)][..],
        &[
            (0, Status::False, Status::False),
            (600, Status::Unknown, Status::False),
            (610, Status::False, Status::False),
        ],
        &[
            (0, Status::True, Status::True),
            (9, Status::False, Status::True),
            (130, Status::False, Status::False),
            (131, Status::True, Status::True),
        ],
    ] {
        let mut list = Vec::<Condition>::new();
        for (second, member, expected) in steps {
            let report = becalm_conditions::Report::new("DbAvailable", *member, "Seen").unwrap();
            assert_eq!(
                Conditions::new(&mut list, None, at(*second)).set(report).fold(&rule).status(),
                *expected,
                "{second}"
            );
        }
    }
}

#[test]
fn a_child_whose_status_lags_is_stale_though_its_conditions_do_not_say_so() {
    let own = Condition { observed_generation: Some(5), ..condition("Own", "True", "Up", "") };
    let source = |observed| {
        Source::new(&[condition("Ready", "True", "Up", ""), own.clone()], Some(5))
            .observed_generation(observed)
    };
    assert_eq!(
        [None, Some(4), Some(5)].map(|it| source(it).status_of("Ready")),
        [Status::Unknown, Status::Unknown, Status::True]
    );
    assert_eq!(source(Some(4)).status_of("Own"), Status::True);
}
