//! The caches of sets, and what wakes a parent.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use becalm_apply::{Applier, Children, Conflicts, Error, Outcome, WatchChildren};
use becalm_testenv::{Fault, Proxy};
use becalm_tests::{eventually, skip_time};
use futures::StreamExt;
use k8s_openapi::api::core::v1::{ConfigMap, Secret, ServiceAccount};
use kube::{
    Api, ResourceExt,
    api::{ApiResource, GroupVersionKind},
    discovery::Scope,
    runtime::{Controller, controller::Action},
};
use serde_json::json;
use tokio::task::JoinHandle;

use super::{Fixture, US, parents::typed_secret};
use crate::{install_kind_on, typed};

/// A controller whose passes are counted, and otherwise left to the test.
struct Watcher {
    passes: Arc<Mutex<BTreeMap<String, usize>>>,
    task: JoinHandle<usize>,
}

impl Watcher {
    fn run(controller: Controller<ConfigMap>) -> Self {
        let passes = Arc::<Mutex<BTreeMap<String, usize>>>::default();
        let count = async |parent: Arc<ConfigMap>, passes: Arc<Mutex<BTreeMap<_, _>>>| {
            *passes.lock().unwrap().entry(parent.name_any()).or_default() += 1;
            Ok::<_, std::io::Error>(Action::await_change())
        };
        let task = tokio::spawn(
            controller.run(count, |_, _, _| Action::await_change(), passes.clone()).count(),
        );
        Self { passes, task }
    }

    fn passes(&self, parent: &str) -> usize {
        self.passes.lock().unwrap().get(parent).copied().unwrap_or(0)
    }

    /// Waits for a pass of this parent after `before` of them. Pauses of the watches are skipped.
    async fn until_woken(&self, parent: &str, before: usize) {
        for tries in 1..3000 {
            if self.passes(parent) > before {
                return;
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
            if tries % 25 == 0 {
                skip_time(Duration::from_secs(4)).await;
            }
        }
        panic!("{parent} is never woken");
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        self.task.abort();
    }
}

fn map_controller(fixture: &Fixture<'_>) -> Controller<ConfigMap> {
    Controller::new(
        Api::namespaced(fixture.server.client(), &fixture.namespace),
        Default::default(),
    )
}

async fn behind_proxy(fixture: &mut Fixture<'_>) -> Proxy {
    let proxy = fixture.server.proxy(&fixture.user).await.unwrap();
    fixture.applier = Applier::new(proxy.client(), US, Conflicts::Force);
    proxy
}

fn start_watching(fixture: &Fixture<'_>) -> Watcher {
    Watcher::run(map_controller(fixture).watch_children_in(&fixture.applier, [&fixture.namespace]))
}

/// Repeats a pass, on the latest copy of the parent, until it sends nothing.
async fn until_silent(fixture: &Fixture<'_>, parent: &str, pass: impl AsyncFn(&Children<'_>)) {
    let is_silent = async || {
        let children = fixture.applier.children(&fixture.parent(parent).await);
        fixture.requests().await;
        pass(&children).await;
        let is_finished = children.prune().await.is_finished();
        Ok((is_finished && fixture.requests().await.is_empty()).then_some(()))
    };
    eventually("a pass sends nothing", is_silent).await.unwrap();
}

fn service_account(fixture: &Fixture<'_>, name: &str) -> ServiceAccount {
    typed(fixture.object("v1", "ServiceAccount", name))
}

#[tokio::test]
async fn a_set_asks_the_server_at_once_before_its_controller_runs_and_after_that_has_gone() {
    for is_named in [true, false] {
        let fixture = Fixture::new().await;
        let parent = fixture.parent("parent").await;
        let child = service_account(&fixture, "child");
        let controller = || match is_named {
            true => map_controller(&fixture).children(
                &fixture.applier,
                Api::<ServiceAccount>::namespaced(fixture.user.client(), &fixture.namespace),
            ),
            false => map_controller(&fixture).watch_children(&fixture.applier),
        };
        let outcome = async || {
            let apply = fixture.applier.children(&parent).apply(&child).into_future();
            let result = tokio::time::timeout(Duration::from_secs(50), apply).await.unwrap();
            result.unwrap().applied().unwrap().outcome().clone()
        };
        let idle = controller();
        assert_eq!(outcome().await, Outcome::Created);
        for controller in [idle, controller()] {
            let mut watcher = Watcher::run(controller);
            until_silent(&fixture, "parent", async |set| drop(set.apply(&child).await.unwrap()))
                .await;
            watcher.task.abort();
            drop((&mut watcher.task).await);
            fixture.cluster.delete(&json!(child)).await.unwrap();
            assert_eq!(outcome().await, Outcome::Created);
        }
    }
}

