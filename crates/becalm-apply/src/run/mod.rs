//! The one loop: it sends what the planner asks for, and tells it the answer. It decides nothing.

pub(crate) mod discovery;
pub(crate) mod side;
pub(crate) mod wire;

use std::{sync::Arc, time::Duration};

use becalm_eq::FieldPath;
use serde_json::Value;
use tokio::{
    runtime::Handle,
    time::{Instant, sleep},
};

use crate::{
    Applier, Error, Observation, Outcome, Target,
    memory::Memory,
    model::object::{Object, Parse},
    plan,
    plan::{Done, Facts, Next, Options, Request, Wish},
    report,
};

pub(crate) struct Call {
    pub(crate) target: Target,
    pub(crate) desired: Result<Value, Error>,
    pub(crate) options: Options,
    pub(crate) cached: Option<Arc<dyn Object>>,
    pub(crate) parse: Parse,
}

pub(crate) struct Finished {
    pub(crate) wish: Arc<Wish>,
    pub(crate) outcome: Outcome,
    pub(crate) object: Arc<dyn Object>,
    pub(crate) call_again_in: Option<Duration>,
    pub(crate) dropped: Vec<FieldPath>,
    pub(crate) filled: Vec<FieldPath>,
}

/// A call that is under way. If it is dropped, what it has done so far is still announced.
struct Running<'r> {
    applier: &'r Applier,
    wish: &'r Arc<Wish>,
    memory: &'r mut Memory,
    facts: Facts,
}

pub(crate) async fn apply(applier: &Applier, call: Call) -> Result<Finished, Error> {
    let Call { target, desired, options, cached, parse } = call;
    let may_be_unserved = options.may_be_unserved;
    let fail = |target: &Target, error: Error| {
        if !(may_be_unserved && error.is_kind_not_served()) {
            applier.observers.iter().for_each(|observer| observer.failed(target, &error));
        }
        error
    };
    let wish = match Wish::new(applier.settings(&target).await, target, desired, options) {
        Ok(wish) => Arc::new(wish),
        Err(refused) => return Err(fail(&refused.0, refused.1)),
    };
    let slot = applier.memories.slot(&wish.target);
    let memory = &mut *slot.lock().await;
    let now = Instant::now();
    if let Some(mut check) = memory.check().filter(|check| check.due <= now)
        && let Some(later) = applier.memories.pace.postpone(now)
    {
        check.due = later;
        memory.set_check(Some(check));
    }

    let mut running =
        Running { applier, wish: &wish, memory, facts: Facts::new(cached, parse, now) };
    let result = running.until_done().await.map(|done| {
        let Running { memory, facts, .. } = &mut running;
        let call_again_in = plan::conclude(&wish, memory, &done, Instant::now());
        let (outcome, dropped) = (facts.outcome(&done), std::mem::take(&mut facts.dropped));
        Finished {
            wish: wish.clone(),
            outcome,
            object: done.object,
            call_again_in,
            dropped,
            filled: std::mem::take(&mut facts.filled),
        }
    });
    let changes = running.announce_changes();
    if let (Ok(finished), true) = (&result, changes.is_empty() && !applier.observers.is_empty()) {
        let nothing = wish.observation(finished.outcome.clone(), None, None);
        report::announce(applier, &wish, running.memory, &nothing);
    }
    report::publish(applier, &wish, &changes).await;
    result.map_err(|error| fail(&wish.target, error))
}

impl Running<'_> {
    async fn until_done(&mut self) -> Result<Done, Error> {
        let Self { applier, wish, memory, facts } = self;
        loop {
            let request = match plan::next(wish, facts, memory) {
                Next::Done(done) => return Ok(done),
                Next::Fail(error) => return Err(error),
                Next::Send(request) => request,
            };
            if let Request::Read { longest_pause: Some(longest) } = request {
                sleep(longest.mul_f64(fastrand::f64())).await;
            }
            plan::before_sending(wish, facts, memory, &request);
            // Boxed, so that a call which sends nothing has a small future.
            let answer = Box::pin(wire::send(&applier.client, wish, &request)).await;
            if let Some(error) = plan::learn(wish, facts, memory, request, answer).err() {
                return plan::after_failure(wish, facts, error);
            }
        }
    }

    fn announce_changes(&mut self) -> Vec<Observation> {
        let changes = std::mem::take(&mut self.facts.changes);
        changes
            .iter()
            .for_each(|change| report::announce(self.applier, self.wish, self.memory, change));
        changes
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        let changes = self.announce_changes();
        if let Some(Ok(runtime)) = (!changes.is_empty()).then(Handle::try_current) {
            let (applier, wish) = (self.applier.clone(), self.wish.clone());
            runtime.spawn(async move { report::publish(&applier, &wish, &changes).await });
        }
    }
}
