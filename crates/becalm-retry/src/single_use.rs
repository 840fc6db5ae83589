//! Keeps kube from sending a request again. Crates that share no other code each have this file.

use std::{convert::Infallible, future::ready};

use kube::{Client, client::Body};

/// A body that kube's retry layer cannot copy, and so sends only once. kube has no switch for one request,
/// and makes such a body only of a response. So the bytes pass through a client that answers with them.
pub(crate) async fn body(bytes: Vec<u8>) -> kube::Result<Body> {
    let mut body = Some(Body::from(bytes));
    let echo = tower::service_fn(move |_| {
        ready(Ok::<_, Infallible>(http::Response::new(body.take().unwrap_or_else(Body::empty))))
    });
    Ok(Client::new(echo, "").send(http::Request::new(Body::empty())).await?.into_body())
}
