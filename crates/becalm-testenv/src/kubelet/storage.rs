//! Provisions, binds, grows and releases volumes, none of which holds anything.

use serde_json::{Value, json};

use super::world::{Kind, World, Write, is_deleted, items, name, namespace, text};

pub(super) const CLASS: &str = "becalm";
const DRIVER: &str = "stand-in.becalm.example";
/// The scheduler takes a claim without this annotation to be unbound.
const BOUND: &str = "pv.kubernetes.io/bind-completed";

pub(super) fn default_class() -> Value {
    let annotations = json!({"storageclass.kubernetes.io/is-default-class": "true"});
    json!({"metadata": {"name": CLASS, "annotations": annotations},
        "provisioner": DRIVER, "allowVolumeExpansion": true})
}

/// The names of the claims that a pod mounts.
pub(super) fn claims_of(pod: &Value) -> impl Iterator<Item = String> {
    items(&pod["spec"]["volumes"]).filter_map(|volume| {
        let ephemeral =
            volume.get("ephemeral").map(|_| format!("{}-{}", name(pod), text(&volume["name"])));
        ephemeral.or_else(|| Some(volume["persistentVolumeClaim"]["claimName"].as_str()?.into()))
    })
}

pub(super) fn next_for_claim(claim: &Value, world: &World) -> Option<Write> {
    if is_deleted(claim) {
        return None;
    }
    let spec = &claim["spec"];
    let status = &claim["status"];
    let size = &spec["resources"]["requests"]["storage"];
    let provisioned = format!("pvc-{}", text(&claim["metadata"]["uid"]));
    let volume_name = spec["volumeName"].as_str().unwrap_or(&provisioned);
    let Some(volume) = world.get(Kind::Volume, "", volume_name) else {
        return spec["volumeName"]
            .is_null()
            .then(|| provision(claim, volume_name, world))
            .flatten();
    };

    let holder = &volume["spec"]["claimRef"];
    let is_reserved = holder["name"] == name(claim) && holder["namespace"] == namespace(claim);
    if holder.is_null() || (is_reserved && holder["uid"].is_null()) {
        Some(Write::patch(Kind::Volume, volume, json!({"spec": {"claimRef": reference(claim)}})))
    } else if holder["uid"] != claim["metadata"]["uid"] {
        None
    } else if claim["metadata"]["annotations"][BOUND].is_null() {
        let bound = json!({"metadata": {"annotations": {BOUND: "yes"}}, "spec": {"volumeName": volume_name}});
        Some(Write::patch(Kind::Claim, claim, bound))
    } else if status["phase"] == "Bound"
        && status["capacity"]["storage"] == *size
        && has_its_attributes(claim)
    {
        // The server spells both sizes the same way, so their texts can be compared.
        None
    } else if volume["spec"]["capacity"]["storage"] != *size && volume_name == provisioned {
        Some(Write::patch(Kind::Volume, volume, json!({"spec": {"capacity": {"storage": size}}})))
    } else {
        let status = json!({"phase": "Bound", "accessModes": spec["accessModes"], "capacity": {"storage": size},
            "currentVolumeAttributesClassName": attributes_class(claim)});
        Some(Write::status(Kind::Claim, claim, status))
    }
}

/// The VolumeAttributesClass that a claim asks for. An empty name asks for none.
fn attributes_class(claim: &Value) -> Option<&str> {
    claim["spec"]["volumeAttributesClassName"].as_str().filter(|name| !name.is_empty())
}

fn has_its_attributes(claim: &Value) -> bool {
    claim["status"]["currentVolumeAttributesClassName"].as_str() == attributes_class(claim)
}

fn provision(claim: &Value, volume_name: &str, world: &World) -> Option<Write> {
    let spec = &claim["spec"];
    let class = world.get(Kind::Class, "", text(&spec["storageClassName"]))?;
    let is_consumer = |pod: &Value| {
        namespace(pod) == namespace(claim) && claims_of(pod).any(|mounted| mounted == name(claim))
    };
    if class["volumeBindingMode"] == "WaitForFirstConsumer"
        && !world.all(Kind::Pod).any(is_consumer)
    {
        return None;
    }
    let volume = json!({"metadata": {"name": volume_name}, "spec": {
        "accessModes": spec["accessModes"],
        "capacity": {"storage": spec["resources"]["requests"]["storage"]},
        "claimRef": reference(claim),
        "csi": {"driver": DRIVER, "volumeHandle": volume_name},
        "persistentVolumeReclaimPolicy": class["reclaimPolicy"],
        "storageClassName": name(class),
        "volumeAttributesClassName": attributes_class(claim),
        "volumeMode": spec["volumeMode"],
    }});
    Some(Write::create(Kind::Volume.collection(""), volume))
}

fn reference(claim: &Value) -> Value {
    json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "namespace": namespace(claim),
        "name": name(claim), "uid": claim["metadata"]["uid"]})
}

pub(super) fn next_for_volume(volume: &Value, world: &World) -> Option<Write> {
    let holder = &volume["spec"]["claimRef"];
    let phase = &volume["status"]["phase"];
    let claim = world.get(Kind::Claim, text(&holder["namespace"]), text(&holder["name"]));
    let wanted = match claim {
        _ if holder["uid"].is_null() => "Available",
        Some(claim) if claim["metadata"]["uid"] == holder["uid"] => "Bound",
        _ => "Released",
    };
    if phase != wanted {
        return Some(Write::status(Kind::Volume, volume, json!({"phase": wanted})));
    }
    let is_disposable = volume["spec"]["persistentVolumeReclaimPolicy"] == "Delete"
        && volume["spec"]["csi"]["driver"] == DRIVER;
    (wanted == "Released" && is_disposable && !is_deleted(volume))
        .then(|| Write::delete(Kind::Volume, volume))
}
