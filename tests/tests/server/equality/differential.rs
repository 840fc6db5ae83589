//! A seeded random walk over each manifest, with every verdict checked against the server.
//!
//! `BECALM_STEPS` (steps per manifest) and `BECALM_SEED` give a longer or another run.
//! `BECALM_RECORD` names a file for the rulings that becalm-eq's offline tests replay.

use std::{collections::BTreeMap, env, fs};

use becalm_eq::{Comparer, Diff, Doubt, Verdict};
use becalm_testenv::TestServer;
use becalm_tests::{
    Cluster,
    judge::{self, Ruling},
    setting,
};
use fastrand::Rng;
use k8s_openapi::api::{
    apps::v1 as apps, autoscaling::v2 as autoscaling, batch::v1 as batch, core::v1 as core,
    networking::v1 as networking, rbac::v1 as rbac,
};
use kube::api::DynamicObject;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{every_kind, mutate::Mutator};
use crate::typed;

const US: &str = "us";
const TRIES: usize = 8;

struct Walk {
    cluster: Cluster,
    comparer: Comparer,
    /// It knows the custom resources only as the server publishes them.
    by_openapi: Comparer,
    has_controllers: bool,
    rng: Rng,
    seen: BTreeMap<String, usize>,
    /// For each built-in kind, the first ruling of each sort.
    rulings: BTreeMap<String, Value>,
}

// Each walk has a server of its own, since it edits cluster-scoped objects and admission policies.

#[tokio::test]
async fn every_verdict_is_the_servers() {
    let walk = Walk::over(&TestServer::start().await.unwrap(), false).await;
    if let Some(path) = env::var_os("BECALM_RECORD") {
        let lines: String = walk.rulings.values().map(|ruling| format!("{ruling}\n")).collect();
        fs::write(path, lines).unwrap();
    }
}

#[tokio::test]
async fn among_controllers_each_verdict_is_the_servers_too() {
    let options =
        TestServer::builder().with_controllers().with_service_accounts().with_dual_stack();
    Walk::over(&options.start().await.unwrap(), true).await;
}

/// `None` if the server has refused. Any other failure ends the test, so that no case is lost to it.
fn unless_refused<T>(result: anyhow::Result<T>) -> Option<T> {
    let error = match result {
        Ok(accepted) => return Some(accepted),
        Err(error) => error,
    };
    // An apply that does not fit the schema is answered 500.
    let is_refusal = matches!(
        error.downcast_ref(),
        Some(kube::Error::Api(status)) if matches!(status.code, 400 | 403 | 409 | 422 | 500)
    );
    assert!(is_refusal, "{error:#}");
    None
}

impl Walk {
    async fn over(server: &TestServer, has_controllers: bool) -> Self {
        let (objects, crd) = every_kind::objects(server).await;
        let cluster = Cluster::new(server.client());
        let mut by_openapi = Comparer::new();
        for version in ["v1", "v2"] {
            let document =
                cluster.get_path(&format!("/openapi/v3/apis/becalm.example/{version}")).await;
            by_openapi = by_openapi.openapi(&document.unwrap()).unwrap();
        }
        let mut walk = Self {
            cluster,
            by_openapi,
            has_controllers,
            comparer: crate::exact_comparer(server).await.crd(&crd).unwrap(),
            rng: Rng::with_seed(setting("BECALM_SEED", 1)),
            seen: BTreeMap::new(),
            rulings: BTreeMap::new(),
        };
        for object in objects {
            let crd = (object["kind"] == "Orchard").then_some(&crd);
            let mutator = Mutator::new(&walk.cluster, &object, crd).await;
            walk.run(object, &mutator).await;
        }

        println!("{:#?}", walk.seen);
        for class in [
            "apply Same",
            "apply OwnershipOnly",
            "apply Drift",
            "typed Same",
            "typed Drift",
            "replace Same",
            "replace Drift",
            "stripped Unknown",
            "stripped Drift",
            "no CRD Same",
            "no CRD Drift",
            "OpenAPI Same",
            "OpenAPI Drift",
            "owner editor",
            "owner peer",
            "shared field",
        ] {
            assert!(walk.seen.contains_key(class), "the walk never met: {class}");
        }
        walk
    }

