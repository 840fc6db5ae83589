//! One update, from the start of its turn to its result.

use std::{fmt, marker::PhantomData, time::Duration};

use kube::{Resource, core::Status};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::{
    Error, applied_status,
    attempts::Attempts,
    edit,
    refusal::Refusal,
    status,
    successor::Sent,
    wire::{Answer, Wire},
};

/// The result of an update. [`Retry`](crate::Retry) has an example.
///
/// ```
/// fn log<K: kube::ResourceExt>(updated: &becalm_retry::Updated<K>) {
///     if updated.was_written() {
///         println!("updated {}", updated.object().name_any());
///     }
/// }
/// ```
#[derive(Clone)]
pub struct Updated<K> {
    object: K,
    was_written: bool,
    is_secret: bool,
}

/// Leaves the object out if it is a Secret.
impl<K: fmt::Debug> fmt::Debug for Updated<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let object: &dyn fmt::Debug = if self.is_secret { &"<withheld>" } else { &self.object };
        f.debug_struct("Updated")
            .field("object", object)
            .field("was_written", &self.was_written)
            .finish()
    }
}

impl<K> Updated<K> {
    /// The server's answer to the write; without a write, the object that needed no change.
    pub fn object(&self) -> &K {
        &self.object
    }

    /// As [`object`](Self::object), by value.
    pub fn into_object(self) -> K {
        self.object
    }

