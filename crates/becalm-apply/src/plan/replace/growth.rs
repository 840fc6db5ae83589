//! Grows a StatefulSet's claims, before the set is recreated with its larger templates.
//!
//! Nothing records how far this has come. A claim that is large enough is passed over, so the next call
//! goes on wherever this one stops.

use std::cmp::Ordering;

use becalm_eq::compare_quantities;
use serde_json::{Value, json};

use crate::{
    Error,
    kinds::claims,
    model::object::items,
    plan::{
        Facts, Wish,
        facts::Live,
        steps::{Question, Step},
    },
};

pub(crate) fn grow_claims(wish: &Wish, facts: &Facts, live: &Live) -> Step<()> {
    let refuse = |reason: String| Error::CannotGrow { object: wish.target.to_string(), reason };
    let order = |a: &Value, b: &Value| compare_quantities(a, b).unwrap_or(Ordering::Equal);
    let mut sizes = Vec::new();
    for (name, wanted) in claims::template_sizes(&wish.desired) {
        let stored = claims::template_sizes(&live.raw).find(|(other, _)| *other == name);
        if let Some((_, stored)) = stored.filter(|(_, stored)| order(wanted, stored).is_lt()) {
            return Err(refuse(format!("{name} cannot shrink from {stored} to {wanted}")).into());
        }
        sizes.push((name, wanted));
    }

    let all = facts.ask(Question::List(claims::target(&wish.target, "").collection()))?;
    let all = all.map_err(|status| claims::target(&wish.target, "").refusal_error(status))?;
    let mut patches = Vec::new();
    for (claim, (template, size)) in
        items(&all["items"]).flat_map(|claim| sizes.iter().map(move |it| (claim, it)))
    {
        let name = claim["metadata"]["name"].as_str().unwrap_or_default();
        let is_needed = claims::is_made_from(name, template, wish.target.name())
            && claim["metadata"]["deletionTimestamp"].is_null()
            && order(claims::size(claim), size).is_lt();
        if is_needed && claim["status"]["phase"] != "Bound" {
            return Err(refuse(format!("the claim {name} is not bound")).into());
        }
        // The uid and the merge keep this from reaching another claim, or creating one.
        let patch = json!({"metadata": {"uid": claim["metadata"]["uid"]}, "spec": {"resources": {"requests": {"storage": size}}}});
        patches.extend(is_needed.then(|| (claims::target(&wish.target, name), patch)));
    }

    // Every claim is tried before any is changed.
    for is_dry_run in [true, false] {
        for (target, patch) in &patches {
            let question = Question::Merge {
                target: Box::new(target.clone()),
                patch: patch.clone(),
                is_dry_run,
            };
            match facts.ask(question)? {
                Err(status) if is_dry_run && matches!(status.code, 403 | 422) => {
                    return Err(refuse(status.message.clone()).into());
                }
                Err(status) => return Err(target.refusal_error(status).into()),
                Ok(_) => {}
            }
        }
    }
    Ok(())
}
