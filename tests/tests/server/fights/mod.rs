//! `becalm fights`, on loops that are staged for real.

mod audit;
mod calm;
mod loops;

use std::{
    ffi::OsStr,
    path::Path,
    process::{Output, Stdio},
    time::Duration,
};

use becalm_testenv::TestServer;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, BufReader},
    process::{Child, ChildStderr, Command},
};

use crate::{Fixture, changed};

/// Without `--kubeconfig` it gets one that does not exist, and never the machine's.
fn becalm(arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_run-becalm"));
    command.arg("fights").args(arguments).env("KUBECONFIG", "/nonexistent").kill_on_drop(true);
    command.env_remove("KUBERNETES_SERVICE_HOST").stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

struct Watcher {
    child: Child,
    stderr: BufReader<ChildStderr>,
    told: String,
}

impl Watcher {
    /// Returns once its watches are open.
    async fn start(kubeconfig: &Path, options: &str) -> Self {
        let mut child =
            becalm(options.split(' ')).arg("--kubeconfig").arg(kubeconfig).spawn().unwrap();
        let mut stderr = BufReader::new(child.stderr.take().unwrap());
        let mut told = String::new();
        while !told.contains("Watching") {
            assert!(stderr.read_line(&mut told).await.unwrap() > 0, "{told}");
        }
        Self { child, stderr, told }
    }

    /// Gives its exit status, its output and all that it has told on standard error.
    async fn interrupt(mut self) -> (i32, String, String) {
        let kill = format!("kill -INT {}", self.child.id().unwrap());
        assert!(Command::new("sh").args(["-c", &kill]).status().await.unwrap().success());
        let Output { status, stdout, .. } = self.child.wait_with_output().await.unwrap();
        self.stderr.read_to_string(&mut self.told).await.unwrap();
        (status.code().unwrap(), String::from_utf8(stdout).unwrap(), self.told)
    }
}

/// The kind and the message of each fight, by the name of its object.
fn by_name(json: &str) -> Value {
    let report: Value = serde_json::from_str(json).unwrap();
    let entry = |it: &Value| {
        let text = |name: &str| it[name].as_str().unwrap().to_owned();
        (text("name"), format!("{}: {}", text("kind"), text("message")))
    };
    report["fights"].as_array().unwrap().iter().map(entry).collect()
}

/// The server tracks no writer of an object that was applied with nothing in it.
fn labelled(object: Value) -> Value {
    changed(object, json!({"metadata": {"labels": {"app": "web"}}}))
}

/// Takes so many turns of a loop, ten a second at most.
async fn turns(count: u32, turn: impl AsyncFn(u32)) {
    let mut pace = tokio::time::interval(Duration::from_millis(100));
    for number in 0..count {
        pace.tick().await;
        turn(number).await;
    }
}
