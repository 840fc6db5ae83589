//! One pass over one set.

use std::{fmt, sync::Arc};

use kube::{
    Resource,
    core::{ApiResource, DynamicObject},
    discovery::Scope,
};
use serde::{Serialize, de::DeserializeOwned};

use super::{Child, Conditional, pass::Pass};
use crate::{
    api::{applier::Applier, apply::Apply},
    formats::membership::{Membership, parent_name},
    memory::families::Pending,
    model::{Target, owner::Owner, target::is_namespaced},
};

/// One pass over the children of one parent: apply those that are wanted, then [finish](Self::finish),
/// which prunes the others.
///
/// Each child gets the set's labels, its cached copy, and the parent as its owner if it can have that.
/// Nothing is adopted unless you say [`adopt`](Apply::adopt), ignored values are carried over a recreate,
/// and a parent that is being deleted is only looked at. A pass for a parent that has changed since
/// writes nothing. A child in another namespace, or in none, cannot refer to a namespaced parent:
/// [take the set down](Self::take_down) in a finalizer.
///
/// Each kind is recorded on the parent, so it is still pruned when a later version of the operator no
/// longer knows of it. Under `WatchChildren::watch_children`, and for
/// [`apply_object`](Self::apply_object), that is all it takes. Otherwise name each [`kind`](Self::kind).
///
/// ```
/// use becalm_apply::{Applier, Conflicts};
/// use k8s_openapi::api::core::v1::{ConfigMap, Secret};
/// use serde_json::{from_value, json};
///
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let server = becalm_testenv::TestServer::start().await?;
/// let applier = Applier::new(server.client(), "my-operator", Conflicts::Force);
/// let named = |name: &str| json!({"metadata": {"name": name, "namespace": "default"}});
/// let parent: ConfigMap = from_value(named("parent"))?;
/// let parent = applier.apply(&parent).await?.into_object();
///
/// for (wanted, pruned) in [(&["main", "spare"][..], 0), (&["main"], 1)] {
///     let children = applier.children(&*parent).kind::<Secret>();
///     for name in wanted {
///         children.apply(&from_value::<Secret>(named(name))?).await?;
///     }
///     assert_eq!(children.prune().await.deleted().len(), pruned);
/// }
/// # Ok(()) }
/// ```
#[must_use]
pub struct Children<'a> {
    pub(super) applier: &'a Applier,
    pub(super) pass: Arc<Pass>,
    pub(super) allows_data_loss: bool,
    pub(super) waits_for_rollout: bool,
}

impl Applier {
    /// Begins a pass over the [`Children`] of `parent`, as read from the server or a cache.
    pub fn children<P: Resource<DynamicType = ()>>(&self, parent: &P) -> Children<'_> {
        Children::new(self, Owner::new(parent, &()))
    }

    /// As [`children`](Self::children), for a parent whose kind is known at run time.
    pub fn children_dynamic(&self, parent: &DynamicObject, resource: &ApiResource) -> Children<'_> {
        Children::new(self, Owner::new(parent, resource))
    }

    /// Releases the memory and the metric series of all children of a parent that has gone. Nothing is
    /// sent. Under a `Controller` with `WatchChildren`, that happens by itself within a minute. Without
    /// one, only the 30,000 parents that were last used are remembered.
    pub fn forget_children<P: Resource<DynamicType = ()>>(
        &self,
        namespace: Option<&str>,
        name: &str,
    ) {
        self.forget_children_dynamic(&ApiResource::erase::<P>(&()), namespace, name);
    }

    /// As [`forget_children`](Self::forget_children), for a kind that is known at run time.
    pub fn forget_children_dynamic(
        &self,
        resource: &ApiResource,
        namespace: Option<&str>,
        name: &str,
    ) {
        let parent = Target {
            resource: resource.clone(),
            namespace: namespace.map(Into::into),
            name: name.into(),
        };
        let parent = parent_name(&parent);
        self.families.remove(&parent).iter().for_each(|child| self.engine.forget(child));
        self.watches.forget_readers(&[parent].into());
    }
}

impl<'a> Children<'a> {
    fn new(applier: &'a Applier, parent: Owner) -> Self {
        Self {
            applier,
            pass: Arc::new(Pass::new(applier, parent)),
            allows_data_loss: false,
            waits_for_rollout: false,
        }
    }

    /// Makes this one of several sets of its parent. Each prunes only its own children. If a child can
    /// move from one to another, apply to all before you prune any.
    pub fn named(mut self, set: &str) -> Self {
        let membership = Arc::new(Membership::new(&self.pass.parent, set));
        Arc::make_mut(&mut self.pass).membership = membership;
        self
    }

