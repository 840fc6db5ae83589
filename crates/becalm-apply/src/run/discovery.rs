//! Keeps a comparer for each API version in step with the server's version and schemas.
//!
//! Each document is fetched by a task of its own, so no call holds another up, and a call that is
//! dropped loses nothing. A call waits for such a task only briefly, unless it knows no schema at all.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use becalm_eq::{Comparer, Kubernetes};
use kube::{Client, core::ApiResource};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::{
    sync::watch,
    task::spawn_blocking,
    time::{Instant, timeout, timeout_at},
};

use super::wire;
use crate::{kinds, model::Target};

const BETWEEN_LOOKS: Duration = Duration::from_secs(30);
/// A new CRD takes a moment to be published.
const BETWEEN_LOOKS_FOR_A_NEW_KIND: Duration = Duration::from_secs(5);
/// The schemas of an aggregated API come from a server that may be down.
const TIMEOUT: Duration = Duration::from_secs(10);
/// A healthy server answers within this time, so a call waits this long for a fresh schema.
const BRIEF_WAIT: Duration = Duration::from_millis(750);

#[derive(Default)]
pub(crate) struct Discovery {
    version: Source<Kubernetes>,
    /// For each API version, a URL that holds the hash of its document.
    index: Source<Arc<Value>>,
    groups: Mutex<HashMap<String, Source<Learned>>>,
    has_warned: Arc<AtomicBool>,
}

/// The server's version, and the URL of a document if one is needed.
type Edition = (Option<Kubernetes>, Option<String>);

#[derive(Clone)]
struct Learned {
    edition: Edition,
    comparer: Comparer,
    /// How often the comparer has been replaced.
    count: u64,
}

/// The last value that was fetched, and the fetch that is under way.
#[derive(Clone)]
struct Source<T>(watch::Sender<Fetched<T>>);

struct Fetched<T> {
    value: Option<T>,
    started: Option<Instant>,
    is_running: bool,
    has_failed: bool,
}

impl Discovery {
    /// `base` with what the server tells of the target's API version, and a number that changes with it.
    pub(crate) async fn comparer(
        &self,
        client: &Client,
        base: &Comparer,
        target: &Target,
        is_cached: bool,
    ) -> (Comparer, u64) {
        let resource = &target.resource;
        let group = {
            let mut groups = self.groups.lock();
            groups.entry(resource.api_version.clone()).or_default().clone()
        };
        let known = group.value();
        let (interval, patience) = pace(known.as_ref(), base, resource, is_cached);

        let version = async |client: Client| kubernetes(&fetch(&client, "/version", Ok).await?);
        self.version.refresh(BETWEEN_LOOKS, &self.has_warned, || version(client.clone()));
        let index =
            async |client: Client| fetch(&client, "/openapi/v3", |it| Ok(Arc::new(it))).await;
        self.index.refresh(interval, &self.has_warned, || index(client.clone()));
        self.version.wait(patience).await;
        if needs_a_document(self.version.value().as_ref(), target) {
            self.index.wait(patience).await;
        }

        let edition = edition(self.version.value(), self.index.value().as_deref(), target);
        if known.as_ref().is_none_or(|known| known.edition != edition) {
            let interval = if group.0.borrow().has_failed {
                BETWEEN_LOOKS_FOR_A_NEW_KIND
            } else {
                Duration::ZERO
            };
            let count = known.map_or(1, |known| known.count + 1);
            group.refresh(interval, &self.has_warned, || {
                learn(client.clone(), base.clone(), edition.clone(), count)
            });
            group.wait(patience).await;
        }
        group.value().map_or_else(
            || (with_version(base.clone(), edition.0), 0),
            |it| (it.comparer, it.count),
        )
    }
}

/// How old the index may be, and how long after its start a fetch is waited for.
fn pace(
    known: Option<&Learned>,
    base: &Comparer,
    resource: &ApiResource,
    is_cached: bool,
) -> (Duration, Duration) {
    let comparer = known.map_or(base, |known| &known.comparer);
    if !comparer.has_schema(&resource.api_version, &resource.kind) {
        (BETWEEN_LOOKS_FOR_A_NEW_KIND, TIMEOUT)
    } else if is_cached && known.is_some() {
        (BETWEEN_LOOKS, Duration::ZERO)
    } else {
        (BETWEEN_LOOKS, BRIEF_WAIT)
    }
}

/// On the version that the tables follow, a stable group's document has nothing to add.
fn needs_a_document(kubernetes: Option<&Kubernetes>, target: &Target) -> bool {
    !kinds::is_in_a_stable_core_group(target) || kubernetes != Some(&Kubernetes::default())
}

