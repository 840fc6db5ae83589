//! One watch for each kind, which fills a set's cache and wakes the parents.

use std::{fmt::Debug, pin::pin, sync::Arc, time::Duration};

use futures::{SinkExt, StreamExt, channel::mpsc, future, stream};
use kube::{
    Api, Resource,
    core::{ApiResource, DynamicObject},
    runtime::{
        Controller, WatchStreamExt,
        reflector::{ObjectRef, Store},
        watcher::{self, Event},
    },
};
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    api::applier::Applier,
    formats::membership,
    model::object::{Object, items},
    run::wire,
    watch::cache::{Cache, Health, Objects, kind_name},
};

/// How often discovery is asked for a kind that is not served.
const BETWEEN_DISCOVERIES: Duration = Duration::from_secs(5);

/// Gives a kube `Controller` the caches for its parents' [sets](crate::Children), in place of `owns`.
///
/// Each kind is watched once, and only the objects with a set's label. That needs `list` and `watch`.
/// A kind that is not served is watched from when it appears, and that wakes every parent.
///
/// ```
/// use becalm_apply::{Applier, WatchChildren};
/// use k8s_openapi::api::{apps::v1::Deployment, core::v1::{ConfigMap, Service}};
/// use kube::{Api, Client, runtime::Controller};
///
/// fn controller(client: Client, applier: &Applier) -> Controller<ConfigMap> {
///     Controller::new(Api::all(client.clone()), Default::default())
///         .children(applier, Api::<Deployment>::all(client.clone()))
///         .children(applier, Api::<Service>::all(client))
/// }
/// ```
pub trait WatchChildren: Sized + sealed::Sealed {
    /// Watches the children of one kind, for the sets of this applier and its clones.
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
        watch(self, applier, api, ApiResource::erase::<K>(&()))
    }

    fn children_dynamic(
        self,
        applier: &Applier,
        api: Api<DynamicObject>,
        resource: &ApiResource,
    ) -> Self {
        watch(self, applier, api, resource.clone())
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

fn watch<P: Parent, K>(
    controller: Controller<P>,
    applier: &Applier,
    api: Api<K>,
    resource: ApiResource,
) -> Controller<P>
where
    K: Resource + Object + Clone + Debug + DeserializeOwned,
{
    let cache = Arc::new(Cache::new(resource, api.namespace().map(Into::into)));
    applier.caches.add(kind_name(&ApiResource::erase::<P>(&())), cache.clone());
    let (wake, woken) = mpsc::unbounded();
    // The controller polls the watch along with the wake-ups, so no task outlives it.
    let work = stream::once(fill(cache, api, controller.store(), wake))
        .filter_map(|()| future::ready(None));
    controller.reconcile_on(stream::select(work, woken))
}

async fn fill<P: Parent, K>(
    cache: Arc<Cache>,
    api: Api<K>,
    parents: Store<P>,
    mut wake: mpsc::UnboundedSender<ObjectRef<P>>,
) where
    K: Resource + Object + Clone + Debug + DeserializeOwned,
{
    let config = watcher::Config::default().labels(membership::SET_LABEL);
    loop {
        while is_absent(&api.clone().into_client(), &cache.resource).await {
            *cache.objects() = Objects::default();
            cache.health.send_replace(Health::NotServed);
            tokio::time::sleep(BETWEEN_DISCOVERIES).await;
        }
        let mut events = pin!(watcher::watcher(api.clone(), config.clone()).default_backoff());
        let mut listing = Objects::default();
        while let Some(event) = events.next().await {
            let was_absent = *cache.health.borrow() == Health::NotServed;
            let mut woken: Vec<ObjectRef<P>> = match event {
                Ok(event) => absorb(&cache, &mut listing, event)
                    .iter()
                    .filter_map(|it| parent_of(&**it))
                    .collect(),
                Err(error) if code_of(&error) == Some(404) => break,
                // The version to resume from has expired, and a new list follows.
                Err(error) if code_of(&error) == Some(410) => continue,
                Err(error) => {
                    if cache.health.send_replace(Health::Failing) != Health::Failing {
                        // A body that cannot be read may be quoted, and may be a Secret's.
                        let code = code_of(&error)
                            .map_or("no answer that could be read".into(), |it| it.to_string());
                        tracing::warn!(
                            "cannot watch {} ({code}), so sets ask the server",
                            cache.resource.plural
                        );
                    }
                    // A watch that resumes says nothing, so only a new list can show that all is well.
                    tokio::time::sleep(BETWEEN_DISCOVERIES).await;
                    break;
                }
            };
            if was_absent && *cache.health.borrow() == Health::Synced {
                woken.extend(parents.state().iter().map(|parent| ObjectRef::from_obj(&**parent)));
            }
            if wake.send_all(&mut stream::iter(woken).map(Ok)).await.is_err() {
                return;
            }
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}

/// Returns the objects whose parents have to look again.
fn absorb<K: Object>(
    cache: &Cache,
    listing: &mut Objects,
    event: Event<K>,
) -> Vec<Arc<dyn Object>> {
    match event {
        Event::Init => *listing = Objects::default(),
        Event::InitApply(object) => drop(listing.insert(Arc::new(object))),
        Event::InitDone => {
            let mut objects = cache.objects();
            let old = std::mem::replace(&mut *objects, std::mem::take(listing));
            cache.health.send_replace(Health::Synced);
            return old.all().chain(objects.all()).cloned().collect();
        }
        Event::Apply(object) => {
            let object: Arc<dyn Object> = Arc::new(object);
            return cache.objects().insert(object.clone()).into_iter().chain([object]).collect();
        }
        Event::Delete(object) => return cache.objects().remove(&object).into_iter().collect(),
    }
    Vec::new()
}

fn parent_of<P: Parent>(child: &dyn Object) -> Option<ObjectRef<P>> {
    let prefix = format!("v1:{}/", kind_name(&ApiResource::erase::<P>(&())));
    let (namespace, name) =
        membership::parent_of(child.metadata())?.strip_prefix(&prefix)?.split_once('/')?;
    Some(if namespace.is_empty() {
        ObjectRef::new(name)
    } else {
        ObjectRef::new(name).within(namespace)
    })
}

fn code_of(error: &watcher::Error) -> Option<u16> {
    use watcher::Error::{InitialListFailed, WatchError, WatchFailed, WatchStartFailed};
    match error {
        InitialListFailed(kube::Error::Api(status))
        | WatchStartFailed(kube::Error::Api(status))
        | WatchFailed(kube::Error::Api(status))
        | WatchError(status) => Some(status.code),
        _ => None,
    }
}

/// Whether discovery says that there is no such kind. If it says nothing, the watch will tell.
async fn is_absent(client: &kube::Client, resource: &ApiResource) -> bool {
    let url = format!(
        "/{}/{}",
        if resource.group.is_empty() { "api" } else { "apis" },
        resource.api_version
    );
    let answer = tokio::time::timeout(BETWEEN_DISCOVERIES, wire::get(client, &url)).await;
    match answer.map(|it| it.map(|bytes| serde_json::from_slice::<serde_json::Value>(&bytes))) {
        Ok(Ok(Ok(found))) => {
            items(&found["resources"]).all(|known| known["name"] != *resource.plural)
        }
        Ok(Err(kube::Error::Api(status))) => status.code == 404,
        _ => false,
    }
}