    async fn run(&mut self, original: Value, mutator: &Mutator) {
        // Its custom resources need the CRD as it is, so its edits are only dry-run.
        let is_frozen = original["kind"] == "CustomResourceDefinition";
        let mut applied = original.clone();
        self.cluster.apply(&applied, US).await.unwrap();
        assert!(self.check(&applied).await.is_some(), "the server refuses {applied}");
        for _ in 0..setting("BECALM_STEPS", 12) {
            let action = if is_frozen { 0 } else { self.rng.u8(..8) };
            for _ in 0..TRIES {
                let mut live = self.cluster.get(&applied).await.unwrap();
                if self.has_controllers {
                    remove_controllers_marks(&mut live);
                }
                let done = match action {
                    0..4 => {
                        let edit = mutator.edit(&mut self.rng, &applied, &live);
                        let desired = if action == 3 {
                            Some(original.clone())
                        } else {
                            edited(&applied, edit)
                        };
                        self.change_desired(&mut applied, desired, action > 0).await
                    }
                    4 | 5 => {
                        let edit = mutator.edit(&mut self.rng, &live, &live);
                        self.edit_from_outside(&applied, edit).await
                    }
                    _ => {
                        // The peer applies most of our fields too, so that they have two owners.
                        let edit = mutator.edit(&mut self.rng, &applied, &live);
                        self.apply_as_peer(&applied, edited(&applied, edit)).await
                    }
                };
                if done.is_some() {
                    break;
                }
            }
        }
    }

    async fn change_desired(
        &mut self,
        applied: &mut Value,
        desired: Option<Value>,
        send: bool,
    ) -> Option<()> {
        let desired = desired?;
        self.check(&desired).await.map(drop)?;
        if send {
            unless_refused(self.cluster.apply(&desired, US).await)?;
            *applied = desired;
            self.check(applied).await.map(drop)?;
        }
        Some(())
    }

    async fn edit_from_outside(&mut self, applied: &Value, edit: Option<Value>) -> Option<()> {
        let edit = edit?;
        let before = self.cluster.get(applied).await.unwrap();
        let after = unless_refused(self.cluster.patch(applied, &edit, "editor").await)?;
        let diff = self.check(applied).await?;
        let pointer = edit[0]["path"].as_str()?;
        let value = &edit[0]["value"];
        let took_effect =
            after.pointer(pointer) == Some(value) && before.pointer(pointer) != Some(value);
        // A list item or a key that is replaced is another item, not this one edited.
        for change in
            diff.changes().iter().filter(|change| took_effect && change.pointer() == pointer)
        {
            if change.live() == Some(value) && !value.is_null() {
                assert_eq!(change.owner(), Some("editor"), "{edit} on {after}");
                self.count("owner editor".into());
            }
        }
        Some(())
    }

    async fn apply_as_peer(&mut self, applied: &Value, theirs: Option<Value>) -> Option<()> {
        let theirs = theirs?;
        unless_refused(self.cluster.apply(&theirs, "peer").await)?;
        let diff = self.check(applied).await?;
        self.count("shared field".into());
        for change in
            diff.changes().iter().filter(|change| change.live().is_some_and(Value::is_string))
        {
            if change.live() == theirs.pointer(change.pointer())
                && applied.pointer(change.pointer()).is_some_and(Value::is_string)
            {
                assert!(change.owners().any(|owner| owner == "peer"), "{change:?} after {theirs}");
                self.count("owner peer".into());
            }
        }
        Some(())
    }

