//! Two versions of an operator that compete for one Lease.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::Duration,
};

use becalm_operator::Election;
use becalm_testenv::{Fault, Proxy};
use kube::{Api, api::Patch};
use tokio::sync::{Notify, oneshot};

use super::*;

struct Process {
    user: String,
    running: Running,
    proxy: Proxy,
    stop: Option<oneshot::Sender<()>>,
}

fn elected(fixture: &Fixture<'_>, client: Client) -> Operator<Shop> {
    operator(fixture, client).election(Election::new(&fixture.namespace, "lead"))
}

/// It writes as often as it can, so that an overlap with another would show.
async fn process(fixture: &Fixture<'_>, version: &'static str) -> Process {
    let user = format!("{version}-{}", fixture.namespace);
    let proxy =
        fixture.server.proxy(&fixture.server.superuser(&user).await.unwrap()).await.unwrap();
    let (stop, stopped) = oneshot::channel();
    let operator = elected(fixture, proxy.client()).shutdown_on(async { drop(stopped.await) });
    let running = Running(tokio::spawn(operator.run(async move |shop, pass| {
        let maps = Api::<ConfigMap>::namespaced(pass.client().clone(), &shop.namespace().unwrap());
        let patch = Patch::Merge(json!({"data": {"version": version}}));
        pass.call_again_in(Duration::from_millis(100));
        maps.patch("shared", &Default::default(), &patch).await?;
        Ok(())
    })));
    Process { user, running, proxy, stop: Some(stop) }
}

async fn end_of(process: &mut Process) -> Result<(), Error> {
    until("the operator has ended", || process.running.0.is_finished()).await;
    (&mut process.running.0).await.unwrap()
}

#[tokio::test]
async fn the_writes_of_two_processes_never_interleave_however_the_leader_goes() {
    let fixture = with_shops().await;
    let audit = crate::cluster().await.audit();
    let shared = fixture.put(&fixture.object("v1", "ConfigMap", "shared")).await;
    let leads =
        async |version: &str| fixture.until(&shared, |it| it["data"]["version"] == version).await;
    fixture.put(&shop(&fixture, "shop", json!({}))).await;
    // A Go process has died with the Lease, and its clock was far ahead.
    let mut lease = fixture.object("coordination.k8s.io/v1", "Lease", "lead");
    lease["spec"] = json!({"holderIdentity": "go", "leaseDurationSeconds": 1, "leaseTransitions": 4,
        "renewTime": "2999-01-01T00:00:00.000000Z"});
    fixture.put(&lease).await;

    let mut cut_off = process(&fixture, "cut-off").await;
    leads("cut-off").await;
    let mut stopped = process(&fixture, "stopped").await;
    cut_off.proxy.intercept(|call| (call.resource() == Some("leases")).then(Fault::reset));
    let lost = end_of(&mut cut_off).await;
    assert!(matches!(lost, Err(Error::LeaseLost { .. })), "{lost:?}");
    leads("stopped").await;

    stopped.stop.take().unwrap().send(()).unwrap();
    end_of(&mut stopped).await.unwrap();
    assert_eq!(fixture.get(&lease).await["spec"]["holderIdentity"], "");
    let mut deposed = process(&fixture, "deposed").await;
    leads("deposed").await;
    let taken = fixture.patch(&lease, json!({"spec": {"holderIdentity": "go"}})).await;
    assert_eq!(taken["spec"]["leaseTransitions"], 7);
    let lost = end_of(&mut deposed).await.unwrap_err().to_string();
    assert!(lost.ends_with("/lead was lost: \"go\" holds it"), "{lost}");

    let requests = audit.requests().await.unwrap().namespace(&fixture.namespace);
    let writes = requests.object("configmaps", "shared").writes();
    let mut writers: Vec<&str> = writes.iter().skip(1).map(|it| it.user()).collect();
    writers.dedup();
    assert_eq!(writers, [&cut_off.user, &stopped.user, &deposed.user]);
}

#[tokio::test]
async fn a_shutdown_waits_for_the_pass_under_way_and_a_kept_client_then_writes_nothing() {
    let fixture = with_shops().await;
    let shop = fixture.put(&shop(&fixture, "shop", json!({}))).await;
    let has_begun = Arc::new(Notify::new());
    let is_told = Arc::new(AtomicBool::new(false));
    let begun = has_begun.clone();
    let told = is_told.clone();
    let operator = elected(&fixture, fixture.server.client()).shutdown_on(async move {
        begun.notified().await;
        told.store(true, SeqCst);
    });
    let kept = std::sync::OnceLock::new();
    let reconcile = async |_: &Shop, pass: &Context<'_>| {
        kept.get_or_init(|| pass.client().clone());
        has_begun.notify_one();
        until("it is told to stop", || is_told.load(SeqCst)).await;
        Ok(())
    };
    operator.run(reconcile).await.unwrap();
    assert!(has_ready(&fixture.get(&shop).await, "True"));
    let shops = Api::<Shop>::namespaced(kept.get().unwrap().clone(), &fixture.namespace);
    let refused = shops.delete("shop", &Default::default()).await.unwrap_err().to_string();
    assert!(
        refused.contains("no longer be the leader") && shops.get("shop").await.is_ok(),
        "{refused}"
    );
}

#[tokio::test]
async fn settings_that_cannot_work_are_refused_at_once() {
    let fixture = with_shops().await;
    let new = || operator(&fixture, fixture.server.client());
    let brief = Election::new("default", "lead").duration(Duration::from_millis(1500));
    for operator in [new().namespaces([""; 0]), new().namespaces([""]), new().election(brief)] {
        assert!(matches!(operator.run(reconcile).await, Err(Error::Misuse { .. })));
    }
}
