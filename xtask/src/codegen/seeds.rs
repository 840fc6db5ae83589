//! Valid objects of the kinds that kubectl-convert lacks. Together they hold each of their structs.
//! They are only ever dry-run, so the Services that they name are never dialled.

use serde_json::{Value, json};

pub(super) fn for_kind(kind: &str) -> Option<Vec<Value>> {
    match kind {
        "CustomResourceDefinition" => Some(vec![bare_crd(), full_crd()]),
        "APIService" => Some(vec![api_service(None), api_service(Some(service()))]),
        _ => None,
    }
}

fn service() -> Value {
    json!({"namespace": "default", "name": "absent"})
}

fn crd(version: Value) -> Value {
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "probes.becalm.example"},
        "spec": {
            "group": "becalm.example",
            "scope": "Cluster",
            "names": {"plural": "probes", "kind": "Probe"},
            "versions": [version, {
                "name": "v2",
                "served": true,
                "storage": true,
                "schema": {"openAPIV3Schema": {"type": "object"}},
            }],
        },
    })
}

fn bare_crd() -> Value {
    let schema = json!({"x-kubernetes-preserve-unknown-fields": true});
    crd(json!({"name": "v1", "schema": {"openAPIV3Schema": schema}}))
}

fn full_crd() -> Value {
    let mut crd = crd(json!({
        "name": "v1",
        "deprecated": true,
        "additionalPrinterColumns": [{"name": "Tier", "type": "string", "jsonPath": ".tier"}],
        "selectableFields": [{"jsonPath": ".tier"}],
        "subresources": {
            "status": {},
            "scale": {"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas"},
        },
        "schema": {"openAPIV3Schema": {
            "type": "object",
            "properties": {"tier": {"type": "string"}},
            "externalDocs": {},
            "x-kubernetes-validations": [{"rule": "true"}],
        }},
    }));
    crd["spec"]["conversion"] = json!({
        "strategy": "Webhook",
        "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": {"service": service()}},
    });
    crd
}

fn api_service(service: Option<Value>) -> Value {
    json!({
        "apiVersion": "apiregistration.k8s.io/v1",
        "kind": "APIService",
        "metadata": {"name": "v1.becalm.example"},
        "spec": {
            "group": "becalm.example",
            "version": "v1",
            "groupPriorityMinimum": 100,
            "versionPriority": 100,
            "service": service,
        },
    })
}
