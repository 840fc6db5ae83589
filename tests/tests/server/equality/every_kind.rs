//! An object of each kind that a server can apply.

use std::collections::BTreeSet;

use becalm_testenv::TestServer;
use becalm_tests::{Cluster, eventually, manifests};
use serde_json::Value;

use crate::typed;

const MANIFESTS: [&str; 3] = [
    include_str!("../../../manifests/demo.yaml"),
    include_str!("../../../manifests/kinds.yaml"),
    include_str!("../../../manifests/other-kinds.yaml"),
];

/// The objects whose kinds the server has, each in a new namespace, and the CRD, which is installed.
///
/// becalm-eq's tables hold exactly the stable kinds of 1.34, so on that version this fails if one of
/// theirs has no manifest.
pub(crate) async fn objects(server: &TestServer) -> (Vec<Value>, Value) {
    let cluster = Cluster::new(server.client());
    let served = stable_kinds(&cluster).await;
    let mut objects = manifests::from_yaml(&MANIFESTS.join("---\n")).unwrap();
    let written: BTreeSet<_> = objects.iter().map(kind_of).collect();
    assert_eq!(Vec::from_iter(served.difference(&written)), [""; 0], "these have no manifest");

    let crd = objects.iter().find(|it| it["kind"] == "CustomResourceDefinition").unwrap().clone();
    server.install_crd(&typed(crd.clone())).await.unwrap();
    objects.retain(|object| object["kind"] == "Orchard" || served.contains(&kind_of(object)));
    for object in &mut objects {
        if cluster.is_namespaced(object).await.unwrap() {
            let namespace = server.namespace().await.unwrap();
            // An Event must be in the namespace of what it is about.
            for subject in ["regarding", "involvedObject"] {
                if let Some(subject) = object.get_mut(subject) {
                    subject["namespace"] = namespace.as_str().into();
                }
            }
            object["metadata"]["namespace"] = namespace.into();
        }
    }
    let is_published =
        async || Ok(cluster.get_path("/openapi/v3/apis/becalm.example/v2").await.ok());
    eventually("the CRD's schema is published", is_published).await.unwrap();
    (objects, crd)
}

fn kind_of(object: &Value) -> String {
    format!("{} {}", object["apiVersion"].as_str().unwrap(), object["kind"].as_str().unwrap())
}

async fn stable_kinds(cluster: &Cluster) -> BTreeSet<String> {
    let index = cluster.get_path("/openapi/v3").await.unwrap();
    let mut kinds = BTreeSet::new();
    for path in index["paths"].as_object().unwrap().keys() {
        if path.rsplit_once("/v").is_none_or(|(_, number)| number.parse::<u32>().is_err()) {
            continue;
        }
        let list = cluster.get_path(&format!("/{path}")).await.unwrap();
        for resource in list["resources"].as_array().unwrap() {
            let can_be_patched = resource["verbs"].as_array().unwrap().contains(&"patch".into());
            if can_be_patched && !resource["name"].as_str().unwrap().contains('/') {
                let version = &list["groupVersion"];
                let kind = &resource["kind"];
                kinds.insert(format!("{} {}", version.as_str().unwrap(), kind.as_str().unwrap()));
            }
        }
    }
    kinds
}
