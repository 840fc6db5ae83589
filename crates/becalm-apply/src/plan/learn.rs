//! Takes the server's answers in. This is the only place where the state and the memory change.

use std::{collections::HashSet, mem, sync::Arc, time::Duration};

use becalm_eq::FieldPath;
use kube::core::ObjectMeta;
use serde_json::Value;
use tokio::time::Instant;

use super::{
    Answer, Applied, Call, Done, Ending, Finished, Goal, Phase, Question, Report, Request, Start,
    State, Write, cause, fight, judge, ownership, remove,
    request::{Attempt, Recheck},
    state::{LastApply, Live},
    unconfirmed::{self, Fate},
    write::{admission, create, rehearsal},
};
use crate::{
    memory::{
        Agreement, Memory, Seen,
        checks::{Check, Pace},
        unconfirmed::{Sent, Unconfirmed},
    },
    model::{Cause, Error, Fight, Observation, Outcome, Skip, field_set, refusal},
};

/// How soon a call that was cut short should be repeated.
const AFTER_UNFINISHED: Duration = Duration::from_secs(1);

pub(crate) fn begin(
    call: &Call,
    start: Start,
    memory: &mut Memory,
    pace: &Pace,
    now: Instant,
) -> State {
    if let Some(mut check) = memory.check().filter(|check| check.due <= now)
        && let Some(later) = pace.postpone(now)
    {
        check.due = later;
        memory.set_check(Some(check));
    }
    let mut state = State::new(now);
    match start {
        Start::Cached(cached) => state.cached = Some(cached),
        // Only a read can show what became of a write that was not answered.
        Start::Listed(raw) if memory.unconfirmed().is_none() => {
            state.live = parse(call, raw).ok();
            state.needs_read = state.live.is_none();
        }
        Start::Unknown if create::needs_no_read(call, memory) => {
            state.is_presumed_absent = true;
            state.needs_read = false;
        }
        Start::Listed(_) | Start::Unknown => {}
    }
    state
}

/// Notes a write as unconfirmed, since the call may be dropped before the answer comes. Returns the
/// unconfirmed write that was noted before, which stays open if this one is refused.
pub(crate) fn before_sending(
    call: &Call,
    state: &mut State,
    memory: &mut Memory,
    request: &Request,
) -> Option<Box<Unconfirmed>> {
    let Request::Write(write) = request else { return None };
    state.journal.has_sent_object |=
        matches!(write, Write::Create(_) | Write::Apply(_) | Write::Replace(_));
    if let (Write::EditManagers { .. } | Write::Replace(_) | Write::Apply(_), Some(live)) =
        (write, &state.live)
    {
        // managedFields are saved before a write that rewrites them. Among applies only our first
        // needs that, since it hides that we had not applied before.
        if !matches!(write, Write::Apply(_)) || !state.was_applied(live.metadata(), call.manager())
        {
            state
                .first_managers
                .get_or_insert_with(|| live.metadata().managed_fields.clone().unwrap_or_default());
        }
        memory.distrust_caches();
    }
    let unconfirmed = unconfirmed::note(call, state, memory, write)?;
    memory.distrust_caches();
    memory.history_mut().unconfirmed.replace(Box::new(unconfirmed))
}

/// `displaced` is what [`before_sending`] returned for this request.
pub(crate) fn learn(
    call: &Call,
    state: &mut State,
    memory: &mut Memory,
    (request, displaced): (Request, Option<Box<Unconfirmed>>),
    answer: Answer,
) -> Result<(), Error> {
    let mut learner = Learner { call, state, memory };
    match (request, answer.result) {
        (Request::Read { .. }, Ok(raw)) => learner.read(Some(raw)),
        (Request::Read { .. }, Err(error)) => learner.read_failed(error),
        (Request::Ask(question), result) => learner.asked(question, result),
        (Request::Write(write), Ok(raw)) => learner.wrote(write, raw),
        (Request::Write(write), Err(error)) => {
            learner.write_failed(write, error, answer.was_resent, displaced)
        }
    }
}

