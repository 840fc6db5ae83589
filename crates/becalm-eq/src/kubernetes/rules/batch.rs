//! Jobs.

use super::Rule;
use crate::{
    schema::Go,
    value::{
        Draft,
        Node::{self, Bool, Int, Str},
    },
};

const TEMPLATE_LABELS: &str = "spec.template.metadata.labels";
const GENERATED_LABELS: [&str; 4] = [
    "batch.kubernetes.io/controller-uid",
    "batch.kubernetes.io/job-name",
    "controller-uid",
    "job-name",
];

#[inline]
pub(super) fn rule(go: Go) -> Option<Rule> {
    Some(match go {
        Go::BatchJobSpec => Rule::defaults(
            &["backoffLimit", "completions", "parallelism", "podReplacementPolicy"],
            |_| {},
        ),
        Go::BatchJob => Rule {
            assigned: &["spec.selector"],
            generated: carry_generated_labels,
            ..Rule::defaults(&[], job)
        },
        _ => return None,
    })
}

/// The defaults of a Job. A CronJob's job template gets none of them.
fn job(job: &mut Draft<'_>) {
    job.fill("metadata.labels", job.get(TEMPLATE_LABELS));
    job.edit("spec", |spec| {
        if !spec.has("parallelism") {
            spec.set("parallelism", Int(1));
            spec.fill("completions", Int(1));
        }
        spec.fill(
            "backoffLimit",
            Int(if spec.has("backoffLimitPerIndex") { i32::MAX.into() } else { 6 }),
        );
        spec.fill(
            "podReplacementPolicy",
            Str(if spec.has("podFailurePolicy") { "Failed" } else { "TerminatingOrFailed" }),
        );
    });
}

/// Gives a Job's template the labels that the server generated for its selector.
fn carry_generated_labels<'a>(job: &mut Draft<'a>, stored: Node<'a>) {
    if stored.at("spec.manualSelector") == Bool(true) {
        return;
    }
    for label in GENERATED_LABELS {
        if let (None, Some(value)) =
            (job.get(TEMPLATE_LABELS).member(label), stored.at(TEMPLATE_LABELS).member(label))
        {
            job.set_key(TEMPLATE_LABELS, label, value);
        }
    }
}
