//! Finalizers and data, one pass at a time.

use k8s_openapi::api::core::v1::PersistentVolumeClaim;

use super::*;

const FINALIZER: &str = "v1.children.becalm.rs/shops";

fn claim(lab: &Lab<'_>) -> Value {
    let mut claim = lab.object("v1", "PersistentVolumeClaim", "data");
    claim["spec"] =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    claim
}

#[tokio::test]
async fn a_finalizer_comes_just_before_the_first_child_that_needs_one_and_data_outlives_it() {
    let lab = lab().await;
    let elsewhere = lab().await;
    let user = lab.server.superuser(&format!("shops-{}", lab.namespace)).await.unwrap();
    let operator = operator(&lab, user.client());
    let far = elsewhere.object("v1", "ConfigMap", "far");
    let reconcile = async |shop: &Shop, pass: &Context<'_>| {
        pass.apply(&typed::<PersistentVolumeClaim>(claim(&lab))).await?;
        pass.apply(&page(shop, "near")).await?;
        if shop.spec.mode == "far" {
            pass.apply(&typed::<ConfigMap>(far.clone())).await?;
        }
        Ok(())
    };
    let shop = lab.put(&shop(&lab, "shop", json!({}))).await;
    let pass = async || operator.run_once(&typed(lab.get(&shop).await), &reconcile).await.unwrap();
    pass().await;
    assert_eq!(lab.get(&shop).await["metadata"]["finalizers"], Value::Null);
    assert_eq!(lab.get(&claim(&lab)).await["metadata"]["ownerReferences"], Value::Null);

    lab.patch(&shop, json!({"spec": {"mode": "far"}})).await;
    let proxy = lab.server.proxy(&user).await.unwrap();
    proxy.intercept(|call| {
        (call.is_write() && call.name() == Some("far")).then(becalm_testenv::Fault::hold)
    });
    let stored = typed(lab.get(&shop).await);
    let watched = super::operator(&lab, proxy.client());
    assert!(proxy.unless_held(watched.run_once(&stored, &reconcile)).await.is_none());
    assert_eq!(lab.get(&shop).await["metadata"]["finalizers"], json!([FINALIZER]));
    pass().await;
    assert!(exists(&elsewhere, &far).await);

    lab.delete(&shop, "Background").await;
    let finish = async || {
        pass().await;
        Ok((!exists(&lab, &shop).await).then_some(()))
    };
    eventually("the parent has gone", finish).await.unwrap();
    assert!(!exists(&elsewhere, &far).await);
    assert_eq!(lab.get(&claim(&lab)).await["metadata"]["deletionTimestamp"], Value::Null);
}

#[tokio::test]
async fn data_that_may_be_lost_refers_to_its_parent_and_stops_when_that_is_taken_back() {
    let lab = lab().await;
    let shop = lab.put(&shop(&lab, "shop", json!({}))).await;
    let reconcile = async |_: &Shop, pass: &Context<'_>| {
        pass.apply(&typed::<PersistentVolumeClaim>(claim(&lab))).await?;
        Ok(())
    };
    let careful = || operator(&lab, lab.server.client());
    for (operator, owner) in
        [(careful().allow_data_loss(), json!("shop")), (careful(), Value::Null)]
    {
        operator.run_once(&typed(lab.get(&shop).await), &reconcile).await.unwrap();
        assert_eq!(lab.get(&claim(&lab)).await["metadata"]["ownerReferences"][0]["name"], owner);
    }
}

#[tokio::test]
async fn no_work_begins_for_a_parent_whose_deletion_came_before_its_finalizer() {
    let lab = lab().await;
    let mut shop = shop(&lab, "shop", json!({}));
    shop["metadata"]["finalizers"] = json!(["other.example/hold"]);
    let stale: Shop = typed(lab.put(&shop).await);
    let going: Shop = typed(lab.delete(&shop, "Background").await);
    let never = async |_: &Shop, _: &Context<'_>| Err("it was called".into());
    let operator = operator(&lab, lab.server.client()).finalizer("test.example/buckets", never);
    for parent in [&stale, &going] {
        assert_eq!(operator.run_once(parent, never).await, Ok(None));
    }
    lab.patch(&shop, json!({"metadata": {"finalizers": null}})).await;
    assert_eq!(operator.run_once(&stale, never).await, Ok(None));
}

#[tokio::test]
async fn a_new_parent_costs_four_requests_and_one_for_each_child() {
    let lab = lab().await;
    let user = lab.server.superuser(&format!("shops-{}", lab.namespace)).await.unwrap();
    let _running = start(operator(&lab, user.client()).without_events());
    let create = async |name: &str, pages: Value| {
        let shop = lab.put(&shop(&lab, name, json!({"pages": pages}))).await;
        lab.until(&shop, |it| has_ready(it, "True")).await;
    };
    // The first parent starts the watch.
    create("first", json!(["first"])).await;
    let audit = lab.server.audit();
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
    let lab = lab().await;
    let _running = start(operator(&lab, lab.server.client()));
    let owner = lab.put(&lab.object("v1", "Secret", "owner")).await["metadata"]["uid"].take();
    let owners = json!([{"apiVersion": "v1", "kind": "Secret", "name": "owner", "uid": owner, "controller": true}]);
    for (name, content) in [
        ("plain", json!({"data": {"theirs": "1"}})),
        ("immutable", json!({"immutable": true})),
        ("controlled", json!({"metadata": {"ownerReferences": owners}})),
    ] {
        let theirs = crate::apply::changed(lab.object("v1", "ConfigMap", name), content);
        let theirs = lab.put(&theirs).await;
        let shop = lab.put(&shop(&lab, name, json!({"pages": [name]}))).await;
        let shop = lab.until(&shop, |it| has_ready(it, "False")).await;
        assert_eq!(lab.get(&theirs).await, theirs, "{}", shop["status"]);
    }
}
