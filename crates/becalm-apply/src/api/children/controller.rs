//! Ties the watches of sets to a kube `Controller`: they start when it runs, wake its parents, and end
//! when it is dropped.

use std::{
    collections::BTreeSet,
    fmt::Debug,
    future::ready,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use futures::{StreamExt, channel::mpsc, stream};
use kube::{
    Api, Client, Resource,
    core::{ApiResource, DynamicObject},
    runtime::{
        Controller,
        reflector::{ObjectRef, Store},
    },
};
use serde::{Serialize, de::DeserializeOwned};
use tokio::{runtime::Handle, task::AbortHandle};

use crate::{
    api::applier::Applier,
    formats::membership::split_parent_name,
    model::Target,
    run::{Engine, watching},
    watch::{
        cache::Cache,
        feed::{Feed, Wake},
        registry::{Parents, Scope, Watches},
    },
};

/// How often the parents that have gone are forgotten.
const BETWEEN_SWEEPS: Duration = Duration::from_secs(60);

/// Gives a kube `Controller` the caches for its parents' [sets](crate::Children), in place of `owns`.
///
/// Each kind is watched once, and only the objects with a set's label. That needs `list` and `watch`. A
/// change of a child wakes its parent, and so does a change of what a pass has
/// [read](crate::Children::read). The watches run as long as the controller does. While one is down, sets
/// ask the server, and it is resumed after a pause that grows from half a second to a minute.
///
/// ```
/// use becalm_apply::{Applier, WatchChildren};
/// use k8s_openapi::api::core::v1::{ConfigMap, Service};
/// use kube::{Api, Client, runtime::Controller};
///
/// fn everywhere(client: Client, applier: &Applier) -> Controller<ConfigMap> {
///     Controller::new(Api::all(client), Default::default()).watch_children(applier)
/// }
///
/// fn with_only_a_role(client: Client, applier: &Applier) -> Controller<ConfigMap> {
///     Controller::new(Api::namespaced(client, "shop"), Default::default()).watch_children_in(applier, ["shop"])
/// }
///
/// fn only_services(client: Client, applier: &Applier) -> Controller<ConfigMap> {
///     Controller::new(Api::all(client.clone()), Default::default()).children(applier, Api::<Service>::all(client))
/// }
/// ```
pub trait WatchChildren: Sized + sealed::Sealed {
    /// Watches each kind from its first use, in all namespaces, for the sets of this applier and its
    /// clones. No kind has to be named then. That needs `get` and `patch` on the parents, whose record
    /// of kinds takes the place of the names.
    #[must_use]
    fn watch_children(self, applier: &Applier) -> Self;

    /// As [`watch_children`](Self::watch_children), in these namespaces alone. A cluster-scoped kind is
    /// still watched. For a child in another namespace, the set asks the server.
    #[must_use]
    fn watch_children_in(
        self,
        applier: &Applier,
        namespaces: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self;

    /// Names one kind, and watches it from the start. If it is not served, it is watched from when it
    /// appears, and that wakes every parent.
    #[must_use]
    fn children<K>(self, applier: &Applier, api: Api<K>) -> Self
    where
        K: Resource<DynamicType = ()>
            + Clone
            + Debug
            + Serialize
            + DeserializeOwned
            + Send
            + Sync
            + 'static;

    /// As [`children`](Self::children), for a kind that is known at run time.
    #[must_use]
    fn children_dynamic(
        self,
        applier: &Applier,
        api: Api<DynamicObject>,
        resource: &ApiResource,
    ) -> Self;
}

#[allow(unreachable_pub, reason = "the bound of a public trait, which nobody else may implement")]
mod sealed {
    pub trait Sealed {}
}

impl<P: Parent> sealed::Sealed for Controller<P> {}

#[allow(private_bounds, reason = "it only abbreviates public ones")]
impl<P: Parent> WatchChildren for Controller<P> {
    fn watch_children(self, applier: &Applier) -> Self {
        attach(self, applier, applier.engine.client.clone(), Scope::Everywhere, None)
    }

    fn watch_children_in(
        self,
        applier: &Applier,
        namespaces: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        let scope = Scope::Within(namespaces.into_iter().map(Into::into).collect());
        attach(self, applier, applier.engine.client.clone(), scope, None)
    }

    fn children<K>(self, applier: &Applier, api: Api<K>) -> Self
    where
        K: Resource<DynamicType = ()>
            + Clone
            + Debug
            + Serialize
            + DeserializeOwned
            + Send
            + Sync
            + 'static,
    {
        let cache = Cache::new(place_of(&api, ApiResource::erase::<K>(&())));
        attach(self, applier, api.into_client(), Scope::Nowhere, Some(cache))
    }

    fn children_dynamic(
        self,
        applier: &Applier,
        api: Api<DynamicObject>,
        resource: &ApiResource,
    ) -> Self {
        let cache = Cache::new(place_of(&api, resource.clone()));
        attach(self, applier, api.into_client(), Scope::Nowhere, Some(cache))
    }
}

trait Parent:
    Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static
{
}

impl<P: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static>
    Parent for P
{
}

fn place_of<K: Resource>(api: &Api<K>, resource: ApiResource) -> Target {
    Target { resource, namespace: api.namespace().map(Into::into), name: String::new() }
}

fn attach<P: Parent>(
    controller: Controller<P>,
    applier: &Applier,
    client: Client,
    scope: Scope,
    named: Option<Cache>,
) -> Controller<P> {
    let kind = format!("{}/{}", P::group(&()), P::kind(&()));
    applier.watches.name(&kind, named.as_ref().map(|cache| &cache.watch.place));
    let store = controller.store();
    let applier = applier.clone();
    let (sender, woken) = mpsc::unbounded();
    let run = async move {
        let engine = Engine { client, ..applier.engine.clone() };
        let link = Link { kind: kind.clone(), store, sender, engine, runtime: Handle::current() };
        let registered = Registered { applier, parents: Arc::new(link) };
        let mut watches = Watches::new(kind.clone(), registered.parents.clone(), scope);
        if let Some(cache) = named {
            cache.watch.awaits_kind.store(true, Ordering::Relaxed);
            watches.start_cache(cache);
        }
        registered.applier.watches.add(watches);
        loop {
            tokio::time::sleep(BETWEEN_SWEEPS).await;
            registered.forget_those_gone(&kind);
        }
    };
    // The controller polls this along with the wake-ups, and drops it when it ends.
    let run = stream::once(run).filter_map(|()| ready(None));
    controller.reconcile_on(stream::select(run, woken))
}

/// The watches end when this is dropped.
struct Registered {
    applier: Applier,
    parents: Arc<dyn Parents>,
}

impl Registered {
    /// A `Controller` does not tell when a parent has been deleted, but its store shows it.
    fn forget_those_gone(&self, kind: &str) {
        let Applier { families, watches, engine, .. } = &self.applier;
        let has_gone =
            |it: &String| split_parent_name(it, kind).is_some() && !watches.has_parent(kind, it);
        let gone: BTreeSet<String> = families.watched().into_iter().filter(has_gone).collect();
        gone.iter()
            .flat_map(|parent| families.remove(parent))
            .for_each(|child| engine.forget(&child));
        watches.forget_readers(&gone);
    }
}

impl Drop for Registered {
    fn drop(&mut self) {
        self.applier.watches.remove(&self.parents);
    }
}

struct Link<P: Parent> {
    kind: String,
    store: Store<P>,
    sender: mpsc::UnboundedSender<ObjectRef<P>>,
    engine: Engine,
    runtime: Handle,
}

impl<P: Parent> Link<P> {
    fn reference(&self, parent: &str) -> Option<ObjectRef<P>> {
        let (namespace, name) = split_parent_name(parent, &self.kind)?;
        let reference = ObjectRef::new(name);
        Some(if namespace.is_empty() { reference } else { reference.within(namespace) })
    }
}

impl<P: Parent> Parents for Link<P> {
    fn has(&self, parent: &str) -> bool {
        self.reference(parent).is_some_and(|it| self.store.get(&it).is_some())
    }

    fn wake(&self, parents: Wake) {
        let references: Vec<ObjectRef<P>> = match parents {
            Wake::All => self.store.state().iter().map(|it| ObjectRef::from_obj(&**it)).collect(),
            Wake::These(names) => names.iter().filter_map(|it| self.reference(it)).collect(),
        };
        // Sending fails only once the controller has been dropped.
        references.into_iter().for_each(|it| drop(self.sender.unbounded_send(it)));
    }

    fn start(self: Arc<Self>, feed: Arc<dyn Feed>) -> AbortHandle {
        self.runtime
            .spawn(watching::keep_up(self.engine.clone(), feed, self.clone()))
            .abort_handle()
    }
}