    /// Names a kind that has no cache. Each prune lists it, in the parent's namespace if both have one.
    pub fn kind<K: Resource<DynamicType = ()> + 'static>(self) -> Self {
        let scope = if is_namespaced::<K>() { Scope::Namespaced } else { Scope::Cluster };
        self.kind_dynamic(&ApiResource::erase::<K>(&()), scope)
    }

    /// As [`kind`](Self::kind), for children that may be in any namespace.
    pub fn kind_anywhere<K: Resource<DynamicType = ()>>(self) -> Self {
        self.kind_dynamic(&ApiResource::erase::<K>(&()), Scope::Cluster)
    }

    /// As [`kind`](Self::kind), for one that is known at run time. With `Scope::Cluster` it is listed
    /// across all namespaces.
    pub fn kind_dynamic(mut self, resource: &ApiResource, scope: Scope) -> Self {
        let namespace =
            self.pass.parent.target.namespace.clone().filter(|_| scope == Scope::Namespaced);
        let place = Target { resource: resource.clone(), namespace, name: String::new() };
        if !self.pass.is_named(&place) {
            Arc::make_mut(&mut self.pass).named.push(place);
        }
        self
    }

    /// Takes children of any kind, with none named and no controller. That needs `get` and `patch` on the
    /// parent, whose record of kinds takes the place of the names.
    ///
    /// ```
    /// use becalm_apply::{Applier, Children};
    /// use k8s_openapi::api::core::v1::ConfigMap;
    ///
    /// fn with_no_finalizer<'a>(applier: &'a Applier, parent: &ConfigMap) -> Children<'a> {
    ///     applier.children(parent).any_kind().require_owner_references().data_outlives_parent()
    /// }
    /// ```
    pub fn any_kind(mut self) -> Self {
        Arc::make_mut(&mut self.pass).takes_any_kind = true;
        self
    }

    /// Refuses a child that cannot refer to the parent, with [`Error::InvalidOwner`](crate::Error), unless
    /// it is meant to outlive the parent. It is for a parent without a finalizer, which would leave such a
    /// child behind. [`any_kind`](Self::any_kind) has an example.
    pub fn require_owner_references(mut self) -> Self {
        Arc::make_mut(&mut self.pass).requires_references = true;
        self
    }

    /// Gives no owner reference to a claim, a volume, a snapshot, a Namespace or a CRD, so the collector
    /// leaves them when the parent is deleted. [`any_kind`](Self::any_kind) has an example.
    pub fn data_outlives_parent(mut self) -> Self {
        Arc::make_mut(&mut self.pass).data_outlives_parent = true;
        self
    }

    /// Gives no child an owner reference, so the collector takes none of them. It is then for a finalizer
    /// to [take the set down](Self::take_down), whose order even a deletion in the foreground keeps.
    ///
    /// ```
    /// use becalm_apply::{Applier, Children};
    /// use k8s_openapi::api::core::v1::Namespace;
    ///
    /// fn add_on<'a>(applier: &'a Applier, tenant: &Namespace) -> Children<'a> {
    ///     applier.children(tenant).named("add-on").without_owner_references().prune_after_rollout()
    /// }
    /// ```
    pub fn without_owner_references(mut self) -> Self {
        Arc::make_mut(&mut self.pass).has_references = false;
        self
    }

    /// Holds the prune until each Deployment, StatefulSet and DaemonSet of this pass is rolled out, since
    /// its old pods may still need a child that is no longer wanted, such as their ConfigMap.
    pub fn prune_after_rollout(mut self) -> Self {
        self.waits_for_rollout = true;
        self
    }

    /// Makes the whole pass [look only](Apply::look_only), as for a paused parent. It deletes nothing.
    pub fn look_only(mut self) -> Self {
        Arc::make_mut(&mut self.pass).only_looks = true;
        self
    }

    /// Lets the prune delete what holds data. See
    /// [`Recreate::allow_data_loss`](crate::Recreate::allow_data_loss).
    pub fn allow_data_loss(mut self) -> Self {
        self.allows_data_loss = true;
        self
    }

    /// Applies one child, once awaited. It takes every option of a plain [`Apply`]. To apply an
    /// object that this pass has applied already is an error.
    pub fn apply<K>(&self, desired: &K) -> Apply<'a, K, Conditional<K>>
    where
        K: Resource<DynamicType = ()> + Serialize + DeserializeOwned + Send + Sync + 'static,
    {
        self.enlist(self.applier.apply(desired))
    }

    /// As [`apply`](Self::apply), for a kind that is known at run time.
    pub fn apply_dynamic(
        &self,
        desired: &DynamicObject,
        resource: &ApiResource,
        scope: Scope,
    ) -> Apply<'a, DynamicObject, Conditional<DynamicObject>> {
        self.enlist(self.applier.apply_dynamic(desired, resource, scope))
    }

    /// As [`apply`](Self::apply), for a manifest of any kind, which needs no naming. A namespaced object
    /// that names no namespace goes into the parent's. It needs `get` and `patch` on the parent.
    ///
    /// ```
    /// use becalm_apply::{Children, Summary};
    /// use kube::api::DynamicObject;
    ///
    /// async fn install(children: Children<'_>, bundle: &[DynamicObject]) -> Summary {
    ///     for manifest in bundle {
    ///         // The summary has each error.
    ///         drop(children.apply_object(manifest).await);
    ///     }
    ///     children.finish().await
    /// }
    /// ```
    pub fn apply_object(
        &self,
        desired: &DynamicObject,
    ) -> Apply<'a, DynamicObject, Conditional<DynamicObject>> {
        self.enlist(self.applier.apply_object(desired))
    }

    /// Spares a child that this pass does not apply. Only its name and namespace are read. If it lacks
    /// either, the pass prunes nothing, and its [summary](Self::finish) says why.
    pub fn keep<K: Resource<DynamicType = ()> + 'static>(&self, named: &K) {
        let target = Target::of(named.meta(), ApiResource::erase::<K>(&()), is_namespaced::<K>());
        match target.check() {
            Ok(()) => self.pass.want(self.applier, &target, Some(Pending::Unapplied)),
            Err(error) => self.pass.progress().errors.push(error),
        }
    }

    fn enlist<K>(&self, mut apply: Apply<'a, K>) -> Apply<'a, K, Conditional<K>> {
        let unfinished = apply.target.misuse("its apply was dropped, or never awaited");
        let mut progress = self.pass.progress();
        progress.children.push(Child::failed(apply.target.clone(), unfinished));
        apply.options.never_adopts = true;
        let mut apply = apply.conditional();
        apply.mode.only_looks = self.pass.is_read_only();
        apply.mode.in_set = Some((self.pass.clone(), progress.children.len() - 1));
        apply
    }
}

impl fmt::Debug for Children<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Children").field("parent", &self.pass.parent.target).finish_non_exhaustive()
    }
}
