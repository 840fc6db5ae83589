//! becalm-testenv's proxy, and the role that its audit log derives.

use std::{
    process::Stdio,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use becalm_testenv::{Fault, Program, Proxy, locate};
use becalm_tests::{Cluster, eventually};
use futures::{FutureExt, StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::{Api, Client, api::WatchEvent};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::Command,
};

use crate::{Fixture, server, typed};

async fn proxied() -> (Fixture<'static>, Proxy, Cluster) {
    let fixture = Fixture::on(server().await).await;
    let proxy =
        fixture.server.proxy(&fixture.server.superuser(&fixture.namespace).await.unwrap()).await;
    let proxy = proxy.unwrap();
    let through = Cluster::new(proxy.client());
    (fixture, proxy, through)
}

fn code(error: &anyhow::Error) -> Option<u16> {
    match error.downcast_ref() {
        Some(kube::Error::Api(status)) => Some(status.code),
        _ => None,
    }
}

#[tokio::test]
async fn a_fault_strikes_before_or_after_the_commit_as_asked() {
    let (fixture, proxy, through) = proxied().await;
    let answers = Arc::new(Mutex::new(Vec::new()));
    let heard = answers.clone();
    proxy
        .on_answer(move |call, code| heard.lock().unwrap().extend(call.is_write().then_some(code)));
    let cases = [
        (Fault::status(403), Some(403), false),
        (Fault::status(500).after_commit(), Some(500), true),
        (Fault::reset(), None, false),
        (Fault::reset().after_commit(), None, true),
    ];
    for (number, (fault, answer, is_stored)) in cases.into_iter().enumerate() {
        let map = fixture.object("v1", "ConfigMap", &number.to_string());
        proxy.intercept_write(0, fault);
        assert_eq!(code(&through.create(&map, "us").await.unwrap_err()), answer, "{fault:?}");
        assert_eq!(fixture.cluster.get(&map).await.is_ok(), is_stored, "{fault:?}");
    }
    assert_eq!(*answers.lock().unwrap(), cases.map(|case| case.1));

    let delay = Duration::from_millis(200);
    let began = Instant::now();
    proxy.intercept_write(0, Fault::delay(delay));
    through.create(&fixture.object("v1", "ConfigMap", "late"), "us").await.unwrap();
    assert!(began.elapsed() >= delay);
}

#[tokio::test]
async fn a_held_request_goes_on_only_when_the_test_resumes_it() {
    let (fixture, proxy, through) = proxied().await;
    for (name, fault) in [("before", Fault::hold()), ("after", Fault::hold().after_commit())] {
        let map = fixture.object("v1", "ConfigMap", name);
        proxy.intercept_write(0, fault);
        let test = async {
            let held = proxy.held().await;
            assert_eq!(held.call().resource(), Some("configmaps"));
            assert_eq!(fixture.cluster.get(&map).await.is_ok(), name == "after");
            held.resume();
        };
        tokio::join!(through.create(&map, "us"), test).0.unwrap();
    }
    let dropped = fixture.object("v1", "ConfigMap", "dropped");
    proxy.intercept_write(0, Fault::hold());
    assert!(proxy.unless_held(through.create(&dropped, "us")).await.is_none());
    through.create(&dropped, "us").await.unwrap();
}

#[tokio::test]
async fn one_kinds_watches_are_held_back_and_then_delivered_in_order() {
    let (fixture, proxy, _) = proxied().await;
    let maps = Api::<ConfigMap>::namespaced(proxy.client(), &fixture.namespace);
    let secrets = Api::<Secret>::namespaced(proxy.client(), &fixture.namespace);
    let options = kube::api::WatchParams::default().disable_bookmarks();
    let mut maps = maps.watch(&options, "0").await.unwrap().boxed();
    let mut secrets = secrets.watch(&options, "0").await.unwrap().boxed();
    proxy.hold_watches("configmaps");
    for (kind, name) in [("ConfigMap", "a"), ("ConfigMap", "b"), ("Secret", "c")] {
        fixture.put(&fixture.object("v1", kind, name)).await;
    }
    assert!(matches!(secrets.try_next().await, Ok(Some(WatchEvent::Added(_)))));
    assert!(maps.next().now_or_never().is_none());

    proxy.release_watches();
    for name in ["a", "b"] {
        let Ok(Some(WatchEvent::Added(map))) = maps.try_next().await else { panic!("{name}") };
        assert_eq!(map.metadata.name.unwrap(), name);
    }
}

#[tokio::test]
async fn the_proxy_gives_no_more_than_its_users_rights_and_nothing_without_the_token() {
    let fixture = Fixture::on(server().await).await;
    let proxy = fixture.server.proxy(&fixture.server.user("nobody").await.unwrap()).await.unwrap();
    let answer = async |config| {
        let cluster = Cluster::new(Client::try_from(config).unwrap());
        code(&cluster.get_path("/api/v1/secrets").await.unwrap_err())
    };
    assert_eq!(answer(proxy.config()).await, Some(403));

    let mut ambitious = proxy.config();
    ambitious.auth_info.impersonate = Some("admin".into());
    ambitious.auth_info.impersonate_groups = Some(vec!["system:masters".into()]);
    assert_eq!(answer(ambitious).await, Some(403));

    for token in [None, Some("guessed".into())] {
        let mut stranger = proxy.config();
        stranger.auth_info.token = token;
        assert_eq!(answer(stranger).await, Some(401));
    }
}

#[tokio::test]
async fn kubectl_writes_and_watches_through_the_proxy_under_its_own_name() {
    let (fixture, proxy, _) = proxied().await;
    let cache = tempfile::tempdir().unwrap();
    let audit = fixture.server.audit();
    let kubectl = |arguments: &str| {
        let mut command = Command::new(locate(Program::Kubectl).unwrap());
        command.env("KUBECONFIG", proxy.kubeconfig()).env("KUBECACHEDIR", cache.path());
        command.args(["-n", &fixture.namespace]).args(arguments.split(' ')).kill_on_drop(true);
        command.stdout(Stdio::piped()).spawn().unwrap()
    };
    fixture.put(&fixture.object("v1", "ConfigMap", "a")).await;
    let mut watch = kubectl("get configmaps --watch -o name --request-timeout=60s");
    let mut lines = BufReader::new(watch.stdout.take().unwrap()).lines();
    assert_eq!(lines.next_line().await.unwrap().unwrap(), "configmap/a");
    assert!(kubectl("create configmap b").wait().await.unwrap().success());
    assert_eq!(lines.next_line().await.unwrap().unwrap(), "configmap/b");

    let writes = audit.requests().await.unwrap().user(&fixture.namespace).writes();
    assert_eq!(writes.object("configmaps", "b").len(), 1, "{writes}");
}

#[tokio::test]
async fn the_least_role_allows_what_was_sent_and_needs_each_of_its_verbs() {
    let fixture = Fixture::on(server().await).await;
    let web = fixture.workload("Deployment", "web");
    let map = fixture.object("v1", "ConfigMap", "a");
    let work = async |cluster: &Cluster| -> anyhow::Result<Value> {
        cluster.apply(&web, "us").await?;
        cluster.create(&map, "us").await?;
        let apps = format!("/apis/apps/v1/namespaces/{}/deployments", fixture.namespace);
        cluster.get_path(&format!("{apps}/web/status")).await?;
        cluster.get_path("/apis/events.k8s.io/v1/events?limit=1").await?;
        cluster.get_path("/openid/v1/jwks").await
    };
    let clean_up = async || {
        drop(fixture.cluster.delete(&web).await);
        drop(fixture.cluster.delete(&map).await);
    };
    let first = fixture.server.superuser(&fixture.namespace).await.unwrap();
    let audit = fixture.server.audit();
    work(&Cluster::new(first.client())).await.unwrap();
    let requests = audit.requests().await.unwrap().user(first.name());
    assert_eq!((requests.group("apps").len(), requests.group("").len()), (2, 1));
    let role = json!(requests.least_role(&fixture.namespace));
    let expected = json!([
        {"apiGroups": [""], "resources": ["configmaps"], "verbs": ["create"]},
        {"apiGroups": ["apps"], "resources": ["deployments"], "verbs": ["create", "patch"]},
        {"apiGroups": ["apps"], "resources": ["deployments/status"], "verbs": ["get"]},
        {"apiGroups": ["events.k8s.io"], "resources": ["events"], "verbs": ["list"]},
        {"nonResourceURLs": ["/openid/v1/jwks"], "verbs": ["get"]},
    ]);
    assert_eq!(role["rules"], expected);

    let name = format!("limited-{}", fixture.namespace);
    fixture
        .put(&json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRoleBinding",
        "metadata": {"name": name}, "subjects": [{"kind": "User", "name": name}],
        "roleRef": {"kind": "ClusterRole", "name": fixture.namespace}}))
        .await;
    let limited = Cluster::new(fixture.server.user(&name).await.unwrap().client());
    let until_it_gives = async |role: &Value, expected: Option<u16>| {
        fixture.put(role).await;
        let probe = async || {
            clean_up().await;
            let answer = work(&limited).await.err().and_then(|error| code(&error));
            Ok((answer == expected).then_some(()))
        };
        eventually(&format!("{role} gives {expected:?}"), probe).await.unwrap();
    };
    for (rule, verb) in [(0, 0), (1, 0), (1, 1), (2, 0), (3, 0), (4, 0)] {
        until_it_gives(&role, None).await;
        let mut narrower: Value = typed(role.clone());
        narrower["rules"][rule]["verbs"][verb] = json!("other");
        until_it_gives(&narrower, Some(403)).await;
    }
}
