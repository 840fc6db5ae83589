//! Finds scheduling terms whose selector is empty. The server accepts them, and they then match
//! every pod, or no pod or node at all.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{Judge, Sighting};
use crate::{
    FindingKind,
    run::Stage,
    scenario::is_same,
    state::{CRDS, Key, is_the_control_planes, items, members},
};

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

impl Judge<'_> {
    pub(super) fn empty_selectors(&self, stage: &Stage) -> Vec<Sighting> {
        let mut found: BTreeMap<&Key, Vec<String>> = BTreeMap::new();
        for change in stage.changes.iter().filter(|change| change.key.resource != CRDS) {
            let Some(object) = change.after.as_deref().filter(|it| !is_the_control_planes(it))
            else {
                continue;
            };
            let mut finder =
                Finder { absent_counts: !stage.state.is_custom(&change.key), paths: Vec::new() };
            finder.walk("spec", &object["spec"]);
            if !finder.paths.is_empty() && !self.scenario.objects().any(|it| is_same(it, object)) {
                found.insert(&change.key, finder.paths);
            }
        }
        let message = "it has a scheduling term whose selector is empty";
        let sighting = |(key, fields)| Sighting {
            fields,
            ..Sighting::new(FindingKind::EmptySelector, key, message)
        };
        found.into_iter().map(sighting).collect()
    }
}

struct Finder {
    /// The operator of a custom resource often fills in a selector that was left out.
    absent_counts: bool,
    paths: Vec<String>,
}

impl Finder {
    fn walk(&mut self, path: &str, value: &Value) {
        for (name, member) in members(value) {
            let path = format!("{path}.{name}");
            match name.as_str() {
                "podAffinity" | "podAntiAffinity" => {
                    self.pod_terms(&format!("{path}.{REQUIRED}"), &member[REQUIRED], None);
                    self.pod_terms(
                        &format!("{path}.{PREFERRED}"),
                        &member[PREFERRED],
                        Some("podAffinityTerm"),
                    );
                }
                "nodeAffinity" => {
                    let terms = &member[REQUIRED]["nodeSelectorTerms"];
                    self.node_terms(&format!("{path}.{REQUIRED}.nodeSelectorTerms"), terms, None);
                    self.node_terms(
                        &format!("{path}.{PREFERRED}"),
                        &member[PREFERRED],
                        Some("preference"),
                    );
                }
                "topologySpreadConstraints" => self.pod_terms(&path, member, None),
                _ => self.walk(&path, member),
            }
        }
        for (index, item) in items(value).enumerate() {
            self.walk(&format!("{path}[{index}]"), item);
        }
    }

    fn pod_terms(&mut self, path: &str, list: &Value, wrapper: Option<&str>) {
        for (path, term) in terms(path, list, wrapper) {
            let selector = &term["labelSelector"];
            // The server adds the pod's own values of these keys to the selector.
            let has_keys =
                is_filled(&term["matchLabelKeys"]) || is_filled(&term["mismatchLabelKeys"]);
            if !is_filled(selector) && !has_keys && (self.absent_counts || !selector.is_null()) {
                self.paths.push(format!("{path}.labelSelector"));
            }
        }
    }

    fn node_terms(&mut self, path: &str, list: &Value, wrapper: Option<&str>) {
        let empty = terms(path, list, wrapper).filter(|(_, term)| !is_filled(term));
        self.paths.extend(empty.map(|(path, _)| path));
    }
}

/// A preferred term stands inside a `wrapper`, beside its weight.
fn terms<'a>(
    path: &str,
    list: &'a Value,
    wrapper: Option<&str>,
) -> impl Iterator<Item = (String, &'a Value)> {
    items(list).enumerate().map(move |(index, item)| match wrapper {
        Some(wrapper) => (format!("{path}[{index}].{wrapper}"), &item[wrapper]),
        None => (format!("{path}[{index}]"), item),
    })
}

fn is_filled(value: &Value) -> bool {
    value.is_string() || items(value).any(is_filled) || members(value).any(|(_, it)| is_filled(it))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_sort_of_term_is_found_at_any_depth() {
        let app = json!({"matchLabels": {"app": ""}});
        let pod = json!({
            "affinity": {
                "podAntiAffinity": {
                    REQUIRED: [{"labelSelector": app}, {"labelSelector": {"matchLabels": {}}}],
                    PREFERRED: [{"weight": 1, "podAffinityTerm": {"topologyKey": "zone"}}]},
                "nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [{}, {"matchFields": [{"key": "a"}]}]}}},
            "topologySpreadConstraints": [{"labelSelector": {}, "matchLabelKeys": ["app"]}, {"labelSelector": {}}],
        });
        let find = |absent_counts| {
            let mut finder = Finder { absent_counts, paths: Vec::new() };
            finder.walk("spec", &json!({"groups": [pod]}));
            finder.paths.sort();
            finder.paths
        };
        let absent = format!(
            "spec.groups[0].affinity.podAntiAffinity.{PREFERRED}[0].podAffinityTerm.labelSelector"
        );
        let mut expected = vec![
            format!("spec.groups[0].affinity.nodeAffinity.{REQUIRED}.nodeSelectorTerms[0]"),
            absent.clone(),
            format!("spec.groups[0].affinity.podAntiAffinity.{REQUIRED}[1].labelSelector"),
            "spec.groups[0].topologySpreadConstraints[1].labelSelector".into(),
        ];
        assert_eq!(find(true), expected);
        expected.retain(|it| *it != absent);
        assert_eq!(find(false), expected);
    }
}
