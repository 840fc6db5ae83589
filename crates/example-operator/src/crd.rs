#![allow(unreachable_pub, reason = "KubeSchema derives on a private copy of each struct")]

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::{CustomResource, KubeSchema};
use serde::{Deserialize, Serialize};

/// An image registry, with a job that prunes it.
#[derive(CustomResource, KubeSchema, Clone, Debug, Serialize, Deserialize)]
#[kube(group = "becalm.example", version = "v1", kind = "Registry", plural = "registries")]
#[kube(status = "RegistryStatus", doc = "An image registry, with a job that prunes it.")]
#[serde(rename_all = "camelCase")]
pub struct RegistrySpec {
    /// Where the Deployment and the CronJob go.
    #[x_kube(validation = Rule::new("self == oldSelf").message("is immutable"))]
    pub namespace: String,
    /// The image of the registry and of its pruner.
    pub image: String,
    /// When to prune, in cron's format.
    pub prune_schedule: String,
    /// The value of the pods' PriorityClass.
    pub priority: i32,
    /// Nodes whose `becalm.example/pair` label is one of these are avoided.
    #[serde(default)]
    pub unavailable_pairs: Vec<String>,
}

/// What the controllers report.
#[derive(KubeSchema, Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RegistryStatus {
    /// The newest generation that a controller has acted on.
    pub observed_generation: Option<i64>,
    /// Each controller's own conditions, and Available, Progressing and Degraded for the whole.
    #[x_kube(merge_strategy = ListMerge::Map(vec!["type".into()]))]
    #[serde(default)]
    pub conditions: Vec<Condition>,
}
