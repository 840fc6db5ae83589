//! Runs the Site operator against `KUBECONFIG`, for the tests of `becalm chaos`.

use anyhow::Result;
use becalm_tests::site::{self, Bug};
use clap::Parser;
use kube::{Client, Config, config::Kubeconfig};

#[derive(Parser)]
struct Arguments {
    bug: Option<Bug>,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    tracing_subscriber::fmt().init();
    let kubeconfig = Kubeconfig::read_from(std::env::var("KUBECONFIG")?)?;
    let config = Config::from_custom_kubeconfig(kubeconfig, &Default::default()).await?;
    site::run(Client::try_from(config)?, Arguments::parse().bug).await;
    Ok(())
}
