//! The five classic bugs, provoked. Each function checks what it sees, and tells it in a few lines.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::{ExampleOperator, REPAIRS, condition, object};
use crate::eventually;

const LABEL: &str = "app.kubernetes.io/managed-by";

/// Changes the PriorityClass's label from outside, and then its value through the Registry.
pub async fn wrong_label(example: &ExampleOperator<'_>, times: u64) -> Result<String> {
    let uid = example.until("PriorityClass", |_| true).await?["metadata"]["uid"].clone();
    let mut counts = vec![example.metric(REPAIRS).await?.context("the counter has no value")?];
    for done in 0..times {
        example.edit("PriorityClass", json!({"metadata": {"labels": {LABEL: "someone"}}})).await?;
        let repaired =
            example.until("PriorityClass", |class| class["metadata"]["labels"][LABEL] == "becalm");
        ensure!(repaired.await?["metadata"]["uid"] == uid, "the PriorityClass was recreated");
        let risen = eventually("the counter rises", async || {
            let count = example.metric(REPAIRS).await?.context("the counter has vanished")?;
            Ok((count != done).then_some(count))
        });
        counts.push(risen.await?);
    }
    ensure!(counts.iter().copied().eq(0..=times), "the counter read {counts:?}");

    example.set(json!({"priority": 2000})).await?;
    let class = example.until("PriorityClass", |class| class["value"] == 2000).await?;
    ensure!(class["metadata"]["uid"] != uid, "the value changed in place");
    example.poke().await?;
    let count = example.metric(REPAIRS).await?;
    ensure!(count == Some(times), "recreating moved the counter to {count:?}");
    Ok(format!(
        "repaired in place {times} times, same uid; the counter read {counts:?}\n\
         a new spec.priority recreated it, and the counter stayed at {times}"
    ))
}

/// Gives the pruner a schedule that the server refuses, and then a valid one.
pub async fn bad_schedule(example: &ExampleOperator<'_>, schedule: &str) -> Result<String> {
    let image = format!("registry:{}", fastrand::u32(..));
    let registry = example.set(json!({"pruneSchedule": schedule, "image": image})).await?;
    let [pruner, degraded] =
        ["ImagePrunerDegraded", "Degraded"].map(|type_| condition(&registry, type_));
    let message = degraded["message"].as_str().unwrap_or_default();
    ensure!(pruner["status"] == "True" && degraded["status"] == "True", "{registry}");
    ensure!(degraded["reason"] == "ImagePrunerSyncError", "{degraded}");
    ensure!(message.contains(&format!("spec.schedule: Invalid value: {schedule:?}")), "{message}");

    example
        .until("Deployment", |deployment| pod(deployment)["containers"][0]["image"] == *image)
        .await?;
    for kind in ["PriorityClass", "ValidatingAdmissionPolicy"] {
        example.edit(kind, json!({"metadata": {"labels": {LABEL: null}}})).await?;
        example.until(kind, |object| object["metadata"]["labels"][LABEL] == "becalm").await?;
    }
    let cleared = example.set(json!({"pruneSchedule": "0 4 * * *"})).await?;
    ensure!(condition(&cleared, "Degraded")["status"] == "False", "{cleared}");
    Ok(format!(
        "Degraded=True, reason ImagePrunerSyncError:\n  {message}\n\
         the other three objects were still reconciled, and a valid schedule cleared it"
    ))
}

/// Edits the Registry and the Deployment without a pause.
pub async fn busy_neighbour(example: &ExampleOperator<'_>, edits: usize) -> Result<String> {
    let earlier = example.warnings()?.len();
    let audit = example.fixture.server.audit();
    let keep_editing = async |kind: &str| {
        for edit in 0..edits {
            let mut patch = json!({"metadata": {"annotations": {format!("edit-{edit}"): "kept"}}});
            patch["spec"] = match kind {
                "Registry" => json!({"image": format!("registry:edit-{edit}")}),
                _ => json!({"replicas": edit}),
            };
            example.edit(kind, patch).await?;
            // On a slow machine, edits without a break would outlast the operator's deadline.
            if kind == "Registry" && edit % 50 == 49 {
                example.settled().await?;
            }
        }
        anyhow::Ok(())
    };
    tokio::try_join!(keep_editing("Registry"), keep_editing("Deployment"))?;

    let registry = example.settled().await?;
    let image = format!("registry:edit-{}", edits - 1);
    let deployment =
        example.until("Deployment", |found| pod(found)["containers"][0]["image"] == *image).await?;
    ensure!(deployment["spec"]["replicas"] == edits - 1, "the last edit of replicas was lost");
    for object in [&registry, &deployment] {
        let annotations = &object["metadata"]["annotations"];
        let lost = (0..edits).find(|edit| annotations[format!("edit-{edit}")] != "kept");
        ensure!(lost.is_none(), "edit {lost:?} of the {} was lost", object["kind"]);
    }
    let warnings = example.warnings()?.split_off(earlier);
    ensure!(warnings.is_empty(), "{warnings:#?}");
    let requests = audit.requests().await?.user(example.fixture.user.name());
    let conflicts = requests.iter().filter(|request| request.code() == Some(409)).count();
    ensure!(conflicts > 0, "the edits never got in the operator's way");
    Ok(format!("{} edits, none lost; {conflicts} conflicts absorbed, no warning logged", 2 * edits))
}

/// Reconciles again and again, across a restart and across seconds of the clock.
pub async fn at_rest(example: &mut ExampleOperator<'_>, rounds: u32) -> Result<String> {
    example.settled().await?;
    example.poke().await?;
    let audit = example.fixture.server.audit();
    for restarts in [false, true] {
        if restarts {
            example.restart().await?;
        }
        for _ in 0..rounds {
            example.poke().await?;
            tokio::time::sleep(Duration::from_millis(1100) / rounds).await;
        }
    }
    let writes = audit.requests().await?.user(example.fixture.user.name()).writes();
    ensure!(writes.is_empty(), "the operator wrote:\n{writes}");
    Ok(format!(
        "{rounds} reconciles, a restart and {rounds} more: no write and no event in the audit log"
    ))
}

/// Fills the list of unavailable pairs, and empties it.
pub async fn empty_selector(example: &ExampleOperator<'_>) -> Result<String> {
    let mut lines = Vec::new();
    for pairs in [json!([]), json!(["a", "b"]), json!([])] {
        let registry = example.set(json!({"unavailablePairs": pairs})).await?;
        ensure!(condition(&registry, "RegistryDegraded")["status"] == "False", "{registry}");
        let deployment = example.fixture.cluster.get(&object("Deployment")).await?;
        let affinity = &pod(&deployment)["affinity"];
        let rule = json!({"key": "becalm.example/pair", "operator": "NotIn", "values": pairs});
        let (expected, shown) = if pairs == json!([]) {
            (Value::Null, "no affinity".into())
        } else {
            let terms = json!({"nodeSelectorTerms": [{"matchExpressions": [rule]}]});
            let nodes = json!({"requiredDuringSchedulingIgnoredDuringExecution": terms});
            (json!({"nodeAffinity": nodes}), format!("pair NotIn {pairs}"))
        };
        ensure!(*affinity == expected, "{pairs} gave {affinity}");
        lines.push(format!("unavailablePairs {pairs}: a valid Deployment with {shown}"));
    }
    Ok(lines.join("\n"))
}

fn pod(deployment: &Value) -> &Value {
    &deployment["spec"]["template"]["spec"]
}
