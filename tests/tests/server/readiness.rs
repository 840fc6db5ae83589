//! Random rollouts, in which every version of a workload is judged against what its pods were doing.
//!
//! `BECALM_ROLLOUTS` (changes per workload) and `BECALM_SEED` give a longer or another run.

use std::{
    collections::BTreeMap,
    io::Write,
    process::{Command, Stdio},
    sync::{Arc, Mutex},
};

use becalm_conditions::{State, readiness};
use becalm_testenv::{Behaviour, Pods};
use becalm_tests::{eventually, operator::condition, setting};
use fastrand::Rng;
use futures::{StreamExt, future::join_all};
use kube::runtime::watcher::{self, Event};
use serde_json::{Value, json};

use crate::Fixture;

const IMAGE: &str = "/spec/template/spec/containers/0/image";
const NODES: u64 = 3;

/// Each version of the workload and of its pods, by etcd's revision. A pod that has gone is null.
type History = Arc<Mutex<BTreeMap<u64, (String, Value)>>>;

async fn record(fixture: &Fixture<'_>, sample: &Value, history: &History) {
    let mut events = watcher::watcher(fixture.api(sample).await, Default::default()).boxed();
    while !matches!(events.next().await.unwrap().unwrap(), Event::InitDone) {}
    let history = history.clone();
    tokio::spawn(async move {
        while let Some(Ok(event)) = events.next().await {
            let (Event::Apply(object) | Event::Delete(object)) = &event else {
                panic!("the watch began again")
            };
            let name = object.metadata.name.clone().unwrap();
            let version = object.metadata.resource_version.as_ref().unwrap();
            let state = if matches!(event, Event::Apply(_)) { json!(object) } else { Value::Null };
            history.lock().unwrap().insert(version.parse().unwrap(), (name, state));
        }
    });
}

fn image(pod: &Value) -> &Value {
    &pod["spec"]["containers"][0]["image"]
}

fn is_living(pod: &&Value) -> bool {
    !pod.is_null() && pod["metadata"]["deletionTimestamp"].is_null()
}

/// Whether a pod is one that the workload's strategy has to bring to the current template.
fn is_outdated(workload: &Value, pod: &Value) -> bool {
    let partition = workload["spec"]["updateStrategy"]["rollingUpdate"]["partition"].as_u64();
    let ordinal = pod["metadata"]["labels"]["apps.kubernetes.io/pod-index"]
        .as_str()
        .map(|it| it.parse().unwrap());
    Some(image(pod)) != workload.pointer(IMAGE) && (partition.is_none() || ordinal >= partition)
}

/// Whether the wanted pods are there, current and available, going by the pods alone.
fn is_truly_done<'p>(workload: &Value, pods: impl Iterator<Item = &'p Value> + Clone) -> bool {
    if workload["kind"] == "Job" {
        return workload["spec"]["completions"]
            == pods.filter(|pod| pod["status"]["phase"] == "Succeeded").count();
    }
    let mut living = pods.filter(is_living);
    let wanted = workload["spec"]["replicas"].as_u64().unwrap_or(NODES);
    living.clone().count() as u64 == wanted
        && living
            .all(|pod| condition(pod, "Ready")["status"] == "True" && !is_outdated(workload, pod))
}

/// Changes one thing. `previous` is the image that a rollback goes back to.
fn change(workload: &mut Value, rng: &mut Rng, step: u64, previous: &mut Value, revisions: usize) {
    let kind = workload["kind"].clone();
    let current = workload.pointer(IMAGE).unwrap().clone();
    let is_bad = current == "bad";
    let mut set_image = |image: Value| *workload.pointer_mut(IMAGE).unwrap() = image;
    match rng.u8(..8) {
        // Under a partition, pods of three revisions cannot be told apart by the status.
        0..3 if (is_bad || rng.bool()) && revisions < 3 => set_image(previous.clone()),
        0..3 => set_image(json!(format!("app:{step}"))),
        3 => set_image(json!("bad")),
        4 | 5 if kind != "DaemonSet" => workload["spec"]["replicas"] = json!(rng.u8(1..5)),
        _ if kind == "Deployment" => {
            workload["spec"]["paused"] = json!(workload["spec"]["paused"] != true)
        }
        _ if is_bad => {}
        _ if rng.u8(..3) == 0 => {
            workload["spec"]["updateStrategy"] = json!({"type": "OnDelete", "rollingUpdate": null})
        }
        _ => {
            let rolling = if kind == "StatefulSet" {
                json!({"partition": rng.u8(..3)})
            } else {
                json!({"maxUnavailable": rng.u8(1..3)})
            };
            workload["spec"]["updateStrategy"] =
                json!({"type": "RollingUpdate", "rollingUpdate": rolling});
        }
    }
    if !is_bad && workload.pointer(IMAGE) != Some(&current) {
        *previous = current;
    }
    if kind == "Deployment" {
        workload["spec"]["progressDeadlineSeconds"] =
            json!(if workload.pointer(IMAGE).unwrap() == "bad" { 2 } else { 600 });
    }
}

