//! The values that an accepted apply leaves behind, though a create would give others.
//!
//! The server derives some defaults from other fields, such as `imagePullPolicy` from an image's tag.
//! Nobody owns a default, so no apply resets it. The server also keeps some values that an update drops
//! or changes, and answers 200. Both show as differences from what a dry-run create gives.

use becalm_eq::{FieldPath, Verdict};
use serde_json::{Value, json};

use super::{
    difference::{self, Difference},
    managers,
    trial::Trial,
};
use crate::{
    kinds,
    model::{Conflicts, Outcome},
    plan::{
        Call, Question, State, Step,
        replace::recreate,
        request::Attempt,
        state::Live,
        write::{admission, rehearsal},
    },
};

/// The most fields that are tried one by one, after the server has refused to reset them together.
const MOST_SINGLE_TRIALS: usize = 8;

/// Moves the defaults that this update makes stale into our field set, so that the same apply
/// resets them. It fails, or recreates, if the update drops an immutable field that the server
/// would keep.
pub(in crate::plan) fn reset(
    call: &Call,
    state: &State,
    live: &Live,
    attempt: &Attempt,
) -> Step<()> {
    let is_sure_to_be_refused =
        live.changed_paths().any(|path| kinds::immutable::is_selector(&call.target, path));
    // Without managedFields, every field would look like a default.
    if is_sure_to_be_refused
        || is_plain(call, live, attempt)
        || live.metadata().managed_fields.is_none()
    {
        return Ok(());
    }
    let Some(fresh) = rehearsal::fresh(call, state, live, 0)? else { return Ok(()) };
    let mut trial = Trial::new(call, state, live, attempt);
    let predicted = trial.predicted.clone();
    let mut stale = candidates(&trial, &predicted, &fresh);
    // An update that does not roll the pods anyway must not do so for a default.
    for template in kinds::pod_templates() {
        if !live.changed_paths().any(|path| path.overlaps(&template)) {
            stale.retain(|it| it.is_ours || !it.path.is_within(&template));
        }
    }
    if !kinds::is_built_in(&call.target) {
        keep_those_made_stale(&trial, &mut stale)?;
    }

    let emptied = emptied(&trial, &fresh);
    for path in &emptied {
        path.set(&mut trial.predicted, Some(json!({})));
    }

    let reset = resettable(&trial, &fresh, stale.iter().map(|it| it.path.clone()).collect())?;
    let is_immutable = admission::is_immutable(call);
    let dropped = stale
        .iter()
        .filter(|it| it.is_ours && it.first == it.path.get(&live.raw))
        .map(|it| &it.path);
    let kept: Vec<FieldPath> =
        dropped.filter(|it| is_immutable(it) && !reset.contains(it)).cloned().collect();
    if !kept.is_empty() && trial.without(&[])?.is_ok() {
        return recreate::decide(call, state, live, &kept, true);
    }
    // No apply removes an empty keyed list, or empties an object without losing it.
    let needs_a_replace =
        !emptied.is_empty() || reset.iter().any(|path| is_empty_list(path.get(&live.raw)));
    if needs_a_replace {
        // A replace knows no conflicts, so an apply has to say whether there are any.
        let dry_run = Question::DryRunApply { body: attempt.body.clone(), round: 0 };
        if call.settings.conflicts == Conflicts::Force || state.answer(dry_run)?.is_ok() {
            trial.replace(&reset)?;
        }
    }
    managers::take(call, live, &reset, call.settings.conflicts)
}

fn is_empty_list(value: Option<&Value>) -> bool {
    value.and_then(Value::as_array).is_some_and(Vec::is_empty)
}

/// The objects that lose their last member. The server's merge makes a null of them, and may then fill
/// something else in: a volume without a source becomes an `emptyDir`.
fn emptied(trial: &Trial<'_>, fresh: &Value) -> Vec<FieldPath> {
    let differences = difference::find(trial.call, trial.live, &trial.predicted, fresh).into_iter();
    let lost =
        differences.filter(|it| it.first.is_none() && it.path.get(&trial.live.raw).is_some());
    lost.map(|it| it.path).filter(|path| path.get(trial.body) == Some(&json!({}))).collect()
}

/// Whether the update can have no effect but the one that becalm-eq predicts.
pub(in crate::plan) fn is_plain(call: &Call, live: &Live, attempt: &Attempt) -> bool {
    let metadata = FieldPath::default().field("metadata");
    // A field that we drop may be kept, and a label that nobody owns may be a default.
    let needs_asking = |it: &Difference<'_>| match it.path.is_within(&metadata.field("labels")) {
        true => !it.is_ours && !it.is_anothers,
        false => it.is_ours && !it.path.is_within(&metadata),
    };
    let extras = || {
        difference::find(call, live, &live.raw, &attempt.body)
            .into_iter()
            .filter(|it| it.second.is_none())
    };
    kinds::is_plain_data(&call.target)
        || (live.changed_paths().all(|path| path.is_within(&metadata))
            && live.diff.doubts().is_empty()
            && live.diff.verdict() != Verdict::OwnershipOnly
            && !extras().any(|it| needs_asking(&it)))
}

