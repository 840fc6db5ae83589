use std::{borrow::Cow, fmt, pin::Pin, sync::Arc};

use kube::{
    api::PropagationPolicy,
    core::{ApiResource, DynamicObject, GroupVersionKind, Resource},
    discovery::Scope,
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use super::{applied::Applied, applier::Applier};
use crate::{
    formats::config,
    kinds::{claims, data, siblings},
    model::{
        Error, Recreate, Target,
        object::{self, Object},
        owner::Owner,
        target::is_namespaced,
    },
    plan::{Call, Finished, Goal, Options, Start, desired, served},
    run::Order,
};

/// One apply, with its options. Nothing happens until it is awaited, which gives an [`Applied`] or
/// an [`Error`]. In a mode that may skip it, such as [`when`](Self::when), it gives a
/// [`Reconciled`](crate::Reconciled).
///
/// ```
/// use becalm_apply::{Applier, Error, Recreate};
/// use k8s_openapi::api::{apps::v1::StatefulSet, core::v1::ConfigMap};
/// use kube::api::PropagationPolicy::Orphan;
/// use std::sync::Arc;
///
/// async fn reconcile(
///     applier: &Applier,
///     parent: &ConfigMap,
///     desired: &StatefulSet,
///     cached: Option<Arc<StatefulSet>>,
/// ) -> Result<(), Error> {
///     applier
///         .apply(desired)
///         .cached(cached)
///         .owner(parent)
///         .never_adopt()
///         .ignore("spec.replicas")
///         .recreate(Recreate::new(Orphan).only("spec.volumeClaimTemplates").keep_ignored())
///         .await?;
///     Ok(())
/// }
/// ```
#[must_use = "an apply does nothing until it is awaited"]
pub struct Apply<'a, K, M = Always> {
    pub(crate) applier: Cow<'a, Applier>,
    pub(crate) target: Target,
    pub(crate) desired: Result<Value, Error>,
    pub(crate) cached: Option<Arc<K>>,
    pub(crate) options: Options,
    pub(crate) mode: M,
}

/// The mode of a plain [`Apply`], which gives an [`Applied`].
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Always;

impl Applier {
    /// Makes the object match `desired`, once awaited. The namespace is the one in its metadata.
    pub fn apply<K>(&self, desired: &K) -> Apply<'_, K>
    where
        K: Resource<DynamicType = ()> + Serialize + DeserializeOwned + Send + Sync + 'static,
    {
        Apply::new(self, desired, ApiResource::erase::<K>(&()), is_namespaced::<K>())
    }

    /// As [`apply`](Self::apply), for a kind that is known at run time. kube's discovery gives the
    /// resource and its scope.
    pub fn apply_dynamic(
        &self,
        desired: &DynamicObject,
        resource: &ApiResource,
        scope: Scope,
    ) -> Apply<'_, DynamicObject> {
        Apply::new(self, desired, resource.clone(), scope == Scope::Namespaced)
    }

    /// As [`apply`](Self::apply), for a manifest of any kind. The server's discovery tells the rest from
    /// its `apiVersion` and `kind`, and that is remembered.
    ///
    /// ```
    /// use becalm_apply::{Applier, Error};
    /// use kube::api::DynamicObject;
    ///
    /// async fn install(applier: &Applier, manifests: &[DynamicObject]) -> Result<(), Error> {
    ///     for manifest in manifests {
    ///         applier.apply_object(manifest).await?;
    ///     }
    ///     Ok(())
    /// }
    /// ```
    pub fn apply_object(&self, desired: &DynamicObject) -> Apply<'_, DynamicObject> {
        let kind = desired.types.as_ref().and_then(|it| Target::of_kind(&it.api_version, &it.kind));
        let guess = kind.as_ref().map(|kind| kind.resource.clone());
        let guess = guess
            .unwrap_or_else(|| ApiResource::from_gvk(&GroupVersionKind::gvk("", "v1", "Object")));
        let has_namespace = desired.metadata.namespace.as_ref().is_some_and(|it| !it.is_empty());
        let mut apply = Apply::new(self, desired, guess, has_namespace);
        if kind.is_none() {
            apply.desired =
                Err(apply.target.misuse("its apiVersion or its kind is missing or malformed"));
        }
        apply.options.needs_discovery = apply.desired.is_ok();
        apply
    }
}

impl<'a, K: Resource + Serialize> Apply<'a, K> {
    fn new(applier: &'a Applier, desired: &K, resource: ApiResource, is_namespaced: bool) -> Self {
        let target = Target::of(desired.meta(), resource, is_namespaced);
        let applier = Cow::Borrowed(applier);
        let desired = desired::serialise(desired, &target);
        Self { applier, target, desired, cached: None, options: Options::default(), mode: Always }
    }
}

