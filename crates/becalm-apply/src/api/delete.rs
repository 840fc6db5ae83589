//! Deletes an object that is no longer wanted, with the guards of a recreate.

use std::{fmt, pin::Pin, sync::Arc};

use kube::{
    api::{DeleteParams, ListParams, Preconditions, PropagationPolicy},
    core::{ApiResource, DynamicObject, ObjectMeta, Resource},
    discovery::Scope,
};
use serde::Deserialize;
use serde_json::Value;

use crate::{
    Applier, Error, Target,
    kinds::data,
    model::{field_set, owner, owner::Owner, target::is_namespaced},
    run::{side, side::Failure},
};

/// What became of an object that was to be deleted. [`Delete`] has an example.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Deletion {
    /// It was not there, or its kind is not served.
    Absent,
    /// This call deleted it, and it has gone.
    Deleted,
    /// It is being deleted, by this call or earlier, and finalizers still hold it.
    Terminating,
}

/// One delete, with its options. Nothing happens until it is awaited, which gives a [`Deletion`].
///
/// It refuses an object that this manager never applied, that another owner controls, or that holds
/// data. The delete is bound to the uid and version that passed those checks. The applier then forgets
/// the object, so its return is no repair.
///
/// ```
/// use becalm_apply::{Applier, Conflicts, Deletion};
/// use k8s_openapi::api::core::v1::ConfigMap;
///
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let server = becalm_testenv::TestServer::start().await?;
/// # let applier = Applier::new(server.client(), "my-operator", Conflicts::Force);
/// # let settings: ConfigMap = serde_json::from_str(r#"{"metadata": {"name": "a", "namespace": "default"}, "data": {"a": ""}}"#)?;
/// applier.apply(&settings).await?;
/// assert_eq!(applier.delete(&settings).await?, Deletion::Deleted);
/// assert_eq!(applier.delete(&settings).await?, Deletion::Absent);
/// # Ok(()) }
/// ```
#[must_use = "a delete does nothing until it is awaited"]
pub struct Delete<'a> {
    applier: &'a Applier,
    target: Target,
    owner: Option<Owner>,
    guards: Guards,
}

pub(crate) struct Guards {
    pub(crate) propagation: PropagationPolicy,
    pub(crate) allows_data_loss: bool,
}

impl Default for Guards {
    fn default() -> Self {
        Self { propagation: PropagationPolicy::Background, allows_data_loss: false }
    }
}

impl Applier {
    /// Deletes the object that has the name and namespace of `named`, once awaited.
    pub fn delete<K: Resource<DynamicType = ()> + 'static>(&self, named: &K) -> Delete<'_> {
        let target = Target::of(named.meta(), ApiResource::erase::<K>(&()), is_namespaced::<K>());
        Delete { applier: self, target, owner: None, guards: Guards::default() }
    }

    /// As [`delete`](Self::delete), for a kind that is known at run time.
    pub fn delete_dynamic(
        &self,
        named: &DynamicObject,
        resource: &ApiResource,
        scope: Scope,
    ) -> Delete<'_> {
        let target = Target::of(&named.metadata, resource.clone(), scope == Scope::Namespaced);
        Delete { applier: self, target, owner: None, guards: Guards::default() }
    }
}

impl Delete<'_> {
    /// Allows the delete though this owner controls the object.
    pub fn owner<O: Resource<DynamicType = ()>>(mut self, owner: &O) -> Self {
        self.owner = Some(Owner::new(owner, &()));
        self
    }

    /// What becomes of its dependants. The default is `Background`.
    pub fn propagation(mut self, propagation: PropagationPolicy) -> Self {
        self.guards.propagation = propagation;
        self
    }

    /// Allows it though stored data goes with the object. See
    /// [`Recreate::allow_data_loss`](crate::Recreate::allow_data_loss).
    pub fn allow_data_loss(mut self) -> Self {
        self.guards.allows_data_loss = true;
        self
    }

    fn check(&self, live: &ObjectMeta) -> Result<(), Error> {
        let is_ours = |found: &_| self.owner.as_ref().is_some_and(|owner| owner.is_named_by(found));
        if let Some(other) = owner::controller(live).filter(|found| !is_ours(found)) {
            return Err(owner::owned_by_another(&self.target, other));
        }
        if field_set::claim(live, &self.applier.manager).is_none() {
            let reason = "managedFields show no apply of ours";
            return Err(Error::NotOurs { object: self.target.to_string(), reason });
        }
        Ok(())
    }
}

