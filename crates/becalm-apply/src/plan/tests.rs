//! The planner's decisions as tables. Each script pairs the request that must come next with the answer
//! that it gets, and ends with the result.

use std::time::Duration;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    api::PropagationPolicy::Background,
    core::{ApiResource, DynamicObject, Status},
};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::*;
use crate::model::{Cause, Conflicts, Observation, Recreate, Target, object, owner::Owner};

#[derive(Clone)]
enum Reply {
    Object(Value),
    Refusal(Value),
    /// The refusal of a request that the client had sent before.
    Resent(Value),
}

type Script = Vec<(&'static str, Reply)>;

use Reply::{Object, Refusal, Resent};

/// One applier's view of one ConfigMap.
struct Bench {
    memory: Memory,
    conflicts: Conflicts,
    hasher: foldhash::quality::RandomState,
    now: Instant,
}

impl Bench {
    fn new() -> Self {
        Self {
            memory: Memory::default(),
            conflicts: Conflicts::Force,
            hasher: Default::default(),
            now: Instant::now(),
        }
    }

    /// After a call that found `a: 1` in place.
    fn settled() -> Self {
        let mut bench = Self::new();
        assert_eq!(bench.call("1", Options::default(), Some(live("1", 5)), &[]), "unchanged");
        bench
    }

    fn call(
        &mut self,
        value: &str,
        options: Options,
        cached: Option<Value>,
        script: &[(&str, Reply)],
    ) -> String {
        let target = Target {
            resource: ApiResource::erase::<ConfigMap>(&()),
            namespace: Some("n".into()),
            name: "m".into(),
        };
        let settings = Settings {
            manager: "us".into(),
            conflicts: self.conflicts,
            comparer: Default::default(),
            hasher: self.hasher.clone(),
            home_namespace: "n".into(),
            stamps: false,
            schema_edition: None,
            longest_pause: Duration::ZERO,
        };
        let parse = object::parse::<DynamicObject>;
        let mut call = Call::new(target, Goal::Apply, options, settings, parse);
        call.set_desired(desired(value)).unwrap();
        let start = cached.map_or(Start::Unknown, |cached| Start::Cached(parse(&cached).unwrap()));
        let call = &call;
        let memory = &mut self.memory;
        let state = &mut begin(call, start, memory, &Default::default(), self.now);
        let mut script = script.iter().cloned();
        let result = loop {
            let request = match next(call, state, memory) {
                Next::Send(request) | Next::Assume(request, _) => request,
                Next::End(result) => break result,
            };
            let Some((expected, reply)) = script.next() else {
                return format!("unexpected {}", name(&request));
            };
            assert_eq!(name(&request), expected);
            let displaced = before_sending(call, state, memory, &request);
            let was_resent = matches!(reply, Resent(_));
            let result = match reply {
                Object(object) => Ok(object),
                Refusal(status) | Resent(status) => {
                    Err(kube::Error::Api(serde_json::from_value::<Status>(status).unwrap().boxed()))
                }
            };
            if let Err(error) =
                learn(call, state, memory, (request, displaced), Answer { result, was_resent })
            {
                break after_failure(call, state, error);
            }
        };
        assert_eq!(script.next().map(|(unsent, _)| unsent), None);
        let blame = |change: &Observation| match &change.cause {
            Some(Cause::Outside { manager }) => {
                format!(" after {}", manager.as_deref().unwrap_or("someone"))
            }
            _ => " for us".into(),
        };
        let causes: String = state.journal.changes.iter().map(blame).collect();
        match result.map(|done| finish(call, state, memory, done, self.now)) {
            Ok(Finished::Applied { applied, .. }) => {
                let again = applied.call_again_in.map_or("", |_| ", call again");
                format!("{}{causes}{again}", applied.outcome.word())
            }
            Ok(_) => unreachable!("the goal is to apply"),
            Err(error) => format!("{error}{causes}"),
        }
    }
}

fn name(request: &Request) -> &'static str {
    match request {
        Request::Read { .. } => "read",
        Request::Write(Write::Create(_)) => "create",
        Request::Write(Write::Apply(_)) => "apply",
        Request::Write(Write::Replace(_)) => "replace",
        Request::Write(Write::EditManagers { .. }) => "edit managers",
        Request::Write(Write::Delete { .. }) => "delete",
        Request::Write(_) => "write other",
        Request::Ask(Question::DryRunApply { .. }) => "try apply",
        Request::Ask(Question::DryRunReplace(_) | Question::DryRunGrowth { .. }) => "try patch",
        Request::Ask(Question::DryRunCreate(body)) if body["metadata"]["name"] == "m" => {
            "try create"
        }
        Request::Ask(Question::DryRunCreate(_)) => "try another name",
        Request::Ask(Question::Get(_)) => "get other",
        Request::Ask(_) => "list",
    }
}

fn desired(value: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "m", "namespace": "n"}, "data": {"a": value}})
}