impl<K, M> Apply<'_, K, M> {
    /// The live object from your cache, as `Store::get` gives it. If it needs nothing, no request is
    /// sent. If it is missing, differs or is older than our last write, the server is asked.
    pub fn cached(mut self, live: impl Into<Option<Arc<K>>>) -> Self {
        self.cached = live.into();
        self.options.has_cache = true;
        self
    }

    /// Makes `owner`, as read from the server, the object's controller. A namespaced owner can own
    /// only objects in its own namespace; anything else is [`Error::InvalidOwner`].
    ///
    /// An object that another owner controls is [`Error::OwnedByAnother`]; an earlier owner of the same
    /// kind and name is not another. One without a controller is adopted, unless you say
    /// [`never_adopt`](Self::never_adopt). An owner that is being deleted adopts nothing, and gets no
    /// new object during a foreground deletion: that is [`Error::OwnerTerminating`].
    pub fn owner<O: Resource<DynamicType = ()>>(mut self, owner: &O) -> Self {
        self.options.owner = Some(Arc::new(Owner::new(owner, &())));
        self
    }

    /// As [`owner`](Self::owner), for a kind that is known at run time.
    pub fn owner_dynamic(mut self, owner: &DynamicObject, resource: &ApiResource) -> Self {
        self.options.owner = Some(Arc::new(Owner::new(owner, resource)));
        self
    }

    /// Refuses, with [`Error::NotOurs`], an object that exists and has no controller. In a call
    /// without an owner, it refuses one that this manager has never applied.
    pub fn never_adopt(mut self) -> Self {
        self.options.never_adopts = true;
        self
    }

    /// Lets a [set](crate::Children) take an object that exists and has no controller. It is then pruned
    /// like any other child.
    pub fn adopt(mut self) -> Self {
        self.options.never_adopts = false;
        self
    }

    /// Lets the [owner](Self::owner) take the object from this one, which is known by kind and name.
    /// The object is never deleted while the former owner still controls it.
    pub fn hand_over_from<O: Resource<DynamicType = ()>>(mut self, former: &O) -> Self {
        self.options.former_owners.push(Owner::new(former, &()));
        self
    }

    /// Makes a foreground deletion of the [owner](Self::owner) wait until this object has gone. Some
    /// clusters allow that only to those who may `update` the owner's `finalizers`.
    pub fn block_owner_deletion(mut self) -> Self {
        self.options.blocks_owner_deletion = true;
        self
    }

    /// Leaves a path to another writer: desired's value there is used only to create the object.
    /// [`FieldPath`](becalm_eq::FieldPath) has the syntax.
    pub fn ignore(mut self, path: &str) -> Self {
        self.options.ignored.push(siblings::folded_path(&self.target, path));
        self
    }

    /// Sets a path only if it is absent, as for a generated password, and otherwise
    /// [ignores](Self::ignore) it. Desired may have a new value there on every pass.
    /// [`Applied::filled`] says when it was set.
    pub fn fill(mut self, path: &str) -> Self {
        self.options.filled.push(siblings::folded_path(&self.target, path));
        self.ignore(path)
    }

    /// Rolls the pods when the content of this ConfigMap or Secret changes, by a digest on the pod
    /// template. Call it once for each. Give it the object that the server returned, so that the pods never
    /// roll before their configuration is there. The digest gives away nothing of a Secret.
    pub fn roll_with<C: Resource + Serialize>(mut self, configuration: &C) -> Self {
        match config::part(&serde_json::to_value(configuration).unwrap_or_default()) {
            Ok(part) => self.options.configuration.push(part),
            Err(reason) => self.desired = Err(self.target.misuse(reason)),
        }
        self
    }

    /// Brings a StatefulSet's claims to the sizes of its templates, those of pods that were scaled away
    /// too. The set is then recreated around its running pods. If desired has no `replicas`, their number
    /// is left as it is. It takes the place of [`recreate`](Self::recreate).
    ///
    /// The claims decide. Those that an earlier set has left are grown after a create. One that someone
    /// else has made larger is left so, and a request that its volume has not met can be taken back. A
    /// size below a volume's capacity, an unbound claim, a full quota and a class that forbids growth are
    /// [`Error::CannotGrow`]. While the outcome is `Replacing`, apply again.
    ///
    /// It needs `list` and `patch` on claims, and what [`Recreate::keep_ignored`] needs. In a set, give
    /// it `list` and `patch` on pods and ControllerRevisions too: then those go with the StatefulSet even
    /// if that stops being wanted halfway.
    pub fn grow_claims(mut self) -> Self {
        match &self.desired {
            _ if !data::is_stateful_set(&self.target) => {
                self.desired = Err(self.target.misuse("only a StatefulSet has claims to grow"));
            }
            Ok(set) if set["spec"]["replicas"].is_null() => self = self.ignore("spec.replicas"),
            _ => {}
        }
        self.options.grows_claims = true;
        self.options.recreate =
            Some(Recreate::new(PropagationPolicy::Orphan).only(claims::SIZES).keep_ignored());
        self
    }

    /// Takes over the fields that `manager` wrote, so that those which desired lacks are removed, but
    /// only when this applier's manager first applies to the object. A restart does not do it again.
    ///
    /// The server keeps what was written by create, update or patch apart from what was applied, even
    /// under the same name. `kubectl get --show-managed-fields` shows the names. kube's default is
    /// `unknown`. Of more than ten such writers, the server merges the oldest into `ancient-changes`;
    /// and the fields of an object that had no managedFields go to `before-first-apply`.
    pub fn take_over_once(mut self, manager: &str) -> Self {
        self.options.old_managers_once.push(manager.into());
        self
    }

    /// As [`take_over_once`](Self::take_over_once), but whenever that manager has written again. Use
    /// it only for a name that nobody else uses: it would remove their finalizers too.
    pub fn take_over(mut self, manager: &str) -> Self {
        self.options.old_managers.push(manager.into());
        self
    }

    /// Allows deleting the object and creating it anew, if that is the only way.
    pub fn recreate(mut self, recreate: Recreate) -> Self {
        self.options.recreate = Some(recreate);
        self.options.grows_claims = false;
        self
    }
}

