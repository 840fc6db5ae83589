//! Finds the kinds that a server can watch. kube's discovery stops at the first group that is down.

use std::collections::HashSet;

use futures::future::join_all;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{
    APIGroup, APIGroupList, APIResource, APIResourceList,
};

use super::requests::{Requests, Setback};
use crate::fight::Key;

pub(super) struct Kind {
    group: String,
    /// The path of its group and version.
    root: String,
    resource: APIResource,
}

impl Kind {
    /// Such as `deployments.apps`.
    pub(super) fn name(&self) -> String {
        format!("{}.{}", self.resource.name, self.group).trim_end_matches('.').into()
    }

    pub(super) fn is_namespaced(&self) -> bool {
        self.resource.namespaced
    }

    pub(super) fn is_always_busy(&self) -> bool {
        Key::is_always_busy(&self.resource.name, &self.group)
    }

    /// Whether the kind has this name. As for kubectl, that is the plural, the kind or a short
    /// name, with or without the group.
    pub(super) fn is_called(&self, name: &str) -> bool {
        let (name, group) = name.split_once('.').unwrap_or((name, &self.group));
        let APIResource { name: plural, singular_name, kind, short_names, .. } = &self.resource;
        let mut names =
            [plural, singular_name, kind].into_iter().chain(short_names.iter().flatten());
        group == self.group && !name.is_empty() && names.any(|it| it.eq_ignore_ascii_case(name))
    }

    pub(super) fn url(&self, namespace: Option<&str>) -> String {
        let namespace = namespace.filter(|_| self.is_namespaced());
        let within = namespace.map(|it| format!("/namespaces/{it}")).unwrap_or_default();
        format!("{}{within}/{}", self.root, self.resource.name)
    }
}

/// The kinds, each in its preferred version, and the API versions that could not be asked.
pub(super) async fn discover(
    requests: &Requests,
) -> Result<(Vec<Kind>, Vec<(String, Setback)>), Setback> {
    let groups: APIGroupList = requests.get("/apis").await?;
    let mut versions = vec![("", "v1")];
    for APIGroup { name, preferred_version, versions: all, .. } in &groups.groups {
        let others = all.iter().filter(|it| Some(*it) != preferred_version.as_ref());
        versions
            .extend(preferred_version.iter().chain(others).map(|it| (&**name, &*it.group_version)));
    }
    let root = |group: &str, version: &str| {
        format!("/api{}/{version}", if group.is_empty() { "" } else { "s" })
    };
    let roots: Vec<String> = versions.iter().map(|(group, version)| root(group, version)).collect();
    let lists = join_all(roots.iter().map(|root| requests.get::<APIResourceList>(root))).await;

    let mut kinds = Vec::new();
    let mut failures = Vec::new();
    let mut names = HashSet::new();
    for (((group, version), root), list) in versions.into_iter().zip(roots).zip(lists) {
        let resources = list.map(|list| list.resources).unwrap_or_else(|setback| {
            failures.push((version.to_owned(), setback));
            Vec::new()
        });
        for resource in resources.into_iter().filter(|it| !it.name.contains('/')) {
            let kind = Kind { group: group.into(), root: root.clone(), resource };
            if kind.resource.verbs.iter().any(|verb| verb == "watch") && names.insert(kind.name()) {
                kinds.push(kind);
            }
        }
    }
    Ok((kinds, failures))
}