/// Waits until the rollout has ended or stalled. One that finishes must end ready.
async fn follow(fixture: &Fixture<'_>, workload: &Value) {
    let can_finish =
        workload.pointer(IMAGE).unwrap() != "bad" && workload["spec"]["paused"] != true;
    let has_ended = async || {
        let live = fixture.get(workload).await;
        let pods = fixture.list("pods").await;
        let status = &live["status"];
        let living = pods.iter().filter(is_living);
        if status["observedGeneration"] != live["metadata"]["generation"] {
            return Ok(None);
        }
        if !can_finish {
            let counted = status["replicas"].as_u64().or(status["currentNumberScheduled"].as_u64());
            let is_counted = counted == Some(pods.len() as u64) && living.count() == pods.len();
            let has_verdict = live["kind"] != "Deployment"
                || readiness(&live).state() != State::Progressing
                || condition(&live, "Progressing")["reason"] == "NewReplicaSetAvailable";
            return Ok((is_counted && has_verdict).then_some(()));
        }
        // These two leave some pods for a person to delete.
        for pod in living.filter(|pod| is_outdated(&live, pod) && live["kind"] != "Deployment") {
            if live["spec"]["updateStrategy"]["type"] == "OnDelete" || image(pod) == "bad" {
                let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": pod["metadata"]});
                let _ = fixture
                    .cluster
                    .delete_with(&pod, &json!({"preconditions": {"uid": pod["metadata"]["uid"]}}))
                    .await;
            }
        }
        Ok((is_truly_done(&live, pods.iter()) && readiness(&live).is_ready()).then_some(()))
    };
    if let Err(error) = eventually("the rollout has ended", has_ended).await {
        panic!("{error}: {}", fixture.get(workload).await);
    }
}

async fn roll(kind: &str, seed: u64) -> BTreeMap<String, usize> {
    let fixture = Fixture::with_controllers().await;
    let history = History::default();
    let mut rng = Rng::with_seed(seed);
    let is_job = kind == "Job";
    let mut workload =
        if is_job { fixture.job("it", "app:1") } else { fixture.workload(kind, "it") };
    let behaviour = if is_job {
        Behaviour::Crash
    } else {
        *rng.choice(&[Behaviour::NeverReady, Behaviour::CannotPull]).unwrap()
    };
    fixture.server.kubelet().set(&Pods::in_namespace(&fixture.namespace).image("bad"), behaviour);
    record(&fixture, &workload, &history).await;
    record(&fixture, &fixture.pod("any"), &history).await;
    if is_job {
        let is_bad = seed.is_multiple_of(2);
        workload = fixture.job("it", if is_bad { "bad" } else { "app:1" });
        let spec = json!({"suspend": true, "backoffLimit": 0, "completions": rng.u8(1..4), "parallelism": rng.u8(1..3)});
        json_patch::merge(&mut workload["spec"], &spec);
        fixture
            .until(&fixture.put(&workload).await, |job| {
                condition(job, "Suspended")["status"] == "True"
            })
            .await;
        fixture.patch(&workload, json!({"spec": {"suspend": false}})).await;
        fixture
            .until(&workload, |job| {
                readiness(job).state() == if is_bad { State::Failed } else { State::Ready }
            })
            .await;
    } else {
        fixture.put(&workload).await;
        follow(&fixture, &workload).await;
        let mut previous = json!("app:0");
        for step in 2..2 + setting("BECALM_ROLLOUTS", 12) {
            let mut images: Vec<String> =
                fixture.list("pods").await.iter().map(|pod| image(pod).to_string()).collect();
            images.sort();
            images.dedup();
            change(&mut workload, &mut rng, step, &mut previous, images.len());
            fixture.patch(&workload, json!({"spec": workload["spec"]})).await;
            follow(&fixture, &workload).await;
        }
    }
    // Both watches have caught up once they have seen something later.
    for marker in [
        fixture.put(&fixture.pod("marker")).await,
        fixture.patch(&workload, json!({"metadata": {"labels": {"a": "b"}}})).await,
    ] {
        let version: u64 = marker["metadata"]["resourceVersion"].as_str().unwrap().parse().unwrap();
        eventually("it is recorded", async || {
            Ok(history.lock().unwrap().contains_key(&version).then_some(()))
        })
        .await
        .unwrap();
    }
    judge(&history.lock().unwrap(), seed)
}

