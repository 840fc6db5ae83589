//! Takes a Lease, keeps it, and gives it up.

use std::time::Instant;

use k8s_openapi::{api::coordination::v1::Lease, jiff::Timestamp};
use kube::{Api, Client, core::ObjectMeta};
use tokio::{
    sync::{oneshot, watch},
    task::JoinHandle,
    time::{sleep, timeout, timeout_at},
};

use super::{
    Election,
    claim::{self, Observed},
    fence,
};
use crate::Error;

pub(super) struct Candidate {
    client: Client,
    api: Api<Lease>,
    election: Election,
    identity: String,
    observed: Observed,
    /// The Lease as we last wrote it, which saves a read before the next renewal.
    written: Option<Lease>,
}

/// Why a try to take or renew the Lease has come to nothing.
#[derive(Debug, thiserror::Error)]
enum Setback {
    #[error("{0:?} holds it")]
    Taken(String),
    #[error("another process has written it")]
    Raced,
    #[error("the server has not answered in time")]
    TimedOut,
    #[error("{0}")]
    Request(Box<kube::Error>),
}

impl From<kube::Error> for Setback {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) if status.code == 409 => Self::Raced,
            error => Self::Request(error.into()),
        }
    }
}

/// A Lease that we hold. Dropping this stops the renewals and the writes, and leaves the Lease to
/// expire.
pub(crate) struct Leader {
    lease: String,
    client: Client,
    resign: oneshot::Sender<()>,
    /// The renewals have a task of their own, so a busy pass cannot delay them.
    renewing: JoinHandle<Result<(), Setback>>,
}

impl Candidate {
    pub(super) fn new(client: &Client, election: &Election) -> Self {
        let host = std::env::var("HOSTNAME").unwrap_or_default();
        Self {
            client: client.clone(),
            api: Api::namespaced(client.clone(), &election.namespace),
            election: election.clone(),
            identity: format!("{host}_{:032x}", fastrand::u128(..)),
            observed: Observed::default(),
            written: None,
        }
    }

    pub(super) async fn campaign(mut self) -> Leader {
        let lease = format!("{}/{}", self.election.namespace, self.election.name);
        let mut last_told = String::new();
        let deadline = loop {
            let deadline = Instant::now() + self.election.term();
            let Err(setback) = self.claim_by(deadline).await else { break deadline };
            let news = format!("waiting for the lease {lease}: {setback}");
            match setback {
                _ if news == last_told => {}
                Setback::Taken(_) | Setback::Raced => tracing::info!("{news}"),
                _ => tracing::warn!("{news}"),
            }
            last_told = news;
            sleep(self.election.between_tries().mul_f64(1.0 + fastrand::f64() / 5.0)).await;
        };
        tracing::info!("this process holds the lease {lease}");
        let (until, watched) = watch::channel(deadline);
        let (resign, resigned) = oneshot::channel();
        let client = fence::fenced(&self.client, watched);
        Leader { lease, client, resign, renewing: tokio::spawn(self.lead(until, resigned)) }
    }

    async fn lead(
        mut self,
        until: watch::Sender<Instant>,
        resigned: oneshot::Receiver<()>,
    ) -> Result<(), Setback> {
        let hands_over = tokio::select! {
            setback = self.keep_renewing(until) => return Err(setback),
            resigned = resigned => resigned.is_ok(),
        };
        match hands_over {
            true => timeout(self.election.term(), self.release())
                .await
                .map_err(|_| Setback::TimedOut)?,
            false => Ok(()),
        }
    }

    async fn keep_renewing(&mut self, until: watch::Sender<Instant>) -> Setback {
        let mut last = Setback::TimedOut;
        loop {
            let deadline = *until.borrow();
            drop(timeout_at(deadline.into(), sleep(self.election.between_tries())).await);
            let sent = Instant::now();
            if sent >= deadline {
                return last;
            }
            // Each try gets only a part of the term, so that one which hangs leaves time for
            // another.
            last = match self.claim_by(deadline.min(sent + self.election.term() / 2)).await {
                Err(taken @ Setback::Taken(_)) => return taken,
                Err(setback) => setback,
                Ok(()) => {
                    until.send_replace(sent + self.election.term());
                    Setback::TimedOut
                }
            };
        }
    }

    async fn claim_by(&mut self, deadline: Instant) -> Result<(), Setback> {
        timeout_at(deadline.into(), self.claim()).await.map_err(|_| Setback::TimedOut)?
    }

    async fn claim(&mut self) -> Result<(), Setback> {
        let name = &self.election.name;
        let params = Default::default();
        let stored = match self.written.take() {
            Some(written) => Some(written),
            None => self.api.get_opt(name).await?,
        };
        if let Some(lease) = &stored {
            self.observed.note(&lease.spec.clone().unwrap_or_default(), Instant::now());
        }
        if let Some(rival) = self.observed.rival(&self.identity, Instant::now()) {
            return Err(Setback::Taken(rival.into()));
        }
        let exists = stored.is_some();
        let metadata = ObjectMeta { name: Some(name.clone()), ..Default::default() };
        let mut lease = stored.unwrap_or(Lease { metadata, spec: None });
        let spec = lease.spec.get_or_insert_default();
        claim::claim(spec, &self.identity, self.election.duration, Timestamp::now());
        self.written = Some(match exists {
            true => self.api.replace(name, &params, &lease).await?,
            false => self.api.create(&params, &lease).await?,
        });
        Ok(())
    }

    /// Clears the Lease's holder. A renewal that was cut short may be stored after our read, so a
    /// conflict is worth another try.
    async fn release(&self) -> Result<(), Setback> {
        for _ in 0..3 {
            let mut lease = self.api.get(&self.election.name).await?;
            let spec = lease.spec.get_or_insert_default();
            if spec.holder_identity.as_ref() != Some(&self.identity) {
                return Ok(());
            }
            spec.holder_identity = Some(String::new());
            spec.lease_duration_seconds = Some(1);
            match self
                .api
                .replace(&self.election.name, &Default::default(), &lease)
                .await
                .map_err(Setback::from)
            {
                Err(Setback::Raced) => {}
                result => return result.map(drop),
            }
        }
        Err(Setback::Raced)
    }
}

impl Leader {
    pub(crate) fn fenced_client(&self) -> Client {
        self.client.clone()
    }

    pub(crate) async fn lost(&mut self) -> Error {
        let reason = match (&mut self.renewing).await {
            Ok(Err(setback)) => setback.to_string(),
            _ => "its renewals have stopped".into(),
        };
        Error::LeaseLost { lease: self.lease.clone(), reason }
    }

    /// Stops the writes, and then lets the next process take over at once.
    pub(crate) async fn resign(self) {
        if self.resign.send(()).is_ok()
            && let Ok(Err(setback)) = self.renewing.await
        {
            tracing::warn!("the lease {} is left to run out: {setback}", self.lease);
        }
    }
}
