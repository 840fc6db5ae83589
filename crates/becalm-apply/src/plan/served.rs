//! Finds out from discovery whether a kind is served, and under which name.

use kube::core::{ApiResource, GroupVersion};
use serde_json::Value;

use super::{Answers, Question, Step, fail};
use crate::model::{Target, object::items, target::Served};

fn discover<'a>(answers: &'a Answers, url: String, about: &Target) -> Step<&'a Value> {
    match answers.to(Question::Discover(url))? {
        Ok(found) => Ok(found),
        Err(status) if status.code == 404 => Ok(&Value::Null),
        Err(status) => fail(about.refusal_error(status).during("discover")),
    }
}

fn under(answers: &Answers, api_version: &str, kind: &Target) -> Step<Option<Served>> {
    let root = if api_version.contains('/') { "apis" } else { "api" };
    let found = discover(answers, format!("/{root}/{api_version}"), kind)?;
    let mut resources = items(&found["resources"]).filter(|it| it["kind"] == kind.kind());
    Ok(resources.find_map(|it| {
        let plural = it["name"].as_str().filter(|name| !name.contains('/'))?;
        let kind = api_version.parse::<GroupVersion>().ok()?.with_kind(kind.kind());
        let resource = ApiResource::from_gvk_with_plural(&kind, plural);
        Some(Served { resource, is_namespaced: it["namespaced"] == true })
    }))
}

/// The target's kind, in the version that the target names.
pub(crate) fn in_its_version(answers: &Answers, kind: &Target) -> Step<Option<Served>> {
    under(answers, &kind.resource.api_version, kind)
}

/// The target's kind, in the target's version if that is served, and otherwise in the best that is.
pub(crate) fn in_any_version(answers: &Answers, kind: &Target) -> Step<Option<Served>> {
    if kind.group().is_empty() {
        return under(answers, "v1", kind);
    }
    let group = discover(answers, format!("/apis/{}", kind.group()), kind)?;
    let mut versions: Vec<&str> =
        items(&group["versions"]).filter_map(|it| it["groupVersion"].as_str()).collect();
    versions.sort_by_key(|version| *version != kind.resource.api_version);
    for version in versions {
        if let Some(served) = under(answers, version, kind)? {
            return Ok(Some(served));
        }
    }
    Ok(None)
}
