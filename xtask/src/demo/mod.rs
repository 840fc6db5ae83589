//! `cargo xtask demo`

mod database;
mod equality;
mod program;
mod tour;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use becalm_testenv::TestServer;
use becalm_tests::manifests;

const OWN_MANIFESTS: &str = include_str!("../../../tests/manifests/demo.yaml");

pub(crate) async fn run(files: &[PathBuf]) -> Result<()> {
    let mut objects =
        if files.is_empty() { manifests::from_yaml(OWN_MANIFESTS)? } else { Vec::new() };
    let mut broken_files = 0;
    for file in files {
        match manifests::read(file) {
            Ok(found) => objects.extend(found),
            Err(error) => {
                eprintln!("error: {error:#}");
                broken_files += 1;
            }
        }
    }
    if objects.is_empty() {
        println!("There are no objects to apply.");
    } else {
        eprintln!("Starting etcd and kube-apiserver on loopback...");
        let server = TestServer::start().await?;
        equality::show(&server, objects).await?;
    }
    if files.is_empty() {
        tour::show().await?;
        database::show().await?;
        program::show().await?;
    }
    ensure!(broken_files == 0, "{broken_files} of the files could not be read");
    Ok(())
}
