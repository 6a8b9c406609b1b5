//! `moorline render`

use std::sync::Arc;

use clap::builder::BoolishValueParser;
use serde_json::{Value, json};

use super::{Error, Format, Global, offline::OfflineArgs, output, signals, source::SourceArgs};
use crate::{
    desired::{self, OfflineRelease},
    manifest::{Object, to_yaml},
    plan::{Severity, Shown},
    release::is_tool_kind,
    report::{Kind, Report, merge_repeats, printable},
};

const EXAMPLES: &str = "\
Examples:
  moorline render . --path clusters/prod
  moorline render . --release shop -o json
  moorline render . --path clusters/prod --from flux --tool-objects";

/// Print the objects as YAML. Needs no cluster, and decrypts nothing
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    offline: OfflineArgs,
    /// With --from: print only Flux's or Argo CD's own objects, to apply before going back to that tool
    #[arg(long, env = "MOORLINE_TOOL_OBJECTS", value_parser = BoolishValueParser::new())]
    tool_objects: bool,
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

/// Without the tool's installation, which would start its controllers before the rest had been applied.
fn tool_objects(release: &OfflineRelease) -> impl Iterator<Item = &Arc<Object>> {
    let tool = release.spec.translated.as_ref().map(|translated| translated.tool);
    release.unapplied.iter().filter(move |object| tool.is_some_and(|tool| is_tool_kind(tool, &object.kind)))
}

/// Why to apply the object as it would be printed would break it, if it would.
fn why_incomplete(release: &OfflineRelease, object: &Object) -> Option<&'static str> {
    if object.decrypted {
        Some("it has a value from a Secret")
    } else if object.json().contains("ENC[AES256_GCM,") {
        Some("it is encrypted")
    } else if release.may_lack_variables && object.json().contains("${") {
        Some("its `${` may be a variable that cannot be read here")
    } else {
        None
    }
}

impl Args {
    pub async fn run(self, global: &Global) -> Result<Severity, Error> {
        let config = global.load_config()?;
        let (repositories, sources) = (self.source.repositories(&config)?, global.sources(&config)?);
        if self.tool_objects && repositories.iter().all(|repository| repository.from.is_none()) {
            return Err(Error::usage("--tool-objects goes with --from"));
        }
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
        let mut left_out = Vec::new();
        for release in &releases {
            match &release.rendered {
                Ok(_) if self.tool_objects => {
                    for object in tool_objects(release) {
                        match why_incomplete(release, object) {
                            Some(why) => {
                                let id = object.id_in(&Arc::from(&*release.target.namespace));
                                left_out.push(format!("{id} is left out: {why}"));
                            }
                            None => objects.push((release, object)),
                        }
                    }
                }
                Ok(rendered) => {
                    warnings.extend(rendered.warnings.iter().map(|warning| (&release.id, warning.as_str())));
                    objects.extend(
                        rendered
                            .objects
                            .iter()
                            .chain(release.unapplied.iter())
                            .map(|object| (release, object)),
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
            (&release.id, !object.kind.is_namespace() && !object.kind.is_crd())
        });
        let shown = |release: &OfflineRelease, object: &Object| {
            let mut value = shown(object);
            // kubectl would choose the namespace of its own context.
            if self.tool_objects && object.namespace.is_none() {
                value["metadata"]["namespace"] = (*release.target.namespace).into();
            }
            value
        };
        if global.output == Format::Json {
            let items: Vec<_> = objects.iter().map(|(release, object)| shown(release, object)).collect();
            output::json(&json!({"apiVersion": "v1", "kind": "List", "items": items}))?;
        } else {
            let documents = objects.iter().map(|(release, object)| {
                let origin = object.origin.to_string();
                format!("---\n# {}, {}\n{}", release.id, printable(&origin), to_yaml(&shown(release, object)))
            });
            output::verbatim(&documents.collect::<String>())?;
        }
        left_out.iter().for_each(|message| output::warning(message));
        Ok(if left_out.is_empty() { Severity::Done } else { Severity::Unfinished })
    }
}
