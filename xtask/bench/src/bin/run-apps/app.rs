//! The parent of the benchmark's operators, and its five children.

use k8s_openapi::{
    api::{
        apps::v1::Deployment,
        core::v1::{ConfigMap, Secret, Service, ServiceAccount},
    },
    apimachinery::pkg::apis::meta::v1::Condition,
};
use kube::{CustomResource, ResourceExt};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

#[derive(CustomResource, Clone, Debug, Deserialize, Serialize)]
#[kube(group = "bench.example", version = "v1", kind = "App", namespaced)]
#[kube(status = "AppStatus", schema = "disabled")]
pub(crate) struct AppSpec {
    image: String,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct AppStatus {
    observed_generation: Option<i64>,
    pub(crate) conditions: Vec<Condition>,
}

type Children = (ConfigMap, Secret, ServiceAccount, Service, Deployment);

pub(crate) fn children(app: &App) -> serde_json::Result<Children> {
    let name = app.name_any();
    let labels = json!({"app": app.name_any()});
    let container = json!({"name": "app", "image": app.spec.image, "ports": [{"containerPort": 80}],
        "envFrom": [{"configMapRef": {"name": name}}, {"secretRef": {"name": name}}]});
    let pod = json!({"serviceAccountName": name, "containers": [container]});
    let template = json!({"metadata": {"labels": labels}, "spec": pod});
    let service = json!({"clusterIP": "None", "selector": labels, "ports": [{"port": 80}]});
    let deployment = json!({"selector": {"matchLabels": labels}, "template": template});
    Ok((
        child(app, json!({"data": {"MODE": "fast", "WORKERS": "4"}}))?,
        child(app, json!({"data": {"TOKEN": "c2VjcmV0"}}))?,
        child(app, json!({}))?,
        child(app, json!({"spec": service}))?,
        child(app, json!({"spec": deployment}))?,
    ))
}

fn child<K: DeserializeOwned>(app: &App, mut body: Value) -> serde_json::Result<K> {
    let name = app.name_any();
    body["metadata"] = json!({"name": name, "namespace": app.namespace(), "labels": {"app": name}});
    serde_json::from_value(body)
}
