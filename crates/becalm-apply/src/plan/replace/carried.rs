//! Keeps ignored values safe while an object is recreated. `docs/stored-formats.md` has the format.
//!
//! The old object is saved in a Secret before it is deleted. The replacement is created with a mark
//! that says that this Secret exists. Whichever call sees the mark removes the Secret, and then the
//! mark, so a restart at any point neither loses the values nor leaves them behind.

use base64::{Engine, engine::general_purpose::STANDARD};
use k8s_openapi::api::core::v1::Secret;
use kube::core::{ApiResource, Status};
use serde_json::{Value, json};

use crate::{
    Error, Target,
    formats::digest::digest,
    model::refusal,
    plan::{
        Facts, Wish,
        facts::Live,
        steps::{Question, Step},
    },
};

const TYPE: &str = "becalm.rs/carried-v1";
const MARK: &str = "becalm.rs/carried";

pub(crate) fn is_wanted(wish: &Wish) -> bool {
    let options = &wish.options;
    !options.ignored.is_empty()
        && options
            .recreate
            .as_ref()
            .is_some_and(|it| it.keeps_ignored || options.membership.is_some())
}

fn place(wish: &Wish) -> Box<Target> {
    let target = &wish.target;
    Box::new(Target {
        resource: ApiResource::erase::<Secret>(&()),
        namespace: Some(target.namespace().unwrap_or(&wish.home_namespace).into()),
        name: format!("becalm-carried-{}", digest(target.identity())),
    })
}

fn not_carried(wish: &Wish, source: Error) -> Error {
    Error::NotCarried { object: wish.target.to_string(), source: Box::new(source) }
}

fn refused(wish: &Wish, status: &Status) -> Error {
    not_carried(wish, place(wish).refusal_error(status))
}

/// Without managedFields, every ignored value is sent, whoever had set it.
pub(crate) fn snapshot(live: &Live) -> Value {
    let mut old = live.raw.clone();
    old.as_object_mut().map(|members| members.remove("status"));
    if let Some(Value::Object(metadata)) = old.get_mut("metadata") {
        metadata.retain(|name, _| !matches!(name.as_str(), "managedFields" | "resourceVersion"));
    }
    old
}

/// Desired, with the ignored values of the old object, and the mark.
pub(crate) fn replacement(wish: &Wish, old: &Value) -> Result<Value, Error> {
    let mut old = old.clone();
    // The operator that reads it may apply another version than the one that saved it.
    old["apiVersion"] = wish.desired["apiVersion"].clone();
    let mut body = wish.body(Some(&old))?;
    body["metadata"]["annotations"][MARK] = json!("v1");
    Ok(body)
}

pub(crate) fn save(wish: &Wish, facts: &Facts, live: &Live) -> Step<()> {
    // Values that could be written and not read back would be lost.
    if let Err(status) = facts.ask(Question::Get(place(wish)))?
        && !refusal::is_gone(status)
    {
        return Err(refused(wish, status).into());
    }
    let place = place(wish);
    let mut metadata = json!({"name": place.name(), "namespace": place.namespace()});
    if let Some(owner) = wish.options.owner.as_ref().and_then(|owner| owner.reference.as_ref()) {
        metadata["ownerReferences"] = json!([{"apiVersion": owner.api_version, "kind": owner.kind, "name": owner.name, "uid": owner.uid}]);
    }
    let data = json!({"object": STANDARD.encode(snapshot(live).to_string())});
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "type": TYPE, "data": data});
    facts
        .ask(Question::Put(place, secret))?
        .map(drop)
        .map_err(|status| refused(wish, status).into())
}

/// The old object, if one was saved.
pub(crate) fn read(wish: &Wish, facts: &Facts) -> Step<Option<Value>> {
    if !is_wanted(wish) {
        return Ok(None);
    }
    let secret = match facts.ask(Question::Get(place(wish)))? {
        Ok(secret) => secret,
        // Nothing is saved that could not be read.
        Err(status)
            if refusal::is_gone(status) || (status.is_forbidden() && !facts.has_deleted) =>
        {
            return Ok(None);
        }
        Err(status) => return Err(refused(wish, status).into()),
    };
    let bytes = secret["data"]["object"].as_str().and_then(|text| STANDARD.decode(text).ok());
    let old = bytes.and_then(|bytes| serde_json::from_slice::<Value>(&bytes).ok());
    let unreadable =
        || not_carried(wish, place(wish).misuse("it is not in a format that is known here"));
    Ok(Some(old.filter(|old| old.is_object() && secret["type"] == TYPE).ok_or_else(unreadable)?))
}

/// Removes the Secret, if the object has the mark. The apply that follows removes the mark.
pub(crate) fn clean_up(wish: &Wish, facts: &Facts, live: &Live) -> Step<()> {
    if live.raw["metadata"]["annotations"][MARK].is_string()
        && let Err(status) = facts.ask(Question::Remove(place(wish)))?
        && !refusal::is_gone(status)
    {
        return Err(refused(wish, status).into());
    }
    Ok(())
}
