//! A test driver, by which scripts reach the crate. The crate's README has the examples to learn from.
//!
//! `contend KUBECONFIG WRITERS INCREMENTS [--separate]`
//!
//! Each writer adds 1 to `data.count` of the ConfigMap `default/counter`, INCREMENTS times. The
//! writers share one handle, or with `--separate` have one each, as separate processes would.

use std::{
    env, io,
    process::ExitCode,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use becalm_retry::{Error, Retry};
use futures::future::join_all;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, Client, Config, config::Kubeconfig};

fn increment(map: &mut ConfigMap) -> Result<()> {
    let count = map.data.get_or_insert_default().entry("count".into()).or_insert("0".into());
    let number: i64 = count.parse().context("data.count is not a number")?;
    *count = number.saturating_add(1).to_string();
    Ok(())
}

async fn write(retry: Retry, maps: &Api<ConfigMap>, increments: u32) -> Result<()> {
    for _ in 0..increments {
        retry.update(maps, "counter", increment).await.map_err(Error::flatten)?;
    }
    Ok(())
}

async fn contend() -> Result<()> {
    let mut arguments: Vec<String> = env::args().skip(1).collect();
    let separate = arguments.extract_if(.., |argument| argument == "--separate").count() > 0;
    let [kubeconfig, writers, increments] = &arguments[..] else {
        bail!("usage: contend KUBECONFIG WRITERS INCREMENTS [--separate]");
    };
    let writers: u16 = writers.parse().context("WRITERS must be a number up to 65535")?;
    let increments: u32 = increments.parse().context("INCREMENTS must be a number")?;
    let kubeconfig = Kubeconfig::read_from(kubeconfig)?;
    let config = Config::from_custom_kubeconfig(kubeconfig, &Default::default()).await?;
    let maps = Api::<ConfigMap>::namespaced(Client::try_from(config)?, "default");

    // On a busy machine, the last of many writers waits for longer than the usual deadline.
    let new = || Retry::new().deadline(Duration::from_secs(300));
    let shared = new();
    let started = Instant::now();
    let handles = (0..writers).map(|_| if separate { new() } else { shared.clone() });
    let results = join_all(handles.map(|retry| write(retry, &maps, increments))).await;
    let failures: Vec<_> = results.into_iter().filter_map(Result::err).collect();
    failures.iter().for_each(|error| tracing::error!("{error:#}"));
    ensure!(failures.is_empty(), "{} of {writers} writers gave up", failures.len());
    tracing::info!("{writers} writers each added {increments} in {:.2?}", started.elapsed());
    Ok(())
}

#[tokio::main]
async fn main() -> ExitCode {
    tracing_subscriber::fmt().with_writer(io::stderr).init();
    if let Err(error) = contend().await {
        tracing::error!("{error:#}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
