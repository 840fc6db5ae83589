//! What is not reported, and what cannot be seen.

use becalm_testenv::Fault;
use becalm_tests::database::ExampleDatabase;

use super::*;

#[tokio::test]
async fn a_cluster_at_work_is_calm_in_its_watches_and_in_its_log_and_is_only_read() {
    let server =
        TestServer::builder().with_controllers().with_fake_kubelet().start().await.unwrap();
    let mut example = ExampleDatabase::install(&server).await.unwrap();
    let fixture = Fixture::on(&server).await;
    let user = server.superuser("on-call").await.unwrap();
    let audit = server.audit();
    let watcher = Watcher::start(user.kubeconfig(), "-A").await;
    example.restart().await;

    let database = async {
        example.create("db", json!({"main": {"replicas": 3}, "spare": {}})).await.unwrap();
        let images = (2..7).map(|number| json!({"image": format!("database:{number}")}));
        for edit in [json!({"ui": true}), json!({"storage": "2Gi"})].into_iter().chain(images) {
            example.set("db", edit).await.unwrap();
            example.ready("db").await.unwrap();
        }
    };
    let rollouts = async |kind: &str| {
        let mut workload = fixture.workload(kind, &kind.to_lowercase());
        workload["spec"]["replicas"] = json!(8);
        for number in 0..4 {
            workload["spec"]["template"]["spec"]["containers"][0]["image"] =
                json!(format!("app:{number}"));
            fixture.put(&workload).await;
            let is_rolled_out = |it: &Value| becalm_conditions::readiness(it).is_ready();
            fixture
                .until(&workload, |it| {
                    is_rolled_out(&changed(
                        it.clone(),
                        json!({"apiVersion": "apps/v1", "kind": kind}),
                    ))
                })
                .await;
        }
    };
    let job = async {
        let job = changed(
            fixture.job("job", "app:1"),
            json!({"spec": {"completions": 30, "parallelism": 3}}),
        );
        fixture.until(&fixture.put(&job).await, |it| it["status"]["succeeded"] == 30).await;
    };
    let lease = fixture.put(&fixture.object("coordination.k8s.io/v1", "Lease", "lead")).await;
    let renewals = turns(40, async |n| {
        fixture
            .patch(
                &lease,
                json!({"spec": {"renewTime": format!("2026-01-01T00:00:{n:02}.000000Z")}}),
            )
            .await;
    });
    tokio::join!(database, rollouts("Deployment"), rollouts("StatefulSet"), job, renewals);

    let (status, report, told) = watcher.interrupt().await;
    assert_eq!((status, &*report, told.lines().count()), (0, "No fights.\n", 1), "{told}");
    let requests = audit.requests().await.unwrap().user(user.name());
    assert!(requests.iter().all(|it| ["get", "list", "watch"].contains(&it.verb())), "{requests}");
    assert!(requests.verb("watch").len() > 40, "{requests}");

    let log = server.kubeconfig().with_file_name("audit.log");
    let output = becalm(["--audit-log"]).arg(log).output().await.unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout), "No fights.\n");
}

#[tokio::test]
async fn what_cannot_be_watched_is_named_once_and_a_broken_watch_resumes() {
    let fixture = Fixture::on(crate::server().await).await;
    let user = fixture.server.superuser(&format!("on-call-{}", fixture.namespace)).await.unwrap();
    let proxy = fixture.server.proxy(&user).await.unwrap();
    let mut has_failed = false;
    proxy.intercept(move |call| match call.resource() {
        Some("secrets" | "pods") => Some(Fault::status(403)),
        Some("configmaps") => (!std::mem::replace(&mut has_failed, true)).then(Fault::reset),
        _ => (call.path() == "/apis/batch/v1").then(|| Fault::status(503)),
    });
    let map = fixture.put(&labelled(fixture.object("v1", "ConfigMap", "counted"))).await;
    let audit = fixture.server.audit();
    let watcher =
        Watcher::start(proxy.kubeconfig(), &format!("--json -n {}", fixture.namespace)).await;
    let lists = async || {
        let lists = audit.requests().await?.user(user.name()).resource("configmaps").verb("watch");
        Ok((!lists.is_empty()).then_some(()))
    };
    becalm_tests::eventually("the watch is open", lists).await.unwrap();
    turns(45, async |n| drop(fixture.patch(&map, json!({"data": {"n": n.to_string()}})).await))
        .await;

    let (status, json, told) = watcher.interrupt().await;
    assert_eq!((status, by_name(&json)), (1, json!({"counted": "counter: only data.n (editor)"})));
    for warning in
        ["pods, secrets: the server answers 403 Forbidden", "batch/v1: the server answers 503"]
    {
        assert_eq!(told.matches(warning).count(), 1, "{told}");
    }
}

#[tokio::test]
async fn it_exits_with_2_and_the_cause_if_it_cannot_look() {
    let server = crate::server().await;
    let nobody = server.user("on-call-without-rights").await.unwrap();
    let gone = server.proxy(&nobody).await.unwrap();
    gone.intercept(|_| Some(Fault::reset()));
    let admin = server.kubeconfig();
    for (kubeconfig, options, expected) in [
        (admin, "cm --for 1ms", Ok("Watching 1 kinds in default")),
        (admin, "nodes -n shop --for 1ms", Ok("Watching 1 kinds")),
        (admin, "cm,gizmos", Err("no kind \"gizmos\"")),
        (admin, "-n a/b", Err("not the name of a namespace")),
        (admin, "--context other", Err("other")),
        (admin, "--for 60", Err("with its unit")),
        (nobody.kubeconfig(), "cm", Err("403 Forbidden")),
        (gone.kubeconfig(), "-A", Err("cannot ask the server")),
        (Path::new("/nonexistent"), "-A", Err("cannot find a cluster")),
    ] {
        let output =
            becalm(options.split(' ')).env("KUBECONFIG", kubeconfig).output().await.unwrap();
        let (Ok(words) | Err(words)) = expected;
        let told = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(if expected.is_ok() { 0 } else { 2 }), "{told}");
        assert!(told.contains(words), "{options}: {told}");
    }
}
