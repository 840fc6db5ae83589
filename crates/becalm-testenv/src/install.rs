//! Downloads a pinned package into the cache.

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    path::{Path, PathBuf},
    sync::Arc,
    thread,
    time::Duration,
};

use rattler_conda_types::{Channel, ChannelConfig, Subdir};
use rattler_package_streaming::read::{extract_conda_via_streaming, extract_tar_bz2};
use rustls_platform_verifier::BuilderVerifierExt;

use crate::{Cause, Error, Program, packages::Package, process::Folder};

const STALL_LIMIT: Duration = Duration::from_secs(60);
const PROGRESS_STEP: usize = 10_000_000;

/// Installs the package for the sake of one program, unless another process has done so meanwhile.
pub(crate) fn install<R: Read>(
    package: Package<'_>,
    wanted: Program,
    cache: &Path,
    open: impl FnOnce(&str) -> Result<R, Cause> + Send,
) -> Result<(), Error> {
    fs::create_dir_all(cache).map_err(Error::io(cache))?;
    let lock_path = cache.join("install.lock");
    let lock = File::create(&lock_path).map_err(Error::io(&lock_path))?;
    lock.lock().map_err(Error::io(&lock_path))?;
    let target = package.folder(cache);
    // The folder alone proves nothing: an earlier release kept fewer of the package's programs.
    if target.join(wanted.name()).is_file() {
        return Ok(());
    }

    let staging = Folder::create_in(cache)?;
    report(&format!("installing {} into {}", package.file, cache.display()));
    // The blocking HTTP client refuses to run on a thread of an async runtime.
    let found = thread::scope(|scope| {
        scope.spawn(|| extract(package.file, open(package.file)?, staging.path())).join()
    })
    .unwrap_or_else(|_| Err("the download thread panicked".into()))
    .map_err(|source| Error::Install { package: package.file.into(), source })?;
    if found != package.sha256 {
        let (package, expected) = (package.file.into(), package.sha256.into());
        return Err(Error::Checksum { package, expected, found });
    }

    fs::create_dir_all(&target).map_err(Error::io(&target))?;
    for name in Program::ALL.map(Program::name) {
        let unpacked = staging.path().join("bin").join(name);
        let installed = target.join(name);
        if unpacked.is_file() {
            fs::rename(&unpacked, &installed).map_err(Error::io(&installed))?;
        }
    }
    Ok(())
}

pub(crate) fn download(file: &str) -> Result<impl Read + use<>, Cause> {
    let channels = ChannelConfig::default_with_root_dir(PathBuf::new());
    let url =
        Channel::from_str("conda-forge", &channels)?.platform_url(Subdir::Linux64).join(file)?;
    // An explicit provider leaves the process-wide choice to the application.
    #[allow(deprecated, reason = "ring is kube's provider, and a second one makes kube panic")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let tls = rustls::ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_platform_verifier()?
        .with_no_client_auth();
    let client =
        reqwest::blocking::Client::builder().tls_backend_preconfigured(tls).timeout(STALL_LIMIT);
    let response = client.build()?.get(url).send()?.error_for_status()?;
    Ok(Progress { total: response.content_length(), inner: response, done: 0 })
}

/// Unpacks an archive and returns its SHA-256.
fn extract(file: &str, archive: impl Read, into: &Path) -> Result<String, Cause> {
    let result = if file.ends_with(".conda") {
        extract_conda_via_streaming(archive, into)?
    } else {
        extract_tar_bz2(archive, into)?
    };
    Ok(result.sha256.iter().map(|byte| format!("{byte:02x}")).collect())
}

/// Writes past the test harness's capture, since a silent wait looks like a hang.
fn report(line: &str) {
    let _ = writeln!(io::stderr(), "becalm-testenv: {line}");
}

struct Progress<R> {
    inner: R,
    done: usize,
    total: Option<u64>,
}

impl<R: Read> Read for Progress<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        let steps_before = self.done / PROGRESS_STEP;
        self.done += count;
        if self.done / PROGRESS_STEP > steps_before {
            let total = self.total.map(|bytes| format!(" of {}", bytes / 1_000_000));
            report(&format!("  {}{} MB", self.done / 1_000_000, total.unwrap_or_default()));
        }
        Ok(count)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use rattler_conda_types::compression_level::CompressionLevel;

    use super::*;

    const FILE: &str = "tiny-1-0.tar.bz2";

    fn archive() -> (Vec<u8>, String) {
        let root = tempfile::tempdir().unwrap();
        fs::create_dir(root.path().join("bin")).unwrap();
        let files = ["bin/etcd", "bin/unused"].map(|name| root.path().join(name));
        files.iter().for_each(|file| fs::write(file, "program").unwrap());
        let mut bytes = Vec::new();
        let level = CompressionLevel::Default;
        rattler_package_streaming::write::write_tar_bz2_package(
            &mut bytes,
            root.path(),
            &files,
            level,
            None,
            None,
        )
        .unwrap();
        let sha256 = extract(FILE, &bytes[..], tempfile::tempdir().unwrap().path()).unwrap();
        (bytes, sha256)
    }

    fn names(folder: &Path) -> Vec<String> {
        fs::read_dir(folder)
            .unwrap()
            .map(|e| e.unwrap().file_name().into_string().unwrap())
            .collect()
    }

    #[test]
    fn parallel_installs_share_one_download() {
        let (bytes, sha256) = archive();
        let cache = tempfile::tempdir().unwrap();
        let package = Package { file: FILE, sha256: &sha256 };
        let downloads = AtomicUsize::new(0);
        thread::scope(|scope| {
            for _ in 0..6 {
                scope.spawn(|| {
                    install(package, Program::Etcd, cache.path(), |_| {
                        downloads.fetch_add(1, Ordering::SeqCst);
                        Ok(&bytes[..])
                    })
                    .unwrap();
                    assert_eq!(names(&package.folder(cache.path())), ["etcd"]);
                });
            }
        });
        assert_eq!(downloads.into_inner(), 1);
    }

    #[test]
    fn a_program_that_an_earlier_release_left_out_of_the_cache_is_fetched() {
        let (bytes, sha256) = archive();
        let cache = tempfile::tempdir().unwrap();
        let package = Package { file: FILE, sha256: &sha256 };
        let folder = package.folder(cache.path());
        fs::create_dir(&folder).unwrap();
        fs::write(folder.join("kubectl"), "program").unwrap();
        install(package, Program::Etcd, cache.path(), |_| Ok(&bytes[..])).unwrap();
        assert!(folder.join("etcd").is_file() && folder.join("kubectl").is_file());
    }

    #[test]
    fn a_wrong_checksum_is_refused_and_nothing_is_kept() {
        let (bytes, _) = archive();
        let cache = tempfile::tempdir().unwrap();
        let package = Package { file: FILE, sha256: &"0".repeat(64) };
        let error = install(package, Program::Etcd, cache.path(), |_| Ok(&bytes[..])).unwrap_err();
        assert!(matches!(error, Error::Checksum { .. }), "{error}");
        assert_eq!(names(cache.path()), ["install.lock"]);
    }

    #[test]
    fn a_failed_download_says_how_to_supply_the_binaries() {
        let cache = tempfile::tempdir().unwrap();
        let package = Package { file: FILE, sha256: "" };
        let error =
            install::<&[u8]>(package, Program::Etcd, cache.path(), |_| Err("no route".into()))
                .unwrap_err();
        assert!(error.to_string().contains("KUBEBUILDER_ASSETS"), "{error}");
        assert_eq!(names(cache.path()), ["install.lock"]);
    }
}
