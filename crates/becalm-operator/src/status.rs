//! Puts the results of a pass into its parent's status.

use std::time::Duration;

use becalm_conditions::Pass;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::Resource;
use serde_json::json;

use crate::{Parent, Watched, results::Results};

/// Why the status cannot be put into the parent's Rust type.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Unfit {
    #[error("its status has no `conditions`; add them, or run the operator `without_status`")]
    NoConditions,
    #[error("its status does not fit its Rust type: {0}")]
    Json(#[from] serde_json::Error),
}

/// Changes the `latest` copy of the parent, unless a newer pass has reported already. It gives the time
/// after which a message that was kept is to be written after all.
pub(crate) fn report<K: Parent>(
    latest: &mut Watched<K>,
    pass: &Pass,
    results: &Results,
) -> Result<Option<Duration>, Unfit> {
    let mut object = serde_json::to_value(&*latest)?;
    let stored = object.get("status").cloned().unwrap_or_default();
    let mut list = serde_json::from_value::<Option<Vec<Condition>>>(stored["conditions"].clone())?
        .unwrap_or_default();
    let mut observed = stored["observedGeneration"].as_i64();
    let Some(mut conditions) = pass.conditions(latest.meta(), &mut list, &mut observed) else {
        return Ok(None);
    };
    for report in &results.requested.conditions {
        conditions.set(report.clone());
    }
    let failures = results.failures.iter().map(|it| match it.is_permanent() {
        true => becalm_conditions::Failure::permanent(it),
        false => becalm_conditions::Failure::transient(it),
    });
    let recheck_after = conditions.sum_up(&results.children, failures).recheck_after();

    let ours = json!({"conditions": list, "observedGeneration": observed});
    for patch in results.requested.patches.iter().chain([&ours]) {
        json_patch::merge(&mut object, &json!({"status": patch}));
    }
    if object["status"] != stored {
        *latest = match latest.object() {
            Some(_) => Watched(Ok(serde_json::from_value(object)?)),
            None => serde_json::from_value(object)?,
        };
        if serde_json::to_value(&*latest)?["status"]["conditions"].is_null() {
            return Err(Unfit::NoConditions);
        }
    }
    Ok(recheck_after)
}

#[cfg(test)]
mod tests {
    use k8s_openapi::{
        api::{core::v1::ConfigMap, policy::v1::PodDisruptionBudget},
        jiff::Timestamp,
    };

    use super::*;

    fn budget(generation: i64, observed: i64) -> Watched<PodDisruptionBudget> {
        let status =
            json!({"observedGeneration": observed, "expectedPods": 4, "currentHealthy": 1});
        serde_json::from_value(json!({"metadata": {"generation": generation}, "status": status}))
            .unwrap()
    }

    #[test]
    fn a_failed_pass_keeps_the_fields_that_it_did_not_come_to() {
        let mut parent = budget(2, 1);
        let mut results = Results::failed("down");
        results.requested.patches.push(json!({"currentHealthy": 3}));
        let pass = Pass::new(parent.meta(), Timestamp::now());
        report(&mut parent, &pass, &results).unwrap();
        let status = &json!(parent)["status"];
        let fields = ["observedGeneration", "expectedPods", "currentHealthy"];
        assert_eq!(fields.map(|it| status[it].as_i64().unwrap()), [2, 4, 3]);
        assert_eq!(status["conditions"][0]["message"], "down");
    }

    #[test]
    fn an_older_pass_changes_nothing() {
        let mut latest = budget(3, 3);
        let mut results = Results::default();
        results.requested.patches.push(json!({"currentHealthy": 3}));
        report(&mut latest, &Pass::new(budget(2, 1).meta(), Timestamp::now()), &results).unwrap();
        assert_eq!(json!(latest), json!(budget(3, 3)));
    }

    #[test]
    fn a_type_that_would_drop_the_conditions_is_refused() {
        let mut parent = Watched(Ok(ConfigMap::default()));
        let pass = Pass::new(parent.meta(), Timestamp::now());
        let result = report(&mut parent, &pass, &Results::default());
        assert!(matches!(result, Err(Unfit::NoConditions)));
    }
}
