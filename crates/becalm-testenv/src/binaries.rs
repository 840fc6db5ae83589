//! Finds the programs of the control plane.

use std::{
    env,
    path::{Path, PathBuf},
};

use crate::Error;

const DEFAULT_KUBERNETES: &str = "1.34";
/// The one platform whose checksums have been verified.
const CAN_INSTALL_HERE: bool = cfg!(all(target_os = "linux", target_arch = "x86_64"));

/// A program that this crate can find or install.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Program {
    /// `etcd`
    Etcd,
    /// `kube-apiserver`
    ApiServer,
    /// `kube-scheduler`
    Scheduler,
    /// `kubectl`
    Kubectl,
    /// `kubectl-convert`
    KubectlConvert,
}

/// A conda-forge package for linux-64.
#[derive(Clone, Copy)]
pub(crate) struct Package<'a> {
    pub(crate) file: &'a str,
    pub(crate) sha256: &'a str,
}

impl Program {
    #[cfg(feature = "install")]
    pub(crate) const ALL: [Self; 5] =
        [Self::Etcd, Self::ApiServer, Self::Scheduler, Self::Kubectl, Self::KubectlConvert];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Etcd => "etcd",
            Self::ApiServer => "kube-apiserver",
            Self::Scheduler => "kube-scheduler",
            Self::Kubectl => "kubectl",
            Self::KubectlConvert => "kubectl-convert",
        }
    }

    fn package(self, kubernetes: &str) -> Option<Package<'static>> {
        let (file, sha256) = match (self, kubernetes) {
            (Self::Etcd, _) => (
                "etcd-3.4.16-ha8f183a_0.tar.bz2",
                "0ecaf7feef2caa0eb0d9f7fb5054c40a54d269167020ec870f8697617361e8a4",
            ),
            (Self::ApiServer | Self::Scheduler, "1.34") => (
                "kubernetes-server-1.34.3-h6950dcc_0.conda",
                "631a0431adb3dde7c9599b4dc0f8b8b2c53d2c7bb3b1dc558f66adef0024c907",
            ),
            (Self::ApiServer | Self::Scheduler, "1.33") => (
                "kubernetes-server-1.33.4-hc050d84_0.conda",
                "a961963d4f91b4763933e3ca79fe67572a9a3a3826b1dfea4e159d0aca2f4cb9",
            ),
            (Self::Kubectl | Self::KubectlConvert, "1.34") => (
                "kubernetes-client-1.34.3-h6950dcc_0.conda",
                "1d64241b9bc5bd6513094543b98e19ce80918b9df392cee6e001aebaafadcc8e",
            ),
            (Self::Kubectl | Self::KubectlConvert, "1.33") => (
                "kubernetes-client-1.33.4-hc050d84_0.conda",
                "70e226ee1a834aa3d9d7010cdeebc5f51f52b0c370fb34e62a8ff1c8b4af32a1",
            ),
            _ => return None,
        };
        Some(Package { file, sha256 })
    }
}

impl Package<'_> {
    /// Where the package's programs are once it is installed.
    pub(crate) fn folder(self, cache: &Path) -> PathBuf {
        let stem = self.file.trim_end_matches(".conda").trim_end_matches(".tar.bz2");
        cache.join(format!("{stem}-{}", self.sha256.get(..12).unwrap_or_default()))
    }
}

/// Returns the path of a program, looking where [`TestServer::start`](crate::TestServer::start)
/// does. It blocks while it installs.
///
/// # Errors
/// If the program is missing and cannot be installed.
pub fn locate(program: Program) -> Result<PathBuf, Error> {
    Sources::default().locate(program)
}

/// Where to look. What is unset comes from the environment.
#[derive(Clone, Debug, Default)]
pub(crate) struct Sources {
    pub(crate) folder: Option<PathBuf>,
    pub(crate) kubernetes: Option<String>,
}

impl Sources {
    pub(crate) fn locate(&self, program: Program) -> Result<PathBuf, Error> {
        let name = program.name();
        let missing = |reason: String| Error::Missing { program: name, reason };
        let supplied =
            self.folder.clone().or_else(|| variable("KUBEBUILDER_ASSETS").map(Into::into));
        if let Some(path) = supplied.map(|folder| folder.join(name)).filter(|path| path.is_file()) {
            return Ok(path);
        }

        let kubernetes = self.kubernetes.clone().or_else(|| variable("BECALM_KUBERNETES"));
        let kubernetes = kubernetes.as_deref().unwrap_or(DEFAULT_KUBERNETES);
        let package = program.package(kubernetes).ok_or_else(|| {
            missing(format!("only Kubernetes 1.33 and 1.34 can be installed, not {kubernetes}"))
        })?;
        if !CAN_INSTALL_HERE {
            return Err(missing("it can be installed only on x86-64 Linux".into()));
        }
        let cache = variable("BECALM_CACHE")
            .map(PathBuf::from)
            .or_else(|| Some(dirs::cache_dir()?.join("becalm")))
            .ok_or_else(|| missing("there is no cache folder (set BECALM_CACHE)".into()))?;
        let path = package.folder(&cache).join(name);
        #[cfg(feature = "install")]
        if !path.is_file() {
            crate::install::install(package, &cache, crate::install::download)?;
        }
        if path.is_file() {
            Ok(path)
        } else {
            Err(missing("becalm-testenv's `install` feature, which downloads it, is off".into()))
        }
    }
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}
