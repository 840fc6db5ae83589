//! The shape of every kind that can be applied, for probing to fill in.
//!
//! A type is unfolded anew at each place where it occurs, because its defaults depend on the place:
//! a Job's spec has defaults that the same spec lacks in a CronJob.

use anyhow::{Context, Result};
use becalm_tests::Cluster;
use serde_json::{Value, json};

use super::document::{self, Form, Json, ListType, Scalar, Schema};

pub(super) struct Kind {
    pub(super) api_version: String,
    pub(super) name: String,
    pub(super) shape: Shape,
}

pub(super) enum Shape {
    Scalar(Scalar),
    /// Any JSON, replaced whole.
    Opaque,
    /// Any JSON, whose maps merge by key.
    Free,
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
            Self::Scalar(Scalar::String | Scalar::Bytes) => Some(json!("")),
            Self::Scalar(Scalar::Integer | Scalar::Number) => Some(json!(0)),
            Self::Scalar(Scalar::Boolean) => Some(json!(false)),
            _ => None,
        }
    }
}

impl<'a> Json<'a> for &'a Value {
    const NULL: Self = &Value::Null;

    fn member(self, name: &str) -> Option<Self> {
        Value::get(self, name)
    }

    fn members(self) -> impl Iterator<Item = (&'a str, Self)> {
        self.as_object().into_iter().flatten().map(|(name, value)| (name.as_str(), value))
    }

    fn elements(self) -> impl Iterator<Item = Self> {
        self.as_array().into_iter().flatten()
    }

    fn text(self) -> &'a str {
        self.as_str().unwrap_or_default()
    }
}

/// The kinds of every stable API version.
pub(super) async fn kinds(cluster: &Cluster) -> Result<Vec<Kind>> {
    let index = cluster.get_path("/openapi/v3").await?;
    let mut kinds = Vec::new();
    for prefix in index["paths"].as_object().context("no OpenAPI index")?.keys() {
        let version = prefix.rsplit('/').next().unwrap_or_default();
        if version.strip_prefix('v').is_none_or(|number| number.parse::<u32>().is_err()) {
            continue;
        }
        let document = cluster.get_path(&format!("/openapi/v3/{prefix}")).await?;
        kinds.extend(document::kinds(&document).into_iter().map(|kind| Kind {
            api_version: kind.api_version,
            name: kind.name.into(),
            shape: unfold(kind.schema, &mut Vec::new()),
        }));
    }
    kinds.sort_by(|a, b| (&a.api_version, &a.name).cmp(&(&b.api_version, &b.name)));
    Ok(kinds)
}

/// `open` has the names of the structs around this schema.
fn unfold<'a>(schema: Schema<'a, &'a Value>, open: &mut Vec<&'a str>) -> Shape {
    let (package, short) = schema.name.rsplit_once('.').unwrap_or_default();
    match (short, schema.form()) {
        ("RawExtension" | "JSON", _) => Shape::Opaque,
        ("FieldsV1", _) => Shape::Free,
        _ if short.starts_with("JSONSchemaPropsOr") => {
            Shape::Recursion { name: format!("{package}.JSONSchemaProps"), loose: true }
        }
        _ if open.contains(&schema.name) => {
            Shape::Recursion { name: schema.name.into(), loose: false }
        }
        (_, Form::Scalar(scalar)) => Shape::Scalar(scalar),
        (_, Form::List { item, merge }) => {
            Shape::List { item: unfold(item, open).into(), merge: merge.into() }
        }
        (_, Form::Map { value }) => {
            Shape::Map { value: unfold(value, open).into(), atomic: schema.is_atomic() }
        }
        (_, Form::Struct) => unfold_struct(schema, open),
    }
}

fn unfold_struct<'a>(schema: Schema<'a, &'a Value>, open: &mut Vec<&'a str>) -> Shape {
    let is_root = open.is_empty();
    open.push(schema.name);
    let mut fields = Vec::new();
    for (name, property) in schema.properties() {
        // An apply to the main resource never touches the status.
        let shape =
            if is_root && name == "status" { Shape::Opaque } else { unfold(property, open) };
        fields.push(Field { name: name.into(), shape, drops_zero: false, fill: None });
    }
    open.pop();
    fields.sort_by(|a, b| a.name.cmp(&b.name));
    Shape::Struct { name: schema.name.into(), fields, atomic: schema.is_atomic() }
}

impl From<ListType<'_, &Value>> for Merge {
    fn from(list_type: ListType<'_, &Value>) -> Self {
        let key = |(name, default): (&str, Option<&Value>)| (name.into(), default.cloned());
        match list_type {
            ListType::Atomic => Self::Atomic,
            ListType::Set => Self::Set,
            ListType::Map(keys) => Self::Keyed(keys.into_iter().map(key).collect()),
        }
    }
}
