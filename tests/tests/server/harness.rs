//! becalm-testenv.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    os::unix::{fs::PermissionsExt, process::CommandExt},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    time::{Duration, SystemTime},
};

use becalm_testenv::{Error, Program, TestServer, locate};
use becalm_tests::{Cluster, eventually};
use futures::StreamExt;
use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use kube::Api;
use serde_json::json;

use crate::{log_of, panic_message, server, typed, yaml};

/// The command lines of the processes that mention a folder.
fn processes_in(folder: &Path) -> Vec<String> {
    let command_line = |entry: fs::DirEntry| fs::read_to_string(entry.path().join("cmdline")).ok();
    let processes = fs::read_dir("/proc").unwrap().flatten().filter_map(command_line);
    processes.filter(|line| line.contains(folder.to_str().unwrap())).collect()
}

fn hold_server(arguments: &[&str]) -> (Child, PathBuf) {
    let mut child = Command::new(env!("CARGO_BIN_EXE_hold-server"))
        .args(arguments)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .process_group(0)
        .spawn()
        .unwrap();
    let kubeconfig = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    (child, Path::new(&kubeconfig).parent().unwrap().into())
}

#[tokio::test]
async fn a_killed_test_leaves_nothing_behind() {
    for ending in ["return", "panic", "kill", "kill the group"] {
        let (mut child, folder) = hold_server(&[]);
        let running = processes_in(&folder).concat();
        assert!(running.contains("etcd") && running.contains("kube-apiserver"), "{running}");
        match ending {
            "kill" => child.kill().unwrap(),
            "kill the group" => {
                let script = format!("kill -9 -{}", child.id());
                assert!(Command::new("sh").args(["-c", &script]).status().unwrap().success());
            }
            order => writeln!(child.stdin.as_mut().unwrap(), "{order}").unwrap(),
        }
        assert_eq!(child.wait().unwrap().success(), ending == "return");
        let is_gone =
            async || Ok((!folder.exists() && processes_in(&folder).is_empty()).then_some(()));
        eventually(&format!("nothing is left after {ending}"), is_gone).await.unwrap();
    }
}

/// The local addresses, as the kernel prints them, on which processes that mention `text` listen.
fn listeners(folder: &Path, text: &str) -> Vec<String> {
    let mentions = |process: &fs::DirEntry| {
        let line = fs::read_to_string(process.path().join("cmdline")).unwrap_or_default();
        line.contains(folder.to_str().unwrap()) && line.contains(text)
    };
    let open: Vec<_> = (fs::read_dir("/proc").unwrap().flatten().filter(mentions))
        .flat_map(|process| fs::read_dir(process.path().join("fd")).unwrap().flatten())
        .filter_map(|file| fs::read_link(file.path()).ok())
        .collect();
    let tables = ["tcp", "tcp6"]
        .map(|table| fs::read_to_string(format!("/proc/net/{table}")).unwrap_or_default());
    let rows = tables
        .iter()
        .flat_map(|table| table.lines())
        .map(|row| row.split_whitespace().collect::<Vec<_>>());
    rows.filter(|row| row[3] == "0A" && open.contains(&format!("socket:[{}]", row[9]).into()))
        .map(|row| row[1].to_owned())
        .collect()
}

#[tokio::test]
async fn the_controllers_listen_on_nothing_and_die_with_the_test() {
    let (mut child, folder) = hold_server(&["everything"]);
    let running = processes_in(&folder).concat();
    assert!(running.contains("kube-controller-manager") && running.contains("kube-scheduler"));
    assert_eq!(listeners(&folder, "--kubeconfig"), [""; 0]);
    let all = listeners(&folder, "");
    assert!(
        !all.is_empty() && all.iter().all(|address| address.starts_with("0100007F:")),
        "{all:?}"
    );

    child.kill().unwrap();
    child.wait().unwrap();
    let is_gone = async || Ok((!folder.exists() && processes_in(&folder).is_empty()).then_some(()));
    eventually("nothing is left", is_gone).await.unwrap();
}

#[tokio::test]
async fn the_oldest_version_starts_without_noise_and_gets_a_scheduler_of_its_own_version() {
    let log = log_of(async {
        let old = TestServer::builder().binaries("/").kubernetes("1.30").start().await.unwrap();
        assert_eq!((old.version(), old.minor_version()), ("v1.30.3", 30));
        let folder = old.kubeconfig().parent().unwrap();
        let program = processes_in(folder).concat();
        let program = program.split('\0').find(|word| word.ends_with("/kube-apiserver")).unwrap();

        let supplied = tempfile::tempdir().unwrap();
        std::os::unix::fs::symlink(program, supplied.path().join("kube-apiserver")).unwrap();
        let options = TestServer::builder().binaries(supplied.path()).kubernetes("1.34");
        let mixed = options.with_scheduler().start().await.unwrap();
        let running = processes_in(mixed.kubeconfig().parent().unwrap());
        let scheduler = running.iter().find(|line| line.contains("/kube-scheduler")).unwrap();
        assert!(scheduler.contains("1.30.3"), "{scheduler}");
    });
    let log = log.await;
    assert!(!log.contains("ERROR") && !log.contains("WARN"), "{log}");
}

