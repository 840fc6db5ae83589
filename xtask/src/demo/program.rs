//! Shows what the `becalm` program does: it finds a fight, and a bug in an operator.

use std::time::Duration;

use anyhow::Result;
use becalm_chaos::Chaos;
use becalm_fights::Watch;
use becalm_testenv::TestServer;
use becalm_tests::{
    Cluster,
    site::{self, Bug},
};
use serde_json::json;

use super::tour::tell;

pub(super) async fn show() -> Result<()> {
    tell("8. Two operators want different settings. `becalm fights` says:", fight().await?);
    let chaos = Chaos::new(site::scenario()).patience(Duration::from_secs(8)).jobs(2);
    let chaos = chaos.only("relabel/1/services");
    let report = chaos.run(|client| site::run(client, Some(Bug::Recreated))).await?;
    tell(
        "9. An operator deletes a Service to fix its label. `becalm chaos` says:",
        report.to_string(),
    );
    Ok(())
}

async fn fight() -> Result<String> {
    let server = TestServer::start().await?;
    let watching = Watch::new(server.client()).kinds(["configmaps"]).start().await?;
    let cluster = Cluster::new(server.client());
    for (manager, mode) in [("go-operator", "fast"), ("argocd", "safe")].repeat(6) {
        let map = json!({"apiVersion": "v1", "kind": "ConfigMap",
            "metadata": {"name": "web", "namespace": "default"}, "data": {"mode": mode}});
        cluster.apply(&map, manager).await?;
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
    Ok(watching.report()?.to_string())
}
