//! Parses `metadata.managedFields`.

use bumpalo::{Bump, collections::Vec as ArenaVec};

use crate::{
    error::Error,
    fieldpath::{Set, Step, Trail},
    value::{Node, parse},
};

pub(crate) struct Manager<'a> {
    pub(crate) name: &'a str,
    /// An Apply entry rather than an Update.
    pub(crate) applied: bool,
    pub(crate) subresource: &'a str,
    pub(crate) api_version: &'a str,
    pub(crate) set: Set<'a>,
}

impl Manager<'_> {
    /// Whether an apply to the main resource under this name replaces this entry.
    pub(crate) fn is_applier(&self, name: &str) -> bool {
        self.applied && self.subresource.is_empty() && self.name == name
    }
}

#[derive(Default)]
pub(crate) struct Managers<'a>(Vec<Manager<'a>>);

impl<'a> Managers<'a> {
    pub(crate) fn parse(arena: &'a Bump, live: Node<'a>) -> Result<Self, Error> {
        let metadata = Trail::ROOT.field("metadata");
        let at = metadata.field("managedFields");
        match live.at("metadata.managedFields") {
            Node::Null => Ok(Self(Vec::new())),
            Node::List(entries, _) => {
                let mut managers = Vec::with_capacity(entries.len());
                for (index, &entry) in entries.iter().enumerate() {
                    managers.push(manager(arena, entry, &at.then(Step::Index(index)))?);
                }
                Ok(Self(managers))
            }
            _ => Err(malformed(&at, "must be a list")),
        }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Manager<'a>> {
        self.0.iter()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The entry of this manager's last apply. Of duplicates, the server keeps the last.
    pub(crate) fn applier(&self, name: &str) -> Option<&Manager<'a>> {
        self.0.iter().rfind(|manager| manager.is_applier(name))
    }

    /// What this manager's last apply owns.
    pub(crate) fn owned_by(&self, name: &str) -> Set<'a> {
        self.applier(name).map_or(Set::EMPTY, |manager| manager.set)
    }

    /// What every other entry owns.
    pub(crate) fn owned_by_others(&self, arena: &'a Bump, name: &str) -> Set<'a> {
        Set::union(
            arena,
            self.iter().filter(|manager| !manager.is_applier(name)).map(|manager| manager.set),
        )
    }
}

#[cold]
fn malformed(at: &Trail<'_, '_>, reason: &'static str) -> Error {
    Error::MalformedManagedFields { path: at.to_string(), reason }
}

fn manager<'a>(arena: &'a Bump, entry: Node<'a>, at: &Trail<'_, 'a>) -> Result<Manager<'a>, Error> {
    if !entry.is_map() {
        return Err(malformed(at, "must be an object"));
    }
    let text = |name: &'static str| match entry.member(name) {
        None | Some(Node::Null) => Ok(""),
        Some(Node::Str(text)) => Ok(text),
        Some(_) => Err(malformed(&at.field(name), "must be a string")),
    };
    if !matches!(text("fieldsType")?, "FieldsV1" | "") {
        return Err(malformed(&at.field("fieldsType"), "must be FieldsV1"));
    }
    Ok(Manager {
        name: text("manager")?,
        applied: match text("operation")? {
            "Apply" => true,
            "Update" => false,
            _ => return Err(malformed(&at.field("operation"), "must be Apply or Update")),
        },
        subresource: text("subresource")?,
        api_version: text("apiVersion")?,
        set: match entry.member("fieldsV1") {
            None | Some(Node::Null) => Set::EMPTY,
            Some(fields) => Set { member: false, ..set(arena, fields, &at.field("fieldsV1"))? },
        },
    })
}

fn set<'a>(arena: &'a Bump, fields: Node<'a>, at: &Trail<'_, 'a>) -> Result<Set<'a>, Error> {
    let Node::Map(entries, _) = fields else { return Err(malformed(at, "must be an object")) };
    let mut member = false;
    let mut children = ArenaVec::with_capacity_in(entries.len(), arena);
    for &(key, inside) in entries {
        // The set is taken apart and rebuilt, which measures a little faster than moving it whole.
        let Set { member: is_member, children: below } = match inside {
            Node::Map([], _) => Set::LEAF,
            _ => set(arena, inside, &at.field(key))?,
        };
        let inside = Set { member: is_member, children: below };
        if let Some(name) = key.strip_prefix("f:") {
            children.push((Step::Field(name), inside));
        } else if key == "." {
            member = true;
        } else {
            let unknown = || malformed(&at.field(key), "is not a field, key, value or index");
            children.push((item_step(arena, key).ok_or_else(unknown)?, inside));
        }
    }
    Ok(Set::from_children(arena, member, children))
}

fn item_step<'a>(arena: &'a Bump, key: &'a str) -> Option<Step<'a>> {
    match key.split_at_checked(2)? {
        ("k:", fields) => parse(arena, fields).filter(|key| key.is_map()).map(Step::Key),
        ("v:", value) => parse(arena, value).map(Step::Value),
        ("i:", index) => index.parse().ok().map(Step::Index),
        _ => None,
    }
}