#[tokio::test]
async fn supplied_binaries_that_make_no_control_plane_are_named() {
    let supplied = tempfile::tempdir().unwrap();
    let refusal = async |folder: &Path| {
        let error =
            TestServer::builder().binaries(folder).with_scheduler().start().await.unwrap_err();
        assert!(matches!(error, Error::Supplied { .. }), "{error}");
        error.to_string()
    };
    assert!(refusal(&supplied.path().join("typo")).await.ends_with("there is no such folder"));

    // A server that calls itself newer than any that can be installed.
    let real = locate(Program::ApiServer).unwrap();
    let script = |name: &str, version: &str| {
        let path = supplied.path().join(name);
        let text = format!(
            "#!/bin/sh\n[ $1 = --version ] && exec echo Kubernetes {version}\nexec {} \"$@\"\n",
            real.display()
        );
        fs::write(&path, text).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
    };
    script("kube-apiserver", "v1.99.0");
    let message = refusal(supplied.path()).await;
    assert!(
        message.contains("has no kube-scheduler") && message.ends_with("Kubernetes 1.99"),
        "{message}"
    );
    script("kube-scheduler", "v1.34.3");
    let message = refusal(supplied.path()).await;
    assert!(
        message.ends_with("its kube-scheduler is 1.34, but kube-apiserver is 1.99"),
        "{message}"
    );
}

#[tokio::test]
async fn a_start_that_fails_halfway_cleans_up() {
    let binaries = tempfile::tempdir().unwrap();
    let fake = binaries.path().join("kube-apiserver");
    fs::write(&fake, "#!/bin/sh\nsleep 0.5\necho \"$3\"\necho 'out of pigeons' >&2\nexit 3\n")
        .unwrap();
    fs::set_permissions(&fake, fs::Permissions::from_mode(0o755)).unwrap();

    let error = TestServer::builder().binaries(binaries.path()).start().await.unwrap_err();
    let Error::Start { program: "kube-apiserver", log, .. } = &error else { panic!("{error}") };
    assert!(error.to_string().contains("out of pigeons"), "{error}");
    let folder = Path::new(log.lines().next().unwrap().strip_prefix("--cert-dir=").unwrap());
    assert!(!folder.exists());
    assert_eq!(processes_in(folder), [""; 0]);
}

#[tokio::test]
async fn missing_binaries_come_with_advice() {
    let empty = tempfile::tempdir().unwrap();
    let error =
        TestServer::builder().binaries(empty.path()).kubernetes("1.2").start().await.unwrap_err();
    assert!(error.to_string().contains("KUBEBUILDER_ASSETS"), "{error}");
}

#[tokio::test]
async fn dropping_stops_it_despite_an_open_watch() {
    let server = TestServer::start().await.unwrap();
    let folder = server.kubeconfig().parent().unwrap().to_owned();
    let mut watch = Api::<Namespace>::all(server.client())
        .watch(&Default::default(), "0")
        .await
        .unwrap()
        .boxed();
    watch.next().await.unwrap().unwrap();

    // A graceful stop would wait a minute for the watch.
    let stopping = tokio::task::spawn_blocking(|| drop(server));
    tokio::time::timeout(Duration::from_secs(20), stopping).await.unwrap().unwrap();
    assert!(!folder.exists());
    assert_eq!(processes_in(&folder), [""; 0]);
}

#[tokio::test]
async fn a_test_gets_a_namespace_of_its_own() {
    let server = server().await;
    let first = server.namespace().await.unwrap();
    Api::<Namespace>::all(server.client()).delete(&first, &Default::default()).await.unwrap();
    let second = server.namespace().await.unwrap();

    let map = typed(json!({"metadata": {"name": "a"}}));
    let params = Default::default();
    Api::<ConfigMap>::namespaced(server.client(), &second).create(&params, &map).await.unwrap();
    assert_ne!(first, second);
}

