//! Brings a StatefulSet's claims to the sizes of its desired templates.
//!
//! The claims themselves show how far this has come. One that is large enough is passed over, so the
//! next call goes on wherever this one stops. It happens before the set is recreated with new templates,
//! and after a create that has found claims which are too small.

use becalm_eq::{ChangeKind, FieldPath};
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, ResourceQuota};
use serde_json::{Value, json};

use crate::{
    formats::steps,
    kinds::claims::{self, is_less},
    memory::{Memory, unconfirmed::Sent},
    model::{Error, Target, object::items},
    plan::{Call, Question, State, Step, Stop, Write, fail, state::Live},
};

/// Reads a claim whose growth was not answered, so that observers hear of it if it has landed.
pub(in crate::plan) fn confirm_last(state: &State, memory: &Memory) -> Step<()> {
    if let Some(Sent::Growth { claim, .. }) = memory.unconfirmed().map(|it| &it.write) {
        // A role needs only `list` on claims.
        let _ = state.answer(Question::List(claim.collection()))?;
    }
    Ok(())
}

/// One of the set's claims, with its template's name and desired size.
struct Claim<'c> {
    stored: &'c Value,
    template: &'c str,
    wanted: &'c Value,
}

impl Claim<'_> {
    fn name(&self) -> &str {
        self.stored["metadata"]["name"].as_str().unwrap_or_default()
    }

    fn is_too_small(&self) -> bool {
        is_less(claims::size(self.stored), self.wanted)
    }
}

fn place(call: &Call, name: &str) -> Box<Target> {
    Box::new(call.target.beside::<PersistentVolumeClaim>(name))
}

fn claims<'c>(call: &'c Call, state: &'c State) -> Step<Vec<Claim<'c>>> {
    let all = state.answer(Question::List(place(call, "").collection()))?;
    let all = all.map_err(|status| place(call, "").refusal_error(status).during("list"))?;
    let living = items(&all["items"]).filter(|it| it["metadata"]["deletionTimestamp"].is_null());
    let of_the_set = |stored: &'c Value| {
        let name = stored["metadata"]["name"].as_str()?;
        let mut templates = claims::template_sizes(&call.desired);
        let (template, wanted) =
            templates.find(|(it, _)| claims::is_made_from(name, it, call.target.name()))?;
        Some(Claim { stored, template, wanted })
    };
    Ok(living.filter_map(of_the_set).collect())
}

/// Marks the body of a create if claims are left from an earlier set, and are too small. They are grown
/// afterwards, since an unbound one may be waiting for its pod.
pub(in crate::plan) fn before_create(call: &Call, state: &State, body: &mut Value) -> Step<()> {
    if !call.options.grows_claims || claims::template_sizes(&call.desired).next().is_none() {
        return Ok(());
    }
    match claims(call, state) {
        Ok(claims) if claims.iter().any(Claim::is_too_small) => steps::mark_growing(body),
        Err(Stop::Fail(error)) if error.is_forbidden() => {}
        other => drop(other?),
    }
    Ok(())
}

/// Grows the claims of a set that has the mark, which the apply of `body` then removes. If they cannot
/// grow yet, the mark stays and any other change is applied first, since that may be the cure.
pub(in crate::plan) fn before_update(
    call: &Call,
    state: &State,
    live: &Live,
    body: &mut Value,
) -> Step<()> {
    if !call.options.grows_claims || !steps::is_growing(&live.raw) {
        return Ok(());
    }
    let annotations = FieldPath::default().field("metadata").field("annotations");
    let only_drops_marks = (live.diff.changes().iter())
        .all(|it| it.kind() == ChangeKind::Removed && it.field_path().is_within(&annotations));
    match grow_claims(call, state, live) {
        Err(Stop::Fail(Error::CannotGrow { .. })) if !only_drops_marks => steps::mark_growing(body),
        other => other?,
    }
    Ok(())
}

fn cannot_grow<T>(call: &Call, reason: String, is_temporary: bool) -> Step<T> {
    fail(Error::CannotGrow { object: call.target.to_string(), reason, is_temporary })
}

/// Whether the claim's request has to change.
fn needs_resizing(call: &Call, live: &Live, claim: &Claim<'_>) -> Step<bool> {
    let name = claim.name();
    let wanted = claim.wanted;
    let is_bound = claim.stored["status"]["phase"] == "Bound";
    if claim.is_too_small() {
        return if is_bound {
            Ok(true)
        } else {
            cannot_grow(call, format!("the claim {name} is not bound"), true)
        };
    }
    let request = claims::size(claim.stored);
    let capacity = claims::capacity(claim.stored);
    let template = claims::template_sizes(&live.raw).find(|(it, _)| *it == claim.template);
    let template = template.map_or(&Value::Null, |(_, size)| size);
    if is_less(wanted, template) && is_less(wanted, capacity) {
        return cannot_grow(
            call,
            format!("the volume of {name} cannot shrink from {capacity} to {wanted}"),
            false,
        );
    }
    // A request that was never met can be taken back, as after a typo. An autoscaler's is left alone.
    let is_ours = request == template || claims::is_sized_by(claim.stored, call.manager());
    Ok(is_bound && is_ours && is_less(wanted, request) && is_less(capacity, wanted))
}

pub(super) fn grow_claims(call: &Call, state: &State, live: &Live) -> Step<()> {
    let mut resizes = Vec::new();
    for claim in claims(call, state)? {
        if needs_resizing(call, live, &claim)? {
            // The uid and the merge keep this from reaching another claim, or creating one.
            let uid = &claim.stored["metadata"]["uid"];
            let patch = json!({"metadata": {"uid": uid}, "spec": claims::spec_with(claim.wanted)});
            resizes.push((place(call, claim.name()), patch, claim));
        }
    }
    // A refusal by RBAC, a quota or the storage class can end without a change of desired, so it is
    // temporary.
    let check = |claim: &Target, answer: Result<&Value, &kube::core::Status>| match answer {
        Err(status) if matches!(status.code, 403 | 422) => {
            cannot_grow(call, status.message.clone(), status.is_forbidden())
        }
        Err(status) => fail(claim.refusal_error(status)),
        Ok(_) => Ok(()),
    };

    // Every claim is tried before any is changed.
    for (claim, patch, _) in &resizes {
        check(
            claim,
            state.answer(Question::DryRunGrowth { claim: claim.clone(), patch: patch.clone() })?,
        )?;
    }
    // A dry run is not charged to a quota, so the dry runs do not show that their sum fits.
    let quotas = Question::List(call.target.beside::<ResourceQuota>("").collection());
    if resizes.len() > 1
        && let Some(quotas) = state.answers.if_allowed(quotas, &call.target)?
    {
        let growths: Vec<_> =
            resizes.iter().map(|(.., claim)| (claim.stored, claim.wanted)).collect();
        if let Some(reason) = items(&quotas["items"]).find_map(|it| claims::exceeds(it, &growths)) {
            return cannot_grow(call, reason, true);
        }
    }
    for (claim, patch, before) in resizes {
        let write = Write::GrowClaim { claim: claim.clone(), patch, before: before.stored.clone() };
        check(&claim, state.answer(write)?)?;
    }
    Ok(())
}
