//! The outside programs, at pinned versions, installed on first use.

use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use super::process::{run, scratch};

/// A program and the conda-forge package that has it.
#[derive(Clone, Copy, Debug)]
pub struct Tool {
    program: &'static str,
    package: &'static str,
    version: &'static str,
}

const KUBERNETES: &str = "1.34.3";
const OPENSSH: &str = "10.5p1";

pub const ETCD: Tool = tool("etcd", "etcd", "3.4.16");
pub const API_SERVER: Tool = tool("kube-apiserver", "kubernetes-server", KUBERNETES);
pub const CONTROLLER_MANAGER: Tool = tool("kube-controller-manager", "kubernetes-server", KUBERNETES);
pub const KUBECTL: Tool = tool("kubectl", "kubernetes-client", KUBERNETES);
pub const HELM: Tool = tool("helm", "kubernetes-helm", "4.2.0");
pub const HELM_3: Tool = tool("helm", "kubernetes-helm", "3.19.0");
pub const KUSTOMIZE: Tool = tool("kustomize", "kustomize", "5.8.1");
pub const SOPS: Tool = tool("sops", "go-sops", "3.13.1");
pub const AGE_KEYGEN: Tool = tool("age-keygen", "age", "1.3.1");
pub const SSHD: Tool = tool("sshd", "openssh", OPENSSH);
pub const SSH_KEYGEN: Tool = tool("ssh-keygen", "openssh", OPENSSH);
pub const SSH_AGENT: Tool = tool("ssh-agent", "openssh", OPENSSH);
pub const SSH_ADD: Tool = tool("ssh-add", "openssh", OPENSSH);
pub const GPG: Tool = tool("gpg", "gnupg", "2.5.16");
pub const FLUX: Tool = tool("flux", "flux", "2.8.8");
pub const GITEA: Tool = tool("gitea", "gitea", "1.25.5");
pub const VAULT: Tool = tool("vault", "vault", "2.0.1");

pub const fn tool(program: &'static str, package: &'static str, version: &'static str) -> Tool {
    Tool { program, package, version }
}

impl Tool {
    /// The version that a variable asks for, or else the program in `KUBEBUILDER_ASSETS`, or else the pinned one.
    pub fn path(self) -> PathBuf {
        match self.requested_version() {
            Some(version) => self.installed(&version),
            None => self.provided().unwrap_or_else(|| self.installed(self.version)),
        }
    }

    fn requested_version(self) -> Option<String> {
        let variable = match self.package {
            "kubernetes-server" | "kubernetes-client" => "MOORLINE_TEST_KUBERNETES",
            _ if (self.package, self.version) == (HELM.package, HELM.version) => "MOORLINE_TEST_HELM",
            _ => return None,
        };
        let version = env::var(variable).ok().filter(|version| !version.is_empty())?;
        // A major version of Helm stands for the one that is pinned.
        let pinned = [HELM_3, HELM].into_iter().find(|helm| helm.version.split('.').next() == Some(&version));
        Some(pinned.map_or(version, |helm| helm.version.to_owned()))
    }

    pub fn folder(self) -> PathBuf {
        self.path().parent().unwrap().to_owned()
    }

    /// A command that inherits nothing but `PATH`, so it cannot find the user's cluster or keys.
    pub fn command(self) -> Command {
        isolated(&self.path())
    }

    fn provided(self) -> Option<PathBuf> {
        // One folder holds one `helm`, which stands for the current major version.
        if (self.package, self.version) == (HELM_3.package, HELM_3.version) {
            return None;
        }
        let path = Path::new(&env::var_os("KUBEBUILDER_ASSETS")?).join(self.program);
        std::path::absolute(path).ok().filter(|path| path.is_file())
    }

    fn installed(self, version: &str) -> PathBuf {
        let Tool { program, package, .. } = self;
        let prefix = install_once(&format!("{package}-{version}"), |prefix| {
            let installer = ["micromamba", "mamba", "conda"].into_iter().find_map(on_path);
            let Some(installer) = installer else {
                panic!(
                    "{program} {version} is needed, and there is nothing to install it with. Put micromamba, \
                     mamba or conda on PATH, or set KUBEBUILDER_ASSETS to a folder that holds {program}."
                );
            };
            eprintln!("Installing {package} {version} from conda-forge into {}", prefix.display());
            run(Command::new(installer)
                .args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge"])
                .arg("--prefix")
                .arg(prefix)
                .arg(format!("{package}={version}")));
        });
        prefix.join("bin").join(program)
    }
}

/// The CNCF Distribution registry. conda-forge lacks it, so Debian's package is unpacked into the cache.
pub fn oci_registry() -> PathBuf {
    on_path("docker-registry").or_else(|| on_path("registry")).unwrap_or_else(|| {
        let prefix = install_once("docker-registry", |prefix| {
            assert!(
                on_path("apt-get").is_some(),
                "an OCI registry is needed. Put CNCF Distribution on PATH, as `docker-registry` or `registry`."
            );
            let downloads = scratch("deb");
            run(Command::new("apt-get").args(["download", "docker-registry"]).current_dir(&downloads));
            let package = fs::read_dir(&downloads).unwrap().next().expect("a downloaded package").unwrap();
            run(Command::new("dpkg").arg("--extract").arg(package.path()).arg(prefix));
        });
        prefix.join("usr/bin/docker-registry")
    })
}

/// A command with only `PATH` and an empty home.
pub fn isolated(program: &Path) -> Command {
    let mut command = Command::new(program);
    command.env_clear().env("PATH", system_path()).env("HOME", super::process::empty_home());
    command
}

pub fn system_path() -> std::ffi::OsString {
    env::var_os("PATH").unwrap_or_default()
}

pub fn on_path(program: &str) -> Option<PathBuf> {
    env::split_paths(&system_path()).map(|folder| folder.join(program)).find(|path| path.is_file())
}

fn cache() -> PathBuf {
    env::var_os("MOORLINE_TEST_TOOLS").map(PathBuf::from).unwrap_or_else(|| {
        dirs::cache_dir().expect("no cache folder: set MOORLINE_TEST_TOOLS").join("moorline-test-tools")
    })
}

/// A conda prefix cannot be moved, so a marker written last, not a rename, makes the install atomic.
pub fn install_once(name: &str, install: impl FnOnce(&Path)) -> PathBuf {
    let prefix = cache().join(name);
    let marker = prefix.join(".installed");
    if !marker.exists() {
        fs::create_dir_all(cache()).unwrap();
        let lock = File::create(cache().join(".lock")).unwrap();
        lock.lock().unwrap();
        if !marker.exists() {
            if prefix.exists() {
                fs::remove_dir_all(&prefix).unwrap();
            }
            install(&prefix);
            File::create(marker).unwrap();
        }
    }
    prefix
}
