//! Reads the schemas of a CustomResourceDefinition.

use bumpalo::Bump;
use serde::Serialize;

use super::{Field, Fill, Key, List, Merge, Object, Others, Part, Scalar, Type, Unset, notation};
use crate::{
    error::{Error, Side},
    fieldpath::{Step, Trail},
    value::{Capture, Node, Origin},
};

const TRUE: Node<'static> = Node::Bool(true);

pub(crate) struct Crd {
    pub(crate) group: String,
    pub(crate) kind: String,
    pub(crate) versions: Vec<Version>,
    /// Without a webhook, a field has the same path in every version.
    pub(crate) converts_by_webhook: bool,
}

pub(crate) struct Version {
    pub(crate) name: String,
    pub(crate) ty: Type,
    pub(crate) has_status_subresource: bool,
    pub(crate) is_stored: bool,
}

impl Crd {
    /// Reads one version's schema as the server publishes it.
    pub(crate) fn read_schema(
        name: &str,
        schema: Node<'_>,
        metadata: &'static Type,
    ) -> Result<Type, Error> {
        Reader { name, metadata }.read(schema, Context { root: true, open: false }, &Trail::ROOT)
    }

    pub(crate) fn read(
        crd: &(impl Serialize + ?Sized),
        metadata: &'static Type,
    ) -> Result<Self, Error> {
        let arena = Bump::new();
        let capture = Capture::new(&arena, Origin::Fresh).skip_status(true);
        let crd = capture.run(crd).map_err(|failure| failure.into_error(Side::Crd))?;
        let reader = Reader { name: crd.at("metadata.name").text(), metadata };
        let spec = Trail::ROOT.field("spec");
        let list = spec.field("versions");
        let mut versions = Vec::new();
        for (index, &version) in crd.at("spec.versions").items().iter().enumerate() {
            let at = list.then(Step::Index(index));
            let schema = version.at("schema.openAPIV3Schema");
            versions.push(Version {
                name: reader.required(version.at("name"), &at.field("name"))?,
                ty: reader.read(
                    schema,
                    Context { root: true, open: false },
                    &at.field("schema").field("openAPIV3Schema"),
                )?,
                has_status_subresource: version.at("subresources.status").is_map(),
                is_stored: version.at("storage") == TRUE,
            });
        }
        if versions.is_empty() {
            return Err(reader.invalid(&list, "must list at least one version"));
        }
        Ok(Self {
            group: reader.required(crd.at("spec.group"), &spec.field("group"))?,
            kind: reader.required(crd.at("spec.names.kind"), &spec.field("names").field("kind"))?,
            converts_by_webhook: crd.at("spec.conversion.strategy").text() == "Webhook",
            versions,
        })
    }
}

#[derive(Clone, Copy)]
struct Context {
    root: bool,
    /// Below `x-kubernetes-preserve-unknown-fields`, an apply accepts any member at any depth,
    /// although only that one level stores them.
    open: bool,
}

struct Reader<'a> {
    name: &'a str,
    /// The type of an object's `metadata`.
    metadata: &'static Type,
}

