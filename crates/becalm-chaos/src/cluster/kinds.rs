//! The kinds that a server has, and the URLs of their objects.

use kube::{
    Client, Discovery,
    api::ApiResource,
    discovery::{ApiCapabilities, Scope, verbs},
};
use serde_json::Value;

use crate::{
    Error,
    state::{Key, items, resource_name, text},
};

/// These change at rest, or belong to the server's own machinery.
const UNWATCHED: [&str; 7] = [
    "events",
    "events.events.k8s.io",
    "leases.coordination.k8s.io",
    "ipaddresses.networking.k8s.io",
    "apiservices.apiregistration.k8s.io",
    "flowschemas.flowcontrol.apiserver.k8s.io",
    "prioritylevelconfigurations.flowcontrol.apiserver.k8s.io",
];

#[derive(Clone, PartialEq)]
pub(super) struct Kind {
    pub(super) api: ApiResource,
    is_namespaced: bool,
}

impl Kind {
    /// The kinds of a server that has no CRD yet.
    pub(super) async fn built_in(client: &Client) -> Result<Vec<Self>, Error> {
        let discovery = Discovery::new(client.clone()).run().await;
        let discovery = discovery.map_err(|error| Error::cluster("list the kinds", error))?;
        let kind = |(api, capabilities): (ApiResource, ApiCapabilities)| {
            let is_namespaced = capabilities.scope == Scope::Namespaced;
            capabilities.supports_operation(verbs::WATCH).then_some(Self { api, is_namespaced })
        };
        let resources = discovery.groups().flat_map(|group| group.resources_by_stability());
        Ok(resources.filter_map(kind).collect())
    }

    /// The kind that a CRD defines, once it is served. The stored version needs no conversion.
    pub(super) fn of_crd(crd: &Value) -> Option<Self> {
        let spec = &crd["spec"];
        items(&crd["status"]["conditions"])
            .find(|it| it["type"] == "Established" && it["status"] == "True")?;
        let served = items(&spec["versions"]).filter(|version| version["served"] == true);
        let version = text(&served.max_by_key(|version| version["storage"] == true)?["name"]);
        let group = text(&spec["group"]);
        let api = ApiResource {
            group: group.into(),
            version: version.into(),
            api_version: format!("{group}/{version}"),
            kind: text(&spec["names"]["kind"]).into(),
            plural: text(&spec["names"]["plural"]).into(),
        };
        Some(Self { api, is_namespaced: spec["scope"] == "Namespaced" })
    }

    pub(super) fn resource(&self) -> String {
        resource_name(&self.api.plural, &self.api.group)
    }

    pub(super) fn is_watched(&self) -> bool {
        !UNWATCHED.contains(&self.resource().as_str())
    }

    pub(super) fn key_of(&self, object: &Value) -> Key {
        let namespace = match text(&object["metadata"]["namespace"]) {
            _ if !self.is_namespaced => "",
            "" => "default",
            namespace => namespace,
        };
        Key::new(&self.resource(), namespace, text(&object["metadata"]["name"]))
    }
}

/// The URL to which an object is posted, in the version that it is written in.
pub(super) fn collection_url(key: &Key, object: &Value) -> String {
    let version = text(&object["apiVersion"]);
    let root = if version.contains('/') { "apis" } else { "api" };
    let plural = key.resource.split('.').next().unwrap_or_default();
    match key.namespace.as_str() {
        "" => format!("/{root}/{version}/{plural}"),
        namespace => format!("/{root}/{version}/namespaces/{namespace}/{plural}"),
    }
}

pub(super) fn url(key: &Key, object: &Value) -> String {
    format!("{}/{}", collection_url(key, object), key.name)
}
