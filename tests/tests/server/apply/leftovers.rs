//! Applies that are refused only for what desired does not have, and what desired has dropped.

use becalm_apply::{Conflicts, Error, Outcome, Reason, Recreate};
use kube::api::PropagationPolicy::Background;
use serde_json::{Value, json};

use super::{Fixture, US, changed, remaining};
use crate::{deployment, install_kind, yaml};

fn pods(more: &str, container: &str) -> String {
    format!("{{apiVersion: apps/v1, kind: Deployment, spec: {{selector: {{matchLabels: {{a: b}}}},
        template: {{metadata: {{labels: {{a: b}}}}, spec: {{containers: [{{name: a, image: app, {container}}}], {more}}}}}}}}}")
}

#[tokio::test]
async fn only_what_excludes_desired_is_cleared_and_only_by_force() {
    let text = json!({"type": "string"});
    let rule = json!({"rule": "has(self.disk) != has(self.bucket)", "message": "choose one"});
    let spec = json!({"type": "object", "x-kubernetes-validations": [rule], "properties": {"disk": text, "bucket": text, "note": text}});
    install_kind("Union", json!({"spec": spec})).await;
    let path = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/unions.test.example";
    let crd = Fixture::new().await.cluster.get_path(path).await.unwrap();
    let union =
        |spec: &str| format!("{{apiVersion: test.example/v1, kind: Union, spec: {{{spec}}}}}");
    let service = |spec: &str| format!("{{apiVersion: v1, kind: Service, spec: {{{spec}}}}}");
    let hpa = |spec: &str| {
        format!(
            "{{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, spec: {{scaleTargetRef: {{apiVersion: apps/v1, kind: Deployment, name: a}}, {spec}}}}}"
        )
    };
    let ingress = |port: &str| {
        format!(
            "{{apiVersion: networking.k8s.io/v1, kind: Ingress, spec: {{defaultBackend: {{service: {{name: a, port: {port}}}}}}}}}"
        )
    };
    let map = |data: &str| format!("{{apiVersion: v1, kind: ConfigMap, {data}}}");
    let cron = |pod: &str| {
        format!(
            "{{apiVersion: batch/v1, kind: CronJob, spec: {{schedule: '@daily', jobTemplate: {{spec: {{{pod}}}}}}}}}"
        )
    };
    let job_pod = |policy: &str| {
        format!(
            "template: {{spec: {{restartPolicy: {policy}, containers: [{{name: a, image: app}}]}}}}"
        )
    };
    let http = "ports: [{name: http, port: 80}]";
    let mount = "volumes: [{name: v, emptyDir: {}}]";
    // What we apply, what an editor makes of it, what we apply next, and what must come out.
    #[rustfmt::skip]
    let cases = [
        (service(http), service("ports: [{name: http, port: 8080}, {name: theirs, port: 9}]"), service(http),
            Some(service("ports: [{name: theirs, port: 9}, {name: http, port: 80}]"))),
        (service("ports: [{port: 80}]"), service("ports: [{port: 8080}]"), service("ports: [{port: 80}]"), None),
        (pods("", "ports: [{name: http, containerPort: 80}]"), pods("", "ports: [{name: http, containerPort: 81}]"),
            pods("", "ports: [{name: http, containerPort: 80}]"), None),
        (pods(mount, ""), pods(mount, "volumeMounts: [{name: v, mountPath: /v}], workingDir: /theirs"), pods("", ""),
            Some(pods("", "workingDir: /theirs"))),
        (pods("", ""), pods("", "resources: {limits: {cpu: 1, memory: 1Gi}}"), pods("", "resources: {requests: {cpu: 2}}"),
            Some(pods("", "resources: {requests: {cpu: 2}, limits: {memory: 1Gi}}"))),
        (pods("", ""), pods("hostPID: true", ""), pods("shareProcessNamespace: true", ""), None),
        (pods("", ""), pods("", "securityContext: {privileged: true}"), pods("", "securityContext: {allowPrivilegeEscalation: false}"), None),
        (pods("", ""), pods("securityContext: {seccompProfile: {type: Localhost, localhostProfile: a}}", ""),
            pods("securityContext: {seccompProfile: {type: RuntimeDefault}}", ""), None),
        (service(&format!("type: LoadBalancer, {http}")), service(&format!("type: LoadBalancer, {http}, loadBalancerSourceRanges: [192.0.2.0/24]")),
            service(http), None),
        (hpa("maxReplicas: 9"), hpa("maxReplicas: 9, minReplicas: 5"), hpa("maxReplicas: 3"), None),
        (ingress("{number: 80}"), ingress("{name: http}"), ingress("{number: 80}"), None),
        (map("data: {a: b}"), map("data: {c: d}, binaryData: {a: YQ==}"), map("data: {a: b}"), Some(map("data: {a: b, c: d}"))),
        (cron(&job_pod("Never")), cron(&format!("podFailurePolicy: {{rules: [{{action: Ignore, onPodConditions: [{{type: A, status: 'True'}}]}}]}}, {}", job_pod("Never"))),
            cron(&job_pod("OnFailure")), None),
        (union("disk: a"), union("bucket: b, note: theirs"), union("disk: a"), Some(union("disk: a, note: theirs"))),
    ];
    let mut wrong = Vec::new();
    for (first, edited, second, expected) in cases {
        let mut fixture = Fixture::new().await;
        let [first, edited, expected, second] =
            [&first, &edited, expected.as_ref().unwrap_or(&second), &second]
                .map(|text| fixture.manifest(text));
        fixture.apply(&first).await.unwrap();
        fixture.cluster.replace(&changed(edited, json!({"metadata": {"resourceVersion": fixture.get(&first).await["metadata"]["resourceVersion"]}})), "editor").await.unwrap();
        let uid = fixture.uid(&first).await;

        let forcing = fixture.applier.clone().crd(&crd).unwrap();
        fixture.restart_with(fixture.user.client(), Conflicts::Fail);
        let unforced = fixture.apply(&second).await;
        fixture.applier = forcing;
        let forced =
            fixture.apply_with(&second, |apply| apply.recreate(Recreate::new(Background))).await;
        let live = fixture.get(&second).await;
        let rest = becalm_eq::equivalent(&expected, &live).unwrap();
        let is_right = matches!(unforced, Err(Error::FieldManagerConflict { .. }))
            && matches!(&forced, Ok(Outcome::Updated(diff)) if diff.to_string().contains("(set by editor)"))
            && live["metadata"]["uid"] == uid
            && rest
                .changes()
                .iter()
                .all(|change| change.kind() == becalm_eq::ChangeKind::Reordered)
            && rest.doubts().is_empty()
            && (first != second || fixture.causes() == [US, "editor"]);
        if !is_right {
            wrong.push(format!(
                "{second}\n  {unforced:?}\n  {:?}\n  {rest}",
                forced.map(|it| it.to_string())
            ));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[tokio::test]
async fn a_default_that_is_cleared_is_not_put_down_to_us_and_room_is_never_made() {
    let fixture = Fixture::new().await;
    let web = deployment(&fixture.namespace, json!({}));
    fixture.apply(&web).await.unwrap();
    let outcome = fixture
        .apply(&changed(web, json!({"spec": {"strategy": {"type": "Recreate"}}})))
        .await
        .unwrap();
    assert!(
        outcome.to_string().contains("rollingUpdate") && !outcome.to_string().contains("set by"),
        "{outcome}"
    );

    let large = "x".repeat(700_000);
    fixture
        .put(&changed(fixture.config_map("1"), json!({"data": {"a": null, "theirs": large}})))
        .await;
    assert!(matches!(fixture.apply(&fixture.config_map(&large)).await, Err(Error::Invalid { .. })));
}

#[tokio::test]
async fn a_dual_stack_service_that_names_one_family_can_be_changed() {
    let fixture = Fixture::with_controllers().await;
    let service = fixture.manifest("{apiVersion: v1, kind: Service, spec: {ipFamilyPolicy: PreferDualStack, ipFamilies: [IPv4], ports: [{port: 1}]}}");
    fixture.apply(&service).await.unwrap();
    let labelled = changed(service, json!({"metadata": {"labels": {"a": "b"}}}));
    assert!(
        matches!(fixture.apply(&labelled).await.unwrap(), Outcome::Updated(diff) if diff.changes().len() == 1)
    );
    fixture.user.assert_no_writes(|| async { drop(fixture.apply(&labelled).await.unwrap()) }).await;
}

#[tokio::test]
async fn a_key_that_is_dropped_from_string_data_goes() {
    for was_applied_plainly in [false, true] {
        let fixture = Fixture::new().await;
        let both = fixture
            .manifest("{apiVersion: v1, kind: Secret, stringData: {user: shop, token: old}}");
        if was_applied_plainly {
            fixture.cluster.apply(&both, US).await.unwrap();
        } else {
            fixture.apply(&both).await.unwrap();
        }
        fixture.patch(&both, json!({"data": {"theirs": "YQ=="}})).await;
        let one = changed(both, json!({"stringData": {"token": null}}));
        assert!(fixture.apply(&one).await.unwrap().to_string().starts_with("updated: data.token"));
        assert_eq!(fixture.get(&one).await["data"], json!({"user": "c2hvcA==", "theirs": "YQ=="}));
        assert_eq!(fixture.causes().last().unwrap(), US);
    }
}

#[tokio::test]
async fn what_else_is_dropped_goes_or_the_result_says_why_it_stays() {
    let fixture = Fixture::new().await;
    let then = async |first: &str, second: &str, between: Option<(&str, Value)>| {
        let name = json!({"metadata": {"name": format!("n{}", fastrand::u32(..))}});
        let [first, second] =
            [first, second].map(|text| changed(fixture.manifest(text), name.clone()));
        fixture.apply(&first).await.unwrap();
        if let Some((manager, patch)) = between {
            match manager {
                US => fixture.cluster.patch(&first, &patch, manager).await.unwrap(),
                _ => fixture.cluster.apply(&changed(first.clone(), patch), manager).await.unwrap(),
            };
        }
        fixture.applied(&second, |apply| apply).await.unwrap()
    };
    let applied = then(&pods("serviceAccountName: admin", ""), &pods("", ""), None).await;
    assert_eq!(
        (
            &applied.object().data["spec"]["template"]["spec"]["serviceAccountName"],
            remaining(&applied)
        ),
        (&Value::Null, vec![])
    );

    let two = "{apiVersion: v1, kind: ConfigMap, data: {a: b, c: d}}";
    let one = "{apiVersion: v1, kind: ConfigMap, data: {a: b}}";
    let applied = then(two, one, Some(("peer", json!({})))).await;
    assert!(
        matches!(applied.remaining()[0].reason(), Reason::Shared { manager, .. } if manager == "peer")
    );
    let applied = then(one, one, Some((US, yaml("data: {old: x}")))).await;
    assert_eq!(applied.remaining()[0].reason(), &Reason::NotApplied);
    assert_eq!(
        remaining(&then(one, one, Some(("peer", yaml("data: {theirs: x}")))).await),
        [""; 0]
    );
}