fn judge(history: &BTreeMap<u64, (String, Value)>, seed: u64) -> BTreeMap<String, usize> {
    let mut pods = BTreeMap::new();
    let mut workload = &Value::Null;
    let mut tally = BTreeMap::new();
    // A status is from a moment ago, so it is right if it was true at some time in its generation.
    let mut has_been_done = false;
    let mut has_failed = false;
    for (name, object) in history.values().filter(|(name, _)| name != "marker") {
        if name != "it" {
            pods.insert(name, object);
        } else if std::mem::replace(&mut workload, object)["metadata"]["generation"]
            != object["metadata"]["generation"]
        {
            has_been_done = false;
            has_failed = false;
        }
        has_been_done |= !workload.is_null() && is_truly_done(workload, pods.values().copied());
        if name == "it" {
            let state = readiness(object).state();
            assert!(
                state != State::Ready || has_been_done,
                "seed {seed}: ready too early: {object}"
            );
            assert!(
                state != State::Ready || !has_failed,
                "seed {seed}: it succeeded after it had failed: {object}"
            );
            has_failed |= state == State::Failed;
            *tally.entry(format!("{} {state}", object["kind"].as_str().unwrap())).or_default() += 1;
        }
    }
    tally
}

#[tokio::test]
async fn no_version_of_a_workload_is_ready_too_early_or_failed_in_vain() {
    let first = setting("BECALM_SEED", 1) * 100;
    let kinds =
        ["Deployment", "StatefulSet", "DaemonSet", "Job"].into_iter().flat_map(|kind| [kind; 4]);
    let mut tally = BTreeMap::<String, usize>::new();
    for (case, count) in join_all(kinds.zip(first..).map(|(kind, seed)| roll(kind, seed)))
        .await
        .into_iter()
        .flatten()
    {
        *tally.entry(case).or_default() += count;
    }
    println!("{tally:?}");
    for case in [
        "Deployment failed",
        "Deployment suspended",
        "StatefulSet ready",
        "DaemonSet ready",
        "Job failed",
        "Job ready",
    ] {
        assert!(tally.contains_key(case), "the run never met: {case}");
    }
}

#[tokio::test]
async fn a_rollback_after_the_deadline_is_never_failed() {
    let fixture = Fixture::with_controllers().await;
    let history = History::default();
    fixture
        .server
        .kubelet()
        .set(&Pods::in_namespace(&fixture.namespace).image("bad"), Behaviour::NeverReady);
    let good = fixture.workload("Deployment", "it");
    record(&fixture, &good, &history).await;
    fixture.until(&fixture.put(&good).await, |web| readiness(web).is_ready()).await;
    let mut bad = good.clone();
    *bad.pointer_mut(IMAGE).unwrap() = json!("bad");
    bad["spec"]["progressDeadlineSeconds"] = json!(2);
    fixture.until(&fixture.put(&bad).await, |web| readiness(web).state() == State::Failed).await;
    fixture.put(&good).await;
    let is_back = |web: &Value| web["metadata"]["generation"] == 3;
    let states = async || {
        let history = history.lock().unwrap();
        let states: Vec<State> = history
            .values()
            .filter(|(_, web)| is_back(web))
            .map(|(_, web)| readiness(web).state())
            .collect();
        Ok(states.contains(&State::Ready).then_some(states))
    };
    let states = eventually("it is ready again", states).await.unwrap();
    assert!(!states.contains(&State::Failed), "{states:?}");
}

#[test]
fn the_example_prints_a_line_for_each_object() {
    let mut command = Command::new(env!("CARGO_BIN_EXE_run-readiness"));
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let input = "\u{feff}{\"apiVersion\": \"v1\", \"kind\": \"Secret\"}\r\n\r\n{\n[]";
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let output = String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap();
    assert_eq!(
        output.lines().map(|line| line.split(':').next().unwrap()).collect::<Vec<_>>(),
        ["ready Exists", "unknown NotJson", "unknown NoKind"]
    );
}
