//! Random edits of an object, guided by the server's OpenAPI. Each is a JSON patch of one operation.

use becalm_tests::Cluster;
use fastrand::Rng;
use serde_json::{Value, json};

const QUANTITIES: [&str; 10] =
    ["0.5", "1500m", "1.5Gi", "2048Ki", "1e3", "0.0001", "+2", "1000M", "1.500", "0.1Mi"];

pub(crate) struct Mutator {
    root: Value,
    named: Value,
}

struct Place<'v> {
    pointer: String,
    value: &'v Value,
    schema: &'v Value,
}

impl Mutator {
    pub(crate) async fn new(cluster: &Cluster, object: &Value, crd: Option<&Value>) -> Self {
        if let Some(crd) = crd {
            return Self {
                root: crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"].clone(),
                named: Value::Null,
            };
        }
        let version = object["apiVersion"].as_str().unwrap();
        let prefix = if version.contains('/') { "apis" } else { "api" };
        let named = cluster.get_path(&format!("/openapi/v3/{prefix}/{version}")).await.unwrap()
            ["components"]["schemas"]
            .take();
        let is_root = |schema: &&Value| {
            schema["x-kubernetes-group-version-kind"][0]["kind"] == object["kind"]
        };
        Self { root: named.as_object().unwrap().values().find(is_root).unwrap().clone(), named }
    }

    /// An edit of `object`. It may copy from `live`.
    pub(crate) fn edit(&self, rng: &mut Rng, object: &Value, live: &Value) -> Option<Value> {
        let places = self.places(object);
        let place = rng.choice(&places)?;
        let operation = |op: &str, path: &str, value: Value| {
            Some(json!([{"op": op, "path": path, "value": value}]))
        };
        let at = &place.pointer;
        match (rng.u8(..7), place.value) {
            (0, _) => Some(json!([{"op": "remove", "path": at}])),
            (1, _) => operation(
                "replace",
                at,
                if rng.u8(..4) == 0 { Value::Null } else { zero(place.schema) },
            ),
            (2, _) => {
                let unspelled: Vec<_> = self
                    .places(live)
                    .into_iter()
                    .filter(|place| object.pointer(&place.pointer).is_none())
                    .collect();
                rng.choice(unspelled)
                    .and_then(|place| operation("add", &place.pointer, place.value.clone()))
            }
            (3, Value::Array(items)) => {
                let mut items = items.clone();
                rng.shuffle(&mut items);
                operation("replace", at, items.into())
            }
            (_, Value::Array(items)) => {
                let mut item = rng.choice(items)?.clone();
                for key in ["/name", "/port", "/containerPort", "/mountPath", "/number", ""] {
                    if let Some(value) = item.pointer_mut(key) {
                        *value = self.other(rng, value, &Value::Null);
                    }
                }
                operation("add", &format!("{at}/{}", rng.usize(..=items.len())), item)
            }
            (_, Value::Object(_)) => {
                let entry = ("extra".to_owned(), place.schema["additionalProperties"].clone());
                let fields = place.schema["properties"]
                    .as_object()
                    .into_iter()
                    .flatten()
                    .collect::<Vec<_>>();
                let (name, schema) = rng.choice(fields).unwrap_or((&entry.0, &entry.1));
                let value =
                    if rng.bool() { zero(self.resolve(schema)) } else { self.sample(rng, schema) };
                operation("add", &format!("{at}/{name}"), value)
            }
            (_, value) => operation("replace", at, self.other(rng, value, place.schema)),
        }
    }

    fn resolve<'v>(&'v self, schema: &'v Value) -> &'v Value {
        let reference = schema["$ref"].as_str().or(schema["allOf"][0]["$ref"].as_str());
        reference.and_then(|name| name.rsplit('/').next()).map_or(schema, |name| &self.named[name])
    }

    /// Every place but the object's identity and status.
    fn places<'v>(&'v self, object: &'v Value) -> Vec<Place<'v>> {
        let mut open = vec![Place { pointer: String::new(), value: object, schema: &self.root }];
        let mut places = Vec::new();
        while let Some(place) = open.pop() {
            let Place { pointer, value, schema } = &place;
            for (index, value) in value.as_array().into_iter().flatten().enumerate() {
                open.push(Place {
                    pointer: format!("{pointer}/{index}"),
                    value,
                    schema: self.resolve(&schema["items"]),
                });
            }
            for (key, value) in value.as_object().into_iter().flatten() {
                let is_open = match pointer.as_str() {
                    "" => !["apiVersion", "kind", "status"].contains(&key.as_str()),
                    "/metadata" => ["labels", "annotations", "finalizers"].contains(&key.as_str()),
                    _ => true,
                };
                let schema = self.resolve(
                    schema["properties"].get(key).unwrap_or(&schema["additionalProperties"]),
                );
                open.extend(is_open.then(|| Place {
                    pointer: format!("{pointer}/{}", key.replace('/', "~1")),
                    value,
                    schema,
                }));
            }
            places.extend((!["", "/metadata"].contains(&pointer.as_str())).then_some(place));
        }
        places
    }

    fn other(&self, rng: &mut Rng, value: &Value, schema: &Value) -> Value {
        match value {
            _ if schema["enum"].is_array() || is_quantity(schema) => self.sample(rng, schema),
            Value::Bool(value) => json!(!value),
            Value::Number(value) => json!(value.as_i64().unwrap_or(0) + 1),
            Value::String(value) => json!(format!("{value}x")),
            _ => value.clone(),
        }
    }

    fn sample(&self, rng: &mut Rng, schema: &Value) -> Value {
        let schema = self.resolve(schema);
        match schema["type"].as_str() {
            _ if is_quantity(schema) => json!(rng.choice(QUANTITIES)),
            _ if schema["enum"].is_array() => json!(rng.choice(schema["enum"].as_array().unwrap())),
            Some("boolean") => json!(true),
            Some("integer" | "number") => json!(rng.u8(1..40)),
            Some("array") => json!([self.sample(rng, &schema["items"])]),
            Some("object") => {
                let required =
                    schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
                required.map(|name| (name, self.sample(rng, &schema["properties"][name]))).collect()
            }
            _ => json!("sample"),
        }
    }
}

fn is_quantity(schema: &Value) -> bool {
    schema["oneOf"][1]["type"] == "number"
}

fn zero(schema: &Value) -> Value {
    match schema["type"].as_str() {
        Some("string") => json!(""),
        Some("boolean") => json!(false),
        Some("array") => json!([]),
        Some("object") => json!({}),
        _ => json!(0),
    }
}
