//! An operator's settings.

use std::{fmt, future::Ready, sync::Arc};

use becalm_apply::Applier;
use becalm_conditions::Judge;
use futures::{FutureExt, future::BoxFuture};
use kube::{Client, runtime::Controller};

use crate::{
    Context, Election, Failure, Parent, Watched, lifecycle::Finalizers, names, vitals::Vitals,
};

type Change<T> = Box<dyn Fn(T) -> T + Send + Sync>;

/// The clean-up of an [`Operator`] that has been given none. It is never called.
pub type NoCleanUp<K> = fn(&K, &Context<'_>) -> Ready<Result<(), Failure>>;

/// Runs a reconciler for each object of the kind `K`, which is called the parent. `C` is the type of its
/// [clean-up](Self::finalizer). The [crate's page](crate) has a whole program.
///
/// ```
/// use becalm_operator::{Error, Operator};
/// use k8s_openapi::api::core::v1::{ConfigMap, Service};
/// use kube::ResourceExt;
///
/// async fn run(client: kube::Client, notes: ConfigMap) -> Result<(), Error> {
///     Operator::<Service>::new(client, "notes")
///         .namespaces(["shop"])
///         .without_status()
///         .pause_when(|service| service.annotations().contains_key("example.com/paused"))
///         .applier(|applier| applier.back_off_in_fights(std::time::Duration::from_secs(5)))
///         .controller(|it| it.with_config(kube::runtime::Config::default().concurrency(2)))
///         .run(async |service, children| {
///             let mut notes = notes.clone();
///             (notes.metadata.namespace, notes.metadata.name) = (service.namespace(), Some(service.name_any()));
///             children.apply(&notes).await?;
///             Ok(())
///         })
///         .await
/// }
/// ```
#[must_use = "an operator does nothing until it is run"]
pub struct Operator<K: Parent, C = NoCleanUp<K>> {
    pub(crate) settings: Settings<K>,
    pub(crate) clean_up: C,
}

pub(crate) struct Settings<K: Parent> {
    pub(crate) client: Client,
    pub(crate) manager: String,
    pub(crate) finalizers: Finalizers,
    pub(crate) namespaces: Option<Vec<String>>,
    pub(crate) election: Option<Election>,
    pub(crate) judge: Judge,
    pub(crate) is_paused: Box<dyn Fn(&K) -> bool + Send + Sync>,
    pub(crate) allows_data_loss: bool,
    pub(crate) writes_status: bool,
    pub(crate) publishes_events: bool,
    pub(crate) of_applier: Vec<Change<Applier>>,
    pub(crate) of_controller: Vec<Change<Controller<Watched<K>>>>,
    pub(crate) shutdown: Option<futures::future::Shared<BoxFuture<'static, ()>>>,
    pub(crate) vitals: Arc<dyn Vitals>,
}

impl<K: Parent> Operator<K> {
    /// An operator with the safe defaults. `name` is the field manager of all that it writes, by
    /// which it knows its own children. Never change it.
    pub fn new(client: Client, name: &str) -> Self {
        let lease = names::lease(name, &K::plural(&()));
        let settings = Settings {
            election: Some(Election::new(client.default_namespace(), &lease)),
            client,
            manager: name.into(),
            finalizers: Finalizers { of_clean_up: None, of_children: names::finalizer(name) },
            namespaces: None,
            judge: Judge::new(),
            is_paused: Box::new(|_| false),
            allows_data_loss: false,
            writes_status: true,
            publishes_events: true,
            of_applier: Vec::new(),
            of_controller: Vec::new(),
            shutdown: None,
            vitals: Arc::new(()),
        };
        Self { settings, clean_up: |_, _| std::future::ready(Ok(())) }
    }

    /// Stores this finalizer on each parent before the reconciler first runs for it. When the parent is
    /// deleted, `clean_up` is called until it succeeds, while the children are still there. They are then
    /// taken down, and only then is the finalizer removed.
    ///
    /// It is called again in each pass of that take-down, so it has to succeed when nothing is left to do.
    /// Its set can read, but applies nothing.
    ///
    /// ```
    /// use becalm_operator::{Error, Failure, Operator};
    /// use k8s_openapi::api::core::v1::Namespace;
    /// use kube::ResourceExt;
    ///
    /// # async fn make_bucket(_: &str) -> Result<(), Failure> { Ok(()) }
    /// # async fn delete_bucket(_: &str) -> Result<(), Failure> { Ok(()) }
    /// async fn run(client: kube::Client) -> Result<(), Error> {
    ///     Operator::<Namespace>::new(client, "buckets")
    ///         .without_status()
    ///         .finalizer("example.com/buckets", async |it, _| delete_bucket(&it.name_any()).await)
    ///         .run(async |it, _| make_bucket(&it.name_any()).await)
    ///         .await
    /// }
    /// ```
    pub fn finalizer<C>(mut self, name: &str, clean_up: C) -> Operator<K, C>
    where
        C: AsyncFn(&K, &Context<'_>) -> Result<(), Failure>,
    {
        self.settings.finalizers.of_clean_up = Some(name.into());
        Operator { settings: self.settings, clean_up }
    }
}

impl<K: Parent, C> Operator<K, C> {
    /// Watches parents and children in these namespaces alone, so that a Role in each is enough.
    pub fn namespaces(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.settings.namespaces = Some(names.into_iter().map(Into::into).collect());
        self
    }

    /// While this is true of a parent, its set only looks: no child is written or pruned. The status still
    /// tells how the children stand, and a deletion still goes ahead.
    pub fn pause_when(mut self, is_paused: impl Fn(&K) -> bool + Send + Sync + 'static) -> Self {
        self.settings.is_paused = Box::new(is_paused);
        self
    }

    /// Lets a prune delete claims, volumes, snapshots, Namespaces and CRDs, and lets those go with their
    /// parent.
    pub fn allow_data_loss(mut self) -> Self {
        self.settings.allows_data_loss = true;
        self
    }

    /// Judges whether the children are ready. Tell it of any custom kind that never has a status.
    pub fn judge(mut self, judge: Judge) -> Self {
        self.settings.judge = judge;
        self
    }

    /// Competes for this Lease. The default is `NAME.PLURAL`, in the client's default namespace.
    pub fn election(mut self, election: Election) -> Self {
        self.settings.election = Some(election);
        self
    }

    /// Runs with no Lease. It is then up to you that two processes never run at once, even in an upgrade.
    pub fn without_election(mut self) -> Self {
        self.settings.election = None;
        self
    }

    /// Writes no status, as for a kind that has none or whose status is someone else's.
    pub fn without_status(mut self) -> Self {
        self.settings.writes_status = false;
        self
    }

    /// Publishes no Events.
    pub fn without_events(mut self) -> Self {
        self.settings.publishes_events = false;
        self
    }

    /// Changes the applier, which by default forces conflicts, learns from the server, stamps, and backs
    /// off in fights.
    pub fn applier(mut self, change: impl Fn(Applier) -> Applier + Send + Sync + 'static) -> Self {
        self.settings.of_applier.push(Box::new(change));
        self
    }

    /// Changes kube's controller, for more watches or another configuration. By default it runs 16 passes
    /// at once.
    pub fn controller<F>(mut self, change: F) -> Self
    where
        F: Fn(Controller<Watched<K>>) -> Controller<Watched<K>> + Send + Sync + 'static,
    {
        self.settings.of_controller.push(Box::new(change));
        self
    }

    /// Shuts down when this ends, and not on SIGTERM or Ctrl-C.
    pub fn shutdown_on(mut self, signal: impl Future<Output = ()> + Send + 'static) -> Self {
        self.settings.shutdown = Some(signal.boxed().shared());
        self
    }

    /// Reports to this monitor.
    #[cfg(feature = "prometheus")]
    pub fn monitor(mut self, monitor: &crate::Monitor) -> Self {
        self.settings.vitals = monitor.0.clone();
        self
    }
}

impl<K: Parent, C> fmt::Debug for Operator<K, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Operator").field("name", &self.settings.manager).finish_non_exhaustive()
    }
}
