//! `run-apps becalm|plain KUBECONFIG PARENTS` runs an operator until so many parents are at rest.
//!
//! It prints the seconds until the last pass, its seconds of CPU, and its resident kilobytes.

#![allow(unreachable_pub, reason = "CustomResource derives public items")]

mod app;
mod plain;

use std::{
    collections::HashSet,
    env, fs,
    sync::{Mutex, PoisonError},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
use app::App;
use becalm_operator::Operator;
use kube::{Client, Config, ResourceExt, config::Kubeconfig};
use tokio::time::sleep;

/// An operator that has ended no pass for so long is at rest.
const SILENCE: Duration = Duration::from_secs(3);
const PATIENCE: Duration = Duration::from_secs(120);
/// Linux gives a process's times in these, on every architecture.
const TICKS_PER_SECOND: f64 = 100.0;

/// The parents that have had a pass with their status in place, and when the last pass ended.
struct Progress(Mutex<(HashSet<String>, Instant)>);

impl Progress {
    fn count(&self, app: &App) {
        let mut progress = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        progress.0.extend(app.status.as_ref().map(|_| app.name_any()));
        progress.1 = Instant::now();
    }

    async fn rest(&self, parents: usize) -> Result<Instant> {
        loop {
            sleep(Duration::from_millis(200)).await;
            let (seen, last) = &*self.0.lock().unwrap_or_else(PoisonError::into_inner);
            if seen.len() == parents && last.elapsed() > SILENCE {
                return Ok(*last);
            } else if last.elapsed() > PATIENCE {
                bail!("only {} of {parents} parents were reconciled", seen.len());
            }
        }
    }
}

async fn run_on_becalm(client: Client, progress: &Progress) -> Result<()> {
    let running = Operator::<App>::new(client, "apps").run(async |app, children| {
        let (config, secret, account, service, deployment) = app::children(app)?;
        children.apply(&config).await?;
        children.apply(&secret).await?;
        children.apply(&account).await?;
        children.apply(&service).await?;
        children.apply(&deployment).await?;
        progress.count(app);
        Ok(())
    });
    Ok(running.await?)
}

#[tokio::main]
async fn main() -> Result<()> {
    let [_, kind, kubeconfig, parents] = &env::args().collect::<Vec<_>>()[..] else {
        bail!("usage: run-apps becalm|plain KUBECONFIG PARENTS");
    };
    let kubeconfig = Kubeconfig::read_from(kubeconfig)?;
    let config = Config::from_custom_kubeconfig(kubeconfig, &Default::default()).await?;
    let client = Client::try_from(config)?;
    let began = Instant::now();
    let progress: &Progress = Box::leak(Box::new(Progress(Mutex::new((HashSet::new(), began)))));
    let measure = async {
        let seconds = (progress.rest(parents.parse()?).await? - began).as_secs_f64();
        let (cpu, kilobytes) = usage().context("cannot read /proc/self")?;
        println!("[{seconds}, {cpu}, {kilobytes}]");
        Ok(())
    };
    tokio::select! {
        measured = measure => measured,
        stopped = run_on_becalm(client.clone(), progress), if kind == "becalm" => stopped,
        () = plain::run(client, progress), if kind == "plain" => bail!("the controller has stopped"),
    }
}

/// The seconds of CPU in user and kernel mode, and the resident kilobytes.
fn usage() -> Option<(f64, f64)> {
    let stat = fs::read_to_string("/proc/self/stat").ok()?;
    let times = stat.rsplit_once(')')?.1.split_whitespace().skip(11).take(2);
    let ticks: f64 = times.map(|it| it.parse::<f64>().ok()).sum::<Option<_>>()?;
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let kibibytes: f64 = status.split_once("VmRSS:")?.1.split_whitespace().next()?.parse().ok()?;
    Some((ticks / TICKS_PER_SECOND, kibibytes * 1.024))
}
