//! The core group, apart from pods and Services.

use super::Rule;
use crate::{
    schema::{Go, scalar::base64},
    value::{Draft, Node},
};

#[inline]
pub(super) fn rule(go: Go) -> Option<Rule> {
    Some(match go {
        Go::CoreSecret => {
            Rule { folded: Some(["data", "stringData"]), ..Rule::defaults(&[], secret) }
        }
        Go::CoreNamespace => Rule::update(namespace),
        Go::CoreLimitRangeItem => Rule::defaults(&[], limit_range_item),
        Go::CoreNodeSpec => Rule::defaults(&[], pod_cidrs),
        Go::CoreNode => {
            Rule { assigned: &["spec.podCIDR", "spec.podCIDRs", "spec.providerID"], ..Rule::NONE }
        }
        Go::CoreReplicationController => Rule::defaults(&[], |controller| {
            let labels = controller.get("spec.template.metadata.labels");
            controller.fill("spec.selector", labels);
            controller.fill("metadata.labels", labels);
        }),
        Go::CoreServiceAccount => Rule::update(|account, _| {
            account.each("secrets", |reference| {
                reference.node =
                    Node::EMPTY.with(reference.arena, "name", reference.node.member("name"));
            });
        }),
        Go::CorePersistentVolumeClaim => Rule {
            assigned: &["spec.storageClassName", "spec.volumeName"],
            ..Rule::update(|claim, stored| {
                claim.edit("spec", |spec| data_sources(spec, stored.at("spec")))
            })
        },
        _ => return None,
    })
}

fn secret(secret: &mut Draft<'_>) {
    let arena = secret.arena;
    let encoded = secret
        .get("stringData")
        .entries()
        .iter()
        .map(|(key, text)| (*key, base64(arena, text.text().as_bytes())));
    secret.overlay("data", secret.get("data"), Node::map(arena.alloc_slice_fill_iter(encoded)));
    secret.remove("stringData");
}

fn namespace<'a>(namespace: &mut Draft<'a>, stored: Node<'a>) {
    namespace.set_key("metadata.labels", "kubernetes.io/metadata.name", stored.at("metadata.name"));
    namespace.set("spec.finalizers", stored.at("spec.finalizers"));
}

fn limit_range_item(item: &mut Draft<'_>) {
    if item.text("type") == "Container" {
        for (path, source) in
            [("default", "max"), ("defaultRequest", "default"), ("defaultRequest", "min")]
        {
            item.fill_members(path, item.get(source));
        }
    }
}

fn pod_cidrs(spec: &mut Draft<'_>) {
    let single = spec.get("podCIDR");
    let first = spec.get("podCIDRs").items().first().copied();
    if single.is_null() {
        spec.set("podCIDR", first.unwrap_or(Node::Null));
    } else if first != Some(single) {
        spec.set("podCIDRs", spec.list(&[single]));
    }
}

fn data_sources<'a>(spec: &mut Draft<'a>, stored: Node<'a>) {
    let is_new = |field| stored.at(field).is_null();
    if is_new("dataSourceRef") && !spec.text("dataSourceRef.namespace").is_empty() {
        spec.remove("dataSourceRef");
    }
    let source = (spec.text("dataSource.apiGroup"), spec.text("dataSource.kind"));
    let is_classic = matches!(
        source,
        ("", "PersistentVolumeClaim") | ("snapshot.storage.k8s.io", "VolumeSnapshot")
    );
    if is_new("dataSource") && is_new("dataSourceRef") && !spec.has("dataSourceRef") && !is_classic
    {
        spec.remove("dataSource");
    }
    spec.fill("dataSourceRef", spec.get("dataSource"));
    if spec.text("dataSourceRef.namespace").is_empty() {
        spec.fill("dataSource", spec.get("dataSourceRef").with(spec.arena, "namespace", None));
    }
}
