//! Finds the programs of the control plane.

use std::{
    env,
    path::{Path, PathBuf},
    process::Command,
};

use crate::{Error, Program, installable_versions, packages::DEFAULT_KUBERNETES};

/// The one platform whose checksums have been verified.
const CAN_INSTALL_HERE: bool = cfg!(all(target_os = "linux", target_arch = "x86_64"));

/// Returns the path of a program, looking where [`TestServer::start`](crate::TestServer::start)
/// does. It blocks while it installs. [`Program`] has an example.
///
/// # Errors
/// If the program is missing and cannot be installed.
pub fn locate(program: Program) -> Result<PathBuf, Error> {
    Sources::default().locate(program)
}

/// Where to look. What is unset comes from the environment.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Sources {
    pub(crate) folder: Option<PathBuf>,
    pub(crate) kubernetes: Option<String>,
}

impl Sources {
    pub(crate) fn locate(&self, program: Program) -> Result<PathBuf, Error> {
        let supplied =
            self.folder.clone().or_else(|| variable("KUBEBUILDER_ASSETS").map(Into::into));
        let asked = self.kubernetes.clone().or_else(|| variable("BECALM_KUBERNETES"));
        let asked = asked.as_deref().unwrap_or(DEFAULT_KUBERNETES);
        let Some(folder) = supplied else { return cached(program, asked) };
        let unusable = |problem: String| Error::Supplied { folder: folder.clone(), problem };
        if !folder.is_dir() {
            return Err(unusable("there is no such folder".into()));
        }
        let name = program.name();
        let path = folder.join(program.name());
        if !matches!(program, Program::Scheduler | Program::ControllerManager) {
            return if path.is_file() { Ok(path) } else { cached(program, asked) };
        }

        // The scheduler and the controller manager must have the API server's version, wherever
        // that comes from.
        let server = version_of(&self.locate(Program::ApiServer)?)?;
        if path.is_file() {
            let found = version_of(&path)?;
            let problem = format!("its {name} is {found}, but kube-apiserver is {server}");
            return if found == server { Ok(path) } else { Err(unusable(problem)) };
        }
        cached(program, &server).map_err(|error| match error {
            Error::Missing { reason, .. } => {
                unusable(format!("it has no {name}, and {reason}; add that of Kubernetes {server}"))
            }
            other => other,
        })
    }
}

/// The program from the cache, installed first if need be.
fn cached(program: Program, kubernetes: &str) -> Result<PathBuf, Error> {
    let missing = |reason: String| Error::Missing { program: program.name(), reason };
    let package = program.package(kubernetes).ok_or_else(|| {
        let known = installable_versions().collect::<Vec<_>>().join(", ");
        missing(format!("only Kubernetes {known} can be installed, not {kubernetes}"))
    })?;
    if !CAN_INSTALL_HERE {
        return Err(missing("it can be installed only on x86-64 Linux".into()));
    }
    let cache = variable("BECALM_CACHE")
        .map(PathBuf::from)
        .or_else(|| Some(dirs::cache_dir()?.join("becalm")))
        .ok_or_else(|| missing("there is no cache folder (set BECALM_CACHE)".into()))?;
    let path = package.folder(&cache).join(program.name());
    #[cfg(feature = "install")]
    if !path.is_file() {
        crate::install::install(package, program, &cache, crate::install::download)?;
    }
    if path.is_file() {
        Ok(path)
    } else {
        Err(missing("becalm-testenv's `install` feature, which downloads it, is off".into()))
    }
}

/// The major and minor version that a Kubernetes program prints, such as `1.34`.
fn version_of(binary: &Path) -> Result<String, Error> {
    let output = Command::new(binary).arg("--version").output().map_err(Error::io(binary))?;
    let minor = minor_in(&String::from_utf8_lossy(&output.stdout));
    minor.map(|minor| format!("1.{minor}")).ok_or_else(|| {
        Error::io(binary)(std::io::Error::other("`--version` prints no version of Kubernetes"))
    })
}

/// The minor version in a text such as `Kubernetes v1.34.3-eks-1`.
pub(crate) fn minor_in(text: &str) -> Option<u32> {
    text.split_once("v1.")?.1.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}
