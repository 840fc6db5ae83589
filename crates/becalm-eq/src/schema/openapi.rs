//! Reads the shapes of Kubernetes' own kinds from an OpenAPI v3 document.
//!
//! Such a document tells how values merge. It leaves out most defaults, and which zeros Go drops.

use super::{Field, Fill, Key, List, Merge, Object, Others, Part, Type, Unset, notation};
use crate::value::Node;

/// References are expanded, so these bound what a small document can grow into.
const MOST_TYPES: usize = 1_000_000;
const MOST_DEPTH: usize = 128;

/// The document expands beyond the limits.
pub(crate) struct TooLarge;

pub(crate) struct Shapes<'a> {
    schemas: Node<'a>,
    metadata: &'static Type,
    /// The references that lead to the present place, with an empty name for each inline step.
    path: Vec<&'a str>,
    count: usize,
}

/// A schema, with its reference followed.
#[derive(Clone, Copy)]
struct Resolved<'a> {
    name: &'a str,
    site: Node<'a>,
    target: Node<'a>,
}

impl<'a> Resolved<'a> {
    /// What stands beside a reference overrides what it refers to.
    fn get(self, key: &str) -> Node<'a> {
        self.site.member(key).or(self.target.member(key)).unwrap_or(Node::Null)
    }

    fn is_atomic(self) -> bool {
        self.get("x-kubernetes-map-type").text() == "atomic"
    }
}

impl<'a> Shapes<'a> {
    pub(crate) fn new(schemas: Node<'a>, metadata: &'static Type) -> Self {
        Self { schemas, metadata, path: Vec::new(), count: 0 }
    }

