//! A proxy between an operator and the server, which can make requests go wrong.

mod call;
mod fault;
mod rules;
mod serve;
mod single_use;

use std::{
    fmt, io,
    net::{Ipv4Addr, TcpListener},
    path::Path,
    sync::Arc,
};

pub use call::Call;
pub use fault::Fault;
use kube::{Client, Config};
pub use rules::Held;
use rules::Rules;
use serve::Forwarder;
use tokio::sync::{Mutex, mpsc};

use crate::{Error, TestServer, User, background::Background, user::Endpoint};

/// Stands between an operator and the server, and can refuse, delay or lose what passes.
///
/// It listens on loopback, asks for the server's credentials, and forwards to that server alone. Its
/// clients act as the user that it was made for. It stops when its last clone is dropped.
///
/// ```
/// use becalm_testenv::{Fault, TestServer};
/// use k8s_openapi::api::core::v1::ConfigMap;
/// use kube::Api;
///
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let server = TestServer::start().await?;
/// let proxy = server.proxy(&server.superuser("operator").await?).await?;
/// let maps = Api::<ConfigMap>::default_namespaced(proxy.client());
/// let mut map = ConfigMap::default();
/// map.metadata.name = Some("settings".into());
///
/// proxy.intercept(|call| call.is_write().then_some(Fault::reset().after_commit()));
/// assert!(maps.create(&Default::default(), &map).await.is_err());
/// assert!(maps.get_opt("settings").await?.is_some());
/// # Ok(()) }
/// ```
#[derive(Clone)]
#[must_use = "a proxy stops when it is dropped"]
pub struct Proxy(Arc<Running>);

struct Running {
    /// The way in for clients: the proxy's port, with the server's token.
    entrance: User,
    rules: Arc<Rules>,
    held: Mutex<mpsc::UnboundedReceiver<Held>>,
    _thread: Background,
}

impl TestServer {
    /// Starts a [`Proxy`] whose clients act as this user.
    ///
    /// # Errors
    /// If it cannot listen, or cannot write its kubeconfig.
    pub async fn proxy(&self, user: &User) -> Result<Proxy, Error> {
        let Endpoint { folder, token, .. } = &self.plane.endpoint;
        let (listener, port) = listen().map_err(Error::io("a loopback port"))?;
        let tls = serve::acceptor(folder).map_err(io::Error::other).map_err(Error::io(folder))?;
        let (held_sender, held) = mpsc::unbounded_channel();
        let rules = Arc::new(Rules {
            choose: None.into(),
            listen: None.into(),
            held: held_sender,
            held_watches: Default::default(),
        });

        let mut config = user.config();
        // A watch may be silent for long, so reads have no timeout.
        config.read_timeout = None;
        let authorization = format!("Bearer {token}");
        let shared_rules = rules.clone();
        let thread = Background::spawn("proxy", move || {
            let listener = tokio::net::TcpListener::from_std(listener)?;
            let upstream = Client::try_from(config).map_err(io::Error::other)?;
            let forwarder = Forwarder { upstream, authorization, rules: shared_rules };
            Ok(serve::run(listener, tls, Arc::new(forwarder)))
        })?;

        // The kubeconfig names no user, since Python's clients cannot impersonate one.
        let endpoint = Endpoint { folder: folder.clone(), port, token: token.clone() };
        let entrance = endpoint.user(None, &[]).await?;
        Ok(Proxy(Arc::new(Running { entrance, rules, held: held.into(), _thread: thread })))
    }
}

fn listen() -> io::Result<(TcpListener, u16)> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    listener.set_nonblocking(true)?;
    let port = listener.local_addr()?.port();
    Ok((listener, port))
}

impl Proxy {
    /// A new client whose requests pass through the proxy. From kube 4 on, it sends a request
    /// again after a 429, 503 or 504.
    ///
    /// # Panics
    /// Outside a tokio runtime.
    pub fn client(&self) -> Client {
        self.0.entrance.client()
    }

    /// The configuration behind [`client`](Self::client).
    pub fn config(&self) -> Config {
        self.0.entrance.config()
    }

    /// A kubeconfig file, for an operator that runs as a process.
    pub fn kubeconfig(&self) -> &Path {
        self.0.entrance.kubeconfig()
    }

    /// From now on, asks `choose` what goes wrong with each request, resends included. It replaces
    /// the earlier choice, so `|_| None` ends all faults. `choose` runs on the proxy's thread, and
    /// must not call the proxy.
    pub fn intercept(&self, choose: impl FnMut(&Call) -> Option<Fault> + Send + 'static) {
        *self.0.rules.choose.lock() = Some(Box::new(choose));
    }

    /// As [`intercept`](Self::intercept), for one write: the next if `number` is 0, the one after
    /// it if it is 1, and so on. [`Held`] has an example.
    pub fn intercept_write(&self, number: usize, fault: Fault) {
        let mut numbers = 0..;
        self.intercept(move |call| {
            (call.is_write() && numbers.next() == Some(number)).then_some(fault)
        });
    }

    /// From now on, tells `listen` the HTTP status with which each request ends, or `None` if it gets
    /// no answer. A watch counts as answered when it begins. It replaces the earlier listener.
    ///
    /// ```
    /// fn log_answers(proxy: &becalm_testenv::Proxy) {
    ///     proxy.on_answer(|call, code| println!("{call}: {code:?}"));
    /// }
    /// ```
    pub fn on_answer(&self, listen: impl FnMut(&Call, Option<u16>) + Send + 'static) {
        *self.0.rules.listen.lock() = Some(Box::new(listen));
    }

    /// Waits for the next request that [`Fault::hold`] has stopped.
    pub async fn held(&self) -> Held {
        match self.0.held.lock().await.recv().await {
            Some(held) => held,
            // The rules keep the sender for as long as the proxy lives.
            None => std::future::pending().await,
        }
    }

    /// Runs `code`, and drops it if a request is [held](Fault::hold) first, as a crash or a timeout
    /// would at that point.
    ///
    /// ```
    /// use becalm_testenv::{Fault, Proxy};
    ///
    /// async fn crash_after_the_second_write(proxy: &Proxy, reconcile: impl Future<Output = ()>) {
    ///     proxy.intercept_write(1, Fault::hold().after_commit());
    ///     assert!(proxy.unless_held(reconcile).await.is_none());
    /// }
    /// ```
    pub async fn unless_held<T>(&self, code: impl IntoFuture<Output = T>) -> Option<T> {
        tokio::select! {
            result = code => Some(result),
            _ = self.held() => None,
        }
    }

    /// Holds back the events of every watch of a resource, so that the client's cache lags. Name it
    /// as `secrets`, or with its group as `deployments.apps`. Reads and writes pass as before.
    ///
    /// ```
    /// async fn with_a_stale_cache(proxy: &becalm_testenv::Proxy, test: impl Future<Output = ()>) {
    ///     proxy.hold_watches("deployments.apps");
    ///     test.await;
    ///     proxy.release_watches();
    /// }
    /// ```
    pub fn hold_watches(&self, resource: &str) {
        self.0.rules.held_watches.send_modify(|held| held.extend([resource.to_owned()]));
    }

    /// Delivers all that [`hold_watches`](Self::hold_watches) has held back, in order.
    pub fn release_watches(&self) {
        self.0.rules.held_watches.send_modify(|held| held.clear());
    }
}

impl fmt::Debug for Proxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Proxy").field("kubeconfig", &self.kubeconfig()).finish_non_exhaustive()
    }
}
