#![doc = include_str!("../README.md")]

mod by_hand;
mod crd;
mod objects;
mod reconcile;

use std::{
    io,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
pub use by_hand::{Operator, controller, reconcile};
pub use crd::{Database, DatabaseSpec, DatabaseStatus, Group};
use kube::{Client, Config, CustomResourceExt, config::Kubeconfig};
pub use reconcile::{apply_children, operator};

/// Keeps the StatefulSets and other children of each Database.
#[derive(Debug, clap::Parser)]
pub struct Arguments {
    /// Print the CustomResourceDefinition, and exit
    #[arg(long, exclusive = true)]
    print_crd: bool,
    /// The cluster to run against [default: KUBECONFIG, ~/.kube/config, or the pod's account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
}

/// Runs until it is told to stop.
///
/// # Errors
/// If the kubeconfig is unusable, or the Lease is lost.
pub async fn run(arguments: Arguments) -> Result<()> {
    if arguments.print_crd {
        println!("{}", serde_json::to_string_pretty(&Database::crd())?);
        return Ok(());
    }
    tracing_subscriber::fmt().with_writer(io::stderr).init();
    let client = match &arguments.kubeconfig {
        Some(path) => client_of(path)
            .await
            .with_context(|| format!("cannot use the kubeconfig {}", path.display()))?,
        None => Client::try_default().await.context("cannot find a cluster")?,
    };
    operator(client).run(async |db, children| apply_children(db, children).await).await?;
    Ok(())
}

async fn client_of(kubeconfig: &Path) -> Result<Client> {
    let kubeconfig = Kubeconfig::read_from(kubeconfig)?;
    Ok(Config::from_custom_kubeconfig(kubeconfig, &Default::default()).await?.try_into()?)
}
