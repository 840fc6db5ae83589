//! A cluster-scoped parent with a bucket in an outside service, a Secret that it names, and children in
//! other namespaces.

use std::{
    collections::BTreeSet,
    sync::{
        Mutex,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
};

use becalm_tests::operator::condition;
use k8s_openapi::api::core::v1::Secret;

use super::*;

#[derive(CustomResource, Clone, Debug, Deserialize, Serialize)]
#[kube(group = "test.example", version = "v1", kind = "Renter")]
#[kube(status = "ShopStatus", schema = "disabled")]
struct RenterSpec {
    login: String,
    namespaces: Vec<String>,
}

/// Stands in for the outside service.
#[derive(Default)]
struct Buckets {
    names: Mutex<BTreeSet<String>>,
    is_down: AtomicBool,
}

impl Buckets {
    async fn set(&self, name: String, exists: bool) -> Result<(), &'static str> {
        let mut names = self.names.lock().unwrap();
        match (self.is_down.load(SeqCst), exists) {
            (true, _) => return Err("the bucket service is down"),
            (false, true) => names.insert(name),
            (false, false) => names.remove(&name),
        };
        Ok(())
    }
}

/// The whole operator. `home` is the namespace of the logins.
async fn run(client: Client, home: &str, buckets: &Buckets) -> Result<(), Error> {
    Operator::<Renter>::new(client, "renters")
        .without_election()
        .shutdown_on(std::future::pending())
        .finalizer("test.example/bucket", async |renter, _| {
            Ok(buckets.set(renter.name_any(), false).await?)
        })
        .run(async |renter, children| {
            buckets.set(renter.name_any(), true).await?;
            let login = children.read_in::<Secret>(home, &renter.spec.login).await?;
            for namespace in &renter.spec.namespaces {
                let metadata = json!({"name": "login", "namespace": namespace});
                children
                    .apply(&typed::<Secret>(json!({"metadata": metadata, "data": login.data})))
                    .await?;
            }
            Ok(())
        })
        .await
}

#[tokio::test]
async fn a_bucket_and_the_copies_of_a_secret_live_as_long_as_their_parent() {
    let home = with_shops().await;
    let a = with_shops().await;
    let b = with_shops().await;
    let buckets = Buckets::default();
    let any = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let crd = json!({"metadata": {"name": "renters.test.example"}, "spec": {
        "group": "test.example", "scope": "Cluster", "names": {"kind": "Renter", "plural": "renters"},
        "versions": [{"name": "v1", "served": true, "storage": true, "subresources": {"status": {}},
            "schema": {"openAPIV3Schema": any}}]}});
    home.server.install_crd(&typed(crd)).await.unwrap();
    let renter = json!({"apiVersion": "test.example/v1", "kind": "Renter", "metadata": {"name": "acme"},
        "spec": {"login": "source", "namespaces": [a.namespace, b.namespace]}});
    let says =
        |it: &Value, text: &str| condition(it, "Ready")["message"].to_string().contains(text);
    let copy = |fixture: &Fixture<'_>| fixture.object("v1", "Secret", "login");

    let story = async {
        home.put(&renter).await;
        let told = home.until(&renter, |it| says(it, "source does not exist")).await;
        assert_eq!(told["metadata"]["finalizers"], json!(["test.example/bucket"]));
        assert_eq!(buckets.names.lock().unwrap().len(), 1);
        for key in ["b25l", "dHdv"] {
            let mut source = home.object("v1", "Secret", "source");
            source["data"] = json!({"key": key});
            home.put(&source).await;
            for fixture in [&a, &b] {
                fixture.until(&copy(fixture), |it| it["data"]["key"] == key).await;
            }
        }
        edit(&home, &renter, json!({"namespaces": [a.namespace]}), "True").await;
        assert!(!exists(&b, &copy(&b)).await);

        buckets.is_down.store(true, SeqCst);
        home.delete(&renter, "Background").await;
        home.until(&renter, |it| says(it, "is down") && has_ready(it, "False")).await;
        assert!(exists(&a, &copy(&a)).await);
        a.patch(&copy(&a), json!({"metadata": {"finalizers": ["test.example/slow"]}})).await;
        buckets.is_down.store(false, SeqCst);
        home.until(&renter, |it| says(it, "login: it has yet to go")).await;
        a.patch(&copy(&a), json!({"metadata": {"finalizers": null}})).await;
        home.until_gone(&renter).await;
        assert!(buckets.names.lock().unwrap().is_empty() && !exists(&a, &copy(&a)).await);
    };
    tokio::select! {
        ended = run(home.server.client(), &home.namespace, &buckets) => panic!("{ended:?}"),
        () = story => {}
    }
}