impl<'a> IntoFuture for Delete<'a> {
    type Output = Result<Deletion, Error>;
    type IntoFuture = Pin<Box<dyn Future<Output = Self::Output> + Send + 'a>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            self.target.check()?;
            delete(self.applier, &self.target, None, &self.guards, &|live| self.check(live)).await
        })
    }
}

impl fmt::Debug for Delete<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Delete").field("target", &self.target).finish_non_exhaustive()
    }
}

/// Deletes the object if `check` passes it. `known` is a version to start from, in place of a read.
pub(crate) async fn delete(
    applier: &Applier,
    target: &Target,
    mut known: Option<Arc<Value>>,
    guards: &Guards,
    check: &(dyn Fn(&ObjectMeta) -> Result<(), Error> + Sync),
) -> Result<Deletion, Error> {
    let slot = applier.memories.slot(target);
    let memory = &mut *slot.lock().await;
    for _ in 0..side::MOST_ATTEMPTS {
        let live = match known.take() {
            Some(known) => Some(known),
            None => match side::read(applier, target).await {
                Err(error) if error.is_kind_not_served() => None,
                read => read?.map(Arc::new),
            },
        };
        let Some(live) = live else { return Ok(forget(applier, target, Deletion::Absent)) };
        let metadata = ObjectMeta::deserialize(&live["metadata"])
            .map_err(|error| target.json_error(&error))?;
        check(&metadata)?;
        if metadata.deletion_timestamp.is_some() {
            return Ok(forget(applier, target, Deletion::Terminating));
        }
        if !guards.allows_data_loss && loses_data(applier, target, &live, guards).await? {
            return Err(Error::HoldsData { object: target.to_string() });
        }
        let params = DeleteParams {
            preconditions: Some(Preconditions {
                uid: metadata.uid,
                resource_version: metadata.resource_version,
            }),
            propagation_policy: Some(guards.propagation.clone()),
            ..Default::default()
        };
        // If the answer is lost, neither a cached copy nor the object's absence may mislead an apply.
        (memory.seen, memory.should_exist) = (None, false);
        memory.distrust_caches();
        let deletion = match side::delete(applier, target, &params).await {
            Ok(answer) if answer["metadata"]["deletionTimestamp"].is_string() => {
                Deletion::Terminating
            }
            Ok(_) => Deletion::Deleted,
            Err(Failure::Gone) => Deletion::Absent,
            Err(Failure::Changed) => continue,
            Err(Failure::Other(error)) => return Err(error),
        };
        // The memory stays, so that a cache which still shows the object is not believed.
        applier.observers.iter().for_each(|observer| observer.forgotten(target));
        return Ok(deletion);
    }
    Err(Failure::Changed.into_error(target))
}

fn forget(applier: &Applier, target: &Target, deletion: Deletion) -> Deletion {
    applier.forget_target(target);
    deletion
}

async fn loses_data(
    applier: &Applier,
    target: &Target,
    live: &Value,
    guards: &Guards,
) -> Result<bool, Error> {
    let collects = guards.propagation != PropagationPolicy::Orphan;
    if data::is_data(target) || (collects && data::takes_claims_along(target, live)) {
        return Ok(true);
    }
    let mut lists = Vec::new();
    for url in data::lists_of_dependants(target, live).iter().filter(|_| collects) {
        lists.push(match side::list(applier, target, url, &ListParams::default()).await {
            Err(error) if error.is_forbidden() => None,
            list => Some(list?),
        });
    }
    Ok(data::owns_claims(live, &lists.iter().map(Option::as_ref).collect::<Vec<_>>()))
}
