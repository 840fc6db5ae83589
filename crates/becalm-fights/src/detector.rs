//! Follows the objects that change.

use std::{collections::BTreeMap, fmt, time::Duration};

use serde_json::Value;

use crate::{
    Fight, explain,
    fight::{self, Key},
    history::History,
    owners::Writer,
    recent::Recent,
    rules,
};

const MOST_BYTES: usize = 32 << 20;
pub(crate) const MOST_FIGHTS: usize = 5000;

/// Finds loops among the versions of objects that it is shown, as a watch gives them. It holds only the
/// objects that have changed of late, in some 32 MB.
///
/// ```
/// use becalm_fights::{Detector, FightKind};
/// use serde_json::json;
/// use std::time::Duration;
///
/// let mut detector = Detector::new();
/// for second in 0..10 {
///     let metadata = json!({"name": "a", "namespace": "shop", "resourceVersion": second.to_string()});
///     let widget = json!({"metadata": metadata, "status": {"checkedAt": format!("12:00:0{second}")}});
///     detector.changed("widgets.example.com", &widget, Duration::from_secs(second));
/// }
/// let fight = &detector.fights(Duration::from_secs(10))[0];
/// assert_eq!(fight.kind(), FightKind::Time);
/// assert_eq!(fight.to_string(), "widgets shop/a  60/min  only status.checkedAt (writer unknown)");
/// ```
pub struct Detector {
    histories: Recent<Key, History>,
    /// The loops that have gone on for long. They are reported even if they end.
    established: BTreeMap<Key, Fight>,
}

impl Default for Detector {
    fn default() -> Self {
        Self { histories: Recent::new(MOST_BYTES), established: BTreeMap::new() }
    }
}

impl Detector {
    /// A detector that has seen nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Takes in a version of an object, with its managedFields. `resource` is the plural with the group,
    /// such as `deployments.apps`. `at` may count from any start, as long as that is always the same.
    pub fn changed(&mut self, resource: &str, object: &Value, at: Duration) {
        self.note_version(key_of(resource, object), object, Writer::Unknown, at);
    }

    /// Takes in that an object has gone. The arguments are as for [`changed`](Self::changed).
    pub fn deleted(&mut self, resource: &str, object: &Value) {
        self.note_deletion(key_of(resource, object), Some(object));
    }

    /// The loops that go on `now`, and those that went on for long, with the fastest first.
    pub fn fights(&self, now: Duration) -> Vec<Fight> {
        fight::ranked(self.fights_by_key(now).into_values().collect())
    }

    pub(crate) fn fights_by_key(&self, now: Duration) -> BTreeMap<Key, Fight> {
        let mut fights = self.established.clone();
        for (key, history) in self.histories.iter() {
            fights.extend(judge(key, history, Some(now)).map(|fight| (key.clone(), fight)));
        }
        fights
    }

    pub(crate) fn note_version(&mut self, key: Key, object: &Value, sender: Writer, at: Duration) {
        if Key::is_always_busy(&key.resource, &key.group) {
            return;
        }
        let mut history = self.histories.take(&key).unwrap_or_default();
        history.note_version(&key, object, sender, at);
        let has_room = self.established.len() < MOST_FIGHTS || self.established.contains_key(&key);
        if has_room && history.writes.is_multiple_of(rules::MANY_CHANGES / 2) {
            self.established.extend(judge(&key, &history, None).map(|fight| (key.clone(), fight)));
        }
        self.keep(key, history);
    }

    pub(crate) fn note_deletion(&mut self, key: Key, last: Option<&Value>) {
        let mut history = self.histories.take(&key).unwrap_or_default();
        history.note_deletion(last);
        self.keep(key, history);
    }

    fn keep(&mut self, key: Key, history: History) {
        let bytes = key.bytes() + history.bytes();
        self.histories.put(key, history, bytes);
    }
}

fn judge(key: &Key, history: &History, now: Option<Duration>) -> Option<Fight> {
    explain::fight(key, history, rules::evidence(key, history, now))
}

fn key_of(resource: &str, object: &Value) -> Key {
    let (resource, group) = resource.split_once('.').unwrap_or((resource, ""));
    let text = |name: &str| object["metadata"][name].as_str().unwrap_or_default().to_owned();
    Key {
        resource: resource.into(),
        group: group.into(),
        namespace: text("namespace"),
        name: text("name"),
    }
}

/// Leaves the objects out, since they may be Secrets.
impl fmt::Debug for Detector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Detector").finish_non_exhaustive()
    }
}