    fn resolve(&self, site: Node<'a>) -> Resolved<'a> {
        let holder = site.at("allOf").items().first().copied().unwrap_or(site);
        let name = holder.at("$ref").text().rsplit('/').next().unwrap_or_default();
        Resolved { name, site, target: self.schemas.member(name).unwrap_or(site) }
    }

    /// Gives `None` for a type that contains itself.
    fn enter<T>(
        &mut self,
        schema: Resolved<'a>,
        read: impl FnOnce(&mut Self) -> Result<T, TooLarge>,
    ) -> Result<Option<T>, TooLarge> {
        self.count += 1;
        if self.count > MOST_TYPES || self.path.len() > MOST_DEPTH {
            return Err(TooLarge);
        } else if !schema.name.is_empty() && self.path.contains(&schema.name) {
            return Ok(None);
        }
        self.path.push(schema.name);
        let result = read(self);
        self.path.pop();
        result.map(Some)
    }

    /// The type of something that the tables lack.
    pub(crate) fn read(&mut self, site: Node<'a>) -> Result<Part<Type>, TooLarge> {
        let schema = self.resolve(site);
        let special = schema.name.strip_prefix("io.k8s.apimachinery.pkg.").unwrap_or_default();
        Ok(Part::Static(match (special, schema.get("type").text(), schema.get("format").text()) {
            ("apis.meta.v1.ObjectMeta", ..) => self.metadata,
            ("apis.meta.v1.Time", ..) => &notation::TIME,
            ("apis.meta.v1.MicroTime", ..) => &notation::MICRO_TIME,
            ("api.resource.Quantity", ..) => &notation::QUANTITY,
            (.., "int-or-string") => &notation::INT_OR_STRING,
            (_, "string", "byte") => &notation::BYTES,
            (_, "string", _) => &notation::STRING,
            (_, "integer", _) => &notation::INTEGER,
            (_, "number", _) => &notation::NUMBER,
            (_, "boolean", _) => &notation::BOOLEAN,
            _ => match self.enter(schema, |shapes| shapes.container(schema))?.flatten() {
                Some(ty) => return Ok(Part::Owned(ty.into())),
                None => &notation::FREE,
            },
        }))
    }

    fn container(&mut self, schema: Resolved<'a>) -> Result<Option<Type>, TooLarge> {
        if schema.get("items").is_map() {
            let item = self.field(None, schema.get("items"))?;
            return Ok(Some(Type::List(List { item, merge: self.merge(schema) })));
        }
        let properties = schema.get("properties").entries();
        let others = match schema.get("additionalProperties") {
            entry @ Node::Map(..) => Others::Entries(self.field(None, entry)?),
            _ if properties.is_empty() => return Ok(None),
            _ => Others::Undeclared,
        };
        let fields = properties.iter().map(|&(name, site)| self.field(Some(name), site));
        let fields = Part::Owned(fields.collect::<Result<_, _>>()?);
        Ok(Some(Type::Object(Object { go: None, fields, others, atomic: schema.is_atomic() })))
    }

    fn field(&mut self, name: Option<&str>, site: Node<'a>) -> Result<Field, TooLarge> {
        let default = site.at("default");
        Ok(Field {
            name: Part::Owned(name.unwrap_or_default().into()),
            ty: self.read(site)?,
            unset: Unset::Null,
            // A zero here only says that Go has no pointer.
            fill: if default.is_zero() {
                Fill::Nothing
            } else {
                Fill::Json(default.to_json().into())
            },
            named: name.is_some(),
        })
    }

    fn merge(&self, list: Resolved<'a>) -> Merge {
        let patch_key = list.get("x-kubernetes-patch-merge-key");
        let is_patched = list.get("x-kubernetes-patch-strategy").text().contains("merge");
        let mut names: Vec<&str> = match list.get("x-kubernetes-list-type").text() {
            "map" => {
                list.get("x-kubernetes-list-map-keys").items().iter().map(|it| it.text()).collect()
            }
            "" if is_patched && !patch_key.is_null() => vec![patch_key.text()],
            "" if is_patched => return Merge::Set,
            "set" => return Merge::Set,
            _ => return Merge::Atomic,
        };
        names.sort_unstable();
        names.dedup();
        let properties = self.resolve(list.get("items")).get("properties");
        let key = |name: &str| Key {
            name: Part::Owned(name.into()),
            default: match properties.member(name).and_then(|key| key.member("default")) {
                Some(default) => Fill::Json(default.to_json().into()),
                None => Fill::Nothing,
            },
        };
        Merge::Keyed(Part::Owned(names.into_iter().map(key).collect()))
    }

    /// A type of the tables, with the fields and the ways of merging that only this server has. `None`
    /// if it has none.
    pub(crate) fn amend(
        &mut self,
        known: &'static Type,
        site: Node<'a>,
    ) -> Result<Option<Type>, TooLarge> {
        let schema = self.resolve(site);
        let amended = self.enter(schema, |shapes| match known {
            Type::List(list) if schema.get("items").is_map() => shapes.amend_list(list, schema),
            Type::Object(object) if !object.fields.is_empty() => {
                shapes.amend_struct(object, schema)
            }
            _ => Ok(None),
        });
        amended.map(Option::flatten)
    }

    fn amend_list(
        &mut self,
        known: &'static List,
        schema: Resolved<'a>,
    ) -> Result<Option<Type>, TooLarge> {
        let item = self.amend(&known.item.ty, schema.get("items"))?;
        let merge = self.merge(schema);
        let merges_alike = std::mem::discriminant(&merge) == std::mem::discriminant(&known.merge);
        Ok((item.is_some() || !merges_alike).then(|| {
            let merge = if merges_alike { known.merge.shared() } else { merge };
            Type::List(List { item: known.item.retyped(Part::or(item, &known.item.ty)), merge })
        }))
    }

    fn amend_struct(
        &mut self,
        known: &'static Object,
        schema: Resolved<'a>,
    ) -> Result<Option<Type>, TooLarge> {
        let properties = schema.get("properties");
        let atomic = schema.is_atomic();
        if properties.is_zero() {
            return Ok(None);
        }
        let mut fields = Vec::new();
        let mut differs = atomic != known.atomic;
        for field in known.fields.iter() {
            let amended = properties.member(&field.name).map(|site| self.amend(&field.ty, site));
            let amended = amended.transpose()?.flatten();
            differs |= amended.is_some();
            fields.push(field.retyped(Part::or(amended, &field.ty)));
        }
        for &(name, site) in properties.entries().iter().filter(|it| known.named(it.0).is_none()) {
            differs = true;
            fields.push(self.field(Some(name), site)?);
        }
        fields.sort_by(|a, b| a.name.cmp(&b.name));
        let fields = Part::Owned(fields.into());
        let others = Others::Undeclared;
        Ok(differs.then_some(Type::Object(Object { go: known.go, fields, others, atomic })))
    }
}
