use std::{fmt, sync::Arc};

use becalm_eq::Comparer;
use kube::{
    Client,
    core::{ApiResource, Resource},
};
use serde::Serialize;

use crate::{
    Conflicts, Error, Observer, Target,
    memory::{Table, families::Families},
    model::target::is_namespaced,
    plan::wish::Settings,
    run::discovery::Discovery,
    watch::cache::Caches,
};

/// Makes objects match. Build one and clone it: clones share their memory, and calls for the same
/// object take turns.
///
/// ```
/// use becalm_apply::{Applier, Conflicts, Outcome};
/// use k8s_openapi::api::core::v1::ConfigMap;
///
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let server = becalm_testenv::TestServer::start().await?;
/// let applier = Applier::new(server.client(), "my-operator", Conflicts::Force).stamp();
/// let settings: ConfigMap = serde_json::from_str(r#"{"metadata": {"name": "a", "namespace": "default"}}"#)?;
/// assert_eq!(applier.apply(&settings).await?.outcome(), &Outcome::Created);
/// applier.forget::<ConfigMap>(Some("default"), "a");
/// # Ok(()) }
/// ```
#[derive(Clone)]
#[must_use]
pub struct Applier {
    pub(crate) client: Client,
    pub(crate) manager: Arc<str>,
    pub(crate) conflicts: Conflicts,
    home_namespace: Arc<str>,
    pub(crate) comparer: Comparer,
    pub(crate) observers: Vec<Arc<dyn Observer>>,
    pub(crate) memories: Arc<Table>,
    pub(crate) caches: Arc<Caches>,
    pub(crate) families: Arc<Families>,
    stamps: bool,
    discovery: Option<Arc<Discovery>>,
    #[cfg(feature = "events")]
    pub(crate) events: Option<Arc<crate::report::events::Events>>,
}

impl Applier {
    /// An applier that writes as the field manager `manager`. Keep that name: fields that were applied
    /// under another are removed only after [`Apply::take_over`](crate::Apply::take_over).
    pub fn new(client: Client, manager: &str, conflicts: Conflicts) -> Self {
        Self {
            home_namespace: client.default_namespace().into(),
            client,
            manager: manager.into(),
            conflicts,
            comparer: Comparer::new(),
            observers: Vec::new(),
            memories: Arc::default(),
            caches: Arc::default(),
            families: Arc::default(),
            stamps: false,
            discovery: None,
            #[cfg(feature = "events")]
            events: None,
        }
    }

    /// Adds the schemas of a CustomResourceDefinition, typed or JSON. Without them, a custom
    /// resource is applied whenever there is doubt.
    ///
    /// # Errors
    /// If the CRD has no usable schema.
    pub fn crd(mut self, crd: &(impl Serialize + ?Sized)) -> Result<Self, Error> {
        let unusable = |source| Error::Compare { object: "by this CRD".into(), source };
        self.comparer = self.comparer.crd(crd).map_err(Box::new).map_err(unusable)?;
        // What has been learned was added to the earlier comparer.
        self.discovery = self.discovery.map(|_| Arc::default());
        Ok(self)
    }

    /// Compares as the server does: by its version, and by the schemas that it publishes. Custom
    /// resources then need no [`crd`](Self::crd). Every authenticated user has the rights for this.
    ///
    /// An API version's schemas are fetched on first use. While applies are called, `/version` and the
    /// index of schemas are read every 30 seconds, so an upgrade or a changed CRD needs no restart. If
    /// they cannot be read, one warning says so, and the applier goes on with what it knows.
    ///
    /// A server does not tell its feature gates. So a field that a gate is taken to drop is tried by dry
    /// run, less and less often, and is sent once the server keeps it.
    ///
    /// ```
    /// use becalm_apply::{Applier, Conflicts};
    ///
    /// fn applier(client: kube::Client) -> Applier {
    ///     Applier::new(client, "my-operator", Conflicts::Force).learn_from_server().stamp()
    /// }
    /// ```
    pub fn learn_from_server(mut self) -> Self {
        self.discovery = Some(Arc::default());
        self
    }

    /// Stamps each object with a digest of desired, in the annotation `becalm.rs/stamp`, so that a new
    /// process can tell what admission has changed from what you or someone else have. A restart under a
    /// mutating webhook then costs no request, and an immutable field that admission sets anew on each
    /// create causes no recreate.
    ///
    /// Turning it on or off costs one write an object, and rolls no pods. A Secret's values are left out
    /// of the digest, so a webhook that rewrites those still costs a write at each restart.
    pub fn stamp(mut self) -> Self {
        self.stamps = true;
        self
    }

    /// Adds an observer.
    pub fn observer(mut self, observer: impl Observer) -> Self {
        self.observers.push(Arc::new(observer));
        self
    }

    /// Publishes one Event about the object for each real change, with the fields and who had
    /// changed them. Events about cluster-scoped objects go to the namespace `default`.
    ///
    /// This needs `create` on `events.k8s.io` events. A failure never fails the apply, and delays it
    /// by two seconds at most; the first is logged as a warning.
    #[cfg(feature = "events")]
    pub fn with_events(mut self) -> Self {
        self.events = Some(Arc::new(crate::report::events::Events::new(&self.manager)));
        self
    }

    /// Releases the memory and the metric series of an object that is no longer managed. Call it
    /// too when you delete one yourself, or its return counts as a repair. Nothing is sent.
    pub fn forget<K>(&self, namespace: Option<&str>, name: &str)
    where
        K: Resource<DynamicType = ()> + 'static,
    {
        let namespace = namespace.filter(|_| is_namespaced::<K>());
        self.forget_dynamic(&ApiResource::erase::<K>(&()), namespace, name);
    }

    /// As [`forget`](Self::forget), for a kind that is known at run time.
    pub fn forget_dynamic(&self, resource: &ApiResource, namespace: Option<&str>, name: &str) {
        let (resource, namespace) = (resource.clone(), namespace.map(Into::into));
        self.forget_target(&Target { resource, namespace, name: name.into() });
    }

    pub(crate) fn forget_target(&self, target: &Target) {
        self.memories.forget(target);
        self.observers.iter().for_each(|observer| observer.forgotten(target));
    }

    pub(crate) async fn settings(&self, target: &Target) -> Settings {
        let (comparer, knowledge) = match &self.discovery {
            Some(discovery) => {
                let (comparer, edition) =
                    discovery.comparer(&self.client, &self.comparer, target).await;
                (comparer, Some(edition))
            }
            None => (self.comparer.clone(), None),
        };
        Settings {
            knowledge,
            stamps: self.stamps,
            manager: self.manager.clone(),
            conflicts: self.conflicts,
            comparer,
            hasher: self.memories.hasher.clone(),
            home_namespace: self.home_namespace.clone(),
        }
    }
}

impl fmt::Debug for Applier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Applier")
            .field("manager", &self.manager)
            .field("conflicts", &self.conflicts)
            .field("remembered", &self.memories.len())
            .finish_non_exhaustive()
    }
}
