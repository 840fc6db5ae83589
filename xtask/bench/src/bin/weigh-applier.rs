//! `weigh-applier KUBECONFIG PAIRS MANAGER`: prints the bytes that an applier holds after it has
//! seen each pair of a desired and a live Deployment.

use std::{alloc::System, env, fs, sync::Arc};

use anyhow::{Result, bail, ensure};
use becalm_apply::{Applier, Conflicts, Outcome};
use k8s_openapi::api::apps::v1::Deployment;
use kube::{Client, Config, config::Kubeconfig};
use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let [_, kubeconfig, pairs, manager] = &env::args().collect::<Vec<_>>()[..] else {
        bail!("usage: weigh-applier KUBECONFIG PAIRS MANAGER");
    };
    let kubeconfig = Kubeconfig::read_from(kubeconfig)?;
    let client =
        Client::try_from(Config::from_custom_kubeconfig(kubeconfig, &Default::default()).await?)?;
    let pairs: Vec<(Deployment, Deployment)> = serde_json::from_slice(&fs::read(pairs)?)?;
    let pairs: Vec<_> =
        pairs.into_iter().map(|(desired, live)| (desired, Arc::new(live))).collect();

    let region = Region::new(ALLOCATOR);
    let applier = Applier::new(client, manager, Conflicts::Force);
    for (desired, live) in &pairs {
        ensure!(
            *applier.apply(desired).cached(live.clone()).await?.outcome() == Outcome::Unchanged
        );
    }
    let change = region.change();
    println!("{}", change.bytes_allocated - change.bytes_deallocated);
    Ok(())
}
