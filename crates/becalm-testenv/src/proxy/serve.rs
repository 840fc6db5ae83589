//! Accepts connections, and passes each request on to the test's own server.

use std::{io, path::Path, sync::Arc};

use futures::StreamExt;
use http::{HeaderName, Request, Response, StatusCode, header};
use http_body_util::{BodyExt, BodyStream, Limited, StreamBody, combinators::UnsyncBoxBody};
use hyper::{
    body::{Bytes, Incoming},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use kube::{Client, client::Body};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use serde_json::json;
use tokio::{net::TcpListener, time::sleep};
use tokio_rustls::TlsAcceptor;

use super::{Call, Fault, fault::Effect, rules::Rules};
use crate::Cause;

/// The API server itself refuses a body of more than 3 MiB, and its refusal is the one to pass on.
const MOST_BODY_BYTES: usize = 64 << 20;
const HOP_BY_HOP: [HeaderName; 3] = [header::CONNECTION, header::TRANSFER_ENCODING, header::HOST];

type Answer = Response<UnsyncBoxBody<Bytes, kube::Error>>;

pub(super) struct Forwarder {
    /// It adds the credentials of the proxy's user, and can reach only the test's server.
    pub(super) upstream: Client,
    /// The `Authorization` header that a client must send.
    pub(super) authorization: String,
    pub(super) rules: Arc<Rules>,
}

/// Serves with the API server's own certificate, so that clients need no other CA.
pub(super) fn acceptor(folder: &Path) -> Result<TlsAcceptor, Cause> {
    let chain = CertificateDer::pem_file_iter(folder.join("apiserver.crt"))?;
    let chain: Vec<CertificateDer<'_>> = chain.collect::<Result<_, _>>()?;
    let key = PrivateKeyDer::from_pem_file(folder.join("apiserver.key"))?;
    // An explicit provider leaves the process-wide choice to the application.
    #[allow(deprecated, reason = "ring is kube's provider, and a second one makes kube panic")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let config = rustls::ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, key)?;
    Ok(Arc::new(config).into())
}

pub(super) async fn run(listener: TcpListener, tls: TlsAcceptor, forwarder: Arc<Forwarder>) {
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // A client can give up before it is accepted, and that concerns no other client.
            tokio::task::yield_now().await;
            continue;
        };
        let tls = tls.clone();
        let forwarder = forwarder.clone();
        tokio::spawn(async move {
            stream.set_nodelay(true)?;
            let stream = TokioIo::new(tls.accept(stream).await?);
            let service = service_fn(move |request| forwarder.clone().answer(request));
            Ok::<(), Cause>(http1::Builder::new().serve_connection(stream, service).await?)
        });
    }
}

impl Forwarder {
    /// An error closes the connection without an answer.
    async fn answer(self: Arc<Self>, request: Request<Incoming>) -> Result<Answer, Cause> {
        let (mut head, body) = request.into_parts();
        if head.headers.remove(header::AUTHORIZATION).is_none_or(|it| it != self.authorization) {
            return status(401, "Unauthorized");
        }
        let body = Limited::new(body, MOST_BODY_BYTES).collect().await?.to_bytes();
        let call = Call::new(&head.method, &head.uri, &body);
        // A client that named its own groups would get rights that the proxy's user lacks.
        let impersonation =
            head.headers.keys().filter(|it| it.as_str().starts_with("impersonate-"));
        let unwanted: Vec<HeaderName> = impersonation.cloned().chain(HOP_BY_HOP).collect();
        for name in unwanted {
            head.headers.remove(name);
        }
        let request = Request::from_parts(head, Body::from(body));
        let fault = self.rules.fault_for(&call);
        // A request that has been sent outlives its client, so it gets a task of its own.
        let exchange = tokio::spawn(async move {
            let answer = self.exchange(&call, request, fault).await;
            self.rules.tell(&call, answer.as_ref().ok().map(|it| it.status().as_u16()));
            answer
        });
        exchange.await?
    }

    async fn exchange(
        &self,
        call: &Call,
        request: Request<Body>,
        fault: Option<Fault>,
    ) -> Result<Answer, Cause> {
        match fault {
            None => self.forward(call, request).await,
            Some(Fault { effect, is_after_commit: true }) => {
                let answer = self.forward(call, request).await?;
                Ok(self.strike(call, effect).await?.unwrap_or(answer))
            }
            Some(Fault { effect, is_after_commit: false }) => {
                match self.strike(call, effect).await? {
                    Some(answer) => Ok(answer),
                    None => self.forward(call, request).await,
                }
            }
        }
    }

    /// Returns the answer to give in place of the server's, if there is one.
    async fn strike(&self, call: &Call, effect: Effect) -> Result<Option<Answer>, Cause> {
        match effect {
            Effect::Status(code) => status(code, "injected by the test's proxy").map(Some),
            Effect::Delay(duration) => {
                sleep(duration).await;
                Ok(None)
            }
            Effect::Hold if self.rules.hold(call).await => Ok(None),
            Effect::Hold | Effect::Reset => {
                Err(io::Error::from(io::ErrorKind::ConnectionReset).into())
            }
        }
    }

    async fn forward(&self, call: &Call, request: Request<Body>) -> Result<Answer, Cause> {
        // A 429 or a 504 is for the proxy's client to deal with.
        let (parts, body) = request.into_parts();
        let body = super::single_use::body(body.collect_bytes().await?.into()).await?;
        let request = Request::from_parts(parts, body);
        let (mut head, body) = self.upstream.send(request).await?.into_parts();
        for name in HOP_BY_HOP {
            head.headers.remove(name);
        }
        if call.verb() != "watch" || !head.status.is_success() {
            return Ok(Response::from_parts(head, body.boxed_unsync()));
        }
        let rules = self.rules.clone();
        let call = Arc::new(call.clone());
        let events = BodyStream::new(body).then(move |frame| {
            let rules = rules.clone();
            let call = call.clone();
            async move {
                rules.until_released(&call).await;
                frame
            }
        });
        Ok(Response::from_parts(head, StreamBody::new(events).boxed_unsync()))
    }
}

/// An answer with the reason that the API server gives for this code.
fn status(code: u16, message: &str) -> Result<Answer, Cause> {
    let reason = match code {
        422 => "Invalid".into(),
        500 => "InternalError".into(),
        504 => "Timeout".into(),
        _ => StatusCode::from_u16(code)?.canonical_reason().unwrap_or_default().replace(' ', ""),
    };
    let status = json!({"apiVersion": "v1", "kind": "Status", "metadata": {}, "status": "Failure",
        "code": code, "reason": reason, "message": message});
    let answer = Response::builder().status(code).header(header::CONTENT_TYPE, "application/json");
    Ok(answer.body(Body::from(status.to_string().into_bytes()).boxed_unsync())?)
}
