use std::{io, path::PathBuf};

/// Why a search could not run. What it finds in the operator is in its [`Report`](crate::Report).
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A manifest, or the folder of a scenario, cannot be read.
    #[error("cannot read {}: {problem}", path.display())]
    #[non_exhaustive]
    Read {
        /// The file or folder.
        path: PathBuf,
        /// What is wrong with it.
        problem: String,
    },
    /// The scenario has nothing to play.
    #[error("the scenario has no step that applies or deletes anything but a CRD")]
    NoSteps,
    /// An object of the scenario is malformed, or the server refuses it.
    #[error("in {step}, cannot use {object}: {problem}")]
    #[non_exhaustive]
    Step {
        /// The name of the step, which for a folder is the name of the file.
        step: String,
        /// The object.
        object: String,
        /// What is wrong with it.
        problem: String,
    },
    /// Undisturbed, the operator keeps exiting or sends no request.
    #[error("the operator {problem}; its output ends:\n{output}")]
    #[non_exhaustive]
    Operator {
        /// What was seen.
        problem: String,
        /// Its last lines, without the values of Secrets.
        output: String,
    },
    /// [`Chaos::only`](crate::Chaos::only) matches no run.
    #[error("no run is named {name}; the names begin with {known}")]
    #[non_exhaustive]
    NoSuchRun {
        /// The name that was asked for.
        name: String,
        /// The first words of the names that there are.
        known: String,
    },
    /// The control plane could not be installed or started.
    #[error(transparent)]
    Server(#[from] becalm_testenv::Error),
    /// The control plane failed to answer a request of the search's own.
    #[error("cannot {action}: {problem}")]
    #[non_exhaustive]
    Cluster {
        /// What was being done.
        action: String,
        /// What went wrong.
        problem: String,
    },
    /// No process, thread or temporary file could be had for the operator.
    #[error("cannot start the operator")]
    Start(#[source] io::Error),
}

impl Error {
    pub(crate) fn cluster(action: impl Into<String>, problem: impl ToString) -> Self {
        Self::Cluster { action: action.into(), problem: problem.to_string() }
    }
}