impl<K> Apply<'_, K>
where
    K: Resource + Serialize + DeserializeOwned + Send + Sync + 'static,
{
    /// Completes a target of which only the API version and the kind are known. A namespaced object
    /// that names no namespace goes into `namespace`.
    pub(super) async fn discover(&mut self, namespace: Option<&str>) -> Result<(), Error> {
        let Self { applier, target, desired, options, .. } = self;
        if !std::mem::take(&mut options.needs_discovery) {
            return Ok(());
        }
        let served = match applier.kinds.served(target) {
            Some(served) => served,
            None => {
                let found = applier
                    .engine
                    .ask(target, |answers| served::in_its_version(answers, target))
                    .await?;
                let Some(served) = found else {
                    applier.kinds.note_absent(target);
                    return Err(target.not_served());
                };
                applier.kinds.note_served(target, served.clone());
                served
            }
        };
        options.was_discovered = true;
        let namespace = target.namespace.take().or(namespace.map(Into::into));
        target.namespace = served.is_namespaced.then(|| namespace.unwrap_or_default());
        target.resource = served.resource;
        if let Ok(value) = desired {
            desired::set_namespace(value, target);
            *desired = target.check().map(|()| value.take());
        }
        Ok(())
    }

    pub(super) async fn run(mut self, goal: Goal) -> Result<(Arc<Call>, Finished), Error> {
        if self.options.needs_discovery {
            Box::pin(self.discover(None)).await?;
        }
        let Self { applier, target, desired, cached, options, .. } = self;
        let start =
            cached.map_or(Start::Unknown, |cached| Start::Cached(cached as Arc<dyn Object>));
        let kind = (options.skips_if_not_served || options.was_discovered).then(|| target.place());
        let order = Order {
            target,
            goal,
            desired: Some(desired),
            options,
            start,
            parse: object::parse::<K>,
        };
        let result = applier.engine.run(order).await;
        if let (Some(kind), Err(error)) = (kind, &result)
            && error.is_kind_not_served()
        {
            applier.kinds.note_absent(&kind);
        }
        result
    }

    /// A future that borrows nothing, to spawn or to store.
    ///
    /// ```
    /// # use k8s_openapi::api::core::v1::ConfigMap;
    /// fn in_the_background(applier: &becalm_apply::Applier, desired: &ConfigMap) {
    ///     tokio::spawn(applier.apply(desired).into_owned_future());
    /// }
    /// ```
    pub fn into_owned_future(
        self,
    ) -> impl Future<Output = Result<Applied<K>, Error>> + Send + use<K> {
        let Self { applier, target, desired, cached, options, .. } = self;
        let applier = Cow::Owned(applier.into_owned());
        Apply::<'static, K> { applier, target, desired, cached, options, mode: Always }
            .into_future()
    }
}

impl<'a, K> IntoFuture for Apply<'a, K>
where
    K: Resource + Serialize + DeserializeOwned + Send + Sync + 'static,
{
    type Output = Result<Applied<K>, Error>;
    type IntoFuture = Pin<Box<dyn Future<Output = Self::Output> + Send + 'a>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let (call, finished) = self.run(Goal::Apply).await?;
            let applied = match finished {
                Finished::Applied { object, applied } => {
                    Applied::new(call.clone(), object, applied)
                }
                _ => None,
            };
            applied.ok_or_else(|| call.target.misuse("the answer has another Rust type"))
        })
    }
}

impl<K, M> fmt::Debug for Apply<'_, K, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Apply")
            .field("target", &self.target)
            .field("ignored", &self.options.ignored)
            .field("recreate", &self.options.recreate)
            .finish_non_exhaustive()
    }
}
