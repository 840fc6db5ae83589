//! Sends the watcher's requests, at a limited rate.

use std::time::Duration;

use futures::{AsyncBufRead, TryStreamExt};
use http_body_util::BodyExt;
use kube::{Client, client::Body};
use serde::de::DeserializeOwned;
use tokio::{
    sync::Mutex,
    time::{Instant, sleep_until, timeout},
};

use super::single_use;

const BETWEEN_REQUESTS: Duration = Duration::from_millis(25);
const TIMEOUT: Duration = Duration::from_secs(10);
const JSON: &str = "application/json";
const METADATA_ONLY: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

/// Why a request has failed. It never quotes an answer, which may be about a Secret.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub(super) enum Setback {
    #[error("the server answers {0} {name}", name = reason(*.0))]
    Refused(u16),
    #[error("the server does not answer")]
    Silent,
    #[error("{0}")]
    Broken(String),
}

fn reason(code: u16) -> &'static str {
    http::StatusCode::from_u16(code).ok().and_then(|it| it.canonical_reason()).unwrap_or_default()
}

impl From<kube::Error> for Setback {
    fn from(error: kube::Error) -> Self {
        let causes =
            std::iter::successors(Some(&error as &dyn std::error::Error), |it| it.source());
        Self::Broken(causes.last().map(ToString::to_string).unwrap_or_default())
    }
}

pub(super) struct Requests {
    client: Client,
    next_turn: Mutex<Instant>,
}

impl Requests {
    pub(super) fn new(client: Client) -> Self {
        Self { client, next_turn: Mutex::new(Instant::now()) }
    }

    /// Sends a request once its turn has come. kube's own resends would not wait for theirs.
    async fn send(&self, url: &str, accept: &str) -> Result<Body, Setback> {
        {
            let mut next_turn = self.next_turn.lock().await;
            sleep_until(*next_turn).await;
            *next_turn = Instant::now() + BETWEEN_REQUESTS;
        }
        let request = http::Request::get(url).header(http::header::ACCEPT, accept);
        let request = request.body(single_use::body(Vec::new()).await?);
        let response = in_time(self.client.send(request.map_err(kube::Error::HttpError)?)).await?;
        match response.status() {
            status if status.is_success() => Ok(response.into_body()),
            status => Err(Setback::Refused(status.as_u16())),
        }
    }

    async fn read<T: DeserializeOwned>(&self, url: &str, accept: &str) -> Result<T, Setback> {
        let bytes = in_time(self.send(url, accept).await?.collect_bytes()).await?;
        serde_json::from_slice(&bytes)
            .map_err(|_| Setback::Broken("the answer cannot be read".into()))
    }

    pub(super) async fn get<T: DeserializeOwned>(&self, url: &str) -> Result<T, Setback> {
        self.read(url, JSON).await
    }

    pub(super) async fn list_metadata<T: DeserializeOwned>(&self, url: &str) -> Result<T, Setback> {
        self.read(url, METADATA_ONLY).await
    }

    pub(super) async fn watch(&self, url: &str) -> Result<impl AsyncBufRead, Setback> {
        let chunks = self.send(url, JSON).await?.into_data_stream();
        Ok(chunks.map_err(std::io::Error::other).into_async_read())
    }
}

async fn in_time<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, Setback> {
    Ok(timeout(TIMEOUT, request).await.map_err(|_| Setback::Silent)??)
}
