//! The applies of a call.

use becalm_eq::Diff;
use serde_json::{Value, json};

use super::{Call, Done, Live, Object};
use crate::{Cause, Error, Outcome, memory::Rest, refusal};

/// An apply creates a missing object whatever version it names. So with one that no object has, it
/// can only create.
const NO_SUCH_VERSION: &str = "1";

impl Call<'_> {
    pub(super) async fn create<K: Object>(&mut self) -> Result<Option<Done<K>>, Error> {
        self.memory.distrust_caches();
        // Names a bad path, where the server would answer 500.
        drop(self.compare(&json!({}))?);
        let cause =
            if self.memory.should_exist { Cause::Outside { manager: None } } else { Cause::Ours };
        let mut body = self.body(None)?;
        body["metadata"]["resourceVersion"] = json!(NO_SUCH_VERSION);
        match self.send(&body).await {
            Ok(raw) => {
                let created = self.live(raw)?;
                let live: Live<K> = self.settle(created, true).await?;
                Ok(Some(Done::new(Outcome::Created, live.typed, Some(cause))))
            }
            Err(kube::Error::Api(status)) if status.is_already_exists() => Ok(None),
            Err(error) => self.unless_outdated(error).map(|()| None),
        }
    }

    pub(super) async fn update<K: Object>(
        &mut self,
        before: Live<K>,
        predicted: Diff,
        is_bound: bool,
    ) -> Result<Option<Done<K>>, Error> {
        let seen = self.memory.seen;
        let body = self.body_over(&before, is_bound)?;
        let after = match self.send(&body).await {
            Ok(raw) => self.live::<K>(raw)?,
            Err(kube::Error::Api(status))
                if status.is_invalid() && !refusal::is_outdated(&status) =>
            {
                return self.overcome(&before, &predicted, status).await.map(|()| None);
            }
            Err(error) => return self.unless_outdated(error).map(|()| None),
        };
        let was_written =
            after.typed.meta().resource_version != before.typed.meta().resource_version;
        let after = self.settle(after, was_written).await?;
        Ok(Some(match self.effect(&before.raw, &after.raw, predicted, is_bound) {
            None => Done::new(Outcome::Unchanged, after.typed, None),
            Some(diff) => {
                let cause = self.cause(seen, before.typed.meta(), &diff);
                Done::new(Outcome::Updated(diff), after.typed, Some(cause))
            }
        }))
    }

    /// Applies once more if the answer still differs, as emptying a custom resource's keyed list
    /// needs. What differs after that is there to stay, so it is remembered.
    async fn settle<K: Object>(
        &mut self,
        mut live: Live<K>,
        was_written: bool,
    ) -> Result<Live<K>, Error> {
        let mut remaining = self.compare(&*live.typed)?;
        if was_written && remaining.needs_apply() {
            self.remember(live.typed.meta(), Rest::Open);
            if live.typed.meta().deletion_timestamp.is_some() {
                return Ok(live);
            }
            let body = self.body_over(&live, true)?;
            match self.send(&body).await {
                Ok(raw) => {
                    live = self.live(raw)?;
                    remaining = self.compare(&*live.typed)?;
                }
                // Admission has changed an immutable field of what we created.
                Err(kube::Error::Api(status)) if status.is_invalid() => {
                    self.memory.heard(live.typed.meta());
                }
                // The first apply stands, and the next call does the rest.
                Err(error) => {
                    tracing::debug!("{} was not applied a second time: {error}", self.target);
                    return Ok(live);
                }
            }
        }
        self.remember(live.typed.meta(), self.rest(&*live.typed, &remaining));
        Ok(live)
    }

    pub(super) fn body(&self, live: Option<&Value>) -> Result<Value, Error> {
        let body = self.comparer.to_apply(&self.desired, live, &self.applier.manager);
        body.map_err(|error| self.target.compare_error(error))
    }

    /// The uid keeps an apply from bringing a deleted object back unnoticed.
    fn body_over<K: Object>(&self, live: &Live<K>, is_bound: bool) -> Result<Value, Error> {
        let (mut body, metadata) = (self.body(Some(&live.raw))?, live.typed.meta());
        for (parent, name) in self.omitted.iter().filter_map(|pointer| pointer.rsplit_once('/')) {
            if let Some(Value::Object(parent)) = body.pointer_mut(parent) {
                parent.remove(name);
            }
        }
        body["metadata"]["uid"] = json!(metadata.uid);
        if is_bound {
            body["metadata"]["resourceVersion"] = json!(metadata.resource_version);
        }
        Ok(body)
    }

    async fn send(&mut self, body: &Value) -> kube::Result<Value> {
        // If the answer is lost, a new value of ours must not be taken for someone else's later.
        let seen = self.memory.seen;
        self.memory.seen = seen.filter(|seen| seen.desired == self.desired_hash);
        self.memory.distrust_caches();
        let answer = self.wire().apply(body).await;
        if matches!(&answer, Err(kube::Error::Api(status)) if status.code < 500) {
            self.memory.seen = seen;
        }
        answer
    }

    /// A write that met another version of the object is tried again, without a word.
    pub(super) fn unless_outdated(&self, error: kube::Error) -> Result<(), Error> {
        match error {
            kube::Error::Api(status) if refusal::is_outdated(&status) => {
                tracing::debug!("{} changed meanwhile; reading it again", self.target);
                Ok(())
            }
            error => Err(refusal::into_error(error, self.target)),
        }
    }
}
