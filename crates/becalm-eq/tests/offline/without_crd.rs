use becalm_eq::{Verdict, compare};
use serde_json::json;

use crate::{gadget, stored};

#[test]
fn managed_fields_settle_what_they_can() {
    let item = json!({".": {}, "f:port": {}});
    let fields = json!({"f:spec": {"f:size": {}, "f:steps": {}, "f:ports": {r#"k:{"port":1,"protocol":"TCP"}"#: item}}});
    let ports = json!([{"port": 1, "protocol": "TCP"}, {"port": 9, "protocol": "TCP"}]);
    let live = stored(
        gadget(json!({"size": 1, "mode": "default", "steps": [{"a": 1, "b": 2}], "ports": ports})),
        &[("us", fields)],
    );
    let applied = json!({"size": 1, "steps": [{"a": 1, "b": 2}], "ports": [{"port": 1}]});
    for (edit, verdict) in [
        (json!({}), Verdict::Same),
        (json!({"mode": "default"}), Verdict::OwnershipOnly),
        (json!({"size": 2}), Verdict::Drift),
        (json!({"ports": [{"port": 2}]}), Verdict::Drift),
        (json!({"steps": []}), Verdict::Drift),
        // Either may come back as a default.
        (json!({"size": null}), Verdict::Unknown),
        (json!({"steps": [{"a": 1}]}), Verdict::Unknown),
    ] {
        let mut spec = applied.clone();
        json_patch::merge(&mut spec, &edit);
        assert_eq!(compare(&gadget(spec), &live, "us").unwrap().verdict(), verdict, "{edit}");
    }
}

#[test]
fn what_an_embedded_resource_may_drop_is_no_drift() {
    let with = |metadata| gadget(json!({"template": {"metadata": metadata}}));
    let fields = json!({"f:spec": {"f:template": {"f:metadata": {"f:name": {}, "f:labels": {}}}}});
    let live = stored(with(json!({"name": "a"})), &[("us", fields)]);
    for (labels, verdict) in [(json!({}), Verdict::Unknown), (json!({"a": "b"}), Verdict::Drift)] {
        let desired = with(json!({"name": "a", "labels": labels}));
        assert_eq!(compare(&desired, &live, "us").unwrap().verdict(), verdict);
    }
}