fn entry(manager: &str, operation: &str, key: &str) -> Value {
    json!({"manager": manager, "operation": operation, "apiVersion": "v1", "fieldsV1": {"f:data": {format!("f:{key}"): {}}}})
}

fn with(mut object: Value, patch: Value) -> Value {
    json_patch::merge(&mut object, &patch);
    object
}

fn live(value: &str, version: u32) -> Value {
    let metadata = json!({"uid": "u", "resourceVersion": version.to_string(), "managedFields": [entry("us", "Apply", "a")]});
    with(desired(value), json!({"metadata": metadata}))
}

fn edited(value: &str, version: u32) -> Value {
    with(
        live(value, version),
        json!({"metadata": {"managedFields": [entry("editor", "Update", "a")]}}),
    )
}

fn controlled_by(name: &str) -> Value {
    let reference = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": name, "uid": name, "controller": true});
    with(live("1", 5), json!({"metadata": {"ownerReferences": [reference]}}))
}

fn owned(metadata: Value) -> Options {
    let owner = with(
        json!({"metadata": {"name": "a", "namespace": "n", "uid": "a"}}),
        json!({"metadata": metadata}),
    );
    Options {
        owner: Some(Owner::new(&serde_json::from_value::<ConfigMap>(owner).unwrap(), &()).into()),
        ..Default::default()
    }
}

fn recreating(recreate: Recreate) -> Options {
    Options { recreate: Some(recreate), ..Default::default() }
}

fn status(code: u16, reason: &str, message: &str) -> Value {
    json!({"code": code, "reason": reason, "message": message})
}

fn invalid(field: &str, message: &str) -> Reply {
    let cause = json!({"reason": "FieldValueInvalid", "field": field, "message": message});
    Refusal(with(status(422, "Invalid", message), json!({"details": {"causes": [cause]}})))
}

fn missing() -> Reply {
    Refusal(with(status(404, "NotFound", "not found"), json!({"details": {"name": "m"}})))
}

fn stale() -> Value {
    status(409, "Conflict", "the object has been modified")
}

#[test]
fn writes_and_their_causes() {
    let old = || Object(live("1", 5));
    let new = || Object(live("2", 6));
    let timeout = || Refusal(status(504, "Timeout", "late"));
    #[rustfmt::skip]
    let cases: [(&str, Script, &str); 9] = [
        ("1", vec![("read", old())], "unchanged"),
        ("2", vec![("read", old()), ("apply", new())], "updated for us"),
        ("2", vec![("read", Object(edited("x", 6))), ("apply", Object(live("2", 7)))], "updated after editor"),
        ("1", vec![("read", missing()), ("create", Object(live("1", 9)))], "created after someone"),
        // The answer is lost, and the write has landed or not.
        ("2", vec![("read", old()), ("apply", Resent(stale())), ("read", new())], "updated for us"),
        ("2", vec![("read", old()), ("apply", timeout()), ("read", new())], "updated for us"),
        ("2", vec![("read", old()), ("apply", timeout()), ("read", old())], "cannot apply configmaps n/m: late (504)"),
        // Another process of ours was quicker, and counts it.
        ("2", vec![("read", old()), ("apply", Refusal(stale())), ("read", new())], "unchanged"),
        ("2", vec![("read", Object(with(live("1", 6), json!({"metadata": {"deletionTimestamp": "2030-01-01T00:00:00Z"}}))))], "replacing"),
    ];
    for (value, script, expected) in cases {
        assert_eq!(Bench::settled().call(value, Options::default(), None, &script), expected);
    }
}

#[test]
fn an_object_is_written_only_if_its_controller_and_our_owner_allow_it() {
    let going = json!({"deletionTimestamp": "2030-01-01T00:00:00Z"});
    let foreground = with(going.clone(), json!({"finalizers": ["foregroundDeletion"]}));
    let orphan = || Object(live("1", 5));
    let terminating = "configmaps n/a is being deleted, and so cannot take configmaps n/m";
    let fresh =
        |metadata| Object(with(json!({"metadata": {"uid": "a"}}), json!({"metadata": metadata})));
    #[rustfmt::skip]
    let cases: [(Options, Script, &str); 7] = [
        (owned(json!({})), vec![("read", Object(controlled_by("b")))], "configmaps n/m is controlled by ConfigMap/b"),
        (owned(json!({})), vec![("read", orphan()), ("get other", fresh(json!({})))], "unexpected apply"),
        (owned(json!({})), vec![("read", orphan()), ("get other", fresh(going.clone()))], terminating),
        (Options { never_adopts: true, ..owned(json!({})) }, vec![("read", orphan())],
            "configmaps n/m is not ours: it has no controller, and may not be adopted"),
        (owned(going.clone()), vec![("read", orphan())], terminating),
        (owned(going), vec![("read", missing())], "unexpected create"),
        (owned(foreground), vec![("read", missing())], terminating),
    ];
    for (options, script, expected) in cases {
        assert_eq!(Bench::new().call("1", options, None, &script), expected);
    }
}

