//! Ten times the list items, map keys or managers.

use std::{
    env,
    hint::black_box,
    io,
    process::{Command, Stdio},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use becalm_apply::{Applier, Conflicts};
use becalm_eq::compare;
use becalm_testenv::TestServer;
use k8s_openapi::api::{
    apps::v1::Deployment,
    core::v1::{ConfigMap, EnvVar},
};
use kube::{Api, Client, ResourceExt};
use serde::Serialize;
use serde_json::{from_value, json};

use crate::{
    MANAGER,
    objects::{self, apply},
    report::{Report, Row, Target, median_ratio, number, ratio, spread},
    timing,
};

const LARGE: usize = 10_000;
const SMALL: usize = 1000;

#[derive(Clone)]
struct Case<K> {
    live: K,
    same: K,
    /// With every value changed.
    changed: K,
}

/// How much longer `compare` takes for the large case than for the small one.
struct Growth {
    plain: f64,
    /// Over the same for only visiting the input.
    over_visiting: f64,
}

pub(crate) async fn measure(server: &TestServer, report: &mut Report) -> Result<()> {
    let client = server.client();
    let all = [
        growth("keyed list items", async |size| list_items(&client, size).await, report).await?,
        growth("map keys", async |size| map_keys(&client, size).await, report).await?,
        growth("managers", async |size| managers(&client, size).await, report).await?,
    ];
    let plain = all.iter().flatten().map(|growth| growth.plain).fold(0.0, f64::max);
    let relative = all.iter().flatten().map(|growth| growth.over_visiting).fold(0.0, f64::max);
    report.add(Row::keyed("growth_10x", plain, Target::None, "the worst `compare` below".into()));
    let measured = "the worst below, over only visiting the same input".into();
    report.add(Row::keyed("growth_vs_visiting", relative, Target::AtMost(1.25), measured));
    Ok(())
}

/// The inputs that invite fast growth. Most are weighed in a process with a counting allocator.
pub(crate) async fn extremes(server: &TestServer, report: &mut Report) -> Result<()> {
    let mut command = Command::new(env::current_exe()?.with_file_name("weigh-extremes"));
    let output = command.stderr(Stdio::inherit()).output()?;
    ensure!(output.status.success(), "weigh-extremes ended with {}", output.status);
    for (name, measured) in
        str::from_utf8(&output.stdout)?.lines().filter_map(|it| it.split_once('\t'))
    {
        report.add(Row::other(name, measured.into()));
    }

    let applier = Applier::new(server.client(), MANAGER, Conflicts::Force);
    let mut times = Vec::new();
    for size in [LARGE / 2, SMALL / 2] {
        drop(applier.apply(&with_env("refused", size, "a")?).await?);
        let mut invalid = with_env("refused", size, "b")?;
        invalid.spec.get_or_insert_default().replicas = Some(-1);
        let refuse = async |_| applier.apply(&invalid).await.err().context("it was accepted");
        times.push(timing::request(5, refuse).await?);
    }
    let (figure, times) = ratio([times[0], times[1]]);
    let measured =
        format!("{} times a tenth's time, the server's included ({times})", number(figure));
    report.add(Row::other("a refused apply of 5,000 variables", measured));
    Ok(())
}

/// The growth of `compare`, with nothing changed and with everything changed.
async fn growth<K: Clone + Serialize>(
    what: &str,
    make: impl AsyncFn(usize) -> Result<Case<K>>,
    report: &mut Report,
) -> Result<[Growth; 2]> {
    // Both are clones, so that both lie in memory in the same way.
    let large = make(LARGE).await?.clone();
    let small = make(SMALL).await?.clone();
    let same = |case: &Case<K>| compare(&case.same, &case.live, MANAGER);
    let changed = |case: &Case<K>| compare(&case.changed, &case.live, MANAGER);
    ensure!(!same(&large)?.needs_apply() && changed(&large)?.changes().len() == LARGE);

    let unchanged = measure_one(&format!("{what}, unchanged"), same, &large, &small, report);
    let changed = measure_one(&format!("{what}, all changed"), changed, &large, &small, report);
    Ok([unchanged, changed])
}

/// All four times are taken in the same rounds, since the machine's speed changes from minute to minute.
fn measure_one<K: Serialize, T>(
    name: &str,
    work: impl Fn(&Case<K>) -> T,
    large: &Case<K>,
    small: &Case<K>,
    report: &mut Report,
) -> Growth {
    let visit = |case: &Case<K>| serde_json::to_writer(io::sink(), &(&case.same, &case.live));
    let runs = timing::in_turn([
        &|| drop(black_box(work(large))),
        &|| drop(black_box(work(small))),
        &|| drop(black_box(visit(large))),
        &|| drop(black_box(visit(small))),
    ]);
    let (plain, times) = median_ratio(runs.iter().map(|run| [run[0], run[1]]).collect());
    let relative =
        |run: &[Duration; 4]| run[0].div_duration_f64(run[1]) / run[2].div_duration_f64(run[3]);
    let (over_visiting, range) = spread(runs.iter().map(relative).collect());
    let measured =
        format!("{} ({times}); over visiting, {} ({range})", number(plain), number(over_visiting));
    report.add(Row::other(format!("growth, {name}"), measured));
    Growth { plain, over_visiting }
}

fn with_env(name: &str, size: usize, value: &str) -> Result<Deployment> {
    let mut deployment = objects::deployment(&format!("{name}-{size}"))?;
    let pod = deployment.spec.as_mut().and_then(|spec| spec.template.spec.as_mut());
    let variable = |index: usize| EnvVar {
        name: format!("V{index}"),
        value: Some(value.into()),
        value_from: None,
    };
    pod.context("no pod")?.containers[0].env = Some((0..size).map(variable).collect());
    Ok(deployment)
}

async fn list_items(client: &Client, size: usize) -> Result<Case<Deployment>> {
    let api = Api::default_namespaced(client.clone());
    let same = with_env("items", size, "a")?;
    let live = apply(&api, &same).await?;
    api.delete(&live.name_any(), &Default::default()).await?;
    Ok(Case { live, same, changed: with_env("items", size, "b")? })
}

async fn map_keys(client: &Client, size: usize) -> Result<Case<ConfigMap>> {
    let name = format!("keys-{size}");
    let same = objects::config_map(&name, size, "a")?;
    let live = apply(&Api::default_namespaced(client.clone()), &same).await?;
    Ok(Case { live, same, changed: objects::config_map(&name, size, "b")? })
}

/// Each key has a second owner of its own. They are added here: the server times out on so many.
async fn managers(client: &Client, size: usize) -> Result<Case<ConfigMap>> {
    let mut case = map_keys(client, size).await?;
    for index in 0..size {
        case.live.managed_fields_mut().push(from_value(json!({
            "manager": format!("m{index}"), "operation": "Apply", "apiVersion": "v1",
            "fieldsType": "FieldsV1", "fieldsV1": {"f:data": {format!("f:k{index}"): {}}},
        }))?);
    }
    Ok(case)
}
