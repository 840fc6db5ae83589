//! Captures the two sides, checks that they are one object, and finds its schema.

use bumpalo::Bump;
use serde::Serialize;

use crate::{
    error::{Error, Side},
    fieldpath::Step,
    kubernetes::{
        catalog::{Catalog, Known, KnownFrom},
        rules::Rule,
        tables,
    },
    ownership::Managers,
    schema::{self, Type, Version},
    value::{Capture, Node, Origin},
};

const IDENTITY: [&str; 4] = ["kind", "metadata.name", "metadata.namespace", "metadata.uid"];

pub(crate) struct Pair<'a> {
    pub(crate) arena: &'a Bump,
    pub(crate) desired: Node<'a>,
    pub(crate) live: Node<'a>,
    pub(crate) managers: Managers<'a>,
    pub(crate) ty: &'a Type,
    pub(crate) rule: Rule,
    pub(crate) known_from: KnownFrom,
    pub(crate) versions: &'a [Version],
    pub(crate) catalog: &'a Catalog,
    /// Whether the kind has a status subresource. The status is then left out of both sides.
    pub(crate) status_is_separate: bool,
    pub(crate) api_version: &'a str,
    pub(crate) kind: &'a str,
}

/// What a [`Pair`] borrows from.
pub(crate) struct Storage {
    pub(crate) arena: Bump,
    inferred: std::cell::OnceCell<Type>,
}

impl Storage {
    pub(crate) fn new() -> Self {
        // Room for a typical workload, so that most comparisons allocate once.
        Self { arena: Bump::with_capacity(56 << 10), inferred: std::cell::OnceCell::new() }
    }
}

pub(crate) fn capture_object<'a>(
    capture: Capture<'a>,
    value: &(impl Serialize + ?Sized),
    side: Side,
) -> Result<Node<'a>, Error> {
    match capture.run(value).map_err(|failure| failure.into_error(side))? {
        object @ Node::Map(..) => Ok(object),
        other => Err(Error::WrongType {
            side,
            path: String::new(),
            expected: "an object",
            found: other.type_name(),
        }),
    }
}

impl<'a> Pair<'a> {
    pub(crate) fn capture(
        storage: &'a Storage,
        catalog: &'a Catalog,
        desired: &(impl Serialize + ?Sized),
        live: &(impl Serialize + ?Sized),
        origin: Origin,
    ) -> Result<Self, Error> {
        let arena = &storage.arena;
        let desired = capture_object(Capture::new(arena, Origin::Fresh), desired, Side::Desired)?;
        let known = catalog.find(desired.at("apiVersion").text(), desired.at("kind").text());
        // A read adds the defaults of the version that an object was stored in, and no other's.
        let has_versions = known.is_some_and(|known| !known.versions.is_empty());
        let capture = Capture::new(arena, if has_versions { Origin::Fresh } else { origin })
            .skip_status(known.is_some_and(|known| known.status_is_separate));
        let live = capture_object(capture, live, Side::Live)?;
        Self::new(storage, catalog, known, desired, live)
    }

    pub(crate) fn pod_templates(
        storage: &'a Storage,
        catalog: &'a Catalog,
        desired: &(impl Serialize + ?Sized),
        live: &(impl Serialize + ?Sized),
    ) -> Result<Self, Error> {
        let arena = &storage.arena;
        Ok(Self {
            arena,
            desired: capture_object(Capture::new(arena, Origin::Fresh), desired, Side::Desired)?,
            live: capture_object(Capture::new(arena, Origin::Fresh), live, Side::Live)?,
            managers: Managers::default(),
            ty: &tables::CORE_POD_TEMPLATE_SPEC,
            rule: Rule::of(&tables::CORE_POD_TEMPLATE_SPEC),
            known_from: KnownFrom::Tables,
            versions: &[],
            catalog,
            status_is_separate: false,
            api_version: "v1",
            kind: "pod template",
        })
    }

    /// `known` is the schema of the kind that desired names, if it names one.
    fn new(
        storage: &'a Storage,
        catalog: &'a Catalog,
        mut known: Option<Known<'a>>,
        mut desired: Node<'a>,
        mut live: Node<'a>,
    ) -> Result<Self, Error> {
        let arena = &storage.arena;
        check_identity(desired, live)?;
        let has_type = ["apiVersion", "kind"].iter().all(|it| !desired.at(it).text().is_empty());
        // The items of a list of built-in objects come without their type.
        let mut type_field = |path: &'static str| {
            let value = [desired.at(path), live.at(path)]
                .into_iter()
                .find(|value| !value.text().is_empty());
            desired = desired.with(arena, path, value);
            live = live.with(arena, path, value);
            value.map(Node::text).ok_or(Error::MissingType { path })
        };
        let api_version = type_field("apiVersion")?;
        let kind = type_field("kind")?;
        if !has_type {
            known = catalog.find(api_version, kind);
        }
        let managers = Managers::parse(arena, live)?;
        let Known { ty, from: known_from, status_is_separate, versions } =
            known.unwrap_or_else(|| {
                let owns_status = |subresource: &str| {
                    managers.iter().any(|manager| {
                        manager.subresource == subresource
                            && manager.set.child(Step::Field("status")).is_some()
                    })
                };
                let separate = owns_status("status")
                    || (desired.member("status").is_none() && !owns_status(""));
                let ty = storage
                    .inferred
                    .get_or_init(|| schema::infer(&managers, &tables::META_OBJECT_META));
                Known::new(ty, KnownFrom::ManagedFields, separate)
            });
        if status_is_separate {
            desired = desired.with(arena, "status", None);
            live = live.with(arena, "status", None);
        }
        Ok(Self {
            arena,
            desired,
            live,
            managers,
            ty,
            rule: Rule::of(ty),
            known_from,
            versions,
            catalog,
            status_is_separate,
            api_version,
            kind,
        })
    }
}

fn check_identity(desired: Node<'_>, live: Node<'_>) -> Result<(), Error> {
    if !matches!(live.at("metadata"), Node::Null | Node::Map(..)) {
        let found = live.at("metadata").type_name();
        return Err(Error::WrongType {
            side: Side::Live,
            path: "metadata".into(),
            expected: "an object",
            found,
        });
    }
    let differing = |path: &str| {
        let desired = desired.at(path).text();
        let live = live.at(path).text();
        (!desired.is_empty() && !live.is_empty() && desired != live)
            .then(|| (desired.into(), live.into()))
    };
    if let Some((path, (desired, live))) =
        IDENTITY.into_iter().find_map(|path| Some((path, differing(path)?)))
    {
        return Err(Error::DifferentObjects { path, desired, live });
    }
    differing("apiVersion")
        .map_or(Ok(()), |(desired, live)| Err(Error::DifferentVersions { desired, live }))
}
