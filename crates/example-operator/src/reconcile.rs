//! What each of the two controllers does for one Registry.

use std::{fmt::Debug, sync::Arc, time::Duration};

use anyhow::Result;
use becalm_apply::{Applier, Apply, Outcome, Recreate};
use becalm_conditions::{Conditions, Pass, Polarity, Report, Rule, Source};
use becalm_retry::Retry;
use k8s_openapi::{
    api::{
        admissionregistration::v1::ValidatingAdmissionPolicy, apps::v1::Deployment,
        batch::v1::CronJob, scheduling::v1::PriorityClass,
    },
    jiff::Timestamp,
};
use kube::{
    Api, Resource, ResourceExt,
    api::PropagationPolicy,
    runtime::{
        controller::Action,
        reflector::{ObjectRef, Store},
    },
};
use serde::{Serialize, de::DeserializeOwned};

use crate::{Registry, objects};

const RESYNC: Duration = Duration::from_secs(300);
pub(crate) const AFTER_FAILURE: Duration = Duration::from_secs(15);

pub(crate) type StatusError = becalm_retry::Error<becalm_conditions::Error>;

pub(crate) struct Context {
    pub(crate) applier: Applier,
    pub(crate) retry: Retry,
    pub(crate) registries: Api<Registry>,
    pub(crate) deployments: Store<Deployment>,
    pub(crate) priority_classes: Store<PriorityClass>,
    pub(crate) policies: Store<ValidatingAdmissionPolicy>,
    pub(crate) cron_jobs: Store<CronJob>,
}

pub(crate) async fn registry(
    registry: Arc<Registry>,
    cx: Arc<Context>,
) -> Result<Action, StatusError> {
    if registry.metadata.deletion_timestamp.is_some() {
        return Ok(Action::await_change());
    }
    // Each is applied whatever became of the others.
    let priority_class = async {
        let apply = cx.apply(&registry, &objects::priority_class(&registry)?, &cx.priority_classes);
        Ok(apply.recreate(Recreate::new(PropagationPolicy::Background)).await?)
    };
    let policy =
        async { Ok(cx.apply(&registry, &objects::policy(&registry)?, &cx.policies).await?) };
    let deployment =
        async { Ok(cx.apply(&registry, &objects::deployment(&registry)?, &cx.deployments).await?) };
    let (priority_class, policy, deployment): (Result<_>, Result<_>, Result<_>) =
        (priority_class.await, policy.await, deployment.await);

    let workload = match &deployment {
        Ok(applied) => Source::from(&**applied.object()),
        Err(_) => Source::from(&Deployment::default()),
    };
    let workload = workload.prefix("Registry");
    let result = priority_class.and(policy).and(deployment).map(drop);
    cx.report(&registry, "RegistryDegraded", &result, |conditions| {
        conditions.mirror(&workload, &["Available", "Progressing"]).map(drop)
    })
    .await
}

pub(crate) async fn pruner(
    registry: Arc<Registry>,
    cx: Arc<Context>,
) -> Result<Action, StatusError> {
    if registry.metadata.deletion_timestamp.is_some() {
        return Ok(Action::await_change());
    }
    let cron_job =
        async { Ok(cx.apply(&registry, &objects::pruner(&registry)?, &cx.cron_jobs).await?) };
    let cron_job: Result<_> = cron_job.await;

    let (exists, reason) = match &cron_job {
        Ok(applied) if *applied.outcome() == Outcome::Replacing => (false, "CronJobDeleted"),
        Err(_) if cx.cron_jobs.get(&key(&registry)).is_none() => (false, "NoCronJob"),
        _ => (true, "AsExpected"),
    };
    cx.report(&registry, "ImagePrunerDegraded", &cron_job.map(drop), |conditions| {
        conditions.set(Report::new("ImagePrunerAvailable", exists, reason)?);
        Ok(())
    })
    .await
}

/// Where a Registry's object of this kind is in a cache.
fn key<K: Resource<DynamicType = ()>>(registry: &Registry) -> ObjectRef<K> {
    let key = ObjectRef::new(&registry.name_any());
    let is_namespaced = matches!(&*K::kind(&()), "Deployment" | "CronJob");
    if is_namespaced { key.within(&registry.spec.namespace) } else { key }
}

impl Context {
    fn apply<K>(&self, registry: &Registry, desired: &K, cache: &Store<K>) -> Apply<'_, K>
    where
        K: Resource<DynamicType = ()> + Clone + Debug + Serialize + DeserializeOwned + Send + Sync,
    {
        self.applier.apply(desired).owner(registry).cached(cache.get(&key(registry)))
    }

    /// Sets one controller's conditions and folds everyone's. An unchanged status is not written.
    async fn report(
        &self,
        registry: &Arc<Registry>,
        degraded: &str,
        result: &Result<()>,
        others: impl Fn(&mut Conditions<'_>) -> Result<(), becalm_conditions::Error>,
    ) -> Result<Action, StatusError> {
        if let Err(error) = result {
            tracing::warn!("cannot sync the Registry {}: {error:#}", registry.name_any());
        }
        // What was found is about the generation that was reconciled, which may not be the latest.
        let pass = Pass::new(&registry.metadata, Timestamp::now()).keep_messages(AFTER_FAILURE);
        let mut requeue = if result.is_ok() { RESYNC } else { AFTER_FAILURE };
        let change = |latest: &mut Registry| {
            let status = latest.status.get_or_insert_default();
            let list = &mut status.conditions;
            let stamp = &mut status.observed_generation;
            let Some(mut conditions) = pass.conditions(&latest.metadata, list, stamp) else {
                return Ok(());
            };
            conditions.set(Report::degraded(
                degraded,
                "SyncError",
                &result.as_ref().map_err(|e| &**e),
            )?);
            others(&mut conditions)?;
            for rule in rules() {
                conditions.fold(&rule);
            }
            requeue = conditions.recheck_after().unwrap_or(requeue);
            Ok(())
        };
        match self.retry.update_status(&self.registries, registry, change).await {
            Err(StatusError::Deleted { .. } | StatusError::Recreated { .. }) => {
                Ok(Action::await_change())
            }
            Err(error) => Err(error),
            Ok(_) => Ok(Action::requeue(requeue)),
        }
    }

    pub(crate) fn forget(&self, registry: &Registry) {
        let namespace = Some(&*registry.spec.namespace);
        let name = &registry.name_any();
        self.applier.forget::<Deployment>(namespace, name);
        self.applier.forget::<CronJob>(namespace, name);
        self.applier.forget::<PriorityClass>(None, name);
        self.applier.forget::<ValidatingAdmissionPolicy>(None, name);
    }
}

/// Members are declared, so that a controller which has not reported is Unknown and not healthy.
fn rules() -> [Rule; 3] {
    use Polarity::{FalseIsHealthy, TrueIsHealthy};
    [
        Rule::available()
            .member("RegistryAvailable", TrueIsHealthy)
            .member("ImagePrunerAvailable", TrueIsHealthy),
        Rule::progressing().member("RegistryProgressing", FalseIsHealthy),
        Rule::degraded()
            .member("RegistryDegraded", FalseIsHealthy)
            .member("ImagePrunerDegraded", FalseIsHealthy),
    ]
}
