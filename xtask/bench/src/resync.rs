//! An operator that has just restarted looks at all its objects, from its cache.

use std::{
    env,
    fs::File,
    io::BufWriter,
    process::{Command, Stdio},
    sync::Arc,
    time::Instant,
};

use anyhow::{Result, ensure};
use becalm_apply::{Applier, Conflicts, Outcome};
use becalm_testenv::{TestServer, User};
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::apps::v1::Deployment;
use kube::Api;

use crate::{
    MANAGER,
    objects::{self, apply},
    report::{Report, Row, Target, median_ratio, time},
    timing,
};

pub(crate) const OBJECTS: usize = 10_000;
const RESTARTS: usize = 11;
const APPLIES_PER_RESTART: usize = 101;

pub(crate) async fn measure(server: &TestServer, report: &mut Report) -> Result<()> {
    let api = Api::default_namespaced(server.client());
    let create = async |index: usize| {
        let desired = objects::deployment(&format!("shop-{index}"))?;
        let live = apply(&api, &desired).await?;
        anyhow::Ok((desired, Arc::new(live)))
    };
    let pairs: Vec<_> = stream::iter(0..OBJECTS).map(create).buffered(8).try_collect().await?;

    let user = server.superuser("operator").await?;
    let mut most_requests = 0;
    let mut resyncs = Vec::new();
    let mut runs = Vec::new();
    for sample in pairs.chunks(APPLIES_PER_RESTART).take(RESTARTS) {
        let applier = Applier::new(user.client(), MANAGER, Conflicts::Force);
        let audit = server.audit();
        let began = Instant::now();
        for (desired, live) in &pairs {
            let applied = applier.apply(desired).cached(live.clone()).await?;
            ensure!(*applied.outcome() == Outcome::Unchanged);
        }
        let resync = began.elapsed();
        resyncs.push(resync);
        most_requests = audit.requests().await?.user(user.name()).len().max(most_requests);
        let send = async |index: usize| apply(&api, &sample[index].0).await;
        runs.push([timing::request(sample.len(), send).await?, resync / OBJECTS as u32]);
    }
    let resync = timing::median(resyncs);
    let measured = format!("{OBJECTS} Deployments in {}", time(resync));
    report.add(Row::keyed("resync_requests", most_requests as f64, Target::AtMost(0.0), measured));

    let (figure, times) = median_ratio(runs);
    report.add(Row::keyed("apply_all_vs_resync", figure, Target::AtLeast(100.0), times));

    let bytes = weigh(&user, &pairs)?;
    let figure = bytes / OBJECTS as f64;
    let measured = format!("{:.2} MB in all", bytes / 1e6);
    report.add(Row::keyed("applier_bytes_per_object", figure, Target::AtMost(320.0), measured));
    Ok(())
}

/// In another program, since an allocator that counts would slow the baselines here.
fn weigh(user: &User, pairs: &[(Deployment, Arc<Deployment>)]) -> Result<f64> {
    let file = tempfile::NamedTempFile::new()?;
    let pairs: Vec<_> = pairs.iter().map(|(desired, live)| (desired, &**live)).collect();
    serde_json::to_writer(BufWriter::new(File::create(&file)?), &pairs)?;
    let mut command = Command::new(env::current_exe()?.with_file_name("weigh-applier"));
    command.arg(user.kubeconfig()).arg(file.path()).arg(MANAGER);
    let output = command.stderr(Stdio::inherit()).output()?;
    ensure!(output.status.success(), "weigh-applier ended with {}", output.status);
    Ok(String::from_utf8(output.stdout)?.trim().parse()?)
}