/// Takes what observers have yet to hear, and counts the rewrites among it. This also serves a call
/// that has failed or is being dropped, which has no `result`.
pub(crate) fn report(
    call: &Call,
    state: &mut State,
    memory: &mut Memory,
    result: Option<&mut Finished>,
    now: Instant,
) -> Report {
    let mut report = Report { observations: mem::take(&mut state.journal.changes), warning: None };
    let mut latest_fight = None;
    for change in report.observations.iter().filter(|change| fight::is_a_rewrite(change)) {
        let streak = &mut memory.history_mut().streak;
        let cause = change.cause().unwrap_or(&Cause::Ours);
        if streak.extend(cause, fight::owner_generation(call), call.settings.longest_pause, now) {
            report.warning = Fight::of(change);
        }
        latest_fight = Fight::of(change).filter(|_| streak.is_a_fight());
    }
    if let Some(Finished::Applied { applied, .. }) = result {
        applied.fight = applied.fight.take().or(latest_fight);
        if report.observations.iter().all(|change| change.is_claim) {
            report.observations.push(Observation::new(
                &call.target,
                applied.outcome.clone(),
                None,
                None,
            ));
        }
    }
    report
}

/// Remembers how the call has left the object.
pub(crate) fn finish(
    call: &Call,
    state: &mut State,
    memory: &mut Memory,
    done: Done,
    now: Instant,
) -> Finished {
    let is_cut_short =
        matches!(done, Done::Skipped { why: Skip::ParentChanged, .. } | Done::IsKept(_));
    if memory.history().is_some() && !is_cut_short {
        memory.history_mut().unrecorded_run = None;
    }
    let (object, ending) = match done {
        Done::Applied { object, ending } => (object, ending),
        Done::Skipped { why, object } => return Finished::Skipped { why, object },
        Done::Previewed(preview) => return Finished::Previewed(preview),
        Done::Deleted(deletion) => {
            // Whoever has deleted it, its return is no repair.
            memory.should_exist = false;
            return Finished::Deleted(deletion);
        }
        Done::IsKept(object) => return Finished::IsKept(object),
    };
    let mut applied = Applied {
        outcome: state.journal.outcome(),
        call_again_in: None,
        filled: mem::take(&mut state.journal.filled),
        fight: None,
        has_sent_object: state.journal.has_sent_object,
        patched_parent: state.journal.patched_parent.take(),
        is_backing_off: false,
        dropped: mem::take(&mut state.journal.dropped),
        kept: Vec::new(),
    };
    let until_check =
        |memory: &Memory| memory.check().map(|it| it.due.saturating_duration_since(now));
    match ending {
        Ending::Terminating => applied.outcome = Outcome::Replacing,
        Ending::AsBefore => applied.call_again_in = until_check(memory),
        Ending::BackingOff(fight, wait) => {
            applied.fight = Some(fight);
            applied.is_backing_off = true;
            applied.call_again_in = Some(wait);
        }
        Ending::Judged { agreement, recheck, kept } => {
            remember(call, memory, object.metadata(), call.digest, agreement);
            if !kept.is_empty() {
                memory.history_mut().kept = kept;
            }
            let spread = || call.hash(&object.metadata().uid);
            memory.set_check(match recheck {
                Recheck::Never => None,
                Recheck::Keep => memory.check(),
                Recheck::Soon => Some(Check::after(None, spread(), now)),
                Recheck::Later => Some(Check::after(memory.check(), spread(), now)),
            });
            let is_unfinished = agreement == Agreement::Unfinished;
            applied.call_again_in =
                is_unfinished.then_some(AFTER_UNFINISHED).or(until_check(memory));
        }
    }
    applied.kept = memory.history().map(|history| history.kept.clone()).unwrap_or_default();
    Finished::Applied { object, applied }
}

fn remember(
    call: &Call,
    memory: &mut Memory,
    live: &ObjectMeta,
    desired: u64,
    agreement: Agreement,
) {
    let uid = call.hash(&live.uid);
    if memory.history().is_some()
        && memory.seen.is_none_or(|it| (it.uid, it.desired) != (uid, desired))
    {
        memory.history_mut().kept.clear();
    }
    let version = call.version_hash(live);
    let fields = judge::our_fields(call, live);
    memory.seen = Some(Seen { uid, version, desired, fields, agreement });
    memory.should_exist = true;
    memory.owner = ownership::owner_hash(call);
}

fn parse(call: &Call, raw: Value) -> Result<Live, Error> {
    let typed = (call.parse)(&raw).map_err(|error| call.target.json_error(&error))?;
    Ok(Live { diff: call.compare(&*typed)?, typed, raw })
}

