//! Takes the server's answers in. This is the only place where the facts and the memory change.

use std::{collections::HashSet, time::Duration};

use becalm_eq::FieldPath;
use kube::core::{ObjectMeta, Status};
use serde_json::Value;
use tokio::time::Instant;

use crate::{
    Cause, Error, Observation, Outcome,
    memory::{
        Memory, Seen, Standing,
        checks::Check,
        unconfirmed::{Unconfirmed, Write},
    },
    model::{field_set, refusal},
    plan::{
        Facts, Wish, cause,
        facts::Live,
        judge, ownership,
        steps::{Answer, Done, Ending, Recheck, Request},
        unconfirmed::Fate,
        write::admission,
    },
};

/// How soon a call that was cut short should be repeated.
const AFTER_UNFINISHED: Duration = Duration::from_secs(1);

/// Notes a write as unconfirmed, since the call may be dropped before the answer comes.
pub(crate) fn before_sending(
    wish: &Wish,
    facts: &mut Facts,
    memory: &mut Memory,
    request: &Request,
) {
    facts.cached = None;
    let (write, cause) = match (request, &facts.live) {
        (Request::Create(_), _) => (Write::Create, cause::of_absence(wish, memory)),
        (Request::Apply { .. }, Some(live)) => {
            let before = cause::with_first_managers(facts, live);
            let predicted = wish.comparer.compare(&wish.desired, &before, &wish.manager);
            // Only the earlier managedFields name those whose fields this call has taken.
            let cause = cause::of_change(
                wish,
                facts,
                memory,
                live,
                predicted.as_ref().unwrap_or(&live.diff),
            );
            (
                Write::Apply {
                    before,
                    metadata: live.metadata().clone(),
                    predicted: live.diff.clone(),
                },
                cause,
            )
        }
        (Request::Delete { fields, .. }, Some(live)) => {
            let write = Write::Delete { metadata: live.metadata().clone(), fields: fields.clone() };
            (write, cause::of_change(wish, facts, memory, live, &live.diff))
        }
        (Request::EditManagers(_), _) => return memory.distrust_caches(),
        _ => return,
    };
    memory.distrust_caches();
    let unconfirmed = Box::new(Unconfirmed { write, cause, digest: wish.digest });
    facts.displaced = memory.history_mut().unconfirmed.replace(unconfirmed);
}

pub(crate) fn learn(
    wish: &Wish,
    facts: &mut Facts,
    memory: &mut Memory,
    request: Request,
    answer: Answer,
) -> Result<(), Error> {
    let mut state = State { wish, facts, memory };
    match (request, answer.result) {
        (Request::Read { .. }, Ok(raw)) => state.read(Some(raw)),
        (Request::Read { .. }, Err(kube::Error::Api(status))) if refusal::is_gone(&status) => {
            state.read(None)
        }
        (Request::Ask(question), Ok(found)) => {
            state.facts.answers.push((question, Ok(found)));
            Ok(())
        }
        (Request::Ask(question), Err(kube::Error::Api(status))) => {
            state.facts.answers.push((question, Err(status)));
            Ok(())
        }
        (Request::Read { .. } | Request::Ask(_), Err(error)) => {
            Err(wish.target.request_error(error))
        }
        (Request::Create(_), Ok(raw)) => state.created(raw),
        (Request::Apply { body, pinned }, Ok(raw)) => state.applied(&body, pinned, raw),
        (Request::EditManagers(_), Ok(raw)) => state.edited_managers(raw),
        (Request::Delete { .. }, Ok(_)) => {
            state.deleted();
            Ok(())
        }
        (request, Err(error)) => state.failed(request, error, answer.was_resent),
    }
}

