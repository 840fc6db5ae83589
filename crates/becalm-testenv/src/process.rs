//! Processes and folders that end with this process, however it ends.
//!
//! Destructors do not run on SIGKILL or for statics, but the kernel always closes a dead process's
//! pipes. So each resource has a small shell, in a process group of its own, that waits on a pipe.

use std::{
    fs::{self, File},
    io::{self, PipeWriter},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

use crate::Error;

const SHELL: &str = "/bin/sh";
const LOG_LINES: usize = 25;

const JANITOR: &str = r#"trap '' HUP INT TERM; read -r _; rm -rf -- "$1""#;

/// Runs its arguments until they exit or its input closes.
const SUPERVISOR: &str = r#"
exec 3<&0
"$@" </dev/null >&2 3<&- &
program=$!
trap '' HUP INT TERM
{ read -r _ <&3; kill -9 $program; } &
watcher=$!
wait $program
status=$?
kill -9 $watcher 2>/dev/null
wait
exit $status
"#;

fn shell(script: &str, name: &str) -> Command {
    let mut command = Command::new(SHELL);
    command.args(["-c", script, name]).process_group(0);
    command
}

/// A private temporary folder, removed once it and all its processes are gone.
#[derive(Debug)]
pub(crate) struct Folder {
    path: PathBuf,
    janitor: Child,
    /// Every supervisor holds a copy, so that nothing writes into the folder while it is removed.
    in_use: Option<PipeWriter>,
    processes: Vec<Process>,
}

#[derive(Debug)]
struct Process {
    role: &'static str,
    supervisor: Child,
}

/// How to start one process.
#[derive(Clone, Debug)]
pub(crate) struct Launch {
    /// Tells the processes of a folder apart, and names the log.
    pub(crate) role: &'static str,
    pub(crate) binary: PathBuf,
    pub(crate) flags: Vec<String>,
}

impl Folder {
    pub(crate) fn create_in(parent: &Path) -> Result<Self, Error> {
        let mut builder = tempfile::Builder::new();
        builder.prefix("becalm-").permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let folder = builder.tempdir_in(parent).map_err(Error::io(parent))?;
        let (released, in_use) = io::pipe().map_err(Error::io(SHELL))?;
        let janitor = shell(JANITOR, "becalm-janitor")
            .arg(folder.path())
            .stdin(released)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .map_err(Error::io(SHELL))?;
        Ok(Self { path: folder.keep(), janitor, in_use: Some(in_use), processes: Vec::new() })
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn write(&self, name: &str, content: &str) -> Result<PathBuf, Error> {
        let path = self.path.join(name);
        fs::write(&path, content).map_err(Error::io(&path))?;
        Ok(path)
    }

    /// Starts a process, in place of any that has its role.
    pub(crate) fn spawn(&mut self, launch: Launch) -> Result<(), Error> {
        for mut old in self.processes.extract_if(.., |old| old.role == launch.role) {
            let _ = old.supervisor.wait();
        }
        let log_path = self.log_path(launch.role);
        let log = File::create(&log_path).map_err(Error::io(&log_path))?;
        let in_use = self.in_use.as_ref().map(PipeWriter::try_clone).transpose();
        let supervisor = shell(SUPERVISOR, "becalm-supervisor")
            .arg(&launch.binary)
            .args(&launch.flags)
            .stdin(Stdio::piped())
            .stdout(in_use.map_err(Error::io(SHELL))?.map_or_else(Stdio::null, Stdio::from))
            .stderr(log)
            .spawn()
            .map_err(Error::io(SHELL))?;
        self.processes.push(Process { role: launch.role, supervisor });
        Ok(())
    }

    /// Fails if a program has exited.
    pub(crate) fn check(&mut self) -> Result<(), Error> {
        let exited = self.processes.iter_mut().find_map(|process| {
            Some((process.role, process.supervisor.try_wait().ok().flatten()?))
        });
        match exited {
            Some((role, status)) => Err(self.failure(role, format!("ended with {status}"))),
            None => Ok(()),
        }
    }

    pub(crate) fn failure(&self, role: &'static str, problem: String) -> Error {
        let log = fs::read(self.log_path(role)).unwrap_or_default();
        let log = String::from_utf8_lossy(&log);
        let lines: Vec<&str> = log.lines().collect();
        let log = lines[lines.len().saturating_sub(LOG_LINES)..].join("\n");
        Error::Start { program: role, problem, log }
    }

    fn log_path(&self, role: &'static str) -> PathBuf {
        self.path.join(format!("{role}.log"))
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        // `wait` closes the supervisor's input, which kills the program: a graceful stop would
        // wait a minute for open watches.
        for process in self.processes.iter_mut().rev() {
            let _ = process.supervisor.wait();
        }
        self.in_use = None;
        let _ = self.janitor.wait();
    }
}
