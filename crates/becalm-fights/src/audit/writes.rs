//! Works out what each successful write has done, as far as the log's level shows.

use std::mem;

use serde_json::Value;

use super::entry::Entry;
use crate::{FightKind, Requester, text::shortened};

const MOST_WRITERS: usize = 4;
const LONGEST_VERSION: usize = 32;

/// A requester, and whether it is one of Kubernetes' own components.
type Sender = (Requester, bool);

/// What the last writes of one object have shown.
#[derive(Default)]
pub(super) struct LastWrites {
    /// The version that the last write gave. Without the response, it is the one that it started from.
    version: String,
    /// Who has sent the last write, if it is yet to be seen whether that changed anything.
    unjudged: Option<Sender>,
    /// Who has sent the last writes, with the latest first.
    pub(super) writers: Vec<Requester>,
    pub(super) creator: Option<Requester>,
    deleter: Option<Requester>,
}

pub(super) enum Effect {
    Deleted,
    Stored(Value),
    /// Many such writes are a fight of this kind.
    Suspect {
        kind: FightKind,
        sender: Sender,
    },
    Unseen,
}

impl LastWrites {
    pub(super) fn bytes(&self) -> usize {
        let others =
            [self.unjudged.as_ref().map(|it| &it.0), self.creator.as_ref(), self.deleter.as_ref()];
        let all = self.writers.iter().chain(others.into_iter().flatten());
        all.map(|it| 128 + it.user.len() + it.user_agent.len()).sum::<usize>() + 128
    }

    pub(super) fn deleter(&self) -> String {
        self.deleter.as_ref().map_or("it is not known by whom".into(), ToString::to_string)
    }

    pub(super) fn take_in(&mut self, entry: &Entry<'_>) -> Effect {
        let requester = entry.requester();
        self.writers.retain(|it| *it != requester);
        self.writers.truncate(MOST_WRITERS - 1);
        self.writers.insert(0, requester.clone());
        let unjudged = self.unjudged.take();
        let previous = mem::take(&mut self.version);
        if entry.verb == "delete" {
            self.deleter = Some(requester);
            return Effect::Deleted;
        }
        let is_created = entry.response_status.code == 201;
        if is_created {
            self.creator = Some(requester.clone());
        }

        let sender = (requester, entry.is_by_the_control_plane());
        let stored =
            entry.response_object.and_then(|it| serde_json::from_str::<Value>(it.get()).ok());
        let stored = stored.unwrap_or_default();
        if let Some(version) = stored["metadata"]["resourceVersion"].as_str() {
            self.version = shortened(version, LONGEST_VERSION);
            return match &*entry.object_ref.subresource {
                _ if self.version == previous => {
                    Effect::Suspect { kind: FightKind::NoChange, sender }
                }
                // The response is a Scale, and not the object.
                "scale" => Effect::Unseen,
                _ => Effect::Stored(stored),
            };
        }
        if is_created {
            return Effect::Suspect { kind: FightKind::Recreated, sender };
        }
        self.version = shortened(&entry.object_ref.resource_version, LONGEST_VERSION);
        self.unjudged = Some(sender.clone());
        // If an update starts from the same version as the one before it, that one changed nothing.
        match unjudged.filter(|_| !previous.is_empty() && self.version == previous) {
            Some(sender) => Effect::Suspect { kind: FightKind::NoChange, sender },
            None if sender.1 => Effect::Unseen,
            None => Effect::Suspect { kind: FightKind::RepeatedWrites, sender },
        }
    }
}
