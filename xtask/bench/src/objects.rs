//! The objects that are measured.

use std::fmt::Debug;

use anyhow::Result;
use k8s_openapi::{
    api::{apps::v1::Deployment, core::v1::ConfigMap},
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::{
    Api, Resource, ResourceExt,
    api::{DynamicObject, Patch, PatchParams},
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, from_value, json};

use crate::MANAGER;

pub(crate) fn apply_params() -> PatchParams {
    PatchParams::apply(MANAGER).force()
}

/// Applies the object, and returns the server's answer.
pub(crate) async fn apply<K>(api: &Api<K>, desired: &K) -> Result<K>
where
    K: Resource + Clone + Debug + Serialize + DeserializeOwned,
{
    Ok(api.patch(&desired.name_any(), &apply_params(), &Patch::Apply(desired)).await?)
}

pub(crate) fn kilobytes(object: &impl Serialize) -> f64 {
    json!(object).to_string().len() as f64 / 1000.0
}

/// A web server with a sidecar.
pub(crate) fn deployment(name: &str) -> Result<Deployment> {
    let labels = json!({"app.kubernetes.io/name": "shop", "app.kubernetes.io/instance": name});
    let probe = |path: &str| json!({"httpGet": {"path": path, "port": "http"}, "periodSeconds": 5});
    let from_field = |path: &str| json!({"fieldRef": {"fieldPath": path}});
    let locked = json!({"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true,
        "capabilities": {"drop": ["ALL"]}});
    let server = json!({
        "name": "server", "image": "images.example/shop/server:2.14.1",
        "args": ["--listen=:8080", "--config=/etc/shop/config.yaml"],
        "ports": [{"name": "http", "containerPort": 8080}],
        "env": [
            {"name": "LOG_LEVEL", "value": "info"},
            {"name": "POD_NAME", "valueFrom": from_field("metadata.name")},
            {"name": "PASSWORD", "valueFrom": {"secretKeyRef": {"name": "shop", "key": "password"}}},
        ],
        "resources": {"requests": {"cpu": "0.25", "memory": "256Mi"}, "limits": {"memory": "1024Mi"}},
        "livenessProbe": probe("/healthz"), "readinessProbe": probe("/ready"),
        "volumeMounts": [{"name": "config", "mountPath": "/etc/shop"}, {"name": "scratch", "mountPath": "/tmp"}],
        "securityContext": locked,
    });
    let sidecar = json!({
        "name": "exporter", "image": "images.example/shop/exporter:0.9.0",
        "ports": [{"name": "metrics", "containerPort": 9100}],
        "env": [
            {"name": "TARGET", "value": "127.0.0.1:8080"},
            {"name": "NAMESPACE", "valueFrom": from_field("metadata.namespace")},
        ],
        "readinessProbe": {"tcpSocket": {"port": "metrics"}},
        "volumeMounts": [{"name": "scratch", "mountPath": "/tmp"}],
        "resources": {"requests": {"cpu": "10m", "memory": "32Mi"}},
        "securityContext": locked,
    });
    Ok(from_value(json!({
        "metadata": {"name": name, "namespace": "default", "labels": labels},
        "spec": {"replicas": 3, "selector": {"matchLabels": labels}, "template": {
            "metadata": {"labels": labels},
            "spec": {
                "serviceAccountName": "shop", "containers": [server, sidecar],
                "securityContext": {"runAsNonRoot": true},
                "volumes": [{"name": "config", "configMap": {"name": "shop"}}, {"name": "scratch", "emptyDir": {}}],
            },
        }},
    }))?)
}

/// What the Deployment controller writes once the pods run.
pub(crate) fn rolled_out() -> Value {
    let condition = |type_: &str, reason: &str, message: &str| {
        json!({"type": type_, "status": "True", "reason": reason, "message": message,
            "lastUpdateTime": "2026-01-01T00:00:00Z", "lastTransitionTime": "2026-01-01T00:00:00Z"})
    };
    json!({
        "metadata": {"annotations": {"deployment.kubernetes.io/revision": "1"}},
        "status": {"observedGeneration": 1, "replicas": 3, "updatedReplicas": 3, "readyReplicas": 3,
            "availableReplicas": 3, "conditions": [
                condition("Available", "MinimumReplicasAvailable", "Deployment has minimum availability."),
                condition("Progressing", "NewReplicaSetAvailable", "ReplicaSet \"shop-5d9c7b6f48\" has successfully progressed."),
            ]},
    })
}

pub(crate) fn config_map(name: &str, keys: usize, value: &str) -> Result<ConfigMap> {
    let data: Value = (0..keys).map(|key| (format!("k{key}"), value)).collect();
    Ok(from_value(json!({"metadata": {"name": name}, "data": data}))?)
}

/// A CRD with a keyed list, and as many documented settings as the big ones have.
pub(crate) fn crd() -> Result<CustomResourceDefinition> {
    let object = |properties: Value| json!({"type": "object", "properties": properties});
    let setting = json!({"type": "string", "description": "What this setting does. ".repeat(6)});
    let group = object((0..50).map(|index| (format!("setting{index}"), setting.clone())).collect());
    let mut pool = object(json!({"name": {"type": "string"}, "image": {"type": "string"},
        "size": {"type": "integer", "default": 1}, "zones": {"type": "array", "items": {"type": "string"}}}));
    pool["required"] = json!(["name"]);
    let mut spec: Value = (0..50).map(|index| (format!("group{index}"), group.clone())).collect();
    spec["pools"] = json!({"type": "array", "items": pool,
        "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"]});
    Ok(from_value(json!({
        "metadata": {"name": "fleets.bench.example"},
        "spec": {"group": "bench.example", "scope": "Cluster", "names": {"kind": "Fleet", "plural": "fleets"},
            "versions": [{"name": "v1", "served": true, "storage": true,
                "schema": {"openAPIV3Schema": object(json!({"spec": object(spec)}))}}]},
    }))?)
}

pub(crate) fn custom_resource() -> Result<DynamicObject> {
    let pool = |index: u8| json!({"name": format!("pool{index}"), "image": "worker:1", "zones": ["a", "b"]});
    let settings: Value = (0..20).map(|index| (format!("setting{index}"), "on")).collect();
    Ok(from_value(json!({
        "apiVersion": "bench.example/v1", "kind": "Fleet", "metadata": {"name": "main"},
        "spec": {"pools": (0..10).map(pool).collect::<Value>(), "group7": settings},
    }))?)
}
