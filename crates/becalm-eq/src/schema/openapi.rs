//! Builds the types of Kubernetes' own kinds from an OpenAPI v3 document.
//!
//! Such a document tells how values merge. It leaves out most defaults, and which zeros Go drops.

use super::{
    Field, Fill, Key, List, Merge, Object, Others, Part, Type, Unset,
    document::{self, Form, Json, ListType},
    notation,
};
use crate::value::Node;

/// References are expanded, so these bound what a small document can grow into.
const MOST_TYPES: usize = 1_000_000;
const MOST_DEPTH: usize = 128;

const OBJECT_META: &str = "io.k8s.apimachinery.pkg.apis.meta.v1.ObjectMeta";

type Schema<'a> = document::Schema<'a, Node<'a>>;

impl<'a> Json<'a> for Node<'a> {
    const NULL: Self = Node::Null;

    fn member(self, name: &str) -> Option<Self> {
        Node::member(self, name)
    }

    fn members(self) -> impl Iterator<Item = (&'a str, Self)> {
        self.entries().iter().copied()
    }

    fn elements(self) -> impl Iterator<Item = Self> {
        self.items().iter().copied()
    }

    fn text(self) -> &'a str {
        Node::text(self)
    }
}

/// The document expands beyond the limits.
pub(crate) struct TooLarge;

pub(crate) struct Shapes<'a> {
    metadata: &'static Type,
    /// The references that lead to the present place, with an empty name for each inline step.
    path: Vec<&'a str>,
    count: usize,
}

impl<'a> Shapes<'a> {
    pub(crate) fn new(metadata: &'static Type) -> Self {
        Self { metadata, path: Vec::new(), count: 0 }
    }

    /// Runs `read` one level down. It gives `None` for a type that contains itself.
    fn enter<T>(
        &mut self,
        schema: Schema<'a>,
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

    /// The type of a kind or a field that the tables lack.
    pub(crate) fn read(&mut self, schema: Schema<'a>) -> Result<Part<Type>, TooLarge> {
        if schema.name == OBJECT_META {
            return Ok(Part::Static(self.metadata));
        }
        let ty = match schema.form() {
            Form::Scalar(scalar) => Some(Type::Scalar(scalar)),
            Form::List { item, merge } => self.enter(schema, |shapes| {
                Ok(Type::List(List { item: shapes.field(None, item)?, merge: merge.into() }))
            })?,
            Form::Map { value } => self.enter(schema, |shapes| {
                let entry = shapes.field(None, value)?;
                shapes.object(schema, Others::Entries(entry))
            })?,
            Form::Struct if schema.properties().next().is_none() => None,
            Form::Struct => self.enter(schema, |it| it.object(schema, Others::Undeclared))?,
        };
        Ok(Part::or(ty, &notation::FREE))
    }

    fn object(&mut self, schema: Schema<'a>, others: Others) -> Result<Type, TooLarge> {
        let fields = schema.properties().map(|(name, property)| self.field(Some(name), property));
        let fields = Part::Owned(fields.collect::<Result<_, _>>()?);
        Ok(Type::Object(Object { go: None, fields, others, atomic: schema.is_atomic() }))
    }

    fn field(&mut self, name: Option<&str>, schema: Schema<'a>) -> Result<Field, TooLarge> {
        // The server publishes a zero as the default of any field that is no pointer in Go.
        let default = schema.site.member("default").filter(|default| !default.is_zero());
        Ok(Field {
            name: Part::Owned(name.unwrap_or_default().into()),
            ty: self.read(schema)?,
            unset: Unset::Null,
            fill: fill(default),
            named: name.is_some(),
        })
    }

    /// A type of the tables, with the fields and the ways of merging that only this server has. It is
    /// `None` if the server has none.
    pub(crate) fn amend(
        &mut self,
        known: &'static Type,
        schema: Schema<'a>,
    ) -> Result<Option<Type>, TooLarge> {
        let amended = self.enter(schema, |shapes| match (known, schema.form()) {
            (Type::List(list), Form::List { item, merge }) => {
                shapes.amend_list(list, item, merge.into())
            }
            (Type::Object(object), _) if !object.fields.is_empty() => {
                shapes.amend_struct(object, schema)
            }
            _ => Ok(None),
        });
        amended.map(Option::flatten)
    }

    fn amend_list(
        &mut self,
        known: &'static List,
        item: Schema<'a>,
        merge: Merge,
    ) -> Result<Option<Type>, TooLarge> {
        let item = self.amend(&known.item.ty, item)?;
        let merges_alike = std::mem::discriminant(&merge) == std::mem::discriminant(&known.merge);
        Ok((item.is_some() || !merges_alike).then(|| {
            let merge = if merges_alike { known.merge.shared() } else { merge };
            Type::List(List { item: known.item.retyped(Part::or(item, &known.item.ty)), merge })
        }))
    }

    fn amend_struct(
        &mut self,
        known: &'static Object,
        schema: Schema<'a>,
    ) -> Result<Option<Type>, TooLarge> {
        if schema.properties().next().is_none() {
            return Ok(None);
        }
        let atomic = schema.is_atomic();
        let mut differs = atomic != known.atomic;
        let mut fields = Vec::new();
        for field in known.fields.iter() {
            let amended = schema.property(&field.name).map(|it| self.amend(&field.ty, it));
            let amended = amended.transpose()?.flatten();
            differs |= amended.is_some();
            fields.push(field.retyped(Part::or(amended, &field.ty)));
        }
        for (name, property) in schema.properties().filter(|it| known.named(it.0).is_none()) {
            differs = true;
            fields.push(self.field(Some(name), property)?);
        }
        fields.sort_by(|a, b| a.name.cmp(&b.name));
        let fields = Part::Owned(fields.into());
        let object = Object { go: known.go, fields, others: Others::Undeclared, atomic };
        Ok(differs.then_some(Type::Object(object)))
    }
}

impl From<ListType<'_, Node<'_>>> for Merge {
    fn from(list_type: ListType<'_, Node<'_>>) -> Self {
        let key = |(name, default): (&str, Option<Node<'_>>)| Key {
            name: Part::Owned(name.into()),
            default: fill(default),
        };
        match list_type {
            ListType::Atomic => Self::Atomic,
            ListType::Set => Self::Set,
            ListType::Map(keys) => Self::Keyed(Part::Owned(keys.into_iter().map(key).collect())),
        }
    }
}

fn fill(default: Option<Node<'_>>) -> Fill {
    default.map_or(Fill::Nothing, |default| Fill::Json(default.to_json().into()))
}