/// Remembers how the call has left the object, and returns when the caller should come back.
pub(crate) fn conclude(
    wish: &Wish,
    memory: &mut Memory,
    done: &Done,
    now: Instant,
) -> Option<Duration> {
    match done.ending {
        Ending::Terminating => return None,
        Ending::AsBefore => {}
        Ending::Stands(standing, recheck) => {
            remember(wish, memory, done.object.metadata(), wish.digest, standing);
            let spread = || wish.hash(&done.object.metadata().uid);
            memory.set_check(match recheck {
                Recheck::Never => None,
                Recheck::Keep => memory.check(),
                Recheck::Soon => Some(Check::after(None, spread(), now)),
                Recheck::Later => Some(Check::after(memory.check(), spread(), now)),
            });
            if standing == Standing::Unfinished {
                return Some(AFTER_UNFINISHED);
            }
        }
    }
    memory.check().map(|check| check.due.saturating_duration_since(now))
}

fn remember(wish: &Wish, memory: &mut Memory, live: &ObjectMeta, desired: u64, standing: Standing) {
    let (uid, version) = (wish.hash(&live.uid), wish.version_hash(live));
    memory.seen = Some(Seen { uid, version, desired, claim: judge::claim(wish, live), standing });
    memory.should_exist = true;
    memory.owner = ownership::owner_hash(wish);
}

struct State<'s> {
    wish: &'s Wish,
    facts: &'s mut Facts,
    memory: &'s mut Memory,
}

