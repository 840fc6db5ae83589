//! Many parents' children: under admission, in the caches, and across a restart.

use std::{
    collections::HashSet,
    convert::Infallible,
    future::{pending, ready},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use becalm_apply::{Applier, Conflicts, Outcome, WatchChildren};
use becalm_testenv::{TestServer, User};
use example_database::{Database, apply_children};
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::{
    Api, CustomResourceExt, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind, PostParams},
    runtime::controller::{Action, Controller},
};
use serde_json::{from_value, json};
use tokio::time::{sleep, timeout};

use crate::{
    MANAGER,
    report::{Report, Row, Target, ratio},
    timing,
};

const MANY: usize = 10_000;
const FEW: usize = 1000;
/// An operator that has reconciled nothing for so long is at rest.
const SILENCE: Duration = Duration::from_secs(3);

pub(crate) async fn measure(report: &mut Report) -> Result<()> {
    let options = TestServer::builder().kubernetes("1.34").enable_gate("MutatingAdmissionPolicy");
    let server = options
        .api_server_flag("--runtime-config=admissionregistration.k8s.io/v1beta1=true")
        .start()
        .await?;
    let user = server.superuser("operator").await?;
    databases(&server, &user, report).await?;

    rewrite_images(&server).await?;
    let few = server.namespace().await?;
    let others = server.namespace().await?;
    let family = |index: usize| -> Result<(Secret, ConfigMap)> {
        let name = format!("n{index}");
        let namespace = if index < FEW { &few } else { &others };
        let parent = json!({"metadata": {"name": name, "namespace": namespace}});
        let child =
            json!({"metadata": {"name": name, "namespace": namespace}, "data": {"image": "app"}});
        Ok((from_value(parent)?, from_value(child)?))
    };
    let start = || Applier::new(user.client(), MANAGER, Conflicts::Force).stamp();
    let applier = start();
    let create = async |index: usize| {
        let (parent, child) = family(index)?;
        let parents = Api::namespaced(server.client(), &parent.namespace().unwrap_or_default());
        let parent: Secret = parents.create(&PostParams::default(), &parent).await?;
        let children = applier.children(&parent).kind::<ConfigMap>();
        let made = children.apply(&child).await?;
        let parent = parents.get(&parent.name_any()).await?;
        anyhow::Ok((parent, child, Arc::new(made.object().context("not applied")?.clone())))
    };
    let families: Vec<_> = stream::iter(0..MANY).map(create).buffered(8).try_collect().await?;

    let applier = start();
    let audit = server.audit();
    for (parent, child, live) in &families {
        ensure!(child.data != live.data, "admission has not rewritten a child");
        let set = applier.children(parent).kind::<ConfigMap>();
        let result = set.apply(child).cached(live.clone()).await?;
        ensure!(result.applied().is_some_and(|it| *it.outcome() == Outcome::Unchanged));
    }
    let requests = audit.requests().await?.user(user.name()).len() as f64;
    report.add(Row::keyed(
        "mutated_resync_requests",
        requests,
        Target::AtMost(0.0),
        format!("{MANY} ConfigMaps"),
    ));

    let caches = [Api::all(user.client()), Api::namespaced(user.client(), &few)].map(
        |children: Api<ConfigMap>| {
            let applier = start();
            let controller = Controller::<Secret>::new(Api::all(user.client()), Default::default());
            let rest = |_, _| ready(Ok::<_, Infallible>(Action::await_change()));
            let results = controller.children(&applier, children).run(
                rest,
                |_, _, _| Action::await_change(),
                Arc::new(()),
            );
            (applier, tokio::spawn(results.count()))
        },
    );
    // A first pass records on the parent where its controller watches. So each controller has a parent of
    // its own, which is read again afterwards, as a controller's store would be updated.
    let parents = Api::<Secret>::namespaced(server.client(), &few);
    let mut settled = Vec::new();
    for ((applier, _), (parent, child, _)) in caches.iter().zip(&families) {
        pass(applier, parent, child).await?;
        settled.push((applier, parents.get(&parent.name_any()).await?, child));
    }
    let audit = server.audit();
    let mut times = [Vec::new(), Vec::new()];
    for _ in 0..31 {
        for ((applier, parent, child), times) in settled.iter().zip(&mut times) {
            times.push(timing::request(1001, async |_| pass(applier, parent, child).await).await?);
        }
    }
    let requests = audit.requests().await?.user(user.name());
    ensure!(requests.iter().all(|it| it.name().is_none()), "the timed passes asked the server");
    caches.iter().for_each(|(_, task)| task.abort());
    let (figure, times) = ratio(times.map(timing::median));
    report.add(Row::keyed("set_growth_10x", figure, Target::AtMost(2.0), times));
    Ok(())
}

