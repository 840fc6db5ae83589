//! What an error says, and what a caller can ask it.

use becalm_apply::{Error, Recreate};
use kube::{
    api::{ApiResource, GroupVersionKind, PropagationPolicy::Background},
    discovery::Scope,
};
use serde_json::{Value, json};

use super::{Fixture, changed};
use crate::{install_kind, typed, webhook::serve_in};

fn answers(error: &Error) -> (Option<u16>, [bool; 4]) {
    let asked = [
        Error::is_forbidden,
        Error::is_kind_not_served,
        Error::is_namespace_missing,
        Error::is_permanent,
    ];
    (error.status_code(), asked.map(|question| question(error)))
}

#[tokio::test]
async fn refusals_have_the_servers_reason_and_are_told_apart() {
    let mut fixture = Fixture::new().await;
    for (group, kind) in [("absent.example", "Thing"), ("apps", "Thing")] {
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1", kind));
        let desired = typed(fixture.object(&resource.api_version, kind, "a"));
        let error = fixture
            .applier
            .apply_dynamic(&desired, &resource, Scope::Namespaced)
            .await
            .unwrap_err();
        assert_eq!(answers(&error), (Some(404), [false, true, false, false]), "{error}");
        assert_eq!(fixture.requests().await, ["get 404"]);
    }
    for kind in ["ConfigMap", "Secret"] {
        let homeless =
            changed(fixture.object("v1", kind, "a"), json!({"metadata": {"namespace": "absent"}}));
        let error = fixture.apply(&homeless).await.unwrap_err();
        assert_eq!(answers(&error), (Some(404), [false, false, true, false]));
        assert!(error.to_string().contains(r#"namespaces "absent" not found"#), "{error}");
    }
    let error = fixture
        .apply(&changed(fixture.config_map("1"), json!({"data": {"bad key": ""}})))
        .await
        .unwrap_err();
    assert_eq!(answers(&error), (Some(422), [false, false, false, true]));
    let error =
        fixture.apply(&changed(fixture.config_map("1"), json!({"bogus": 1}))).await.unwrap_err();
    assert_eq!(answers(&error), (Some(500), [false, false, false, true]));

    fixture.restart_limited(json!([])).await;
    for kind in ["ConfigMap", "Secret"] {
        let error = fixture.apply(&fixture.object("v1", kind, "a")).await.unwrap_err();
        assert_eq!(answers(&error), (Some(403), [true, false, false, false]));
        assert!(error.to_string().contains("cannot get resource"), "{error}");
    }
}

#[tokio::test]
async fn a_webhooks_refusal_comes_back_at_once_and_never_quotes_a_secret() {
    let fixture = Fixture::with_controllers().await;
    serve_in(&fixture.cluster, &fixture.namespace, &["secrets", "configmaps"], |request| {
        let object = &request["object"];
        let Some(code) = object["metadata"]["labels"]["code"].as_str() else { return Ok(json!([])) };
        Err(format!(r#"{code} x is forbidden: User "a" cannot get resource "secrets" in API; the object has been modified: {object}"#))
    })
    .await;
    for code in [400, 403, 404, 409, 422, 500] {
        let labels = json!({"metadata": {"labels": {"code": code.to_string()}}});
        let secret = changed(
            fixture.manifest("{apiVersion: v1, kind: Secret, stringData: {a: swordfish}}"),
            labels.clone(),
        );
        let error = fixture.apply(&secret).await.unwrap_err();
        let shown = format!("{error} {error:?}");
        assert!(error.status_code() == Some(code) && !shown.contains("c3dvcmRmaXNo"), "{shown}");
        let error = fixture.apply(&changed(fixture.config_map("plain"), labels)).await.unwrap_err();
        assert!(error.to_string().contains("plain") && !error.is_kind_not_served(), "{error}");
    }
}

#[tokio::test]
async fn a_path_for_a_recreate_has_the_syntax_of_ignore_and_a_bad_one_is_an_error() {
    let id = json!({"type": "string", "maxLength": 9, "x-kubernetes-validations": [{"rule": "self == oldSelf"}]});
    let item = json!({"type": "object", "required": ["name"], "properties": {"name": {"type": "string"}, "id": id}});
    let disks = json!({"type": "array", "maxItems": 9, "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"], "items": item});
    install_kind("Rack", json!({"spec": {"type": "object", "properties": {"disks": disks}}})).await;
    let fixture = Fixture::new().await;
    let rack = |id: usize| {
        fixture.manifest(&format!("{{apiVersion: test.example/v1, kind: Rack, spec: {{disks: [{{name: a, id: '{id}'}}]}}}}"))
    };
    fixture.apply(&rack(9)).await.unwrap();
    for (index, path) in
        ["spec.disks", "spec.disks[*].id", "spec.disks[0].id", "spec.disks[name=a].id"]
            .iter()
            .enumerate()
    {
        let outcome = fixture
            .apply_with(&rack(index), |apply| {
                apply.recreate(Recreate::new(Background).immutable(path))
            })
            .await;
        assert_eq!(outcome.unwrap().to_string(), "created", "{path}");
    }
    for recreate in
        [Recreate::new(Background).immutable("data..a"), Recreate::new(Background).only("dta")]
    {
        let result =
            fixture.apply_with(&fixture.config_map("1"), |apply| apply.recreate(recreate)).await;
        assert!(matches!(result, Err(Error::Compare { .. })), "{result:?}");
    }
}

#[tokio::test]
async fn an_object_too_deep_to_be_read_back_is_refused_before_any_write() {
    install_kind(
        "Abyss",
        json!({"spec": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}}),
    )
    .await;
    let fixture = Fixture::new().await;
    let abyss = |depth: usize| {
        let mut object = fixture.object("test.example/v1", "Abyss", "a");
        object["spec"] = (1..depth).fold(json!(1), |inside, _| Value::from_iter([("a", inside)]));
        object
    };
    for depth in [123, 200] {
        assert!(matches!(fixture.apply(&abyss(depth)).await, Err(Error::Misuse { .. })));
    }
    assert_eq!(fixture.writes().await, [""; 0]);
    assert_eq!(fixture.apply(&abyss(122)).await.unwrap().to_string(), "created");
    assert_eq!(fixture.apply(&abyss(122)).await.unwrap().to_string(), "unchanged");
}
