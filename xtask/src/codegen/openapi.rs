//! Reads the shape of every kind that can be applied.
//!
//! A type is unfolded anew at each place where it occurs, because its defaults depend on the place:
//! a Job's spec has defaults that the same spec lacks in a CronJob.

use anyhow::{Context, Result, bail};
use becalm_tests::Cluster;
use serde_json::{Map, Value, json};

pub(super) struct Kind {
    pub(super) api_version: String,
    pub(super) name: String,
    pub(super) shape: Shape,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Leaf {
    String,
    Integer,
    Number,
    Boolean,
    Bytes,
    IntOrString,
    Quantity,
    MilliQuantity,
    Time,
    MicroTime,
    Opaque,
    Free,
}

pub(super) enum Shape {
    Leaf(Leaf),
    List {
        item: Box<Shape>,
        merge: Merge,
    },
    Map {
        value: Box<Shape>,
        atomic: bool,
    },
    Struct {
        name: String,
        fields: Vec<Field>,
        atomic: bool,
    },
    /// A struct inside itself. A loose one may also be any other JSON value.
    Recursion {
        name: String,
        loose: bool,
    },
}

pub(super) enum Merge {
    Atomic,
    Set,
    /// The key fields, each with its default.
    Keyed(Vec<(String, Option<Value>)>),
}

pub(super) struct Field {
    pub(super) name: String,
    pub(super) shape: Shape,
    /// Whether its zero value means the same as leaving it out. Set by probing.
    pub(super) drops_zero: bool,
    /// What appears when it is left out. Set by probing.
    pub(super) fill: Option<Value>,
}

impl Shape {
    /// The zero value, for the shapes where Go may or may not keep it.
    pub(super) fn zero(&self) -> Option<Value> {
        match self {
            Self::Leaf(Leaf::String | Leaf::Bytes) => Some(json!("")),
            Self::Leaf(Leaf::Integer | Leaf::Number) => Some(json!(0)),
            Self::Leaf(Leaf::Boolean) => Some(json!(false)),
            _ => None,
        }
    }
}

pub(super) async fn kinds(cluster: &Cluster) -> Result<Vec<Kind>> {
    let index = cluster.get_path("/openapi/v3").await?;
    let mut kinds = Vec::new();
    for prefix in index["paths"].as_object().context("no OpenAPI index")?.keys() {
        let Some((_, api_version)) = prefix.split_once('/') else { continue };
        let (group, version) = api_version.rsplit_once('/').unwrap_or(("", api_version));
        if version.strip_prefix('v').is_none_or(|number| number.parse::<u32>().is_err()) {
            continue;
        }
        let document = cluster.get_path(&format!("/openapi/v3/{prefix}")).await?;
        let schemas = document["components"]["schemas"].as_object().context("no schemas")?;
        for resource in elements(&cluster.get_path(&format!("/{prefix}")).await?["resources"]) {
            if text(&resource["name"]).contains('/')
                || !elements(&resource["verbs"]).contains(&json!("patch"))
            {
                continue;
            }
            let kind = json!({"group": group, "version": version, "kind": resource["kind"]});
            let (name, _) = schemas
                .iter()
                .find(|(_, schema)| {
                    elements(&schema["x-kubernetes-group-version-kind"]).contains(&kind)
                })
                .with_context(|| format!("no schema for {kind}"))?;
            let shape = Unfolder { schemas, open: Vec::new() }.named(name, &Value::Null)?;
            kinds.push(Kind {
                api_version: api_version.into(),
                name: text(&resource["kind"]).into(),
                shape,
            });
        }
    }
    kinds.sort_by(|a, b| (&a.api_version, &a.name).cmp(&(&b.api_version, &b.name)));
    Ok(kinds)
}

fn elements(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn reference(schema: &Value) -> Option<&str> {
    schema["$ref"].as_str().or(schema["allOf"][0]["$ref"].as_str())?.rsplit('/').next()
}

struct Unfolder<'s> {
    schemas: &'s Map<String, Value>,
    open: Vec<String>,
}

impl Unfolder<'_> {
    fn shape(&mut self, schema: &Value) -> Result<Shape> {
        if let Some(name) = reference(schema) {
            return self.named(name, schema);
        }
        Ok(match text(&schema["type"]) {
            "string" if schema["format"] == "byte" => Shape::Leaf(Leaf::Bytes),
            "string" => Shape::Leaf(Leaf::String),
            "integer" => Shape::Leaf(Leaf::Integer),
            "number" => Shape::Leaf(Leaf::Number),
            "boolean" => Shape::Leaf(Leaf::Boolean),
            "array" => Shape::List {
                item: self.shape(&schema["items"])?.into(),
                merge: self.merge(schema),
            },
            "object" => Shape::Map {
                value: self.shape(&schema["additionalProperties"])?.into(),
                atomic: schema["x-kubernetes-map-type"] == "atomic",
            },
            _ => bail!("no rule for the schema {schema}"),
        })
    }

    fn merge(&self, list: &Value) -> Merge {
        match text(&list["x-kubernetes-list-type"]) {
            "set" => Merge::Set,
            "map" => {
                let item =
                    reference(&list["items"]).map_or(&list["items"], |name| &self.schemas[name]);
                let mut keys: Vec<&str> =
                    elements(&list["x-kubernetes-list-map-keys"]).iter().map(text).collect();
                keys.sort_unstable();
                let with_default =
                    |key: &str| (key.into(), item["properties"][key].get("default").cloned());
                Merge::Keyed(keys.into_iter().map(with_default).collect())
            }
            _ => Merge::Atomic,
        }
    }

    /// `site` is the schema that refers to `name`; it may override the map type.
    fn named(&mut self, name: &str, site: &Value) -> Result<Shape> {
        let leaf = |leaf| Ok(Shape::Leaf(leaf));
        let (package, short) = name.rsplit_once('.').context("an unqualified schema name")?;
        match short {
            "Quantity" => return leaf(Leaf::Quantity),
            "IntOrString" => return leaf(Leaf::IntOrString),
            "Time" => return leaf(Leaf::Time),
            "MicroTime" => return leaf(Leaf::MicroTime),
            "RawExtension" | "JSON" => return leaf(Leaf::Opaque),
            "FieldsV1" => return leaf(Leaf::Free),
            _ if short.starts_with("JSONSchemaPropsOr") => {
                return Ok(Shape::Recursion {
                    name: format!("{package}.JSONSchemaProps"),
                    loose: true,
                });
            }
            _ if self.open.iter().any(|open| open == name) => {
                return Ok(Shape::Recursion { name: name.into(), loose: false });
            }
            _ => {}
        }
        let schema = &self.schemas[name];
        let is_root = self.open.is_empty();
        self.open.push(name.into());
        let mut fields = Vec::new();
        for (field, property) in schema["properties"].as_object().into_iter().flatten() {
            // An apply to the main resource never touches the status.
            let shape = if is_root && field == "status" {
                Shape::Leaf(Leaf::Opaque)
            } else {
                self.shape(property)?
            };
            fields.push(Field { name: field.clone(), shape, drops_zero: false, fill: None });
        }
        self.open.pop();
        fields.sort_by(|a, b| a.name.cmp(&b.name));
        let map_type =
            site.get("x-kubernetes-map-type").unwrap_or(&schema["x-kubernetes-map-type"]);
        Ok(Shape::Struct { name: name.into(), fields, atomic: map_type == "atomic" })
    }
}
