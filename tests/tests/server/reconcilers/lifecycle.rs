//! Finalizers and data, one pass at a time.

use k8s_openapi::api::core::v1::PersistentVolumeClaim;

use super::*;

const FINALIZER: &str = "v1.children.becalm.rs/shops";

fn claim(fixture: &Fixture<'_>) -> Value {
    let mut claim = fixture.object("v1", "PersistentVolumeClaim", "data");
    claim["spec"] =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    claim
}

#[tokio::test]
async fn a_finalizer_comes_just_before_the_first_child_that_needs_one_and_data_outlives_it() {
    let fixture = with_shops().await;
    let elsewhere = with_shops().await;
    let user = fixture.server.superuser(&format!("shops-{}", fixture.namespace)).await.unwrap();
    let operator = operator(&fixture, user.client());
    let far = elsewhere.object("v1", "ConfigMap", "far");
    let reconcile = async |shop: &Shop, pass: &Context<'_>| {
        pass.apply(&typed::<PersistentVolumeClaim>(claim(&fixture))).await?;
        pass.apply(&page(shop, "near")).await?;
        if shop.spec.mode == "far" {
            pass.apply(&typed::<ConfigMap>(far.clone())).await?;
        }
        Ok(())
    };
    let shop = fixture.put(&shop(&fixture, "shop", json!({}))).await;
    let pass =
        async || operator.run_once(&typed(fixture.get(&shop).await), &reconcile).await.unwrap();
    pass().await;
    assert_eq!(fixture.get(&shop).await["metadata"]["finalizers"], Value::Null);
    assert_eq!(fixture.get(&claim(&fixture)).await["metadata"]["ownerReferences"], Value::Null);

    fixture.patch(&shop, json!({"spec": {"mode": "far"}})).await;
    let proxy = fixture.server.proxy(&user).await.unwrap();
    proxy.intercept(|call| {
        (call.is_write() && call.name() == Some("far")).then(becalm_testenv::Fault::hold)
    });
    let stored = typed(fixture.get(&shop).await);
    let watched = super::operator(&fixture, proxy.client());
    assert!(proxy.unless_held(watched.run_once(&stored, &reconcile)).await.is_none());
    assert_eq!(fixture.get(&shop).await["metadata"]["finalizers"], json!([FINALIZER]));
    pass().await;
    assert!(exists(&elsewhere, &far).await);

    fixture.delete(&shop, "Background").await;
    let finish = async || {
        pass().await;
        Ok((!exists(&fixture, &shop).await).then_some(()))
    };
    eventually("the parent has gone", finish).await.unwrap();
    assert!(!exists(&elsewhere, &far).await);
    assert_eq!(fixture.get(&claim(&fixture)).await["metadata"]["deletionTimestamp"], Value::Null);
}

#[tokio::test]
async fn data_that_may_be_lost_refers_to_its_parent_and_stops_when_that_is_taken_back() {
    let fixture = with_shops().await;
    let shop = fixture.put(&shop(&fixture, "shop", json!({}))).await;
    let reconcile = async |_: &Shop, pass: &Context<'_>| {
        pass.apply(&typed::<PersistentVolumeClaim>(claim(&fixture))).await?;
        Ok(())
    };
    let careful = || operator(&fixture, fixture.server.client());
    for (operator, owner) in
        [(careful().allow_data_loss(), json!("shop")), (careful(), Value::Null)]
    {
        operator.run_once(&typed(fixture.get(&shop).await), &reconcile).await.unwrap();
        assert_eq!(
            fixture.get(&claim(&fixture)).await["metadata"]["ownerReferences"][0]["name"],
            owner
        );
    }
}

#[tokio::test]
async fn no_work_begins_for_a_parent_whose_deletion_came_before_its_finalizer() {
    let fixture = with_shops().await;
    let mut shop = shop(&fixture, "shop", json!({}));
    shop["metadata"]["finalizers"] = json!(["other.example/hold"]);
    let stale: Shop = typed(fixture.put(&shop).await);
    let going: Shop = typed(fixture.delete(&shop, "Background").await);
    let never = async |_: &Shop, _: &Context<'_>| Err("it was called".into());
    let operator =
        operator(&fixture, fixture.server.client()).finalizer("test.example/buckets", never);
    for parent in [&stale, &going] {
        assert_eq!(operator.run_once(parent, never).await, Ok(None));
    }
    fixture.patch(&shop, json!({"metadata": {"finalizers": null}})).await;
    assert_eq!(operator.run_once(&stale, never).await, Ok(None));
}

#[tokio::test]
async fn a_new_parent_costs_four_requests_and_one_for_each_child() {
    let fixture = with_shops().await;
    let user = fixture.server.superuser(&format!("shops-{}", fixture.namespace)).await.unwrap();
    let _running = start(operator(&fixture, user.client()).without_events());
    let create = async |name: &str, pages: Value| {
        let shop = fixture.put(&shop(&fixture, name, json!({"pages": pages}))).await;
        fixture.until(&shop, |it| has_ready(it, "True")).await;
    };
    // The first parent starts the watch.
    create("first", json!(["first"])).await;
    let audit = fixture.server.audit();
    create("second", json!(["a", "b"])).await;
    let requests = audit.requests().await.unwrap().user(user.name());
    let named = requests.iter().filter(|it| it.name().is_some_and(|name| name != "first"));
    let sent: Vec<_> =
        named.map(|it| (it.verb(), it.name().unwrap(), it.code().unwrap())).collect();
    let check = ("get", "second", 200);
    let patch = ("patch", "second", 200);
    // A later pass may read a child that its cache does not have yet.
    assert_eq!(sent[..6], [check, patch, ("patch", "a", 201), ("patch", "b", 201), patch, patch]);
}

/// The watch sees only what a set has labelled, so a new parent's create can meet any of these.
#[tokio::test]
async fn a_create_without_a_read_leaves_a_strangers_object_alone() {
    let fixture = with_shops().await;
    let _running = start(operator(&fixture, fixture.server.client()));
    let owner =
        fixture.put(&fixture.object("v1", "Secret", "owner")).await["metadata"]["uid"].take();
    let owners = json!([{"apiVersion": "v1", "kind": "Secret", "name": "owner", "uid": owner, "controller": true}]);
    for (name, content) in [
        ("plain", json!({"data": {"theirs": "1"}})),
        ("immutable", json!({"immutable": true})),
        ("controlled", json!({"metadata": {"ownerReferences": owners}})),
    ] {
        let theirs = crate::changed(fixture.object("v1", "ConfigMap", name), content);
        let theirs = fixture.put(&theirs).await;
        let shop = fixture.put(&shop(&fixture, name, json!({"pages": [name]}))).await;
        let shop = fixture.until(&shop, |it| has_ready(it, "False")).await;
        assert_eq!(fixture.get(&theirs).await, theirs, "{}", shop["status"]);
    }
}
