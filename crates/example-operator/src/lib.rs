#![doc = include_str!("../README.md")]

mod controllers;
mod crd;
mod objects;
mod reconcile;

use std::{io, net::SocketAddr, path::PathBuf, sync::Arc};

use anyhow::{Context, Result};
use axum::{Router, http::StatusCode, routing::get};
use becalm_apply::Metrics;
pub use crd::{Registry, RegistrySpec, RegistryStatus};
use kube::{Client, Config, CustomResourceExt, config::Kubeconfig};
use prometheus_client::{encoding::text, registry};
use tokio::net::TcpListener;

/// Keeps a Deployment, a CronJob, a PriorityClass and a policy for each Registry.
#[derive(Debug, clap::Parser)]
pub struct Arguments {
    /// Print the CustomResourceDefinition, and exit
    #[arg(long, exclusive = true)]
    print_crd: bool,
    /// The cluster to run against
    #[arg(long, value_name = "FILE", required_unless_present = "print_crd")]
    kubeconfig: Option<PathBuf>,
    /// Where to serve /metrics
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8080")]
    metrics_addr: SocketAddr,
}

/// Runs until it is told to stop.
///
/// # Errors
/// If the kubeconfig is unusable, or the metrics address is taken.
pub async fn run(arguments: Arguments) -> Result<()> {
    let Some(path) = arguments.kubeconfig else {
        println!("{}", serde_json::to_string_pretty(&Registry::crd())?);
        return Ok(());
    };
    tracing_subscriber::fmt().with_writer(io::stderr).init();
    let unusable = || format!("cannot use the kubeconfig {}", path.display());
    let kubeconfig = Kubeconfig::read_from(&path).with_context(unusable)?;
    let config = Config::from_custom_kubeconfig(kubeconfig, &Default::default()).await;
    let client = Client::try_from(config.with_context(unusable)?).with_context(unusable)?;

    let address = arguments.metrics_addr;
    let listener =
        TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
    tracing::info!("serving /metrics on {}", listener.local_addr()?);
    let mut counters = registry::Registry::default();
    let metrics = Metrics::register(&mut counters);
    tokio::select! {
        () = controllers::run(client, metrics) => Ok(()),
        served = axum::serve(listener, routes(Arc::new(counters))) => Ok(served?),
    }
}

fn routes(counters: Arc<registry::Registry>) -> Router {
    let scrape = async move || {
        let mut page = String::new();
        text::encode(&mut page, &counters).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
        let media = "application/openmetrics-text; version=1.0.0; charset=utf-8";
        Ok::<_, StatusCode>(([("content-type", media)], page))
    };
    Router::new().route("/metrics", get(scrape))
}
