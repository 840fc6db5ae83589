//! Two operators and a meddler on the cluster with controllers, under every kind of fault at once.
//!
//! `BECALM_SOAK_STEPS` and `BECALM_SEED` give a longer or another run.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::Duration,
};

use becalm_apply::{Applier, Cause, Conflicts, Error, Observation, Outcome, Recreate};
use becalm_testenv::{Fault, Proxy, TestServer, User};
use becalm_tests::{eventually, setting, skip_time};
use fastrand::Rng;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    api::PropagationPolicy::{Background, Orphan},
    discovery::Scope,
};
use serde_json::{Value, json};

use super::changed;
use crate::{Fixture, typed, webhook::serve_in};

const OPERATORS: [&str; 2] = ["a", "b"];
const KINDS: [&str; 5] = ["ConfigMap", "Secret", "Deployment", "Job", "StatefulSet"];
const MOST_EXTRA_STEPS: u64 = 20_000;

/// What an operator wants of one object, and what the test knows about it.
#[derive(Default)]
struct Want {
    /// Shows in a field that can change in place, and in one that cannot.
    mutable: u32,
    immutable: u32,
    deletes_claims: bool,
    /// An earlier version, for a cache that lags.
    cached: Option<Value>,
    /// The repairs that the next successful call must have brought the count to, where that is certain.
    owed: Option<usize>,
    is_settled: bool,
}

struct Operator {
    user: User,
    owner: ConfigMap,
    faulty: Proxy,
    applier: Applier,
    /// The kinds for which a repair was heard.
    repairs: Arc<Mutex<Vec<String>>>,
    wants: BTreeMap<&'static str, Want>,
}

struct Soak<'s> {
    fixture: Fixture<'s>,
    rng: Rng,
    operators: Vec<Operator>,
    has_faults: Arc<AtomicBool>,
    admission_is_on: Arc<AtomicBool>,
    claims: BTreeSet<String>,
    tally: BTreeMap<String, usize>,
}

/// Both operators want the one Secret. Each has the other objects to itself.
fn name(operator: usize, kind: &str) -> &'static str {
    if kind == "Secret" { "contested" } else { OPERATORS[operator] }
}

/// Whether a new process stamps. `BECALM_SOAK_STAMP` is the chance of that, in percent.
fn stamps(rng: &mut Rng) -> bool {
    rng.u64(..100) < setting("BECALM_SOAK_STAMP", 50)
}

/// The number that an object's immutable field was made from.
fn made_from(object: &Value) -> &Value {
    let hostname = object.pointer("/spec/template/spec/hostname");
    object.pointer("/spec/serviceName").or(hostname).unwrap_or(&object["type"])
}

