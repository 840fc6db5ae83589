//! Finds the schema of a kind: in a CRD, in the server's OpenAPI, or in the tables.

use std::{collections::BTreeMap, sync::Arc};

use bumpalo::Bump;
use serde::Serialize;

use super::{
    older,
    tables::{KINDS, META_OBJECT_META},
    version::{ASSUMED, Kubernetes},
};
use crate::{
    error::{Error, Side},
    schema::{
        self, Crd, Part, Shapes, Type, Version,
        document::{self, Kind},
    },
    value::{Capture, Origin, order},
};

/// The title of a document that the server has made from CRDs.
const OF_CRDS: &str = "Kubernetes CRD Swagger";

#[derive(Clone, Default)]
pub(crate) struct Catalog {
    /// The server's version, if the caller has named it.
    pub(crate) version: Option<Kubernetes>,
    pub(crate) crds: Vec<Arc<Crd>>,
    /// The kinds that were learned from OpenAPI, by API version.
    published: BTreeMap<String, Arc<BTreeMap<String, Published>>>,
}

struct Published {
    ty: Part<Type>,
    from: KnownFrom,
    status_is_separate: bool,
}

/// Where a schema came from, and so what it leaves open.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum KnownFrom {
    Tables,
    /// The document tells exactly how values merge. Defaults are known only as far as the tables
    /// have them.
    OpenApi,
    Crd {
        may_convert_by_webhook: bool,
    },
    ManagedFields,
}

#[derive(Clone, Copy)]
pub(crate) struct Known<'a> {
    pub(crate) ty: &'a Type,
    pub(crate) from: KnownFrom,
    pub(crate) status_is_separate: bool,
    /// All versions of a custom resource that has several.
    pub(crate) versions: &'a [Version],
}

impl<'a> Known<'a> {
    pub(crate) fn new(ty: &'a Type, from: KnownFrom, status_is_separate: bool) -> Self {
        Self { ty, from, status_is_separate, versions: &[] }
    }
}

impl Catalog {
    pub(crate) fn kubernetes(&self) -> &Kubernetes {
        self.version.as_ref().unwrap_or(&ASSUMED)
    }

    pub(crate) fn add_crd(&mut self, crd: &(impl Serialize + ?Sized)) -> Result<(), Error> {
        let crd = Crd::read(crd, &META_OBJECT_META)?;
        self.crds.retain(|known| (&known.group, &known.kind) != (&crd.group, &crd.kind));
        self.crds.push(Arc::new(crd));
        Ok(())
    }

    pub(crate) fn add_openapi(
        &mut self,
        document: &(impl Serialize + ?Sized),
    ) -> Result<(), Error> {
        let arena = Bump::new();
        let document = Capture::new(&arena, Origin::Fresh).run(document);
        let document = document.map_err(|failure| failure.into_error(Side::OpenApi))?;
        if !document.at("openapi").text().starts_with("3.") {
            return Err(Error::InvalidOpenApi {
                reason: "its member `openapi` does not name version 3",
            });
        }
        let mut shapes = Shapes::new(&META_OBJECT_META);
        let mut found = BTreeMap::<String, BTreeMap<String, Published>>::new();
        for Kind { api_version, name, schema, has_status_subresource } in document::kinds(document)
        {
            let (ty, from) = match built_in(&api_version, name) {
                Some(known) => match shapes.amend(known, schema)? {
                    Some(amended) => (Part::Owned(amended.into()), KnownFrom::OpenApi),
                    None => (Part::Static(known), KnownFrom::Tables),
                },
                None if document.at("info.title").text() == OF_CRDS => {
                    let ty = Crd::read_schema(schema.name, schema.site, &META_OBJECT_META)?;
                    (Part::Owned(ty.into()), KnownFrom::Crd { may_convert_by_webhook: true })
                }
                None => (shapes.read(schema)?, KnownFrom::OpenApi),
            };
            let published = Published { ty, from, status_is_separate: has_status_subresource };
            found.entry(api_version).or_default().insert(name.into(), published);
        }
        self.published.extend(found.into_iter().map(|(version, kinds)| (version, Arc::new(kinds))));
        Ok(())
    }

    pub(crate) fn find(&self, api_version: &str, kind: &str) -> Option<Known<'_>> {
        let published = || {
            let Published { ty, from, status_is_separate } =
                self.published.get(api_version)?.get(kind)?;
            Some(Known::new(ty, *from, *status_is_separate))
        };
        let older = older::find(self.kubernetes().minor(), api_version, kind);
        let Some(ty) = older.or_else(|| built_in(api_version, kind)) else {
            return self.find_in_crds(api_version, kind).or_else(published);
        };
        // A status that the object's own path does not store is opaque in the tables.
        let status = ty.as_object()?.named("status");
        let status_is_separate = status.is_some_and(|status| matches!(*status.ty, Type::Opaque));
        let (ty, from) = older
            .is_none()
            .then(published)
            .flatten()
            .map_or((ty, KnownFrom::Tables), |known| (known.ty, known.from));
        Some(Known::new(ty, from, status_is_separate))
    }

    fn find_in_crds(&self, api_version: &str, kind: &str) -> Option<Known<'_>> {
        let (group, name) = api_version.split_once('/')?;
        let crd = self.crds.iter().find(|crd| crd.group == group && crd.kind == kind)?;
        let version = crd.versions.iter().find(|known| known.name == name)?;
        Some(Known {
            ty: &version.ty,
            from: KnownFrom::Crd { may_convert_by_webhook: crd.converts_by_webhook },
            status_is_separate: version.has_status_subresource,
            versions: if crd.versions.len() > 1 { &crd.versions } else { &[] },
        })
    }
}

impl From<schema::TooLarge> for Error {
    fn from(_: schema::TooLarge) -> Self {
        Self::InvalidOpenApi {
            reason: "its references expand to over a million types, or 128 levels",
        }
    }
}

pub(crate) fn built_in(api_version: &str, kind: &str) -> Option<&'static Type> {
    let found = KINDS
        .binary_search_by(|known| order(known.0, api_version).then_with(|| order(known.1, kind)));
    found.ok().map(|index| KINDS[index].2)
}

pub(crate) fn is_built_in_group(api_version: &str) -> bool {
    KINDS.iter().any(|known| group(known.0) == group(api_version))
}

fn group(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}
