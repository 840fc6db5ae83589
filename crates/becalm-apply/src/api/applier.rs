use std::{fmt, sync::Arc, time::Duration};

use becalm_eq::Comparer;
use kube::{
    Client,
    core::{ApiResource, Resource},
};
use serde::Serialize;

use crate::{
    memory::{Table, families::Families, kinds::Kinds},
    model::{Conflicts, Error, Target, target::is_namespaced},
    plan::Settings,
    report::observer::Observer,
    run::Engine,
    watch::registry::Registry,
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
    pub(super) engine: Engine,
    pub(super) watches: Arc<Registry>,
    pub(super) kinds: Arc<Kinds>,
    pub(super) families: Arc<Families>,
}

impl Applier {
    /// An applier that writes as the field manager `manager`. Keep that name: fields that were applied
    /// under another are removed only after [`Apply::take_over`](crate::Apply::take_over).
    pub fn new(client: Client, manager: &str, conflicts: Conflicts) -> Self {
        let memories = Arc::<Table>::default();
        let settings = Settings {
            manager: manager.into(),
            conflicts,
            comparer: Comparer::new(),
            schema_edition: None,
            hasher: memories.hasher.clone(),
            stamps: false,
            longest_pause: Duration::ZERO,
            home_namespace: client.default_namespace().into(),
        };
        let engine =
            Engine { client, settings, memories, discovery: None, listeners: Default::default() };
        Self { engine, watches: Arc::default(), kinds: Arc::default(), families: Arc::default() }
    }

    /// Adds the schemas of a CustomResourceDefinition, typed or JSON. Without them, a custom
    /// resource is applied whenever there is doubt.
    ///
    /// # Errors
    /// If the CRD has no usable schema.
    pub fn crd(mut self, crd: &(impl Serialize + ?Sized)) -> Result<Self, Error> {
        let unusable = |source| Error::Compare { object: "by this CRD".into(), source };
        self.engine.settings.comparer =
            self.engine.settings.comparer.crd(crd).map_err(Box::new).map_err(unusable)?;
        // What has been learned was added to the earlier comparer.
        self.engine.discovery = self.engine.discovery.map(|_| Arc::default());
        Ok(self)
    }

    /// Compares as the server does: by its version, and by the schemas that it publishes. Custom
    /// resources then need no [`crd`](Self::crd). Every authenticated user has the rights for this.
    ///
    /// An API version's schemas are fetched on first use. While applies are called, `/version` and the
    /// index of schemas are read every 30 seconds, so an upgrade or a changed CRD needs no restart. If
    /// they cannot be read, one warning says so, and the applier goes on with what it knows. A call waits
    /// for them under a second, or up to ten if it has no schema for its kind.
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
        self.engine.discovery = Some(Arc::default());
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
        self.engine.settings.stamps = true;
        self
    }

    /// Slows down once an object has been rewritten six times in quick succession. The pause before the
    /// next write starts at half a second, and doubles up to `longest_pause`.
    ///
    /// A call that comes too early writes nothing and returns at once. It is `Unchanged`, with a
    /// [`fight`](crate::Applied::fight) and a [`call_again_in`](crate::Applied::call_again_in), or
    /// [`Error::BackingOff`] if the object is missing. An edit of the owner's spec is never kept waiting.
    ///
    /// ```
    /// fn polite(applier: becalm_apply::Applier) -> becalm_apply::Applier {
    ///     applier.back_off_in_fights(std::time::Duration::from_secs(30))
    /// }
    /// ```
    pub fn back_off_in_fights(mut self, longest_pause: Duration) -> Self {
        self.engine.settings.longest_pause = longest_pause;
        self
    }

    /// Adds an observer.
    pub fn observer(mut self, observer: impl Observer) -> Self {
        self.engine.listeners.observers.push(Arc::new(observer));
        self
    }

    /// Publishes one Event about the object for each real change, with the fields and who had
    /// changed them. Events about cluster-scoped objects go to the namespace `default`.
    ///
    /// This needs `create` on `events.k8s.io` events. A failure never fails the apply, and delays it
    /// by two seconds at most; the first is logged as a warning.
    #[cfg(feature = "events")]
    pub fn with_events(mut self) -> Self {
        self.engine.listeners.events =
            Some(Arc::new(crate::report::events::Events::new(&self.engine.settings.manager)));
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
        let resource = resource.clone();
        let namespace = namespace.map(Into::into);
        self.engine.forget(&Target { resource, namespace, name: name.into() });
    }
}

impl fmt::Debug for Applier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Applier")
            .field("manager", &self.engine.settings.manager)
            .field("conflicts", &self.engine.settings.conflicts)
            .field("remembered", &self.engine.memories.len())
            .finish_non_exhaustive()
    }
}
