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
use serde_json::Value;
use tokio::time::{Instant, sleep, timeout};

use super::{Engine, wire};
use crate::{
    plan::served,
    watch::{
        feed::{Event, Feed, Health, Wake},
        registry::Parents,
    },
};

/// How often discovery is asked for a kind that is not served, and how long it may take.
const BETWEEN_DISCOVERIES: Duration = Duration::from_secs(5);
/// For one page of a list, or for a watch to open.
const TIMEOUT: Duration = Duration::from_secs(60);
/// The server ends a watch after 290 seconds, so one that is silent for longer is dead.
const LONGEST_SILENCE: Duration = Duration::from_secs(310);
/// A watch that has lasted so long makes up for the failures before it.
const LONG_ENOUGH: Duration = Duration::from_secs(30);
const PAGE: u32 = 500;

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

    /// A version that has expired cannot be resumed from. Without the right to watch, only lists can
    /// show what changes.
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
            let (watch, has_lasted) = (self.feed.watch(), began.elapsed() >= LONG_ENOUGH);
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

    fn tell(&self, event: Event) {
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
            let event = line.ok().and_then(|line| serde_json::from_str::<Value>(&line).ok());
            self.take_in(event.filter(Value::is_object).ok_or(End::Broken)?)?;
        }
        Ok(End::Closed)
    }

    fn take_in(&mut self, mut event: Value) -> Result<(), End> {
        let object = event["object"].take();
        let version = object["metadata"]["resourceVersion"].as_str().map(String::from);
        match event["type"].as_str() {
            Some("ADDED" | "MODIFIED") => self.tell(Event::Changed(object)),
            Some("DELETED") => self.tell(Event::Deleted(object)),
            Some("BOOKMARK") => {}
            _ => {
                let code = object["code"].as_u64().and_then(|code| code.try_into().ok());
                return Err(code.map_or(End::Broken, End::Refused));
            }
        }
        self.version = version.or(self.version.take());
        Ok(())
    }

    /// RBAC answers before the server looks for the kind, so a list would not always tell.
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

    /// Returns the version of the list.
    async fn list(&self, url: &core::Request) -> Result<String, End> {
        self.tell(Event::ListBegins);
        let mut params = ListParams::default().limit(PAGE);
        loop {
            let request = match self.feed.selector() {
                Some(selector) => url.list(&params.clone().labels(selector)),
                None => url.list_metadata(&params),
            };
            let listing = wire::exchange(&self.engine.client, &self.feed.watch().place, request);
            let page = timeout(TIMEOUT, listing).await.map_err(|_| End::Broken)?.result;
            let mut page = page.map_err(|error| End::of(&error))?;
            if let Some(Value::Array(items)) = page.get_mut("items").map(Value::take) {
                items.into_iter().for_each(|item| self.tell(Event::Listed(item)));
            }
            let text = |name: &str| page["metadata"][name].as_str().filter(|it| !it.is_empty());
            params.continue_token = text("continue").map(Into::into);
            if params.continue_token.is_none() {
                self.tell(Event::ListEnds);
                return Ok(text("resourceVersion").unwrap_or_default().into());
            }
        }
    }
}
