//! Deletes an object that is no longer wanted, with the guards of a recreate.

use std::{fmt, pin::Pin};

use kube::{
    api::PropagationPolicy,
    core::{ApiResource, DynamicObject, Resource},
    discovery::Scope,
};

use super::applier::Applier;
use crate::{
    model::{Deletion, Error, Skip, Target, object, owner::Owner, target::is_namespaced},
    plan::{Finished, Goal, Options, Start, remove::Removal},
    run::Order,
};

/// One delete, with its options. Nothing happens until it is awaited, which gives a [`Deletion`].
///
/// It refuses an object that this manager never applied, that another owner controls, or that holds
/// data. The delete is bound to the uid and version that passed those checks. Observers hear of it,
/// and the applier then forgets the object, so its return is no repair.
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
    removal: Removal,
}

impl Applier {
    /// Runs a delete. It can be skipped only if it is made for a set.
    pub(super) async fn remove(
        &self,
        target: Target,
        removal: Removal,
        options: Options,
        start: Start,
    ) -> Result<Result<Deletion, Skip>, Error> {
        let parse = object::parse::<DynamicObject>;
        let order =
            Order { target, goal: Goal::Delete(removal), desired: None, options, start, parse };
        let (call, deletion) = match self.engine.run(order).await? {
            (call, Finished::Deleted(deletion)) => (call, deletion),
            (_, Finished::Skipped { why, .. }) => return Ok(Err(why)),
            _ => return Ok(Err(Skip::Waiting)),
        };
        // If the object existed, its memory is kept. That keeps a lagging cache, which still shows
        // the object, from being believed.
        match deletion {
            Deletion::Absent => self.engine.forget(&call.target),
            _ => self.engine.listeners.tell_forgotten(&call.target),
        }
        Ok(Ok(deletion))
    }

    /// Deletes the object that has the name and namespace of `named`, once awaited.
    pub fn delete<K: Resource<DynamicType = ()> + 'static>(&self, named: &K) -> Delete<'_> {
        let target = Target::of(named.meta(), ApiResource::erase::<K>(&()), is_namespaced::<K>());
        Delete { applier: self, target, owner: None, removal: Removal::default() }
    }

    /// As [`delete`](Self::delete), for a kind that is known at run time.
    pub fn delete_dynamic(
        &self,
        named: &DynamicObject,
        resource: &ApiResource,
        scope: Scope,
    ) -> Delete<'_> {
        let target = Target::of(&named.metadata, resource.clone(), scope == Scope::Namespaced);
        Delete { applier: self, target, owner: None, removal: Removal::default() }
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
        self.removal.propagation = propagation;
        self
    }

    /// Allows it though stored data goes with the object. See
    /// [`Recreate::allow_data_loss`](crate::Recreate::allow_data_loss).
    pub fn allow_data_loss(mut self) -> Self {
        self.removal.allows_data_loss = true;
        self
    }
}

impl<'a> IntoFuture for Delete<'a> {
    type Output = Result<Deletion, Error>;
    type IntoFuture = Pin<Box<dyn Future<Output = Self::Output> + Send + 'a>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            self.target.check()?;
            let options = Options { owner: self.owner.map(Into::into), ..Options::default() };
            let deletion =
                self.applier.remove(self.target, self.removal, options, Start::Unknown).await?;
            Ok(deletion.unwrap_or(Deletion::Absent))
        })
    }
}

impl fmt::Debug for Delete<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Delete").field("target", &self.target).finish_non_exhaustive()
    }
}
