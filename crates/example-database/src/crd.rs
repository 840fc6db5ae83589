#![allow(unreachable_pub, reason = "KubeSchema derives on a private copy of each struct")]

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::{CustomResource, KubeSchema};
use serde::{Deserialize, Serialize};

/// A database whose pods are in groups.
#[derive(CustomResource, KubeSchema, Clone, Debug, Serialize, Deserialize)]
#[kube(group = "becalm.example", version = "v1", kind = "Database", namespaced)]
#[kube(status = "DatabaseStatus", doc = "A database whose pods are in groups.")]
pub struct DatabaseSpec {
    /// The image of the database, its migration and its UI.
    pub image: String,
    /// The size of each pod's volume, such as `10Gi`. It can only grow.
    pub storage: String,
    /// Each group is a StatefulSet.
    #[serde(default)]
    pub groups: BTreeMap<String, Group>,
    /// The settings. A change rolls the pods.
    #[serde(default)]
    pub config: BTreeMap<String, String>,
    /// Whether to run the UI.
    #[serde(default)]
    pub ui: bool,
    /// Whether to leave the children alone.
    #[serde(default)]
    pub paused: bool,
}

/// Pods that have the same role.
#[derive(KubeSchema, Clone, Debug, Serialize, Deserialize)]
pub struct Group {
    /// How many there are. Without it, that is left to an autoscaler.
    pub replicas: Option<i32>,
}

/// What the operator reports.
#[derive(KubeSchema, Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DatabaseStatus {
    /// The generation that was last acted on.
    pub observed_generation: Option<i64>,
    /// `Ready` is true when that generation is rolled out.
    #[x_kube(merge_strategy = ListMerge::Map(vec!["type".into()]))]
    #[serde(default)]
    pub conditions: Vec<Condition>,
}