    /// Whether the server accepted a write.
    pub fn was_written(&self) -> bool {
        self.was_written
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Part {
    Object,
    Status,
    /// The closure gives our whole part of the status, for the pass that acted on this generation.
    AppliedStatus(Option<i64>),
}

/// The object, as its Rust type shows it, around one call of the closure.
struct Edited<K> {
    object: K,
    before: Value,
    after: Value,
    is_needed: bool,
}

pub(crate) struct Update<'u, 'a, K, F> {
    wire: &'u Wire<'u>,
    part: Part,
    attempts: &'u mut Attempts<'a>,
    /// The caller's closure. It edits the object, or gives the status to apply.
    change: F,
    /// The object that this update is about, once one has been seen.
    uid: Option<String>,
    last_sent: Option<Sent>,
    kind: PhantomData<fn(K)>,
}

impl<'u, 'a, K, E, F> Update<'u, 'a, K, F>
where
    K: Resource + Clone + Serialize + DeserializeOwned,
    F: FnMut(&mut K) -> Result<Option<serde_json::Result<Value>>, E>,
{
    pub(crate) fn new(
        wire: &'u Wire<'u>,
        part: Part,
        attempts: &'u mut Attempts<'a>,
        change: F,
    ) -> Self {
        Self { wire, part, attempts, change, uid: None, last_sent: None, kind: PhantomData }
    }

    /// Runs the update. `last` is the server's last answer for this object, which each turn hands
    /// to the next.
    pub(crate) async fn run(
        mut self,
        cached: Option<&K>,
        last: &mut Option<Answer>,
    ) -> Result<Updated<K>, Error<E>> {
        self.uid = cached.and_then(|cached| cached.meta().uid.clone());
        let mut inherited = last.take().filter(|answer| self.is_ours(answer));
        if let (None, Some(cached)) = (&inherited, cached)
            && let Some(updated) = self.try_cached(cached, last).await?
        {
            return Ok(updated);
        }
        loop {
            self.attempts.begin();
            let base = match inherited.take() {
                Some(answer) => answer,
                None => self.read().await?,
            };
            // An answer from before this call may be stale. A write can start from it, since the
            // server checks the version. "No change" and errors need a fresh one.
            let is_current = base.asked_at >= self.attempts.called_at;
            if is_current {
                self.uid = uid(&base).map(Into::into);
            }
            let body = match self.prepare(&base) {
                Ok(Prepared::Write(body)) => body,
                _ if !is_current => continue,
                Ok(Prepared::Unchanged(object)) => {
                    *last = Some(base);
                    return Ok(Updated {
                        object,
                        was_written: false,
                        is_secret: self.wire.is_secret,
                    });
                }
                Err(error) => return Err(error),
            };
            // The answer to our write was lost, and the object has moved on without showing the
            // change. Only one write can follow a version, so the next version tells whether ours
            // was stored.
            let sent = Sent { base: base.object, changed: body };
            if self.attempts.may_have_written
                && let Some(earlier) =
                    self.last_sent.take().filter(|it| it.version() != sent.version())
            {
                let next = self.wire.version_after(earlier.version().unwrap_or_default()).await;
                if !next.is_some_and(|next| earlier.was_overtaken_by(&next, self.wire.manager)) {
                    return Err(self.attempts.in_doubt());
                }
                self.attempts.may_have_written = false;
            }
            let body = &self.last_sent.insert(sent).changed;
            let result = match self.part {
                Part::AppliedStatus(_) => {
                    self.wire.apply_status(&only_status(body), self.attempts).await
                }
                _ => self.wire.replace(body, self.attempts).await,
            };
            let error = match result {
                Ok(answer) => return self.written(answer, last),
                Err(error) => error,
            };
            match Refusal::of(&error, &self.wire.label) {
                Refusal::Stale(_) => {}
                // A status write gets 404 from a kind without that subresource, too.
                Refusal::Final(Error::NotFound { .. }) if is_current => {
                    self.read().await?;
                    return Err(self.wire.request_error(error));
                }
                Refusal::Final(error) if is_current => return Err(error),
                Refusal::Final(_) => continue,
                Refusal::Other => return Err(self.wire.request_error(error)),
            }
            self.attempts.wait_after_conflict().await?;
        }
    }

    /// A cached object has lost the fields that its type does not know, so only the edits are sent.
    /// `None` means that the object must be read after all.
    async fn try_cached(
        &mut self,
        cached: &K,
        last: &mut Option<Answer>,
    ) -> Result<Option<Updated<K>>, Error<E>> {
        let Some(version) = cached.meta().resource_version.clone().filter(|v| !v.is_empty()) else {
            return Ok(None);
        };
        self.attempts.begin();
        let Edited { object, before, after, is_needed } = self.edit(cached.clone(), None)?;
        if !is_needed {
            return Ok(Some(Updated {
                object,
                was_written: false,
                is_secret: self.wire.is_secret,
            }));
        }
        let sent = self.last_sent.insert(Sent { base: before, changed: after });
        let result = if let Part::AppliedStatus(_) = self.part {
            self.wire.apply_status(&only_status(&sent.changed), self.attempts).await
        } else {
            let mut operations = edit::operations(&sent.base, &sent.changed);
            operations
                .push(json!({"op": "add", "path": "/metadata/resourceVersion", "value": version}));
            self.wire.patch(operations, self.attempts).await
        };
        match result {
            Ok(answer) => self.written(answer, last).map(Some),
            Err(kube::Error::Api(status)) if calls_for_a_read(&status) => {
                self.attempts.trace_conflict(Duration::ZERO);
                Ok(None)
            }
            Err(error) => Err(self.wire.request_error(error)),
        }
    }

    async fn read(&mut self) -> Result<Answer, Error<E>> {
        let object = self.wire.label.clone();
        match self.wire.read().await {
            Ok(answer) if self.is_ours(&answer) => Ok(answer),
            Ok(_) => Err(Error::Recreated { object }),
            Err(kube::Error::Api(source)) if source.is_not_found() => Err(match self.uid {
                // A version that is no longer served gives 404 too, while the object lives on.
                Some(_) if !status::is_kind_not_served(&source) => Error::Deleted { object },
                _ => Error::NotFound { object, source },
            }),
            Err(error) => Err(self.wire.request_error(error)),
        }
    }

    fn prepare(&mut self, base: &Answer) -> Result<Prepared<K>, Error<E>> {
        let Edited { object, before, after, is_needed } =
            self.edit(self.typed(base)?, Some(&base.object))?;
        if !is_needed {
            return Ok(Prepared::Unchanged(object));
        } else if let Part::AppliedStatus(_) = self.part {
            return Ok(Prepared::Write(after));
        }
        edit::rebase(&before, &after, &base.object)
            .map(Prepared::Write)
            .map_err(|pointer| Error::UnmatchedItem { object: self.wire.label.clone(), pointer })
    }

    /// Calls the closure. `stored` is the server's own JSON, if the object was read from it.
    fn edit(&mut self, mut object: K, stored: Option<&Value>) -> Result<Edited<K>, Error<E>> {
        let wire = self.wire;
        let to_json = |object: &K| serde_json::to_value(object).map_err(|e| wire.json_error(&e));
        let identity = |object: &K| (object.meta().name.clone(), object.meta().namespace.clone());
        let before = to_json(&object)?;
        let was = identity(&object);
        let guards = (object.meta().uid.clone(), object.meta().resource_version.clone());

        let status = (self.change)(&mut object).map_err(Error::Caller)?;
        if let (Part::AppliedStatus(generation), Some(status)) = (self.part, status) {
            let mut status = status.map_err(|error| wire.json_error(&error))?;
            let before = stored.cloned().unwrap_or(before);
            if !status.is_object() || !before["kind"].is_string() {
                return Err(wire.misuse(
                    "the status must be a map, and the object must have its apiVersion and kind",
                ));
            }
            applied_status::drop_nulls(&mut status);
            let manager = wire.manager.unwrap_or_default();
            let is_needed = !applied_status::is_overtaken(&status, &before, manager, generation)
                && !applied_status::is_in_place(&status, &before, manager);
            let mut after = before.clone();
            after["status"] = status;
            return Ok(Edited { object, before, after, is_needed });
        }
        if identity(&object) != was {
            return Err(wire.misuse("the change edits its name or namespace"));
        }
        // A closure that assigns a whole object must not make the write unconditional.
        (object.meta_mut().uid, object.meta_mut().resource_version) = guards;
        let after = to_json(&object)?;
        if self.part == Part::Status && !beside_status(&before).eq(beside_status(&after)) {
            return Err(wire.misuse("update_status may change only the status"));
        }
        Ok(Edited { is_needed: before != after, object, before, after })
    }

    fn written(&self, answer: Answer, last: &mut Option<Answer>) -> Result<Updated<K>, Error<E>> {
        let object = self.typed(&answer)?;
        *last = Some(answer);
        Ok(Updated { object, was_written: true, is_secret: self.wire.is_secret })
    }

    fn typed(&self, answer: &Answer) -> Result<K, Error<E>> {
        K::deserialize(&answer.object).map_err(|error| self.wire.json_error(&error))
    }

    fn is_ours(&self, answer: &Answer) -> bool {
        self.uid.as_deref().is_none_or(|ours| uid(answer) == Some(ours))
    }
}

enum Prepared<K> {
    Unchanged(K),
    Write(Value),
}

/// Whether a refused patch may only be stale. The server refuses one that no longer fits before it
/// looks at the version, with a 422 that blames no field.
fn calls_for_a_read(refusal: &Status) -> bool {
    let mut causes = refusal.details.iter().flat_map(|details| &details.causes);
    let is_outdated =
        refusal.code == 409 && !matches!(Refusal::<()>::of(refusal, ""), Refusal::Other);
    let does_not_fit =
        refusal.is_invalid() && causes.all(|cause| matches!(&*cause.field, "" | "patch"));
    !status::is_by_admission(refusal)
        && (matches!(refusal.code, 404 | 413) || is_outdated || does_not_fit)
}

/// The body of an apply of this object's status, bound to its version.
fn only_status(object: &Value) -> Value {
    let metadata = &object["metadata"];
    json!({"apiVersion": object["apiVersion"], "kind": object["kind"], "status": object["status"],
        "metadata": {"name": metadata["name"], "resourceVersion": metadata["resourceVersion"]}})
}

fn beside_status(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten().filter(|(name, _)| *name != "status")
}

fn uid(answer: &Answer) -> Option<&str> {
    answer.object["metadata"]["uid"].as_str()
}
