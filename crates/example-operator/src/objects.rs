//! The objects that a Registry should have. None spells out a default.

use anyhow::Result;
use becalm_affinity::{Placement, label};
use k8s_openapi::api::{
    admissionregistration::v1::ValidatingAdmissionPolicy, apps::v1::Deployment, batch::v1::CronJob,
    core::v1::PodSpec, scheduling::v1::PriorityClass,
};
use kube::ResourceExt;
use serde_json::{Value, from_value, json};

use crate::Registry;

pub(crate) const MANAGED_BY: (&str, &str) = ("app.kubernetes.io/managed-by", "becalm");

/// The applier leaves the namespace out for a cluster-scoped kind.
fn metadata(registry: &Registry) -> Value {
    json!({
        "name": registry.name_any(),
        "namespace": registry.spec.namespace,
        "labels": {MANAGED_BY.0: MANAGED_BY.1},
    })
}

pub(crate) fn deployment(registry: &Registry) -> Result<Deployment> {
    let labels = json!({"becalm.example/registry": registry.name_any()});
    let mut pod: PodSpec = from_value(json!({
        "priorityClassName": registry.name_any(),
        "containers": [{
            "name": "registry",
            "image": registry.spec.image,
            "ports": [{"containerPort": 5000}],
            "resources": {"requests": {"cpu": "0.1", "memory": "0.25Gi"}},
        }],
    }))?;
    Placement::new()
        .require_nodes(label("becalm.example/pair").none_of(&registry.spec.unavailable_pairs))
        .apply_to(&mut pod)?;
    Ok(from_value(json!({
        "metadata": metadata(registry),
        "spec": {
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod},
        },
    }))?)
}

pub(crate) fn pruner(registry: &Registry) -> Result<CronJob> {
    let pod = json!({
        "restartPolicy": "OnFailure",
        "containers": [{"name": "prune", "image": registry.spec.image, "args": ["garbage-collect"]}],
    });
    Ok(from_value(json!({
        "metadata": metadata(registry),
        "spec": {
            "schedule": registry.spec.prune_schedule,
            "jobTemplate": {"spec": {"template": {"spec": pod}}},
        },
    }))?)
}

pub(crate) fn priority_class(registry: &Registry) -> Result<PriorityClass> {
    Ok(from_value(json!({"metadata": metadata(registry), "value": registry.spec.priority}))?)
}

/// It has no effect until an administrator binds it.
pub(crate) fn policy(registry: &Registry) -> Result<ValidatingAdmissionPolicy> {
    let pods = json!({
        "apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"],
    });
    Ok(from_value(json!({
        "metadata": metadata(registry),
        "spec": {
            "matchConstraints": {"resourceRules": [pods]},
            "validations": [{"expression": "object.spec.containers.all(c, !c.image.endsWith(':latest'))"}],
        },
    }))?)
}
