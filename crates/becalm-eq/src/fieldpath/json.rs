//! Follows a path through plain JSON, and through the field sets of managedFields.

use serde_json::{Map, Value};

use super::{FieldPath, Segment, text::spelling};

impl FieldPath {
    /// The value at this path. Of several items that fit it takes the first, and `[*]` finds nothing.
    pub fn get<'v>(&self, object: &'v Value) -> Option<&'v Value> {
        self.segments().into_iter().try_fold(object, below)
    }

    /// Puts a value at this path, or removes what is there. Missing maps on the way are made. It
    /// returns false, if the way leads through a missing list item or a value of another type.
    pub fn set(&self, object: &mut Value, value: Option<Value>) -> bool {
        let segments = self.segments();
        let Some((last, way)) = segments.split_last() else { return false };
        if value.is_none() && self.get(object).is_none() {
            return true;
        }
        let Some(parent) = way.iter().try_fold(object, |at, segment| make(at, segment)) else {
            return false;
        };
        match (value, last, parent) {
            (Some(value), Segment::Where(_), parent) if position(parent, last).is_none() => {
                if parent.is_null() {
                    *parent = Value::Array(Vec::new());
                }
                parent.as_array_mut().map(|items| items.push(value)).is_some()
            }
            (Some(value), _, parent) => make(parent, last).map(|place| *place = value).is_some(),
            (None, Segment::Field(name), Value::Object(members)) => members.remove(name).is_some(),
            (None, _, parent) => {
                let found = position(parent, last).zip(parent.as_array_mut());
                found.map(|(index, items)| items.remove(index)).is_some()
            }
        }
    }

    /// The keys under which managedFields would list this path of `object`, outermost first.
    ///
    /// ```
    /// use becalm_eq::FieldPath;
    /// use serde_json::json;
    ///
    /// let (path, service) = (FieldPath::parse("ports[port=80]")?, json!({"ports": [{"port": 80}]}));
    /// assert_eq!(path.fields_v1_keys(&service).unwrap(), ["f:ports", r#"k:{"port":80}"#]);
    /// assert_eq!(FieldPath::all_in_fields_v1(&json!({"f:ports": {r#"k:{"port":80}"#: {}}})), [path]);
    /// # Ok::<(), becalm_eq::Error>(())
    /// ```
    pub fn fields_v1_keys(&self, object: &Value) -> Option<Vec<String>> {
        let mut at = object;
        let key = |segment: &Segment| {
            at = below(at, segment)?;
            Some(match segment {
                Segment::Field(name) => format!("f:{name}"),
                Segment::Where(tests) if tests.iter().any(|(name, _)| name.is_empty()) => {
                    format!("v:{at}")
                }
                Segment::Where(tests) => {
                    let mut key: Map<String, Value> =
                        tests.iter().map(|(name, _)| (name.clone(), at[name].clone())).collect();
                    key.sort_keys();
                    format!("k:{}", Value::from(key))
                }
                Segment::Index(index) => format!("i:{index}"),
                Segment::Every => return None,
            })
        };
        self.segments().into_iter().map(key).collect()
    }

    /// The paths that the `fieldsV1` of a managedFields entry holds.
    pub fn all_in_fields_v1(fields: &Value) -> Vec<Self> {
        let mut paths = Vec::new();
        let mut waiting = vec![(Self::default(), fields)];
        while let Some((path, set)) = waiting.pop() {
            let Some(set) = set.as_object() else { continue };
            let inside =
                set.iter().filter_map(|(key, set)| Some((path.then(segment_of(key)?, 0), set)));
            waiting.extend(inside);
            if path.parent().is_some() && (set.is_empty() || set.contains_key(".")) {
                paths.push(path);
            }
        }
        paths
    }
}

fn segment_of(key: &str) -> Option<Segment> {
    let test = |(name, value): (String, Value)| (name, spelling(&value));
    Some(match key.split_at_checked(2)? {
        ("f:", name) => Segment::Field(name.into()),
        ("k:", key) => {
            let key: Map<String, Value> = serde_json::from_str(key).ok()?;
            Segment::Where(key.into_iter().map(test).collect())
        }
        ("v:", value) => {
            Segment::Where(vec![test((String::new(), serde_json::from_str(value).ok()?))])
        }
        ("i:", index) => Segment::Index(index.parse().ok()?),
        _ => return None,
    })
}

fn below<'v>(value: &'v Value, segment: &Segment) -> Option<&'v Value> {
    match segment {
        Segment::Field(name) => value.get(name),
        _ => value.get(position(value, segment)?),
    }
}

fn make<'v>(value: &'v mut Value, segment: &Segment) -> Option<&'v mut Value> {
    match segment {
        Segment::Field(name) if value.is_null() || value.is_object() => Some(&mut value[name]),
        _ => position(value, segment).and_then(|index| value.get_mut(index)),
    }
}

/// An item may leave out a key field that has a default, as a port does its protocol.
fn position(list: &Value, segment: &Segment) -> Option<usize> {
    let items = list.as_array()?;
    let tests = match segment {
        Segment::Index(index) => return Some(*index).filter(|index| *index < items.len()),
        Segment::Where(tests) => tests,
        Segment::Field(_) | Segment::Every => return None,
    };
    // How many key fields an item has, if they all fit.
    let fit = |item: &Value| {
        tests.iter().try_fold(0, |count, (name, text)| {
            match if name.is_empty() { Some(item) } else { item.get(name) } {
                Some(value) => (spelling(value) == *text).then_some(count + 1),
                None => Some(count),
            }
        })
    };
    let exact = items.iter().position(|item| fit(item) == Some(tests.len()));
    exact.or_else(|| items.iter().position(|item| fit(item) > Some(0)))
}
