//! One process of the operator under test.

use std::{
    collections::BTreeSet,
    future::ready,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
};

use becalm_apply::{Applier, Children, Conflicts, WatchChildren};
use becalm_testenv::{Fault, Proxy, TestServer};
use fastrand::Rng;
use futures::StreamExt;
use k8s_openapi::api::{
    batch::v1::Job,
    core::v1::{ConfigMap, PersistentVolumeClaim, Secret},
    rbac::v1::ClusterRole,
};
use kube::{
    Api, Resource,
    api::{ApiResource, DynamicObject, ObjectMeta},
    runtime::{Controller, controller::Action},
};
use serde_json::Value;
use tokio::task::JoinHandle;

use super::spec::{self, SETS};
use crate::{apply::US, typed};

/// A parent as a `Controller` takes it. The two kinds differ only in their scope.
#[derive(Clone, Debug, serde::Deserialize)]
struct Parent<const IS_NAMESPACED: bool> {
    metadata: ObjectMeta,
}

impl<const IS_NAMESPACED: bool> Resource for Parent<IS_NAMESPACED> {
    type DynamicType = ();
    type Scope = kube::core::DynamicResourceScope;

    fn kind((): &()) -> std::borrow::Cow<'_, str> {
        if IS_NAMESPACED { "Family" } else { "Clan" }.into()
    }

    fn group((): &()) -> std::borrow::Cow<'_, str> {
        "life.example".into()
    }

    fn version((): &()) -> std::borrow::Cow<'_, str> {
        "v1".into()
    }

    fn plural((): &()) -> std::borrow::Cow<'_, str> {
        if IS_NAMESPACED { "familys" } else { "clans" }.into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

pub(super) struct Process {
    pub(super) proxy: Proxy,
    pub(super) has_faults: Arc<AtomicBool>,
    /// The names of the objects that it has tried to write.
    pub(super) written: Arc<Mutex<BTreeSet<String>>>,
    applier: Applier,
    controllers: Vec<JoinHandle<usize>>,
}

impl Process {
    pub(super) async fn start(server: &TestServer, name: &str, mut rng: Rng) -> Self {
        let proxy = server.proxy(&server.superuser(name).await.unwrap()).await.unwrap();
        let has_faults = Arc::<AtomicBool>::default();
        let written = Arc::<Mutex<_>>::default();
        let applier = Applier::new(proxy.client(), US, Conflicts::Force);
        let process = Self { proxy, has_faults, written, applier, controllers: Vec::new() };
        let has_faults = process.has_faults.clone();
        let written = process.written.clone();
        process.proxy.intercept(move |call| {
            if call.is_write() {
                written.lock().unwrap().extend(call.name().map(String::from));
            }
            // A held request is taken for the pass's own, so those that a watch may send are not held.
            let is_held = call.name().is_some() && rng.bool();
            let fault = rng.choice([Fault::status(504), Fault::status(500), Fault::reset()])?;
            let fault = if is_held { Fault::hold() } else { fault };
            let fault = if call.is_write() && rng.bool() { fault.after_commit() } else { fault };
            let one_in = if call.is_write() { 2 } else { 12 };
            (rng.u8(..one_in) == 0 && has_faults.load(SeqCst)).then_some(fault)
        });
        process
    }

    pub(super) fn has_caches(&self) -> bool {
        !self.controllers.is_empty()
    }

    /// Forgets everything.
    pub(super) fn restart(&mut self, stamps: bool) {
        let applier = Applier::new(self.proxy.client(), US, Conflicts::Force);
        self.applier = if stamps { applier.stamp() } else { applier };
    }

    pub(super) async fn stop_controllers(&mut self) {
        for controller in self.controllers.drain(..) {
            controller.abort();
            drop(controller.await);
        }
    }

    /// The controllers only keep the caches. The test calls the passes itself.
    pub(super) fn start_controllers(&mut self) {
        self.controllers = vec![self.controller::<true>(), self.controller::<false>()];
    }

    fn controller<const IS_NAMESPACED: bool>(&self) -> JoinHandle<usize> {
        let parents = Api::<Parent<IS_NAMESPACED>>::all(self.proxy.client());
        let controller = Controller::new(parents, Default::default())
            .children(&self.applier, Api::<Secret>::all(self.proxy.client()))
            .watch_children(&self.applier);
        let rest = |_, _| ready(Ok::<_, std::io::Error>(Action::await_change()));
        tokio::spawn(controller.run(rest, |_, _, _| Action::await_change(), Arc::new(())).count())
    }

    /// It names only the kinds that the parent wants now, as a new version of an operator would.
    fn set(&self, parent: &Value, name: &str) -> Children<'_> {
        let kind = match parent["kind"].as_str() {
            Some("Family") => ApiResource::erase::<Parent<true>>(&()),
            _ => ApiResource::erase::<Parent<false>>(&()),
        };
        let set = self.applier.children_dynamic(&typed(parent.clone()), &kind).named(name);
        let mut set = set.kind::<ClusterRole>().kind::<Job>();
        for (slot, _) in spec::wants(parent).iter().filter(|(_, want)| want.set == name) {
            set = match slot.kind {
                "Secret" => set.kind::<Secret>(),
                "ConfigMap" => set.kind::<ConfigMap>(),
                _ => set,
            };
        }
        if !spec::has_references(parent, name) {
            set = set.without_owner_references();
        }
        if parent["spec"]["losesData"] == true { set.allow_data_loss() } else { set }
    }

    /// Returns whether every prune says that it has finished.
    pub(super) async fn pass(&self, parent: &Value, version: &str) -> bool {
        if parent["metadata"]["deletionTimestamp"].is_string() {
            return self.set(parent, "").take_down().await.is_finished();
        }
        let sets = SETS.map(|name| self.set(parent, name));
        let sets =
            sets.map(|it| if parent["spec"]["paused"] == true { it.look_only() } else { it });
        for (slot, want) in spec::wants(parent) {
            let set = &sets[usize::from(want.set != SETS[0])];
            let child = slot.desired(parent, version, &want);
            match (&*want.mode, slot.kind) {
                ("keep", "Secret") => set.keep(&typed::<Secret>(child)),
                ("keep", _) => set.keep(&typed::<PersistentVolumeClaim>(child)),
                (mode, kind) => {
                    let mut apply = set.apply_object(&typed::<DynamicObject>(child));
                    if kind == "Secret" {
                        apply = apply.fill("data.password");
                    }
                    if mode == "outlive" {
                        apply = apply.outlive_parent();
                    }
                    drop(apply.when(|| mode != "wait").if_served().await);
                }
            }
        }
        let has_succeeded = |job: &Job| serde_json::json!(job.status)["completionTime"].is_string();
        let job = sets[0].apply(&typed::<Job>(spec::job(parent)));
        drop(job.once(parent["spec"]["run"].as_str().unwrap(), has_succeeded).await);
        let mut is_finished = true;
        for set in sets {
            is_finished &= set.prune().await.is_finished();
        }
        is_finished
    }
}