#[tokio::test]
async fn without_the_right_to_watch_lists_get_rarer_and_wake_only_the_parent_whose_child_has_changed()
 {
    let mut fixture = Fixture::new().await;
    let proxy = behind_proxy(&mut fixture).await;
    for name in ["a", "b"] {
        let children =
            fixture.applier.children(&fixture.parent(name).await).kind::<ServiceAccount>();
        children.apply(&service_account(&fixture, name)).await.unwrap();
    }
    let lists = Arc::<Mutex<Vec<tokio::time::Instant>>>::default();
    let noted = lists.clone();
    let runtime = tokio::runtime::Handle::current();
    proxy.intercept(move |call| {
        let _clock = runtime.enter();
        noted.lock().unwrap().extend((call.verb() == "list").then(tokio::time::Instant::now));
        (call.verb() == "watch").then_some(Fault::status(403))
    });
    let accounts = Api::<ServiceAccount>::namespaced(proxy.client(), &fixture.namespace);
    let watcher = Watcher::run(map_controller(&fixture).children(&fixture.applier, accounts));
    watcher.until_woken("b", 0).await;
    while lists.lock().unwrap().len() < 7 {
        let before = watcher.passes("a");
        fixture
            .patch(
                &json!(service_account(&fixture, "a")),
                json!({"metadata": {"labels": {"n": before.to_string()}}}),
            )
            .await;
        watcher.until_woken("a", before).await;
    }
    let lists = lists.lock().unwrap().clone();
    assert!(lists[6] - lists[5] >= Duration::from_secs(8));
    assert!(watcher.passes("b") <= 2, "{:?}", watcher.passes);

    fixture.cluster.delete(&json!(service_account(&fixture, "b"))).await.unwrap();
    let repaired = fixture
        .applier
        .children(&fixture.parent("b").await)
        .apply(&service_account(&fixture, "b"))
        .await;
    assert_eq!(*repaired.unwrap().applied().unwrap().outcome(), Outcome::Created);
}

#[tokio::test]
async fn a_watch_that_fails_is_resumed_without_a_list_unless_its_version_has_expired() {
    for (fault, expected) in [(Fault::reset(), 1), (Fault::status(500), 1), (Fault::status(410), 2)]
    {
        let mut fixture = Fixture::new().await;
        let proxy = behind_proxy(&mut fixture).await;
        let mut fault = Some(fault);
        proxy.intercept(move |call| fault.take_if(|_| call.verb() == "watch"));
        let audit = fixture.server.audit();
        let _watcher = Watcher::run(map_controller(&fixture).watch_children(&fixture.applier));
        let child = service_account(&fixture, "child");
        until_silent(&fixture, "parent", async |set| drop(set.apply(&child).await.unwrap())).await;
        let lists = audit.requests().await.unwrap().user(fixture.user.name()).verb("list");
        assert_eq!(lists.iter().filter(|it| it.namespace().is_none()).count(), expected, "{lists}");
    }
}

#[tokio::test]
async fn a_kind_that_appears_wakes_the_parents_though_its_first_list_is_refused() {
    let mut fixture = Fixture::new().await;
    let proxy = behind_proxy(&mut fixture).await;
    let mut refusal = Some(Fault::status(403));
    proxy.intercept(move |call| {
        refusal.take_if(|_| call.verb() == "list" && call.resource() == Some("latecomers"))
    });
    let kind = ApiResource::from_gvk(&GroupVersionKind::gvk("test.example", "v1", "Latecomer"));
    let watcher = start_watching(&fixture);
    let child = typed(fixture.object("test.example/v1", "Latecomer", "a"));
    let parent = fixture.parent("parent").await;
    watcher.until_woken("parent", 0).await;
    let apply = || {
        fixture
            .applier
            .children(&parent)
            .apply_dynamic(&child, &kind, Scope::Namespaced)
            .if_served()
    };
    assert!(apply().await.unwrap().skipped().is_some());
    install_kind_on(fixture.server, "Latecomer", json!({})).await;
    watcher.until_woken("parent", 1).await;
    assert!(apply().await.unwrap().applied().is_some());
}

