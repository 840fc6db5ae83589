//! A small operator on plain kube, with four children and one optional bug, for becalm-chaos to
//! judge. It uses none of our other crates, so that their faults cannot hide or fake a finding.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use becalm_chaos::Scenario;
use futures::StreamExt;
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams},
    runtime::controller::{Action, Controller},
};
use serde_json::{Value, json};

/// Each causes the finding of its name.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Bug {
    /// It updates the Deployment only in the pass that changed the ConfigMap.
    Diverged,
    /// It applies the Service five times a second.
    Restless,
    /// It deletes a child whose labels are wrong.
    Recreated,
    /// It makes a new password at each start.
    Overwritten,
    /// It reports `Ready` whatever failed.
    Hidden,
    /// It asks for a node label `In` no values.
    Refused,
    /// It retries a conflict with the same stale copy, and logs each try.
    Noisy,
    /// It spreads the pods with an empty selector.
    EmptySelector,
}

const KINDS: [[&str; 3]; 4] = [
    ["", "v1", "Secret"],
    ["", "v1", "ConfigMap"],
    ["", "v1", "Service"],
    ["apps", "v1", "Deployment"],
];
const SITE: [&str; 3] = ["test.example", "v1", "Site"];

/// The CRD of the operator's resource.
pub fn crd() -> Value {
    let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "sites.test.example"},
        "spec": {"group": "test.example", "scope": "Namespaced", "names": {"kind": "Site", "plural": "sites"},
            "versions": [{"name": "v1", "served": true, "storage": true, "subresources": {"status": {}},
                "schema": {"openAPIV3Schema": schema}}]}})
}

/// A Site that runs this version.
pub fn manifest(version: &str) -> Value {
    json!({"apiVersion": "test.example/v1", "kind": "Site", "metadata": {"name": "shop"}, "spec": {"version": version}})
}

/// Creates a Site, upgrades it, and deletes it.
pub fn scenario() -> Scenario {
    let scenario = Scenario::new().install([crd()]).apply("create", [manifest("1")]);
    scenario.apply("upgrade", [manifest("2")]).delete("delete", [manifest("2")])
}

struct Operator {
    client: Client,
    bug: Option<Bug>,
    password_of_this_start: String,
}

/// Runs for ever.
pub async fn run(client: Client, bug: Option<Bug>) {
    let all = |kind: [&str; 3]| Api::<DynamicObject>::all_with(client.clone(), &resource(kind));
    let mut controller = Controller::new_with(all(SITE), Default::default(), resource(SITE));
    for kind in KINDS {
        controller = controller.owns_with(all(kind), resource(kind), Default::default());
    }
    let operator = Arc::new(Operator { client, bug, password_of_this_start: password() });
    let pass = async |site: Arc<DynamicObject>, operator: Arc<Operator>| {
        operator.reconcile(&site.name_any()).await.map_err(std::io::Error::other)
    };
    let again = |_, _: &std::io::Error, _| Action::requeue(Duration::from_millis(500));
    controller.run(pass, again, operator).count().await;
}

impl Operator {
    fn api(&self, kind: [&str; 3]) -> Api<DynamicObject> {
        Api::default_namespaced_with(self.client.clone(), &resource(kind))
    }

    fn has(&self, bug: Bug) -> bool {
        self.bug == Some(bug)
    }

    async fn reconcile(&self, name: &str) -> Result<Action> {
        let Some(site) = self.api(SITE).get_opt(name).await? else {
            return Ok(Action::await_change());
        };
        let result = self.children(&site).await;
        let is_ready = result.is_ok() || self.has(Bug::Hidden);
        let ready = json!({"type": "Ready", "status": if is_ready { "True" } else { "False" }});
        let status = json!({"observedGeneration": site.metadata.generation, "conditions": [ready]});
        if site.data["status"] != status {
            let patch = Patch::Merge(json!({"status": status}));
            self.api(SITE).patch_status(name, &Default::default(), &patch).await?;
            for _ in (0..5).filter(|_| self.has(Bug::Noisy)) {
                if let Err(error) = self.api(SITE).replace(name, &Default::default(), &site).await {
                    tracing::warn!("cannot update {name}: {error}");
                }
            }
        }
        result?;
        let soon = self.has(Bug::Restless).then_some(Duration::from_millis(200));
        Ok(soon.map_or_else(Action::await_change, Action::requeue))
    }

