//! Runs a version of the example database against `KUBECONFIG`, for the tests of its election.
//!
//! Each version wants another content for one child, and changes that in each pass. So the leader
//! writes all the time, and an overlap of two processes would show.

use std::time::Duration;

use anyhow::{Context, Result};
use k8s_openapi::{api::core::v1::ConfigMap, jiff::Timestamp};
use kube::{Client, Config, config::Kubeconfig};
use serde_json::json;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let version = std::env::args().nth(1).context("name a version")?;
    let kubeconfig = Kubeconfig::read_from(std::env::var("KUBECONFIG")?)?;
    let config = Config::from_custom_kubeconfig(kubeconfig, &Default::default()).await?;
    let operator = example_database::operator(Client::try_from(config)?);
    let running = operator.run(async |database, children| {
        example_database::apply_children(database, children).await?;
        tokio::time::sleep(Duration::from_millis(200)).await;
        let map = json!({"metadata": {"name": "version", "namespace": "default"},
            "data": {"version": version, "time": Timestamp::now().to_string()}});
        children.apply(&serde_json::from_value::<ConfigMap>(map)?).await?;
        children.call_again_in(Duration::ZERO);
        Ok(())
    });
    Ok(running.await?)
}
