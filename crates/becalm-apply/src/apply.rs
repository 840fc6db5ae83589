use std::{fmt, pin::Pin, sync::Arc};

use kube::core::{ApiResource, DynamicObject, Resource};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{
    Applied, Applier, Error, Recreate, Target, call,
    desired::{self, Owner},
};

/// One apply, with its options. Nothing happens until it is awaited, which gives an [`Applied`] or
/// an [`Error`].
#[must_use = "an apply does nothing until it is awaited"]
pub struct Apply<'a, K> {
    applier: &'a Applier,
    target: Target,
    desired: Result<Value, Error>,
    cached: Option<Arc<K>>,
    options: Options,
}

#[derive(Debug, Default)]
pub(crate) struct Options {
    pub(crate) owner: Option<Owner>,
    pub(crate) ignored: Vec<String>,
    pub(crate) old_managers: Vec<String>,
    pub(crate) recreate: Option<Recreate>,
}

impl<'a, K: Resource + Serialize> Apply<'a, K> {
    pub(crate) fn new(
        applier: &'a Applier,
        desired: &K,
        resource: ApiResource,
        is_namespaced: bool,
    ) -> Self {
        let metadata = desired.meta();
        let target = Target {
            resource,
            namespace: is_namespaced.then(|| metadata.namespace.clone().unwrap_or_default()),
            name: metadata.name.clone().unwrap_or_default(),
        };
        let desired = desired::serialise(desired, &target);
        Self { applier, target, desired, cached: None, options: Options::default() }
    }
}

impl<K> Apply<'_, K> {
    /// The live object from your cache, as `Store::get` gives it. If it needs nothing, no request is
    /// sent. If it is missing, differs or is older than our last write, the server is asked.
    pub fn cached(mut self, live: impl Into<Option<Arc<K>>>) -> Self {
        self.cached = live.into();
        self
    }

    /// Makes `owner`, as read from the server, the object's controller. A namespaced owner can own
    /// only objects in its own namespace; anything else is [`Error::InvalidOwner`].
    pub fn owner<O: Resource<DynamicType = ()>>(mut self, owner: &O) -> Self {
        self.options.owner = Some(Owner::new(owner, &()));
        self
    }

    /// As [`owner`](Self::owner), for a kind that is known at run time.
    pub fn owner_dynamic(mut self, owner: &DynamicObject, resource: &ApiResource) -> Self {
        self.options.owner = Some(Owner::new(owner, resource));
        self
    }

    /// Leaves a path to another writer: desired's value there is used only to create the object.
    /// [`Comparer::ignore`](becalm_eq::Comparer::ignore) has the syntax.
    pub fn ignore(mut self, path: &str) -> Self {
        self.options.ignored.push(path.into());
        self
    }

    /// Takes over the fields that `manager` wrote by create, update or patch, so that those which
    /// desired lacks are removed. The server keeps such fields apart from applied ones, even under
    /// the same name. `kubectl get --show-managed-fields` shows the name that was used.
    ///
    /// This happens whenever that manager has written again, so retire its name.
    pub fn take_over(mut self, manager: &str) -> Self {
        self.options.old_managers.push(manager.into());
        self
    }

    /// Allows deleting the object and creating it anew, if that is the only way.
    pub fn recreate(mut self, recreate: Recreate) -> Self {
        self.options.recreate = Some(recreate);
        self
    }
}

impl<'a, K> IntoFuture for Apply<'a, K>
where
    K: Resource + Serialize + DeserializeOwned + Send + Sync + 'static,
{
    type Output = Result<Applied<K>, Error>;
    type IntoFuture = Pin<Box<dyn Future<Output = Self::Output> + Send + 'a>>;

    fn into_future(self) -> Self::IntoFuture {
        let Self { applier, target, desired, cached, options } = self;
        Box::pin(async move {
            let result = call::run(applier, &target, desired, &options, cached).await;
            result.inspect_err(|error| {
                applier.observers.iter().for_each(|observer| observer.failed(&target, error));
            })
        })
    }
}

impl<K> fmt::Debug for Apply<'_, K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Apply")
            .field("target", &self.target)
            .field("options", &self.options)
            .finish_non_exhaustive()
    }
}
