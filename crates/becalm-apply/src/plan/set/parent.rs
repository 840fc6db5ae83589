//! Whether the caller's copy of a parent is current, and how a record is written on it.

use kube::core::{ObjectMeta, Status};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    model::{
        owner::{Owner, Revision},
        refusal,
    },
    plan::{Answers, Question, Request, Step, Write, fail},
};

pub(crate) enum Standing<'a> {
    /// The parent has the same spec, labels and annotations as the caller's copy. This is its
    /// latest version.
    Current(&'a Value),
    /// The operator may not read the parent, so the caller's copy is believed.
    Hidden,
    /// The parent has changed, gone, or been replaced by another of its name.
    Changed,
}

/// The parent as it was read, or as our last record has left it.
pub(in crate::plan) fn latest<'a>(
    answers: &'a Answers,
    parent: &Owner,
) -> Step<Result<&'a Value, &'a Status>> {
    let read = answers.to(Question::Get(Box::new(parent.target.clone())))?;
    Ok(patched(answers, parent).map_or(read, Ok))
}

/// The parent as our last record has left it.
pub(crate) fn patched<'a>(answers: &'a Answers, parent: &Owner) -> Option<&'a Value> {
    records(answers, parent).last().map(|(_, written)| written)
}

/// The answers of a read that has given this version of the parent.
pub(crate) fn as_read(parent: &Owner, version: &Value) -> Answers {
    Answers(vec![(Question::Get(Box::new(parent.target.clone())).into(), Ok(version.clone()))])
}

/// Our patches of the parent that the server has taken, each with its answer.
fn records<'a>(
    answers: &'a Answers,
    parent: &Owner,
) -> impl Iterator<Item = (&'a Value, &'a Value)> {
    answers.0.iter().filter_map(|(request, answer)| match request {
        Request::Write(Write::Patch { object, patch }) if **object == parent.target => {
            Some((patch, answer.as_ref().ok()?))
        }
        _ => None,
    })
}

pub(crate) fn standing<'a>(answers: &'a Answers, parent: &Owner) -> Step<Standing<'a>> {
    match latest(answers, parent)? {
        Ok(fresh) if is_current(answers, parent, fresh)? => Ok(Standing::Current(fresh)),
        Ok(_) => Ok(Standing::Changed),
        Err(status) if refusal::is_gone(status) => Ok(Standing::Changed),
        Err(status) if status.is_forbidden() => Ok(Standing::Hidden),
        Err(status) => fail(parent.target.refusal_error(status).during("read")),
    }
}

fn revision(object: &Value) -> Revision {
    Revision::of(&ObjectMeta::deserialize(&object["metadata"]).unwrap_or_default())
}

fn is_current(answers: &Answers, parent: &Owner, fresh: &Value) -> Step<bool> {
    let copy = &parent.revision;
    let now = revision(fresh);
    // A deletion cannot be taken back, so no later edit changes what is to become of the children.
    if copy.uid != now.uid || parent.is_terminating {
        return Ok(copy.uid == now.uid);
    }
    if fresh["metadata"]["deletionTimestamp"].is_string() || copy.generation != now.generation {
        return Ok(false);
    }
    if copy.is_like(&now) || copy.version == 0 {
        return Ok(copy.is_like(&now));
    }
    // Only the copy's metadata is known here, and a cache may have stripped some of that. The server
    // keeps the whole of an earlier version for some minutes.
    let earlier = Question::GetVersion(Box::new(parent.target.clone()), copy.version);
    match answers.to(earlier)? {
        Ok(list) => {
            let earlier = &list["items"][0];
            Ok(revision(earlier).labels == now.labels && content(earlier) == content(fresh))
        }
        Err(status) if matches!(status.code, 400 | 403 | 410) => Ok(false),
        Err(status) => fail(parent.target.refusal_error(status).during("read")),
    }
}

fn content(object: &Value) -> Vec<(&String, &Value)> {
    let members = object.as_object().into_iter().flatten();
    members
        .filter(|(name, _)| !matches!(name.as_str(), "apiVersion" | "kind" | "metadata" | "status"))
        .collect()
}

/// Sets an annotation of the parent, bound to the version `fresh`. It gives the server's refusal, if any.
pub(in crate::plan) fn annotate<'a>(
    answers: &'a Answers,
    parent: &Owner,
    fresh: &Value,
    (key, text): (&str, String),
) -> Step<Option<&'a Status>> {
    // Admission may drop the annotation, and the same patch would then be sent for ever.
    if records(answers, parent).any(|(patch, _)| patch["metadata"]["annotations"][key] == *text) {
        return Ok(None);
    }
    let version = &fresh["metadata"]["resourceVersion"];
    let patch = json!({"metadata": {"resourceVersion": version, "annotations": {key: text}}});
    Ok(answers.to(Write::Patch { object: Box::new(parent.target.clone()), patch })?.err())
}