impl Reader<'_> {
    fn invalid(&self, at: &Trail<'_, '_>, reason: &'static str) -> Error {
        Error::InvalidCrd { name: self.name.into(), path: at.to_string(), reason }
    }

    fn required(&self, value: Node<'_>, at: &Trail<'_, '_>) -> Result<String, Error> {
        match value.text() {
            "" => Err(self.invalid(at, "must be a string that is not empty")),
            text => Ok(text.into()),
        }
    }

    fn read<'a>(
        &self,
        schema: Node<'a>,
        context: Context,
        at: &Trail<'_, 'a>,
    ) -> Result<Type, Error> {
        if !schema.is_map() {
            return Err(self.invalid(at, "must be a schema"));
        }
        let open = context.open || preserves_unknown(schema);
        let context = Context { open, ..context };
        Ok(match schema.at("type").text() {
            "object" | "" if context.root => self.object(schema, context, at)?,
            _ if context.root => return Err(self.invalid(&at.field("type"), "must be object")),
            _ if schema.at("x-kubernetes-int-or-string") == TRUE => {
                Type::Scalar(Scalar::IntOrString)
            }
            "string" => Type::Scalar(Scalar::String),
            "integer" => Type::Scalar(Scalar::Integer),
            "number" => Type::Scalar(Scalar::Number),
            "boolean" => Type::Scalar(Scalar::Boolean),
            "array" => self.list(schema, context, at)?,
            "object" => self.object(schema, context, at)?,
            "" => Type::Loose(Part::Owned(self.object(schema, context, at)?.into())),
            _ => return Err(self.invalid(&at.field("type"), "is not a JSON type")),
        })
    }

    fn field<'a>(
        &self,
        name: Option<&str>,
        schema: Node<'a>,
        context: Context,
        at: &Trail<'_, 'a>,
    ) -> Result<Field, Error> {
        Ok(Field {
            name: Part::Owned(name.unwrap_or_default().into()),
            ty: Part::Owned(self.read(schema, Context { root: false, ..context }, at)?.into()),
            unset: if schema.at("nullable") == TRUE { Unset::Nothing } else { Unset::Null },
            fill: default_of(schema),
            named: name.is_some(),
        })
    }

    fn list<'a>(
        &self,
        schema: Node<'a>,
        context: Context,
        at: &Trail<'_, 'a>,
    ) -> Result<Type, Error> {
        let mut items = schema.at("items");
        let arena = Bump::new();
        if preserves_unknown(schema) && items.is_map() {
            // Pruning skips the items of such a list as it would the list.
            items = items.with(&arena, PRESERVE_UNKNOWN, Some(TRUE));
        }
        let item = self.field(None, items, context, &at.field("items"))?;
        let merge = match schema.at("x-kubernetes-list-type").text() {
            "" | "atomic" => Merge::Atomic,
            "set" => Merge::Set,
            "map" => {
                let mut names: Vec<&str> = schema
                    .at("x-kubernetes-list-map-keys")
                    .items()
                    .iter()
                    .map(|name| name.text())
                    .collect();
                names.sort_unstable();
                names.dedup();
                let key = |name: &str| {
                    let default = default_of(items.at("properties").member(name)?);
                    Some(Key { name: Part::Owned(name.into()), default })
                };
                let keys = names
                    .into_iter()
                    .map(key)
                    .collect::<Option<Box<[Key]>>>()
                    .filter(|keys| !keys.is_empty());
                let invalid = || {
                    self.invalid(
                        &at.field("x-kubernetes-list-map-keys"),
                        "must name properties of the items",
                    )
                };
                Merge::Keyed(Part::Owned(keys.ok_or_else(invalid)?))
            }
            _ => {
                return Err(
                    self.invalid(&at.field("x-kubernetes-list-type"), "must be atomic, set or map")
                );
            }
        };
        Ok(Type::List(List { item, merge }))
    }

    fn object<'a>(
        &self,
        schema: Node<'a>,
        context: Context,
        at: &Trail<'_, 'a>,
    ) -> Result<Type, Error> {
        let properties = at.field("properties");
        let mut fields = Vec::new();
        for &(name, property) in schema.at("properties").entries() {
            fields.push(self.field(Some(name), property, context, &properties.field(name))?);
        }
        if context.root || schema.at("x-kubernetes-embedded-resource") == TRUE {
            notation::add_resource_fields(&mut fields, self.metadata);
        }
        let others = match schema.at("additionalProperties") {
            entry @ Node::Map(..) => Others::Entries(self.field(
                None,
                entry,
                context,
                &at.field("additionalProperties"),
            )?),
            _ if preserves_unknown(schema) => Others::Entries(notation::free_entry()),
            Node::Bool(true) => Others::Entries(schemaless_entry()),
            _ if context.open || fields.is_empty() => Others::Pruned,
            _ => Others::Undeclared,
        };
        let atomic = schema.at("x-kubernetes-map-type").text() == "atomic";
        Ok(Type::Object(Object { go: None, fields: Part::Owned(fields.into()), others, atomic }))
    }
}

const PRESERVE_UNKNOWN: &str = "x-kubernetes-preserve-unknown-fields";

fn preserves_unknown(schema: Node<'_>) -> bool {
    schema.at(PRESERVE_UNKNOWN) == TRUE
}

/// An entry under `additionalProperties: true`: it stays, but if it is an object it is emptied.
fn schemaless_entry() -> Field {
    let emptied = Type::Object(Object {
        go: None,
        fields: Part::Static(&[]),
        others: Others::Pruned,
        atomic: false,
    });
    Field {
        ty: Part::Owned(Type::Loose(Part::Owned(emptied.into())).into()),
        ..notation::free_entry()
    }
}

fn default_of(schema: Node<'_>) -> Fill {
    match schema.at("default") {
        Node::Null => Fill::Nothing,
        default => Fill::Json(default.to_json().into()),
    }
}
