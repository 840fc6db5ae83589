//! Learns from undisturbed runs what is the same every time, and compares a state with that.

use std::collections::{BTreeMap, BTreeSet};

use super::fields::{self, Fields, Path};
use crate::{
    disturbance::Names,
    state::{Key, State},
};

/// The objects of a state. Those of one resource whose names vary are pooled into one.
pub(super) type Objects = BTreeMap<Key, Fields>;

/// In a pool, this field holds the number of its objects.
const COUNT: &str = "(count)";

/// What several undisturbed runs agree on after one step.
#[derive(Default)]
pub(super) struct Reference(BTreeMap<Key, Pattern>);

#[derive(Default)]
struct Pattern {
    /// Some runs lack the object.
    is_optional: bool,
    /// The fields that every run has. One whose value varies has `None`.
    fields: BTreeMap<Path, Option<String>>,
    /// Below these, even the names of the fields vary.
    loose: BTreeSet<Path>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Difference {
    Missing,
    LeftOver,
    Count {
        found: String,
        expected: String,
    },
    /// For each field, what was found and what was expected.
    Fields(BTreeMap<Path, [Option<String>; 2]>),
}

pub(super) fn objects(state: &State, names: &Names, ignored: &[(String, String)]) -> Objects {
    let mut groups: BTreeMap<Key, Vec<Fields>> = BTreeMap::new();
    for (key, object) in state.objects.iter().filter(|(key, it)| fields::is_compared(key, it)) {
        let ignored =
            || ignored.iter().filter(|(resource, _)| *resource == key.resource).map(|it| &it.1);
        if ignored().all(|field| !field.is_empty()) {
            let mut fields = fields::at_rest(key, object, state);
            fields.retain(|path, _| !ignored().any(|field| is_below(&path.to_string(), field)));
            groups.entry(names.across_runs(key)).or_default().push(fields);
        }
    }
    let entry = |(key, mut group): (Key, Vec<Fields>)| {
        let fields =
            if key.name == Key::ANY { pool(group) } else { group.pop().unwrap_or_default() };
        (key, fields)
    };
    groups.into_iter().map(entry).collect()
}

fn is_below(path: &str, field: &str) -> bool {
    path.strip_prefix(field).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
}

/// Each field of a pool lists the values that its objects have there.
fn pool(group: Vec<Fields>) -> Fields {
    let mut values = BTreeMap::from([(Path(vec![COUNT.into()]), vec![group.len().to_string()])]);
    for (path, value) in group.into_iter().flatten() {
        values.entry(path).or_default().push(value);
    }
    let entry = |(path, mut values): (Path, Vec<String>)| {
        values.sort();
        (path, values.join(" | "))
    };
    values.into_iter().map(entry).collect()
}

impl Reference {
    pub(super) fn learn(samples: &[Objects]) -> Self {
        let keys: BTreeSet<&Key> = samples.iter().flat_map(Objects::keys).collect();
        let entry = |key: &Key| {
            let versions: Vec<&Fields> = samples.iter().filter_map(|it| it.get(key)).collect();
            let is_optional = versions.len() < samples.len();
            let mut pattern = Pattern::learn(&versions);
            if is_optional && versions.len() < 2 {
                // An object that only one run has shown cannot tell which of its fields vary, so
                // none is compared.
                pattern.loose.insert(Path::default());
            }
            (key.clone(), Pattern { is_optional, ..pattern })
        };
        Self(keys.into_iter().map(entry).collect())
    }

    pub(super) fn compare(&self, objects: &Objects) -> BTreeMap<Key, Difference> {
        let keys: BTreeSet<&Key> = self.0.keys().chain(objects.keys()).collect();
        let difference = |key: &Key| match (self.0.get(key), objects.get(key)) {
            (Some(pattern), Some(fields)) => pattern.compare(fields),
            (Some(pattern), None) => (!pattern.is_optional).then_some(Difference::Missing),
            (None, _) => Some(Difference::LeftOver),
        };
        keys.into_iter().filter_map(|key| Some((key.clone(), difference(key)?))).collect()
    }
}

impl Pattern {
    fn learn(versions: &[&Fields]) -> Self {
        let mut pattern = Self::default();
        let paths: BTreeSet<&Path> = versions.iter().flat_map(|it| it.keys()).collect();
        for path in paths {
            let values: BTreeSet<Option<&String>> =
                versions.iter().map(|it| it.get(path)).collect();
            if values.contains(&None) {
                pattern.loose.insert(shared_parent(path, versions));
            } else if path.0 == [COUNT] && values.len() > 1 {
                pattern.loose.insert(Path::default());
            } else {
                let constant = values.first().copied().flatten().filter(|_| values.len() == 1);
                pattern.fields.insert(path.clone(), constant.cloned());
            }
        }
        pattern
    }

