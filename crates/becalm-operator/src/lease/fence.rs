//! A client that sends no write once the lease may have lapsed.

use std::{future::poll_fn, pin::pin, task::Poll, time::Instant};

use kube::{Client, client::Body};
use tokio::sync::watch;

#[derive(Debug, thiserror::Error)]
#[error("the write is stopped, since this process may no longer be the leader")]
struct Lapsed;

/// Wraps a client, so that it sends writes only up to the time in `until`. They also stop when the
/// sender of that time is dropped.
pub(super) fn fenced(client: &Client, until: watch::Receiver<Instant>) -> Client {
    let inner = client.clone();
    let send = move |request: http::Request<Body>| {
        let inner = inner.clone();
        let until = until.clone();
        async move {
            let is_write = request.method() != http::Method::GET;
            let mut sending = pin!(inner.send(request));
            // kube may send a request again after some answers, so the time is checked before each step.
            poll_fn(|context| {
                if is_write && (until.has_changed().is_err() || Instant::now() >= *until.borrow()) {
                    return Poll::Ready(Err(kube::Error::Service(Lapsed.into())));
                }
                sending.as_mut().poll(context)
            })
            .await
        }
    };
    Client::new(tower::service_fn(send), client.default_namespace())
}

#[tokio::test]
async fn writes_stop_at_the_deadline_and_with_the_leader_while_reads_go_on() {
    let answer = |_| async { Ok::<_, kube::Error>(http::Response::new(Body::empty())) };
    let later = Instant::now() + std::time::Duration::from_secs(3600);
    let (leader, until) = watch::channel(later);
    let client = fenced(&Client::new(tower::service_fn(answer), "default"), until);
    let is_sent = async |method| {
        client
            .send(http::Request::builder().method(method).body(Body::empty()).unwrap())
            .await
            .is_ok()
    };
    assert!(is_sent("PATCH").await);
    leader.send_replace(Instant::now());
    assert!(!is_sent("PATCH").await && !is_sent("DELETE").await && is_sent("GET").await);
    leader.send_replace(later);
    drop(leader);
    assert!(!is_sent("POST").await);
}
