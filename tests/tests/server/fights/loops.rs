use futures::future::join_all;

use super::*;

/// What a loop does at each turn.
enum Write {
    Patch(&'static str, Value),
    Apply(&'static str, Value),
    Status(&'static str, Value),
    Recreate,
}
use Write::*;

struct Loop {
    object: Value,
    write: fn(u32) -> Write,
    expected: &'static str,
}

fn either<T>(turn: u32, even: T, odd: T) -> T {
    if turn.is_multiple_of(2) { even } else { odd }
}

fn time(turn: u32) -> String {
    format!("2026-01-01T00:00:{turn:02}Z")
}

fn of_built_in_kinds(fixture: &Fixture<'_>) -> Vec<Loop> {
    let deployment =
        |name| changed(fixture.workload("Deployment", name), json!({"spec": {"replicas": 0}}));
    let map = |name| labelled(fixture.object("v1", "ConfigMap", name));
    vec![
        Loop {
            object: deployment("set"),
            write: |n| {
                Patch(either(n, "go", "argocd"), json!({"spec": {"minReadySeconds": 1 + n % 2}}))
            },
            expected: "two-writers: spec.minReadySeconds: 1 (go) <-> 2 (argocd)",
        },
        Loop {
            object: map("removed"),
            write: |n| {
                Patch(
                    either(n, "adder", "remover"),
                    json!({"metadata": {"labels": {"a.b/c": either(n, Some("1"), None)}}}),
                )
            },
            expected: r#"two-writers: metadata.labels["a.b/c"]: "1" (adder) <-> removed (it is not known by whom)"#,
        },
        Loop {
            object: deployment("defaulted"),
            write: |n| {
                Apply("helm", json!({"spec": {"revisionHistoryLimit": either(n, Some(3), None)}}))
            },
            expected: "default-or-webhook: spec.revisionHistoryLimit: 3 (helm) <-> 10 (the default)",
        },
        Loop {
            object: labelled(fixture.object("v1", "ServiceAccount", "stamped")),
            write: |_| Apply("go", json!({})),
            expected: "default-or-webhook: metadata.annotations.stamp changes at each write, by a webhook or a default (writer unknown; managed by go, setup)",
        },
        Loop {
            object: changed(
                fixture.object("networking.k8s.io/v1", "NetworkPolicy", "emptied"),
                json!({"spec": {"podSelector": {}}}),
            ),
            write: |_| Patch("go", json!({"spec": {"ingress": []}})),
            expected: "default-or-webhook: only metadata.generation, since the server undoes the rest (writer unknown; managed by setup)",
        },
        Loop {
            object: map("counted"),
            write: |n| Patch("py", json!({"data": {"passes": n.to_string()}})),
            expected: "counter: only data.passes (py)",
        },
        Loop {
            object: labelled(fixture.object("rbac.authorization.k8s.io/v1", "Role", "shuffled")),
            write: |n| {
                Patch(
                    "go",
                    json!({"rules": [{"apiGroups": [""], "resources": ["pods"], "verbs": either(n, ["get", "list"], ["list", "get"])}]}),
                )
            },
            expected: "order: only the order of rules[0].verbs (go)",
        },
        Loop {
            object: deployment("reordered"),
            write: |n| {
                let env = either(n, ["A", "B"], ["B", "A"]).map(|name| json!({"name": name}));
                let containers = json!([{"name": "app", "image": "app:1", "env": env}]);
                Patch("setup", json!({"spec": {"template": {"spec": {"containers": containers}}}}))
            },
            expected: "order: only the order of spec.template.spec.containers[name=app].env (writer unknown; managed by setup)",
        },
        Loop {
            object: labelled(fixture.object("v1", "Secret", "generated")),
            write: |n| {
                Patch(
                    "go",
                    json!({"stringData": {"password": format!("hunter{}", "x".repeat(n as usize))}}),
                )
            },
            expected: "new-values: a new value each time in data.password (go)",
        },
        Loop {
            object: labelled(fixture.object("v1", "Secret", "rotated")),
            write: |n| {
                Patch(
                    either(n, "go", "py"),
                    json!({"stringData": {"password": format!("hunter{}", n % 2)}}),
                )
            },
            expected: "two-writers: data.password: <redacted> (go) <-> <redacted> (py)",
        },
        Loop {
            object: map("remade"),
            write: |_| Recreate,
            expected: "recreated: deleted and made again (setup); it is not known who deletes it",
        },
    ]
}

fn of_a_custom_kind(fixture: &Fixture<'_>) -> Vec<Loop> {
    let widget = |name| {
        changed(fixture.object("test.example/v1", "Brawler", name), json!({"spec": {"kept": 1}}))
    };
    vec![
        Loop {
            object: widget("custom-set"),
            write: |n| Apply(either(n, "go", "py"), json!({"spec": {"size": either(n, "S", "L")}})),
            expected: r#"two-writers: spec.size: "L" (py) <-> "S" (go)"#,
        },
        Loop {
            object: widget("custom-removed"),
            write: |n| {
                Patch(
                    either(n, "go", "py"),
                    json!({"spec": {"items": either(n, json!([{"name": "a"}, {"name": "b"}]), json!([{"name": "a"}]))}}),
                )
            },
            expected: r#"two-writers: spec.items[name=b]: {"name":"b"} (go) <-> removed (py)"#,
        },
        Loop {
            object: widget("custom-defaulted"),
            write: |n| Apply("go", json!({"spec": {"mode": either(n, Some("fast"), None)}})),
            expected: r#"default-or-webhook: spec.mode: "fast" (go) <-> "safe" (a default or a webhook)"#,
        },
        Loop {
            object: widget("custom-timed"),
            write: |n| {
                Status(
                    "py",
                    json!({"conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": time(n)}]}),
                )
            },
            expected: "time: only status.conditions[type=Ready].lastTransitionTime (py)",
        },
        Loop {
            object: widget("custom-counted"),
            write: |n| Status("py", json!({"attempts": n, "at": time(n)})),
            expected: "counter: only status.at, status.attempts (py)",
        },
        Loop {
            object: widget("custom-shuffled"),
            write: |n| Status("py", json!({"zones": either(n, ["a", "b"], ["b", "a"])})),
            expected: "order: only the order of status.zones (py)",
        },
        Loop {
            object: widget("custom-flapping"),
            write: |n| Status("py", json!({"phase": either(n, "Ready", "Syncing"), "at": time(n)})),
            expected: r#"flapping: status.phase: "Ready" (py) <-> "Syncing" (py)"#,
        },
        Loop {
            object: widget("custom-remade"),
            write: |_| Recreate,
            expected: "recreated: deleted and made again (setup); it is not known who deletes it",
        },
    ]
}

async fn play(fixture: &Fixture<'_>, Loop { object, write, .. }: &Loop) {
    let name = object["metadata"]["name"].as_str().unwrap();
    let status = changed(object.clone(), json!({"metadata": {"name": format!("{name}/status")}}));
    let turn = async |number| {
        let written = match write(number) {
            Patch(manager, patch) => fixture.cluster.patch(object, &patch, manager).await,
            Apply(manager, patch) => {
                fixture.cluster.apply(&changed(object.clone(), patch), manager).await
            }
            Status(manager, patch) => {
                fixture.cluster.patch(&status, &json!({"status": patch}), manager).await
            }
            Recreate => fixture
                .cluster
                .delete(object)
                .await
                .and(fixture.cluster.create(object, "setup").await),
        };
        written.unwrap();
    };
    turns(45, turn).await;
}

#[tokio::test]
async fn each_kind_of_loop_is_named_rightly() {
    let fixture = Fixture::with_controllers().await;
    let any = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let spec = changed(
        any.clone(),
        json!({"properties": {"mode": {"type": "string", "default": "safe"}}}),
    );
    crate::install_kind_on(fixture.server, "Brawler", json!({"spec": spec, "status": any})).await;
    crate::webhook::serve_in(&fixture.cluster, &fixture.namespace, &["serviceaccounts"], |request| {
        Ok(json!([{"op": "add", "path": "/metadata/annotations", "value": {"stamp": request["uid"]}}]))
    })
    .await;
    let loops: Vec<Loop> =
        [of_built_in_kinds(&fixture), of_a_custom_kind(&fixture)].into_iter().flatten().collect();
    for staged in &loops {
        fixture.put(&staged.object).await;
    }
    let kubeconfig = fixture.server.kubeconfig();
    let namespace = &fixture.namespace;
    let all = Watcher::start(kubeconfig, &format!("--json -n {namespace}")).await;
    let some = Watcher::start(kubeconfig, &format!("deploy,Secret -n {namespace}")).await;
    join_all(loops.iter().map(|staged| play(&fixture, staged))).await;

    let (status, json, _) = all.interrupt().await;
    let found = by_name(&json);
    let expected =
        |it: &Loop| (it.object["metadata"]["name"].as_str().unwrap().to_owned(), it.expected);
    assert!(found == loops.iter().map(expected).collect::<Value>(), "{found:#}");
    assert_eq!(status, 1);

    let (_, table, _) = some.interrupt().await;
    let line = table.lines().find(|it| it.starts_with(&format!("deployments {namespace}/set ")));
    assert!(
        line.unwrap().ends_with("/min  spec.minReadySeconds: 1 (go) <-> 2 (argocd)"),
        "{table}"
    );
    assert_eq!(table.lines().count(), 10, "{table}");
}
