//! What `becalm fights` costs on a large cluster, and on a large audit log.

use std::{
    fs::{self, File},
    io::{BufRead, BufReader, BufWriter, Write},
    path::Path,
    process::{Child, Command, Stdio},
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use becalm_testenv::TestServer;
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, api::Patch};
use serde_json::{from_value, json};

use crate::report::{Report, Row, Target, number, ratio};

const OBJECTS: usize = 20_000;
const LOG_BYTES: usize = 1_000_000_000;

pub(crate) async fn measure(report: &mut Report) -> Result<()> {
    let server = TestServer::start().await?;
    let maps = Api::<ConfigMap>::default_namespaced(server.client());
    let create = async |index: usize| {
        let map =
            json!({"metadata": {"name": format!("n{index}")}, "data": {"a": "x".repeat(10_000)}});
        maps.create(&Default::default(), &from_value(map)?).await?;
        anyhow::Ok(())
    };
    stream::iter(0..OBJECTS).map(create).buffered(8).try_collect::<()>().await?;

    let mut command = becalm()?;
    command.arg("-A").arg("--kubeconfig").arg(server.kubeconfig()).stderr(Stdio::piped());
    let mut watcher = Reaped(command.spawn()?);
    let mut told = BufReader::new(watcher.0.stderr.take().context("no pipe")?).lines();
    ensure!(told.next().transpose()?.is_some_and(|line| line.starts_with("Watching")));
    tokio::time::sleep(Duration::from_secs(10)).await;
    let quiet = peak_megabytes(&watcher.0).context("it has ended")?;
    let edit = async |index: usize| {
        let patch = Patch::Merge(json!({"data": {"b": "1"}}));
        maps.patch(&format!("n{index}"), &Default::default(), &patch).await.map(drop)
    };
    stream::iter(0..OBJECTS).map(edit).buffered(8).try_collect::<()>().await?;
    let busy = peak_megabytes(&watcher.0).context("it has ended")?;
    let measured = format!("{OBJECTS} ConfigMaps of 10 kB; {} once all were edited", number(busy));
    report.add(Row::keyed("fights_megabytes", quiet, Target::AtMost(100.0), measured));
    drop(watcher);

    let sample = fs::read_to_string(server.kubeconfig().with_file_name("audit.log"))?;
    drop(server);
    read_logs(&sample, report)
}

fn read_logs(sample: &str, report: &mut Report) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let log = folder.path().join("audit.log");
    let read = || cost(becalm()?.arg("--audit-log").arg(&log));
    write_log(&log, sample, LOG_BYTES / 4)?;
    let (_, of_a_quarter) = read()?;
    write_log(&log, sample, LOG_BYTES)?;
    let (ours, megabytes) = read()?;
    let (jq, _) = cost(Command::new("jq").args(["-c", ".verb"]).arg(&log))?;
    let (figure, measured) = ratio([ours, jq]);
    report.add(Row::keyed("audit_log_vs_jq", figure, Target::AtMost(1.0), measured));
    let measured = format!("for 1 GB; {} for a quarter of it", number(of_a_quarter));
    report.add(Row::keyed("audit_log_megabytes", megabytes, Target::AtMost(100.0), measured));
    Ok(())
}

/// Repeats a real log with new names, so that the number of objects grows with it.
fn write_log(path: &Path, sample: &str, bytes: usize) -> Result<()> {
    let mut file = BufWriter::new(File::create(path)?);
    let lines = (0..).flat_map(|round| sample.lines().map(move |line| (round, line)));
    let mut written = 0;
    for (round, line) in lines {
        let line = line.replace(r#""name":""#, &format!(r#""name":"r{round}-"#));
        writeln!(file, "{line}")?;
        written += line.len() + 1;
        if written >= bytes {
            break;
        }
    }
    Ok(file.flush()?)
}

struct Reaped(Child);

impl Drop for Reaped {
    fn drop(&mut self) {
        drop(self.0.kill().and_then(|()| self.0.wait()));
    }
}

fn becalm() -> Result<Command> {
    let mut command = Command::new(std::env::current_exe()?.with_file_name("weigh-becalm"));
    command.arg("fights");
    Ok(command)
}

/// The time of a command, and its peak of resident memory.
fn cost(command: &mut Command) -> Result<(Duration, f64)> {
    let began = Instant::now();
    let mut peak = 0.0;
    let started = command.stdout(Stdio::null()).spawn();
    let mut child = started.with_context(|| format!("cannot run {command:?}"))?;
    loop {
        peak = peak_megabytes(&child).unwrap_or(peak);
        if let Some(status) = child.try_wait()? {
            ensure!(matches!(status.code(), Some(0 | 1)), "{command:?} has failed");
            return Ok((began.elapsed(), peak));
        }
        sleep(Duration::from_millis(10));
    }
}

fn peak_megabytes(child: &Child) -> Option<f64> {
    let status = fs::read_to_string(format!("/proc/{}/status", child.id())).ok()?;
    let kibibytes: f64 = status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse().ok()?;
    Some(kibibytes * 1024.0 / 1e6)
}
