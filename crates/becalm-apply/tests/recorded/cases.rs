//! The cases. Each has an object of its own, in the namespace `default`.

use std::sync::Arc;

use becalm_apply::{Applier, Apply, Conflicts, Observation, Observer, Recreate};
use k8s_openapi::api::{
    apps::v1::{Deployment, StatefulSet},
    batch::v1::Job,
    core::v1::{ConfigMap, PersistentVolumeClaim, Secret, Service},
    scheduling::v1::PriorityClass,
};
use kube::{Resource, api::PropagationPolicy::Background};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::tape::Tape;

const CORE: &str = "/api/v1/namespaces/default";
const APPS: &str = "/apis/apps/v1/namespaces/default";
const BATCH: &str = "/apis/batch/v1/namespaces/default";

pub(crate) async fn play(tape: &Tape) {
    repairs(Case::new(tape, "A Deployment is created, changed and repaired")).await;
    leftovers(Case::new(tape, "A default, and then someone's probe, is in the way")).await;
    takeover(Case::new(tape, "A Service that someone created is taken over")).await;
    recreates(Case::new(tape, "A PriorityClass gets another value")).await;
    carried(Case::new(tape, "A Secret gets another type, and keeps its password")).await;
    growth(Case::new(tape, "A StatefulSet's claims grow")).await;
    stamps(Case::new(tape, "A stamp is added")).await;
    deletes(Case::new(tape, "Deletes pass their checks")).await;
    prunes(Case::new(tape, "A set is pruned")).await;
    runs(Case::new(tape, "A Job runs once for each value")).await;
}

struct Case<'t> {
    tape: &'t Tape,
    applier: Applier,
}

impl<'t> Case<'t> {
    fn new(tape: &'t Tape, title: &str) -> Self {
        tape.note(format!("\n# {title}"));
        let applier = Applier::new(tape.client(), "us", Conflicts::Force).observer(tape.clone());
        Self { tape, applier }
    }

    async fn run<K: Kind>(&self, apply: Apply<'_, K>) -> Option<Arc<K>> {
        let result = apply.await;
        self.tape.note(match &result {
            Ok(applied) => {
                let remaining = applied.remaining().into_iter().map(|it| format!("; {it}"));
                format!("= {}{}", applied.outcome(), remaining.collect::<String>())
            }
            Err(error) => format!("= {error} (permanent: {})", error.is_permanent()),
        });
        Some(result.ok()?.into_object())
    }

    async fn apply<K: Kind>(&self, desired: &K) -> Option<Arc<K>> {
        self.run(self.applier.apply(desired)).await
    }

    async fn look<K: Kind>(&self, apply: Apply<'_, K>) {
        self.tape
            .note(format!("= would change: {}", apply.look_only().await.unwrap().diff().unwrap()));
    }
}

impl Observer for Tape {
    fn applied(&self, seen: &Observation) {
        if let Some(cause) = seen.cause() {
            self.note(format!("  heard: {} {} ({cause:?})", seen.target(), seen.outcome()));
        }
    }

    fn deleted(&self, seen: &Observation) {
        self.applied(seen);
    }
}

trait Kind: Resource<DynamicType = ()> + Serialize + DeserializeOwned + Send + Sync + 'static {}
impl<K: Resource<DynamicType = ()> + Serialize + DeserializeOwned + Send + Sync + 'static> Kind
    for K
{
}

fn object<K: Kind>(name: &str, mut body: Value) -> K {
    body["metadata"] = json!({"name": name, "namespace": "default"});
    serde_json::from_value(body).unwrap()
}