struct Learner<'l> {
    call: &'l Call,
    state: &'l mut State,
    memory: &'l mut Memory,
}

impl Learner<'_> {
    /// Takes in a new version of the object, and returns the one before. Refusals are forgotten
    /// with each version, and answers to dry runs when the content changes.
    fn advance(&mut self, raw: Option<Value>) -> Result<Option<Live>, Error> {
        let live = raw.map(|raw| parse(self.call, raw)).transpose()?;
        match &live {
            Some(live) => self.memory.heard(live.metadata()),
            None => self.memory.distrust_caches(),
        }
        let Self { call, state, .. } = self;
        let has_same_content = !state.answers.0.is_empty()
            && live
                .as_ref()
                .zip(state.live.as_ref())
                .is_some_and(|(new, old)| judge::has_same_content(call, &new.raw, &old.raw));
        state.answers.0.retain(|(request, _)| match request {
            Request::Write(Write::Create(_) | Write::Apply(_)) => false,
            _ => has_same_content || rehearsal::is_one(call, request),
        });
        state.needs_read = false;
        state.is_presumed_absent = false;
        Ok(mem::replace(&mut state.live, live))
    }

    fn read(&mut self, raw: Option<Value>) -> Result<(), Error> {
        let call = self.call;
        let old = self.advance(raw)?;
        let identity =
            |live: &Live| (live.metadata().uid.clone(), judge::our_fields(call, live.metadata()));
        let Self { state, memory, .. } = self;
        state.journal.before_updates = None;
        if state.phase.has_applied()
            && old.as_ref().map(identity) != state.live.as_ref().map(identity)
        {
            state.phase = Phase::Start;
        }
        let error = state.doubtful_error.take();
        match memory.unconfirmed().map(|write| write.fate(call, state.live.as_ref())) {
            Some(Fate::Landed(change)) => {
                self.landed_unanswered(change);
                return Ok(());
            }
            Some(Fate::Lost) => drop(memory.take_unconfirmed()),
            Some(Fate::Open) | None => {}
        }
        error.map_or(Ok(()), Err)
    }

    fn read_failed(&mut self, error: kube::Error) -> Result<(), Error> {
        let is_delete = matches!(self.call.goal, Goal::Delete(_));
        match &error {
            kube::Error::Api(status)
                if refusal::is_gone(status)
                    || (is_delete && refusal::is_kind_not_served(status)) =>
            {
                self.read(None)
            }
            _ => Err(self.call.target.request_error(error)),
        }
    }

    fn asked(&mut self, question: Question, result: kube::Result<Value>) -> Result<(), Error> {
        let result = match result {
            Ok(found) => Ok(found),
            Err(kube::Error::Api(status)) => Err(status),
            Err(error) => return Err(self.call.target.request_error(error)),
        };
        let growth = self
            .memory
            .unconfirmed()
            .map(|sent| sent.fate_of_growth(self.call, &question, &result));
        if let Some(Fate::Landed(change)) = &growth {
            self.state.doubtful_error = None;
            change.iter().for_each(|change| self.state.journal.add(change.clone(), false));
        }
        if let Some(Fate::Landed(_) | Fate::Lost) = growth {
            self.memory.take_unconfirmed();
        }
        self.state.answers.0.push((question.into(), result));
        Ok(())
    }

    /// A read has shown that a write landed, which this call or an earlier one had sent.
    fn landed_unanswered(&mut self, change: Option<Observation>) {
        let Self { call, state, memory } = self;
        let Some(sent) = memory.take_unconfirmed() else { return };
        let is_current = sent.digest == call.digest;
        if let Sent::Delete { metadata, .. } = &sent.write {
            memory.seen = None;
            memory.should_exist = false;
            // If an object with another uid has the name by now, the old one has gone, and the
            // apply goes on with the new one.
            let is_held = state.live.as_ref().is_some_and(|it| it.metadata().uid == metadata.uid);
            if is_current
                && (is_held || state.live.is_none() || matches!(call.goal, Goal::Delete(_)))
            {
                state.phase = Phase::Deleted { is_held };
            }
        } else if let Some(live) = &state.live {
            remember(call, memory, live.metadata(), sent.digest, Agreement::Unfinished);
            if is_current && matches!(sent.write, Sent::Create) {
                memory.history_mut().origin = Some(admission::origin(call, live));
            }
            if let Phase::Deleted { .. } = state.phase {
                state.phase = Phase::Start;
            }
        }
        change.into_iter().for_each(|change| state.journal.add(change, is_current));
    }

    fn wrote(&mut self, write: Write, raw: Value) -> Result<(), Error> {
        match write {
            Write::Create(_) => return self.created(raw),
            Write::Apply(attempt) => return self.applied(attempt, raw),
            Write::Replace(_) => {
                self.updated(raw, true)?;
                self.state.attempts += 1;
                return Ok(());
            }
            Write::EditManagers { .. } => return self.edited_managers(raw),
            Write::Delete { .. } => self.deleted(&raw),
            Write::GrowClaim { .. } => {
                let change =
                    self.memory.take_unconfirmed().and_then(|sent| sent.growth(self.call, &raw));
                change.into_iter().for_each(|change| self.state.journal.add(change, false));
            }
            // Whatever the next apply finds changed by this patch is no repair.
            Write::Patch { ref object, .. } if **object == self.call.target => {
                self.memory.seen = None;
                self.memory.distrust_caches();
            }
            Write::Patch { ref object, .. }
                if self
                    .call
                    .options
                    .set
                    .as_ref()
                    .is_some_and(|it| it.parent.target == **object) =>
            {
                self.state.journal.patched_parent = Some(Arc::new(raw.clone()));
            }
            Write::SaveSecret { .. } | Write::RemoveCarried { .. } | Write::Patch { .. } => {}
        }
        self.state.answers.0.push((write.into(), Ok(raw)));
        Ok(())
    }

    fn created(&mut self, raw: Value) -> Result<(), Error> {
        let call = self.call;
        let journal = &mut self.state.journal;
        let cause = self.memory.take_unconfirmed().map(|sent| sent.cause);
        let uid = raw["metadata"]["uid"].as_str().map(Into::into);
        journal.add(Observation::new(&call.target, Outcome::Created, cause, uid), true);
        let is_ours = |path: &&FieldPath| {
            path.get(&raw).is_some_and(|it| Some(it) == path.get(&call.desired))
        };
        journal.filled.extend(call.paths.filled.iter().filter(is_ours).cloned());

        self.state.phase = Phase::Start;
        self.advance(Some(raw))?;
        self.state.phase =
            Phase::AppliedOnce(LastApply { changed_content: true, pinned: Vec::new() });
        if let Some(live) = &self.state.live {
            remember(call, self.memory, live.metadata(), call.digest, judge::so_far(live));
            self.memory.history_mut().origin =
                live.diff.needs_apply().then(|| admission::origin(call, live));
        }
        Ok(())
    }

    fn applied(&mut self, Attempt { body, pinned }: Attempt, raw: Value) -> Result<(), Error> {
        let changed_content = self.updated(raw, body["metadata"]["resourceVersion"].is_string())?;
        let Self { call, state, memory } = self;
        if let Some(live) = &state.live {
            let origin = admission::origin(call, live);
            let known = &mut memory.history_mut().origin;
            *known = (!pinned.is_empty() || *known == Some(origin)).then_some(origin);
        }
        // A third apply means that something undoes them, and that must not go on for ever.
        state.attempts += u32::from(matches!(state.phase, Phase::AppliedTwice(_)));
        let last = LastApply { changed_content, pinned };
        state.phase = if state.phase.has_applied() {
            Phase::AppliedTwice(last)
        } else {
            Phase::AppliedOnce(last)
        };
        Ok(())
    }

    /// Journals an apply or a replace, and returns whether it changed any content. From here on the
    /// memory is right, even if the call is dropped.
    fn updated(&mut self, raw: Value, is_bound: bool) -> Result<bool, Error> {
        self.memory.take_unconfirmed();
        let before = self.advance(Some(raw))?;
        let Self { call, state, memory } = self;
        let first = state.journal.before_updates.take();
        let (Some(before), Some(after)) = (before, &state.live) else { return Ok(false) };

        let start = first.as_ref().unwrap_or(&before);
        let effect = cause::effect(
            call,
            &state.with_first_managers(start),
            &after.raw,
            &start.diff,
            is_bound,
        );
        if let Some(diff) = effect {
            let cause = if first.is_some() {
                Cause::Ours
            } else {
                cause::of_change(call, state, memory, &before, &diff)
            };
            let change = Observation::new(
                &call.target,
                Outcome::Updated(diff),
                Some(cause),
                after.metadata().uid.clone(),
            );
            if first.is_some() {
                state.journal.extend_update(change)
            } else {
                state.journal.add(change, true)
            }
        }
        let owned =
            |live: &Live| field_set::applied_paths(live.metadata(), call.manager()).into_iter();
        let still_owned: HashSet<FieldPath> = owned(after).collect();
        state.journal.dropped.extend(owned(&before).filter(|path| !still_owned.contains(path)));
        let filled = call.unfilled(&before.raw).into_iter();
        state.journal.filled.extend(filled.filter(|path| path.get(&after.raw).is_some()));

        remember(call, memory, after.metadata(), call.digest, judge::so_far(after));
        let changed_content = !judge::has_same_content(call, &before.raw, &after.raw);
        state.journal.before_updates = is_bound.then(|| first.unwrap_or(before));
        Ok(changed_content)
    }

    fn edited_managers(&mut self, raw: Value) -> Result<(), Error> {
        let before = self.advance(Some(raw))?;
        let Self { call, state, memory } = self;
        let [old, new] = [&before, &state.live]
            .map(|it| it.as_ref().map(|it| judge::our_fields(call, it.metadata())));
        // This change to our field set is our own, and so is whatever the next apply removes for it.
        if let (Some(seen), Some(new)) =
            (memory.seen.as_mut().filter(|seen| Some(seen.fields) == old), new)
        {
            seen.fields = new;
            seen.agreement = Agreement::Unfinished;
        }
        if state.phase.has_applied() {
            state.phase = Phase::Start;
        }
        state.attempts += 1;
        Ok(())
    }

    fn deleted(&mut self, answer: &Value) {
        let Self { call, state, memory } = self;
        if let Some(Fate::Landed(Some(change))) =
            memory.take_unconfirmed().map(|it| it.fate(call, None))
        {
            state.journal.add(change, true);
        }
        memory.seen = None;
        memory.should_exist = false;
        state.phase = Phase::Deleted { is_held: remove::is_held(answer) };
        state.needs_read = true;
    }

    fn write_failed(
        &mut self,
        write: Write,
        error: kube::Error,
        was_resent: bool,
        displaced: Option<Box<Unconfirmed>>,
    ) -> Result<(), Error> {
        let Self { call, state, memory } = self;
        let status = if let kube::Error::Api(status) = &error { Some(&**status) } else { None };
        let has_moved_on = status.is_some_and(|status| match write {
            Write::Create(_) => status.is_already_exists() || refusal::is_outdated(status),
            Write::Apply(_) => refusal::is_outdated(status),
            Write::SaveSecret { .. } | Write::RemoveCarried { .. } => false,
            _ => refusal::is_gone(status) || refusal::is_outdated(status),
        });
        // If the request was sent more than once, an earlier copy may have been stored. That would
        // be why this copy finds the object changed.
        let may_have_landed =
            !status.is_some_and(refusal::rules_out_a_write) || (was_resent && has_moved_on);
        let is_noted = unconfirmed::is_noted(&write);
        if is_noted && !may_have_landed {
            memory.history_mut().unconfirmed = displaced;
        }
        if has_moved_on
            || (may_have_landed && (is_noted || matches!(write, Write::EditManagers { .. })))
        {
            tracing::debug!("{} may have changed; reading it again", call.target);
            state.doubtful_error = (!has_moved_on).then(|| call.target.request_error(error));
            // What was looked up for this write may have changed along with the object.
            if !matches!(write, Write::Create(_) | Write::Apply(_) | Write::EditManagers { .. }) {
                state.answers.0.retain(|(request, _)| rehearsal::is_one(call, request));
            }
            state.needs_read = true;
            state.attempts += 1;
            return Ok(());
        }
        let kube::Error::Api(status) = error else { return Err(call.target.request_error(error)) };
        state.live.iter().for_each(|live| memory.heard(live.metadata()));
        match write {
            Write::Replace(_) | Write::EditManagers { .. } | Write::Delete { .. } => {
                Err(call.target.refusal_error(&status))
            }
            _ => {
                state.answers.0.push((write.into(), Err(status)));
                Ok(())
            }
        }
    }
}
