//! Runs something once for a value. The record is on the owner, since it has to outlive both the object
//! and the process. `docs/stored-formats.md` has the format.

use std::sync::Arc;

use kube::core::ObjectMeta;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::{
    Applier, Apply, Error, Target,
    api::{
        children::Skip,
        delete,
        delete::{Deletion, Guards},
    },
    formats::digest::digest,
    model::{field_set, object::Object, owner, owner::Owner},
    run::{side, side::Failure},
};

const RUN_FOR: &str = "becalm.rs/run-for";
const MOST_VALUES: usize = 64;

pub(super) struct Once<K> {
    digest: String,
    has_finished: Box<dyn Fn(&K) -> bool + Send + Sync>,
}

/// The owner's annotation for the objects of this name.
fn record_key(target: &Target) -> String {
    format!("{}{}", owner::RAN_PREFIX, digest(target.identity()))
}

/// The digests in a record or a mark. A later format is not read, and so must not be run over either.
fn digests(text: Option<&str>) -> Option<Vec<&str>> {
    text.map_or(Some(Vec::new()), |text| Some(text.strip_prefix("v1:")?.split(',').collect()))
}

fn owner_of<'o, K>(apply: &'o Apply<'_, K>) -> Result<&'o Owner, Error> {
    let options = &apply.options;
    options
        .owner
        .as_ref()
        .or(options.parent.as_ref())
        .ok_or_else(|| apply.target.misuse("`once` needs an owner to keep its record"))
}

impl<K> Once<K> {
    pub(super) fn new(
        value: &str,
        has_finished: impl Fn(&K) -> bool + Send + Sync + 'static,
    ) -> Self {
        Self { digest: digest(json!(value)), has_finished: Box::new(has_finished) }
    }

    /// Makes desired say which value it runs for.
    pub(super) fn mark(&self, apply: &mut Apply<'_, K>) -> Result<(), Error> {
        owner_of(apply)?;
        if let Ok(desired) = &mut apply.desired {
            desired["metadata"]["annotations"][RUN_FOR] = json!(format!("v1:{}", self.digest));
        }
        Ok(())
    }

    /// Whether the caller's copy of the owner has the record already.
    pub(super) fn is_recorded(&self, apply: &Apply<'_, K>) -> bool {
        let record =
            owner_of(apply).ok().and_then(|owner| owner.records.get(&record_key(&apply.target)));
        digests(record.map(String::as_str)).is_some_and(|known| known.contains(&&*self.digest))
    }
}

/// Records a run that has finished, and clears the name. It returns why to skip the apply, if so.
pub(super) async fn prepare<K: Object + DeserializeOwned>(
    once: &Once<K>,
    apply: &mut Apply<'_, K>,
    is_waiting: bool,
) -> Result<Option<Skip>, Error> {
    if is_waiting && apply.cached.is_none() && apply.options.has_cache {
        return Ok(None);
    }
    apply.cached = side::current(&apply.applier, &apply.target, apply.cached.take()).await?;
    let (applier, target, owner) = (&*apply.applier, &apply.target, owner_of(apply)?);
    let is_ours = |live: &ObjectMeta| {
        field_set::claim(live, &applier.manager).is_some()
            && owner::controller(live).is_none_or(|it| owner.is_named_by(it))
    };
    let run = apply.cached.clone().filter(|live| is_ours(live.metadata())).and_then(|live| {
        let ran_for =
            live.metadata().annotations.as_ref()?.get(RUN_FOR)?.strip_prefix("v1:")?.to_owned();
        Some((ran_for, (once.has_finished)(&live), live))
    });
    let finished = run
        .as_ref()
        .filter(|(_, has_finished, _)| *has_finished)
        .map(|(ran_for, ..)| ran_for.as_str());
    if is_waiting && finished.is_none() {
        return Ok(None);
    }
    // The caller's copy of the owner may be from before the record was made.
    if record(applier, target, owner, finished).await?.contains(&once.digest) {
        return Ok(Some(Skip::RanAlready));
    }
    let Some((_, has_finished, live)) =
        run.filter(|(ran_for, ..)| *ran_for != once.digest && !is_waiting)
    else {
        return Ok(None);
    };
    if !has_finished && apply.options.recreate.is_none() {
        return Ok(Some(Skip::Waiting));
    }
    let is_same = |found: &ObjectMeta| {
        if found.uid == live.metadata().uid {
            Ok(())
        } else {
            Err(Failure::Changed.into_error(target))
        }
    };
    let deletion = match delete::delete(
        applier,
        target,
        Some(Arc::new(live.to_json())),
        &Guards::default(),
        &is_same,
    )
    .await
    {
        // The cache lags behind an earlier pass that has replaced it.
        Err(Error::GaveUp { .. }) => Deletion::Terminating,
        deletion => deletion?,
    };
    apply.cached = None;
    Ok((deletion == Deletion::Terminating).then_some(Skip::Waiting))
}

/// Adds a digest to the owner's record, if one is given, and returns all that the server has.
async fn record(
    applier: &Applier,
    target: &Target,
    owner: &Owner,
    new: Option<&str>,
) -> Result<Vec<String>, Error> {
    let key = record_key(target);
    let gone =
        || Error::OwnerTerminating { object: target.to_string(), owner: owner.target.to_string() };
    for _ in 0..side::MOST_ATTEMPTS {
        let fresh: Value =
            side::read(applier, &owner.target).await?.filter(|it| owner.is(it)).ok_or_else(gone)?;
        let known = digests(fresh["metadata"]["annotations"][&key].as_str());
        let mut known = known
            .ok_or_else(|| target.misuse("its owner's record of runs is in an unknown format"))?;
        if let Some(new) = new.filter(|new| !known.contains(new)) {
            known.push(new);
            known.drain(..known.len().saturating_sub(MOST_VALUES));
            let (version, text) =
                (&fresh["metadata"]["resourceVersion"], format!("v1:{}", known.join(",")));
            let patch =
                json!({"metadata": {"resourceVersion": version, "annotations": {&key: text}}});
            match side::merge(applier, &owner.target, &patch).await {
                Ok(_) => {}
                Err(Failure::Changed | Failure::Gone) => continue,
                Err(Failure::Other(error)) => return Err(error),
            }
        }
        return Ok(known.into_iter().map(Into::into).collect());
    }
    Err(Failure::Changed.into_error(&owner.target))
}

#[test]
fn format_1_is_fixed_and_a_later_one_is_not_read() {
    let resource = kube::core::ApiResource::erase::<k8s_openapi::api::batch::v1::Job>(&());
    let job = Target { resource, namespace: Some("n".into()), name: "migrate".into() };
    assert_eq!(record_key(&job), "becalm.rs/ran-b6bfcaef14b7bee72eafad90b8d93909");
    assert_eq!(Once::<()>::new("app:2", |()| true).digest, "9262301e2ce55868ef0853c6e215c2dc");
    assert_eq!([Some("v1:a,b"), Some("v2:a")].map(digests), [Some(vec!["a", "b"]), None]);
}
