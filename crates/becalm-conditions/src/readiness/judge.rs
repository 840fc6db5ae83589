//! Chooses the rules for an object: the caller's, a built-in kind's, a convention's, or the words.

use std::{fmt, sync::Arc};

use serde::Serialize;
use serde_json::Value;

use super::{
    Readiness, State, built_in, conventions, custom,
    json::{self, count, items, number, text_of},
    kinds::{self, Hints},
    progressing, ready, unknown, unseen,
};
use crate::Error;

type KindRule = dyn Fn(&Value) -> Option<Readiness> + Send + Sync;

/// [`readiness`](crate::readiness), with what you know of some kinds, or stricter.
///
/// ```
/// use becalm_conditions::{Judge, Readiness, State};
/// use serde_json::json;
///
/// let judge = Judge::new().strict().statusless("monitoring.coreos.com", "ServiceMonitor");
/// let monitor = json!({"apiVersion": "monitoring.coreos.com/v1", "kind": "ServiceMonitor"});
/// assert!(judge.readiness(&monitor).is_ready());
///
/// let judge = judge.rule("example.com", "Lamp", |lamp| {
///     (lamp["status"]["colour"] == "blue").then(|| Readiness::new(State::Ready, "Blue", "it is blue"))
/// });
/// let lamp = json!({"apiVersion": "example.com/v1", "kind": "Lamp", "status": {"colour": "blue"}});
/// assert!(judge.readiness(&lamp).is_ready());
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct Judge {
    rules: Vec<(String, String, Arc<KindRule>)>,
    /// What CRDs have told, by API version and kind.
    hints: Vec<(String, String, Hints)>,
    is_strict: bool,
    waits_for_terminating_pods: bool,
}

impl Judge {
    /// A judge with only the usual rules.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a rule for a kind; the core group is `""`. It is not asked about an object that is being
    /// deleted, or whose `status.observedGeneration` lags. If it returns `None`, the usual rules decide.
    pub fn rule(
        mut self,
        group: &str,
        kind: &str,
        rule: impl Fn(&Value) -> Option<Readiness> + Send + Sync + 'static,
    ) -> Self {
        self.rules.push((group.into(), kind.into(), Arc::new(rule)));
        self
    }

    /// Says that a kind never has a status, so that its objects are ready once they exist.
    pub fn statusless(self, group: &str, kind: &str) -> Self {
        self.rule(group, kind, |_| Some(ready("Exists", "it exists")))
    }

    /// Learns of a kind from its CustomResourceDefinition, typed or JSON.
    ///
    /// If the schema has no status, or one that only lists those who use the object, there is nothing to
    /// wait for. The printer columns tell where the kind's authors look: a condition that they show has to
    /// be there, and a field that they show as its phase is read as that.
    ///
    /// ```
    /// use becalm_conditions::{Error, Judge};
    /// use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
    ///
    /// fn judge_of(crds: &[CustomResourceDefinition]) -> Result<Judge, Error> {
    ///     crds.iter().try_fold(Judge::new(), Judge::crd)
    /// }
    /// ```
    ///
    /// # Errors
    /// If it lacks its group, its kind or its versions.
    pub fn crd(mut self, crd: &(impl Serialize + ?Sized)) -> Result<Self, Error> {
        let crd = serde_json::to_value(crd).unwrap_or_default();
        let name = crate::text::cut(text_of(&crd["metadata"]["name"]), 400);
        self.hints.extend(kinds::read(&crd).ok_or(Error::InvalidCrd { name })?);
        Ok(self)
    }

    /// Calls a custom resource unknown, not ready, if its status names no `observedGeneration`. Such a
    /// status may be about the spec before the last write.
    pub fn strict(mut self) -> Self {
        self.is_strict = true;
        self
    }

    /// Keeps a Deployment progressing while any of its pods is still terminating, which servers report
    /// from 1.35. That includes a pod that was evicted, or is stuck on a node that has died.
    pub fn wait_for_terminating_pods(mut self) -> Self {
        self.waits_for_terminating_pods = true;
        self
    }

    /// As [`readiness`](crate::readiness), with these rules. Of several for one kind, the latest is asked first.
    pub fn readiness(&self, object: &(impl Serialize + ?Sized)) -> Readiness {
        let Ok(object) = serde_json::to_value(object) else {
            return unknown("Unreadable", "it does not serialise to JSON");
        };
        let kind = text_of(&object["kind"]);
        let name = text_of(&object["metadata"]["name"]);
        self.judge(&object).of(&format!("{kind}/{name}"))
    }

    fn judge(&self, object: &Value) -> Readiness {
        let api_version = text_of(&object["apiVersion"]);
        let kind = text_of(&object["kind"]);
        let group = api_version.split_once('/').map_or("", |(group, _)| group);
        if !object["metadata"]["deletionTimestamp"].is_null() {
            return Readiness::new(State::Terminating, "Terminating", "it is being deleted");
        }
        if api_version.is_empty() || kind.is_empty() {
            return unknown("NoKind", "it has no apiVersion or no kind");
        }
        if json::lags(object, &object["status"])
            && !built_in::reports_without_a_generation(group, kind, object)
        {
            return unseen(object);
        }
        let rules = self.rules.iter().rev().filter(|rule| (&*rule.0, &*rule.1) == (group, kind));
        if let Some(own) = rules.filter_map(|(.., rule)| rule(object)).next() {
            return own;
        }
        let terminating = count(&object["status"]["terminatingReplicas"]);
        match built_in::judge(group, kind, object) {
            Some(answer)
                if answer.is_ready() && self.waits_for_terminating_pods && terminating != 0 =>
            {
                progressing("RemovingPods", format!("{terminating} old pods are still terminating"))
            }
            Some(answer) => answer,
            None => self.custom(api_version, group, object),
        }
    }

    fn custom(&self, api_version: &str, group: &str, object: &Value) -> Readiness {
        let known = self
            .hints
            .iter()
            .rfind(|(version, kind, _)| version == api_version && object["kind"] == **kind);
        let hints = known.map(|(.., hints)| hints.clone()).unwrap_or_default();
        let answer =
            conventions::judge(group, object).unwrap_or_else(|| custom::judge(object, &hints));
        match answer.state() {
            State::Unknown if hints.needs_no_status && !has_conditions(&object["status"]) => {
                ready("Exists", "it exists")
            }
            State::Ready
                if self.is_strict
                    && object["status"].is_object()
                    && !names_a_generation(&object["status"]) =>
            {
                unknown("NoObservedGeneration", "its status does not say which spec it is about")
            }
            _ => answer,
        }
    }
}

/// The status's conditions, with those of the entries of its lists.
fn conditions(status: &Value) -> impl Iterator<Item = &Value> {
    let entries = status.as_object().into_iter().flat_map(|it| it.values()).flat_map(items);
    entries.chain([status]).flat_map(|it| items(&it["conditions"]))
}

fn has_conditions(status: &Value) -> bool {
    conditions(status).next().is_some()
}

fn names_a_generation(status: &Value) -> bool {
    conditions(status).chain([status]).any(|it| number(&it["observedGeneration"]).is_some())
}

impl fmt::Debug for Judge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.rules.iter().map(|(group, kind, _)| (group, kind))).finish()
    }
}