fn desired(fixture: &Fixture<'_>, operator: usize, kind: &str, want: &Want) -> Value {
    let name = name(operator, kind);
    let fixed = format!("v{}", want.immutable);
    let policy = if want.deletes_claims { "Delete" } else { "Retain" };
    let object = match kind {
        "Secret" => changed(fixture.object("v1", kind, name), json!({"type": fixed})),
        "Deployment" => changed(
            fixture.workload(kind, name),
            json!({"spec": {"replicas": 1 + want.mutable % 2}}),
        ),
        "Job" => changed(
            fixture.job(name, "task:1"),
            json!({"spec": {"suspend": true, "template": {"spec": {"hostname": fixed}}}}),
        ),
        "StatefulSet" => {
            let labels = json!({"app": format!("db-{name}")});
            let spec = json!({"serviceName": fixed, "persistentVolumeClaimRetentionPolicy": {"whenDeleted": policy},
                "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}});
            changed(fixture.stateful_set(name, 1, "1Gi"), json!({"spec": spec}))
        }
        _ => fixture.object("v1", kind, name),
    };
    changed(object, json!({"metadata": {"labels": {"wanted": want.mutable.to_string()}}}))
}

/// Caps a Deployment's replicas while it is on, and always rewrites a new Job's image.
fn admit(request: &Value, is_on: bool) -> Value {
    match request["kind"]["kind"].as_str() {
        Some("Deployment") if is_on => json!([{"op": "add", "path": "/spec/replicas", "value": 1}]),
        Some("Job") if request["operation"] == "CREATE" => {
            json!([{"op": "add", "path": "/spec/template/spec/containers/0/image", "value": "mirror/task:1"}])
        }
        _ => json!([]),
    }
}

impl Operator {
    fn restart(&mut self, stamps: bool) {
        let repairs = self.repairs.clone();
        let listen = move |seen: &Observation| {
            if let Some(Cause::Outside { .. }) = seen.cause() {
                repairs.lock().unwrap().push(seen.target().kind().into());
            }
        };
        // One name for both, as with two parents of one operator.
        let applier =
            Applier::new(self.faulty.client(), "operator", Conflicts::Force).observer(listen);
        self.applier = if stamps { applier.stamp() } else { applier };
        for want in self.wants.values_mut() {
            want.owed = want.owed.filter(|owed| *owed == 0);
            want.is_settled = false;
            want.cached = None;
        }
    }
}

impl<'s> Soak<'s> {
    async fn new(server: &'s TestServer, seed: u64) -> Self {
        let fixture = Fixture::on(server).await;
        let mut rng = Rng::with_seed(seed);
        let has_faults = Arc::new(AtomicBool::new(true));
        let admission_is_on = Arc::<AtomicBool>::default();
        let is_on = admission_is_on.clone();
        serve_in(&fixture.cluster, &fixture.namespace, &["deployments", "jobs"], move |request| {
            Ok(admit(request, is_on.load(SeqCst)))
        })
        .await;
        let mut operators = Vec::new();
        for name in OPERATORS {
            let user = server.superuser(name).await.unwrap();
            let mut rng = rng.fork();
            let has_faults = has_faults.clone();
            let faulty = server.proxy(&user).await.unwrap();
            faulty.intercept(move |call| {
                let one_in = if call.is_write() { 3 } else { 10 };
                let fault = rng.choice([
                    Fault::status(429),
                    Fault::status(504),
                    Fault::reset(),
                    Fault::hold(),
                ])?;
                let is_stored = rng.bool() && fault != Fault::status(429);
                let fault = if is_stored { fault.after_commit() } else { fault };
                (rng.u8(..one_in) == 0 && has_faults.load(SeqCst)).then_some(fault)
            });
            let owner = typed(
                fixture.put(&fixture.object("v1", "ConfigMap", &format!("owner-{name}"))).await,
            );
            let applier = Applier::new(user.client(), "", Conflicts::Force);
            let wants = KINDS.map(|kind| (kind, Want::default())).into();
            operators.push(Operator {
                user,
                owner,
                faulty,
                applier,
                repairs: Arc::default(),
                wants,
            });
        }
        operators.iter_mut().for_each(|operator| operator.restart(stamps(&mut rng)));
        Self {
            fixture,
            rng,
            operators,
            has_faults,
            admission_is_on,
            claims: BTreeSet::new(),
            tally: BTreeMap::new(),
        }
    }

    fn count(&mut self, what: &str) {
        *self.tally.entry(what.into()).or_default() += 1;
    }

    fn has_met_every_case(&self) -> bool {
        self.tally.len() == 8 && self.claims.len() == 2
    }

    async fn step(&mut self) {
        let index = self.rng.usize(..2);
        let kind = self.rng.choice(KINDS).unwrap();
        let want = self.operators[index].wants.get_mut(kind).unwrap();
        match self.rng.u8(..100) {
            0..15 => {
                match self.rng.u8(..5) {
                    0 | 1 => want.immutable += 1,
                    2 => want.deletes_claims ^= true,
                    _ => want.mutable += 1,
                }
                want.owed = want.owed.filter(|owed| *owed == 0);
                want.is_settled = false;
            }
            15..27 => {
                self.meddle(index, kind).await;
                for _ in 0..self.rng.u8(..4) {
                    self.reconcile(index, kind, false).await;
                }
            }
            27..29 => self.operators[index].restart(stamps(&mut self.rng)),
            29..31 => self.admission_is_on.store(self.rng.bool(), SeqCst),
            31..33 => skip_time(Duration::from_secs(60)).await,
            _ => {
                let is_stale = self.rng.u8(..5) == 0;
                self.reconcile(index, kind, is_stale).await;
            }
        }
    }

    async fn meddle(&mut self, index: usize, kind: &'static str) {
        let object = desired(&self.fixture, index, kind, &Want::default());
        let Ok(live) = self.fixture.cluster.get(&object).await else { return };
        let result = interfere(&self.fixture, &mut self.rng, &object).await;
        for (other, operator) in self.operators.iter_mut().enumerate() {
            let want = operator.wants.get_mut(kind).unwrap();
            let is_owner = controller(&live) == operator.owner.metadata.uid.as_deref();
            if name(other, kind) == name(index, kind) {
                // Whoever comes first gets the contested name, so a repair of it may never be made.
                let is_certain = want.is_settled && is_owner && result.is_ok() && kind != "Secret";
                want.owed = is_certain.then_some(1);
                want.is_settled = false;
            }
        }
    }

    /// Makes one call and checks it. Returns its outcome, or its error if that is permanent.
    async fn reconcile(
        &mut self,
        index: usize,
        kind: &'static str,
        is_stale: bool,
    ) -> Option<Result<Outcome, Error>> {
        let fixture = &self.fixture;
        let operator = &self.operators[index];
        let want = &operator.wants[kind];
        let object = desired(fixture, index, kind, want);
        let before = fixture.cluster.get(&object).await.ok();
        let audit = fixture.server.audit();
        let cached = if is_stale { want.cached.clone() } else { before.clone() };
        let propagation =
            if kind == "StatefulSet" && want.immutable % 2 == 1 { Orphan } else { Background };
        let call = (operator.applier.apply_dynamic(
            &typed(object.clone()),
            &fixture.resource(&object).await.0,
            Scope::Namespaced,
        ))
        .cached(cached.map(|cached| Arc::new(typed(cached))))
        .owner(&operator.owner)
        .recreate(Recreate::new(propagation.clone()));
        let is_anothers = before.as_ref().is_some_and(|it| {
            controller(it) != operator.owner.metadata.uid.as_deref()
                && it["metadata"]["deletionTimestamp"].is_null()
        });
        // A held request is where the call is dropped, or where the meddler gets in.
        let mut call = call.into_future();
        let mut was_meddled_with = false;
        let result = loop {
            let held = tokio::select! {
                result = &mut call => break Some(result),
                held = operator.faulty.held() => held,
            };
            // The other operator keeps count of the repairs of the contested Secret.
            if kind == "Secret" || self.rng.bool() {
                break None;
            }
            drop(interfere(fixture, &mut self.rng, &object).await);
            was_meddled_with = true;
            held.resume();
        };
        drop(call);

        let writes = audit.requests().await.unwrap().user(operator.user.name()).writes();
        let landed = |verb: &str| writes.verb(verb).iter().any(|write| write.code() < Some(300));
        assert!(!is_anothers || writes.is_empty(), "another's object was written:\n{writes}");
        if landed("delete") {
            let old = before.as_ref().unwrap();
            assert_ne!(
                made_from(old),
                made_from(&object),
                "deleted though nothing immutable had changed:\n{writes}"
            );
            let policy = &old["spec"]["persistentVolumeClaimRetentionPolicy"]["whenDeleted"];
            assert!(
                policy != "Delete" || propagation == Orphan,
                "deleted with its claims:\n{writes}"
            );
        }
        let has_deleted = landed("delete");
        let mut repairs = None;
        let operator = &mut self.operators[index];
        let want = operator.wants.get_mut(kind).unwrap();
        if was_meddled_with {
            want.owed = None;
        }
        if !is_stale && (want.cached.is_none() || self.rng.bool()) {
            want.cached = before;
        }
        let result = match result {
            Some(Ok(applied)) if !is_stale && *applied.outcome() != Outcome::Replacing => {
                let diff = becalm_eq::compare(&object, &**applied.object(), "operator").unwrap();
                let differences = diff.changes().iter().filter(|it| {
                    !it.path().starts_with("metadata.ownerReferences")
                        && !it.path().starts_with("metadata.annotations")
                });
                for path in differences.map(|change| change.field_path()) {
                    assert!(
                        applied.remaining().iter().any(|it| it.path() == path),
                        "{path} is not reported: {applied:?}"
                    );
                    assert!(!path.to_string().starts_with("metadata"), "{applied:?}");
                }
                let heard =
                    operator.repairs.lock().unwrap().extract_if(.., |heard| heard == kind).count();
                assert!(
                    want.owed.is_none_or(|owed| owed == heard),
                    "{kind}: {heard} repairs were counted, not {:?}",
                    want.owed
                );
                repairs = want.owed;
                want.owed = Some(0);
                want.is_settled = true;
                Some(Ok(applied.outcome().clone()))
            }
            Some(Ok(applied)) => Some(Ok(applied.outcome().clone())),
            Some(Err(error @ (Error::OwnedByAnother { .. } | Error::WouldLoseData { .. }))) => {
                Some(Err(error))
            }
            Some(Err(error)) => {
                assert!(self.has_faults.load(SeqCst) && !error.is_permanent(), "{error}");
                None
            }
            None => None,
        };
        if was_meddled_with {
            // The call may have ended before it could see the edit.
            want.owed = None;
            want.is_settled = false;
            self.count("meddled with during a call");
        }
        self.count(match &result {
            Some(Ok(Outcome::Unchanged)) => "unchanged",
            Some(Ok(_)) => "changed",
            Some(Err(Error::OwnedByAnother { .. })) => "owned by another",
            Some(Err(_)) => "would lose data",
            None => "failed or dropped",
        });
        [(has_deleted, "deletes"), (repairs == Some(1), "certain repairs")]
            .iter()
            .filter(|it| it.0)
            .for_each(|it| self.count(it.1));
        if kind == "StatefulSet" {
            self.check_claims().await;
        }
        result
    }

    async fn check_claims(&mut self) {
        let claims = self.fixture.list("persistentvolumeclaims").await;
        let living = claims.iter().filter(|claim| claim["metadata"]["deletionTimestamp"].is_null());
        let uids: BTreeSet<String> =
            living.map(|claim| claim["metadata"]["uid"].to_string()).collect();
        assert!(uids.is_superset(&self.claims), "a claim was lost");
        self.claims = uids;
    }

    async fn pass(&mut self) -> Vec<Option<Result<Outcome, Error>>> {
        let mut results = Vec::new();
        for (index, kind) in (0..2).flat_map(|index| KINDS.map(|kind| (index, kind))) {
            results.push(self.reconcile(index, kind, false).await);
        }
        results
    }
}

/// Changes or removes a label of ours, or deletes the object.
async fn interfere(fixture: &Fixture<'_>, rng: &mut Rng, object: &Value) -> anyhow::Result<Value> {
    let label = if rng.bool() { json!("meddled") } else { Value::Null };
    if object["kind"] != "StatefulSet" && rng.u8(..3) == 0 {
        return fixture.cluster.delete(object).await;
    }
    fixture
        .cluster
        .patch(object, &json!({"metadata": {"labels": {"wanted": label}}}), "meddler")
        .await
}

fn controller(object: &Value) -> Option<&str> {
    object["metadata"]["ownerReferences"][0]["uid"].as_str()
}

#[tokio::test]
async fn nothing_is_lost_or_miscounted_under_any_mix_of_faults() {
    let options = TestServer::builder().with_controllers().with_fake_kubelet().with_webhooks();
    let server = options.start().await.unwrap();
    let mut soak = Soak::new(&server, setting("BECALM_SEED", 1)).await;
    // The controllers' timing shifts the dice, so a seed does not fix which cases a run meets. It goes on
    // until it has met them all.
    let steps = setting("BECALM_SOAK_STEPS", 1000);
    for step in 0..steps + MOST_EXTRA_STEPS {
        if step >= steps && soak.has_met_every_case() {
            break;
        }
        soak.step().await;
    }

    soak.has_faults.store(false, SeqCst);
    soak.admission_is_on.store(false, SeqCst);
    soak.pass().await;
    skip_time(Duration::from_secs(600)).await;
    let is_at_rest = |result: &Option<_>| matches!(result, Some(Ok(Outcome::Unchanged) | Err(_)));
    eventually("all is at rest", async || {
        Ok(soak.pass().await.iter().all(is_at_rest).then_some(()))
    })
    .await
    .unwrap();
    for (index, operator) in soak.operators.iter().enumerate() {
        let web = desired(&soak.fixture, index, "Deployment", &operator.wants["Deployment"]);
        assert_eq!(soak.fixture.get(&web).await["spec"]["replicas"], web["spec"]["replicas"]);
    }
    let audit = server.audit();
    soak.pass().await;
    // An object that cannot be changed is asked for on each pass, and refused.
    let writes = audit.requests().await.unwrap().without_control_plane().writes();
    assert!(writes.iter().all(|write| write.code() == Some(422)), "{writes}");

    println!("{:?}, {} claims", soak.tally, soak.claims.len());
    assert!(soak.has_met_every_case(), "the run did not meet every case: {:?}", soak.tally);
}
