//! Watches, caches, and the two controllers that they feed.

use std::{fmt::Debug, future::ready, sync::Arc};

use becalm_apply::{Applier, Conflicts, Metrics, Observation};
use becalm_retry::Retry;
use futures::{Stream, StreamExt, TryStreamExt};
use kube::{
    Api, Client, Resource, ResourceExt,
    runtime::{
        Controller, WatchStreamExt,
        controller::{self, Action},
        reflector::{self, ObjectRef, Store},
        watcher,
    },
};
use serde::de::DeserializeOwned;

use crate::{
    Registry,
    objects::MANAGED_BY,
    reconcile::{self, AFTER_FAILURE, Context, StatusError},
};

const MANAGER: &str = "example-operator";

pub(crate) async fn run(client: Client, metrics: Metrics) {
    let (deployments, deployment_changes) = watch(&client);
    let (priority_classes, priority_class_changes) = watch(&client);
    let (policies, policy_changes) = watch(&client);
    let (cron_jobs, cron_job_changes) = watch(&client);
    let applier = Applier::new(client.clone(), MANAGER, Conflicts::Force).learn_from_server();
    let cx = Arc::new(Context {
        applier: applier.observer(metrics).observer(log_change).with_events(),
        retry: Retry::new().manager(MANAGER),
        registries: Api::all(client),
        deployments,
        priority_classes,
        policies,
        cron_jobs,
    });

    let registry = controller(&cx)
        .watches_stream(deployment_changes, namesake)
        .watches_stream(priority_class_changes, namesake)
        .watches_stream(policy_changes, namesake)
        .run(reconcile::registry, on_error, cx.clone());
    let pruner = controller(&cx).watches_stream(cron_job_changes, namesake).run(
        reconcile::pruner,
        on_error,
        cx.clone(),
    );
    let log_watch_error = |result| {
        if let Err(controller::Error::QueueError(error)) = result {
            tracing::warn!("cannot watch: {error}");
        }
        ready(())
    };
    futures::stream::select(registry, pruner).for_each(log_watch_error).await;
}

fn controller(cx: &Arc<Context>) -> Controller<Registry> {
    let (cache, writer) = reflector::store();
    let events = watcher(cx.registries.clone(), watcher::Config::default());
    let cx = cx.clone();
    let forget_deleted = move |event: &watcher::Event<Registry>| {
        if let watcher::Event::Delete(registry) = event {
            cx.forget(registry);
        }
    };
    let changes = events.reflect(writer).inspect_ok(forget_deleted).applied_objects();
    Controller::for_stream(changes, cache).shutdown_on_signal()
}

/// A cache of our objects of one kind, managedFields and all, and the changes that fill it. An object
/// that loses our label arrives as a deletion, which wakes the controller just as well.
fn watch<K>(client: &Client) -> (Store<K>, impl Stream<Item = watcher::Result<K>> + use<K>)
where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static,
{
    let (cache, writer) = reflector::store();
    let ours = watcher::Config::default().labels(&format!("{}={}", MANAGED_BY.0, MANAGED_BY.1));
    (cache, watcher(Api::all(client.clone()), ours).reflect(writer).touched_objects())
}

/// Unlike the owner reference, the name cannot be edited away.
fn namesake(object: impl Resource) -> Option<ObjectRef<Registry>> {
    Some(ObjectRef::new(&object.name_any()))
}

fn log_change(seen: &Observation) {
    if seen.cause().is_some() {
        tracing::info!("{} {}", seen.target(), seen.outcome());
    }
}

fn on_error(registry: Arc<Registry>, error: &StatusError, _: Arc<Context>) -> Action {
    let error: &dyn std::error::Error = error;
    tracing::warn!(error, "cannot report on the Registry {}", registry.name_any());
    Action::requeue(AFTER_FAILURE)
}
