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
    report::{Report, Row, Target, number, ratio},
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

pub(crate) async fn measure(server: &TestServer, report: &mut Report) -> Result<()> {
    let client = server.client();
    let worst = [
        growth("keyed list items", async |size| list_items(&client, size).await, report).await?,
        growth("map keys", async |size| map_keys(&client, size).await, report).await?,
        growth("managers", async |size| managers(&client, size).await, report).await?,
    ];
    let most = |figure: fn([f64; 2]) -> f64| worst.into_iter().map(figure).fold(0.0, f64::max);
    let plain = most(|[compare, _]| compare);
    let relative = most(|[compare, visit]| compare / visit);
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

/// The worse growth of `compare`, and that of only visiting.
async fn growth<K: Clone + Serialize>(
    what: &str,
    make: impl AsyncFn(usize) -> Result<Case<K>>,
    report: &mut Report,
) -> Result<[f64; 2]> {
    // Both are clones, so that both lie in memory in the same way.
    let large = make(LARGE).await?.clone();
    let small = vec![make(SMALL).await?; LARGE / SMALL];
    let same = |case: &Case<K>| compare(&case.same, &case.live, MANAGER);
    let changed = |case: &Case<K>| compare(&case.changed, &case.live, MANAGER);
    let visit = |case: &Case<K>| serde_json::to_writer(io::sink(), &(&case.same, &case.live));
    ensure!(!same(&large)?.needs_apply() && changed(&large)?.changes().len() == LARGE);

    let mut row = |state: &str, [alone, in_turn]: [[Duration; 2]; 2]| {
        let (figure, times) = ratio(alone);
        let (in_turn, _) = ratio(in_turn);
        let measured =
            format!("{} ({times}); at equal memory, {}", number(figure), number(in_turn));
        report.add(Row::other(format!("growth, {what}, {state}"), measured));
        figure
    };
    let unchanged = row("unchanged", time(same, &large, &small));
    let all_changed = row("all changed", time(changed, &large, &small));
    Ok([unchanged.max(all_changed), row("only visited", time(visit, &large, &small))])
}

/// Against one small case, which is the figure. Then against ten in turn, which are as much memory
/// as the large one: the gap between the two is the share of the processor's cache.
fn time<C, T>(work: impl Fn(&C) -> T, large: &C, small: &[C]) -> [[Duration; 2]; 2] {
    [&small[..1], small].map(|small| {
        let each = || small.iter().for_each(|case| drop(black_box(work(case))));
        let [large, all_small] = timing::both(|| work(large), each);
        [large, all_small / small.len() as u32]
    })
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