fn workload(image: &str, more: Value) -> Value {
    let labels = json!({"app": "a"});
    let pod = json!({"containers": [{"name": "a", "image": image}]});
    let mut body = json!({"spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}}});
    json_patch::merge(&mut body["spec"], &more);
    body
}

async fn repairs(case: Case<'_>) {
    let web = |image| object::<Deployment>("web", workload(image, json!({"replicas": 2})));
    let live = case.apply(&web("a:1")).await;
    case.run(case.applier.apply(&web("a:1")).cached(live)).await;
    case.look(case.applier.apply(&web("a:2"))).await;
    case.apply(&web("a:2")).await;
    case.apply(&web("a:latest")).await;
    case.tape
        .outside("PATCH", &format!("{APPS}/deployments/web"), json!({"spec": {"replicas": 5}}))
        .await;
    case.run(case.applier.apply(&web("a:latest")).ignore("spec.replicas")).await;
    case.tape.lose_next_answer("PATCH");
    case.apply(&web("a:latest")).await;
    case.tape.outside("DELETE", &format!("{APPS}/deployments/web"), json!({})).await;
    case.apply(&web("a:latest")).await;
}

async fn leftovers(case: Case<'_>) {
    let probed = |probe: Value| json!({"template": {"spec": {"containers": [{"name": "a", "image": "a:1", "livenessProbe": probe}]}}});
    let mut spec = probed(json!({"tcpSocket": {"port": 80}}));
    case.apply(&object::<Deployment>("api", workload("", spec.clone()))).await;
    spec["strategy"] = json!({"type": "Recreate"});
    let api = object::<Deployment>("api", workload("", spec));
    case.look(case.applier.apply(&api)).await;
    case.apply(&api).await;
    let edit = json!({"spec": probed(json!({"exec": {"command": ["true"]}}))});
    case.tape.outside("PATCH", &format!("{APPS}/deployments/api"), edit).await;
    case.run(Applier::new(case.tape.client(), "us", Conflicts::Fail).apply(&api)).await;
    case.apply(&api).await;
}

async fn takeover(case: Case<'_>) {
    let service = |selector: Value| {
        object::<Service>("old", json!({"spec": {"selector": selector, "ports": [{"port": 80}]}}))
    };
    let mut old = json!(service(json!({"app": "a"})));
    old["metadata"]["labels"] = json!({"stale": "yes"});
    case.tape.outside("POST", &format!("{CORE}/services"), old).await;
    let new = service(json!({"app": "b"}));
    case.run(case.applier.apply(&new).never_adopt()).await;
    case.look(case.applier.apply(&new).take_over_once("editor")).await;
    case.run(case.applier.apply(&new).take_over_once("editor")).await;
}

async fn recreates(case: Case<'_>) {
    let class = |value: u32| object::<PriorityClass>("high", json!({"value": value}));
    let recreate = |value, how: Recreate| case.applier.apply(&class(value)).recreate(how);
    case.apply(&class(1)).await;
    case.apply(&class(2)).await;
    case.run(recreate(2, Recreate::new(Background).only("preemptionPolicy"))).await;
    case.run(recreate(2_000_000_000, Recreate::new(Background))).await;
    case.look(recreate(2, Recreate::new(Background))).await;
    case.run(recreate(2, Recreate::new(Background))).await;
    case.tape.lose_next_answer("DELETE");
    case.run(recreate(3, Recreate::new(Background))).await;
}

async fn carried(case: Case<'_>) {
    let login = |kind: &str, password: &str| {
        let secret =
            object::<Secret>("login", json!({"type": kind, "stringData": {"password": password}}));
        case.applier
            .apply(&secret)
            .fill("data.password")
            .recreate(Recreate::new(Background).keep_ignored())
    };
    case.run(login("a", "first")).await;
    let live = case.run(login("b", "second")).await.unwrap();
    assert_eq!(live.data.as_ref().unwrap()["password"].0, b"first");
    case.tape.outside("PATCH", &format!("{CORE}/secrets/login"), json!({"data": null})).await;
    case.look(login("b", "third")).await;
    case.run(login("b", "third")).await;
}

async fn growth(case: Case<'_>) {
    let claim = |size: &str| json!({"accessModes": ["ReadWriteOnce"], "storageClassName": "fast", "resources": {"requests": {"storage": size}}});
    let set = |size: &str| {
        let templates = json!([{"metadata": {"name": "data"}, "spec": claim(size)}]);
        let body = workload("a:1", json!({"serviceName": "db", "volumeClaimTemplates": templates}));
        case.applier.apply(&object::<StatefulSet>("db", body)).grow_claims()
    };
    let class = json!({"metadata": {"name": "fast"}, "provisioner": "a.example", "allowVolumeExpansion": true});
    case.tape.outside("POST", "/apis/storage.k8s.io/v1/storageclasses", class).await;
    let stored = json!({"metadata": {"name": "data-db-0"}, "spec": claim("1Gi")});
    case.tape.outside("POST", &format!("{CORE}/persistentvolumeclaims"), stored).await;
    case.run(set("1Gi")).await;
    case.run(set("2Gi")).await;
    let bound = json!({"status": {"phase": "Bound", "capacity": {"storage": "1Gi"}}});
    case.tape
        .outside("PATCH", &format!("{CORE}/persistentvolumeclaims/data-db-0/status"), bound)
        .await;
    case.run(set("500Mi")).await;
    case.run(set("2Gi")).await;
    case.tape
        .outside(
            "PATCH",
            &format!("{APPS}/statefulsets/db"),
            json!({"metadata": {"finalizers": null}}),
        )
        .await;
    case.run(set("2Gi")).await;
}

async fn stamps(case: Case<'_>) {
    let map = object::<ConfigMap>("stamped", json!({"data": {"a": "1"}}));
    let live = case.apply(&map).await;
    let stamping = || Applier::new(case.tape.client(), "us", Conflicts::Force).stamp();
    let live = case.run(stamping().apply(&map).cached(live)).await;
    case.run(stamping().apply(&map).cached(live)).await;
}

async fn deletes(case: Case<'_>) {
    let note = |result: Result<_, becalm_apply::Error>| {
        case.tape.note(result.map_or_else(|error| format!("= {error}"), |it| format!("= {it:?}")));
    };
    let map = |name| object::<ConfigMap>(name, json!({"data": {"a": "1"}}));
    case.tape.outside("POST", &format!("{CORE}/configmaps"), json!(map("theirs"))).await;
    note(case.applier.delete(&map("theirs")).await);
    for loses_answer in [false, true] {
        case.apply(&map("ours")).await;
        if loses_answer {
            case.tape.lose_next_answer("DELETE");
        }
        note(case.applier.delete(&map("ours")).await);
    }
    note(case.applier.delete(&map("ours")).await);
    let spec =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let claim = object::<PersistentVolumeClaim>("data", json!({"spec": spec}));
    case.apply(&claim).await;
    note(case.applier.delete(&claim).await);
    note(case.applier.delete(&claim).allow_data_loss().await);
}

async fn prunes(case: Case<'_>) {
    let parent =
        case.apply(&object::<ConfigMap>("parent", json!({"data": {"a": "1"}}))).await.unwrap();
    for wanted in [&["a", "b"][..], &["a"]] {
        let children = case.applier.children(&*parent).kind::<Secret>();
        for name in wanted {
            children.apply(&object::<Secret>(name, json!({}))).await.unwrap();
        }
        let pruned = children.prune().await;
        case.tape.note(format!(
            "= pruned {}, finished: {}",
            pruned.deleted().len(),
            pruned.is_finished()
        ));
    }
}

async fn runs(case: Case<'_>) {
    let owner =
        case.apply(&object::<ConfigMap>("owner", json!({"data": {"a": "1"}}))).await.unwrap();
    let run = async |image: &str| {
        let pod = json!({"restartPolicy": "Never", "containers": [{"name": "a", "image": image}]});
        let job = object::<Job>("migrate", json!({"spec": {"template": {"spec": pod}}}));
        let has_finished =
            |job: &Job| job.status.as_ref().is_some_and(|it| it.succeeded == Some(1));
        let result =
            case.applier.apply(&job).owner(&*owner).once(image, has_finished).await.unwrap();
        let outcome = result.applied().map(|it| it.outcome().to_string());
        case.tape.note(format!(
            "= {}",
            outcome.unwrap_or_else(|| format!("{:?}", result.skipped().unwrap()))
        ));
    };
    run("a:1").await;
    run("a:2").await;
    case.tape
        .outside(
            "PATCH",
            &format!("{BATCH}/jobs/migrate/status"),
            json!({"status": {"succeeded": 1}}),
        )
        .await;
    run("a:2").await;
    run("a:1").await;
}
