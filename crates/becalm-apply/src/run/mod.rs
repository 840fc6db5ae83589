//! The one loop: it sends what the planner asks for, and tells it the answer. It decides nothing.

mod discovery;
mod object_url;
mod single_use;
#[cfg(feature = "controller")]
pub(crate) mod watching;
mod wire;

use std::{sync::Arc, time::Duration};

pub(crate) use discovery::Discovery;
use kube::Client;
use serde_json::Value;
use tokio::{
    runtime::Handle,
    time::{Instant, sleep, timeout},
};

use crate::{
    memory::{Memory, Table},
    model::{Error, Target, object::Parse},
    plan::{
        self, Answers, Call, Done, Finished, Goal, Next, Options, Request, Settings, Start, State,
        Step, Stop,
    },
    report::Listeners,
};

/// A request to an aggregated API that is down would be sent again for several minutes.
const TIMEOUT: Duration = Duration::from_secs(20);
const MOST_REQUESTS: u32 = 48;

/// What the clones of an applier share for their calls.
#[derive(Clone)]
pub(crate) struct Engine {
    pub(crate) client: Client,
    pub(crate) settings: Settings,
    pub(crate) memories: Arc<Table>,
    pub(crate) discovery: Option<Arc<Discovery>>,
    pub(crate) listeners: Listeners,
}

/// A call as the caller has built it.
pub(crate) struct Order {
    pub(crate) target: Target,
    pub(crate) goal: Goal,
    /// The desired object. A delete has none.
    pub(crate) desired: Option<Result<Value, Error>>,
    pub(crate) options: Options,
    pub(crate) start: Start,
    pub(crate) parse: Parse,
}

/// A call that is under way. If it is dropped, what it has done so far is still announced.
struct Running<'r> {
    engine: &'r Engine,
    call: &'r Arc<Call>,
    memory: &'r mut Memory,
    state: State,
}

impl Engine {
    pub(crate) async fn run(&self, order: Order) -> Result<(Arc<Call>, Finished), Error> {
        let Order { target, goal, desired, options, start, parse } = order;
        let mut settings = self.settings.clone();
        if let (Some(discovery), Some(Ok(_))) = (&self.discovery, &desired) {
            let is_cached = matches!(start, Start::Cached(_));
            let (comparer, edition) =
                discovery.comparer(&self.client, &settings.comparer, &target, is_cached).await;
            settings.comparer = comparer;
            settings.schema_edition = Some(edition);
        }
        let mut call = Call::new(target, goal, options, settings, parse);
        let checked = desired.map_or(Ok(()), |desired| call.set_desired(desired?));
        let mut call = Arc::new(call);
        let mut result = match checked {
            Ok(()) => self.run_call(&call, start).await,
            Err(error) => Err(error),
        };
        if let Ok(Finished::IsKept(object)) = result {
            call = Arc::new(call.without_owner());
            result = Box::pin(self.run_call(&call, Start::Cached(object))).await;
        }
        self.listeners.tell_of_result(&call, &result);
        Ok((call, result?))
    }

    async fn run_call(&self, call: &Arc<Call>, start: Start) -> Result<Finished, Error> {
        let (mut scratch, mut locked);
        let memory = if let Goal::Look = call.goal {
            scratch = self.memories.scratch_copy(&call.target).await;
            &mut scratch
        } else {
            locked = self.memories.lock(&call.target).await;
            &mut *locked
        };
        let result = self.run_with(call, start, memory).await;
        if let Some(run) = result.as_ref().ok().and_then(|it| plan::once::seen_by_a_look(call, it))
        {
            self.memories.lock(&call.target).await.history_mut().unrecorded_run =
                Some(Box::new(run));
        }
        result
    }

    /// Runs a decision that belongs to no single apply or delete, and sends the requests that it
    /// asks for. A failure of the connection names `about`.
    pub(crate) async fn ask<T>(
        &self,
        about: &Target,
        decide: impl Fn(&Answers) -> Step<T>,
    ) -> Result<T, Error> {
        self.ask_knowing(Answers::default(), about, decide).await
    }

    /// As [`ask`](Self::ask), with some answers known already.
    pub(crate) async fn ask_knowing<T>(
        &self,
        mut answers: Answers,
        about: &Target,
        decide: impl Fn(&Answers) -> Step<T>,
    ) -> Result<T, Error> {
        for _ in 0..MOST_REQUESTS {
            let request = match decide(&answers) {
                Ok(decision) => return Ok(decision),
                Err(Stop::Fail(error)) => return Err(error),
                Err(Stop::Send(request) | Stop::Assume(request, _)) => request,
            };
            let answer = timeout(
                TIMEOUT,
                Box::pin(wire::send(&self.client, &self.settings, about, &request)),
            )
            .await;
            let result =
                answer.map_or_else(|late| Err(kube::Error::Service(late.into())), |it| it.result);
            answers.take_in(request, result, about)?;
        }
        Err(Error::GaveUp { object: about.to_string(), attempts: MOST_REQUESTS })
    }

    async fn run_with(
        &self,
        call: &Arc<Call>,
        start: Start,
        memory: &mut Memory,
    ) -> Result<Finished, Error> {
        let state = plan::begin(call, start, memory, &self.memories.pace, Instant::now());
        let mut running = Running { engine: self, call, memory, state };
        let done = running.until_done().await;
        let Running { memory, state, .. } = &mut running;
        let now = Instant::now();
        let mut result = done.map(|done| plan::finish(call, state, memory, done, now));
        let report = plan::report(call, state, memory, result.as_mut().ok(), now);
        self.listeners.announce(call, &report);
        self.listeners.publish(&self.client, call, &report).await;
        result
    }

    pub(crate) fn forget(&self, target: &Target) {
        self.memories.forget(target);
        self.listeners.tell_forgotten(target);
    }
}

impl Running<'_> {
    async fn until_done(&mut self) -> Result<Done, Error> {
        let Self { engine, call, memory, state } = self;
        loop {
            let (request, assumed) = match plan::next(call, state, memory) {
                Next::End(result) => return result,
                Next::Send(request) => (request, None),
                Next::Assume(request, answer) => (request, Some(answer)),
            };
            if let Request::Read { longest_pause: Some(longest) } = request {
                sleep(longest.mul_f64(fastrand::f64())).await;
            }
            let displaced = plan::before_sending(call, state, memory, &request);
            let answer = match assumed {
                Some(answer) => *answer,
                // The future is boxed, so that a call which sends nothing has a small one.
                None => {
                    Box::pin(wire::send(&engine.client, &call.settings, &call.target, &request))
                        .await
                }
            };
            if let Err(error) = plan::learn(call, state, memory, (request, displaced), answer) {
                return plan::after_failure(call, state, error);
            }
        }
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        let report = plan::report(self.call, &mut self.state, self.memory, None, Instant::now());
        self.engine.listeners.announce(self.call, &report);
        if let Some(Ok(runtime)) = (!report.observations.is_empty()).then(Handle::try_current) {
            let engine = self.engine.clone();
            let call = self.call.clone();
            runtime.spawn(
                async move { engine.listeners.publish(&engine.client, &call, &report).await },
            );
        }
    }
}
