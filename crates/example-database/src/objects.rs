//! The desired children of a Database.

use anyhow::{Result, anyhow};
use k8s_openapi::api::{
    apps::v1::{Deployment, StatefulSet},
    batch::v1::Job,
    core::v1::{ConfigMap, Secret, Service},
    policy::v1::PodDisruptionBudget,
};
use kube::{
    ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind},
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::Database;

const INSTANCE: &str = "app.kubernetes.io/instance";
const COMPONENT: &str = "app.kubernetes.io/component";
const GROUP: &str = "becalm.example/group";

/// `suffix` follows the Database's name, if there is one.
fn object<K: DeserializeOwned>(
    database: &Database,
    suffix: &str,
    labels: &Value,
    mut body: Value,
) -> Result<K> {
    let name = [&*database.name_any(), if suffix.is_empty() { "" } else { "-" }, suffix].concat();
    body["metadata"] = json!({"name": name, "namespace": database.namespace(), "labels": labels});
    Ok(serde_json::from_value(body)?)
}

fn labels(database: &Database, component: &str) -> Value {
    json!({INSTANCE: database.name_any(), COMPONENT: component})
}

fn group_labels(database: &Database, group: &str) -> Value {
    json!({INSTANCE: database.name_any(), COMPONENT: "database", GROUP: group})
}

fn template(database: &Database, labels: &Value, command: &str) -> Value {
    let password = json!({"secretKeyRef": {"name": database.name_any(), "key": "password"}});
    json!({"metadata": {"labels": labels}, "spec": {"containers": [{
        "name": command, "image": database.spec.image, "args": [command],
        "env": [{"name": "PASSWORD", "valueFrom": password}],
        "envFrom": [{"configMapRef": {"name": database.name_any()}}],
    }]}})
}

/// It has a new password each time, which is used only if the live Secret has none.
pub(crate) fn secret(database: &Database) -> Result<Secret> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|error| anyhow!("cannot generate a password: {error}"))?;
    let password = format!("{:032x}", u128::from_le_bytes(bytes));
    object(
        database,
        "",
        &labels(database, "settings"),
        json!({"stringData": {"password": password}}),
    )
}

pub(crate) fn config(database: &Database) -> Result<ConfigMap> {
    object(database, "", &labels(database, "settings"), json!({"data": database.spec.config}))
}

pub(crate) fn stateful_set(database: &Database, group: &str) -> Result<StatefulSet> {
    let labels = group_labels(database, group);
    let mut template = template(database, &labels, "serve");
    template["spec"]["containers"][0]["volumeMounts"] =
        json!([{"name": "data", "mountPath": "/data"}]);
    let claim = json!({"metadata": {"name": "data"},
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": database.spec.storage}}}});
    let spec = json!({
        "replicas": database.spec.groups.get(group).and_then(|group| group.replicas),
        "serviceName": format!("{}-{group}", database.name_any()),
        "selector": {"matchLabels": labels}, "template": template, "volumeClaimTemplates": [claim],
    });
    object(database, group, &labels, json!({"spec": spec}))
}

pub(crate) fn service(database: &Database, group: &str) -> Result<Service> {
    let labels = group_labels(database, group);
    let spec =
        json!({"clusterIP": "None", "selector": labels, "ports": [{"name": "sql", "port": 5432}]});
    object(database, group, &labels, json!({"spec": spec}))
}

pub(crate) fn budget(database: &Database, group: &str) -> Result<PodDisruptionBudget> {
    let labels = group_labels(database, group);
    object(
        database,
        group,
        &labels,
        json!({"spec": {"maxUnavailable": 1, "selector": {"matchLabels": labels}}}),
    )
}

pub(crate) fn migration(database: &Database) -> Result<Job> {
    let labels = labels(database, "migration");
    let mut template = template(database, &labels, "migrate");
    template["spec"]["restartPolicy"] = json!("Never");
    object(
        database,
        "migrate",
        &labels,
        json!({"spec": {"ttlSecondsAfterFinished": 60, "template": template}}),
    )
}

pub(crate) fn ui(database: &Database) -> Result<Deployment> {
    let labels = labels(database, "ui");
    let spec =
        json!({"selector": {"matchLabels": labels}, "template": template(database, &labels, "ui")});
    object(database, "ui", &labels, json!({"spec": spec}))
}

pub(crate) fn monitors() -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk("monitoring.coreos.com", "v1", "ServiceMonitor"))
}

pub(crate) fn monitor(database: &Database) -> Result<DynamicObject> {
    let spec = json!({"selector": {"matchLabels": labels(database, "database")}, "endpoints": [{"port": "sql"}]});
    object(database, "", &labels(database, "monitor"), json!({"spec": spec}))
}
