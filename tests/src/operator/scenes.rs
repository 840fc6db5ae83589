//! The five classic bugs, provoked. Each scene checks what it sees, and tells it in a few lines.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::{REPAIRS, Rig, condition, object};
use crate::eventually;

const LABEL: &str = "app.kubernetes.io/managed-by";

/// Changes the PriorityClass's label from outside, and then its value through the Registry.
pub async fn wrong_label(rig: &Rig<'_>, times: u64) -> Result<String> {
    let uid = rig.until("PriorityClass", |_| true).await?["metadata"]["uid"].clone();
    let mut counts = vec![rig.metric(REPAIRS).await?.context("the counter has no value")?];
    for done in 0..times {
        rig.edit("PriorityClass", json!({"metadata": {"labels": {LABEL: "someone"}}})).await?;
        let repaired =
            rig.until("PriorityClass", |class| class["metadata"]["labels"][LABEL] == "becalm");
        ensure!(repaired.await?["metadata"]["uid"] == uid, "the PriorityClass was recreated");
        let risen = eventually("the counter rises", async || {
            let count = rig.metric(REPAIRS).await?.context("the counter has vanished")?;
            Ok((count != done).then_some(count))
        });
        counts.push(risen.await?);
    }
    ensure!(counts.iter().copied().eq(0..=times), "the counter read {counts:?}");

    rig.set(json!({"priority": 2000})).await?;
    let class = rig.until("PriorityClass", |class| class["value"] == 2000).await?;
    ensure!(class["metadata"]["uid"] != uid, "the value changed in place");
    rig.poke().await?;
    let count = rig.metric(REPAIRS).await?;
    ensure!(count == Some(times), "recreating moved the counter to {count:?}");
    Ok(format!(
        "repaired in place {times} times, same uid; the counter read {counts:?}\n\
         a new spec.priority recreated it, and the counter stayed at {times}"
    ))
}

/// Gives the pruner a schedule that the server refuses, and then a valid one.
pub async fn bad_schedule(rig: &Rig<'_>, schedule: &str) -> Result<String> {
    let image = format!("registry:{}", fastrand::u32(..));
    let registry = rig.set(json!({"pruneSchedule": schedule, "image": image})).await?;
    let [pruner, degraded] =
        ["ImagePrunerDegraded", "Degraded"].map(|type_| condition(&registry, type_));
    let message = degraded["message"].as_str().unwrap_or_default();
    ensure!(pruner["status"] == "True" && degraded["status"] == "True", "{registry}");
    ensure!(degraded["reason"] == "ImagePrunerSyncError", "{degraded}");
    ensure!(message.contains(&format!("spec.schedule: Invalid value: {schedule:?}")), "{message}");

    rig.until("Deployment", |deployment| pod(deployment)["containers"][0]["image"] == *image)
        .await?;
    for kind in ["PriorityClass", "ValidatingAdmissionPolicy"] {
        rig.edit(kind, json!({"metadata": {"labels": {LABEL: null}}})).await?;
        rig.until(kind, |object| object["metadata"]["labels"][LABEL] == "becalm").await?;
    }
    let cleared = rig.set(json!({"pruneSchedule": "0 4 * * *"})).await?;
    ensure!(condition(&cleared, "Degraded")["status"] == "False", "{cleared}");
    Ok(format!(
        "Degraded=True, reason ImagePrunerSyncError:\n  {message}\n\
         the other three objects were still reconciled, and a valid schedule cleared it"
    ))
}

/// Edits the Registry and the Deployment without a pause.
pub async fn busy_neighbour(rig: &Rig<'_>, edits: usize) -> Result<String> {
    let earlier = rig.warnings()?.len();
    let audit = rig.server.audit();
    let keep_editing = async |kind: &str| {
        for edit in 0..edits {
            let mut patch = json!({"metadata": {"annotations": {format!("edit-{edit}"): "kept"}}});
            patch["spec"] = match kind {
                "Registry" => json!({"image": format!("registry:edit-{edit}")}),
                _ => json!({"replicas": edit}),
            };
            rig.edit(kind, patch).await?;
            // On a slow machine, edits without a break would outlast the operator's deadline.
            if kind == "Registry" && edit % 50 == 49 {
                rig.settled().await?;
            }
        }
        anyhow::Ok(())
    };
    tokio::try_join!(keep_editing("Registry"), keep_editing("Deployment"))?;

    let registry = rig.settled().await?;
    let image = format!("registry:edit-{}", edits - 1);
    let deployment =
        rig.until("Deployment", |found| pod(found)["containers"][0]["image"] == *image).await?;
    ensure!(deployment["spec"]["replicas"] == edits - 1, "the last edit of replicas was lost");
    for object in [&registry, &deployment] {
        let annotations = &object["metadata"]["annotations"];
        let lost = (0..edits).find(|edit| annotations[format!("edit-{edit}")] != "kept");
        ensure!(lost.is_none(), "edit {lost:?} of the {} was lost", object["kind"]);
    }
    let warnings = rig.warnings()?.split_off(earlier);
    ensure!(warnings.is_empty(), "{warnings:#?}");
    let requests = audit.requests().await?.user(rig.account.name());
    let conflicts = requests.iter().filter(|request| request.code() == Some(409)).count();
    ensure!(conflicts > 0, "the edits never got in the operator's way");
    Ok(format!("{} edits, none lost; {conflicts} conflicts absorbed, no warning logged", 2 * edits))
}

/// Reconciles again and again, across a restart and across seconds of the clock.
pub async fn at_rest(rig: &mut Rig<'_>, rounds: u32) -> Result<String> {
    rig.settled().await?;
    rig.poke().await?;
    let audit = rig.server.audit();
    for restarts in [false, true] {
        if restarts {
            rig.restart().await?;
        }
        for _ in 0..rounds {
            rig.poke().await?;
            tokio::time::sleep(Duration::from_millis(1100) / rounds).await;
        }
    }
    let writes = audit.requests().await?.user(rig.account.name()).writes();
    ensure!(writes.is_empty(), "the operator wrote:\n{writes}");
    Ok(format!(
        "{rounds} reconciles, a restart and {rounds} more: no write and no event in the audit log"
    ))
}

/// Fills the list of unavailable pairs, and empties it.
pub async fn empty_selector(rig: &Rig<'_>) -> Result<String> {
    let mut lines = Vec::new();
    for pairs in [json!([]), json!(["a", "b"]), json!([])] {
        let registry = rig.set(json!({"unavailablePairs": pairs})).await?;
        ensure!(condition(&registry, "RegistryDegraded")["status"] == "False", "{registry}");
        let deployment = rig.cluster.get(&object("Deployment")).await?;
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
