use std::{
    fmt,
    sync::Arc,
    time::{Duration, Instant},
};

use kube::{Api, Resource};
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    AnyError, ChangeResult, Error, Start, Updated,
    refusal::Refusal,
    schedule::default_delays,
    turns::Turns,
    update::{Part, Update},
    wire::Wire,
};

type Delays = Box<dyn Iterator<Item = Duration> + Send>;

/// A retry policy, and the queues in which the writers of each object wait. Keep one for each
/// cluster: its clones share the queues, so they never conflict with each other.
#[derive(Clone)]
#[must_use]
pub struct Retry {
    delays: Arc<dyn Fn() -> Delays + Send + Sync>,
    deadline: Duration,
    manager: Option<String>,
    turns: Arc<Turns>,
}

impl Default for Retry {
    fn default() -> Self {
        Self {
            delays: Arc::new(|| Box::new(default_delays())),
            deadline: Duration::from_secs(30),
            manager: None,
            turns: Arc::default(),
        }
    }
}

impl Retry {
    /// Waits 25 ms after the first conflict and twice as long after each further one, up to a
    /// second, each ±80%. It gives up after 30 seconds.
    pub fn new() -> Self {
        Self::default()
    }

    /// Replaces the delays. Each call asks for a new iterator, and gives up when that ends.
    ///
    /// ```
    /// # use std::time::Duration;
    /// let five_tries = becalm_retry::Retry::new().schedule(|| [Duration::from_millis(10); 4]);
    /// ```
    pub fn schedule<I>(mut self, delays: impl Fn() -> I + Send + Sync + 'static) -> Self
    where
        I: IntoIterator<Item = Duration, IntoIter: Send + 'static>,
    {
        self.delays = Arc::new(move || Box::new(delays().into_iter()));
        self
    }

    /// The most time for one call: its turn, its requests and its delays.
    pub fn deadline(mut self, deadline: Duration) -> Self {
        self.deadline = deadline;
        self
    }

    /// The name under which managedFields records the updates.
    pub fn manager(mut self, manager: impl Into<String>) -> Self {
        self.manager = Some(manager.into());
        self
    }

    /// Lets `change` edit the object, and writes the result under its resourceVersion. After a
    /// conflict it reads the object from the server and calls `change` again.
    ///
    /// `start` is a name or a cached object. If `change` changes nothing, nothing is written. With
    /// a cached object nothing is read then either, so "no change" and your own errors are about
    /// the *cached* version; the watch event that refreshes the cache brings the next pass.
    ///
    /// # Errors
    /// Anything but a stale version, at once; [`Error::GaveUp`] when the schedule or time runs out.
    pub async fn update<K, R, E, Form>(
        &self,
        api: &Api<K>,
        start: &(impl Start<K, Form> + ?Sized),
        change: impl FnMut(&mut K) -> R,
    ) -> Result<Updated<K>, Error<E>>
    where
        K: Resource + Clone + Serialize + DeserializeOwned,
        R: ChangeResult<E>,
    {
        self.update_part(Part::Object, api, start.name_and_object(), change).await
    }

    /// As [`update`](Self::update), for the status subresource.
    ///
    /// # Errors
    /// Also [`Error::Misuse`] if `change` edits anything but the status: the server would drop that.
    pub async fn update_status<K, R, E, Form>(
        &self,
        api: &Api<K>,
        start: &(impl Start<K, Form> + ?Sized),
        change: impl FnMut(&mut K) -> R,
    ) -> Result<Updated<K>, Error<E>>
    where
        K: Resource + Clone + Serialize + DeserializeOwned,
        R: ChangeResult<E>,
    {
        self.update_part(Part::Status, api, start.name_and_object(), change).await
    }

    /// Runs any operation again for as long as it fails on a stale version. It must read afresh
    /// each time. `object` names it in errors and traces; it takes no turn.
    ///
    /// The operation's error is a `kube::Error`, or has one among its
    /// [sources](std::error::Error::source).
    ///
    /// ```
    /// # use k8s_openapi::api::apps::v1::Deployment;
    /// # async fn scale(retry: becalm_retry::Retry, api: kube::Api<Deployment>) -> anyhow::Result<()> {
    /// retry
    ///     .run("the scale of web", || async {
    ///         let mut scale = api.get_scale("web").await?;
    ///         *scale.spec.get_or_insert_default().replicas.get_or_insert(0) += 1;
    ///         api.replace_scale("web", &Default::default(), &scale).await
    ///     })
    ///     .await?;
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// A missing, taken or recreated object and a field-manager conflict have variants of their
    /// own. Any other failure is [`Error::Caller`].
    pub async fn run<T, E, F, Form>(
        &self,
        object: &str,
        mut operation: impl FnMut() -> F,
    ) -> Result<T, Error<E>>
    where
        F: Future<Output = Result<T, E>>,
        E: AnyError<Form>,
    {
        let mut attempts = Attempts::new(self, object);
        let work = async {
            loop {
                attempts.begin();
                match operation().await {
                    Ok(value) => return Ok(value),
                    Err(error) => match Refusal::of(error.as_error(), object) {
                        Refusal::Stale => {}
                        Refusal::Final(error) => return Err(error),
                        Refusal::Other => return Err(Error::Caller(error)),
                    },
                }
                attempts.wait_after_conflict().await?;
            }
        };
        let outcome = tokio::time::timeout(self.deadline, work).await;
        outcome.unwrap_or_else(|_| Err(attempts.give_up(true)))
    }

    async fn update_part<K, R, E>(
        &self,
        part: Part,
        api: &Api<K>,
        (name, cached): (&str, Option<&K>),
        mut change: impl FnMut(&mut K) -> R,
    ) -> Result<Updated<K>, Error<E>>
    where
        K: Resource + Clone + Serialize + DeserializeOwned,
        R: ChangeResult<E>,
    {
        let wire = Wire::new(api, name, self.manager.as_deref(), part == Part::Status);
        if name.is_empty() {
            return Err(wire.misuse("it has no name"));
        }
        if cached.is_some_and(|cached| cached.meta().namespace.as_deref() != api.namespace()) {
            return Err(wire.misuse("the Api is not for the object's namespace"));
        }
        let mut attempts = Attempts::new(self, &wire.label);
        let ticket = self.turns.join(wire.url());
        let work = async {
            let change = move |object: &mut K| change(object).into_result();
            let update = Update::new(&wire, part, &mut attempts, change);
            update.run(cached, &mut *ticket.turn().await).await
        };
        let outcome = tokio::time::timeout(self.deadline, work).await;
        outcome.unwrap_or_else(|_| Err(attempts.give_up(true)))
    }
}

impl fmt::Debug for Retry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Retry")
            .field("deadline", &self.deadline)
            .field("manager", &self.manager)
            .field("objects_in_use", &self.turns.objects_in_use())
            .finish_non_exhaustive()
    }
}

/// How far one call has come in its schedule.
pub(crate) struct Attempts<'a> {
    object: &'a str,
    delays: Delays,
    count: u32,
    pub(crate) called_at: Instant,
}

impl<'a> Attempts<'a> {
    fn new(retry: &Retry, object: &'a str) -> Self {
        Self { object, delays: (retry.delays)(), count: 0, called_at: Instant::now() }
    }

    pub(crate) fn begin(&mut self) {
        self.count = self.count.saturating_add(1);
    }

    pub(crate) fn trace_conflict(&self, delay: Duration) {
        tracing::debug!(object = self.object, attempt = self.count, ?delay, "absorbed a conflict");
    }

    pub(crate) async fn wait_after_conflict<E>(&mut self) -> Result<(), Error<E>> {
        let Some(delay) = self.delays.next() else { return Err(self.give_up(false)) };
        self.trace_conflict(delay);
        tokio::time::sleep(delay).await;
        Ok(())
    }

    fn give_up<E>(&self, timed_out: bool) -> Error<E> {
        let (object, elapsed) = (self.object.into(), self.called_at.elapsed());
        Error::GaveUp { object, attempts: self.count, elapsed, timed_out }
    }
}
