//! How much longer each stored message is kept, by when it was last written.

use std::{collections::BTreeMap, time::Duration};

use k8s_openapi::{apimachinery::pkg::apis::meta::v1::ObjectMeta, jiff::Timestamp};
use serde_json::Value;

#[derive(Debug, Default)]
pub(crate) struct Keeping {
    /// In a keyed list, managedFields tell who has written each condition's message.
    by_type: BTreeMap<String, Duration>,
    otherwise: Duration,
}

impl Keeping {
    pub(crate) fn new(time: Duration, latest: &ObjectMeta, now: Timestamp) -> Self {
        // The server cuts its time to the second, so the write may be up to one second younger.
        let left = |written: Timestamp| {
            let age = now.as_second() - written.as_second() - 1;
            time.saturating_sub(Duration::from_secs(age.max(0).unsigned_abs()))
        };
        let mut by_type = BTreeMap::<String, Duration>::new();
        let mut of_whole_list = None;
        for entry in latest.managed_fields.iter().flatten().filter(|_| !time.is_zero()) {
            let fields = entry
                .fields_v1
                .as_ref()
                .and_then(|it| it.0["f:status"]["f:conditions"].as_object());
            let Some((fields, written)) = fields.zip(entry.time.as_ref()) else { continue };
            let left = left(written.0);
            let mut items = fields
                .iter()
                .filter_map(|(key, owned)| Some((key.strip_prefix("k:")?, owned)))
                .peekable();
            of_whole_list =
                of_whole_list.max(Some(if items.peek().is_none() { left } else { Duration::ZERO }));
            for (key, _) in items.filter(|(_, owned)| owned["f:message"].is_object()) {
                let key: Value = serde_json::from_str(key).unwrap_or_default();
                let known =
                    by_type.entry(key["type"].as_str().unwrap_or_default().into()).or_insert(left);
                // If two managers own a message, the earlier one wrote it, and the later one
                // applied the same value.
                *known = left.min(*known);
            }
        }
        Self { by_type, otherwise: of_whole_list.unwrap_or(time) }
    }

    pub(crate) fn time_left(&self, type_: &str) -> Duration {
        self.by_type.get(type_).copied().unwrap_or(self.otherwise)
    }
}
