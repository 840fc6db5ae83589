//! becalm-operator, beside the operator that a user would write on kube alone.

use std::{collections::BTreeMap, process::Command};

use anyhow::{Result, ensure};
use becalm_testenv::{Requests, TestServer, User};
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::coordination::v1::Lease;
use kube::{
    Api,
    api::{ApiResource, DynamicObject, GroupVersionKind},
};
use serde_json::{from_value, json};

use crate::report::{Report, Row, Target, number};

const FEW: usize = 1000;
const MANY: usize = 10_000;
const RESTARTS: usize = 3;

/// What one process has cost, from its start until it was at rest.
#[derive(Clone, Copy)]
struct Cost {
    seconds: f64,
    cpu_seconds: f64,
    kilobytes: f64,
}

/// An operator on a server of its own.
pub(crate) struct Life {
    /// With no parent.
    idle: Cost,
    create: Cost,
    requests_per_parent: BTreeMap<String, f64>,
    restart: Cost,
}

/// It returns what it measured of becalm-operator, which [`growth`] needs too.
pub(crate) async fn measure(report: &mut Report) -> Result<Life> {
    let ours = life("becalm", FEW).await?;
    let plain = life("plain", FEW).await?;
    let requests: f64 = ours.requests_per_parent.values().sum();
    let kinds = ours.requests_per_parent.iter().filter(|(_, count)| **count >= 0.05);
    let kinds: Vec<_> = kinds.map(|(kind, count)| format!("{} {kind}", number(*count))).collect();
    let of_plain = number(plain.requests_per_parent.values().sum());
    let measured = format!("{}; plain sends {of_plain}", kinds.join(", "));
    report.add(Row::keyed("operator_create_requests", requests, Target::AtMost(10.0), measured));

    for (key, ours, plain, most) in [
        ("operator_create_vs_plain", ours.create.seconds, plain.create.seconds, 1.0),
        ("operator_restart_vs_plain", ours.restart.seconds, plain.restart.seconds, 0.2),
        ("operator_restart_cpu_vs_plain", ours.restart.cpu_seconds, plain.restart.cpu_seconds, 0.5),
    ] {
        let measured = format!("{} s / {} s", number(ours), number(plain));
        report.add(Row::keyed(key, ours / plain, Target::AtMost(most), measured));
    }
    let bytes = |life: &Life| life.restart.kilobytes * 1000.0 / FEW as f64;
    let measured = format!("the whole process; plain holds {}", number(bytes(&plain)));
    let target = Target::AtMost(60_000.0);
    report.add(Row::keyed("operator_bytes_per_parent", bytes(&ours), target, measured));
    Ok(ours)
}

pub(crate) async fn growth(few: Option<Life>, report: &mut Report) -> Result<()> {
    let few = match few {
        Some(few) => few,
        None => life("becalm", FEW).await?,
    };
    let many = life("becalm", MANY).await?;
    let growth = |cost: fn(&Life) -> f64| cost(&many) / cost(&few) * FEW as f64 / MANY as f64;
    let create = growth(|life| life.create.seconds);
    let restart = growth(|life| life.restart.seconds);
    let memory = growth(|life| life.restart.kilobytes - life.idle.kilobytes);
    let measured = [create, restart, memory].map(number);
    let measured =
        format!("create {}, restart {}, memory {}", measured[0], measured[1], measured[2]);
    let worst = create.max(restart).max(memory);
    report.add(Row::keyed("operator_growth_10x", worst, Target::AtMost(1.25), measured));
    Ok(())
}

async fn life(operator: &str, parents: usize) -> Result<Life> {
    let server = TestServer::start().await?;
    let user = server.superuser("operator").await?;
    let apps = install(&server).await?;
    let idle = run(&user, operator, 0).await?;
    let create = async |index: usize| {
        let app = json!({"apiVersion": "bench.example/v1", "kind": "App",
            "metadata": {"name": format!("app{index}")}, "spec": {"image": "app:1"}});
        apps.create(&Default::default(), &from_value(app)?).await?;
        anyhow::Ok(())
    };
    stream::iter(0..parents).map(create).buffered(8).try_collect::<()>().await?;

    let audit = server.audit();
    let create = run(&user, operator, parents).await?;
    let requests_per_parent = tally(&audit.requests().await?.user(user.name()), parents);
    let mut restarts = Vec::new();
    for _ in 0..RESTARTS {
        restarts.push(run(&user, operator, parents).await?);
    }
    let median = |part: fn(&Cost) -> f64| {
        let mut parts: Vec<f64> = restarts.iter().map(part).collect();
        parts.sort_by(f64::total_cmp);
        parts[RESTARTS / 2]
    };
    let restart = Cost {
        seconds: median(|it| it.seconds),
        cpu_seconds: median(|it| it.cpu_seconds),
        kilobytes: median(|it| it.kilobytes),
    };
    Ok(Life { idle, create, requests_per_parent, restart })
}

fn tally(requests: &Requests, parents: usize) -> BTreeMap<String, f64> {
    let mut tally = BTreeMap::new();
    for request in requests.iter().filter(|it| it.resource() != Some("events")) {
        let about = match (request.resource(), request.subresource()) {
            (Some("apps"), Some(part)) => part,
            (Some("apps"), None) => "parent",
            (Some("leases") | None, _) => "other",
            (Some(_), _) => "child",
        };
        *tally.entry(format!("{} {about}", request.verb())).or_default() += 1.0 / parents as f64;
    }
    tally
}

async fn install(server: &TestServer) -> Result<Api<DynamicObject>> {
    let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let version = json!({"name": "v1", "served": true, "storage": true,
        "subresources": {"status": {}}, "schema": {"openAPIV3Schema": schema}});
    let spec = json!({"group": "bench.example", "scope": "Namespaced",
        "names": {"kind": "App", "plural": "apps"}, "versions": [version]});
    let crd = json!({"metadata": {"name": "apps.bench.example"}, "spec": spec});
    server.install_crd(&from_value(crd)?).await?;
    let kind = ApiResource::from_gvk(&GroupVersionKind::gvk("bench.example", "v1", "App"));
    Ok(Api::default_namespaced_with(server.client(), &kind))
}

async fn run(user: &User, operator: &str, parents: usize) -> Result<Cost> {
    // The last process has left its Lease to run out, and that wait is not what is measured.
    let leases = Api::<Lease>::default_namespaced(user.client());
    leases.delete_collection(&Default::default(), &Default::default()).await?;
    let mut command = Command::new(std::env::current_exe()?.with_file_name("run-apps"));
    command.arg(operator).arg(user.kubeconfig()).arg(parents.to_string());
    let output = tokio::task::spawn_blocking(move || command.output()).await??;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let [seconds, cpu_seconds, kilobytes] = serde_json::from_slice(&output.stdout)?;
    Ok(Cost { seconds, cpu_seconds, kilobytes })
}
