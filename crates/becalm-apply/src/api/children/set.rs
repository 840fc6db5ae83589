//! One pass over one set.

use std::{
    collections::HashSet,
    fmt,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicUsize, Ordering},
    },
};

use kube::{
    Resource,
    core::{ApiResource, DynamicObject},
    discovery::Scope,
};
use serde::{Serialize, de::DeserializeOwned};

use super::{Conditional, modes::InSet};
use crate::{
    api::{applier::Applier, apply::Apply},
    formats::membership::{Membership, parent_name},
    model::{Target, owner::Owner, target::is_namespaced},
    watch::cache::{Cache, kind_name},
};

/// One pass over the children of one parent: apply those that are wanted, then [prune](Self::prune).
///
/// Each child gets the parent as its owner, its cached copy, and the set's label. Nothing is adopted
/// unless you say [`adopt`](Apply::adopt), ignored values are carried over a recreate, and a parent that
/// is being deleted is only looked at. A child that cannot refer to its parent, being in another
/// namespace or in none, is known by the label alone: [remove](Self::remove_unowned) it in a finalizer.
///
/// The set must know each kind, even when it no longer has a child of it. With the feature `controller`,
/// a kind's cache tells it; otherwise name the [`kind`](Self::kind).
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
    pub(super) parent: Owner,
    pub(super) membership: Membership,
    pub(super) kinds: Vec<Place>,
    pub(super) only_looks: bool,
    pub(super) allows_data_loss: bool,
    /// Whether a pass has had a newer copy of the parent.
    pub(super) is_outdated: bool,
    wanted: Mutex<HashSet<String>>,
    /// The applies that were begun and have not succeeded.
    pub(super) unfinished: Arc<AtomicUsize>,
}

/// Where the children of one kind are looked for.
pub(super) struct Place {
    pub(super) resource: ApiResource,
    pub(super) namespace: Option<String>,
    pub(super) cache: Option<Arc<Cache>>,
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
    /// sent. No finalizer is needed: with caches, a `Controller` yields `ObjectNotFound` for that parent
    /// when its children are collected.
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
        self.families
            .remove(&parent_name(&parent))
            .iter()
            .for_each(|child| self.engine.forget(child));
    }
}

impl<'a> Children<'a> {
    fn new(applier: &'a Applier, parent: Owner) -> Self {
        let membership = Membership::new(&parent, "");
        let place = |cache: Arc<Cache>| Place {
            resource: cache.resource.clone(),
            namespace: cache.namespace.clone(),
            cache: Some(cache),
        };
        let uid = parent.reference.as_ref().map_or("", |reference| &reference.uid);
        Self {
            applier,
            kinds: applier
                .caches
                .of(&kind_name(&parent.target.resource))
                .into_iter()
                .map(place)
                .collect(),
            only_looks: false,
            allows_data_loss: false,
            is_outdated: applier.families.is_outdated(&membership.parent, uid, parent.revision),
            wanted: Mutex::default(),
            unfinished: Arc::default(),
            membership,
            parent,
        }
    }

    /// Makes this one of several sets of its parent. Each prunes only its own children. If a child can
    /// move from one to another, apply to all before you prune any.
    pub fn named(mut self, set: &str) -> Self {
        self.membership = Membership::new(&self.parent, set);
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
        let namespace = self.parent.target.namespace.clone().filter(|_| scope == Scope::Namespaced);
        let sample = Target {
            resource: resource.clone(),
            namespace: namespace.clone(),
            name: String::new(),
        };
        if self.place_of(&sample).is_none() {
            self.kinds.push(Place { resource: resource.clone(), namespace, cache: None });
        }
        self
    }

    /// Makes the whole pass [look only](Apply::look_only), as for a paused parent. It deletes nothing.
    pub fn look_only(mut self) -> Self {
        self.only_looks = true;
        self
    }

    /// Lets the prune delete what holds data. See
    /// [`Recreate::allow_data_loss`](crate::Recreate::allow_data_loss).
    pub fn allow_data_loss(mut self) -> Self {
        self.allows_data_loss = true;
        self
    }

    /// Applies one child, once awaited. It takes every option of a plain [`Apply`].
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

    /// Spares a child that this pass does not apply. Only its name and namespace are read.
    pub fn keep<K: Resource<DynamicType = ()> + 'static>(&self, named: &K) {
        let target = Target::of(named.meta(), ApiResource::erase::<K>(&()), is_namespaced::<K>());
        self.wanted().insert(target.identity().to_string());
    }

    fn enlist<K>(&self, mut apply: Apply<'a, K>) -> Apply<'a, K, Conditional<K>> {
        let target = &apply.target;
        self.unfinished.fetch_add(1, Ordering::SeqCst);
        self.wanted().insert(target.identity().to_string());
        let place = self.place_of(target);
        if self.parent.reference.is_none() {
            apply.desired =
                Err(target.misuse("its parent has no name or no uid; read that from the server"));
        } else if place.is_none() && apply.desired.is_ok() {
            let reason = "its set could not find it again to prune it; give the set a cache, `kind` or `kind_anywhere`";
            apply.desired = Err(target.misuse(reason));
        } else if !self.is_read_only() {
            self.applier.families.add_child(&self.membership.parent, target);
        }
        let options = &mut apply.options;
        let can_refer = self.parent.reference_for(target).is_ok();
        *if can_refer { &mut options.owner } else { &mut options.parent } =
            Some(self.parent.clone());
        (options.membership, options.never_adopts) = (Some(self.membership.clone()), true);
        let cache = place.and_then(|place| place.cache.clone());
        options.has_cache = cache.is_some();
        let mut apply = apply.conditional();
        apply.mode.only_looks = self.is_read_only();
        apply.mode.in_set = Some(InSet { unfinished: self.unfinished.clone(), cache });
        apply
    }

    /// A parent that is being deleted gets no more children.
    pub(super) fn is_read_only(&self) -> bool {
        self.only_looks || self.parent.is_terminating
    }

    fn place_of(&self, target: &Target) -> Option<&Place> {
        self.kinds.iter().find(|place| {
            (&*place.resource.group, &*place.resource.kind) == (target.group(), target.kind())
                && (place.namespace.is_none() || place.namespace == target.namespace)
        })
    }

    pub(super) fn wanted(&self) -> MutexGuard<'_, HashSet<String>> {
        self.wanted.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl fmt::Debug for Children<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Children").field("parent", &self.parent.target).finish_non_exhaustive()
    }
}
