use becalm_eq::{Comparer, Doubt, Error, Verdict, compare};
use serde_json::{Value, json};

use crate::{config_map, gadget, gadget_crd, object, pod, stored};

fn message(desired: &Value, live: &Value) -> String {
    compare(desired, live, "us").unwrap_err().to_string()
}

#[test]
fn the_two_sides_must_be_one_object() {
    let live = object("v1", "ConfigMap", json!({"metadata": {"namespace": "a", "uid": "1"}}));
    for (pointer, path) in [
        ("/kind", "kind"),
        ("/metadata/name", "metadata.name"),
        ("/metadata/namespace", "metadata.namespace"),
        ("/metadata/uid", "metadata.uid"),
    ] {
        let mut desired = live.clone();
        *desired.pointer_mut(pointer).unwrap() = "other".into();
        assert!(
            matches!(compare(&desired, &live, "us"), Err(Error::DifferentObjects { path: found, .. }) if found == path)
        );
    }
    let [v1, v2] = ["autoscaling/v1", "autoscaling/v2"]
        .map(|version| object(version, "HorizontalPodAutoscaler", json!({})));
    assert!(matches!(compare(&v1, &v2, "us"), Err(Error::DifferentVersions { .. })));
    assert_eq!(message(&json!({}), &json!({})), "neither object has apiVersion");
}

#[test]
fn a_list_item_takes_its_type_from_desired() {
    let desired = config_map(json!({"a": "1"}));
    let mut live = stored(desired.clone(), &[("us", json!({"f:data": {"f:a": {}}}))]);
    live.as_object_mut().unwrap().retain(|key, _| key != "apiVersion" && key != "kind");
    assert_eq!(compare(&desired, &live, "us").unwrap().verdict(), Verdict::Same);
}

#[test]
fn bad_values_are_named_by_path() {
    let live = pod(json!([]));
    let at = "template.spec.containers";
    for (containers, expected) in [
        (
            json!([{"name": "a", "resources": {"limits": {"cpu": "1 core"}}}]),
            "[name=a].resources.limits.cpu in the desired object is not a quantity",
        ),
        (
            json!([{"name": "a", "resources": {"limits": {"cpu": "1e99999999"}}}]),
            "[name=a].resources.limits.cpu in the desired object is not a quantity: its exponent",
        ),
        (
            json!([{"name": "a", "args": "x"}]),
            "[name=a].args in the desired object must be a list, not a string",
        ),
        (
            json!([{"name": "a", "ports": [{"containerPort": 1.5}]}]),
            "[name=a].ports[containerPort=1.5,protocol=TCP].containerPort in the desired object must be an integer",
        ),
        (
            json!([{"name": "a", "ports": [{"containerPort": 1}, {"containerPort": 1, "protocol": "TCP"}]}]),
            "[name=a].ports in the desired object has more than one item [containerPort=1,protocol=TCP]",
        ),
        (json!([null]), "[0] in the desired object has none of its list's key fields"),
    ] {
        let message = message(&pod(containers), &live);
        assert!(message.starts_with(&format!("{at}{expected}")), "{message}");
    }
    assert_eq!(
        message(&json!([]), &live),
        "the top level in the desired object must be an object, not a list"
    );
    assert!(
        message(&stored(live.clone(), &[("us", json!({}))]), &live)
            .starts_with("metadata.managedFields in the desired")
    );
}

#[test]
fn malformed_managed_fields_are_named_by_path() {
    let desired = config_map(json!({}));
    for (fields, place) in [
        (json!({"f:data": {"a": {}}}), r#".fieldsV1["f:data"].a"#),
        (json!({"f:data": 1}), r#".fieldsV1["f:data"]"#),
        (json!({"k:{": {}}), r#".fieldsV1["k:{"]"#),
        (json!({"k:1": {}}), r#".fieldsV1["k:1"]"#),
        (json!([]), ".fieldsV1"),
    ] {
        let error = compare(
            &desired,
            &stored(desired.clone(), &[("us", json!({})), ("other", fields)]),
            "us",
        )
        .unwrap_err();
        let Error::MalformedManagedFields { path, .. } = error else { panic!("{error}") };
        assert_eq!(path, format!("metadata.managedFields[1]{place}"));
    }
}

#[test]
fn nesting_is_limited_to_256_levels() {
    let nested = |levels: usize| gadget((1..levels).fold(json!(1), |inner, _| json!({"a": inner})));
    let comparer = Comparer::new()
        .crd(&gadget_crd(json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})))
        .unwrap();
    let fields = (0..250).fold(json!({}), |inner, _| json!({".": {}, "f:a": inner}));
    let live = stored(nested(256), &[("us", json!({"f:spec": fields}))]);
    for comparer in [&comparer, &Comparer::new()] {
        assert_eq!(comparer.compare(&nested(255), &live, "us").unwrap().verdict(), Verdict::Drift);
        assert!(matches!(
            comparer.compare(&nested(257), &live, "us"),
            Err(Error::TooDeep { limit: 256, .. })
        ));
    }
}

#[test]
fn endless_input_is_refused() {
    struct Endless;
    impl serde::Serialize for Endless {
        fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            serializer.collect_seq(std::iter::repeat("sixteen letters!"))
        }
    }
    assert!(matches!(compare(&Endless, &json!({}), "us"), Err(Error::TooLarge { .. })));
}

#[test]
fn defaults_that_multiply_are_refused() {
    let level = |inner| json!({"type": "object", "properties": {"a": {"type": "array", "default": vec![json!({}); 50], "items": inner}}});
    let crd = gadget_crd((0..12).fold(json!({"type": "object"}), |inner, _| level(inner)));
    let outcome =
        Comparer::new().crd(&crd).unwrap().compare(&gadget(json!({})), &gadget(Value::Null), "us");
    assert!(matches!(outcome, Err(Error::TooLarge { .. })));
}

#[test]
fn a_broken_crd_is_named_by_path() {
    let keyless =
        json!({"type": "array", "items": {"type": "object"}, "x-kubernetes-list-type": "map"});
    assert_eq!(
        Comparer::new().crd(&gadget_crd(keyless)).unwrap_err().to_string(),
        "spec.versions[0].schema.openAPIV3Schema.properties.spec.x-kubernetes-list-map-keys in the CRD \
         \"gadgets.a.example\" must name properties of the items"
    );
}

#[test]
fn a_field_that_the_schema_lacks_is_a_doubt() {
    let desired = object("v1", "ConfigMap", json!({"novelty": 1}));
    let diff = compare(
        &desired,
        &stored(config_map(json!({})), &[("us", json!({"f:novelty": {}}))]),
        "us",
    )
    .unwrap();
    assert!(matches!(diff.doubts(), [Doubt::UnknownField { path, .. }] if path == "novelty"));
    assert_eq!(diff.verdict(), Verdict::Unknown);
}
