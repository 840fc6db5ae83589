//! Checks that each published library stands alone: its features, dependencies and docs.

use std::process::Command;

use anyhow::{Result, ensure};

use crate::{
    majors::MAJORS,
    members::{self, Member},
    shell,
};

const TLS: &[&str] = &["aws-lc-rs", "native-tls", "openssl", "ring", "rustls"];
/// What each crate must not depend on, whatever its features.
const FORBIDDEN: [(&str, &[&str]); 8] = [
    ("becalm-affinity", &["kube", "tokio"]),
    ("becalm-apply", TLS),
    ("becalm-chaos", &["becalm-apply"]),
    ("becalm-conditions", &["kube", "tokio"]),
    ("becalm-eq", &["k8s-openapi", "kube", "tokio"]),
    ("becalm-fights", TLS),
    ("becalm-operator", TLS),
    ("becalm-retry", TLS),
];

pub(crate) fn run(is_quick: bool) -> Result<()> {
    let root = shell::root();
    let members = members::libraries(shell::root())?;
    crate::layers::check(root)?;
    crate::api::check(root)?;
    crate::majors::check(root)?;
    for (name, forbidden) in FORBIDDEN {
        dependencies(name, forbidden)?;
    }
    // With the whole workspace's features, clippy has checked the dependencies already.
    let mut docs = cargo("doc --no-deps --all-features --workspace --lib");
    shell::run(docs.env("RUSTDOCFLAGS", "-D warnings"))?;
    let all = members::select(&members).join(" ");
    shell::run(&mut cargo(&format!("clippy {all} --no-default-features -- -D warnings")))?;
    for major in &MAJORS {
        // CI runs tests on the oldest, which checks it too.
        if !is_quick || MAJORS.last().is_some_and(|oldest| oldest.number() != major.number()) {
            let mut clippy =
                major.cargo(root, "clippy --quiet --locked --workspace --all-features --");
            // The lint finds what the major's oldest Rust lacks.
            shell::run(clippy.args(["-Aclippy::all", "-Dclippy::incompatible_msrv"]))?;
        }
    }
    if is_quick { Ok(()) } else { each_alone(&members) }
}

/// Nearly each of these runs checks k8s-openapi anew, which takes most of a minute.
fn each_alone(members: &[Member]) -> Result<()> {
    for member in members {
        for features in feature_sets(member) {
            let arguments = format!("clippy --package {} {features} -- -D warnings", member.name);
            shell::run(&mut cargo(&arguments))?;
        }
    }
    let all = members::select(members).join(" ");
    for end in ["earliest", "latest"] {
        let features = format!("--all-features --features k8s-openapi/{end}");
        let mut check = cargo(&format!("clippy {all} {features} -- -D warnings"));
        // Empty, since `.cargo/config.toml` would fill it in if it were unset.
        shell::run(check.env("K8S_OPENAPI_ENABLED_VERSION", ""))?;
    }
    crate::readmes::check(shell::root(), members)
}

fn cargo(arguments: &str) -> Command {
    eprintln!("cargo {arguments}");
    shell::cargo(shell::root(), &arguments.replacen(' ', " --quiet --locked ", 1))
}

/// None, then each alone. `default` is one of them.
fn feature_sets(member: &Member) -> impl Iterator<Item = String> {
    let each = member.features.keys().map(|feature| format!(" --features {feature}"));
    [String::new()].into_iter().chain(each).map(|one| format!("--no-default-features{one}"))
}

fn dependencies(name: &str, forbidden: &[&str]) -> Result<()> {
    let arguments = format!("tree --package {name} --all-features --edges normal --prefix none");
    for line in shell::output(&mut cargo(&arguments))?.lines() {
        let dependency = line.split(' ').next().unwrap_or(line);
        ensure!(!forbidden.contains(&dependency), "{name} must not depend on {dependency}");
    }
    Ok(())
}

#[test]
fn a_forbidden_dependency_is_named() {
    let error = dependencies("becalm-testenv", TLS).unwrap_err();
    assert!(error.to_string().starts_with("becalm-testenv must not depend on r"), "{error}");
}
