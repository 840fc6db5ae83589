//! Watches one kind. It starts from the present version, so it never sees an object that stays quiet.

use std::{
    collections::{BTreeMap, BTreeSet},
    pin::pin,
    sync::Arc,
    time::Duration,
};

use futures::{AsyncBufReadExt, StreamExt};
use parking_lot::{Mutex, MutexGuard};
use serde_json::Value;
use tokio::{
    sync::oneshot,
    time::{Instant, sleep, timeout},
};

use super::requests::{Requests, Setback};
use crate::Detector;

/// The server is asked to end a watch after this, so one that is silent for much longer is dead.
const WATCH_SECONDS: u64 = 240;
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// What the watches of all kinds share.
pub(super) struct Shared {
    pub(super) requests: Requests,
    pub(super) began: Instant,
    pub(super) seen: Mutex<Seen>,
}

#[derive(Default)]
pub(super) struct Seen {
    pub(super) detector: Detector,
    /// The first setback of each kind or API version that has had one, and whether it came after the start.
    pub(super) setbacks: BTreeMap<String, (bool, Setback)>,
    /// The kinds whose watch works now.
    pub(super) watched: BTreeSet<String>,
}

impl Shared {
    pub(super) fn seen(&self) -> MutexGuard<'_, Seen> {
        self.seen.lock()
    }
}

pub(super) struct Follower {
    pub(super) shared: Arc<Shared>,
    pub(super) kind: String,
    pub(super) url: String,
    /// This sender is dropped once the first try to open the watch has succeeded or failed.
    pub(super) is_starting: Option<oneshot::Sender<()>>,
}

impl Follower {
    pub(super) async fn run(mut self) {
        let mut version = None;
        let mut pause = Duration::from_secs(1);
        loop {
            let began = Instant::now();
            match self.watch(&mut version).await {
                Ok(()) => {}
                Err(Setback::Refused(410)) => version = None,
                Err(setback) => {
                    let mut seen = self.shared.seen();
                    seen.watched.remove(&self.kind);
                    seen.setbacks
                        .entry(self.kind.clone())
                        .or_insert((self.is_starting.is_none(), setback.clone()));
                    if let Setback::Refused(403..=405) = setback {
                        return;
                    }
                }
            }
            self.is_starting = None;
            if began.elapsed() > LONGEST_PAUSE {
                pause = Duration::from_secs(1);
            }
            sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    /// Runs one watch until it ends. `version` is the resource version to resume from.
    async fn watch(&mut self, version: &mut Option<String>) -> Result<(), Setback> {
        let shared = self.shared.clone();
        let url = &self.url;
        let version_of = |it: &Value| it["metadata"]["resourceVersion"].as_str().map(String::from);
        if version.is_none() {
            *version = version_of(&shared.requests.list_metadata(&format!("{url}?limit=1")).await?);
        }
        let query = form_urlencoded::Serializer::new(String::new())
            .append_pair("watch", "true")
            .append_pair("allowWatchBookmarks", "true")
            .append_pair("timeoutSeconds", &WATCH_SECONDS.to_string())
            .append_pair("resourceVersion", version.as_deref().unwrap_or_default())
            .finish();
        let url = format!("{url}?{query}");
        let mut lines = pin!(shared.requests.watch(&url).await?.lines());
        shared.seen().watched.insert(self.kind.clone());
        self.is_starting = None;

        let patience = Duration::from_secs(WATCH_SECONDS + 30);
        while let Some(line) = timeout(patience, lines.next()).await.map_err(|_| Setback::Silent)? {
            let line = line.map_err(|_| Setback::Broken("the connection has broken".into()))?;
            // An object may be nested too deeply to be read, and that must not stop the others.
            let Ok(event) = serde_json::from_str::<Value>(&line) else { continue };
            let object = &event["object"];
            let at = shared.began.elapsed();
            match event["type"].as_str() {
                Some("ADDED" | "MODIFIED") => {
                    shared.seen().detector.changed(&self.kind, object, at)
                }
                Some("DELETED") => shared.seen().detector.deleted(&self.kind, object),
                Some("BOOKMARK") => {}
                _ => {
                    let code = object["code"].as_u64().and_then(|it| it.try_into().ok());
                    return Err(Setback::Refused(code.unwrap_or(500)));
                }
            }
            *version = version_of(object).or(version.take());
        }
        Ok(())
    }
}
