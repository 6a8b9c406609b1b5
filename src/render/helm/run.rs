//! One run of `helm template`.

use std::{collections::BTreeSet, fs, io, os::unix::fs::PermissionsExt, path::Path};

use super::{Chart, Settings, adjust, chart, error_message::error_message, lfs, output, schema};
use crate::{
    manifest::{RepoPath, limits},
    release::Crds,
    render::{
        Error, Job, blocking,
        objects::Batch,
        program::{Finished, Program},
        redact::{Redaction, mentions_a_secret},
        sops::Secrets,
        stage::{Stage, Workspace},
    },
};

const KUBECONFIG: &str = "kubeconfig";

pub struct Run<'a> {
    pub settings: &'a Settings,
    pub chart: &'a Chart,
    pub values: String,
    /// Those among the values.
    pub secrets: Secrets,
    pub is_upgrade: bool,
    /// With one, Helm is connected to the cluster, so that `lookup` works.
    pub kubeconfig: Option<String>,
}

impl Run<'_> {
    pub async fn objects(mut self, job: Job<'_>) -> Result<Batch, Error> {
        let (decrypts, stage) = (job.context.decrypts(), self.stage(job).await?);
        let mut workspace = stage.write(job, &mut self.secrets).await?;
        if let Some(kubeconfig) = &self.kubeconfig {
            workspace.write_secret(&RepoPath::default().child(KUBECONFIG), kubeconfig.as_bytes())?;
        }
        let mut finished = self.command(&workspace).run(self.values.as_bytes()).await?;
        if self.kubeconfig.is_some() && failed_on_unserved_kind(&finished) {
            finished = self.run_into_files(&workspace).await?;
        }
        let (name, is_connected, secrets) =
            (self.chart.name.clone(), self.kubeconfig.is_some(), self.secrets);
        if finished.code != 0 {
            // `lookup` can read Secrets.
            let redaction = Redaction::required_if(
                !secrets.is_empty() || is_connected || mentions_a_secret(&self.values),
            );
            let message =
                blocking(move || error_message(&finished.stderr, &stage, &workspace, redaction)).await??;
            let failure = Error::Failed { program: "helm", place: name, message };
            // With `lookup`, the cause may be in the cluster, so the failure is transient.
            return Err(if is_connected { Error::Outside(failure.to_string()) } else { failure });
        }
        blocking(move || {
            let output = String::from_utf8_lossy(&finished.stdout);
            lfs::check(&stage, &output).map(|()| output::objects(&name, &output, &secrets, decrypts))
        })
        .await?
    }

    async fn stage(&self, job: Job<'_>) -> Result<Stage, Error> {
        let (settings, mut stage) = (self.settings, self.chart.stage.clone());
        // Values that are missing or still encrypted cannot be validated against the schema.
        let has_ciphertext =
            !job.context.decrypts() && (settings.has_encrypted_values() || stage.is_encrypted());
        if has_ciphertext || settings.lacks_values() || job.dialect.skips_values_schema {
            stage.0.retain(|path, _| path.name() != schema::FILE);
        }
        if settings.uses_revision(self.chart) {
            adjust::set_revision(&mut stage, settings.revision);
        }
        let defined = self.chart.usage.defined_apis.iter();
        let coming: BTreeSet<_> = defined.filter(|api| !settings.served().contains(api)).cloned().collect();
        if self.kubeconfig.is_none() || coming.is_empty() {
            return Ok(stage);
        }
        blocking(move || adjust::assume_apis(&mut stage, &coming).map(|()| stage)).await?
    }

    fn command(&self, workspace: &Workspace) -> Program {
        let (settings, folder) = (self.settings, workspace.path());
        let mut helm = Program::new("helm", folder);
        helm.command.args(["template", &settings.release_name]).arg(folder.join(chart::STAGED));
        helm.command.args(["--namespace", &settings.namespace, "--values", "-"]);
        helm.command.args((settings.crds != Crds::Skip).then_some("--include-crds"));
        helm.command.arg(format!("--kube-version={}", settings.kube_version()));
        let apis = settings.served().iter().chain(&self.chart.usage.defined_apis);
        helm.command
            .args(apis.filter(|api| !api.contains([',', '"'])).map(|api| format!("--api-versions={api}")));
        helm.command.args(self.is_upgrade.then_some("--is-upgrade"));
        helm.command.env("HELM_NO_PLUGINS", "1").env("KUBECONFIG", "/dev/null");
        if self.kubeconfig.is_some() {
            helm.command.args(["--dry-run=server", "--take-ownership", "--disable-openapi-validation"]);
            helm.inherit(is_needed_to_connect);
            helm.command.env("KUBECONFIG", folder.join(KUBECONFIG));
            for variable in ["HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME", "KUBECACHEDIR"] {
                helm.command.env(variable, folder.join("home"));
            }
        }
        helm
    }

    /// A connected Helm 4 rejects kinds that are not served yet, but checks only what it prints.
    /// The files may hold Secrets, so they are kept in memory where the system has a folder for that.
    async fn run_into_files(&self, workspace: &Workspace) -> Result<Finished, Error> {
        let mut builder = tempfile::Builder::new();
        builder.prefix("moorline-").permissions(fs::Permissions::from_mode(0o700));
        let folder = builder.tempdir_in("/dev/shm").or_else(|_| builder.tempdir_in(workspace.path()))?;
        let mut helm = self.command(workspace);
        helm.command.arg("--output-dir").arg(folder.path());
        let mut finished = helm.run(self.values.as_bytes()).await?;
        finished.stdout.clear();
        blocking(move || append_files(folder.path(), &mut finished.stdout).map(|()| finished)).await?
    }
}

fn append_files(folder: &Path, output: &mut Vec<u8>) -> Result<(), Error> {
    let mut entries = fs::read_dir(folder)?.collect::<io::Result<Vec<_>>>()?;
    entries.sort_by_key(fs::DirEntry::file_name);
    for entry in entries {
        let metadata = entry.metadata()?;
        if metadata.is_dir() {
            append_files(&entry.path(), output)?;
        } else if output.len() as u64 + metadata.len() > limits::OUTPUT.bytes() as u64 {
            return Err(Error::TooMuchOutput("helm"));
        } else {
            output.extend(fs::read(entry.path())?);
        }
    }
    Ok(())
}

/// Whether proxies or a kubeconfig's credential helpers need this variable. Templates cannot read it.
fn is_needed_to_connect(variable: &str) -> bool {
    variable == "HOME"
        || variable.to_uppercase().ends_with("_PROXY")
        || ["AWS_", "AZURE_", "AAD_", "GOOGLE_", "CLOUDSDK_", "SSL_CERT_"]
            .iter()
            .any(|own| variable.starts_with(own))
}

fn failed_on_unserved_kind(finished: &Finished) -> bool {
    finished.code != 0 && finished.stderr.contains("no matches for kind")
}