fn edition(kubernetes: Option<Kubernetes>, index: Option<&Value>, target: &Target) -> Edition {
    let url = index.filter(|_| needs_a_document(kubernetes.as_ref(), target)).and_then(|index| {
        let root = if target.group().is_empty() { "api" } else { "apis" };
        index["paths"][format!("{root}/{}", target.resource.api_version)]["serverRelativeURL"]
            .as_str()
    });
    (kubernetes, url.filter(|url| url.starts_with("/openapi/")).map(Into::into))
}

fn with_version(comparer: Comparer, kubernetes: Option<Kubernetes>) -> Comparer {
    kubernetes.into_iter().fold(comparer, Comparer::kubernetes)
}

async fn learn(
    client: Client,
    base: Comparer,
    edition: Edition,
    count: u64,
) -> Result<Learned, String> {
    let mut comparer = with_version(base, edition.0.clone());
    // A hash that is out of date is answered with a redirect, which kube does not follow.
    if let Some(path) = edition.1.as_ref().and_then(|url| url.split('?').next()) {
        let add =
            move |document: Value| comparer.openapi(&document).map_err(|error| error.to_string());
        comparer = fetch(&client, path, add).await?;
    }
    Ok(Learned { edition, comparer, count })
}

impl<T> Default for Source<T> {
    fn default() -> Self {
        Self(watch::Sender::new(Fetched {
            value: None,
            started: None,
            is_running: false,
            has_failed: false,
        }))
    }
}

impl<T: Clone + Send + Sync + 'static> Source<T> {
    fn value(&self) -> Option<T> {
        self.0.borrow().value.clone()
    }

    /// Starts a fetch, unless one runs or the last began less than `interval` ago.
    fn refresh<F>(
        &self,
        interval: Duration,
        has_warned: &Arc<AtomicBool>,
        fetch: impl FnOnce() -> F,
    ) where
        F: Future<Output = Result<T, String>> + Send + 'static,
    {
        let has_started = self.0.send_if_modified(|it| {
            // A task dies with its runtime, and then never says that it has ended.
            let interval = if it.is_running { TIMEOUT * 2 } else { interval };
            let is_due = it.started.is_none_or(|started| started.elapsed() >= interval);
            if is_due {
                it.started = Some(Instant::now());
                it.is_running = true;
            }
            is_due
        });
        if !has_started {
            return;
        }
        let source = self.0.clone();
        let has_warned = has_warned.clone();
        let fetch = fetch();
        tokio::spawn(async move {
            let result = fetch.await;
            if let Err(problem) = &result
                && !has_warned.swap(true, Ordering::Relaxed)
            {
                tracing::warn!(
                    "cannot learn from the server, so comparing by what is known: {problem}"
                );
            }
            source.send_modify(|it| {
                it.is_running = false;
                it.has_failed = result.is_err();
                it.value = result.ok().or(it.value.take());
            });
        });
    }

    /// Waits for the fetch that is under way, unless the one before it has failed.
    async fn wait(&self, patience: Duration) {
        let deadline = {
            let fetched = self.0.borrow();
            fetched
                .started
                .filter(|_| fetched.is_running && !fetched.has_failed)
                .map(|it| it + patience)
        };
        if let Some(deadline) = deadline.filter(|it| *it > Instant::now()) {
            drop(timeout_at(deadline, self.0.subscribe().wait_for(|it| !it.is_running)).await);
        }
    }
}

/// A server that emulates an older version has that version's gates.
fn kubernetes(version: &Value) -> Result<Kubernetes, String> {
    let emulated = version["emulationMinor"].as_str().filter(|minor| !minor.is_empty());
    let git_version = version["gitVersion"].as_str().unwrap_or_default();
    let emulated =
        emulated.map(|minor| format!("v1.{minor}")).filter(|it| !git_version.starts_with(it));
    Kubernetes::from_git_version(emulated.as_deref().unwrap_or(git_version))
        .map_err(|error| error.to_string())
}

/// A schema can have megabytes, so it is parsed and `read` on a thread that may block.
async fn fetch<T: Send + 'static>(
    client: &Client,
    url: &str,
    read: impl FnOnce(Value) -> Result<T, String> + Send + 'static,
) -> Result<T, String> {
    let result = async {
        let bytes = timeout(TIMEOUT, wire::get(client, url))
            .await
            .map_err(|_| format!("no answer in {TIMEOUT:?}"))?;
        let bytes = bytes.map_err(|error| error.to_string())?;
        let parse =
            move || read(serde_json::from_slice(&bytes).map_err(|error| error.to_string())?);
        spawn_blocking(parse).await.map_err(|error| error.to_string())?
    };
    result.await.map_err(|problem| format!("{url}: {problem}"))
}
