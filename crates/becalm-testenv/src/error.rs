use std::{io, path::PathBuf, time::Duration};

use crate::Cause;

const HOW_TO_SUPPLY: &str = "to supply the binaries yourself, set KUBEBUILDER_ASSETS to a folder \
                             that holds etcd and kube-apiserver";

/// Why the test server could not be installed, started or used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A program is not on this machine and cannot be installed.
    #[error("{program} was not found, and {reason}; {HOW_TO_SUPPLY}")]
    #[non_exhaustive]
    Missing {
        /// The program's file name.
        program: &'static str,
        /// Why it was not installed.
        reason: String,
    },
    /// A package could not be downloaded or unpacked.
    #[error("cannot install {package}; {HOW_TO_SUPPLY}")]
    #[non_exhaustive]
    Install {
        /// The package's file name.
        package: String,
        /// What went wrong.
        source: Cause,
    },
    /// A download is not the package that was pinned. Nothing of it is kept.
    #[error("{package} has the SHA-256 {found}, not {expected}; {HOW_TO_SUPPLY}")]
    #[non_exhaustive]
    Checksum {
        /// The package's file name.
        package: String,
        /// The pinned hash.
        expected: String,
        /// The hash of the download.
        found: String,
    },
    /// A program exited, or did not become ready in time.
    #[error("{program} {problem}; its log ends:\n{log}")]
    #[non_exhaustive]
    Start {
        /// The program's file name.
        program: &'static str,
        /// What was seen.
        problem: String,
        /// The last lines that it wrote.
        log: String,
    },
    /// A CRD was accepted, but its kind is not served.
    #[error("the CRD {name} is not served: {reason}")]
    #[non_exhaustive]
    CrdNotServed {
        /// The CRD's name.
        name: String,
        /// What the server said last.
        reason: String,
    },
    /// A request to the server failed.
    #[error("cannot {action}")]
    #[non_exhaustive]
    Request {
        /// What was being done.
        action: String,
        /// The client's error.
        source: Box<kube::Error>,
    },
    /// A file, folder, port or process could not be used.
    #[error("cannot use {}", path.display())]
    #[non_exhaustive]
    Io {
        /// What was being used.
        path: PathBuf,
        /// The system's error.
        source: io::Error,
    },
    /// The folder of supplied binaries is missing, or does not make one control plane.
    #[error(
        "cannot use the binaries in {} (from KUBEBUILDER_ASSETS or `Builder::binaries`): {problem}",
        folder.display()
    )]
    #[non_exhaustive]
    Supplied {
        /// The folder.
        folder: PathBuf,
        /// What is wrong with it.
        problem: String,
    },
    /// A controller was named that must stay off.
    #[error("cannot run {name}: {reason}")]
    #[non_exhaustive]
    Controller {
        /// The controller.
        name: String,
        /// Why it stays off.
        reason: &'static str,
    },
    /// A [wait](crate::TestServer::wait) ran out of time.
    #[error("timed out after {limit:?} waiting for {object}\n{state}")]
    #[non_exhaustive]
    Timeout {
        /// The object.
        object: String,
        /// How long the wait was.
        limit: Duration,
        /// The object's last state and its Events. A Secret's values are withheld.
        state: String,
    },
}

impl Error {
    pub(crate) fn io(path: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Io { path: path.into(), source }
    }

    pub(crate) fn request(action: impl Into<String>) -> impl FnOnce(kube::Error) -> Self {
        move |source| Self::Request { action: action.into(), source: Box::new(source) }
    }
}
