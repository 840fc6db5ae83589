//! Brings the control plane up.

use std::{
    env, io,
    net::{Ipv4Addr, TcpListener},
    path::{Path, PathBuf},
    time::Duration,
};

use k8s_openapi::api::{core::v1::Namespace, networking::v1::ServiceCIDR};
use kube::{Api, Client};
use tokio::time::{Instant, sleep, timeout};

use crate::{Builder, Error, Program, TestServer, User, audit, process::Folder, user::Endpoint};

const START_LIMIT: Duration = Duration::from_secs(120);
const PROBE_LIMIT: Duration = Duration::from_secs(5);
const PROBE_INTERVAL: Duration = Duration::from_millis(50);
const PORT_ATTEMPTS: usize = 5;

pub(crate) async fn launch(options: &Builder) -> Result<TestServer, Error> {
    let mut attempts = 1;
    loop {
        match attempt(options).await {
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

async fn attempt(options: &Builder) -> Result<TestServer, Error> {
    let etcd = locate(options, Program::Etcd).await?;
    let api_server = locate(options, Program::ApiServer).await?;
    let [port, etcd_port, peer_port] = free_ports().map_err(Error::io("a loopback port"))?;
    let mut folder = Folder::create_in(&env::temp_dir())?;
    // A fresh token and CA: a stranger on this port cannot pass for our server.
    let token = format!("{:032x}", fastrand::u128(..));
    folder.write("tokens.csv", &format!("{token},admin,1,system:masters\n"))?;
    folder.write("audit-policy.json", audit::POLICY)?;
    let endpoint = Endpoint { folder: folder.path().into(), port, token };

    folder.spawn(Program::Etcd, &etcd, &etcd_flags(folder.path(), etcd_port, peer_port))?;
    folder.spawn(
        Program::ApiServer,
        &api_server,
        &api_server_flags(options, &endpoint, etcd_port),
    )?;
    let admin = wait_for(&mut folder, Program::ApiServer, || ready_admin(&endpoint)).await?;

    if options.scheduler {
        let scheduler = locate(options, Program::Scheduler).await?;
        let user = endpoint.user(Some("system:kube-scheduler"), &[]).await?;
        let kubeconfig = format!("--kubeconfig={}", user.kubeconfig().display());
        let flags = [kubeconfig, "--secure-port=0".into(), "--leader-elect=false".into()];
        let audit = admin.audit();
        folder.spawn(Program::Scheduler, &scheduler, &flags)?;
        // It serves no health check without a port; it is up once it watches pods.
        wait_for(&mut folder, Program::Scheduler, || async {
            let watches = audit.requests().await?.user(user.name()).verb("watch").resource("pods");
            Ok((!watches.is_empty()).then_some(()))
        })
        .await?;
    }
    Ok(TestServer::new(folder, endpoint, admin))
}

async fn locate(options: &Builder, program: Program) -> Result<PathBuf, Error> {
    let sources = options.sources.clone();
    tokio::task::spawn_blocking(move || sources.locate(program))
        .await
        .map_err(|error| Error::io(program.name())(error.into()))?
}

fn free_ports() -> io::Result<[u16; 3]> {
    let bind = || TcpListener::bind((Ipv4Addr::LOCALHOST, 0));
    let (a, b, c) = (bind()?, bind()?, bind()?);
    Ok([a.local_addr()?.port(), b.local_addr()?.port(), c.local_addr()?.port()])
}

fn etcd_flags(folder: &Path, port: u16, peer_port: u16) -> Vec<String> {
    let (client, peer) =
        (format!("http://127.0.0.1:{port}"), format!("http://127.0.0.1:{peer_port}"));
    vec![
        format!("--data-dir={}/etcd", folder.display()),
        format!("--listen-client-urls={client}"),
        format!("--advertise-client-urls={client}"),
        format!("--listen-peer-urls={peer}"),
        format!("--initial-advertise-peer-urls={peer}"),
        format!("--initial-cluster=default={peer}"),
        "--unsafe-no-fsync".into(),
        // A lone member elects itself after one timeout, which is a second by default.
        "--heartbeat-interval=10".into(),
        "--election-timeout=100".into(),
    ]
}

fn api_server_flags(options: &Builder, endpoint: &Endpoint, etcd_port: u16) -> Vec<String> {
    let (folder, port) = (endpoint.folder.display(), endpoint.port);
    let webhooks =
        if options.webhooks { "" } else { ",MutatingAdmissionWebhook,ValidatingAdmissionWebhook" };
    let mut flags = vec![
        format!("--etcd-servers=http://127.0.0.1:{etcd_port}"),
        format!("--secure-port={port}"),
        format!("--cert-dir={folder}"),
        format!("--token-auth-file={folder}/tokens.csv"),
        "--authorization-mode=RBAC".into(),
        "--allow-privileged".into(),
        // The server writes its serving key before it reads these, so one key does for both.
        format!("--service-account-key-file={folder}/apiserver.key"),
        format!("--service-account-signing-key-file={folder}/apiserver.key"),
        format!("--service-account-issuer=https://127.0.0.1:{port}"),
        format!("--audit-policy-file={folder}/audit-policy.json"),
        format!("--audit-log-path={}", endpoint.audit_log().display()),
        // Megabytes; a rotation would lose our place in the log.
        "--audit-log-maxsize=1000000".into(),
        // No controller creates the default ServiceAccount that this plugin would demand.
        format!("--disable-admission-plugins=ServiceAccount{webhooks}"),
        // With these, every address that the server listens on or dials is loopback.
        "--bind-address=127.0.0.1".into(),
        "--advertise-address=127.0.0.1".into(),
        "--endpoint-reconciler-type=none".into(),
        "--service-cluster-ip-range=127.96.0.0/16".into(),
        "--enable-aggregator-routing=true".into(),
    ];
    flags.extend(options.flags.iter().cloned());
    flags
}

async fn ready_admin(endpoint: &Endpoint) -> Result<Option<User>, Error> {
    if !endpoint.folder.join("apiserver.key").exists() {
        return Ok(None);
    }
    let admin = endpoint.user(None, &[]).await?;
    probe(admin.client()).await.map_err(Error::request("reach the server"))?;
    Ok(Some(admin))
}

async fn probe(client: Client) -> kube::Result<()> {
    let ready = http::Request::get("/readyz").body(Vec::new()).map_err(kube::Error::HttpError)?;
    client.request_text(ready).await?;
    // These appear shortly after the server calls itself ready.
    Api::<Namespace>::all(client.clone()).get("default").await?;
    Api::<ServiceCIDR>::all(client).get("kubernetes").await?;
    Ok(())
}

async fn wait_for<T, F: Future<Output = Result<Option<T>, Error>>>(
    folder: &mut Folder,
    program: Program,
    probe: impl Fn() -> F,
) -> Result<T, Error> {
    let deadline = Instant::now() + START_LIMIT;
    let mut last_error = String::new();
    while Instant::now() < deadline {
        let answer = timeout(PROBE_LIMIT, probe()).await;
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
    Err(folder.failure(program, format!("was not ready after {START_LIMIT:?}{last_error}")))
}
