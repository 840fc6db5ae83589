//! Decides from a parent's finalizers what its pass is to do.

use kube::core::ObjectMeta;

/// The finalizers that are ours.
pub(crate) struct Finalizers {
    /// The finalizer of the user's clean-up, which every parent gets.
    pub(crate) of_clean_up: Option<String>,
    /// Without a clean-up, a parent gets this one when a child first needs it.
    pub(crate) of_children: String,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Stage<'f> {
    /// The finalizer has to be stored before the reconciler may run.
    Hold(&'f str),
    /// The reconciler runs. Unless a finalizer of ours holds the parent, the set refuses a child
    /// that the garbage collector would not delete.
    Reconcile { is_held: bool },
    /// The sets are taken down, and then our finalizers are removed.
    Finalize { cleans_up: bool },
    /// The parent is being deleted, and no finalizer of ours holds it.
    Leave,
}

impl Finalizers {
    /// Our finalizers that the parent has.
    pub(crate) fn on(&self, parent: &ObjectMeta) -> Vec<&str> {
        let listed = parent.finalizers.as_deref().unwrap_or_default();
        let ours = self.of_clean_up.iter().chain([&self.of_children]);
        ours.filter(|it| listed.contains(it)).map(String::as_str).collect()
    }

    pub(crate) fn stage(&self, parent: &ObjectMeta) -> Stage<'_> {
        let held_by = self.on(parent);
        let of_clean_up = self.of_clean_up.as_deref();
        let cleans_up = of_clean_up.is_some_and(|it| held_by.contains(&it));
        match (parent.deletion_timestamp.is_some(), of_clean_up) {
            (true, _) if held_by.is_empty() => Stage::Leave,
            (true, _) => Stage::Finalize { cleans_up },
            (false, Some(name)) if !cleans_up => Stage::Hold(name),
            (false, _) => Stage::Reconcile { is_held: !held_by.is_empty() },
        }
    }
}

#[test]
fn work_begins_under_the_finalizer_and_is_cleaned_up_only_if_it_began() {
    for (has_clean_up, listed, is_going, expected) in [
        (false, "other", false, Stage::Reconcile { is_held: false }),
        (false, "children", false, Stage::Reconcile { is_held: true }),
        (false, "other", true, Stage::Leave),
        (false, "children", true, Stage::Finalize { cleans_up: false }),
        (true, "other", false, Stage::Hold("buckets")),
        (true, "children", false, Stage::Hold("buckets")),
        (true, "buckets", false, Stage::Reconcile { is_held: true }),
        (true, "other", true, Stage::Leave),
        (true, "children", true, Stage::Finalize { cleans_up: false }),
        (true, "buckets", true, Stage::Finalize { cleans_up: true }),
    ] {
        let of_clean_up = has_clean_up.then(|| "buckets".into());
        let finalizers = Finalizers { of_clean_up, of_children: "children".into() };
        let time = is_going.then_some("2026-01-01T00:00:00Z");
        let parent = serde_json::json!({"finalizers": [listed], "deletionTimestamp": time});
        assert_eq!(finalizers.stage(&serde_json::from_value(parent).unwrap()), expected);
    }
}
