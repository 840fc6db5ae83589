//! Runs an operator: it waits for the lease, and then runs the passes that its controller asks for.

use std::{future::ready, sync::Arc, time::Duration};

use becalm_apply::WatchChildren;
use futures::{
    FutureExt, StreamExt,
    channel::{mpsc, oneshot},
    future::{BoxFuture, Shared},
    stream::FuturesUnordered,
};
use kube::{
    Client, Resource,
    runtime::{
        Config,
        controller::Action,
        reflector::{ObjectRef, Store},
    },
};

use crate::{
    Context, Error, Failure, Operator, Parent, Watched,
    memory::{Memories, Memory},
    parents,
    pass::Runner,
    vitals::{Phase, Vitals},
};

const PASSES_AT_ONCE: u16 = 16;

type Shutdown = Shared<BoxFuture<'static, ()>>;

impl<K: Parent, C: AsyncFn(&K, &Context<'_>) -> Result<(), Failure>> Operator<K, C> {
    /// Runs until it is told to stop. It then starts no more passes, waits for those under way, and hands
    /// the lease over.
    ///
    /// `reconcile` applies the children that the parent should have. If it succeeds, the others are
    /// pruned. All passes are polled by this future, so they may borrow from their caller. Move work that
    /// blocks to `spawn_blocking`.
    ///
    /// # Errors
    /// [`Error::LeaseLost`], with the passes under way dropped, or [`Error::Misuse`].
    pub async fn run<R>(self, reconcile: R) -> Result<(), Error>
    where
        R: AsyncFn(&K, &Context<'_>) -> Result<(), Failure>,
    {
        let settings = &self.settings;
        let _stopped = Stopped(&*settings.vitals);
        let misuse = |reason| Error::Misuse { manager: settings.manager.clone(), reason };
        if settings
            .namespaces
            .as_ref()
            .is_some_and(|it| it.is_empty() || it.contains(&String::new()))
        {
            return Err(misuse("its list of namespaces is empty, or has an empty name"));
        }
        let shutdown = settings.shutdown.clone().unwrap_or_else(|| signal().boxed().shared());
        let Some(election) = &settings.election else {
            self.control(settings.client.clone(), reconcile, shutdown).await;
            return Ok(());
        };
        election.check().map_err(misuse)?;
        settings.vitals.set_phase(Phase::Standby);
        let mut leader = tokio::select! {
            leader = election.win(&settings.client) => leader,
            () = shutdown.clone() => return Ok(()),
        };
        let client = leader.fenced_client();
        tokio::select! {
            biased;
            error = leader.lost() => return Err(error),
            () = self.control(client, reconcile, shutdown) => {}
        }
        leader.resign().await;
        Ok(())
    }

    /// Runs one pass for this parent, as a process that has just started would, with no controller and no
    /// lease. It is for tests. It gives the time at which the pass asked to be called again, if it did.
    ///
    /// ```
    /// use becalm_operator::{Context, Failure, Operator};
    /// use k8s_openapi::api::core::v1::Service;
    ///
    /// async fn reconcile(_: &Service, _: &Context<'_>) -> Result<(), Failure> {
    ///     Err("the load balancer is down".into())
    /// }
    ///
    /// async fn test(operator: Operator<Service>, stored: &Service) {
    ///     assert!(operator.run_once(stored, reconcile).await.is_err());
    /// }
    /// ```
    ///
    /// # Errors
    /// The pass's first failure, which is in the parent's status too.
    pub async fn run_once<R>(&self, parent: &K, reconcile: R) -> Result<Option<Duration>, Failure>
    where
        R: AsyncFn(&K, &Context<'_>) -> Result<(), Failure>,
    {
        let client = self.settings.client.clone();
        let runner = Runner::new(&self.settings, client, reconcile, &self.clean_up);
        let ending = runner.pass(Watched(Ok(parent.clone())), &mut Memory::default()).await;
        ending.failure.map_or(Ok(ending.again_in), Err)
    }

    async fn control<R>(&self, client: Client, reconcile: R, shutdown: Shutdown)
    where
        R: AsyncFn(&K, &Context<'_>) -> Result<(), Failure>,
    {
        let settings = &self.settings;
        let memories = Arc::<Memories>::default();
        settings.vitals.set_phase(Phase::Active);
        let namespaces = settings.namespaces.as_deref();
        let controller =
            parents::controller(&client, namespaces, memories.clone(), settings.vitals.clone())
                .with_config(Config::default().concurrency(PASSES_AT_ONCE))
                .graceful_shutdown_on(shutdown);
        let runner = Runner::new(settings, client, reconcile, &self.clean_up);
        let controller = match namespaces {
            Some(namespaces) => controller.watch_children_in(&runner.applier, namespaces),
            None => controller.watch_children(&runner.applier),
        };
        let controller = settings.of_controller.iter().fold(controller, |it, change| change(it));
        let store = controller.store();

        // kube spawns each pass, and Rust cannot require that an async closure's future is `Send`.
        // So kube's tasks only hand the pass to this future, and wait for its result.
        let (sender, requests) = mpsc::unbounded();
        let request = move |parent: Arc<Watched<K>>, _| {
            let (answer, answered) = oneshot::channel();
            drop(sender.unbounded_send((parent, answer)));
            answered
        };
        let results = controller.run(request, |_, _, _| Action::await_change(), Arc::new(()));
        let scheduling = results.for_each(|result| {
            if let Err(kube::runtime::controller::Error::QueueError(error)) = result {
                tracing::warn!("a watch of {} has failed: {error}", settings.manager);
            }
            ready(())
        });
        tokio::join!(scheduling, serve(&runner, requests, &store, &memories));
    }
}

/// Runs each pass that is asked for, until the controller has ended. A closure in place of the loop would
/// keep the compiler from seeing that the operator can be spawned.
async fn serve<K: Parent, R, C>(
    runner: &Runner<'_, K, R, C>,
    mut requests: mpsc::UnboundedReceiver<(Arc<Watched<K>>, oneshot::Sender<Action>)>,
    store: &Store<Watched<K>>,
    memories: &Memories,
) where
    R: AsyncFn(&K, &Context<'_>) -> Result<(), Failure>,
    C: AsyncFn(&K, &Context<'_>) -> Result<(), Failure>,
{
    let mut passes = FuturesUnordered::new();
    loop {
        let (parent, answer) = tokio::select! {
            Some(request) = requests.next() => request,
            Some(()) = passes.next() => continue,
            else => return,
        };
        passes.push(async move {
            let mut memory = memories.take(parent.meta());
            let ending = runner.pass((*parent).clone(), &mut memory).await;
            let stored = store.get(&ObjectRef::from_obj(&*parent));
            if stored.is_some_and(|it| it.meta().uid == parent.meta().uid) {
                memories.put(parent.meta(), memory);
            }
            drop(answer.send(ending.again_in.map_or_else(Action::await_change, Action::requeue)));
        });
    }
}

/// Tells that the operator has stopped, also when its future is dropped.
struct Stopped<'v>(&'v dyn Vitals);

impl Drop for Stopped<'_> {
    fn drop(&mut self) {
        self.0.set_phase(Phase::Stopped);
    }
}

/// Ends at SIGTERM or Ctrl-C. A signal that cannot be listened for keeps its usual effect.
async fn signal() {
    #[cfg(unix)]
    let terminate = async {
        use tokio::signal::unix::{SignalKind, signal};
        signal(SignalKind::terminate()).ok()?.recv().await
    };
    #[cfg(not(unix))]
    let terminate = ready(None);
    tokio::select! {
        Ok(()) = tokio::signal::ctrl_c() => {}
        Some(()) = terminate => {}
        else => std::future::pending().await,
    }
}
