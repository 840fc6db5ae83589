//! Random changes of every kind, each applied for real and judged by the server's dry runs.
//!
//! `BECALM_STEPS` (changes per manifest) and `BECALM_SEED` give a longer or another run.

use std::collections::BTreeMap;

use becalm_apply::{Error, Outcome};
use becalm_testenv::TestServer;
use becalm_tests::setting;
use fastrand::Rng;
use serde_json::{Value, json};

use super::{Fixture, US};
use crate::{
    equality::{every_kind, mutate::Mutator},
    typed,
};

/// These cannot be made again quickly, are valid under one name only, or get taints on a create only.
const LEFT_OUT: [&str; 6] =
    ["APIService", "CustomResourceDefinition", "IPAddress", "Namespace", "Node", "ServiceCIDR"];
/// The server counts or allocates these, so only whether they are there is compared.
const NUMBERED: [&str; 5] = [
    "clusterIP",
    "clusterIPs",
    "deprecated.daemonset.template.generation",
    "healthCheckNodePort",
    "nodePort",
];

#[tokio::test]
async fn an_apply_gets_there_or_says_why_not() {
    let server = TestServer::start().await.unwrap();
    let mut fixture = Fixture::on(&server).await;
    let mut rng = Rng::with_seed(setting("BECALM_SEED", 1));
    let (objects, crd) = every_kind::objects(&server).await;
    let mut tally = BTreeMap::<&str, usize>::new();
    let mut faults = Vec::new();
    for original in objects.iter().filter(|it| !LEFT_OUT.contains(&it["kind"].as_str().unwrap())) {
        let is_custom = original["kind"] == "Orchard";
        let mutator = Mutator::new(&fixture.cluster, original, is_custom.then_some(&crd)).await;
        let mut live = create_anew(&fixture, original).await;
        for _ in 0..setting("BECALM_STEPS", 6) * if is_custom { 4 } else { 1 } {
            let is_outside = rng.u8(..3) == 0;
            let Some(edit) =
                mutator.edit(&mut rng, if is_outside { &live } else { original }, &live)
            else {
                continue;
            };
            let mut desired = original.clone();
            let is_made = match is_outside {
                true => fixture.cluster.patch(original, &edit, "editor").await.is_ok(),
                false => json_patch::patch(&mut desired, &typed::<json_patch::Patch>(edit.clone()))
                    .is_ok(),
            };
            if !is_made
                || serde_json::from_value::<kube::api::DynamicObject>(desired.clone()).is_err()
            {
                continue;
            }
            fixture.restart();
            if rng.bool() {
                fixture.applier = fixture.applier.clone().crd(&crd).unwrap();
            }
            match judge_apply(&fixture, &desired, is_outside).await {
                Ok(class) => *tally.entry(class).or_default() += 1,
                Err(fault) => faults
                    .push(format!("{} {edit}, outside: {is_outside}: {fault}", original["kind"])),
            }
            live = create_anew(&fixture, original).await;
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    println!("{tally:?}");
    for class in ["plain", "in place, though not by a plain apply", "immutable"] {
        assert!(tally.contains_key(class), "no case was {class}: {tally:?}");
    }
}

async fn create_anew(fixture: &Fixture<'_>, object: &Value) -> Value {
    if fixture
        .cluster
        .delete_with(object, &json!({"propagationPolicy": "Background"}))
        .await
        .is_ok()
    {
        // Most objects have gone by now, and this fails for them.
        drop(
            fixture
                .cluster
                .patch(object, &json!({"metadata": {"finalizers": null}}), "editor")
                .await,
        );
    }
    fixture.cluster.apply(object, US).await.unwrap()
}

/// Applies `desired`. Returns what sort of case that was, or what is wrong with the result.
async fn judge_apply(
    fixture: &Fixture<'_>,
    desired: &Value,
    is_shared: bool,
) -> Result<&'static str, String> {
    let create = async |suffix: &str| {
        let mut renamed = desired.clone();
        renamed["metadata"]["name"] =
            json!(format!("{}{suffix}", desired["metadata"]["name"].as_str()?));
        fixture.cluster.dry_run_create(&renamed).await.ok()
    };
    let (Some(fresh), Some(other)) = (create("x").await, create("y").await) else {
        return Ok("invalid");
    };
    let generated = differences(&fresh, &other);
    let off = |object: &Value| -> Vec<String> {
        differences(object, &fresh).into_iter().filter(|it| !generated.contains(it)).collect()
    };
    // What another manager has added may stay, so then it is enough that an apply has nothing to do.
    let is_plain = match fixture.cluster.dry_run_apply(desired, US).await {
        Ok(plain) => is_shared || off(&plain).is_empty(),
        Err(error) if format!("{error:#}").contains("failed to create") => {
            return Ok("unmergeable");
        }
        Err(_) => false,
    };
    let mut whole = desired.clone();
    whole["metadata"]["resourceVersion"] =
        fixture.get(desired).await["metadata"]["resourceVersion"].take();
    let is_in_place = is_plain
        || fixture.cluster.dry_run_replace(&whole).await.is_ok_and(|it| off(&it).is_empty());

    let applied = match fixture.start(desired).await.await {
        Ok(applied) => applied,
        Err(Error::Immutable { .. }) if !is_in_place => return Ok("immutable"),
        Err(error) => return Err(format!("in place: {is_in_place}, and {error}")),
    };
    let after = fixture.get(desired).await;
    let left = match is_shared {
        true => differences(
            &after,
            &fixture.cluster.dry_run_apply(desired, US).await.unwrap_or(after.clone()),
        ),
        false => off(&after),
    };
    if !left.is_empty() && (is_in_place || applied.remaining().is_empty()) {
        return Err(format!("in place: {is_in_place}, and {left:?} differ after {applied:?}"));
    }
    match fixture.apply(desired).await {
        Ok(Outcome::Unchanged) if !left.is_empty() => Ok("reported"),
        Ok(Outcome::Unchanged) if is_plain => Ok("plain"),
        Ok(Outcome::Unchanged) => Ok("in place, though not by a plain apply"),
        again => Err(format!("the second call gave {again:?}")),
    }
}

/// The JSON pointers at which two objects differ in what a manifest can say.
fn differences(one: &Value, other: &Value) -> Vec<String> {
    let essence = |object: &Value| {
        let metadata = &object["metadata"];
        let mut object = blurred(object);
        object["status"] = Value::Null;
        object["metadata"] =
            blurred(&json!({"labels": metadata["labels"], "annotations": metadata["annotations"]}));
        object
    };
    json_patch::diff(&essence(one), &essence(other))
        .iter()
        .map(|it| it.path().to_string())
        .collect()
}

fn blurred(value: &Value) -> Value {
    let member = |(name, value): (&String, &Value)| {
        let is_numbered =
            NUMBERED.contains(&name.as_str()) && value != "None" && value[0] != "None";
        (name.clone(), if is_numbered { json!("*") } else { blurred(value) })
    };
    match value {
        Value::Object(members) => members.iter().map(member).collect(),
        Value::Array(items) => items.iter().map(blurred).collect(),
        _ => value.clone(),
    }
}
