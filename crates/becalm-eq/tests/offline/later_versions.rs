//! Kubernetes 1.35 to 1.37, as upstream's source describes them. No such server has been run.

use becalm_eq::{Comparer, Kubernetes, Verdict};
use serde_json::{Map, Value, json};

use crate::object;

fn version(text: &str) -> Kubernetes {
    Kubernetes::from_git_version(text).unwrap()
}

/// A schema with just the members that this value has.
fn schema_of(value: &Value) -> Value {
    match value {
        Value::Object(members) => {
            let members = members.iter().map(|(name, value)| (name.clone(), schema_of(value)));
            json!({"type": "object", "properties": members.collect::<Map<_, _>>()})
        }
        Value::Array(items) => json!({"type": "array", "items": schema_of(&items[0])}),
        Value::Number(_) => json!({"type": "integer"}),
        _ => json!({"type": "string"}),
    }
}

/// A comparer that has learned every field of this PodTemplate from its server.
fn learned(template: &Value, kubernetes: Kubernetes) -> Comparer {
    let kind = json!({"group": "", "version": "v1", "kind": "PodTemplate"});
    let mut schema = schema_of(template);
    schema["x-kubernetes-group-version-kind"] = json!([kind]);
    let paths =
        json!({"/podtemplates/{name}": {"patch": {"x-kubernetes-group-version-kind": kind}}});
    let document = json!({"openapi": "3.0.0", "paths": paths, "components": {"schemas": {"PodTemplate": schema}}});
    Comparer::new().kubernetes(kubernetes).openapi(&document).unwrap()
}

#[test]
fn a_new_field_is_dropped_until_its_gate_is_named() {
    let container = |rest: Value| json!({"containers": [rest]});
    let volume = |source: Value| json!({"volumes": [source]});
    let owners = "AtomicWriteVolumeUserFields";
    for (gate, spec, pointer) in [
        (
            "EmptyDirVolumeMode",
            volume(json!({"emptyDir": {"mode": 448}})),
            "/volumes/0/emptyDir/mode",
        ),
        (owners, volume(json!({"secret": {"defaultUser": 1}})), "/volumes/0/secret/defaultUser"),
        (
            owners,
            volume(json!({"configMap": {"items": [{"user": 1}]}})),
            "/volumes/0/configMap/items/0/user",
        ),
        (
            "VolumeBindMountOptions",
            container(json!({"volumeMounts": [{"bindMountOptions": ["noexec"]}]})),
            "/containers/0/volumeMounts/0/bindMountOptions",
        ),
        (
            "H2CContainerProbe",
            container(json!({"startupProbe": {"httpGet": {"protocol": "HTTP2"}}})),
            "/containers/0/startupProbe/httpGet/protocol",
        ),
        (
            "GRPCContainerProbeTLS",
            container(json!({"livenessProbe": {"grpc": {"mode": "TLS"}}})),
            "/containers/0/livenessProbe/grpc/mode",
        ),
        (
            "EvictionRequestAPI",
            json!({"evictionResponders": [{"name": "a"}]}),
            "/evictionResponders",
        ),
        ("GenericWorkload", json!({"schedulingGroup": {"podGroupName": "a"}}), "/schedulingGroup"),
    ] {
        let desired = object("v1", "PodTemplate", json!({"template": {"spec": spec}}));
        let mut live = desired.clone();
        let removal = json!([{"op": "remove", "path": format!("/template/spec{pointer}")}]);
        json_patch::patch(
            &mut live,
            &serde_json::from_value::<json_patch::Patch>(removal).unwrap(),
        )
        .unwrap();

        let off = learned(&desired, version("1.37")).equivalent(&desired, &live).unwrap();
        assert_eq!((off.verdict(), off.closed_gates()), (Verdict::Same, &[gate][..]), "{pointer}");
        let on = learned(&desired, version("1.37").gate(gate, true)).equivalent(&desired, &live);
        assert_eq!(on.unwrap().verdict(), Verdict::Drift, "{pointer}");
    }
}

#[test]
fn pod_level_limits_are_a_default_where_every_container_has_them() {
    let pod = |container: &Value, resources: Value| {
        let containers = json!([{"name": "a", "resources": container}]);
        object("v1", "Pod", json!({"spec": {"containers": containers, "resources": resources}}))
    };
    let limited = json!({"limits": {"cpu": "2"}});
    for (kubernetes, container, verdict) in [
        ("1.37", &limited, Verdict::Same),
        ("1.37", &json!({}), Verdict::Drift),
        ("1.36", &limited, Verdict::Drift),
    ] {
        let desired = pod(container, json!({"requests": {"cpu": "2"}}));
        let live = pod(container, json!({"requests": {"cpu": "2"}, "limits": {"cpu": "2"}}));
        let diff = Comparer::new().kubernetes(version(kubernetes)).equivalent(&desired, &live);
        assert_eq!(diff.unwrap().verdict(), verdict, "{kubernetes} {container}");
    }
}

#[test]
fn a_probes_protocol_is_defaulted_in_a_pod_once_its_gate_is_on() {
    let pod = |action: Value| {
        let containers = json!([{"name": "a", "readinessProbe": {"httpGet": action}}]);
        object("v1", "Pod", json!({"spec": {"containers": containers}}))
    };
    let comparer = Comparer::new().kubernetes(version("1.37").gate("H2CContainerProbe", true));
    let diff = comparer.equivalent(&pod(json!({"port": 1})), &pod(json!({"port": 2}))).unwrap();
    assert_eq!(diff.changes().len(), 1);
    let without_probe = object("v1", "Pod", json!({"spec": {"containers": [{"name": "a"}]}}));
    let diff = comparer.equivalent(&pod(json!({"port": 1})), &without_probe).unwrap();
    assert_eq!(diff.changes()[0].wanted().unwrap()["httpGet"]["protocol"], "HTTP1");
}
