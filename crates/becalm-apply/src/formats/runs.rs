//! The record of what has run once. It is on the owner, since it has to outlive both the object that
//! ran and the process.
//!
//! Format 1 has an annotation for each name of a Job, and is only read. Format 2 has one for all.

use std::collections::BTreeMap;

use kube::core::ObjectMeta;
use serde_json::{Value, json};

use super::digest::digest;
use crate::model::Target;

pub(crate) const KEY: &str = "becalm.rs/runs";
const RUN_FOR: &str = "becalm.rs/run-for";
/// An entry is dropped once so many runs have ended after it was made or renewed.
const LIFETIME: u64 = 512;

/// What is stored in place of a value.
pub(crate) fn digest_of(value: &str) -> String {
    digest(json!(value))
}

/// Makes an object say which value it runs for.
pub(crate) fn mark(desired: &mut Value, digest: &str) {
    desired["metadata"]["annotations"][RUN_FOR] = json!(format!("v1:{digest}"));
}

/// The digest of the value that an object runs for.
pub(crate) fn marked(live: &ObjectMeta) -> Option<&str> {
    live.annotations.as_ref()?.get(RUN_FOR)?.strip_prefix("v1:")
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum End {
    Succeeded,
    /// The run has failed, and that was seen at this Unix time.
    Failed(u64),
}

/// The record of runs, read for the Jobs of one name. Its methods take the digest of a value.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Runs {
    name: String,
    format_1: Vec<String>,
    /// Each run's number, and the time of its failure or zero. The numbers count the runs that ended.
    entries: BTreeMap<String, (u64, u64)>,
}

impl Runs {
    /// Reads the record from the owner's annotations. It is `None` if they have a later format.
    pub(crate) fn read<'a>(
        annotation: impl Fn(&str) -> Option<&'a str>,
        target: &Target,
    ) -> Option<Self> {
        let name = digest(target.identity());
        let format_1 = match annotation(&format!("becalm.rs/ran-{name}")) {
            Some(text) => text.strip_prefix("v1:")?.split(',').map(Into::into).collect(),
            None => Vec::new(),
        };
        let entries = serde_json::from_str(annotation(KEY).unwrap_or("v2:{}").strip_prefix("v2:")?);
        Some(Self { name, format_1, entries: entries.ok()? })
    }

    pub(crate) fn write(&self) -> String {
        format!("v2:{}", json!(self.entries))
    }

    pub(crate) fn end_of(&self, value: &str) -> Option<End> {
        match self.entries.get(&self.id(value)) {
            _ if self.format_1.iter().any(|known| known == value) => Some(End::Succeeded),
            Some((_, 0)) => Some(End::Succeeded),
            Some((_, time)) => Some(End::Failed(*time)),
            None => None,
        }
    }

    /// Whether the record has this end already. A success stands for good, and so does a failure's time.
    pub(crate) fn has(&self, value: &str, end: End) -> bool {
        self.end_of(value).is_some_and(|known| known == End::Succeeded || end != End::Succeeded)
    }

    pub(crate) fn add(&mut self, value: &str, end: End) {
        if !self.has(value, end) {
            let number = self.last_number().saturating_add(1);
            let time = if let End::Failed(time) = end { time.max(1) } else { 0 };
            self.entries.insert(self.id(value), (number, time));
            self.entries.retain(|_, (earlier, _)| number - *earlier < LIFETIME);
        }
    }

    pub(crate) fn remove(&mut self, value: &str) {
        self.entries.remove(&self.id(value));
    }

    /// Keeps the entry of a value that is still wanted from being dropped. That counts as no run, so
    /// it makes no other entry older.
    pub(crate) fn renew(&mut self, value: &str) {
        let id = self.id(value);
        let last = self.last_number();
        if let Some(entry) = self.entries.get_mut(&id).filter(|it| last - it.0 >= LIFETIME / 2) {
            entry.0 = last;
        }
    }

    pub(crate) fn needs_renewal(&self, value: &str) -> bool {
        self.entries
            .get(&self.id(value))
            .is_some_and(|it| self.last_number() - it.0 >= LIFETIME / 2)
    }

    fn last_number(&self) -> u64 {
        self.entries.values().map(|(number, _)| *number).max().unwrap_or(0)
    }

    fn id(&self, value: &str) -> String {
        digest(json!([self.name, value]))[..16].into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(annotations: &Value) -> Option<Runs> {
        let resource = kube::core::ApiResource::erase::<k8s_openapi::api::batch::v1::Job>(&());
        let job = Target { resource, namespace: Some("n".into()), name: "migrate".into() };
        Runs::read(|key| annotations[key].as_str(), &job)
    }

    #[test]
    fn both_formats_are_fixed_and_a_later_one_is_not_read() {
        let old_key = "becalm.rs/ran-b6bfcaef14b7bee72eafad90b8d93909";
        assert_eq!(digest_of("app:2"), "9262301e2ce55868ef0853c6e215c2dc");
        let mut runs = read(&json!({old_key: "v1:a,b"})).unwrap();
        for (value, end) in [("b", End::Failed(5)), ("c", End::Succeeded), ("d", End::Failed(7))] {
            runs.add(value, end);
        }
        let text = r#"v2:{"1572fbdf2b917c2c":[2,7],"92cb73e6b79b24e9":[1,0]}"#;
        assert_eq!(runs.write(), text);
        let runs = read(&json!({old_key: "v1:a,b", "becalm.rs/runs": text})).unwrap();
        let succeeded = Some(End::Succeeded);
        assert_eq!(
            ["b", "c", "d", "e"].map(|value| runs.end_of(value)),
            [succeeded, succeeded, Some(End::Failed(7)), None]
        );
        assert_eq!(
            [json!({old_key: "v2:a"}), json!({KEY: "v3:{}"})].map(|it| read(&it)),
            [None, None]
        );
    }

    #[test]
    fn the_record_is_bounded_and_keeps_a_value_that_is_still_wanted() {
        let mut runs = read(&json!({})).unwrap();
        runs.add("wanted", End::Succeeded);
        let mut renewals = 0;
        for number in 0..1500 {
            runs.add(&number.to_string(), End::Succeeded);
            renewals += usize::from(runs.needs_renewal("wanted"));
            runs.renew("wanted");
        }
        assert_eq!((runs.end_of("wanted"), runs.end_of("0")), (Some(End::Succeeded), None));
        assert!(renewals == 5 && runs.write().len() < 16_000, "{renewals}");
    }
}
