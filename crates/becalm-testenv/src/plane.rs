//! Starts the processes of a control plane, and waits until each is up.

use std::{
    env, io,
    net::{Ipv4Addr, TcpListener},
    panic::AssertUnwindSafe,
    path::PathBuf,
    time::Duration,
};

use tokio::{
    sync::Mutex,
    time::{Instant, sleep, timeout},
};

use crate::{
    Audit, Builder, Error, Program, User,
    audit::{self, COLLECTOR, CONTROLLERS, SCHEDULER},
    binaries::minor_in,
    controllers, flags, probe,
    process::{Folder, Launch},
    user::Endpoint,
};

const START_LIMIT: Duration = Duration::from_secs(120);
const PROBE_LIMIT: Duration = Duration::from_secs(5);
const PROBE_INTERVAL: Duration = Duration::from_millis(50);
const PORT_ATTEMPTS: usize = 5;

/// The processes of one server.
pub(crate) struct Plane {
    pub(crate) options: Builder,
    pub(crate) endpoint: Endpoint,
    pub(crate) admin: User,
    pub(crate) version: String,
    pub(crate) minor_version: u32,
    /// A panic cannot leave the folder half changed: a process is either in its list or has ended.
    folder: AssertUnwindSafe<Mutex<Folder>>,
    collector: Option<Launch>,
    api_server: Launch,
}

impl Plane {
    pub(crate) async fn start(options: &Builder) -> Result<Self, Error> {
        let mut attempts = 1;
        loop {
            match Self::attempt(options).await {
                // Another process can take a port between our choosing and the server's binding it.
                Err(Error::Start { log, .. })
                    if log.contains("address already in use") && attempts < PORT_ATTEMPTS =>
                {
                    attempts += 1;
                }
                result => return result,
            }
        }
    }

    async fn attempt(options: &Builder) -> Result<Self, Error> {
        let controllers = controllers::choose(options)?;
        let [port, etcd_port, peer_port] = free_ports().map_err(Error::io("a loopback port"))?;
        let mut folder = Folder::create_in(&env::temp_dir())?;
        // A fresh token and CA: a stranger on this port cannot pass for our server.
        let token = format!("{:032x}", fastrand::u128(..));
        folder.write("tokens.csv", &format!("{token},admin,1,system:masters\n"))?;
        folder.write("audit-policy.json", audit::POLICY)?;
        let endpoint = Endpoint { folder: folder.path().into(), port, token };

        let etcd = flags::etcd(folder.path(), etcd_port, peer_port);
        let etcd = launch(options, Program::Etcd, etcd).await?;
        let api_server = flags::api_server(options, &endpoint, etcd_port);
        let api_server = launch(options, Program::ApiServer, api_server).await?;
        let role = api_server.role;
        folder.spawn(etcd)?;
        folder.spawn(api_server.clone())?;
        let (admin, version) = wait_for(&mut folder, role, || probe::api_server(&endpoint)).await?;

        // Each program comes with its user, and with a resource whose watch shows that it is up.
        let mut clients = Vec::new();
        if options.scheduler {
            let flags = flags::scheduler(options, &endpoint.user(Some(SCHEDULER), &[]).await?);
            clients.push((
                launch(options, Program::Scheduler, flags).await?,
                SCHEDULER,
                Some("pods"),
            ));
        }
        let manager = async |name: &str, controllers: &[String]| {
            let user = endpoint.user(Some(name), &["system:masters"]).await?;
            let flags = flags::controller_manager(options, &endpoint, &user, controllers);
            launch(options, Program::ControllerManager, flags).await
        };
        if !controllers.others.is_empty() {
            clients.push((manager(CONTROLLERS, &controllers.others).await?, CONTROLLERS, None));
        }
        let mut collector = None;
        if !controllers.collector.is_empty() {
            let launch = manager(COLLECTOR, &controllers.collector).await?;
            let launch = collector.insert(Launch { role: "garbage-collector", ..launch });
            clients.push((launch.clone(), COLLECTOR, Some("pods")));
        }
        let audit = admin.audit();
        for (launch, ..) in &clients {
            folder.spawn(launch.clone())?;
        }
        for (launch, user, resource) in clients {
            wait_for(&mut folder, launch.role, || watches(&audit, user, resource)).await?;
        }
        let options = options.clone();
        let folder = AssertUnwindSafe(Mutex::new(folder));
        let minor_version = minor_in(&version).unwrap_or_default();
        Ok(Self { options, endpoint, admin, version, minor_version, folder, collector, api_server })
    }

    pub(crate) async fn restart_api_server(&self, more_flags: Vec<String>) -> Result<(), Error> {
        let mut folder = self.folder.lock().await;
        let mut launch = self.api_server.clone();
        launch.flags.extend(more_flags);
        folder.spawn(launch)?;
        wait_for(&mut folder, self.api_server.role, || probe::api_server(&self.endpoint))
            .await
            .map(drop)
    }

    /// Makes the garbage collector, if there is one, discover a new resource now.
    pub(crate) async fn restart_collector(&self, plural: &str) -> Result<(), Error> {
        let Some(collector) = &self.collector else { return Ok(()) };
        let mut folder = self.folder.lock().await;
        folder.spawn(collector.clone())?;
        let audit = self.admin.audit();
        wait_for(&mut folder, collector.role, || watches(&audit, COLLECTOR, Some(plural))).await
    }
}

async fn launch(options: &Builder, program: Program, flags: Vec<String>) -> Result<Launch, Error> {
    let sources = options.sources.clone();
    let binary: PathBuf = tokio::task::spawn_blocking(move || sources.locate(program))
        .await
        .map_err(|error| Error::io(program.name())(error.into()))??;
    Ok(Launch { role: program.name(), binary, flags })
}

fn free_ports() -> io::Result<[u16; 3]> {
    let bind = || TcpListener::bind((Ipv4Addr::LOCALHOST, 0));
    let a = bind()?;
    let b = bind()?;
    let c = bind()?;
    Ok([a.local_addr()?.port(), b.local_addr()?.port(), c.local_addr()?.port()])
}

/// A program that listens on nothing serves no health check. It is up once it watches.
async fn watches(audit: &Audit, user: &str, resource: Option<&str>) -> Result<Option<()>, Error> {
    let watches = audit.requests().await?.user(user).verb("watch");
    let found = watches.iter().any(|watch| resource.is_none() || watch.resource() == resource);
    Ok(found.then_some(()))
}

async fn wait_for<T, F: Future<Output = Result<Option<T>, Error>>>(
    folder: &mut Folder,
    role: &'static str,
    ask: impl Fn() -> F,
) -> Result<T, Error> {
    let deadline = Instant::now() + START_LIMIT;
    let mut last_error = String::new();
    while Instant::now() < deadline {
        let answer = timeout(PROBE_LIMIT, probe::silently(ask())).await;
        folder.check()?;
        match answer {
            Ok(Ok(Some(ready))) => return Ok(ready),
            Ok(Err(Error::Request { action, source })) => {
                if matches!(*source, kube::Error::TlsRequired) {
                    return Err(Error::Request { action, source });
                }
                last_error = format!(" ({source})");
            }
            _ => {}
        }
        sleep(PROBE_INTERVAL).await;
    }
    Err(folder.failure(role, format!("was not ready after {START_LIMIT:?}{last_error}")))
}
