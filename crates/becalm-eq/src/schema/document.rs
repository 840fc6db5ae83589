//! Reads one of the server's OpenAPI v3 documents: its kinds, its references, and how its lists merge.
//!
//! `cargo xtask codegen` includes this file too, so that the tables and a learned schema cannot read a
//! document differently. It may therefore import nothing from this crate.

use std::collections::BTreeSet;

/// A JSON value. The library and the generator each have their own.
pub(crate) trait Json<'a>: Copy {
    const NULL: Self;

    fn member(self, name: &str) -> Option<Self>;
    fn members(self) -> impl Iterator<Item = (&'a str, Self)>;
    fn elements(self) -> impl Iterator<Item = Self>;
    /// The string, or `""` for any other value.
    fn text(self) -> &'a str;

    fn get(self, name: &str) -> Self {
        self.member(name).unwrap_or(Self::NULL)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Scalar {
    String,
    Integer,
    Number,
    Boolean,
    Bytes,
    IntOrString,
    Quantity,
    /// A quantity that the server rounds up to thousandths.
    MilliQuantity,
    Time,
    MicroTime,
}

pub(crate) enum Form<'a, J> {
    Scalar(Scalar),
    List {
        item: Schema<'a, J>,
        merge: ListType<'a, J>,
    },
    Map {
        value: Schema<'a, J>,
    },
    /// An object with [properties](Schema::properties). A schema that says nothing is one without any.
    Struct,
}

/// The meaning of `x-kubernetes-list-type`.
pub(crate) enum ListType<'a, J> {
    Atomic,
    Set,
    /// The key fields in the order of their names, each with its default.
    Map(Vec<(&'a str, Option<J>)>),
}

/// A kind that can be applied.
pub(crate) struct Kind<'a, J> {
    pub(crate) api_version: String,
    pub(crate) name: &'a str,
    pub(crate) schema: Schema<'a, J>,
    pub(crate) has_status_subresource: bool,
}

/// A schema, with its reference followed.
#[derive(Clone, Copy)]
pub(crate) struct Schema<'a, J> {
    /// The name among the document's schemas. It is empty for one that is written in place.
    pub(crate) name: &'a str,
    /// The schema as it is written where it is used, which may be only a reference.
    pub(crate) site: J,
    target: J,
    all: J,
}

pub(crate) fn kinds<'a, J: Json<'a>>(document: J) -> Vec<Kind<'a, J>> {
    let all = document.get("components").get("schemas");
    let served = patched_at(document, "{name}");
    let with_status = patched_at(document, "{name}/status");
    let mut kinds = Vec::new();
    for (name, site) in all.members() {
        let keys = site.get("x-kubernetes-group-version-kind").elements().map(version_and_kind);
        kinds.extend(keys.filter(|key| served.contains(key)).map(|key| Kind {
            has_status_subresource: with_status.contains(&key),
            api_version: key.0,
            name: key.1,
            schema: Schema { name, site, target: site, all },
        }));
    }
    kinds
}

/// The kinds that can be patched at a path with this ending.
fn patched_at<'a>(document: impl Json<'a>, ending: &str) -> BTreeSet<(String, &'a str)> {
    let paths = document.get("paths").members().filter(|(path, _)| path.ends_with(ending));
    let patches = paths.map(|(_, verbs)| verbs.get("patch"));
    patches.map(|patch| version_and_kind(patch.get("x-kubernetes-group-version-kind"))).collect()
}

fn version_and_kind<'a>(marker: impl Json<'a>) -> (String, &'a str) {
    let version = marker.get("version").text();
    let api_version = match marker.get("group").text() {
        "" => version.into(),
        group => format!("{group}/{version}"),
    };
    (api_version, marker.get("kind").text())
}

impl<'a, J: Json<'a>> Schema<'a, J> {
    pub(crate) fn form(self) -> Form<'a, J> {
        let special = self.name.strip_prefix("io.k8s.apimachinery.pkg.").unwrap_or_default();
        Form::Scalar(match (special, self.text("type"), self.text("format")) {
            ("apis.meta.v1.Time", ..) => Scalar::Time,
            ("apis.meta.v1.MicroTime", ..) => Scalar::MicroTime,
            ("api.resource.Quantity", ..) => Scalar::Quantity,
            (.., "int-or-string") => Scalar::IntOrString,
            (_, "string", "byte") => Scalar::Bytes,
            (_, "string", _) => Scalar::String,
            (_, "integer", _) => Scalar::Integer,
            (_, "number", _) => Scalar::Number,
            (_, "boolean", _) => Scalar::Boolean,
            _ => return self.container(),
        })
    }

    pub(crate) fn properties(self) -> impl Iterator<Item = (&'a str, Self)> {
        let properties = self.keyword("properties").unwrap_or(J::NULL);
        properties.members().map(move |(name, site)| (name, self.follow(site)))
    }

    pub(crate) fn property(self, name: &str) -> Option<Self> {
        Some(self.follow(self.keyword("properties")?.member(name)?))
    }

    /// Whether an apply replaces this map or struct whole.
    pub(crate) fn is_atomic(self) -> bool {
        self.text("x-kubernetes-map-type") == "atomic"
    }

    fn container(self) -> Form<'a, J> {
        let inner = |keyword: &str| {
            let site = self.keyword(keyword).filter(|site| site.members().next().is_some());
            site.map(|site| self.follow(site))
        };
        match (inner("items"), inner("additionalProperties")) {
            (Some(item), _) => Form::List { item, merge: self.list_type(item) },
            (None, Some(value)) => Form::Map { value },
            (None, None) => Form::Struct,
        }
    }

    /// Without a list type, the server goes by the markers of strategic merge patch.
    fn list_type(self, item: Self) -> ListType<'a, J> {
        let patch_key = self.text("x-kubernetes-patch-merge-key");
        let is_patched = self.text("x-kubernetes-patch-strategy").contains("merge");
        let names: BTreeSet<&str> = match self.text("x-kubernetes-list-type") {
            "map" => {
                let keys = self.keyword("x-kubernetes-list-map-keys").unwrap_or(J::NULL);
                keys.elements().map(J::text).collect()
            }
            "" if is_patched && !patch_key.is_empty() => [patch_key].into(),
            "" if is_patched => return ListType::Set,
            "set" => return ListType::Set,
            _ => return ListType::Atomic,
        };
        let default = |name: &str| item.property(name)?.site.member("default");
        ListType::Map(names.into_iter().map(|name| (name, default(name))).collect())
    }

    fn follow(self, site: J) -> Self {
        let holder = site.get("allOf").elements().next().unwrap_or(site);
        let name = holder.get("$ref").text().rsplit('/').next().unwrap_or_default();
        Self { name, site, target: self.all.member(name).unwrap_or(site), all: self.all }
    }

    /// A keyword beside a reference overrides that of the schema which it refers to.
    fn keyword(self, name: &str) -> Option<J> {
        self.site.member(name).or(self.target.member(name))
    }

    fn text(self, keyword: &str) -> &'a str {
        self.keyword(keyword).map_or("", J::text)
    }
}
