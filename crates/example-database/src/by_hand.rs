//! The same children on kube's own `Controller`, for comparison. It has no Lease, and only `Ready`.

use std::{sync::Arc, time::Duration};

use becalm_apply::{Applier, Child, Conflicts, Skip, WatchChildren};
use becalm_conditions::{Pass, Readiness, State, readiness};
use becalm_retry::Retry;
use k8s_openapi::api::{apps::v1 as apps, batch::v1::Job, core::v1 as core, policy::v1 as policy};
use k8s_openapi::jiff::Timestamp;
use kube::runtime::controller::{Action, Controller};
use kube::{Api, Client, ResourceExt};

use crate::{Database, apply_children, objects};

const SOON: Duration = Duration::from_secs(10);
type Failure = Box<dyn std::error::Error + Send + Sync>;

/// What each pass needs.
pub struct Operator(Client, Applier, Retry);

/// A controller with a cache for each kind of child, and what to run it with.
pub fn controller(client: Client) -> (Controller<Database>, Arc<Operator>) {
    let applier = Applier::new(client.clone(), "example-database", Conflicts::Force);
    let applier = applier.learn_from_server().stamp().with_events();
    let monitors = objects::monitors();
    let controller = Controller::new(Api::all(client.clone()), Default::default())
        .children(&applier, Api::<core::Secret>::all(client.clone()))
        .children(&applier, Api::<core::ConfigMap>::all(client.clone()))
        .children(&applier, Api::<core::Service>::all(client.clone()))
        .children(&applier, Api::<apps::StatefulSet>::all(client.clone()))
        .children(&applier, Api::<apps::Deployment>::all(client.clone()))
        .children(&applier, Api::<policy::PodDisruptionBudget>::all(client.clone()))
        .children(&applier, Api::<Job>::all(client.clone()))
        .children_dynamic(&applier, Api::all_with(client.clone(), &monitors), &monitors);
    (controller, Arc::new(Operator(client, applier, Retry::new().manager("example-database"))))
}

/// Applies and prunes the children of one Database, and reports how they stand.
pub async fn reconcile(db: Arc<Database>, operator: Arc<Operator>) -> Result<Action, Failure> {
    let Operator(client, applier, retry) = &*operator;
    let pass = Pass::new(&db.metadata, Timestamp::now()).keep_messages(SOON);
    let children = applier.children(&*db);
    let children = if db.spec.paused { children.look_only() } else { children };

    let result = apply_children(&db, &children).await;
    let summary = if result.is_ok() { children.finish().await } else { children.abandon() };
    let mut errors: Vec<String> = summary.errors().map(ToString::to_string).collect();
    if errors.is_empty() {
        errors.extend(result.err().map(|failure| failure.to_string()));
    }
    let failed = |error: &String| Readiness::new(State::Failed, "SyncError", error).of("error");
    let mut states: Vec<Readiness> = errors.iter().map(failed).collect();
    states.extend(summary.children().iter().filter_map(state));

    let after_error = errors.first().map(|_| SOON);
    let mut again = summary.call_again_in().into_iter().chain(after_error).min();
    let report = |latest: &mut Database| {
        let status = latest.status.get_or_insert_default();
        let list = &mut status.conditions;
        let stamp = &mut status.observed_generation;
        if let Some(mut conditions) = pass.conditions(&latest.metadata, list, stamp) {
            conditions.ready_when(&states);
            again = again.into_iter().chain(conditions.recheck_after()).min();
        }
    };
    let databases = Api::namespaced(client.clone(), &db.namespace().unwrap_or_default());
    retry.update_status(&databases, &db, report).await?;
    Ok(again.map_or_else(Action::await_change, Action::requeue))
}

/// How a child stands. It is `None` for one that does not count, and for one whose error counts.
fn state(child: &Child) -> Option<Readiness> {
    // A ServiceMonitor never has a status.
    if child.error().is_some() || child.target().kind() == objects::monitors().kind {
        return None;
    }
    let is_behind = child.diff().is_some_and(|diff| !diff.changes().is_empty());
    let readiness = match (child.skipped(), child.object()) {
        (Some(Skip::RanAlready), _) => return None,
        (Some(Skip::Failed), _) => Readiness::new(State::Failed, "Failed", "its run has failed"),
        (None | Some(Skip::OnlyLooked), Some(object)) if !is_behind => readiness(&object),
        (Some(Skip::OnlyLooked), _) => Readiness::new(State::Suspended, "Paused", "it is paused"),
        _ => Readiness::new(State::Progressing, "Waiting", "it waits for the other children"),
    };
    Some(readiness.of(&child.target().to_string()))
}
