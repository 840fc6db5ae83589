//! Watches a cluster. This is the only part of the crate that sends requests.

mod follow;
mod kinds;
mod requests;
mod single_use;

use std::{collections::BTreeMap, fmt, sync::Arc};

use follow::{Follower, Shared};
use kinds::Kind;
use kube::Client;
use requests::{Requests, Setback};
use tokio::{sync::oneshot, task::JoinSet, time::Instant};

use crate::{Report, text::printable};

/// Why a cluster cannot be watched at all.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The server does not tell its kinds.
    #[error("cannot ask the server for its kinds: {reason}")]
    #[non_exhaustive]
    Unreachable {
        /// What came of the request.
        reason: String,
    },
    /// A kind that was asked for is not served, or cannot be watched.
    #[error("the server has no kind {name:?} that can be watched")]
    #[non_exhaustive]
    UnknownKind {
        /// The name as it was given.
        name: String,
    },
    /// The name cannot be that of a namespace.
    #[error("{name:?} is not the name of a namespace")]
    #[non_exhaustive]
    InvalidNamespace {
        /// The name as it was given.
        name: String,
    },
    /// No watch works.
    #[error("nothing can be watched: {reason}")]
    #[non_exhaustive]
    NothingWatched {
        /// What came of the first one.
        reason: String,
    },
}

/// What to watch. It sends only `get`, `list` and `watch`, at most 40 a second, and lists one object of
/// each kind.
///
/// ```
/// use becalm_fights::{Error, Watch};
///
/// async fn look(client: kube::Client) -> Result<(), Error> {
///     let watching = Watch::new(client).namespace("shop").kinds(["deploy", "cm"]).start().await?;
///     tokio::time::sleep(std::time::Duration::from_secs(60)).await;
///     print!("{}", watching.report()?);
///     Ok(())
/// }
/// ```
#[must_use = "nothing is watched until it is started"]
pub struct Watch {
    client: Client,
    namespace: Option<String>,
    kinds: Vec<String>,
}

/// The running watches, which end when this is dropped. [`Watch`] has an example.
pub struct Watching {
    shared: Arc<Shared>,
    _tasks: JoinSet<()>,
}

impl Watch {
    /// All kinds that the server has now, in all namespaces and in none.
    pub fn new(client: Client) -> Self {
        Self { client, namespace: None, kinds: Vec::new() }
    }

    /// Watches only this namespace. A cluster-scoped kind is then watched only if it is named.
    pub fn namespace(mut self, name: &str) -> Self {
        self.namespace = Some(name.into());
        self
    }

    /// Watches only these kinds, named as for kubectl.
    pub fn kinds(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.kinds = names.into_iter().map(Into::into).collect();
        self
    }

    /// Returns once each watch is open or has failed. One that was refused is not tried again.
    ///
    /// # Errors
    /// If nothing can be watched, or a name is wrong. Any other failure is a warning of the report.
    pub async fn start(self) -> Result<Watching, Error> {
        let is_name = |it: &str| {
            !it.is_empty() && it.bytes().all(|it| matches!(it, b'a'..=b'z' | b'0'..=b'9' | b'-'))
        };
        if let Some(name) = self.namespace.clone().filter(|name| !is_name(name)) {
            return Err(Error::InvalidNamespace { name });
        }
        let requests = Requests::new(self.client.clone());
        let unreachable = |it: Setback| Error::Unreachable { reason: printable(&it.to_string()) };
        let (served, failures) = kinds::discover(&requests).await.map_err(unreachable)?;
        let is_unknown = |name: &&String| !served.iter().any(|kind| kind.is_called(name));
        let shared = Arc::new(Shared { requests, began: Instant::now(), seen: Default::default() });
        match self.kinds.iter().find(is_unknown) {
            Some(name) => return Err(Error::UnknownKind { name: name.clone() }),
            None if self.kinds.is_empty() => {
                shared
                    .seen()
                    .setbacks
                    .extend(failures.into_iter().map(|(name, it)| (name, (false, it))));
            }
            None => {}
        }

        let mut tasks = JoinSet::new();
        let mut starts = Vec::new();
        for kind in served.iter().filter(|kind| self.includes(kind)) {
            let (is_starting, has_started) = oneshot::channel();
            let url = kind.url(self.namespace.as_deref());
            let is_starting = Some(is_starting);
            tasks.spawn(
                Follower { shared: shared.clone(), kind: kind.name(), url, is_starting }.run(),
            );
            starts.push(has_started);
        }
        futures::future::join_all(starts).await;
        let watching = Watching { shared, _tasks: tasks };
        watching.report().map(|_| watching)
    }

    fn includes(&self, kind: &Kind) -> bool {
        match &self.kinds[..] {
            [] => !kind.is_always_busy() && (kind.is_namespaced() || self.namespace.is_none()),
            names => names.iter().any(|name| kind.is_called(name)),
        }
    }
}

impl Watching {
    /// How many kinds are being watched.
    pub fn kinds(&self) -> usize {
        self.shared.seen().watched.len()
    }

    /// What has been found so far.
    ///
    /// # Errors
    /// If it has found nothing and no watch works now, so that the calm says nothing.
    pub fn report(&self) -> Result<Report, Error> {
        let seen = self.shared.seen();
        let fights = seen.detector.fights(self.shared.began.elapsed());
        if fights.is_empty() && seen.watched.is_empty() {
            let first = seen.setbacks.iter().next();
            let reason = first.map(|(kind, (_, setback))| format!("for {kind}, {setback}"));
            return Err(Error::NothingWatched { reason: printable(&reason.unwrap_or_default()) });
        }
        let mut kinds = BTreeMap::<&(bool, Setback), Vec<&str>>::new();
        for (kind, setback) in &seen.setbacks {
            kinds.entry(setback).or_default().push(kind);
        }
        let warning = |((is_late, setback), kinds): (&(bool, Setback), Vec<&str>)| {
            let when = if *is_late { " all the time" } else { "" };
            format!("could not watch {}{when}: {setback}", kinds.join(", "))
        };
        Ok(Report::new(fights, &kinds.into_iter().map(warning).collect::<Vec<_>>()))
    }
}

impl fmt::Debug for Watch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { namespace, kinds, .. } = self;
        f.debug_struct("Watch").field("namespace", namespace).field("kinds", kinds).finish()
    }
}

impl fmt::Debug for Watching {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Watching").field("kinds", &self.kinds()).finish()
    }
}
