//! Carries out what a prune or a take-down has decided about each child.

use super::{Children, Pruned, survey::Survey};
use crate::{
    formats::{sets::Record, steps},
    kinds::workloads,
    model::{Deletion, Error, Outcome, Skip, Target},
    plan::{
        Options, Start,
        remove::{Removal, Subject},
        set::prune::{Member, Prune, Sweep, Verdict, Wants, sort_for_deleting},
    },
};

impl Children<'_> {
    /// Whether a workload of this pass has yet to be rolled out, if the prune is to wait for that.
    fn is_rolling_out(&self) -> bool {
        let progress = self.pass.progress();
        let mut all = progress
            .children
            .iter()
            .filter(|it| self.waits_for_rollout && workloads::rolls_out(&it.target));
        all.any(|it| {
            it.outcome.as_ref().is_none_or(|outcome| *outcome == Outcome::Replacing)
                || !it.object().is_some_and(|object| workloads::is_rolled_out(&object))
        })
    }

    /// Carries out the verdicts. A take-down stops at the first child that does not go at once.
    pub(super) async fn sweep(
        &self,
        sweep: Sweep,
        wants: &Wants,
        survey: &mut Survey,
        record: &Record,
    ) -> Pruned {
        let mut pruned = Pruned { errors: std::mem::take(&mut survey.errors), ..Pruned::default() };
        let prune = Prune {
            sweep,
            membership: &self.pass.membership,
            manager: &self.applier.engine.settings.manager,
            allows_data_loss: self.allows_data_loss,
            wants,
            members: &survey.members,
        };
        let mut verdicts: Vec<(&Member, Verdict)> =
            survey.members.iter().map(|it| (it, prune.verdict(it))).collect();
        verdicts.retain(|(_, verdict)| *verdict != Verdict::Stays);
        sort_for_deleting(&mut verdicts, record);
        self.hear_of_unanswered(&verdicts, &mut pruned).await;

        let is_held =
            verdicts.iter().any(|(_, it)| *it == Verdict::Delete) && self.is_rolling_out();
        for (member, verdict) in verdicts {
            let target = member.target.clone();
            match verdict {
                _ if pruned.skipped.is_some() => break,
                Verdict::Spare { is_owned: false } => pruned.spared.push(target),
                Verdict::Delete | Verdict::IsTerminating
                    if sweep == Sweep::All && !pruned.is_finished() => {}
                Verdict::IsTerminating | Verdict::AwaitsSuccessor => {
                    pruned.waiting_for.push(target)
                }
                Verdict::Delete if is_held => pruned.waiting_for.push(target),
                _ => {
                    let subject = Subject::Child {
                        uid: member.object.metadata().uid.clone(),
                        is_in_any_set: prune.spans_all_sets(),
                        is_wanted: matches!(verdict, Verdict::Release | Verdict::EndStep),
                    };
                    let result =
                        self.remove(&target, subject, Start::Listed(member.object.to_json())).await;
                    let is_a_record = steps::child_of(member.object.metadata()).is_some();
                    match (verdict, result) {
                        (
                            Verdict::Release,
                            Err(Error::HoldsData { .. }) | Ok(Err(Skip::Waiting)),
                        ) => {}
                        (Verdict::EndStep, Ok(Err(Skip::Waiting))) => {
                            pruned.needs_polling |= !survey.is_watched
                        }
                        (_, Ok(Ok(Deletion::Deleted))) if is_a_record => {}
                        (_, result) => pruned.take_in(target, result),
                    }
                }
            }
        }
        pruned.needs_polling |= !pruned.waiting_for.is_empty() && !survey.is_watched;
        pruned
    }

    /// Finds out whether the deletes that got no answer have happened, so that observers hear of
    /// them. Such a child is in no list any more. The call is given no uid, so it can delete
    /// nothing.
    async fn hear_of_unanswered(&self, verdicts: &[(&Member, Verdict)], pruned: &mut Pruned) {
        for target in self.applier.families.being_pruned(&self.pass.membership.parent) {
            if !verdicts
                .iter()
                .any(|(it, verdict)| it.target == target && *verdict == Verdict::Delete)
            {
                let subject = Subject::Child { uid: None, is_in_any_set: false, is_wanted: false };
                let result = self.remove(&target, subject, Start::Unknown).await;
                pruned.take_in(target, result);
            }
        }
    }

    async fn remove(
        &self,
        target: &Target,
        subject: Subject,
        start: Start,
    ) -> Result<Result<Deletion, Skip>, Error> {
        let families = &self.applier.families;
        let parent = &self.pass.membership.parent;
        let removal =
            Removal { allows_data_loss: self.allows_data_loss, subject, ..Removal::default() };
        let options =
            Options { set: Some(Box::new(self.pass.in_set(self.applier))), ..Options::default() };
        families.begin_prune(parent, target);
        let result = self.applier.remove(target.clone(), removal, options, start).await;
        if !matches!(result, Err(Error::Request { .. })) {
            families.end_prune(parent, target);
        }
        result
    }
}

impl Pruned {
    fn take_in(&mut self, target: Target, result: Result<Result<Deletion, Skip>, Error>) {
        match result {
            Ok(Ok(Deletion::Absent)) | Err(Error::NotOurs { .. }) => {}
            Ok(Ok(deletion)) => {
                self.waiting_for
                    .extend((deletion == Deletion::Terminating).then(|| target.clone()));
                self.deleted.push(target);
            }
            Ok(Err(Skip::ParentChanged)) => *self = std::mem::take(self).parent_changed(),
            Ok(Err(_)) => {
                self.waiting_for.push(target);
                self.needs_polling = true;
            }
            Err(Error::HoldsData { .. }) => self.spared.push(target),
            Err(error) => self.errors.push(error),
        }
    }
}
