//! CustomResourceDefinitions.

use super::Rule;
use crate::{
    schema::Go,
    value::Node::{self, Str},
};

#[inline]
pub(super) fn rule(go: Go) -> Option<Rule> {
    Some(match go {
        Go::ApiextensionsCustomResourceDefinitionNames => {
            Rule::defaults(&["listKind", "singular"], |names| {
                let kind = names.text("kind");
                names.fill("singular", Str(names.arena.alloc_str(&kind.to_lowercase())));
                names.fill("listKind", Str(names.arena.alloc_str(&format!("{kind}List"))));
            })
        }
        // The webhook's two fields are stored beside the strategy, so an empty one leaves no trace.
        Go::ApiextensionsCustomResourceConversion => Rule::defaults(&[], |conversion| {
            if conversion.get("webhook").is_zero() {
                conversion.remove("webhook");
            }
        }),
        // Go reads `items` as a schema or a list of schemas, and anything else as nothing.
        Go::ApiextensionsJSONSchemaProps => Rule::defaults(&[], |schema| {
            if !matches!(schema.get("items"), Node::Map(..) | Node::List([_, ..], _)) {
                schema.remove("items");
            }
        }),
        _ => return None,
    })
}
