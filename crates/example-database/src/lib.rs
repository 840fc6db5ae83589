#![doc = include_str!("../README.md")]

mod crd;
mod objects;
mod reconcile;

use std::{io, path::PathBuf};

use anyhow::{Context, Result};
pub use crd::{Database, DatabaseSpec, DatabaseStatus, Group};
use kube::{Client, Config, CustomResourceExt, config::Kubeconfig};
pub use reconcile::{Operator, controller, reconcile};

/// Keeps the StatefulSets and other children of each Database.
#[derive(Debug, clap::Parser)]
pub struct Arguments {
    /// Print the CustomResourceDefinition, and exit
    #[arg(long, exclusive = true)]
    print_crd: bool,
    /// The cluster to run against
    #[arg(long, value_name = "FILE", required_unless_present = "print_crd")]
    kubeconfig: Option<PathBuf>,
}

/// Runs until it is told to stop.
///
/// # Errors
/// If the kubeconfig is unusable.
pub async fn run(arguments: Arguments) -> Result<()> {
    let Some(path) = arguments.kubeconfig else {
        println!("{}", serde_json::to_string_pretty(&Database::crd())?);
        return Ok(());
    };
    tracing_subscriber::fmt().with_writer(io::stderr).init();
    let unusable = || format!("cannot use the kubeconfig {}", path.display());
    let kubeconfig = Kubeconfig::read_from(&path).with_context(unusable)?;
    let config = Config::from_custom_kubeconfig(kubeconfig, &Default::default()).await;
    reconcile::run(Client::try_from(config.with_context(unusable)?).with_context(unusable)?).await;
    Ok(())
}
