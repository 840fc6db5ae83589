//! Every test that needs an API server. They are one binary, so that they can share one.

mod affinity;
mod apply;
mod chaos;
mod conditions;
mod controllers;
mod database;
mod equality;
mod fights;
mod harness;
mod odd_names;
mod operator;
mod program;
mod proxy;
mod readiness;
mod reconcilers;
mod retry;
mod stand_in;
mod status;
mod webhook;

use std::{
    io::Write,
    process::{Command, Stdio},
};

use becalm_testenv::TestServer;
use becalm_tests::{
    fixture::{Fixture, cluster, server},
    manifests::{changed, typed, yaml},
};
use serde_json::Value;

/// The message of the panic that a future must end in.
async fn panic_message(future: impl Future<Output = ()>) -> String {
    let outcome = futures::FutureExt::catch_unwind(std::panic::AssertUnwindSafe(future)).await;
    *outcome.expect_err("it should have panicked").downcast().unwrap()
}

/// Runs a program on this input. Gives what it printed as JSON, or with exit status 1 its error.
fn pipe(program: &str, arguments: &[&str], input: &str) -> Result<Value, String> {
    let mut command = Command::new(program);
    command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    match output.status.code() {
        Some(0) => Ok(serde_json::from_slice(&output.stdout).unwrap()),
        Some(1) => Err(String::from_utf8(output.stderr).unwrap()),
        _ => panic!("{output:?}"),
    }
}

/// Installs a namespaced CRD of the group `test.example`, with a status subresource.
async fn install_kind(kind: &str, properties: Value) -> kube::api::ApiResource {
    install_kind_on(server().await, kind, properties).await
}

async fn install_kind_on(
    server: &TestServer,
    kind: &str,
    properties: Value,
) -> kube::api::ApiResource {
    let plural = format!("{}s", kind.to_lowercase());
    let crd = serde_json::json!({
        "metadata": {"name": format!("{plural}.test.example")},
        "spec": {"group": "test.example", "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1", "served": true, "storage": true, "subresources": {"status": {}},
                "schema": {"openAPIV3Schema": {"type": "object", "properties": properties}}}]},
    });
    server.install_crd(&typed(crd)).await.unwrap();
    let kind = kube::api::GroupVersionKind::gvk("test.example", "v1", kind);
    kube::api::ApiResource::from_gvk_with_plural(&kind, &plural)
}

/// A Deployment named `web` with this pod spec, to which a container is added if it has none.
fn deployment(namespace: &str, mut pod: Value) -> Value {
    if pod["containers"].as_array().is_none_or(Vec::is_empty) {
        pod["containers"] = serde_json::json!([{"name": "app", "image": "app:1"}]);
    }
    serde_json::json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web", "namespace": namespace},
        "spec": {"selector": {"matchLabels": {"app": "web"}},
            "template": {"metadata": {"labels": {"app": "web"}}, "spec": pod}},
    })
}

/// Everything that this thread logs while `code` runs.
async fn log_of(code: impl Future<Output = ()>) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    let subscriber = tracing_subscriber::fmt().with_max_level(tracing::Level::TRACE);
    let subscriber = subscriber.with_writer(std::sync::Mutex::new(file.reopen().unwrap())).finish();
    // With a single subscriber, tracing lets whichever thread first meets a line decide if it is wanted.
    let _second = tracing::Dispatch::new(tracing::subscriber::NoSubscriber::new());
    let _guard = tracing::subscriber::set_default(subscriber);
    code.await;
    std::fs::read_to_string(file.path()).unwrap()
}

/// A comparer that has been told a server's version, and has the schemas of its built-in kinds.
async fn exact_comparer(server: &TestServer) -> becalm_eq::Comparer {
    let cluster = becalm_tests::Cluster::new(server.client());
    let kubernetes = becalm_eq::Kubernetes::from_git_version(server.version()).unwrap();
    let mut comparer = becalm_eq::Comparer::new().kubernetes(kubernetes);
    let index = cluster.get_path("/openapi/v3").await.unwrap();
    for path in index["paths"].as_object().unwrap().keys().filter(|path| path.contains("/v")) {
        if path.starts_with("api") && !path.contains(".example") {
            comparer = comparer
                .openapi(&cluster.get_path(&format!("/openapi/v3/{path}")).await.unwrap())
                .unwrap();
        }
    }
    comparer
}