    async fn children(&self, site: &DynamicObject) -> Result<()> {
        let [secrets, maps, services, deployments] = KINDS;
        let name = site.name_any();
        let version = &site.data["spec"]["version"];
        let labels = json!({"site": name});

        let old = self.api(secrets).get_opt(&name).await?;
        let kept = old.map(|old| old.data["data"]["password"].clone());
        let password = match self.has(Bug::Overwritten) {
            true => json!(self.password_of_this_start),
            false => kept.unwrap_or_else(|| json!(password())),
        };
        self.keep(site, secrets, json!({"data": {"password": password}})).await?;
        let is_new = self.keep(site, maps, json!({"data": {"version": version}})).await?;
        self.keep(site, services, json!({"spec": {"selector": labels, "ports": [{"port": 80}]}}))
            .await?;

        let image = format!("shop:{}", version.as_str().unwrap_or_default());
        let selector =
            if self.has(Bug::EmptySelector) { json!({}) } else { json!({"matchLabels": labels}) };
        let spread = json!({"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "ScheduleAnyway", "labelSelector": selector});
        let mut pod = json!({"containers": [{"name": "shop", "image": image}], "topologySpreadConstraints": [spread]});
        if self.has(Bug::Refused) {
            let term = json!({"matchExpressions": [{"key": "pool", "operator": "In"}]});
            pod["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"] =
                json!({"nodeSelectorTerms": [term]});
        }
        if is_new || !self.has(Bug::Diverged) {
            let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
            self.keep(site, deployments, json!({"spec": spec})).await?;
        }
        Ok(())
    }

    /// Applies a child unless it is there already, and returns whether it wrote.
    async fn keep(&self, site: &DynamicObject, kind: [&str; 3], mut child: Value) -> Result<bool> {
        let api = self.api(kind);
        let name = site.name_any();
        let owner = json!({"apiVersion": "test.example/v1", "kind": "Site", "name": name, "uid": site.uid()});
        child["metadata"] =
            json!({"name": name, "labels": {"site": name}, "ownerReferences": [owner]});
        child["apiVersion"] = json!(resource(kind).api_version);
        child["kind"] = json!(kind[2]);

        let live = json!(api.get_opt(&name).await?);
        if contains(&live, &child) && !(self.has(Bug::Restless) && kind[2] == "Service") {
            return Ok(false);
        }
        let is_mislabelled = !live.is_null() && live["metadata"]["labels"]["site"] != name;
        if is_mislabelled && self.has(Bug::Recreated) {
            api.delete(&name, &Default::default()).await?;
        }
        api.patch(&name, &PatchParams::apply("site").force(), &Patch::Apply(child)).await?;
        Ok(true)
    }
}

fn resource([group, version, kind]: [&str; 3]) -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind))
}

/// A password in base64, as a Secret's `data` wants it. It spells `pw` and ten random letters.
fn password() -> String {
    let letters: String = std::iter::repeat_with(fastrand::lowercase).take(10).collect();
    json!(k8s_openapi::ByteString(format!("pw{letters}").into()))
        .as_str()
        .unwrap_or_default()
        .into()
}

fn contains(live: &Value, desired: &Value) -> bool {
    match desired {
        Value::Object(members) => members.iter().all(|(name, it)| contains(&live[name], it)),
        Value::Array(items) => {
            items.iter().enumerate().all(|(index, it)| contains(&live[index], it))
        }
        _ => live == desired,
    }
}
