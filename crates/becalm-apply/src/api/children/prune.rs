//! Deletes the children that a set no longer wants.

use std::collections::HashSet;

use super::{
    Children, Pruned,
    survey::{Survey, distinct},
};
use crate::{
    formats::{
        sets::{self, Record},
        steps,
    },
    memory::families::Pending,
    model::{Error, Outcome, Skip, Target},
    plan::set::{
        parent,
        prune::{Sweep, Wants},
        record::{self, Update},
    },
};

impl Children<'_> {
    /// Deletes the children that this set has applied before, also before a restart or a restore, and
    /// that none of the parent's sets wants now. [`finish`](Self::finish) does the same, and tells more.
    ///
    /// It does nothing if an apply of this pass failed, was dropped or never awaited, if the pass only
    /// looked, or if the parent's spec, labels or annotations have changed since this copy of it. A child
    /// stays while a wanted one of its kind waits to be created. What holds data or has the annotation
    /// `becalm.rs/keep` is spared, and loses its reference to the parent. Whatever another owner controls
    /// or this manager never applied is left alone, whatever its labels.
    pub async fn prune(self) -> Pruned {
        self.prune_unwanted().await
    }

    pub(super) async fn prune_unwanted(&self) -> Pruned {
        let pass = &self.pass;
        pass.begin(self.applier);
        if let Some(skipped) = self.reason_to_skip() {
            return skipped;
        }
        let (wants, mut update) = self.wants();
        let in_use: Vec<Target> = {
            let progress = pass.progress();
            let unapplied = progress
                .children
                .iter()
                .filter(|it| it.skipped.is_some_and(|why| why != Skip::NotServed));
            let unapplied = unapplied.map(|child| pass.place_of(&child.target));
            update.used.iter().chain(&pass.named).cloned().chain(unapplied).collect()
        };
        let record = match self.record_for(&in_use).await {
            Ok(Some(record)) => record,
            Ok(None) => return Pruned::default().parent_changed(),
            Err(error) => return Pruned::failure(error),
        };
        let recorded = record.places_of(&pass.membership.set);
        let mut survey = self.survey(&distinct(in_use.iter().chain(recorded)), &record, true).await;
        let pruned = self.sweep(Sweep::Unwanted, &wants, &mut survey, &record).await;
        if pruned.skipped.is_some() {
            return pruned;
        }
        // A spared child may be of a kind that the set no longer uses. A watch on that kind saves a
        // list in each later pass.
        let is_going = |it: &Target| pruned.deleted.contains(it) || pruned.waiting_for.contains(it);
        for member in survey.members.iter().filter(|_| !survey.is_watched) {
            if !is_going(&member.target) && steps::child_of(member.object.metadata()).is_none() {
                self.believed_cache(&member.target.place(), true).await;
            }
        }
        let is_idle = |place: &&Target| {
            survey.empty.contains(place)
                && !in_use.iter().any(|it| place.covers(it) || it.covers(place))
        };
        update.emptied = recorded.iter().filter(is_idle).cloned().collect();
        self.end_pass(&wants, &survey, (&record, &update), pruned).await
    }

    fn reason_to_skip(&self) -> Option<Pruned> {
        let pass = &self.pass;
        let progress = self.pass.progress();
        if pass.is_read_only() {
            Some(Pruned::skip("the pass only looked"))
        } else if !progress.errors.is_empty()
            || progress.children.iter().any(|it| it.error.is_some())
        {
            Some(Pruned::skip("a child was not applied"))
        } else if pass.is_outdated
            || progress.children.iter().any(|it| it.skipped == Some(Skip::ParentChanged))
        {
            Some(Pruned::default().parent_changed())
        } else {
            None
        }
    }

    /// What the parent's sets want, and what this pass has to add to the record.
    fn wants(&self) -> (Wants, Update) {
        let pass = &self.pass;
        let progress = self.pass.progress();
        let set = pass.membership.set.clone();
        let mut wants = Wants::default();
        let mut update = Update { set, used: Vec::new(), applied: Vec::new(), emptied: Vec::new() };
        for child in progress
            .children
            .iter()
            .filter(|it| it.outcome.as_ref().is_some_and(|it| *it != Outcome::Replacing))
        {
            wants.applied.insert(child.target.id());
            wants
                .applied_uids
                .extend(child.object.as_ref().and_then(|it| it.metadata().uid.clone()));
            update.applied.push(sets::child_id(&child.target));
            if !update.used.iter().any(|place| place.covers(&child.target)) {
                update.used.push(pass.place_of(&child.target));
            }
        }
        let of_other_sets = self
            .applier
            .families
            .children(&pass.membership.parent, |it| it.pending.is_some() && it.set != update.set);
        let of_other_sets =
            of_other_sets.into_iter().filter_map(|it| Some((it.target, it.pending?)));
        for (target, pending) in progress.wanted.iter().cloned().chain(of_other_sets) {
            if !wants.applied.contains(&target.id()) {
                wants.pending.insert(target.id());
                wants.waiting.extend((pending == Pending::Waiting).then_some(target));
            }
        }
        (wants, update)
    }

    /// The parent's record of its sets, or `None` if the parent has changed. While watches run, the
    /// record in the caller's copy is enough, since a change of it wakes the parent.
    async fn record_for(&self, in_use: &[Target]) -> Result<Option<Record>, Error> {
        if let Some(record) = self.pass.record_in_copy(self.applier) {
            let mut is_watched = !in_use.is_empty() || self.pass.is_watched;
            for place in distinct(in_use) {
                is_watched &= self.believed_cache(place, true).await.is_some();
            }
            if is_watched {
                return Ok(Some(record.clone()));
            }
        }
        self.read_record().await
    }

    pub(super) async fn read_record(&self) -> Result<Option<Record>, Error> {
        let parent = &self.pass.parent;
        let engine = &self.applier.engine;
        engine
            .ask(&parent.target, |answers| record::read(answers, parent, &engine.settings.manager))
            .await
    }

    fn is_to_write(&self, record: &Record, update: &Update) -> bool {
        update.is_due(record) && !self.applier.kinds.refuses_records(&self.pass.parent.target)
    }

    /// Forgets the children that have gone, here and in the parent's record.
    async fn end_pass(
        &self,
        wants: &Wants,
        survey: &Survey,
        (record, update): (&Record, &Update),
        mut pruned: Pruned,
    ) -> Pruned {
        let applier = self.applier;
        let parent = &self.pass.membership.parent;
        let there: HashSet<String> = survey.members.iter().map(|it| it.target.id()).collect();
        if pruned.errors.is_empty() {
            let gone = applier.families.remove_children(parent, |id, child| {
                child.set == update.set && !wants.includes(id) && !there.contains(id)
            });
            gone.iter().for_each(|child| applier.engine.forget(child));
        }
        if !self.is_to_write(record, update) {
            return pruned;
        }
        let mut known = applier.families.children(parent, |_| true);
        let targets =
            known.iter().map(|it| &it.target).chain(survey.members.iter().map(|it| &it.target));
        let staying: HashSet<String> = targets.map(sets::child_id).collect();
        let has_gone = |id: &str| pruned.errors.is_empty() && !staying.contains(id);
        known.retain(|child| child.first_applied.is_some());
        known.sort_by_key(|child| child.first_applied);
        let order: Vec<(String, String)> =
            known.into_iter().map(|it| (sets::child_id(&it.target), it.set)).collect();

        let owner = &*self.pass.parent;
        let manager = &*applier.engine.settings.manager;
        // The patch is bound to a version, so the answer to the pass's last patch will do for a read.
        let known = self.pass.progress().patched_parent.clone();
        let known = known.map(|latest| parent::as_read(owner, &latest)).unwrap_or_default();
        let write = |answers: &_| {
            let refusal = record::after_pass(answers, (owner, manager), update, &order, &has_gone)?;
            Ok((refusal, parent::patched(answers, owner).cloned()))
        };
        match applier.engine.ask_knowing(known, &owner.target, write).await {
            Ok((refusal, patched)) => {
                if let Some(patched) = patched {
                    self.pass.progress().patched_parent = Some(patched.into());
                }
                if let Some(refusal) = refusal.filter(|_| applier.kinds.note_refusal(&owner.target))
                {
                    tracing::warn!("a set will prune only the kinds that it is told of: {refusal}");
                }
            }
            Err(error) => pruned.errors.push(error),
        }
        pruned
    }
}
