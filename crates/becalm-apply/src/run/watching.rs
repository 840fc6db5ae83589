//! Keeps one cache up to date, by a list and then a watch.
//!
//! kube's watcher does not tell when a broken watch has resumed, and a cache is believed only while its
//! watch is open.

use std::{
    pin::pin,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use futures::{AsyncBufReadExt, StreamExt};
use kube::{
    api::{ListParams, WatchParams},
    core,
};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::{Instant, sleep, timeout};

use super::{Engine, wire};
use crate::{
    plan::served,
    watch::{
        feed::{Event, Feed, Health, Wake},
        item::Item,
        registry::Parents,
    },
};

/// How often discovery is asked for a kind that is not served, and how long it may take.
const BETWEEN_DISCOVERIES: Duration = Duration::from_secs(5);
/// How long to wait for one page of a list, or for a watch to open.
const TIMEOUT: Duration = Duration::from_secs(60);
/// The server ends a watch after 290 seconds, so one that is silent for longer is dead.
const LONGEST_SILENCE: Duration = Duration::from_secs(310);
/// A watch that has lasted this long resets the count of failures.
const LONG_ENOUGH: Duration = Duration::from_secs(30);
const PAGE: u32 = 500;

#[derive(Deserialize)]
struct Page<'t> {
    #[serde(default)]
    metadata: core::ListMeta,
    #[serde(borrow)]
    items: Option<Vec<&'t RawValue>>,
}

#[derive(Deserialize)]
struct WatchEvent<'t> {
    r#type: String,
    #[serde(borrow)]
    object: &'t RawValue,
}

/// Why a list or a watch has ended.
#[derive(Clone, Copy, Debug, PartialEq)]
enum End {
    /// The server has closed the watch in good order.
    Closed,
    Absent(Health),
    Refused(u16),
    /// There was no answer, or none that could be read. That is never quoted, as it may be a Secret.
    Broken,
}

impl End {
    fn of(error: &kube::Error) -> Self {
        if let kube::Error::Api(status) = error { Self::Refused(status.code) } else { Self::Broken }
    }

    /// Whether the next attempt must start with a list. A watch cannot resume from an expired
    /// version. Without the right to watch, only lists show changes.
    fn needs_a_list(self) -> bool {
        matches!(self, Self::Absent(_) | Self::Refused(403..=405 | 410 | 504))
    }
}

/// The longest pause after so many failures in a row. It grows from half a second to a minute.
fn longest_pause(failures: u32) -> Duration {
    (Duration::from_millis(250) * (1 << failures.min(8))).min(Duration::from_secs(60))
}

struct Task {
    engine: Engine,
    feed: Arc<dyn Feed>,
    parents: Arc<dyn Parents>,
    /// The version to resume from.
    version: Option<String>,
}

impl Drop for Task {
    fn drop(&mut self) {
        self.feed.watch().set_health(Health::Down);
    }
}

pub(crate) fn keep_up(
    engine: Engine,
    feed: Arc<dyn Feed>,
    parents: Arc<dyn Parents>,
) -> impl Future<Output = ()> {
    Task { engine, feed, parents, version: None }.run()
}

impl Task {
    async fn run(mut self) {
        let mut failures = 0;
        loop {
            let began = Instant::now();
            let (Ok(end) | Err(end)) = self.list_and_watch().await;
            let watch = self.feed.watch();
            let has_lasted = began.elapsed() >= LONG_ENOUGH;
            self.version.take_if(|_| end.needs_a_list());
            failures =
                if has_lasted && watch.health() == Health::Running { 0 } else { failures + 1 };
            if let End::Absent(health) = end {
                [Event::ListBegins, Event::ListEnds].into_iter().for_each(|event| self.tell(event));
                if !watch.awaits_kind.load(Ordering::Relaxed) {
                    return;
                }
                watch.set_health(health);
                failures = 0;
                sleep(BETWEEN_DISCOVERIES).await;
            } else if failures > 0 || end != End::Closed {
                watch.set_health(Health::Down);
                if failures == 3 {
                    tracing::warn!(
                        "cannot watch {} ({end:?}), so sets ask the server",
                        watch.place
                    );
                }
                sleep(longest_pause(failures).mul_f64(0.5 + fastrand::f64() / 2.0)).await;
            }
        }
    }

