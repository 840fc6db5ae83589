//! The command lines of the control plane.

use std::path::Path;

use crate::{Builder, User, user::Endpoint};

pub(crate) fn etcd(folder: &Path, port: u16, peer_port: u16) -> Vec<String> {
    let client = format!("http://127.0.0.1:{port}");
    let peer = format!("http://127.0.0.1:{peer_port}");
    vec![
        format!("--data-dir={}/etcd", folder.display()),
        format!("--listen-client-urls={client}"),
        format!("--advertise-client-urls={client}"),
        format!("--listen-peer-urls={peer}"),
        format!("--initial-advertise-peer-urls={peer}"),
        format!("--initial-cluster=default={peer}"),
        "--unsafe-no-fsync".into(),
        // A lone etcd member elects itself only after one election timeout, which is a second by
        // default.
        "--heartbeat-interval=10".into(),
        "--election-timeout=100".into(),
    ]
}

pub(crate) fn api_server(options: &Builder, endpoint: &Endpoint, etcd_port: u16) -> Vec<String> {
    let folder = endpoint.folder.display();
    let port = endpoint.port;
    let mut plugins_off = Vec::new();
    if !options.service_accounts {
        // No controller creates the default ServiceAccount that this plugin would demand.
        plugins_off.push("ServiceAccount");
    }
    if !options.webhooks {
        plugins_off.extend(["MutatingAdmissionWebhook", "ValidatingAdmissionWebhook"]);
    }
    // A Service range cannot be IPv6 loopback, so this one is set aside for documentation.
    let second_range = if options.dual_stack { ",2001:db8::/112" } else { "" };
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
        // The size is in megabytes. A rotation of the log would lose our place in it.
        "--audit-log-maxsize=1000000".into(),
        format!("--disable-admission-plugins={}", plugins_off.join(",")),
        // With these, every address that the server listens on or dials is loopback.
        "--bind-address=127.0.0.1".into(),
        "--advertise-address=127.0.0.1".into(),
        "--endpoint-reconciler-type=none".into(),
        format!("--service-cluster-ip-range=127.96.0.0/16{second_range}"),
        "--enable-aggregator-routing=true".into(),
    ];
    flags.extend(gates(options));
    flags.extend(options.flags.iter().cloned());
    flags
}

pub(crate) fn scheduler(options: &Builder, user: &User) -> Vec<String> {
    let mut flags = vec![
        format!("--kubeconfig={}", user.kubeconfig().display()),
        // Without this, the program listens on every address.
        "--secure-port=0".into(),
        "--leader-elect=false".into(),
        "--kube-api-qps=500".into(),
        "--kube-api-burst=1000".into(),
    ];
    flags.extend(gates(options));
    flags
}

pub(crate) fn controller_manager(
    options: &Builder,
    endpoint: &Endpoint,
    user: &User,
    controllers: &[String],
) -> Vec<String> {
    let folder = endpoint.folder.display();
    let mut flags = scheduler(options, user);
    flags.extend([
        format!("--controllers={}", controllers.join(",")),
        format!("--service-account-private-key-file={folder}/apiserver.key"),
        format!("--root-ca-file={folder}/apiserver.crt"),
        "--enable-dynamic-provisioning=false".into(),
        // The controller manager creates this folder, which is a system one by default.
        format!("--flex-volume-plugin-dir={folder}/flex"),
    ]);
    flags
}

fn gates(options: &Builder) -> impl Iterator<Item = String> {
    options.gates.iter().map(|(gate, is_on)| format!("--feature-gates={gate}={is_on}"))
}
