//! Generates becalm-eq's tables: shapes from the server's OpenAPI, behaviour from probing.

#[path = "../../../crates/becalm-eq/src/schema/document.rs"]
#[allow(dead_code, reason = "only the library asks for a status subresource")]
mod document;
mod emit;
mod probe;
mod seeds;
mod shape;

use std::{collections::BTreeMap, fs, path::PathBuf};

use anyhow::{Result, ensure};
use becalm_testenv::TestServer;
use becalm_tests::Cluster;

/// The one generated file outside the tables' folder, since the schema model names its types.
const GO_TYPES: &str = "../../schema/go.rs";
/// The version that the tables follow.
const KUBERNETES: &str = "1.34";

type Files = BTreeMap<String, String>;

pub(crate) async fn write() -> Result<()> {
    let files = generate().await?;
    let folder = folder();
    fs::create_dir_all(&folder)?;
    for stale in committed()?.keys().filter(|name| !files.contains_key(*name)) {
        fs::remove_file(folder.join(stale))?;
    }
    for (name, text) in &files {
        fs::write(folder.join(name), text)?;
    }
    println!("wrote {} files", files.len());
    Ok(())
}

pub(crate) async fn check() -> Result<()> {
    let fresh = generate().await?;
    let committed = committed()?;
    let stale =
        fresh.keys().chain(committed.keys()).find(|name| fresh.get(*name) != committed.get(*name));
    ensure!(
        stale.is_none(),
        "tables/{} is stale: run `cargo xtask codegen`",
        stale.map_or("", String::as_str)
    );
    println!("the tables are fresh");
    Ok(())
}

fn folder() -> PathBuf {
    crate::shell::root().join("crates/becalm-eq/src/kubernetes/tables")
}

fn committed() -> Result<Files> {
    let mut files = Files::from([(GO_TYPES.into(), fs::read_to_string(folder().join(GO_TYPES))?)]);
    for entry in fs::read_dir(folder())? {
        let entry = entry?;
        files.insert(entry.file_name().to_string_lossy().into(), fs::read_to_string(entry.path())?);
    }
    Ok(files)
}

async fn generate() -> Result<Files> {
    let server = TestServer::builder().kubernetes(KUBERNETES).start().await?;
    let version = server.client().apiserver_version().await?;
    ensure!(
        format!("{}.{}", version.major, version.minor) == KUBERNETES,
        "the tables follow Kubernetes {KUBERNETES}, but KUBEBUILDER_ASSETS holds {}",
        version.git_version
    );
    let cluster = Cluster::new(server.client());
    let mut tables = emit::Tables::default();
    for mut kind in shape::kinds(&cluster).await? {
        probe::probe(&cluster, &mut kind).await?;
        tables.add(&kind);
    }
    Ok(tables.files(KUBERNETES))
}
