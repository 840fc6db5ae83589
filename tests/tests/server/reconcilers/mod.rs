//! Reconcilers that becalm-operator runs.

mod leading;
mod lifecycle;
mod reporting;
mod tenant;

use becalm_operator::{Context, Error, Failure, Operator};
use becalm_tests::{database::has_ready, eventually};
use k8s_openapi::{api::core::v1::ConfigMap, apimachinery::pkg::apis::meta::v1::Condition};
use kube::{Client, CustomResource, ResourceExt, api::ApiResource};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::{sync::OnceCell, task::JoinHandle};

use crate::{Fixture, typed};

const US: &str = "shops";

#[derive(CustomResource, Clone, Debug, Default, Deserialize, Serialize)]
#[kube(group = "test.example", version = "v1", kind = "Shop", namespaced)]
#[kube(status = "ShopStatus", schema = "disabled")]
#[serde(default)]
struct ShopSpec {
    pages: Vec<String>,
    mode: String,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
struct ShopStatus {
    observed_generation: Option<i64>,
    conditions: Vec<Condition>,
    count: u32,
}

/// A namespace on a server that has Shops. Their schema lets anything in.
async fn with_shops() -> Fixture<'static> {
    // Each installation restarts the garbage collector, which other tests are waiting for.
    static INSTALLED: OnceCell<ApiResource> = OnceCell::const_new();
    let fixture = Fixture::with_controllers().await;
    let any = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let schema = json!({"spec": any, "status": any});
    INSTALLED.get_or_init(|| crate::install_kind_on(fixture.server, "Shop", schema)).await;
    fixture
}

fn shop(fixture: &Fixture<'_>, name: &str, spec: Value) -> Value {
    let mut shop = fixture.object("test.example/v1", "Shop", name);
    shop["spec"] = spec;
    shop
}

fn page(shop: &Shop, name: &str) -> ConfigMap {
    typed(json!({"metadata": {"name": name, "namespace": shop.namespace()}}))
}

/// It stops only when its task is aborted, so that it leaves the signals of the tests' process alone.
fn operator(fixture: &Fixture<'_>, client: Client) -> Operator<Shop> {
    let operator = Operator::new(client, US).namespaces([&fixture.namespace]).without_election();
    operator.shutdown_on(std::future::pending())
}

/// Applies the pages, unless the mode ends the pass before that.
async fn reconcile(shop: &Shop, pass: &Context<'_>) -> Result<(), Failure> {
    match &*shop.spec.mode {
        "down" => return Err(format!("request {} was not answered", fastrand::u32(..)).into()),
        "wrong" => return Err(Failure::permanent("no such size")),
        "panic" => panic!("the password is hunter2"),
        _ => {}
    }
    for name in &shop.spec.pages {
        pass.apply(&page(shop, name)).await?;
    }
    let count =
        if shop.spec.mode == "unfit" { json!("many") } else { json!(shop.spec.pages.len()) };
    pass.set_status(json!({"count": count}));
    Ok(())
}

/// Aborts its operator when it is dropped.
struct Running(JoinHandle<Result<(), Error>>);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.abort();
    }
}

fn start(operator: Operator<Shop>) -> Running {
    Running(tokio::spawn(operator.run(reconcile)))
}

/// Changes the spec, and waits until `Ready` has this status for it.
async fn edit(fixture: &Fixture<'_>, shop: &Value, spec: Value, ready: &str) -> Value {
    let generation =
        fixture.patch(shop, json!({"spec": spec})).await["metadata"]["generation"].take();
    fixture
        .until(shop, |it| it["metadata"]["generation"] == generation && has_ready(it, ready))
        .await
}

async fn exists(fixture: &Fixture<'_>, object: &Value) -> bool {
    fixture
        .api(object)
        .await
        .get_opt(object["metadata"]["name"].as_str().unwrap())
        .await
        .unwrap()
        .is_some()
}

async fn until(what: &str, test: impl Fn() -> bool) {
    eventually(what, async || Ok(test().then_some(()))).await.unwrap();
}
