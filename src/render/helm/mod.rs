//! Runs `helm template` on a chart, with the release's values and the cluster's capabilities.

mod chart;
mod error_message;
mod ignore;
mod lfs;
mod package;
mod schema;
mod usage;
mod values;

use std::sync::Arc;

pub use chart::{CHART_FILE, Chart};
pub use usage::Usage;
pub use values::SecretValues;

use super::{
    Capabilities, Error, Job, blocking,
    input::Input,
    objects::Batch,
    program::{Finished, Program},
    redact::{Redaction, mentions_a_secret},
    sops::Secrets,
    stage::Workspace,
};
use crate::manifest::{Digest, Hasher, Origin, RepoPath, to_yaml, yaml};

/// The Kubernetes version that charts see when there is no cluster.
const ASSUMED_KUBERNETES: &str = "v1.34.0";
const UNSERVED_KIND: &str =
    "the chart calls lookup, so Helm needs the cluster to serve all its kinds; install its new CRDs first";
const KUBECONFIG: &str = "kubeconfig";

/// A chart's inputs other than its own files.
pub struct Settings {
    release_name: String,
    values_files: Vec<Input>,
    secret_values: SecretValues,
    capabilities: Option<Capabilities>,
    /// What the values may use, since a chart can run them as templates with `tpl`.
    usage: Usage,
    values_digest: Digest,
}

/// One run of `helm template`.
struct Run<'a> {
    chart: &'a Chart,
    workspace: &'a Workspace,
    values: &'a str,
    is_upgrade: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum ClusterAccess {
    Offline,
    /// Helm gets a kubeconfig, so that `lookup` works.
    Connected,
}

impl Settings {
    pub fn new(
        job: Job,
        values_files: Vec<Input>,
        secret_values: SecretValues,
        capabilities: Option<Capabilities>,
    ) -> Self {
        let helm = job.release.spec.helm.as_deref();
        let release_name = job.release.spec.helm_name(&job.release.name).to_owned();
        let inline = serde_json::json!([
            secret_values.values,
            helm.map(|helm| &helm.values).filter(|own| !own.is_empty())
        ]);
        let inline_text = to_yaml(&inline);
        let mut usage = Usage::of(&inline_text);
        let mut hasher = Hasher::default();
        hasher.add(&release_name).add(&**job.namespace).add_json(&inline);
        for file in &values_files {
            hasher.add(file.digest);
            usage.include(file);
        }
        Self {
            release_name,
            values_files,
            secret_values,
            capabilities,
            usage,
            values_digest: hasher.finish(),
        }
    }

    /// Covers only the capabilities that the chart may use, so other cluster changes do not regenerate
    /// random values.
    pub fn inputs(&self, chart: &Chart, decrypts: bool) -> Digest {
        let mut hasher = Hasher::default();
        hasher.add(chart.stage.digest(decrypts)).add(self.values_digest);
        hasher.add_json(&(decrypts && self.has_encrypted_values()));
        let mut usage = chart.usage.clone();
        usage.extend(&self.usage);
        if usage.kube_version {
            hasher.add_json(
                &self.kube_version().trim_start_matches('v').split('.').take(2).collect::<Vec<_>>(),
            );
        }
        hasher.add_json(&usage.relevant_apis(self.served())).finish()
    }

    fn has_encrypted_values(&self) -> bool {
        self.values_files.iter().any(|file| file.scan.encryption.is_some())
    }

    fn kube_version(&self) -> &str {
        self.capabilities.as_ref().map_or(ASSUMED_KUBERNETES, |cluster| &cluster.kube_version)
    }

    fn served(&self) -> &[String] {
        self.capabilities.as_ref().map_or(&[], |cluster| &cluster.api_versions)
    }

