use becalm_eq::{Comparer, Verdict, equivalent, equivalent_pod_templates};
use serde_json::json;

use crate::{object, paths};

#[test]
fn two_spellings_of_one_template_are_equivalent() {
    let short = json!({"spec": {"containers": [{"name": "a", "image": "a", "resources": {"limits": {"cpu": 0.5}}}]}});
    let long = json!({"metadata": {"labels": {}}, "spec": {"dnsPolicy": "ClusterFirst", "hostNetwork": false, "containers": [
        {"name": "a", "image": "a", "imagePullPolicy": "Always", "resources": {"limits": {"cpu": "500m"}}}
    ]}});
    assert_eq!(equivalent_pod_templates(&short, &long).unwrap().verdict(), Verdict::Same);

    let mut other = long;
    other["spec"]["dnsPolicy"] = "Default".into();
    assert_eq!(
        equivalent_pod_templates(&short, &other).unwrap().to_string(),
        r#"spec.dnsPolicy: "Default" -> "ClusterFirst""#
    );
}

#[test]
fn extra_metadata_can_be_left_aside_but_our_own_cannot() {
    let side = |labels, template| {
        object(
            "apps/v1",
            "Deployment",
            json!({"metadata": {"labels": labels}, "spec": {"template": template}}),
        )
    };
    let desired = side(json!({"ours": "1"}), json!({}));
    let live = side(
        json!({"ours": "2", "theirs": "1"}),
        json!({"metadata": {"annotations": {"restarted": "now"}}}),
    );
    assert_eq!(equivalent(&desired, &live).unwrap().changes().len(), 3);
    assert_eq!(
        paths(&Comparer::new().ignore_extra_metadata().equivalent(&desired, &live).unwrap()),
        ["metadata.labels.ours"]
    );
}

#[test]
fn what_the_server_generates_for_a_job_is_left_aside() {
    let generated = json!({"batch.kubernetes.io/controller-uid": "7"});
    let spec = json!({"selector": {"matchLabels": generated}, "template": {"metadata": {"labels": generated}}});
    let live = object(
        "batch/v1",
        "Job",
        json!({"metadata": {"uid": "7", "labels": generated}, "spec": spec, "status": {"active": 1}}),
    );
    assert_eq!(
        equivalent(&object("batch/v1", "Job", json!({"spec": {}})), &live).unwrap().verdict(),
        Verdict::Same
    );
}
