//! `moorline render`

use serde_json::{Value, json};

use super::{Error, Format, Global, offline::OfflineArgs, output, signals, source::SourceArgs};
use crate::{
    desired,
    manifest::{Object, to_yaml},
    plan::{Severity, Shown},
    report::{Kind, Report, merge_repeats, printable},
};

const EXAMPLES: &str = "\
Examples:
  moorline render . --path clusters/prod
  moorline render . --release shop -o json";

/// Print the objects as YAML. Needs no cluster, and decrypts nothing
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    offline: OfflineArgs,
}

/// Only what came from a Secret of `--assume` is masked: all else is plain in git.
fn shown(object: &Object) -> Value {
    let value = object.to_value();
    if !object.decrypted {
        return value;
    }
    let (masked, _) = Shown::pair(&object.kind, object.decrypted, Some(&value), None);
    masked.map(|masked| masked.to_value()).unwrap_or_default()
}

impl Args {
    pub async fn run(self, global: &Global) -> Result<Severity, Error> {
        let config = global.load_config()?;
        let (repositories, sources) = (self.source.repositories(&config)?, global.sources(&config)?);
        let surroundings = self.offline.surroundings(&config, &self.source)?;
        let work = async {
            let mut releases = Vec::new();
            for repository in &repositories {
                releases.extend(
                    desired::render_offline(
                        &sources,
                        repository,
                        &self.source.release_names(),
                        &surroundings,
                    )
                    .await?
                    .releases,
                );
            }
            Ok(releases)
        };
        let releases = signals::until_stopped(work).await?;
        let (mut objects, mut warnings, mut errors) = (Vec::new(), Vec::new(), Vec::new());
        for release in &releases {
            match &release.rendered {
                Ok(rendered) => {
                    warnings.extend(rendered.warnings.iter().map(|warning| (&release.id, warning.as_str())));
                    objects.extend(
                        rendered
                            .objects
                            .iter()
                            .chain(release.unapplied.iter())
                            .map(|object| (&release.id, object)),
                    );
                }
                Err(error) => errors.push(format!("{}: {error}", release.id)),
            }
        }
        for (release, warning) in merge_repeats(warnings) {
            output::warning(&format!("{release}: {warning}"));
        }
        // Print no partial list: its reader would treat the missing objects as removed.
        if !errors.is_empty() {
            return output::report(
                global.output,
                Report { kind: Kind::Preview, outcomes: &[], errors: &errors },
            );
        }
        // Namespaces and CRDs first, for a reader that applies in order.
        objects.sort_by_key(|(release, object)| {
            (*release, !object.kind.is_namespace() && !object.kind.is_crd())
        });
        if global.output == Format::Json {
            let items: Vec<_> = objects.iter().map(|(_, object)| shown(object)).collect();
            output::json(&json!({"apiVersion": "v1", "kind": "List", "items": items}))?;
        } else {
            let documents = objects.iter().map(|(release, object)| {
                let origin = object.origin.to_string();
                format!("---\n# {release}, {}\n{}", printable(&origin), to_yaml(&shown(object)))
            });
            output::verbatim(&documents.collect::<String>())?;
        }
        Ok(Severity::Done)
    }
}
