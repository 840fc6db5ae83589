//! The least RBAC role that covers some requests.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::rbac::v1::{ClusterRole, PolicyRule};
use kube::api::ObjectMeta;

use crate::{Request, Requests};

/// The built-in roles let every user read these paths, and those below them.
const PUBLIC_PATHS: [&str; 7] = ["api", "apis", "healthz", "livez", "openapi", "readyz", "version"];

type Verbs<'r> = BTreeSet<&'r str>;

impl Requests {
    /// The least role that allows these requests, whether or not the server did. It goes by group,
    /// resource and verb, and not by names or namespaces.
    ///
    /// It cannot know of the rights that admission asks for, such as `bind`, `escalate`, or an
    /// `update` of an owner's `finalizers`. Nor does it cover code that the test did not reach.
    ///
    /// ```
    /// async fn print_role(audit: &becalm_testenv::Audit) -> Result<(), Box<dyn std::error::Error>> {
    ///     let role = audit.requests().await?.user("my-operator").least_role("my-operator");
    ///     println!("{}", serde_json::to_string_pretty(&role)?);
    ///     Ok(())
    /// }
    /// ```
    pub fn least_role(&self, name: &str) -> ClusterRole {
        let mut by_resource = BTreeMap::<(&str, String), Verbs<'_>>::new();
        let mut by_path = BTreeMap::<&str, Verbs<'_>>::new();
        for request in self.iter() {
            let Some(resource) = request.resource() else {
                if !is_public(request) {
                    by_path.entry(request.path()).or_default().insert(request.verb());
                }
                continue;
            };
            let subresource = request.subresource().map(|name| format!("/{name}"));
            let resource = format!("{resource}{}", subresource.unwrap_or_default());
            let verbs = by_resource.entry((request.group(), resource)).or_default();
            verbs.insert(request.verb());
            // An apply or an update that creates its object needs this verb as well.
            if request.code() == Some(201) {
                verbs.insert("create");
            }
        }

        let mut by_verbs = BTreeMap::<(&str, Verbs<'_>), Vec<String>>::new();
        for ((group, resource), verbs) in by_resource {
            by_verbs.entry((group, verbs)).or_default().push(resource);
        }
        let rule = |verbs: Verbs<'_>| PolicyRule {
            verbs: verbs.into_iter().map(Into::into).collect(),
            ..PolicyRule::default()
        };
        let for_resources = by_verbs.into_iter().map(|((group, verbs), resources)| PolicyRule {
            api_groups: Some(vec![group.into()]),
            resources: Some(resources),
            ..rule(verbs)
        });
        let for_paths = by_path.into_iter().map(|(path, verbs)| PolicyRule {
            non_resource_urls: Some(vec![path.into()]),
            ..rule(verbs)
        });
        ClusterRole {
            metadata: ObjectMeta { name: Some(name.into()), ..ObjectMeta::default() },
            rules: Some(for_resources.chain(for_paths).collect()),
            ..ClusterRole::default()
        }
    }
}

fn is_public(request: &Request) -> bool {
    let first = request.path().split('/').nth(1).unwrap_or_default();
    request.verb() == "get" && PUBLIC_PATHS.contains(&first)
}