#[test]
fn a_delete_is_sent_only_after_every_guard_has_passed() {
    let plain = || recreating(Recreate::new(Background));
    let refused = |live: Value| {
        let immutable = invalid("data", "field is immutable");
        vec![("read", Object(live)), ("apply", immutable.clone()), ("try patch", immutable)]
    };
    let changed = |live: Value, rest: &[(&'static str, Reply)]| {
        [&refused(live)[..], &[("try another name", Object(desired("2")))], rest].concat()
    };
    let no_claims = ("list", Object(json!({"items": []})));
    let taken = ("try create", Refusal(status(409, "AlreadyExists", "")));
    let deleted = [
        no_claims.clone(),
        no_claims.clone(),
        taken.clone(),
        ("delete", Object(json!({}))),
        ("read", missing()),
    ];
    let claim = json!({"items": [{"metadata": {"uid": "c", "ownerReferences": [{"uid": "u"}]}}]});
    let immutable = "cannot change data.a of configmaps n/m: immutable";
    #[rustfmt::skip]
    let cases: [(Options, Script, &str); 9] = [
        (Options::default(), changed(live("1", 5), &[]), immutable),
        (plain(), changed(live("1", 5), &[&deleted[..], &[("create", Object(live("2", 9)))]].concat()), "created for us"),
        (plain(), changed(live("1", 5), &[&deleted[..], &[("create", Refusal(status(403, "Forbidden", "no")))]].concat()),
            "configmaps n/m was deleted to be recreated, and the old object is gone, but: cannot apply configmaps n/m: no (403) for us"),
        (recreating(Recreate::new(Background).only("binaryData")), changed(live("1", 5), &[]), immutable),
        (plain(), changed(controlled_by("b"), &[]), "configmaps n/m is controlled by ConfigMap/b"),
        (plain(), changed(live("1", 5), &[("list", Object(claim)), no_claims.clone()]), "cannot change data.a of configmaps n/m: immutable, and recreating it loses data"),
        (plain(), changed(live("1", 5), &[no_claims.clone(), no_claims.clone(), ("try create", invalid("data", "bad"))]), "the server refused configmaps n/m: bad"),
        // Admission makes the stored value of the desired one, or there is no telling what it makes.
        (plain(), [refused(live("1", 5)), vec![("try another name", Object(desired("1"))), ("apply", Object(live("1", 5)))]].concat(), "unchanged"),
        (plain(), [refused(live("1", 5)), vec![("try another name", Refusal(status(403, "Forbidden", ""))), no_claims.clone(), no_claims, taken]].concat(), immutable),
    ];
    for (options, script, expected) in cases {
        assert_eq!(Bench::new().call("2", options, None, &script), expected);
    }
}

#[test]
fn a_leftover_is_taken_only_if_removing_it_helps_and_only_by_force() {
    let managers = [entry("us", "Apply", "a"), entry("editor", "Update", "b")];
    let shared =
        with(live("1", 5), json!({"data": {"b": "x"}, "metadata": {"managedFields": managers}}));
    let clash = || invalid("data[a]", "a excludes b");
    let start = [("read", Object(shared)), ("apply", clash()), ("try patch", clash())];
    #[rustfmt::skip]
    let cases = [
        (Conflicts::Force, vec![("try patch", Object(json!({})))], "unexpected edit managers"),
        (Conflicts::Fail, vec![("try patch", Object(json!({})))], r#"other managers own fields of configmaps n/m: .data.b (conflict with "editor")"#),
        (Conflicts::Force, vec![("try patch", clash()), ("try another name", clash()), ("try create", clash())], "the server refused configmaps n/m: a excludes b"),
    ];
    for (conflicts, rest, expected) in cases {
        let mut bench = Bench { conflicts, ..Bench::new() };
        assert_eq!(
            bench.call("2", Options::default(), None, &[&start[..], &rest].concat()),
            expected
        );
    }
}

#[test]
fn an_overruled_object_rests_and_is_checked_by_dry_run_when_that_is_due() {
    let mut bench = Bench::new();
    let capped = || Object(live("1", 5));
    #[rustfmt::skip]
    let calls: [(u64, Script, &str); 5] = [
        (0, vec![("read", capped()), ("apply", capped())], "unchanged, call again"),
        (14, vec![], "unchanged, call again"),
        (16, vec![("read", capped()), ("try apply", capped())], "unchanged, call again"),
        (29, vec![], "unchanged, call again"),
        (31, vec![("read", capped()), ("try apply", Object(live("2", 5))), ("try apply", Object(live("2", 5))), ("apply", Object(live("2", 6)))], "updated for us"),
    ];
    for (seconds, script, expected) in calls {
        bench.now += Duration::from_secs(seconds);
        assert_eq!(bench.call("2", Options::default(), Some(live("1", 5)), &script), expected);
    }
}
