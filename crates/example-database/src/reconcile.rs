//! The reconciler and its wiring.

use std::{sync::Arc, time::Duration};

use becalm_apply::{Applier, Conflicts, Error, Reconciled, Skip, WatchChildren};
use becalm_conditions::{Pass, Readiness, State, readiness};
use becalm_retry::Retry;
use futures::StreamExt;
use k8s_openapi::api::{apps::v1 as apps, batch::v1::Job, core::v1 as core, policy::v1 as policy};
use k8s_openapi::jiff::Timestamp;
use kube::runtime::controller::{Action, Controller, Error::ObjectNotFound};
use kube::{Api, Client, ResourceExt, discovery::Scope};

use crate::{Database, objects};

const SOON: Duration = Duration::from_secs(10);
type Failure = Box<dyn std::error::Error + Send + Sync>;

/// What each pass needs.
pub struct Operator(Client, Applier, Retry);

/// A controller with a cache for each kind of child, and what to run it with.
pub fn controller(client: Client) -> (Controller<Database>, Arc<Operator>) {
    let applier = Applier::new(client.clone(), "example-database", Conflicts::Force);
    let (applier, monitors) =
        (applier.learn_from_server().stamp().with_events(), objects::monitors());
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

pub(crate) async fn run(client: Client) {
    let (controller, operator) = controller(client);
    let pass = async |database, operator| reconcile(database, operator).await.map_err(Arc::from);
    let on_error =
        |database: Arc<Database>, error: &Arc<dyn std::error::Error + Send + Sync>, _| {
            tracing::warn!("cannot reconcile {}: {error}", database.name_any());
            Action::requeue(SOON)
        };
    let mut results = controller.shutdown_on_signal().run(pass, on_error, operator.clone()).boxed();
    while let Some(result) = results.next().await {
        if let Err(ObjectNotFound(gone)) = result {
            operator.1.forget_children::<Database>(gone.namespace.as_deref(), &gone.name);
        }
    }
}

/// Applies and prunes the children of one Database, and reports how they stand.
pub async fn reconcile(db: Arc<Database>, operator: Arc<Operator>) -> Result<Action, Failure> {
    let Operator(client, applier, retry) = &*operator;
    let pass = Pass::new(&db.metadata, Timestamp::now()).keep_messages(SOON);
    let children = applier.children(&*db);
    let children = if db.spec.paused { children.look_only() } else { children };

    let secret = children.apply(&objects::secret(&db)?).fill("data.password").await;
    let filled = secret.iter().filter_map(Reconciled::applied).any(|it| !it.filled().is_empty());
    if filled && db.status.is_some() {
        tracing::warn!("{} has a new password, which its data does not know", db.name_any());
    }
    let wanted_config = objects::config(&db)?;
    let config = children.apply(&wanted_config).await;
    let mut states = vec![state(&secret), state(&config)];
    let has_settings = || secret.is_ok() && config.is_ok();
    for group in db.spec.groups.keys() {
        let set = children.apply(&objects::stateful_set(&db, group)?).grow_claims();
        states.push(state(&set.roll_with(&wanted_config).when(has_settings).await));
        states.push(state(&children.apply(&objects::service(&db, group)?).await));
        states.push(state(&children.apply(&objects::budget(&db, group)?).await));
    }
    let is_up = || !db.spec.groups.is_empty() && states.iter().all(|(it, _)| it.is_ready());
    let job = children.apply(&objects::migration(&db)?).when(is_up);
    states.push(state(&job.once(&db.spec.image, |job| readiness(job).is_ready()).await));
    if db.spec.ui {
        let ui = children.apply(&objects::ui(&db)?).roll_with(&wanted_config);
        states.push(state(&ui.when(has_settings).await));
    }
    let (monitor, monitors) = (objects::monitor(&db)?, objects::monitors());
    let monitor = children.apply_dynamic(&monitor, &monitors, Scope::Namespaced).if_served().await;
    // A ServiceMonitor never has a status, so only a failure counts.
    states.extend(monitor.is_err().then(|| state(&monitor)));
    let pruned = children.prune().await;
    states.extend(pruned.errors().iter().map(failure));

    let mut again =
        states.iter().filter_map(|(_, again)| *again).chain(pruned.call_again_in()).min();
    let report = |latest: &mut Database| {
        let status = latest.status.get_or_insert_default();
        let (list, stamp) = (&mut status.conditions, &mut status.observed_generation);
        if let Some(mut conditions) = pass.conditions(&latest.metadata, list, stamp) {
            conditions.ready_when(states.iter().map(|(readiness, _)| readiness));
            again = again.into_iter().chain(conditions.recheck_after()).min();
        }
    };
    let databases = Api::namespaced(client.clone(), &db.namespace().unwrap_or_default());
    retry.update_status(&databases, &db, report).await?;
    Ok(again.map_or_else(Action::await_change, Action::requeue))
}

/// How a child stands, and when to look again though no event comes.
type Standing = (Readiness, Option<Duration>);

fn state<K: serde::Serialize>(result: &Result<Reconciled<K>, Error>) -> Standing {
    let child = match result {
        Ok(child) => child,
        Err(error) => return failure(error),
    };
    let is_behind = child.diff().is_some_and(|diff| !diff.changes().is_empty());
    let readiness = match (child.skipped(), child.object()) {
        (Some(Skip::RanAlready), _) => Readiness::new(State::Ready, "Ran", ""),
        (Some(Skip::Failed), _) => Readiness::new(State::Failed, "Failed", "its run has failed"),
        (None | Some(Skip::OnlyLooked), Some(object)) if !is_behind => readiness(object),
        (Some(Skip::OnlyLooked), _) => Readiness::new(State::Suspended, "Paused", "it is paused"),
        _ => Readiness::new(State::Progressing, "Waiting", "it waits for the other children"),
    };
    (readiness.of(&child.target().to_string()), child.call_again_in())
}

fn failure(error: &Error) -> Standing {
    (Readiness::new(State::Failed, "SyncError", error.to_string()).of("error"), Some(SOON))
}
