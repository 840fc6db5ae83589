//! Deployments, DaemonSets and StatefulSets.

use super::{Rule, converted};
use crate::{
    schema::Go,
    value::{
        Draft,
        Node::{self, Int, Str},
    },
};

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
        Go::AppsDeployment => Rule::defaults(&[], converted::deployment),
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
