//! Grows a StatefulSet's claims, before the set is recreated with its larger templates.
//!
//! Nothing records how far this has come. A claim that is large enough is passed over, so the next call
//! goes on wherever this one stops.

use std::cmp::Ordering;

use becalm_eq::compare_quantities;
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use serde_json::{Value, json};

use crate::{
    kinds::claims,
    memory::{Memory, unconfirmed::Sent},
    model::{Error, object::items},
    plan::{Call, Question, State, Step, Write, fail, state::Live},
};

/// Reads a claim whose growth was not answered, so that observers hear of it if it has landed.
pub(in crate::plan) fn confirm_last(state: &State, memory: &Memory) -> Step<()> {
    if let Some(Sent::Growth { claim, .. }) = memory.unconfirmed().map(|it| &it.write) {
        // A role needs only `list` on claims.
        let _ = state.answer(Question::List(claim.collection()))?;
    }
    Ok(())
}

pub(super) fn grow_claims(call: &Call, state: &State, live: &Live) -> Step<()> {
    let cannot_grow = |reason: String, is_temporary: bool| {
        fail(Error::CannotGrow { object: call.target.to_string(), reason, is_temporary })
    };
    let is_less = |a: &Value, b: &Value| compare_quantities(a, b) == Some(Ordering::Less);
    let sizes: Vec<(&str, &Value)> = claims::template_sizes(&call.desired).collect();
    for (name, stored) in claims::template_sizes(&live.raw) {
        if let Some((_, wanted)) =
            sizes.iter().find(|(it, wanted)| *it == name && is_less(wanted, stored))
        {
            return cannot_grow(format!("{name} cannot shrink from {stored} to {wanted}"), false);
        }
    }

    let place = |name: &str| Box::new(call.target.beside::<PersistentVolumeClaim>(name));
    let all = state.answer(Question::List(place("").collection()))?;
    let all = all.map_err(|status| place("").refusal_error(status).during("list"))?;
    let mut growths = Vec::new();
    for claim in items(&all["items"]).filter(|it| it["metadata"]["deletionTimestamp"].is_null()) {
        let name = claim["metadata"]["name"].as_str().unwrap_or_default();
        let size = sizes
            .iter()
            .find(|(template, _)| claims::is_made_from(name, template, call.target.name()));
        let Some((_, size)) = size.filter(|(_, size)| is_less(claims::size(claim), size)) else {
            continue;
        };
        if claim["status"]["phase"] != "Bound" {
            return cannot_grow(format!("the claim {name} is not bound"), true);
        }
        // The uid and the merge keep this from reaching another claim, or creating one.
        let patch =
            json!({"metadata": {"uid": claim["metadata"]["uid"]}, "spec": claims::spec_with(size)});
        growths.push((place(name), patch, claim));
    }

    // Every claim is tried before any is changed.
    for (claim, patch, _) in &growths {
        match state.answer(Question::DryRunGrowth { claim: claim.clone(), patch: patch.clone() })? {
            // A right, a quota or a class that forbids it may be put right without a change of ours.
            Err(status) if matches!(status.code, 403 | 422) => {
                return cannot_grow(status.message.clone(), status.is_forbidden());
            }
            Err(status) => return fail(claim.refusal_error(status)),
            Ok(_) => {}
        }
    }
    for (claim, patch, before) in growths {
        let write = Write::GrowClaim { claim: claim.clone(), patch, before: before.clone() };
        state.answer(write)?.map_err(|status| claim.refusal_error(status))?;
    }
    Ok(())
}