    fn tell(&self, event: Event<'_>) {
        self.parents.wake(Wake::These(self.feed.absorb(event)));
    }

    async fn list_and_watch(&mut self) -> Result<End, End> {
        let url = core::Request::new(self.feed.watch().place.collection());
        if self.version.is_none() {
            self.check_served().await?;
            self.version = Some(self.list(&url).await?);
        }
        let version = self.version.as_deref().unwrap_or_default();
        let request = match self.feed.selector() {
            Some(selector) => url.watch(&WatchParams::default().labels(selector), version),
            None => url.watch_metadata(&WatchParams::default(), version),
        };
        let opening = self.engine.client.request_stream(request.map_err(|_| End::Broken)?);
        let body = timeout(TIMEOUT, opening).await.map_err(|_| End::Broken)?;
        let mut lines = pin!(body.map_err(|error| End::of(&error))?.lines());
        self.parents.wake(self.feed.watch().set_health(Health::Running));
        while let Some(line) =
            timeout(LONGEST_SILENCE, lines.next()).await.map_err(|_| End::Broken)?
        {
            self.take_in(&line.map_err(|_| End::Broken)?)?;
        }
        Ok(End::Closed)
    }

    fn take_in(&mut self, line: &str) -> Result<(), End> {
        let event: WatchEvent<'_> = serde_json::from_str(line).map_err(|_| End::Broken)?;
        if event.r#type == "ERROR" {
            let status = serde_json::from_str::<core::Status>(event.object.get());
            return Err(status.map_or(End::Broken, |status| End::Refused(status.code)));
        }
        let item = Item::read(event.object).ok_or(End::Broken)?;
        let version = item.metadata.resource_version.clone();
        match &*event.r#type {
            "ADDED" | "MODIFIED" => self.tell(Event::Changed(item)),
            "DELETED" => self.tell(Event::Deleted(item)),
            "BOOKMARK" => {}
            _ => return Err(End::Broken),
        }
        self.version = version.or(self.version.take());
        Ok(())
    }

    /// Asks discovery whether the kind is served. A list would not always tell, since RBAC refuses
    /// before the server looks for the kind.
    async fn check_served(&self) -> Result<(), End> {
        let watch = self.feed.watch();
        let asking =
            self.engine.ask(&watch.place, |answers| served::in_any_version(answers, &watch.place));
        match timeout(BETWEEN_DISCOVERIES, asking).await {
            Ok(Ok(None)) => return Err(End::Absent(Health::NotServed)),
            Ok(Ok(Some(served))) if served.resource.version != watch.place.resource.version => {
                return Err(End::Absent(Health::OtherVersion));
            }
            Ok(_) => {}
            // An aggregated API that is down will not answer the list either.
            Err(_) => watch.give_up_starting(),
        }
        Ok(())
    }

    /// Lists all objects into the cache, and returns the list's resource version.
    async fn list(&self, url: &core::Request) -> Result<String, End> {
        self.tell(Event::ListBegins);
        let mut params = ListParams::default().limit(PAGE);
        loop {
            let request = match self.feed.selector() {
                Some(selector) => url.list(&params.clone().labels(selector)),
                None => url.list_metadata(&params),
            };
            let request = request.map_err(|_| End::Broken)?;
            let body = timeout(TIMEOUT, wire::read(&self.engine.client, request)).await;
            let body = body.map_err(|_| End::Broken)?.map_err(|error| End::of(&error))?;
            let page: Page<'_> = serde_json::from_slice(&body).map_err(|_| End::Broken)?;
            for raw in page.items.into_iter().flatten() {
                self.tell(Event::Listed(Item::read(raw).ok_or(End::Broken)?));
            }
            params.continue_token = page.metadata.continue_.filter(|it| !it.is_empty());
            if params.continue_token.is_none() {
                self.tell(Event::ListEnds);
                return Ok(page.metadata.resource_version.unwrap_or_default());
            }
        }
    }
}
