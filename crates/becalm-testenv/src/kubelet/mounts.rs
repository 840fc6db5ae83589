//! Whether the ConfigMaps and Secrets that a pod needs are there.

use serde_json::Value;

use super::world::{Kind, World, items, namespace, text};

/// The reason that a kubelet gives while it cannot start the pod's containers, if it cannot.
pub(super) fn obstacle(pod: &Value, world: &World) -> Option<&'static str> {
    let lacks = |kind: Kind, reference: &Value| is_missing(kind, reference, pod, world);
    let spec = &pod["spec"];
    let containers = || items(&spec["containers"]).chain(items(&spec["initContainers"]));

    // A kubelet sets up only the volumes that some container mounts.
    let is_mounted = |volume: &&Value| {
        let mut mounts = containers().flat_map(|container| items(&container["volumeMounts"]));
        mounts.any(|mount| mount["name"] == volume["name"])
    };
    let mut sources = items(&spec["volumes"])
        .filter(is_mounted)
        .flat_map(|volume| items(&volume["projected"]["sources"]).chain([volume]));
    if sources
        .any(|it| lacks(Kind::ConfigMap, &it["configMap"]) || lacks(Kind::Secret, &it["secret"]))
    {
        return Some("ContainerCreating");
    }

    let mut imports = containers().flat_map(|container| items(&container["envFrom"]));
    let mut values = containers().flat_map(|it| items(&it["env"])).map(|it| &it["valueFrom"]);
    let lacks_import = imports.any(|it| {
        lacks(Kind::ConfigMap, &it["configMapRef"]) || lacks(Kind::Secret, &it["secretRef"])
    });
    let lacks_value = values.any(|it| {
        lacks(Kind::ConfigMap, &it["configMapKeyRef"]) || lacks(Kind::Secret, &it["secretKeyRef"])
    });
    (lacks_import || lacks_value).then_some("CreateContainerConfigError")
}

/// Whether a reference that is not optional names an object, or a key, that does not exist.
fn is_missing(kind: Kind, reference: &Value, pod: &Value, world: &World) -> bool {
    if reference.is_null() || reference["optional"] == true {
        return false;
    }
    let name = text(reference.get("secretName").unwrap_or(&reference["name"]));
    let Some(object) = world.get(kind, namespace(pod), name) else { return true };
    let mut keys =
        items(&reference["items"]).chain([reference]).filter_map(|it| it["key"].as_str());
    keys.any(|key| object["data"].get(key).or(object["binaryData"].get(key)).is_none())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_way_to_name_a_missing_object_or_key_holds_the_pod() {
        let mut world = World::default();
        for kind in [Kind::ConfigMap, Kind::Secret] {
            let objects = [(("a".into(), "there".into()), json!({"data": {"key": null}}))];
            world.0.insert(kind, objects.into());
        }
        let obstacle_for = |container: Value, mut volume: Value| {
            volume["name"] = json!("v");
            let spec = json!({"initContainers": [container], "volumes": [volume]});
            obstacle(&json!({"metadata": {"namespace": "a"}, "spec": spec}), &world)
        };
        let mounted = |volume| obstacle_for(json!({"volumeMounts": [{"name": "v"}]}), volume);
        let variable = |from| obstacle_for(json!({"env": [{"valueFrom": from}]}), json!({}));
        let imported = |from| obstacle_for(json!({"envFrom": [from]}), json!({}));

        let creating = Some("ContainerCreating");
        let config = Some("CreateContainerConfigError");
        assert_eq!(mounted(json!({"secret": {"secretName": "gone"}})), creating);
        assert_eq!(mounted(json!({"secret": {"secretName": "there"}})), None);
        assert_eq!(mounted(json!({"configMap": {"name": "gone", "optional": true}})), None);
        assert_eq!(
            mounted(json!({"configMap": {"name": "there", "items": [{"key": "x"}]}})),
            creating
        );
        assert_eq!(
            mounted(json!({"projected": {"sources": [{"secret": {"name": "gone"}}]}})),
            creating
        );
        assert_eq!(obstacle_for(json!({}), json!({"secret": {"secretName": "gone"}})), None);
        assert_eq!(variable(json!({"secretKeyRef": {"name": "there", "key": "key"}})), None);
        assert_eq!(variable(json!({"secretKeyRef": {"name": "there", "key": "x"}})), config);
        assert_eq!(variable(json!({"configMapKeyRef": {"name": "gone", "key": "key"}})), config);
        assert_eq!(imported(json!({"configMapRef": {"name": "gone"}})), config);
        assert_eq!(imported(json!({"secretRef": {"name": "there"}})), None);
    }
}
