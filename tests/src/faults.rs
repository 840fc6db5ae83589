//! A client whose requests and answers get lost, below kube's own retry layer.

use std::{
    future::pending,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use anyhow::Result;
use kube::{
    Client, Config,
    client::{Body, retry::RetryPolicy},
};
use serde_json::json;
use tokio::sync::Notify;
use tower::{BoxError, ServiceBuilder, retry::RetryLayer};

/// What goes wrong with one send of a request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// It is answered with this code.
    Code(u16),
    /// The connection is reset.
    Reset,
    /// No answer comes, and [`Faulty::unless_hung`] drops the call.
    Hang,
}

/// Whether the server has acted on a request when the fault strikes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum When {
    /// The server never sees it.
    BeforeCommit,
    /// The server's answer is lost.
    AfterCommit,
}

/// A client with faults.
pub struct Faulty {
    /// The client.
    pub client: Client,
    hung: Arc<Notify>,
}

impl Faulty {
    /// `choose` is asked at each send, resends included.
    pub fn new(
        mut config: Config,
        choose: impl FnMut(&http::Request<Body>) -> Option<(Fault, When)> + Send + 'static,
    ) -> Result<Self> {
        config.default_retry = false;
        let (inner, choose) = (Client::try_from(config)?, Arc::new(Mutex::new(choose)));
        let hung = Arc::new(Notify::new());
        let signal = hung.clone();
        let proxy = tower::service_fn(move |request: http::Request<Body>| {
            let fault = choose.lock().unwrap_or_else(PoisonError::into_inner)(&request);
            forward(inner.clone(), request, fault, signal.clone())
        });
        let policy =
            RetryPolicy::new(Duration::from_millis(1), Duration::from_millis(20), 15, true)?;
        let service = ServiceBuilder::new().layer(RetryLayer::new(policy)).service(proxy);
        Ok(Self { client: Client::new(service, "default"), hung })
    }

    /// Runs a call, and drops it if one of its requests hangs.
    pub async fn unless_hung<T>(&self, call: impl IntoFuture<Output = T>) -> Option<T> {
        tokio::select! {
            result = call => Some(result),
            () = self.hung.notified() => None,
        }
    }
}

async fn forward(
    client: Client,
    request: http::Request<Body>,
    fault: Option<(Fault, When)>,
    hung: Arc<Notify>,
) -> Result<http::Response<Body>, BoxError> {
    let Some((fault, when)) = fault else { return Ok(client.send(request).await?) };
    if when == When::AfterCommit {
        client.send(request).await?.into_body().collect_bytes().await?;
    }
    match fault {
        Fault::Reset => Err(std::io::Error::from(std::io::ErrorKind::ConnectionReset).into()),
        Fault::Hang => {
            hung.notify_one();
            pending().await
        }
        Fault::Code(code) => {
            let status =
                json!({"kind": "Status", "status": "Failure", "code": code, "message": "injected"});
            Ok(http::Response::builder()
                .status(code)
                .body(status.to_string().into_bytes().into())?)
        }
    }
}

/// Whether a request asks the server to store something.
pub fn is_write(request: &http::Request<Body>) -> bool {
    request.method() != "GET"
        && !request.uri().query().is_some_and(|query| query.contains("dryRun"))
}

/// Strikes the write with this number, counted from 0, and no other request.
pub fn at_write(
    number: usize,
    fault: Fault,
    when: When,
) -> impl FnMut(&http::Request<Body>) -> Option<(Fault, When)> + Send {
    let mut numbers = 0..;
    move |request| (is_write(request) && numbers.next() == Some(number)).then_some((fault, when))
}
