//! Finds what one write has changed, and who did it.
//!
//! Both versions come from the server, so there is nothing to default or to respell. Unlike becalm-eq,
//! this looks at the status and at the order of lists, since many loops are there.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use becalm_eq::FieldPath;
use serde_json::{Map, Value};

use crate::{
    nature::Nature,
    owners::{Owners, Writer},
};

const MOST_CHANGES: usize = 64;
/// A list or a map whose path is longer is taken as one value.
const LONGEST_PATH: usize = 512;
/// Every write changes these, or may.
const BOOKKEEPING: [&str; 7] = [
    "apiVersion",
    "kind",
    "metadata.creationTimestamp",
    "metadata.generation",
    "metadata.managedFields",
    "metadata.resourceVersion",
    "metadata.uid",
];

pub(crate) struct Change<'v> {
    pub(crate) path: String,
    pub(crate) before: Option<&'v Value>,
    pub(crate) after: Option<&'v Value>,
    pub(crate) nature: Nature,
    pub(crate) writer: Writer,
}

/// The paths at which two stored versions of an object differ, apart from the server's bookkeeping. It
/// gives the first 64.
///
/// ```
/// use serde_json::json;
///
/// let pod = |image: &str| json!({"spec": {"containers": [{"name": "app", "image": image}]}});
/// let changed = becalm_fights::changed_fields(&pod("app:1"), &pod("app:2"));
/// assert_eq!(changed, ["spec.containers[name=app].image"]);
/// ```
pub fn changed_fields(before: &Value, after: &Value) -> Vec<String> {
    changes(before, after).into_iter().map(|change| change.path).collect()
}

pub(crate) fn changes<'v>(before: &'v Value, after: &'v Value) -> Vec<Change<'v>> {
    let side = |object: &'v Value| Side { value: Some(object), owners: Owners::of(object) };
    let root = Place { path: String::new(), name: "", old: side(before), new: side(after) };
    let mut changes = Vec::new();
    root.compare(&mut changes);
    changes
}

struct Side<'v> {
    value: Option<&'v Value>,
    owners: Owners<'v>,
}

/// One place in both versions.
struct Place<'v> {
    path: String,
    /// The name of the last member on the path.
    name: &'v str,
    old: Side<'v>,
    new: Side<'v>,
}

/// A list item's step as a path spells it, and as managedFields do.
type Step = (String, String);

impl<'v> Side<'v> {
    fn members(&self) -> impl Iterator<Item = &'v String> {
        self.value.and_then(Value::as_object).into_iter().flat_map(Map::keys)
    }

    fn items(&self) -> &'v [Value] {
        self.value.and_then(Value::as_array).map_or(&[], Vec::as_slice)
    }
}

