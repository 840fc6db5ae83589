//! What a test pays for a cluster with controllers.

use std::{fs, time::Instant};

use anyhow::{Context, Result};
use becalm_testenv::TestServer;
use k8s_openapi::api::apps::v1::Deployment;
use kube::Api;
use serde_json::json;

use crate::{
    objects::apply,
    report::{Report, Row, Target},
};

pub(crate) async fn measure(report: &mut Report) -> Result<()> {
    let began = Instant::now();
    let server = TestServer::builder().with_controllers().with_fake_kubelet().start().await?;
    let api = Api::default_namespaced(server.client());
    let labels = json!({"app": "web"});
    let web: Deployment = serde_json::from_value(json!({"metadata": {"name": "web"}, "spec": {
        "replicas": 3, "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "web", "image": "web:1"}]}},
    }}))?;
    apply(&api, &web).await?;
    server.wait(&api, "web").until(|web| json!(web.status)["availableReplicas"] == 3).await?;
    let seconds = began.elapsed().as_secs_f64();
    let measured = format!("the control plane holds {} MB", kilobytes(&server)? / 1000);
    report.add(Row::keyed("first_deployment_seconds", seconds, Target::AtMost(15.0), measured));
    Ok(())
}

/// The proportional set size of the processes that name the server's folder, so that the pages of a
/// binary that runs twice count once.
fn kilobytes(server: &TestServer) -> Result<u64> {
    let folder = server.kubeconfig().parent().context("no folder")?.to_string_lossy().into_owned();
    let size = |process: fs::DirEntry| -> Option<u64> {
        let read = |file: &str| fs::read_to_string(process.path().join(file)).ok();
        let sizes = read("cmdline")?.contains(&folder).then(|| read("smaps_rollup"))??;
        sizes.split_once("Pss:")?.1.split_whitespace().next()?.parse().ok()
    };
    Ok(fs::read_dir("/proc").context("cannot weigh processes")?.flatten().filter_map(size).sum())
}