impl State<'_> {
    fn parse(&mut self, raw: Value) -> Result<Live, Error> {
        let typed =
            (self.facts.parse)(&raw).map_err(|error| self.wish.target.json_error(&error))?;
        self.memory.heard(typed.metadata());
        Ok(Live { diff: self.wish.compare(&*typed)?, typed, raw })
    }

    /// Moves on to another version, and returns the one before.
    fn advance(&mut self, live: Option<Live>) -> Option<Live> {
        let content =
            |live: &Option<Live>| live.as_ref().map(|it| judge::content(self.wish, it.raw.clone()));
        if !self.facts.answers.is_empty() && content(&live) != content(&self.facts.live) {
            self.facts.answers.clear();
        }
        self.facts.refusals.clear();
        self.facts.needs_read = false;
        std::mem::replace(&mut self.facts.live, live)
    }

    fn read(&mut self, raw: Option<Value>) -> Result<(), Error> {
        let (wish, live) = (self.wish, raw.map(|raw| self.parse(raw)).transpose()?);
        let identity =
            |live: &Live| (live.metadata().uid.clone(), judge::claim(wish, live.metadata()));
        let old = self.advance(live);
        let Self { facts, memory, .. } = self;
        facts.before = None;
        if old.as_ref().map(identity) != facts.live.as_ref().map(identity) {
            facts.applies = 0;
        }
        match &facts.live {
            Some(live) => drop(
                facts
                    .was_ours
                    .get_or_insert(field_set::claim(live.metadata(), &wish.manager).is_some()),
            ),
            None => memory.distrust_caches(),
        }
        let error = facts.suspended_error.take();
        match memory.unconfirmed().map(|write| write.fate(wish, facts.live.as_ref())) {
            Some(Fate::Landed(change)) => {
                self.landed_unanswered(change);
                return Ok(());
            }
            Some(Fate::Lost) => drop(memory.take_unconfirmed()),
            Some(Fate::Open) | None => {}
        }
        error.map_or(Ok(()), Err)
    }

    fn landed_unanswered(&mut self, change: Option<Observation>) {
        let Some(sent) = self.memory.take_unconfirmed() else { return };
        let is_current = sent.digest == self.wish.digest;
        if let Write::Delete { .. } = sent.write {
            // Once another object has the name, a failure is no longer about ours.
            let is_missing = self
                .facts
                .live
                .as_ref()
                .is_none_or(|live| live.metadata().deletion_timestamp.is_some());
            self.forget_deleted(is_current && is_missing);
        } else if let Some(live) = &self.facts.live {
            remember(self.wish, self.memory, live.metadata(), sent.digest, Standing::Unfinished);
            if let (Write::Create, true) = (&sent.write, is_current) {
                self.memory.history_mut().origin = Some(admission::origin(self.wish, live));
            }
            self.facts.has_deleted = false;
        }
        change.into_iter().for_each(|change| self.record(change, is_current));
    }

    /// Adds a change for the observers, or folds it into the last one if the two are one story.
    fn record(&mut self, change: Observation, is_current: bool) {
        let continues = std::mem::replace(&mut self.facts.last_change_is_current, is_current);
        let is_ours = |change: &Observation| change.cause == Some(Cause::Ours);
        match (self.facts.changes.last_mut(), &change.outcome) {
            (Some(last @ Observation { outcome: Outcome::Replacing, .. }), Outcome::Created) => {
                (last.outcome, last.uid) = (Outcome::Created, change.uid);
            }
            (Some(last), Outcome::Updated(_))
                if is_ours(&change) && last.outcome != Outcome::Replacing =>
            {
                if continues {
                    return;
                }
                // An own change that is replaced before it is confirmed is reported as its successor.
                if is_ours(last) && last.outcome != Outcome::Created {
                    *last = change
                } else {
                    self.facts.changes.push(change)
                }
            }
            _ => self.facts.changes.push(change),
        }
    }

    fn created(&mut self, raw: Value) -> Result<(), Error> {
        let cause = self.memory.take_unconfirmed().map(|sent| sent.cause);
        let uid = raw["metadata"]["uid"].as_str().map(Into::into);
        self.record(self.wish.observation(Outcome::Created, cause, uid), true);
        self.facts.has_deleted = false;
        let is_ours = |path: &&FieldPath| {
            path.get(&raw).is_some() && path.get(&raw) == path.get(&self.wish.desired)
        };
        self.facts.filled.extend(self.wish.filled.iter().filter(is_ours).cloned());
        let live = self.parse(raw)?;
        self.memory.history_mut().origin =
            live.diff.needs_apply().then(|| admission::origin(self.wish, &live));
        (self.facts.applies, self.facts.last_apply_wrote) = (1, true);
        self.wrote(live);
        Ok(())
    }

    fn applied(&mut self, body: &Value, pinned: Vec<FieldPath>, raw: Value) -> Result<(), Error> {
        self.memory.take_unconfirmed();
        let (wish, after) = (self.wish, self.parse(raw)?);
        let Some(before) = self.facts.live.take() else { return Ok(()) };
        // Applies that follow each other directly are one change, from the version before the first.
        let first = self.facts.before.take();
        let (start, is_bound) =
            (first.as_ref().unwrap_or(&before), body["metadata"]["resourceVersion"].is_string());
        let start_raw = cause::with_first_managers(self.facts, start);
        if let Some(diff) = cause::effect(wish, &start_raw, &after.raw, &start.diff, is_bound) {
            let cause = match &first {
                Some(_) => Cause::Ours,
                None => cause::of_change(wish, self.facts, self.memory, &before, &diff),
            };
            match self.facts.changes.last_mut().map(|last| &mut last.outcome) {
                Some(Outcome::Updated(so_far))
                    if first.is_some() && self.facts.last_change_is_current =>
                {
                    *so_far = diff
                }
                _ => self.record(
                    wish.observation(
                        Outcome::Updated(diff),
                        Some(cause),
                        after.metadata().uid.clone(),
                    ),
                    true,
                ),
            }
        }

        let kept: HashSet<FieldPath> =
            field_set::claimed_paths(after.metadata(), &wish.manager).into_iter().collect();
        let claimed = field_set::claimed_paths(before.metadata(), &wish.manager).into_iter();
        self.facts.dropped.extend(claimed.filter(|path| !kept.contains(path)));
        let (history, origin) = (self.memory.history_mut(), admission::origin(wish, &after));
        history.origin = if pinned.is_empty() {
            history.origin.filter(|known| *known == origin)
        } else {
            Some(origin)
        };
        self.facts.applies += 1;
        // More than two in a row means that something undoes them, and must not go on for ever.
        self.facts.attempts += u32::from(self.facts.applies > 2);
        self.facts.last_apply_wrote =
            judge::content(wish, before.raw.clone()) != judge::content(wish, after.raw.clone());
        self.facts.filled.extend(wish.unfilled(&before.raw));
        self.facts.pinned = pinned;
        self.facts.before = is_bound.then(|| first.unwrap_or(before));
        self.wrote(after);
        Ok(())
    }

    /// From here on the memory is right, even if the call is dropped.
    fn wrote(&mut self, live: Live) {
        let standing =
            if live.diff.needs_apply() { Standing::Unfinished } else { Standing::Agreed };
        remember(self.wish, self.memory, live.metadata(), self.wish.digest, standing);
        self.advance(Some(live));
    }

    fn edited_managers(&mut self, raw: Value) -> Result<(), Error> {
        let after = self.parse(raw)?;
        let new_claim = judge::claim(self.wish, after.metadata());
        let Some(mut before) = self.advance(Some(after)) else { return Ok(()) };
        // This change to our field set is our own, and so is whatever the next apply removes for it.
        let old_claim = judge::claim(self.wish, before.metadata());
        if let Some(seen) = self.memory.seen.as_mut().filter(|seen| seen.claim == old_claim) {
            (seen.claim, seen.standing) = (new_claim, Standing::Unfinished);
        }
        self.facts.first_managers.get_or_insert(before.raw["metadata"]["managedFields"].take());
        self.facts.applies = 0;
        self.facts.attempts += 1;
        Ok(())
    }

    fn deleted(&mut self) {
        let fate = self.memory.take_unconfirmed().map(|sent| sent.fate(self.wish, None));
        if let Some(Fate::Landed(Some(change))) = fate {
            self.record(change, true);
        }
        self.forget_deleted(true);
        self.facts.needs_read = true;
    }

    fn forget_deleted(&mut self, is_for_this_wish: bool) {
        (self.memory.seen, self.memory.should_exist) = (None, false);
        self.facts.has_deleted = is_for_this_wish;
    }

    fn failed(
        &mut self,
        request: Request,
        error: kube::Error,
        was_resent: bool,
    ) -> Result<(), Error> {
        let status: Option<&Status> =
            if let kube::Error::Api(status) = &error { Some(status) } else { None };
        let has_moved_on = status.is_some_and(|status| match request {
            Request::Create(_) => status.is_already_exists() || refusal::is_outdated(status),
            Request::Apply { .. } => refusal::is_outdated(status),
            _ => refusal::is_gone(status) || refusal::is_outdated(status),
        });
        // What an earlier copy of the request did is what makes a later one find the object changed.
        let may_have_landed =
            !status.is_some_and(refusal::rules_out_a_write) || (was_resent && has_moved_on);
        if !may_have_landed && !matches!(request, Request::EditManagers(_)) {
            self.memory.history_mut().unconfirmed = self.facts.displaced.take();
        }
        if has_moved_on || may_have_landed {
            tracing::debug!("{} may have changed; reading it again", self.wish.target);
            self.facts.suspended_error =
                (!has_moved_on).then(|| self.wish.target.request_error(error));
            // What was looked up for a delete may have changed along with the object.
            if matches!(request, Request::Delete { .. }) {
                self.facts.answers.clear();
            }
            self.facts.needs_read = true;
            self.facts.attempts += 1;
            return Ok(());
        }
        match (request, error) {
            (Request::Apply { body, .. }, kube::Error::Api(status)) => {
                self.facts.live.iter().for_each(|live| self.memory.heard(live.metadata()));
                self.facts.refusals.push((body, status));
                Ok(())
            }
            (_, kube::Error::Api(status)) => Err(self.wish.target.refusal_error(&status)),
            (_, error) => Err(self.wish.target.request_error(error)),
        }
    }
}