    fn record(&mut self, diff: &Diff, desired: &Value, ruling: &Ruling) {
        let removes = diff.changes().iter().any(|change| change.wanted().is_none());
        let version = &desired["apiVersion"];
        let kind = &desired["kind"];
        let [live, result] = [&ruling.live, &ruling.result].map(judge::content);
        let changes = json_patch::diff(&live, &result);
        let is_foreseeable = changes == json_patch::diff(&unnumbered(live), &unnumbered(result));
        if kind != "Orchard" && diff.doubts().is_empty() && is_foreseeable {
            let verdict = format!("{:?}", ruling.verdict);
            self.rulings.entry(format!("{version} {kind} {verdict} {removes}")).or_insert_with(
                || json!({"desired": desired, "live": ruling.live, "verdict": verdict, "changes": changes}),
            );
        }
    }

    fn count(&mut self, class: String) {
        *self.seen.entry(class).or_default() += 1;
    }

    /// Checks every way of comparing. `None` if the server would refuse `desired`.
    async fn check(&mut self, desired: &Value) -> Option<Diff> {
        let ruling = unless_refused(judge::apply(&self.cluster, desired, US).await)?;
        let diff = self.comparer.compare(desired, &ruling.live, US).unwrap();
        self.agree("apply", &diff, desired, &ruling);
        self.check_patch(&diff, desired, &ruling);
        self.record(&diff, desired, &ruling);

        let mut stripped = ruling.live.clone();
        stripped["metadata"]["managedFields"] = json!([]);
        let blind = self.comparer.compare(desired, &stripped, US).unwrap();
        let is_safe = match blind.verdict() {
            // Whether a Node keeps a new item of `podCIDRs` depends on whether the old one is pruned.
            Verdict::Drift if blind.to_string().contains("podCIDRs") => {
                ruling.verdict != Verdict::Same
            }
            Verdict::Drift => ruling.verdict == Verdict::Drift,
            // An object with nothing to own needs no managedFields.
            Verdict::Same => ruling.verdict != Verdict::Drift,
            verdict => verdict == Verdict::Unknown,
        };
        assert!(is_safe, "stripped: {blind}\n{desired}\n{}", ruling.live);
        self.count(format!("stripped {:?}", blind.verdict()));

        if desired["kind"] == "Orchard" {
            let guess = Comparer::new().compare(desired, &ruling.live, US).unwrap();
            assert!(
                guess.verdict() != Verdict::Same || ruling.verdict != Verdict::Drift,
                "no CRD: {desired}\n{}",
                ruling.live
            );
            assert!(
                guess.verdict() != Verdict::OwnershipOnly || ruling.verdict != Verdict::Drift,
                "no CRD: {desired}\n{}",
                ruling.live
            );
            self.count(format!("no CRD {:?}", guess.verdict()));
            let learned = self.by_openapi.compare(desired, &ruling.live, US).unwrap();
            self.agree("OpenAPI", &learned, desired, &ruling);
        }
        if let Some(ruling) = unless_refused(judge::replace(&self.cluster, desired).await) {
            let mut stripped = ruling.live.clone();
            stripped["metadata"]["managedFields"].take();
            let diff = self.comparer.equivalent(desired, &stripped).unwrap();
            self.agree("replace", &diff, desired, &ruling);
            self.check_patch(&diff, desired, &ruling);
        }
        match desired["kind"].as_str()? {
            "Deployment" => self.check_typed::<apps::Deployment>(desired).await,
            "StatefulSet" => self.check_typed::<apps::StatefulSet>(desired).await,
            "HorizontalPodAutoscaler" if desired["apiVersion"] == "autoscaling/v2" => {
                self.check_typed::<autoscaling::HorizontalPodAutoscaler>(desired).await
            }
            "CronJob" => self.check_typed::<batch::CronJob>(desired).await,
            "Secret" => self.check_typed::<core::Secret>(desired).await,
            "Service" => self.check_typed::<core::Service>(desired).await,
            "NetworkPolicy" => self.check_typed::<networking::NetworkPolicy>(desired).await,
            "RoleBinding" => self.check_typed::<rbac::RoleBinding>(desired).await,
            "Orchard" => self.check_typed::<DynamicObject>(desired).await,
            _ => None,
        };
        Some(diff)
    }

