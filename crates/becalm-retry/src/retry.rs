use std::{fmt, sync::Arc, time::Duration};

use kube::{Api, Resource};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;
use tokio::time::Instant;

use crate::{
    AnyError, ChangeResult, Error, Start, Updated,
    attempts::{Attempts, Delays},
    refusal::Refusal,
    schedule::default_delays,
    turns::Turns,
    update::{Part, Update},
    wire::Wire,
};

/// A retry policy, and the queues in which the writers of each object wait. Keep one for each
/// cluster: its clones share the queues, so they never conflict with each other.
///
/// ```
/// use k8s_openapi::api::policy::v1::PodDisruptionBudget;
/// use std::time::Duration;
///
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let server = becalm_testenv::TestServer::start().await?;
/// # let api = kube::Api::<PodDisruptionBudget>::default_namespaced(server.client());
/// # api.create(&Default::default(), &serde_json::from_str(r#"{"metadata": {"name": "web"}}"#)?).await?;
/// let retry = becalm_retry::Retry::new().manager("my-operator").deadline(Duration::from_secs(10));
/// let count = |budget: &mut PodDisruptionBudget| budget.status.get_or_insert_default().observed_generation = Some(1);
///
/// let updated = retry.update_status(&api, "web", count).await?;
/// assert!(updated.was_written());
/// assert!(!retry.update_status(&api, &updated.into_object(), count).await?.was_written());
/// # Ok(()) }
/// ```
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
    /// `Ok` means that the change has taken effect exactly once, or was found to be there already.
    ///
    /// # Errors
    /// If that cannot be known, one that [says so](Error::may_have_been_written). Otherwise
    /// anything but a stale version, at once; [`Error::GaveUp`] when the schedule or time runs out.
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
        self.update_part(Part::Object, api, start.name_and_object(), editing(change)).await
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
        self.update_part(Part::Status, api, start.name_and_object(), editing(change)).await
    }

    /// Writes your part of the status by server-side apply, as the [`manager`](Self::manager). What you
    /// applied before and now leave out is removed, and other managers' fields stay. Conditions can be
    /// shared only if their list is keyed by type.
    ///
    /// `acted_on` is the object that the reconciler was given. `status` gets the latest version that is
    /// known, so that it can keep transition times, and may run several times. Nothing is written if the
    /// status is in place already, or if its `observedGeneration`, or that of one of your conditions, is
    /// newer than the generation that was acted on. Members that are null are left out.
    ///
    /// ```
    /// use k8s_openapi::api::policy::v1::PodDisruptionBudget;
    /// use serde_json::json;
    ///
    /// async fn report(retry: &becalm_retry::Retry, api: &kube::Api<PodDisruptionBudget>, budget: &PodDisruptionBudget) -> bool {
    ///     let status = |_latest: &PodDisruptionBudget| json!({"observedGeneration": budget.metadata.generation});
    ///     retry.apply_status(api, budget, status).await.is_ok()
    /// }
    /// ```
    ///
    /// # Errors
    /// As [`update`](Self::update), and [`Error::Misuse`] without a manager.
    pub async fn apply_status<K, S>(
        &self,
        api: &Api<K>,
        acted_on: &K,
        mut status: impl FnMut(&K) -> S,
    ) -> Result<Updated<K>, Error>
    where
        K: Resource + Clone + Serialize + DeserializeOwned,
        S: Serialize,
    {
        let metadata = acted_on.meta();
        let start = (metadata.name.as_deref().unwrap_or_default(), Some(acted_on));
        let change = move |latest: &mut K| Ok(Some(serde_json::to_value(status(latest))));
        self.update_part(Part::AppliedStatus(metadata.generation), api, start, change).await
    }

    /// Runs any operation again for as long as it fails on a stale version. It must read afresh
    /// each time. `object` names it in errors and traces; it takes no turn.
    ///
    /// It cannot promise that the operation takes effect only once. kube sends a request again after a
    /// 504, and if the first was stored, the second looks like a stale version. So give it operations
    /// that do no harm twice, or use [`update`](Self::update).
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
    ///         scale.spec.get_or_insert_default().replicas = Some(3);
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
        let mut attempts = Attempts::new((self.delays)(), object);
        let work = async {
            loop {
                attempts.begin();
                attempts.may_have_written = true;
                let result = operation().await;
                attempts.may_have_written = false;
                match result {
                    Ok(value) => return Ok(value),
                    Err(error) => match Refusal::of(error.as_error(), object) {
                        Refusal::Stale(message) => attempts.last_message = Some(message),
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

    async fn update_part<K, E>(
        &self,
        part: Part,
        api: &Api<K>,
        (name, cached): (&str, Option<&K>),
        change: impl FnMut(&mut K) -> Result<Option<serde_json::Result<Value>>, E>,
    ) -> Result<Updated<K>, Error<E>>
    where
        K: Resource + Clone + Serialize + DeserializeOwned,
    {
        let wire = Wire::new(api, name, self.manager.as_deref(), part != Part::Object);
        if matches!(part, Part::AppliedStatus(_)) && self.manager.is_none() {
            return Err(wire.misuse("an apply needs `Retry::manager`"));
        }
        if name.is_empty() {
            return Err(wire.misuse("it has no name"));
        }
        if cached.is_some_and(|cached| cached.meta().namespace.as_deref() != api.namespace()) {
            return Err(wire.misuse("the Api is not for the object's namespace"));
        }
        let mut attempts = Attempts::new((self.delays)(), &wire.label);
        let place = self.turns.join(wire.url());
        let queued_at = Instant::now();
        let work = async {
            let mut turn = place.turn().await;
            // A call that has too little time left does not start. It would waste the server's
            // time, and lose the answer that the next call starts from. In a long queue that would
            // happen to every call.
            let time_left = self.deadline.saturating_sub(queued_at.elapsed());
            if time_left < turn.time_needed().min(self.deadline / 2) {
                return Err(attempts.give_up(true));
            }
            let began = Instant::now();
            let result =
                Update::new(&wire, part, &mut attempts, change).run(cached, &mut turn.last).await;
            if result.as_ref().is_ok_and(Updated::was_written) {
                turn.took(began.elapsed());
            }
            result
        };
        let outcome = tokio::time::timeout(self.deadline, work).await;
        outcome
            .unwrap_or_else(|_| Err(attempts.give_up(true)))
            .map_err(|error| attempts.disclose(error))
    }
}

/// A change that edits the object, and so gives no status to apply.
fn editing<K, R: ChangeResult<E>, E>(
    mut change: impl FnMut(&mut K) -> R,
) -> impl FnMut(&mut K) -> Result<Option<serde_json::Result<Value>>, E> {
    move |object| change(object).into_result().map(|()| None)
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