    fn compare(&self, fields: &Fields) -> Option<Difference> {
        let paths: BTreeSet<&Path> = self.fields.keys().chain(fields.keys()).collect();
        let mut different = BTreeMap::new();
        for path in
            paths.into_iter().filter(|path| !self.loose.iter().any(|it| path.0.starts_with(&it.0)))
        {
            let (found, expected) = match (fields.get(path), self.fields.get(path)) {
                (Some(_), Some(None)) => continue,
                (found, Some(None)) => (found.cloned(), Some("(a value that varies)".into())),
                (found, expected) => (found.cloned(), expected.cloned().flatten()),
            };
            if found == expected {
                continue;
            }
            if path.0 == [COUNT] {
                return Some(Difference::Count { found: found?, expected: expected? });
            }
            different.insert(path.clone(), [found, expected]);
        }
        (!different.is_empty()).then_some(Difference::Fields(different))
    }
}

/// The deepest part of a path that all versions have. A field that comes and goes does not excuse
/// the whole object, or all of its metadata.
fn shared_parent(path: &Path, versions: &[&Fields]) -> Path {
    let has =
        |fields: &Fields, depth: usize| fields.keys().any(|it| it.0.starts_with(&path.0[..depth]));
    let shallowest = if path.0.first().is_some_and(|step| step == "metadata") { 2 } else { 1 };
    let depth = (0..path.0.len()).rev().find(|depth| versions.iter().all(|it| has(it, *depth)));
    Path(path.0.iter().take(depth.unwrap_or(0).max(shallowest)).cloned().collect())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn maps(maps: &[(&str, Value)]) -> Objects {
        let map = |(name, data): &(&str, Value)| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data});
        let names = Names([Key::new("configmaps", "", "fixed")].into());
        objects(&State::of(maps.iter().map(map)), &names, &[("configmaps".into(), "data.n".into())])
    }

    fn describe(reference: &Reference, objects: &Objects) -> String {
        let describe = |(key, difference): (Key, Difference)| match difference {
            Difference::Fields(fields) => format!("{key}: {}", fields.keys().next().unwrap()),
            difference => format!("{key}: {difference:?}"),
        };
        reference.compare(objects).into_iter().map(describe).collect()
    }

    #[test]
    fn a_value_that_varies_may_be_anything_but_absent() {
        let sample =
            |password: &str| maps(&[("fixed", json!({"name": "a", "password": password}))]);
        let reference = Reference::learn(&[sample("x"), sample("y")]);
        for (data, expected) in [
            (json!({"name": "a", "password": "z", "n": "ignored"}), ""),
            (json!({"name": "a"}), "configmaps fixed: data.password"),
            (json!({"name": "b", "password": "x"}), "configmaps fixed: data.name"),
            (json!({"name": "a", "password": "x", "more": ""}), "configmaps fixed: data.more"),
        ] {
            assert_eq!(describe(&reference, &maps(&[("fixed", data)])), expected);
        }
        assert_eq!(describe(&reference, &maps(&[])), "configmaps fixed: Missing");
    }

    #[test]
    fn keys_that_vary_excuse_their_map() {
        let sample = |key: &str| maps(&[("fixed", json!({key: "1", "same": "1"}))]);
        assert_eq!(describe(&Reference::learn(&[sample("a"), sample("b")]), &sample("c")), "");
    }

    #[test]
    fn objects_with_generated_names_are_counted_and_compared_together() {
        let generated = |names: &[&str], size: &str| {
            maps(&names.iter().map(|name| (*name, json!({"size": size}))).collect::<Vec<_>>())
        };
        let reference = Reference::learn(&[generated(&["a"], "1"), generated(&["b"], "1")]);
        assert_eq!(describe(&reference, &generated(&["c"], "1")), "");
        assert_eq!(describe(&reference, &generated(&["c"], "2")), "configmaps: data.size");
        let doubled = describe(&reference, &generated(&["c", "d"], "1"));
        assert_eq!(doubled, r#"configmaps: Count { found: "2", expected: "1" }"#);
    }
}