    async fn check_typed<K: Serialize + DeserializeOwned>(
        &mut self,
        desired: &Value,
    ) -> Option<()> {
        let desired: K = serde_json::from_value(desired.clone()).ok()?;
        let sent = json!(desired);
        let ruling = unless_refused(judge::apply(&self.cluster, &sent, US).await)?;
        let diff = self.comparer.compare(&desired, &typed::<K>(ruling.live.clone()), US).unwrap();
        self.agree("typed", &diff, &sent, &ruling);
        Some(())
    }

    fn agree(&mut self, way: &str, diff: &Diff, desired: &Value, ruling: &Ruling) {
        let is_excused = |doubt: &Doubt| match doubt {
            Doubt::Admission { .. } => way == "replace",
            Doubt::NoManagedFields => ruling.live["metadata"]["managedFields"].is_null(),
            doubt => matches!(doubt, Doubt::FeatureGate { .. }),
        };
        if diff.verdict() != Verdict::Unknown || !diff.doubts().iter().all(is_excused) {
            assert_eq!(
                diff.verdict(),
                ruling.verdict,
                "{way}: {diff}\n{}",
                report(desired, ruling)
            );
        }
        self.count(format!("{way} {:?}", diff.verdict()));
    }

    fn check_patch(&self, diff: &Diff, desired: &Value, ruling: &Ruling) {
        let mut patched = ruling.live.clone();
        json_patch::patch(&mut patched, &typed::<json_patch::Patch>(diff.to_json_patch())).unwrap();
        let left = json_patch::diff(
            &unnumbered(judge::content(&patched)),
            &unnumbered(judge::content(&ruling.result)),
        );
        let is_doubted = |operation: &json_patch::PatchOperation| {
            diff.doubts().contains(&Doubt::DualStack)
                && operation.path().as_str().starts_with("/spec/ipFamilies")
        };
        assert!(
            left.iter().all(is_doubted),
            "the patch leaves {left}\n{diff}\n{}",
            report(desired, ruling)
        );
    }
}

/// These come at any moment, so edits that drew on them would differ from run to run.
fn remove_controllers_marks(live: &mut Value) {
    let is_ours = |name: &str| !name.contains("kubernetes.io") && !name.contains("k8s.io");
    live["metadata"].as_object_mut().unwrap().retain(|field, value| {
        match (field.as_str(), &mut *value) {
            ("annotations", Value::Object(map)) => map.retain(|name, _| is_ours(name)),
            ("finalizers", Value::Array(list)) => {
                list.retain(|it| it.as_str().is_some_and(is_ours))
            }
            _ => {}
        }
        *value != json!({}) && *value != json!([])
    });
}

fn report(desired: &Value, ruling: &Ruling) -> String {
    let changes = json_patch::diff(&judge::content(&ruling.live), &judge::content(&ruling.result));
    format!("the server does {changes}\ndesired: {desired}\nlive: {}", ruling.live)
}

fn edited(object: &Value, edit: Option<Value>) -> Option<Value> {
    let mut object = object.clone();
    json_patch::patch(&mut object, &typed::<json_patch::Patch>(edit?)).ok()?;
    Some(object)
}

/// Without what the server numbers by itself, and the null that 1.33 writes into each template.
fn unnumbered(value: Value) -> Value {
    const LEFT_OUT: [&str; 6] = [
        "nodePort",
        "healthCheckNodePort",
        "clusterIP",
        "clusterIPs",
        "deprecated.daemonset.template.generation",
        "creationTimestamp",
    ];
    match value {
        Value::Array(items) => items.into_iter().map(unnumbered).collect(),
        Value::Object(members) => members
            .into_iter()
            .filter(|(key, _)| !LEFT_OUT.contains(&key.as_str()))
            .map(|(key, value)| (key, unnumbered(value)))
            .collect(),
        value => value,
    }
}
