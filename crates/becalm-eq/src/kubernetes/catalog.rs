//! Finds the schema of a kind.

use super::tables::KINDS;
use crate::{schema::Type, value::order};

pub(crate) fn built_in(api_version: &str, kind: &str) -> Option<&'static Type> {
    let found = KINDS
        .binary_search_by(|known| order(known.0, api_version).then_with(|| order(known.1, kind)));
    found.ok().map(|index| KINDS[index].2)
}

/// Whether Go types, with defaults and spellings of their own, stand behind this API group.
pub(crate) fn is_built_in_group(api_version: &str) -> bool {
    KINDS.iter().any(|known| group(known.0) == group(api_version))
}

pub(crate) fn group(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}
