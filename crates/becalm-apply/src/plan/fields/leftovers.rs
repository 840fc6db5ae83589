//! Gets past a refusal in place, if a replace could.
//!
//! An apply leaves a default, or another manager's field or list item, beside ours even where the two
//! exclude each other. No schema says which do, and a CRD's rules can say anything. So dry runs find the
//! least that has to go, starting near the fields that the server blames.

use std::{collections::HashSet, iter::successors};

use becalm_eq::{ChangeKind, FieldPath};
use kube::core::Status;
use serde_json::Value;

use super::{difference, managers, trial::Trial};
use crate::{
    model::{field_set, refusal},
    plan::{
        Call, State, Step,
        request::Attempt,
        state::Live,
        write::{admission, rehearsal},
    },
};

/// Sends the write that removes the obstacle, if there is one. Otherwise it returns whether it is
/// certain that no removal would help.
pub(in crate::plan) fn clear(
    call: &Call,
    state: &State,
    live: &Live,
    attempt: &Attempt,
    status: &Status,
) -> Step<bool> {
    // Making room is no reason to remove what others have stored.
    let is_about_a_value =
        |reason: &str| reason.starts_with("FieldValue") && !reason.starts_with("FieldValueToo");
    let causes = refusal::causes(status).filter(|cause| is_about_a_value(&cause.reason));
    let mut places: Vec<FieldPath> =
        causes.map(|cause| refusal::field_of(cause).unwrap_or_default()).collect();
    if places.is_empty() {
        return Ok(true);
    }
    let trial = Trial::new(call, state, live, attempt);
    match trial.without(&[])? {
        Ok(result) => return mend_the_merge(trial, result, &places),
        Err(status) if !status.is_invalid() => return Ok(false),
        Err(_) => {}
    }

    let differences = difference::find(call, live, &trial.predicted, &attempt.body).into_iter();
    let candidates: Vec<FieldPath> =
        differences.filter(|it| it.second.is_none()).map(|it| it.path).collect();
    let mut tried = 0;
    while !places.is_empty() {
        let is_near = |candidate: &&FieldPath| places.iter().any(|place| place.overlaps(candidate));
        let near: Vec<FieldPath> = candidates.iter().filter(is_near).cloned().collect();
        if near.len() > tried {
            match trial.passes_without(&near)? {
                Some(false) => tried = near.len(),
                Some(true) => return remove_the_least(trial, &near),
                None => return Ok(false),
            }
        }
        let parents = places.iter().filter_map(FieldPath::parent).cloned();
        places = parents.collect::<HashSet<_>>().into_iter().collect();
    }
    Ok(true)
}

/// Handles a refusal that the server's merge has caused, since a replace with the expected result
/// is accepted. The merge turns an emptied map into a null, for one. It returns as [`clear`] does.
fn mend_the_merge(trial: Trial<'_>, result: &Value, blamed: &[FieldPath]) -> Step<bool> {
    let Trial { call, state, live, body, .. } = trial;
    let removals = live.diff.changes().iter().filter(|change| change.kind() == ChangeKind::Removed);
    let removals = removals
        .map(|change| change.field_path())
        .filter(|path| blamed.iter().any(|it| it.overlaps(path)));
    managers::take(call, live, &removals.cloned().collect::<Vec<_>>(), call.settings.conflicts)?;

    let fresh = rehearsal::fresh(call, state, live, 0)?;
    let mut missed = difference::find(call, live, result, fresh.as_ref().unwrap_or(body));
    missed.retain(|it| it.second.is_some());
    // A create has a default here that the object cannot get, such as a Job's `completions`.
    let is_immutable = admission::is_immutable(call);
    if missed.iter().any(|it| it.first.is_none() && is_immutable(&it.path)) {
        return Ok(true);
    }
    // A prediction that misses the refused change would pass too, and store only the rest.
    if missed.iter().any(|it| it.path.get(body).is_some() && it.first == it.path.get(&live.raw)) {
        return Ok(false);
    }
    trial.replace(&[]).map(|()| false)
}

/// Removes the fewest of these paths that get the apply accepted. Removing all of them is known to
/// be enough.
fn remove_the_least(trial: Trial<'_>, enough: &[FieldPath]) -> Step<bool> {
    let Some(least) = least(&trial, &[], enough)? else { return Ok(false) };
    let least = narrow(&trial, least)?;
    managers::take(trial.call, trial.live, &least, trial.call.settings.conflicts)?;
    // The fields are ours alone already, and an apply still keeps them. So only a replace can
    // remove them.
    trial.replace(&least).map(|()| false)
}

/// The fewest paths of `rest` that have to be removed, besides `gone`. Removing only `gone` is
/// refused, and removing both lists is accepted.
fn least(
    trial: &Trial<'_>,
    gone: &[FieldPath],
    rest: &[FieldPath],
) -> Step<Option<Vec<FieldPath>>> {
    if rest.len() <= 1 {
        return Ok(Some(rest.into()));
    }
    let (first, second) = rest.split_at(rest.len() / 2);
    for half in [first, second] {
        match trial.passes_without(&[gone, half].concat())? {
            Some(true) => return least(trial, gone, half),
            Some(false) => {}
            None => return Ok(None),
        }
    }
    let Some(of_second) = least(trial, &[gone, first].concat(), second)? else { return Ok(None) };
    let of_first = least(trial, &[gone, &of_second].concat(), first)?;
    Ok(of_first.map(|of_first| [of_first, of_second].concat()))
}

/// Replaces each map or list by those of its parts that have to go, where that is enough. A list item
/// goes whole, since it would mean something else without a part.
fn narrow(trial: &Trial<'_>, mut waiting: Vec<FieldPath>) -> Step<Vec<FieldPath>> {
    let owned: Vec<FieldPath> =
        field_set::entries(trial.live.metadata()).flat_map(field_set::paths_of).collect();
    let mut gone = Vec::new();
    while let Some(whole) = waiting.pop() {
        let is_item =
            whole.parent().and_then(|list| list.get(&trial.live.raw)).is_some_and(Value::is_array);
        let part_of = |path| {
            successors(Some(path), |it: &&FieldPath| it.parent())
                .find(|it| it.parent() == Some(&whole))
        };
        let mut seen = HashSet::new();
        let parts = owned.iter().filter(|_| !is_item).filter_map(part_of);
        let parts: Vec<FieldPath> = parts.filter(|part| seen.insert(*part)).cloned().collect();
        let others = [&gone[..], &waiting].concat();
        if parts.len() > 1
            && trial.passes_without(&[&others[..], &parts].concat())? == Some(true)
            && let Some(least) = least(trial, &others, &parts)?.filter(|it| it.len() < parts.len())
        {
            waiting.extend(least);
        } else {
            gone.push(whole);
        }
    }
    Ok(gone)
}