    pub async fn template(&self, job: Job<'_>, chart: &Chart) -> Result<Batch, Error> {
        let decrypts = job.context.decrypts();
        let mut secrets = Secrets::default();
        let values =
            to_yaml(&values::merge(job, &self.values_files, &self.secret_values, &mut secrets).await?);
        let mut stage = chart.stage.clone();
        // Values that are missing or still encrypted cannot be validated against the schema.
        if !self.secret_values.warnings.is_empty()
            || !decrypts && (self.has_encrypted_values() || stage.is_encrypted())
        {
            stage.0.retain(|path, _| path.name() != schema::FILE);
        }
        let mut workspace = stage.write(job, &mut secrets).await?;
        let looks_up = chart.usage.lookup || self.usage.lookup;
        let kubeconfig = looks_up.then(|| job.context.kubeconfig()).flatten();
        if let Some(kubeconfig) = &kubeconfig {
            workspace.write_secret(&RepoPath::default().child(KUBECONFIG), kubeconfig.as_bytes())?;
        }
        let is_upgrade = job.context.is_upgrade(&self.release_name).await.map_err(Error::Outside)?;
        let run = Run { chart, workspace: &workspace, values: &values, is_upgrade };
        let access = if kubeconfig.is_some() { ClusterAccess::Connected } else { ClusterAccess::Offline };
        let mut finished = self.run(job, &run, access).await?;
        // Helm 4 rejects kinds that are not served yet if it is connected. A first install can do
        // without `lookup`.
        if kubeconfig.is_some() && !is_upgrade && failed_on_unserved_kind(&finished) {
            finished = self.run(job, &run, ClusterAccess::Offline).await?;
        }
        if finished.code != 0 {
            // `lookup` can read Secrets.
            let redaction = Redaction::required_if(
                !secrets.is_empty() || kubeconfig.is_some() || mentions_a_secret(&values),
            );
            let message = if failed_on_unserved_kind(&finished) {
                UNSERVED_KIND.to_owned()
            } else {
                blocking(move || {
                    error_message::error_message(&finished.stderr, &stage, &workspace, redaction)
                })
                .await??
            };
            let failure = Error::Failed { program: "helm", place: chart.name.clone(), message };
            // With `lookup`, the cause may be in the cluster, so the failure is transient.
            return Err(if kubeconfig.is_some() { Error::Outside(failure.to_string()) } else { failure });
        }
        let name = chart.name.clone();
        blocking(move || {
            let output = String::from_utf8_lossy(&finished.stdout);
            lfs::check(&stage, &output).map(|()| objects(&name, &output, &secrets, decrypts))
        })
        .await?
    }

    async fn run(&self, job: Job<'_>, run: &Run<'_>, access: ClusterAccess) -> Result<Finished, Error> {
        let folder = run.workspace.path();
        let mut helm = Program::new("helm", folder);
        helm.command.args(["template", &self.release_name]).arg(folder.join(chart::STAGED));
        helm.command.args(["--namespace", job.namespace, "--include-crds", "--values", "-"]);
        helm.command.arg(format!("--kube-version={}", self.kube_version()));
        let apis = self.served().iter().chain(&run.chart.usage.defined_apis);
        helm.command
            .args(apis.filter(|api| !api.contains([',', '"'])).map(|api| format!("--api-versions={api}")));
        helm.command.args(run.is_upgrade.then_some("--is-upgrade"));
        helm.command.env("HELM_NO_PLUGINS", "1").env("KUBECONFIG", "/dev/null");
        if access == ClusterAccess::Connected {
            helm.command.args(["--dry-run=server", "--take-ownership", "--disable-openapi-validation"]);
            helm.inherit(is_needed_to_connect);
            helm.command.env("KUBECONFIG", folder.join(KUBECONFIG));
            for variable in ["HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME", "KUBECACHEDIR"] {
                helm.command.env(variable, folder.join("home"));
            }
        }
        helm.run(run.values.as_bytes()).await
    }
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

fn objects(chart: &str, output: &str, secrets: &Secrets, decrypts: bool) -> Batch {
    // Helm names the template above each document, by a path that starts with the chart's name.
    let sources = output.lines().zip(1..).filter_map(|(line, number): (&str, u32)| {
        let (_, path) = line.strip_prefix("# Source: ")?.split_once('/')?;
        Some((number, Arc::from(if chart == "." { path.to_owned() } else { format!("{chart}/{path}") })))
    });
    let sources: Vec<(u32, Arc<str>)> = sources.collect();
    let origin = |line: u32| {
        let source = sources[..sources.partition_point(|(start, _)| *start <= line)].last();
        Origin { file: source.map_or_else(|| chart.into(), |(_, file)| file.clone()), line: None }
    };
    let mut batch = Batch::default();
    for document in yaml::Reader::new(output) {
        match document {
            _ if batch.is_full() => break,
            Ok(document) => {
                let encryption = secrets.encryption(&document.value, decrypts);
                batch.add(document.value, &origin(document.line), encryption);
            }
            Err(error) => {
                batch.problems.add(format!("{}: once rendered: {}", origin(error.line), error.cause))
            }
        }
    }
    batch
}
