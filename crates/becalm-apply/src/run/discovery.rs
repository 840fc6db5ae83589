//! Keeps a comparer for each API version in step with the server's version and schemas.

use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use becalm_eq::{Comparer, Kubernetes};
use kube::{Client, core::request::Error::BuildRequest};
use serde_json::Value;
use tokio::time::{Instant, timeout};

use super::wire;
use crate::{Target, kinds};

const BETWEEN_LOOKS: Duration = Duration::from_secs(30);
/// A new CRD takes a moment to be published.
const BETWEEN_LOOKS_FOR_A_NEW_GROUP: Duration = Duration::from_secs(5);
/// The schemas of an aggregated API come from a server that may be down.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(crate) struct Discovery {
    index: tokio::sync::Mutex<Index>,
    /// By API version. Each has its own lock, so that a slow one holds up no other.
    groups: Mutex<HashMap<String, Arc<tokio::sync::Mutex<Group>>>>,
    has_warned: AtomicBool,
}

#[derive(Default)]
struct Index {
    read_at: Option<Instant>,
    kubernetes: Option<Kubernetes>,
    /// For each path, a URL that holds the hash of its document.
    documents: Value,
}

/// The server's version, and the URL of a document if one is needed.
type Edition = (Option<Kubernetes>, Option<String>);

#[derive(Default)]
struct Group {
    learned: Option<(Edition, Comparer)>,
    /// How often that has been replaced.
    count: u64,
    failed_at: Option<Instant>,
}

impl Discovery {
    /// `base` with what the server tells of the target's API version, and a number that changes with it.
    pub(crate) async fn comparer(
        &self,
        client: &Client,
        base: &Comparer,
        target: &Target,
    ) -> (Comparer, u64) {
        let edition = self.edition(client, target).await;
        let group = {
            let mut groups = self.groups.lock().unwrap_or_else(PoisonError::into_inner);
            groups.entry(target.resource.api_version.clone()).or_default().clone()
        };
        let mut group = group.lock().await;
        let mut plain = base.clone();
        if let Some(kubernetes) = edition.0.clone().filter(|_| !group.has(&edition)) {
            plain = plain.kubernetes(kubernetes);
        }
        if !group.has(&edition)
            && group.failed_at.is_none_or(|at| at.elapsed() > BETWEEN_LOOKS_FOR_A_NEW_GROUP)
        {
            let learned = match &edition.1 {
                Some(url) => get(client, target, url)
                    .await
                    .and_then(|it| plain.clone().openapi(&it).map_err(|error| error.to_string())),
                None => Ok(plain.clone()),
            };
            match learned {
                Ok(comparer) => {
                    (group.learned, group.count) = (Some((edition, comparer)), group.count + 1)
                }
                Err(problem) => {
                    self.warn(&problem);
                    group.failed_at = Some(Instant::now());
                }
            }
        }
        (group.learned.as_ref().map_or(plain, |(_, comparer)| comparer.clone()), group.count)
    }

    async fn edition(&self, client: &Client, target: &Target) -> Edition {
        let resource = &target.resource;
        let path = format!(
            "{}/{}",
            if resource.group.is_empty() { "api" } else { "apis" },
            resource.api_version
        );
        let mut index = self.index.lock().await;
        let is_new = index.documents.is_object() && index.documents[&path].is_null();
        let pause = if is_new { BETWEEN_LOOKS_FOR_A_NEW_GROUP } else { BETWEEN_LOOKS };
        if index.read_at.is_none_or(|at| at.elapsed() > pause) {
            match get(client, target, "/version").await.and_then(|version| kubernetes(&version)) {
                Ok(kubernetes) => index.kubernetes = Some(kubernetes),
                Err(problem) => self.warn(&problem),
            }
            match get(client, target, "/openapi/v3").await {
                Ok(mut found) => {
                    index.documents = found.get_mut("paths").map(Value::take).unwrap_or_default()
                }
                Err(problem) => self.warn(&problem),
            }
            index.read_at = Some(Instant::now());
        }
        // On the version that the tables follow, a stable group's document has nothing to add.
        let is_in_tables = index.kubernetes == Some(Kubernetes::default())
            && kinds::is_in_a_stable_core_group(target);
        let url = index.documents[&path]["serverRelativeURL"].as_str();
        (
            index.kubernetes.clone(),
            url.filter(|url| url.starts_with("/openapi/") && !is_in_tables).map(Into::into),
        )
    }

    fn warn(&self, problem: &str) {
        if !self.has_warned.swap(true, Ordering::Relaxed) {
            tracing::warn!(
                "cannot learn from the server, so comparing by what is known: {problem}"
            );
        }
    }
}

impl Group {
    fn has(&self, edition: &Edition) -> bool {
        self.learned.as_ref().is_some_and(|(known, _)| known == edition)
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

async fn get(client: &Client, target: &Target, url: &str) -> Result<Value, String> {
    let request = http::Request::get(url).header("accept", "application/json").body(Vec::new());
    match timeout(PATIENCE, wire::exchange(client, target, request.map_err(BuildRequest))).await {
        Ok(answer) => answer.result.map_err(|error| format!("{url}: {error}")),
        Err(_) => Err(format!("{url}: no answer in {PATIENCE:?}")),
    }
}
