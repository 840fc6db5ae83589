//! `--audit-log`, on what a real server has logged.

use std::{fs, io::Write};

use flate2::{Compression, write::GzEncoder};

use super::*;

async fn run(options: &[&str], log: &Path) -> (i32, String, String) {
    let mut command = becalm(options);
    command.args(["--json", "--audit-log", "-"]).stdin(fs::File::open(log).unwrap());
    let Output { status, stdout, stderr } =
        command.spawn().unwrap().wait_with_output().await.unwrap();
    let [stdout, stderr] = [stdout, stderr].map(|it| String::from_utf8(it).unwrap());
    (status.code().unwrap(), stdout, stderr)
}

async fn stage(fixture: &Fixture<'_>) {
    let map = |name| fixture.object("v1", "ConfigMap", name);
    let updated = fixture.put(&map("updated")).await;
    let stale = fixture.put(&map("stale")).await;
    fixture.patch(&stale, json!({"data": {"a": "1"}})).await;
    let removed = fixture.put(&map("removed")).await;
    let invalid = changed(
        fixture.object("v1", "Secret", "invalid"),
        json!({"metadata": {"labels": {"a": "hunter 2"}}}),
    );
    for number in 0..30 {
        let label = (number % 2 == 0).then_some("1");
        let patch = json!({"metadata": {"labels": {"a": label}}});
        fixture
            .cluster
            .patch(&removed, &patch, label.map_or("remover", |_| "adder"))
            .await
            .unwrap();
        fixture.cluster.replace(&updated, "go").await.unwrap();
        fixture.put(&map("applied")).await;
        fixture.cluster.replace(&stale, "go").await.unwrap_err();
        fixture.cluster.create(&invalid, "go").await.unwrap_err();
        fixture.cluster.delete(&fixture.put(&map("remade")).await).await.unwrap();
    }
}

#[tokio::test]
async fn the_log_shows_what_its_level_allows_whether_plain_gzipped_or_cut_short() {
    let folder = tempfile::tempdir().unwrap();
    let policy = folder.path().join("policy.json");
    let copy = folder.path().join("copy");
    let rules =
        json!([{"level": "RequestResponse", "namespaces": ["whole"]}, {"level": "Metadata"}]);
    fs::write(
        &policy,
        json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": rules}).to_string(),
    )
    .unwrap();
    let options =
        TestServer::builder().api_server_flag(format!("--audit-policy-file={}", policy.display()));
    let server = options.start().await.unwrap();
    for name in ["brief", "whole"] {
        let fixture = Fixture::in_namespace(&server, name).await;
        fixture
            .put(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}))
            .await;
        stage(&fixture).await;
    }
    // A request is logged after its answer, so this one shows that the staged ones are.
    let audit = server.audit();
    server.namespace().await.unwrap();
    assert!(!audit.requests().await.unwrap().is_empty());
    let log = server.kubeconfig().with_file_name("audit.log");

    let unseen = "writes in a row (admin); only the level RequestResponse shows what they change";
    let brief = json!({
        "applied": format!("repeated-writes: 29 {unseen}"),
        "invalid": "refusals: 30 refusals (admin): create gets 422",
        "remade": "recreated: deleted (admin) and made again (admin)",
        "removed": format!("repeated-writes: 30 {unseen}"),
        "stale": "conflicts: 30 conflicts (admin)",
        "updated": "no-change: 29 writes that change nothing (admin)",
    });
    let whole = json!({
        "applied": "no-change: 29 writes that change nothing (admin)",
        "removed": r#"two-writers: metadata.labels.a: "1" (adder) <-> removed (remover); sent by admin"#,
        "updated": "no-change: 30 writes that change nothing (admin)",
    });
    for (namespace, expected) in
        [("brief", brief.clone()), ("whole", changed(brief.clone(), whole))]
    {
        let (status, json, _) = run(&["-n", namespace], &log).await;
        assert!(status == 1 && by_name(&json) == expected && !json.contains("hunter"), "{json}");
    }

    let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
    gzip.write_all(&fs::read(&log).unwrap()).unwrap();
    let gzip = gzip.finish().unwrap();
    fs::write(&copy, &gzip).unwrap();
    assert_eq!(by_name(&run(&["-n", "brief"], &copy).await.1), brief);
    assert_eq!(run(&["namespaces"], &copy).await.0, 0);
    assert_eq!(run(&["gizmos"], &copy).await.0, 2);
    fs::write(&copy, &gzip[..gzip.len() - 100]).unwrap();
    let (status, _, told) = run(&["-n", "brief"], &copy).await;
    assert!(status == 1 && told.contains("warning: cannot read"), "{told}");
    assert_eq!(run(&["namespaces"], &copy).await.0, 2);
}
