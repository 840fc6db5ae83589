//! The shapes that some kinds have only up to a certain version, and that the tables lack.

use std::sync::LazyLock;

use super::tables::KINDS;
use crate::schema::{
    Field, Go, List, Object, Others, Part, Type, Unset,
    notation::{INTEGER, Key, Node, STRING, TIME, drops_zero, keeps_zero, key, keyed},
};

const FLOW_CONTROL: &str = "flowcontrol.apiserver.k8s.io/v1";
/// The last beta version that was served by default. It went with 1.32.
const FLOW_CONTROL_BETA: &str = "flowcontrol.apiserver.k8s.io/v1beta3";

/// A write to such an object stores its status too, although that has a subresource.
const STORES_ITS_STATUS: &str = "ServiceCIDR";

static CLAIM_SOURCE_FIELDS: [Field; 2] = [
    keeps_zero("resourceClaimName", &STRING, None),
    keeps_zero("resourceClaimTemplateName", &STRING, None),
];
static CLAIM_SOURCE: Type = structure(&CLAIM_SOURCE_FIELDS);

const BLANK: Option<Node<'static>> = Some(Node::Str(""));
static CONDITION_FIELDS: [Field; 6] = [
    keeps_zero("lastTransitionTime", &TIME, Some(Node::Null)),
    keeps_zero("message", &STRING, BLANK),
    drops_zero("observedGeneration", &INTEGER, None),
    keeps_zero("reason", &STRING, BLANK),
    keeps_zero("status", &STRING, BLANK),
    keeps_zero("type", &STRING, BLANK),
];
static CONDITION: Type = structure(&CONDITION_FIELDS);
static CONDITION_KEYS: [Key; 1] = [key("type", BLANK)];
static CONDITIONS: Type = keyed(&CONDITION, &CONDITION_KEYS);
static STATUS_FIELDS: [Field; 1] = [drops_zero("conditions", &CONDITIONS, None)];
static STATUS: Type = structure(&STATUS_FIELDS);

const fn structure(fields: &'static [Field]) -> Type {
    let fields = Part::Static(fields);
    let others = Others::Undeclared;
    Type::Object(Object { go: None, fields, others, atomic: false })
}

/// A kind, with the last minor version that has it in this shape.
struct Older {
    until: u32,
    api_version: &'static str,
    kind: &'static str,
    ty: Part<Type>,
}

static OLDER: LazyLock<Vec<Older>> = LazyLock::new(|| {
    let older = |&(api_version, kind, ty): &(&'static str, &'static str, &'static Type)| {
        let ty = as_it_was(ty, &mut Vec::new());
        if api_version == FLOW_CONTROL {
            Some(Older { until: 31, api_version: FLOW_CONTROL_BETA, kind, ty })
        } else {
            let until = if kind == STORES_ITS_STATUS { 35 } else { 30 };
            matches!(ty, Part::Owned(_)).then_some(Older { until, api_version, kind, ty })
        }
    };
    KINDS.iter().filter_map(older).collect()
});

#[inline]
pub(super) fn find(minor: u32, api_version: &str, kind: &str) -> Option<&'static Type> {
    if minor > 31 && kind != STORES_ITS_STATUS {
        return None;
    }
    let is_it = |it: &&Older| minor <= it.until && (it.api_version, it.kind) == (api_version, kind);
    OLDER.iter().find(is_it).map(|older| &*older.ty)
}

/// Undoes a later version's change to this struct, and says whether there was one.
fn revert(go: Go, fields: &mut Vec<Field>, atomic: &mut bool) -> bool {
    match go {
        Go::NetworkingServiceBackendPort => *atomic = false,
        Go::CorePodResourceClaim => {
            fields.retain(|field| *field.name == *"name");
            fields.push(keeps_zero("source", &CLAIM_SOURCE, None));
        }
        Go::NetworkingServiceCIDR => {
            fields.retain(|field| *field.name != *"status");
            fields.push(keeps_zero("status", &STATUS, Some(Node::EMPTY)));
        }
        Go::FlowcontrolLimitedPriorityLevelConfiguration => {
            let shares = fields.iter_mut().filter(|it| *it.name == *"nominalConcurrencyShares");
            shares.for_each(|field| field.unset = Unset::NullAndZero);
        }
        _ => return false,
    }
    true
}

/// The type as older servers had it. It is a copy only if some struct in it differs. `open` holds
/// the structs around this one, since a type can contain itself.
fn as_it_was(ty: &'static Type, open: &mut Vec<Go>) -> Part<Type> {
    let differs = |field: &Field| matches!(field.ty, Part::Owned(_));
    let changed = match ty {
        Type::List(list) => Some(list.item.retyped(as_it_was(&list.item.ty, open)))
            .filter(differs)
            .map(|item| Type::List(List { item, merge: list.merge.shared() })),
        Type::Object(object @ Object { go: Some(go), .. }) if !open.contains(go) => {
            let go = *go;
            let mut atomic = object.atomic;
            open.push(go);
            let mut fields: Vec<Field> =
                object.fields.iter().map(|it| it.retyped(as_it_was(&it.ty, open))).collect();
            open.pop();
            (revert(go, &mut fields, &mut atomic) || fields.iter().any(differs)).then(|| {
                let fields = Part::Owned(fields.into());
                let others = Others::Undeclared;
                Type::Object(Object { go: Some(go), fields, others, atomic })
            })
        }
        _ => None,
    };
    Part::or(changed, ty)
}
