//! Starts and kills the operator, and keeps what it prints.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom, Write},
    os::unix::process::CommandExt,
    pin::Pin,
    process::{Child, Command, Stdio},
    sync::Arc,
    thread::{self, JoinHandle},
};

use becalm_testenv::Proxy;
use kube::Client;
use tokio::sync::oneshot;

/// Runs the command, and kills its whole process group once the command ends or our end of the
/// standard input closes. The kernel closes that end even if this process gets SIGKILL.
const SUPERVISOR: &str = r#"
exec 3<&0
"$@" </dev/null 3<&- &
operator=$!
{ read -r _ <&3; kill -9 0; } &
wait "$operator"
echo "(it exited with status $?)"
kill -9 0
"#;

const MOST_OUTPUT_BYTES: u64 = 4 << 20;

/// It resolves to what the user's closure returned, as text.
pub(crate) type Task = Pin<Box<dyn Future<Output = String>>>;

pub(crate) enum Operator {
    Command(Command),
    Closure(Arc<dyn Fn(Client) -> Task + Send + Sync>),
}

/// A started operator. Dropping it kills it, with no chance to clean up.
pub(crate) enum Running {
    Process(Child),
    Thread { handle: JoinHandle<()>, stop: Option<oneshot::Sender<()>> },
}

/// What an operator prints, over all its restarts. The file has no name, so none is left behind.
pub(crate) struct Output(File);

impl Operator {
    pub(crate) fn start(&self, proxy: &Proxy, output: &Output) -> io::Result<Running> {
        let output = output.0.try_clone()?;
        match self {
            Self::Command(command) => start_process(command, proxy, output),
            Self::Closure(closure) => {
                let closure = closure.clone();
                let proxy = proxy.clone();
                start_thread(move || closure(proxy.client()), output)
            }
        }
    }
}

fn start_process(command: &Command, proxy: &Proxy, output: File) -> io::Result<Running> {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", SUPERVISOR, "sh"]).arg(command.get_program()).args(command.get_args());
    if let Some(folder) = command.get_current_dir() {
        shell.current_dir(folder);
    }
    // Python holds back what it prints to a file, and a kill would lose it.
    shell.env("PYTHONUNBUFFERED", "1");
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => shell.env(name, value),
            None => shell.env_remove(name),
        };
    }
    shell.env("KUBECONFIG", proxy.kubeconfig());
    shell.env("KUBECACHEDIR", proxy.kubeconfig().with_file_name("kubectl-cache"));
    // Inside a pod these lead a client to the real cluster, and an HTTP proxy cannot reach ours.
    for name in ["KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT", "HTTPS_PROXY", "https_proxy"]
    {
        shell.env_remove(name);
    }
    shell.stdin(Stdio::piped()).stdout(output.try_clone()?).stderr(output);
    shell.process_group(0).spawn().map(Running::Process)
}

/// The closure gets a runtime of its own, so that the tasks that it spawns end with it.
fn start_thread(task: impl FnOnce() -> Task + Send + 'static, output: File) -> io::Result<Running> {
    let (stop, stopped) = oneshot::channel::<()>();
    let output = Arc::new(output);
    let run = move || {
        let log = tracing_subscriber::fmt().with_ansi(false).with_writer(output.clone());
        let _log = tracing::subscriber::set_default(log.finish());
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let ended = runtime.block_on(async {
            tokio::select! {
                biased;
                _ = stopped => Ok(()),
                result = task() => writeln!(&*output, "(it returned {result})"),
            }
        });
        runtime.shutdown_background();
        ended
    };
    let handle = thread::Builder::new().name("operator".into()).spawn(|| drop(run()))?;
    Ok(Running::Thread { handle, stop: Some(stop) })
}

impl Running {
    pub(crate) fn kill(&mut self) {
        match self {
            Self::Process(supervisor) => drop(supervisor.stdin.take()),
            Self::Thread { stop, .. } => drop(stop.take()),
        }
    }

    pub(crate) fn has_ended(&mut self) -> bool {
        match self {
            Self::Process(supervisor) => !matches!(supervisor.try_wait(), Ok(None)),
            Self::Thread { handle, .. } => handle.is_finished(),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.kill();
        if let Self::Process(supervisor) = self {
            // An error means that the process has been reaped already.
            drop(supervisor.wait());
        }
    }
}

impl Output {
    pub(crate) fn new() -> io::Result<Self> {
        tempfile::tempfile().map(Self)
    }

    /// The last 4 MiB. Reading moves the place that the operator writes to, so it must have ended.
    pub(crate) fn read(&mut self) -> io::Result<String> {
        let start = self.0.metadata()?.len().saturating_sub(MOST_OUTPUT_BYTES);
        let mut bytes = Vec::new();
        self.0.seek(SeekFrom::Start(start))?;
        self.0.read_to_end(&mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }
}