/// The fields that would differ from `fresh` after the apply, though no manager asks for their
/// values.
fn candidates<'v>(
    trial: &Trial<'v>,
    predicted: &'v Value,
    fresh: &'v Value,
) -> Vec<Difference<'v>> {
    let Trial { call, live, body, .. } = *trial;
    let mut found = difference::find(call, live, predicted, fresh);
    found.retain(|it| it.path.get(body).is_none() && is_the_servers(it));
    // A default such as a selector that is made from labels is made anew only if all of it is missing.
    for whole in difference::find(call, live, predicted, body) {
        let is_part = |it: &Difference<'_>| it.path.is_within(&whole.path);
        if whole.second.is_none() && is_the_servers(&whole) && found.iter().any(is_part) {
            found.retain(|it| !is_part(it));
            found.push(whole);
        }
    }
    found
        .retain(|it| it.first.is_some() && (it.is_ours || !kinds::is_added_to_later(&call.target)));
    found
}

/// Whether nobody but the server decides the value. Admission puts names and times into annotations.
fn is_the_servers(difference: &Difference<'_>) -> bool {
    let annotations = FieldPath::default().field("metadata").field("annotations");
    !difference.is_anothers && !difference.path.is_within(&annotations)
}

/// Keeps only the defaults that this update makes stale. A webhook's default, such as a database's
/// version, may simply have changed since the create. So a field is reset only if the unchanged
/// object would get its present value again.
fn keep_those_made_stale(trial: &Trial<'_>, stale: &mut Vec<Difference<'_>>) -> Step<()> {
    // managedFields have no entry for an empty keyed list, so one that we have dropped looks unowned.
    let was_ours = |it: &Difference<'_>| it.is_ours || is_empty_list(it.first);
    let paths: Vec<FieldPath> =
        stale.iter().filter(|it| !was_ours(it)).map(|it| it.path.clone()).collect();
    if !paths.is_empty() {
        let again = trial.unchanged_without(&paths)?;
        stale.retain(|it| was_ours(it) || again.is_ok_and(|again| it.path.get(again) == it.first));
    }
    Ok(())
}

/// Those of the paths that, once removed, get the value that they have in `fresh`.
fn resettable(trial: &Trial<'_>, fresh: &Value, mut paths: Vec<FieldPath>) -> Step<Vec<FieldPath>> {
    let is_reset = |path: &FieldPath, result: &Value| {
        let values = [path.get(result), path.get(fresh)];
        values[0] == values[1] || kinds::allocated::are_alike(&trial.call.target, path, values)
    };
    while !paths.is_empty() {
        let count = paths.len();
        match trial.without(&paths)? {
            Ok(result) => paths.retain(|path| is_reset(path, result)),
            Err(_) => {
                let mut passing = Vec::new();
                for path in paths.into_iter().take(MOST_SINGLE_TRIALS) {
                    if trial
                        .without(std::slice::from_ref(&path))?
                        .is_ok_and(|it| is_reset(&path, it))
                    {
                        passing.push(path);
                    }
                }
                // Those that pass only alone cannot be reset by one apply.
                paths = if passing.len() < count { passing } else { Vec::new() };
            }
        }
        if paths.len() == count {
            break;
        }
    }
    Ok(paths)
}

/// Where the object that this call has updated is still not what a create gives, other managers'
/// fields aside. Each path comes with a hash of its value.
pub(in crate::plan) fn kept(
    call: &Call,
    state: &State,
    live: &Live,
) -> Step<Vec<(FieldPath, u64)>> {
    let was_updated =
        state.journal.before_updates.is_some() && state.journal.outcome() != Outcome::Created;
    if !was_updated || !rehearsal::was_asked(call, state) {
        return Ok(Vec::new());
    }
    let Some(fresh) = rehearsal::fresh(call, state, live, 0)? else { return Ok(Vec::new()) };
    let mut kept = difference::find(call, live, &live.raw, &fresh);
    kept.retain(|it| {
        is_the_servers(it) && !kinds::allocated::was_released(&call.target, &it.path, &call.desired)
    });
    if kinds::is_added_to_later(&call.target) {
        kept.retain(|it| it.second.is_some() || state.journal.dropped.contains(&it.path));
    }
    if !kept.is_empty() {
        // What differs from one create to the next is generated, and no value is the right one. A list
        // item with a generated key has its counterpart in the live object under yet another key.
        let other = rehearsal::fresh(call, state, live, 1)?.unwrap_or_default();
        let generated: Vec<Difference<'_>> =
            kept.extract_if(.., |it| it.path.get(&other) != it.second).collect();
        let new_items = || generated.iter().filter(|it| it.first.is_none());
        kept.retain(|it| {
            it.second.is_some() || !new_items().any(|new| new.path.parent() == it.path.parent())
        });
    }
    Ok(kept.into_iter().map(|it| (it.path, call.hash(it.first))).collect())
}