async fn pass(applier: &Applier, parent: &Secret, child: &ConfigMap) -> Result<()> {
    let children = applier.children(parent);
    children.apply(child).await?;
    ensure!(children.prune().await.is_finished());
    Ok(())
}

async fn databases(server: &TestServer, user: &User, report: &mut Report) -> Result<()> {
    server.install_crd(&Database::crd()).await?;
    let api = Api::<Database>::default_namespaced(server.client());
    for index in 0..FEW {
        let spec =
            json!({"image": "database:1", "storage": "1Gi", "groups": {"main": {"replicas": 1}}});
        api.create(
            &PostParams::default(),
            &Database::new(&format!("db{index}"), from_value(spec)?),
        )
        .await?;
    }
    run_until_at_rest(user).await?;
    let audit = server.audit();
    run_until_at_rest(user).await?;
    // Discovery names no resource, and the watches and their lists name no namespace.
    let requests = audit.requests().await?.user(user.name());
    let count = requests.iter().filter(|request| request.namespace().is_some()).count();
    let measured = format!("{FEW} Databases; {} for discovery and watches", requests.len() - count);
    report.add(Row::keyed("set_resync_requests", count as f64, Target::AtMost(0.0), measured));
    Ok(())
}

async fn run_until_at_rest(user: &User) -> Result<()> {
    let (sender, mut passes) = futures::channel::mpsc::unbounded();
    let operator = example_database::operator(user.client()).without_election();
    let running =
        tokio::spawn(operator.shutdown_on(pending()).run(async move |database, children| {
            apply_children(database, children).await?;
            Ok(sender.unbounded_send(database.name_any())?)
        }));
    let mut seen = HashSet::new();
    for _ in 0..100 * FEW {
        let patience = if seen.len() < FEW { SILENCE * 20 } else { SILENCE };
        let Ok(Some(name)) = timeout(patience, passes.next()).await else { break };
        seen.insert(name);
    }
    running.abort();
    ensure!(seen.len() == FEW, "only {} Databases were reconciled", seen.len());
    Ok(())
}

/// Installs a policy that rewrites `data.image` of each ConfigMap, and waits until it is in force.
async fn rewrite_images(server: &TestServer) -> Result<()> {
    let expression = r#"[JSONPatch{op: "add", path: "/data/image", value: "mirror/app"}]"#;
    let rules = json!([{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE", "UPDATE"], "resources": ["configmaps"]}]);
    let policy = json!({"matchConstraints": {"resourceRules": rules}, "reinvocationPolicy": "Never",
        "failurePolicy": "Ignore", "mutations": [{"patchType": "JSONPatch", "jsonPatch": {"expression": expression}}]});
    for (kind, spec) in [
        ("MutatingAdmissionPolicy", policy),
        ("MutatingAdmissionPolicyBinding", json!({"policyName": "mirror"})),
    ] {
        let kind = ApiResource::from_gvk(&GroupVersionKind::gvk(
            "admissionregistration.k8s.io",
            "v1beta1",
            kind,
        ));
        let object = DynamicObject::new("mirror", &kind).data(json!({"spec": spec}));
        Api::all_with(server.client(), &kind).create(&PostParams::default(), &object).await?;
    }
    let probe: ConfigMap =
        from_value(json!({"metadata": {"name": "probe"}, "data": {"image": "app"}}))?;
    let api = Api::default_namespaced(server.client());
    let dry_run = PostParams { dry_run: true, ..Default::default() };
    for _ in 0..600 {
        if api.create(&dry_run, &probe).await?.data != probe.data {
            return Ok(());
        }
        sleep(Duration::from_millis(100)).await;
    }
    anyhow::bail!("the policy never came into force")
}
