//! Puts what an audit log has shown into words.

use std::collections::{BTreeMap, HashSet};

use super::{
    storms::{Sort, Storm},
    writes::LastWrites,
};
use crate::{Fight, FightKind, Requester, fight::Key, text::first_few};

const SHOWN_USERS: usize = 3;

fn list<'r>(requesters: impl Iterator<Item = &'r Requester>) -> String {
    first_few(&requesters.map(ToString::to_string).collect::<Vec<_>>(), SHOWN_USERS, ", ")
}

/// Adds to a loop what only the log knows.
pub(super) fn with_users(fight: Fight, writes: &LastWrites) -> Fight {
    let mut writers: Vec<&Requester> = writes.writers.iter().collect();
    writers.sort();
    let message = match writes.creator.as_ref().filter(|_| fight.kind() == FightKind::Recreated) {
        Some(creator) => format!("deleted ({}) and made again ({creator})", writes.deleter()),
        None => format!("{}; sent by {}", fight.message(), list(writers.iter().copied())),
    };
    fight.with_message(&message).with_requesters(writers.into_iter())
}

/// One fight for each object and kind of storm, unless another says more.
pub(super) fn storms(
    found: &BTreeMap<Sort, Storm>,
    is_in_a_loop: impl Fn(&Key) -> bool,
) -> Vec<Fight> {
    fn of_any_name(it: &Sort) -> (&str, FightKind, &Requester) {
        (&it.key.resource, it.kind, &it.requester)
    }
    let named: HashSet<_> = found.keys().filter(|it| it.key.name != "*").map(of_any_name).collect();
    let is_told_better = |sort: &Sort| match sort.kind {
        FightKind::RepeatedWrites => {
            is_in_a_loop(&sort.key)
                || found.contains_key(&Sort::new(&sort.key, FightKind::NoChange, &sort.requester))
        }
        _ => sort.key.name == "*" && named.contains(&of_any_name(sort)),
    };
    let mut groups = BTreeMap::<(&Key, FightKind), Vec<(&Requester, &Storm)>>::new();
    for (sort, storm) in found.iter().filter(|(sort, _)| !is_told_better(sort)) {
        groups.entry((&sort.key, sort.kind)).or_default().push((&sort.requester, storm));
    }
    groups.iter().map(|((key, kind), storms)| fight(key, *kind, storms)).collect()
}

fn fight(key: &Key, kind: FightKind, storms: &[(&Requester, &Storm)]) -> Fight {
    let requesters = storms.iter().map(|(requester, _)| *requester);
    let count = storms.iter().map(|(_, it)| it.count).sum::<usize>();
    let by = list(requesters.clone());
    let detail = storms.first().map_or("", |(_, storm)| &storm.detail);
    let message = match kind {
        FightKind::NoChange => format!("{count} writes that change nothing ({by})"),
        FightKind::Recreated => format!("deleted ({detail}) and made again ({by})"),
        FightKind::Conflicts => format!("{count} conflicts ({by})"),
        FightKind::Refusals => format!("{count} refusals ({by}): {detail}"),
        _ => format!(
            "{count} writes in a row ({by}); only the level RequestResponse shows what they change"
        ),
    };
    let per_minute = storms.iter().map(|(_, storm)| storm.per_minute()).sum();
    Fight::new(key, kind, per_minute, &message).with_requesters(requesters)
}