#[tokio::test]
async fn a_read_costs_nothing_at_rest_and_each_change_of_its_object_wakes_only_its_readers() {
    let fixture = Fixture::new().await;
    let watcher = start_watching(&fixture);
    let login = json!(typed_secret(&fixture, "login"));
    let parent = fixture.parent("reader").await;
    fixture.parent("other").await;
    for name in ["reader", "other"] {
        watcher.until_woken(name, 0).await;
    }
    for password in [Some("YQ=="), Some("Yg=="), None] {
        until_silent(&fixture, "reader", async |set| drop(set.read::<Secret>("login").await)).await;
        let before = watcher.passes("reader");
        match password {
            Some(_) => {
                fixture
                    .put(&super::changed(
                        login.clone(),
                        json!({"stringData": null, "data": {"password": password}}),
                    ))
                    .await
            }
            None => fixture.cluster.delete(&login).await.unwrap(),
        };
        watcher.until_woken("reader", before).await;
        match fixture.applier.children(&parent).read::<Secret>("login").await {
            Ok(read) => assert_eq!(json!(read)["data"]["password"], password.unwrap()),
            Err(error) => assert!(matches!(error, Error::Missing { .. }) && password.is_none()),
        }
    }
    assert_eq!(watcher.passes("other"), 1);
}

#[tokio::test]
async fn a_read_that_fails_stops_the_prune_and_one_without_a_watch_asks_for_another_pass() {
    let mut fixture = Fixture::new().await;
    let parent = fixture.parent("parent").await;
    let proxy = behind_proxy(&mut fixture).await;
    proxy.intercept(|call| (call.name() == Some("refused")).then_some(Fault::status(403)));
    for (name, is_pruned) in [("missing", true), ("refused", false), ("", false)] {
        let children = fixture.applier.children(&parent);
        assert!(children.read::<Secret>(name).await.is_err());
        let summary = children.finish().await;
        assert_eq!(
            (summary.pruned().is_finished(), summary.call_again_in().is_some()),
            (is_pruned, is_pruned)
        );
    }
}

#[tokio::test]
async fn the_children_of_a_parent_that_has_gone_are_forgotten_unasked() {
    let fixture = Fixture::new().await;
    let watcher = start_watching(&fixture);
    let parent = fixture.parent("parent").await;
    watcher.until_woken("parent", 0).await;
    fixture.applier.children(&parent).apply(&service_account(&fixture, "child")).await.unwrap();
    let remembers =
        |count: u8| format!("{:?}", fixture.applier).contains(&format!("remembered: {count}"));
    skip_time(Duration::from_secs(61)).await;
    fixture.cluster.get(&json!(parent)).await.unwrap();
    assert!(remembers(1));
    fixture.cluster.delete(&json!(parent)).await.unwrap();
    for _ in 0..1000 {
        skip_time(Duration::from_secs(61)).await;
        tokio::time::sleep(Duration::from_millis(20)).await;
        if remembers(0) {
            return;
        }
    }
    panic!("the child is never forgotten");
}

#[tokio::test]
async fn an_operator_that_watched_everywhere_can_go_on_with_only_a_role() {
    let mut fixture = Fixture::new().await;
    let watcher = Watcher::run(map_controller(&fixture).watch_children(&fixture.applier));
    fixture.parent("parent").await;
    watcher.until_woken("parent", 0).await;
    let child = service_account(&fixture, "child");
    until_silent(&fixture, "parent", async |set| drop(set.apply(&child).await.unwrap())).await;
    fixture.restart_limited(json!([{"apiGroups": [""], "resources": ["*"], "verbs": ["*"]}])).await;
    let pruned = fixture.applier.children(&fixture.parent("parent").await).prune().await;
    assert!(pruned.is_finished() && pruned.deleted().len() == 1, "{pruned:?}");
}

#[tokio::test]
async fn a_write_of_an_earlier_pass_that_comes_to_light_does_not_vouch_for_the_parent() {
    // The write whose answer never comes is a create, and then an update.
    for name in ["unanswered", "settled"] {
        let mut fixture = Fixture::new().await;
        let proxy = behind_proxy(&mut fixture).await;
        let _watcher = start_watching(&fixture);
        let settle = async |children: &Children<'_>| {
            children.apply(&service_account(&fixture, "settled")).await.unwrap();
        };
        until_silent(&fixture, "parent", settle).await;
        let old = fixture.parent("parent").await;
        let mut child = service_account(&fixture, name);
        child.automount_service_account_token = Some(false);
        proxy.intercept(|call| call.is_write().then(|| Fault::hold().after_commit()));
        assert!(proxy.unless_held(fixture.applier.children(&old).apply(&child)).await.is_none());
        proxy.intercept(|_| None);
        fixture.patch(&json!(old), json!({"metadata": {"labels": {"newer": "yes"}}})).await;

        let children = fixture.applier.children(&old);
        children.apply(&child).await.unwrap();
        let late = children.apply(&service_account(&fixture, "late")).await.unwrap();
        assert_eq!(late.skipped(), Some(becalm_apply::Skip::ParentChanged), "{name}");
    }
}
