//! The reconciler and its wiring.

use becalm_apply::{Children, Error, Reconciled};
use becalm_conditions::{Judge, readiness};
use becalm_operator::{Failure, Operator};
use kube::{Client, ResourceExt, discovery::Scope};

use crate::{Database, objects};

/// The operator's settings. Run it with [`apply_children`].
pub fn operator(client: Client) -> Operator<Database> {
    let judge = Judge::new().statusless("monitoring.coreos.com", "ServiceMonitor");
    Operator::new(client, "example-database")
        .pause_when(|db: &Database| db.spec.paused)
        .judge(judge)
}

/// Applies the children that a Database should have.
///
/// # Errors
/// If its settings cannot be applied. The set keeps the other children's errors.
pub async fn apply_children(db: &Database, children: &Children<'_>) -> Result<(), Failure> {
    // The claims stay when the Database is deleted, so their password stays too.
    let secret = children.apply(&objects::secret(db)?).fill("data.password");
    let secret = secret.outlive_parent().await?;
    let is_new = secret.applied().is_some_and(|it| !it.filled().is_empty());
    if is_new && db.status.is_some() {
        let name = db.name_any();
        tracing::warn!("{name} has a new password, which its data does not know");
    }
    let config = objects::config(db)?;
    children.apply(&config).await?;

    // A group that fails does not hold up the others.
    let mut is_up = !db.spec.groups.is_empty();
    for group in db.spec.groups.keys() {
        let set = children.apply(&objects::stateful_set(db, group)?);
        is_up &= is_ready(set.grow_claims().roll_with(&config).await);
        is_up &= is_ready(children.apply(&objects::service(db, group)?).await);
        is_up &= is_ready(children.apply(&objects::budget(db, group)?).await);
    }
    if db.spec.ui {
        drop(children.apply(&objects::ui(db)?).roll_with(&config).await);
    }
    let monitors = objects::monitors();
    let monitor = children.apply_dynamic(&objects::monitor(db)?, &monitors, Scope::Namespaced);
    drop(monitor.if_served().await);
    let job = children.apply(&objects::migration(db)?).when(|| is_up);
    job.once(&db.spec.image, |job| readiness(job).is_ready()).await?;
    Ok(())
}

fn is_ready<K: serde::Serialize>(child: Result<Reconciled<K>, Error>) -> bool {
    child.is_ok_and(|it| it.object().is_some_and(|it| readiness(it).is_ready()))
}
