//! `moorline install`

mod manifests;
mod pod_config;
mod secret_keys;

use serde_json::{Value, json};

use self::secret_keys::SecretKeys;
use super::{Error, Format, Global, output, source::SourceArgs};
use crate::{
    config::Config,
    manifest::to_yaml,
    plan::Severity,
    report::{Page, style},
    source::needs_home_folder,
};

const EXAMPLES: &str = "\
Examples:
  moorline install https://example.com/deploy.git --image registry.example.com/moorline:1 \\
    | kubectl apply --server-side -f -
  moorline install --config config.yaml --image registry.example.com/moorline:1 > moorline-install.yaml
  moorline install --crds | kubectl apply --server-side -f -";

/// No image is published, so this names only what its user builds.
const LOCAL_IMAGE: &str = concat!("localhost/moorline:", env!("CARGO_PKG_VERSION"));

/// Print the manifests that run the daemon in a cluster. Needs no cluster, and reads no secret
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
#[command(mut_arg("source", |arg| arg.help("A git URL [default: the repositories of --config]")))]
#[command(mut_arg("releases", |arg| arg.hide(true)))]
pub struct Args {
    #[command(flatten)]
    source: SourceArgs,
    /// An image built from moorline's Containerfile [default: localhost/moorline:VERSION]
    #[arg(long, env = "MOORLINE_IMAGE", value_parser = parse_image)]
    image: Option<String>,
    /// Print only the state namespace and the CRDs, for users who may not create them
    #[arg(long, env = "MOORLINE_CRDS", value_parser = clap::builder::BoolishValueParser::new())]
    crds: bool,
}

impl Args {
    pub fn run(self, global: &Global) -> Result<Severity, Error> {
        let namespace = &global.state_namespace;
        if self.crds {
            return print(global.output, &manifests::namespace_and_crds(namespace));
        }
        let mut keys = SecretKeys::default();
        let config = self.config(global)?;
        let written = pod_config::write(&config, &mut keys)?;
        let image = self.image.as_deref().unwrap_or(LOCAL_IMAGE);
        let has_tls = config.access.as_ref().is_some_and(|access| access.tls.is_some());
        let scheme = if has_tls { manifests::Scheme::Https } else { manifests::Scheme::Http };
        let severity = print(global.output, &manifests::all(namespace, image, &written, scheme))?;
        for entry in config.repositories.iter().filter(|it| needs_home_folder(&it.url, &config.credentials)) {
            output::warning(&format!(
                "the Pod cannot read {} yet: give `sshKey` and `knownHosts` under `credentials` in a --config file",
                entry.url
            ));
        }
        for helper in config.credentials.iter().filter_map(|entry| entry.helper.as_ref()) {
            output::warning(&format!(
                "the image needs {} on its PATH, which the Containerfile does not add",
                helper.program()
            ));
        }
        if self.image.is_none() {
            output::warning(&format!(
                "no image of moorline is published, so the Deployment names {LOCAL_IMAGE}. Build it from the \
                 Containerfile and load it onto the nodes, or push it to a registry and pass --image"
            ));
        }
        if let Some(command) = keys.command(namespace) {
            let mut page = Page::default();
            page.line(
                style::PLAIN,
                "The daemon reads its files and secrets from a Secret. After applying, run:",
            );
            page.line(style::STRONG, &format!("  {command}"));
            output::to_stderr(&page);
        }
        Ok(severity)
    }

    fn config(&self, global: &Global) -> Result<Config, Error> {
        if !self.source.releases.is_empty() {
            return Err(Error::usage(
                "the installed daemon runs every release: drop --release, or use --path",
            ));
        }
        let config = global.load_config()?;
        if self.source.source.is_none() && config.repositories.is_empty() {
            return Err(Error::usage("give a git URL, or a --config that lists repositories, or --crds"));
        }
        let listed = config.repositories.iter().filter(|_| self.source.source.is_none());
        for url in self.source.source.iter().chain(listed.map(|entry| &entry.url)) {
            pod_config::check_url(url)?;
        }
        let repositories = self.source.repositories(&config)?;
        Ok(Config { repositories, ..config })
    }
}

fn print(format: Format, objects: &[Value]) -> Result<Severity, Error> {
    match format {
        Format::Json => output::json(&json!({"apiVersion": "v1", "kind": "List", "items": objects}))?,
        _ => output::verbatim(&objects.iter().map(to_yaml).collect::<Vec<_>>().join("---\n"))?,
    }
    Ok(Severity::Done)
}

fn parse_image(text: &str) -> Result<String, &'static str> {
    let fits = |c: char| c.is_ascii_alphanumeric() || "._-/:@[]".contains(c);
    if text.is_empty() || text.contains("://") || !text.chars().all(fits) {
        return Err("write an image's name, such as registry.example.com/moorline:1");
    }
    Ok(text.to_owned())
}
