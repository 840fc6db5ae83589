//! The programs of a control plane, and the pinned conda-forge packages that hold them.

use std::path::{Path, PathBuf};

/// The version that is installed unless another is asked for.
pub(crate) const DEFAULT_KUBERNETES: &str = "1.34";

/// A program that this crate can find or install.
///
/// ```
/// let kubectl = becalm_testenv::locate(becalm_testenv::Program::Kubectl)?;
/// assert!(kubectl.is_file());
/// # Ok::<(), becalm_testenv::Error>(())
/// ```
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
    /// `kube-controller-manager`
    ControllerManager,
}

/// A conda-forge package for linux-64.
#[derive(Clone, Copy)]
pub(crate) struct Package<'a> {
    pub(crate) file: &'a str,
    pub(crate) sha256: &'a str,
}

struct Release {
    minor: &'static str,
    server: Package<'static>,
    client: Package<'static>,
}

const ETCD: Package<'static> = Package {
    file: "etcd-3.4.16-ha8f183a_0.tar.bz2",
    sha256: "0ecaf7feef2caa0eb0d9f7fb5054c40a54d269167020ec870f8697617361e8a4",
};

/// Every version that can be installed, oldest first.
const RELEASES: [Release; 5] = [
    Release {
        minor: "1.30",
        server: Package {
            file: "kubernetes-server-1.30.3-haa56f51_0.conda",
            sha256: "f56586392571c56af013cdf364167ae8dc7d7ab93acc06bab90d5133f62a60f6",
        },
        client: Package {
            file: "kubernetes-client-1.30.3-haa56f51_0.conda",
            sha256: "88b0ac855600f255ae60a4c58a11ceee2258e520e3f9d2a90dead86ffe89f1a5",
        },
    },
    Release {
        minor: "1.31",
        server: Package {
            file: "kubernetes-server-1.31.4-h6d84b8b_0.conda",
            sha256: "ff4ff75dcfa1b8642d89129c31eca5b10898364553d1e4a8815766a5e8a636f8",
        },
        client: Package {
            file: "kubernetes-client-1.31.4-h6d84b8b_0.conda",
            sha256: "88cc0f8eec6115f9139d5d30ebad3f3e1c67480bb327ace3e45e1853258b5a56",
        },
    },
    Release {
        minor: "1.32",
        server: Package {
            file: "kubernetes-server-1.32.3-h6d84b8b_0.conda",
            sha256: "2eef4c59ad4505b7b42c3e5aff72bb62fffa1d1c58f8ed8c90a339ff5f58cf6d",
        },
        client: Package {
            file: "kubernetes-client-1.32.3-h6d84b8b_0.conda",
            sha256: "387729132844fb0c71fce73adeb1502a05d52b1ec94299d3794b7d842e96cc0c",
        },
    },
    Release {
        minor: "1.33",
        server: Package {
            file: "kubernetes-server-1.33.4-hc050d84_0.conda",
            sha256: "a961963d4f91b4763933e3ca79fe67572a9a3a3826b1dfea4e159d0aca2f4cb9",
        },
        client: Package {
            file: "kubernetes-client-1.33.4-hc050d84_0.conda",
            sha256: "70e226ee1a834aa3d9d7010cdeebc5f51f52b0c370fb34e62a8ff1c8b4af32a1",
        },
    },
    Release {
        minor: "1.34",
        server: Package {
            file: "kubernetes-server-1.34.3-h6950dcc_0.conda",
            sha256: "631a0431adb3dde7c9599b4dc0f8b8b2c53d2c7bb3b1dc558f66adef0024c907",
        },
        client: Package {
            file: "kubernetes-client-1.34.3-h6950dcc_0.conda",
            sha256: "1d64241b9bc5bd6513094543b98e19ce80918b9df392cee6e001aebaafadcc8e",
        },
    },
];

/// The versions of Kubernetes that can be installed, oldest first.
///
/// ```
/// assert!(becalm_testenv::installable_versions().any(|version| version == "1.30"));
/// ```
pub fn installable_versions() -> impl Iterator<Item = &'static str> {
    RELEASES.iter().map(|release| release.minor)
}

impl Program {
    #[cfg(feature = "install")]
    pub(crate) const ALL: [Self; 6] = [
        Self::Etcd,
        Self::ApiServer,
        Self::Scheduler,
        Self::Kubectl,
        Self::KubectlConvert,
        Self::ControllerManager,
    ];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Etcd => "etcd",
            Self::ApiServer => "kube-apiserver",
            Self::Scheduler => "kube-scheduler",
            Self::Kubectl => "kubectl",
            Self::KubectlConvert => "kubectl-convert",
            Self::ControllerManager => "kube-controller-manager",
        }
    }

    pub(crate) fn package(self, kubernetes: &str) -> Option<Package<'static>> {
        let release = RELEASES.iter().find(|release| release.minor == kubernetes);
        match self {
            Self::Etcd => Some(ETCD),
            Self::ApiServer | Self::Scheduler | Self::ControllerManager => Some(release?.server),
            Self::Kubectl | Self::KubectlConvert => Some(release?.client),
        }
    }
}

impl Package<'_> {
    /// Where the package's programs are once it is installed.
    pub(crate) fn folder(self, cache: &Path) -> PathBuf {
        let stem = self.file.trim_end_matches(".conda").trim_end_matches(".tar.bz2");
        cache.join(format!("{stem}-{}", self.sha256.get(..12).unwrap_or_default()))
    }
}
