//! One comparison, beside what an operator would do without becalm.

use std::hint::black_box;

use anyhow::{Result, ensure};
use becalm_eq::{Comparer, Verdict, compare};
use becalm_testenv::TestServer;
use kube::{
    Api,
    api::{ApiResource, GroupVersionKind, Patch, PatchParams},
};
use serde::Serialize;
use serde_json::{json, to_value};

use crate::{
    MANAGER,
    objects::{self, apply, kilobytes},
    report::{Report, Row, Target, median_ratio, number},
    timing,
};

const DRY_RUNS: usize = 101;

fn plainly_equal(desired: &impl Serialize, live: &impl Serialize) -> bool {
    to_value(desired).ok() == to_value(live).ok()
}

fn by(manager: &str) -> PatchParams {
    PatchParams { field_manager: Some(manager.into()), ..Default::default() }
}

pub(crate) async fn deployment(server: &TestServer, report: &mut Report) -> Result<()> {
    let api = Api::default_namespaced(server.client());
    let desired = objects::deployment("shop")?;
    apply(&api, &desired).await?;
    let status = Patch::Merge(objects::rolled_out());
    let live = api.patch_status("shop", &by("kube-controller-manager"), &status).await?;
    ensure!(compare(&desired, &live, MANAGER)?.verdict() == Verdict::Same);
    let unchanged = || compare(&desired, &live, MANAGER);
    let baseline = || plainly_equal(&desired, &live);
    let (figure, times) = median_ratio(timing::both(unchanged, baseline));
    let sizes = format!("{:.1} kB desired, {:.1} kB live", kilobytes(&desired), kilobytes(&live));
    let measured = format!("{times}; {sizes}");
    report.add(Row::keyed("compare_vs_to_value", figure, Target::AtMost(0.35), measured));

    let bare = k8s_openapi::api::apps::v1::Deployment { status: None, ..live.clone() };
    let (figure, times) = median_ratio(timing::both(
        || compare(&desired, &bare, MANAGER),
        || plainly_equal(&desired, &bare),
    ));
    report.add(Row::keyed("compare_vs_to_value_no_status", figure, Target::None, times));

    let mut learned = Comparer::new();
    for path in ["api/v1", "apis/apps/v1"] {
        let request = http::Request::get(format!("/openapi/v3/{path}")).body(Vec::new())?;
        learned = learned.openapi(&server.client().request::<serde_json::Value>(request).await?)?;
    }
    let with_documents = || learned.compare(&desired, &live, MANAGER);
    let (figure, times) = median_ratio(timing::both(with_documents, baseline));
    report.add(Row::keyed("learned_vs_to_value", figure, Target::AtMost(0.35), times));

    // Reading the documents leaves glibc's heap in a state that speeds up `to_value`. These two rows tell
    // that effect on the baseline from the cost of comparing with the documents.
    let (figure, times) = median_ratio(timing::both(unchanged, baseline));
    report.add(Row::keyed("compare_vs_to_value_used_heap", figure, Target::None, times));
    let (figure, times) = median_ratio(timing::both(with_documents, unchanged));
    report.add(Row::keyed("learned_vs_compare", figure, Target::None, times));

    let params = objects::apply_params().dry_run();
    let patch = Patch::Apply(&desired);
    let mut runs = Vec::new();
    for [compare] in timing::in_turn([&|| drop(black_box(unchanged()))]) {
        let dry_run = async |_| Ok(api.patch("shop", &params, &patch).await?);
        runs.push([timing::request(DRY_RUNS, dry_run).await?, compare]);
    }
    let (figure, times) = median_ratio(runs);
    report.add(Row::keyed("dry_run_vs_compare", figure, Target::AtLeast(200.0), times));

    let containers = json!([{"name": "server", "image": "images.example/shop/server:2.14.2"}]);
    let edit =
        Patch::Strategic(json!({"spec": {"template": {"spec": {"containers": containers}}}}));
    let drifted = api.patch("shop", &by("kubectl-edit"), &edit).await?;
    ensure!(compare(&desired, &drifted, MANAGER)?.changes().len() == 1);
    let json_diff = || Some(json_patch::diff(&to_value(&drifted).ok()?, &to_value(&desired).ok()?));
    let (figure, times) =
        median_ratio(timing::both(|| compare(&desired, &drifted, MANAGER), json_diff));
    report.add(Row::keyed("drift_vs_json_diff", figure, Target::AtMost(1.0), times));
    api.delete("shop", &Default::default()).await?;
    Ok(())
}

pub(crate) async fn other_kinds(server: &TestServer, report: &mut Report) -> Result<()> {
    let crd = objects::crd()?;
    let plain = Comparer::new();
    let live = apply(&Api::all(server.client()), &crd).await?;
    report.add(unchanged("CRD", &plain, &crd, &live)?);

    server.install_crd(&crd).await?;
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk("bench.example", "v1", "Fleet"));
    let fleet = objects::custom_resource()?;
    let live = apply(&Api::all_with(server.client(), &resource), &fleet).await?;
    report.add(unchanged("custom resource", &Comparer::new().crd(&crd)?, &fleet, &live)?);

    let map = objects::config_map("large", 10, &"x".repeat(100_000))?;
    let live = apply(&Api::default_namespaced(server.client()), &map).await?;
    report.add(unchanged("ConfigMap", &plain, &map, &live)?);
    Ok(())
}

fn unchanged<K: Serialize>(what: &str, comparer: &Comparer, desired: &K, live: &K) -> Result<Row> {
    let compare = || comparer.compare(desired, live, MANAGER);
    ensure!(compare()?.verdict() == Verdict::Same, "the {what} differs");
    let (figure, times) = median_ratio(timing::both(compare, || plainly_equal(desired, live)));
    let name = format!("compare, a {what} of {:.0} kB", kilobytes(desired));
    Ok(Row::other(name, format!("{} of `to_value` plus `==` ({times})", number(figure))))
}