impl<'v> Place<'v> {
    fn below(&self, (step, key): &Step, [old, new]: [Option<&'v Value>; 2]) -> Self {
        Self {
            path: format!("{}{step}", self.path),
            name: self.name,
            old: Side { value: old, owners: self.old.owners.below(key) },
            new: Side { value: new, owners: self.new.owners.below(key) },
        }
    }

    fn compare(self, changes: &mut Vec<Change<'v>>) {
        if BOOKKEEPING.contains(&&*self.path) || changes.len() >= MOST_CHANGES {
            return;
        }
        let are_both = |test: fn(&Value) -> bool| {
            self.path.len() < LONGEST_PATH
                && self.old.value.iter().chain(&self.new.value).all(|it| test(it))
        };
        let known = changes.len();
        if are_both(Value::is_object) {
            self.compare_members(changes);
        } else if are_both(Value::is_array) {
            self.compare_items(changes);
        } else {
            return changes.push(self.change(None));
        }
        // An empty map or list has come or gone.
        if changes.len() == known && self.old.value.and(self.new.value).is_none() {
            changes.push(self.change(None));
        }
    }

    fn compare_members(&self, changes: &mut Vec<Change<'v>>) {
        for name in self.old.members().chain(self.new.members()).collect::<BTreeSet<_>>() {
            let values = [self.old.value, self.new.value].map(|it| it?.get(name));
            if values[0] != values[1] {
                let step = FieldPath::default().field(name).to_string();
                let dot = if self.path.is_empty() || step.starts_with('[') { "" } else { "." };
                let place = self.below(&(format!("{dot}{step}"), format!("f:{name}")), values);
                Self { name, ..place }.compare(changes);
            }
        }
    }

    fn compare_items(&self, changes: &mut Vec<Change<'v>>) {
        let old = self.old.items();
        let new = self.new.items();
        let sorted = |items: &[Value]| {
            let mut texts: Vec<String> = items.iter().map(Value::to_string).collect();
            texts.sort_unstable();
            texts
        };
        if old.len() == new.len() && !old.is_empty() && sorted(old) == sorted(new) {
            // The order of a keyed list has no owner.
            let writer = match self.new.owners.steps("").next() {
                Some(_) => Writer::Unknown,
                None => self.new.owners.setter(),
            };
            return changes.push(Change { writer, ..self.change(Some(Nature::Order)) });
        }
        let pairs = self.pairs_by_key().or_else(|| {
            let pair = |(index, (old, new))| {
                ((format!("[{index}]"), String::new()), [Some(old), Some(new)])
            };
            (old.len() == new.len()).then(|| old.iter().zip(new).enumerate().map(pair).collect())
        });
        let Some(pairs) = pairs else { return changes.push(self.change(None)) };
        for (step, values) in pairs.iter().filter(|(_, [old, new])| old != new) {
            let place = self.below(step, *values);
            if values[0].and(values[1]).is_some() {
                place.compare(changes);
            } else if changes.len() < MOST_CHANGES {
                changes.push(place.change(None));
            }
        }
    }

    /// Pairs the items by the keys that managedFields use. For an atomic list it tries the usual ones.
    fn pairs_by_key(&self) -> Option<BTreeMap<Step, [Option<&'v Value>; 2]>> {
        let steps = |prefix| self.old.owners.steps(prefix).chain(self.new.owners.steps(prefix));
        if steps("v:").next().is_some() {
            return self.pairs_by(|item| Some((format!("[={}]", bare(item)), format!("v:{item}"))));
        }
        let listed: Option<HashMap<String, Value>> =
            steps("k:").next().and_then(|key| serde_json::from_str(key).ok());
        let listed: Option<Vec<&str>> =
            listed.as_ref().map(|it| it.keys().map(|it| &**it).collect());
        let mut choices = listed.into_iter().chain([vec!["name"], vec!["type"]]);
        choices.find_map(|names| self.pairs_by(|item| keyed_step(item, &names)))
    }

    /// Pairs the items by a key. It is `None` if an item lacks the key, or shares it with another.
    fn pairs_by(
        &self,
        step_of: impl Fn(&Value) -> Option<Step>,
    ) -> Option<BTreeMap<Step, [Option<&'v Value>; 2]>> {
        let mut pairs = BTreeMap::<Step, [Option<&Value>; 2]>::new();
        for (index, side) in [&self.old, &self.new].into_iter().enumerate() {
            for item in side.items() {
                if pairs.entry(step_of(item)?).or_default()[index].replace(item).is_some() {
                    return None;
                }
            }
        }
        Some(pairs)
    }

    fn change(&self, nature: Option<Nature>) -> Change<'v> {
        let before = self.old.value;
        let after = self.new.value;
        // Whoever removes a part of an atomic value comes to own the rest.
        let has_rest = self.old.owners.is_inside_atomic && self.new.owners.is_inside_atomic;
        let is_traced = after.is_some() || has_rest;
        Change {
            path: crate::text::shortened(&self.path, LONGEST_PATH),
            before,
            after,
            nature: nature.unwrap_or_else(|| Nature::of(self.name, before, after)),
            writer: if is_traced { self.new.owners.setter() } else { Writer::Unknown },
        }
    }
}

fn keyed_step(item: &Value, names: &[&str]) -> Option<Step> {
    let key: BTreeMap<&str, &Value> =
        names.iter().map(|name| Some((*name, item.get(name)?))).collect::<Option<_>>()?;
    let parts: Vec<String> = key.iter().map(|(name, it)| format!("{name}={}", bare(it))).collect();
    Some((format!("[{}]", parts.join(",")), format!("k:{}", serde_json::to_string(&key).ok()?)))
}

/// A key's value, without quotes where a path needs none.
fn bare(value: &Value) -> String {
    let is_plain = |it: char| it.is_ascii_alphanumeric() || "-_./".contains(it);
    let plain = value.as_str().filter(|text| !text.is_empty() && text.chars().all(is_plain));
    plain.map_or_else(|| value.to_string(), String::from)
}
