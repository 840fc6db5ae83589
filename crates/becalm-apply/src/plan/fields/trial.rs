//! Tries the result of an apply as a replace, by dry run, with some fields left out.
//!
//! A replace is validated and defaulted as an apply is, but nothing is merged. So it shows whether an
//! object can be had in place, whoever owns which field.

use std::collections::BTreeSet;

use becalm_eq::FieldPath;
use kube::core::Status;
use serde_json::{Value, json};

use super::{
    difference::{self, Difference},
    managers,
};
use crate::{
    kinds,
    model::field_set,
    plan::{
        Call, Question, Request, State, Step, Write, judge, request::Attempt, send, state::Live,
    },
};

/// The most dry runs for one version. Finding one field among a thousand takes about twenty.
const MOST_TRIALS: usize = 48;

pub(in crate::plan) struct Trial<'t> {
    pub(super) call: &'t Call,
    pub(super) state: &'t State,
    pub(super) live: &'t Live,
    pub(super) body: &'t Value,
    /// The object as the apply should leave it.
    pub(in crate::plan) predicted: Value,
}

/// The live object with the changes that becalm-eq expects.
pub(in crate::plan) fn patched(live: &Live) -> Value {
    let mut object = live.raw.clone();
    if let Ok(patch) = serde_json::from_value::<json_patch::Patch>(live.diff.to_json_patch()) {
        // A patch that does not fit leaves the object as it is.
        let _ = json_patch::patch(&mut object, &patch);
    }
    object
}

impl<'t> Trial<'t> {
    pub(in crate::plan) fn new(
        call: &'t Call,
        state: &'t State,
        live: &'t Live,
        attempt: &'t Attempt,
    ) -> Self {
        let body = &attempt.body;
        let mut predicted = patched(live);
        let mut as_sent = [attempt.pinned.clone(), call.unfilled(&live.raw)].concat();
        let account =
            call.unmoved_account(|| live.raw.clone()).into_iter().flat_map(|(paths, _)| paths);
        as_sent.extend(account.filter(|path| path.get(body).is_some()));
        // A custom resource is stored as it is sent, also where becalm-eq has no schema to go by.
        if !kinds::is_built_in(&call.target) {
            let differences = difference::find(call, live, &predicted, body).into_iter();
            let is_decided =
                |it: &Difference<'_>| it.second.is_some() || (it.is_ours && !it.is_anothers);
            as_sent.extend(differences.filter(is_decided).map(|it| it.path));
        }
        for path in as_sent {
            path.set(&mut predicted, path.get(body).cloned());
        }
        Self { call, state, live, body, predicted }
    }

    /// What the server would store of the predicted object without these paths.
    pub(in crate::plan) fn without(
        &self,
        paths: &[FieldPath],
    ) -> Step<Result<&'t Value, &'t Status>> {
        self.dry_run(self.predicted.clone(), paths)
    }

    /// What the server would store of the live object without these paths.
    pub(super) fn unchanged_without(
        &self,
        paths: &[FieldPath],
    ) -> Step<Result<&'t Value, &'t Status>> {
        self.dry_run(self.live.raw.clone(), paths)
    }

    /// Whether the server would accept the predicted object without these paths, if that can be
    /// told.
    pub(super) fn passes_without(&self, paths: &[FieldPath]) -> Step<Option<bool>> {
        let is_trial = |(request, _): &&(Request, _)| {
            matches!(request, Request::Ask(Question::DryRunReplace(_)))
        };
        match self.without(paths) {
            Err(_) if self.state.answers.0.iter().filter(is_trial).count() >= MOST_TRIALS => {
                Ok(None)
            }
            answer => {
                Ok(answer?
                    .map_or_else(|status| status.is_invalid().then_some(false), |_| Some(true)))
            }
        }
    }

    fn dry_run(
        &self,
        mut object: Value,
        without: &[FieldPath],
    ) -> Step<Result<&'t Value, &'t Status>> {
        for path in without {
            path.set(&mut object, None);
        }
        self.state.answer(Question::DryRunReplace(operations(&self.live.raw, &object).into()))
    }

    /// Replaces the object by the predicted one without these paths, if a dry run shows that this
    /// changes something. A call that has already changed the object does not, which rules out a
    /// loop.
    pub(super) fn replace(self, without: &[FieldPath]) -> Step<()> {
        let changes = |result: &Value| !judge::has_same_content(self.call, result, &self.live.raw);
        if self.state.journal.changes.is_empty() && self.without(without)?.is_ok_and(changes) {
            return send(self.into_replace(without));
        }
        Ok(())
    }

    /// The replace gives up the fields that the body no longer has, so the next apply removes nothing.
    fn into_replace(mut self, without: &[FieldPath]) -> Write {
        for path in without {
            path.set(&mut self.predicted, None);
        }
        let mut edit = managers::edit(self.call, self.live);
        let owned = field_set::applied_paths(self.live.metadata(), self.call.manager());
        managers::release_what_body_lacks(&mut edit, &owned, self.live, self.body);
        self.predicted["metadata"]["managedFields"] = edit.into_entries();
        let version = &self.live.raw["metadata"]["resourceVersion"];
        let mut operations = operations(&self.live.raw, &self.predicted);
        operations
            .push(json!({"op": "add", "path": "/metadata/resourceVersion", "value": version}));
        Write::Replace(operations.into())
    }
}

/// JSON patch operations that replace each member that differs whole, so that they still fit if a
/// controller writes the status meanwhile.
fn operations(old: &Value, new: &Value) -> Vec<Value> {
    let mut operations = Vec::new();
    for (prefix, old, new) in [("", old, new), ("/metadata", &old["metadata"], &new["metadata"])] {
        let names = [old, new].into_iter().filter_map(Value::as_object).flat_map(|it| it.keys());
        for name in names.collect::<BTreeSet<&String>>() {
            let path = format!("{prefix}/{}", json_patch::jsonptr::Token::new(name).encoded());
            match new.get(name) {
                value if name == "metadata" || value == old.get(name) => {}
                Some(value) => operations.push(json!({"op": "add", "path": path, "value": value})),
                None => operations.push(json!({"op": "remove", "path": path})),
            }
        }
    }
    operations
}
