//! Deployments, DaemonSets and StatefulSets.

use super::Rule;
use crate::{
    schema::Go,
    value::{
        Draft,
        Node::{self, Int, Str},
    },
};

const ROLLBACK_TO: &str = "deprecated.deployment.rollback.to";
const TEMPLATE_GENERATION: &str = "deprecated.daemonset.template.generation";
const DEPLOYMENT_ROLLOUT: Node<'static> =
    Node::map(&[("maxSurge", Str("25%")), ("maxUnavailable", Str("25%"))]);
const DAEMON_SET_ROLLOUT: Node<'static> =
    Node::map(&[("maxSurge", Int(0)), ("maxUnavailable", Int(1))]);

#[inline]
pub(super) fn rule(go: Go) -> Option<Rule> {
    Some(match go {
        Go::AppsDeploymentStrategy => {
            Rule::defaults(&["rollingUpdate"], |strategy| rolling(strategy, DEPLOYMENT_ROLLOUT))
        }
        Go::AppsDaemonSetUpdateStrategy => {
            Rule::defaults(&["rollingUpdate"], |strategy| rolling(strategy, DAEMON_SET_ROLLOUT))
        }
        Go::AppsRollingUpdateDeployment | Go::AppsRollingUpdateDaemonSet => {
            Rule::defaults(&["maxSurge", "maxUnavailable"], |_| {})
        }
        Go::AppsStatefulSetUpdateStrategy => {
            Rule::defaults(&["rollingUpdate", "type"], |strategy| {
                // Naming the default type suppresses the default `rollingUpdate`.
                if !strategy.has("type") {
                    strategy.set("type", Str("RollingUpdate"));
                    strategy.fill("rollingUpdate.partition", Int(0));
                }
            })
        }
        // Conversion reads this annotation as a number, and writes it again.
        Go::AppsDeployment => Rule::defaults(&[], |deployment| {
            let revision = deployment.get("metadata.annotations").member(ROLLBACK_TO);
            if let Some(revision) = revision.and_then(|it| it.text().parse::<i64>().ok()) {
                let text = deployment.arena.alloc_str(&revision.to_string());
                deployment.set_key("metadata.annotations", ROLLBACK_TO, Str(text));
            }
        }),
        Go::AppsStatefulSetSpec => Rule::defaults(&[], |spec| {
            spec.each("volumeClaimTemplates", |claim| {
                claim.set("apiVersion", Str("v1"));
                claim.set("kind", Str("PersistentVolumeClaim"));
            });
        }),
        // The server counts this annotation itself, whatever is sent.
        Go::AppsDaemonSet => Rule::update(|set, stored| {
            let generation = stored.at("metadata.annotations").member(TEMPLATE_GENERATION);
            set.set_key(
                "metadata.annotations",
                TEMPLATE_GENERATION,
                generation.unwrap_or(Node::Null),
            );
        }),
        _ => return None,
    })
}

fn rolling(strategy: &mut Draft<'_>, defaults: Node<'static>) {
    if strategy.text("type") == "RollingUpdate" {
        strategy.fill_members("rollingUpdate", defaults);
    }
}