#[tokio::test]
async fn an_installed_crd_is_usable_at_once() {
    let server = server().await;
    for number in 0..5 {
        let crd = yaml(&format!(
            "metadata: {{name: drills{number}.harness.example}}
spec:
  group: harness.example
  scope: Cluster
  names: {{plural: drills{number}, kind: Drill{number}}}
  versions: [{{name: v1, served: true, storage: true, schema: {{openAPIV3Schema: {{type: object}}}}}}]"
        ));
        server.install_crd(&typed(crd)).await.unwrap();
        let drill = json!({"apiVersion": "harness.example/v1", "kind": format!("Drill{number}"), "metadata": {"name": "a"}});
        Cluster::new(server.client()).apply(&drill, "test").await.unwrap();
    }
}

#[tokio::test]
async fn a_named_user_has_only_the_rights_bound_to_it() {
    let server = server().await;
    let namespace = server.namespace().await.unwrap();
    let user = server.user("reader").await.unwrap();
    let maps = Api::<ConfigMap>::namespaced(user.client(), &namespace);
    let refusal = maps.get("a").await.unwrap_err();
    assert!(matches!(refusal, kube::Error::Api(status) if status.is_forbidden()));

    let head = format!(
        "apiVersion: rbac.authorization.k8s.io/v1\nmetadata: {{name: r, namespace: {namespace}}}"
    );
    for rest in [
        "kind: Role\nrules: [{apiGroups: [''], resources: [configmaps], verbs: [get]}]",
        "kind: RoleBinding\nroleRef: {kind: Role, name: r}\nsubjects: [{kind: User, name: reader}]",
    ] {
        Cluster::new(server.client())
            .apply(&yaml(&format!("{head}\n{rest}")), "test")
            .await
            .unwrap();
    }
    eventually("the role counts", async || Ok(maps.get_opt("a").await.ok())).await.unwrap();
}

#[tokio::test]
async fn the_audit_log_tells_users_verbs_objects_and_dry_runs_apart() {
    let server = server().await;
    let namespace = server.namespace().await.unwrap();
    let user = server.superuser("audited").await.unwrap();
    let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a", "namespace": namespace}});
    let cluster = Cluster::new(user.client());
    cluster.apply(&map, "before-the-mark").await.unwrap();

    let audit = server.audit();
    cluster.dry_run_apply(&map, "test").await.unwrap();
    cluster.get(&map).await.unwrap();
    cluster.delete(&map).await.unwrap();
    Cluster::new(server.client()).apply(&map, "test").await.unwrap();

    let all = audit.requests().await.unwrap().namespace(&namespace).object("configmaps", "a");
    let ours = all.user("audited");
    assert_eq!(
        ours.iter().map(|request| request.verb()).collect::<Vec<_>>(),
        ["patch", "get", "delete"]
    );
    assert_eq!((ours.dry_runs().len(), ours.writes().len(), all.writes().len()), (1, 1, 2));
    assert_eq!(all.user("admin").iter().next().unwrap().code(), Some(201));
}

#[tokio::test]
async fn no_writes_catches_a_loop_that_needs_a_new_second() {
    let server = server().await;
    let namespace = server.namespace().await.unwrap();
    let user = server.superuser("stamper").await.unwrap();
    let cluster = Cluster::new(user.client());
    let reconcile = || async {
        let second = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs().to_string();
        let metadata = json!({"name": "stamp", "namespace": namespace});
        let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"at": second}});
        if !cluster.get(&map).await.is_ok_and(|live| live["data"] == map["data"]) {
            cluster.apply(&map, "test").await.unwrap();
        }
    };
    reconcile().await;
    let message = panic_message(user.assert_no_writes(reconcile)).await;
    assert!(message.contains("stamper patch") && message.contains("configmaps/stamp"), "{message}");
}

#[tokio::test]
async fn an_event_series_counts_as_its_length() {
    let server = server().await;
    let namespace = server.namespace().await.unwrap();
    for (name, series) in
        [("a", "null"), ("b", "{count: 3, lastObservedTime: '2030-01-01T00:00:09.000000Z'}")]
    {
        let event = yaml(&format!(
            "{{apiVersion: events.k8s.io/v1, kind: Event, metadata: {{name: {name}, namespace: {namespace}}},
              eventTime: '2030-01-01T00:00:00.000000Z', type: Normal, reason: Echo, action: Shout, series: {series},
              reportingController: test, reportingInstance: test, regarding: {{kind: Pod, name: p, namespace: {namespace}}}}}"
        ));
        Cluster::new(server.client()).apply(&event, "test").await.unwrap();
    }
    server.assert_events_repeat_at_most(&namespace, 4).await;
    let message = panic_message(server.assert_events_repeat_at_most(&namespace, 3)).await;
    assert!(message.contains("Pod/p Echo"), "{message}");
}
