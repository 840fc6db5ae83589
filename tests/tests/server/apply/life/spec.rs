//! What a parent asks for, and the objects that follow from it.

use std::collections::BTreeMap;

use serde_json::{Value, json};

pub(super) const SETS: [&str; 2] = ["", "y"];
/// The child that an annotation of the parent asks for, which no generation covers.
pub(super) const BY_ANNOTATION: Slot = Slot { kind: "Secret", number: 2 };
pub(super) const SLOTS: [Slot; 8] = [
    Slot { kind: "Secret", number: 0 },
    Slot { kind: "Secret", number: 1 },
    BY_ANNOTATION,
    Slot { kind: "ConfigMap", number: 0 },
    Slot { kind: "ClusterRole", number: 0 },
    Slot { kind: "PersistentVolumeClaim", number: 0 },
    Slot { kind: "Gadget", number: 0 },
    Slot { kind: "Gadget", number: 1 },
];

/// A child that a parent may or may not want.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Slot {
    pub(super) kind: &'static str,
    pub(super) number: u8,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Want {
    pub(super) set: String,
    /// One of `apply`, `outlive`, `wait`, `keep` and `invalid`.
    pub(super) mode: String,
    pub(super) value: String,
}

impl Want {
    pub(super) fn is_applied(&self) -> bool {
        matches!(&*self.mode, "apply" | "outlive")
    }
}

impl Slot {
    pub(super) fn key(self) -> String {
        format!("{}-{}", self.kind.to_lowercase(), self.number)
    }

    pub(super) fn name(self, parent: &Value) -> String {
        format!("{}-{}", parent["metadata"]["name"].as_str().unwrap(), self.key())
    }

    pub(super) fn is_data(self) -> bool {
        self.kind == "PersistentVolumeClaim"
    }

    /// The child without its content. `version` is the one in which Gadgets are served.
    pub(super) fn named(self, parent: &Value, version: &str) -> Value {
        let (api_version, namespace) = match self.kind {
            "ClusterRole" => ("rbac.authorization.k8s.io/v1".into(), None),
            "Gadget" => (format!("gadgets.example/{version}"), Some("default")),
            _ => ("v1".to_owned(), Some("default")),
        };
        json!({"apiVersion": api_version, "kind": self.kind,
            "metadata": {"name": self.name(parent), "namespace": namespace}})
    }

    pub(super) fn desired(self, parent: &Value, version: &str, want: &Want) -> Value {
        let mut child = self.named(parent, version);
        let value = if want.mode == "invalid" { "no spaces" } else { &want.value };
        child["metadata"]["labels"] = json!({"value": value, "set": want.set});
        if self.kind == "Secret" {
            child["stringData"] = json!({"password": fastrand::u64(..).to_string()});
        } else if self.is_data() {
            // Without a class it stays unbound, and so costs no volume.
            child["spec"] = json!({"accessModes": ["ReadWriteOnce"], "storageClassName": "",
                "resources": {"requests": {"storage": "1Gi"}}});
        }
        child
    }
}

pub(super) fn wants(parent: &Value) -> BTreeMap<Slot, Want> {
    let want = |slot: Slot| {
        let text = match slot {
            BY_ANNOTATION => &parent["metadata"]["annotations"]["extra"],
            _ => &parent["spec"]["children"][slot.key()],
        };
        let mut parts = text.as_str()?.split('/').map(String::from);
        Some((slot, Want { set: parts.next()?, mode: parts.next()?, value: parts.next()? }))
    };
    SLOTS.into_iter().filter_map(want).collect()
}

/// The patch that makes a parent want this.
pub(super) fn patch(slot: Slot, want: Option<Want>) -> Value {
    let text = want.map(|it| format!("{}/{}/{}", it.set, it.mode, it.value));
    match slot {
        BY_ANNOTATION => json!({"metadata": {"annotations": {"extra": text}}}),
        _ => json!({"spec": {"children": {slot.key(): text}}}),
    }
}

/// Whether two copies are of one parent, and ask for the same.
pub(super) fn is_same_version(one: &Value, other: &Value) -> bool {
    let parts = ["/metadata/uid", "/metadata/generation", "/metadata/annotations/extra"];
    parts.iter().all(|part| one.pointer(part) == other.pointer(part))
}

/// The cluster-scoped parent gives the children of its second set no owner reference.
pub(super) fn has_references(parent: &Value, set: &str) -> bool {
    parent["kind"] == "Family" || set.is_empty()
}

pub(super) fn job(parent: &Value) -> Value {
    let name = format!("{}-job", parent["metadata"]["name"].as_str().unwrap());
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "a", "image": "a:1"}]});
    json!({"apiVersion": "batch/v1", "kind": "Job",
        "metadata": {"name": name, "namespace": "default", "labels": {"run": parent["spec"]["run"]}},
        "spec": {"ttlSecondsAfterFinished": 0, "template": {"spec": pod}}})
}

/// A CRD that serves only one of its two versions.
pub(super) fn crd(group: &str, kind: &str, scope: &str, served: &str) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let versions = ["v1", "v2"].map(|name| {
        json!({"name": name, "served": name == served, "storage": name == served, "schema": {"openAPIV3Schema": schema}})
    });
    json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {"group": group, "scope": scope, "names": {"kind": kind, "plural": plural}, "versions": versions}})
}
