//! `moorline tree`

mod view;

use self::view::ReleaseView;
use super::{Error, Format, Global, offline::OfflineArgs, output, signals, source::SourceArgs};
use crate::{
    cluster::Clusters,
    desired::{self, OfflineRelease},
    observe::BaseCluster,
    plan::Severity,
    report::{ShownNames, merge_repeats},
    sync,
};

const EXAMPLES: &str = "\
Examples:
  moorline tree . --path clusters/prod
  moorline tree . --offline --assume settings.yaml -o json

Exit codes: 0 all is known, 1 something is unknown, 2 error.";

/// List the releases, who declares each, and their objects. Needs no cluster, but reads one if there is one
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    offline: OfflineArgs,
}

/// A set only generates Applications, so they are listed under the release that has the set among its objects.
/// One that fails stays, to say why.
fn skip_application_sets(releases: &mut Vec<OfflineRelease>) {
    let is_set = |release: &mut OfflineRelease| {
        let declared_by = release.spec.translated.as_ref().and_then(|it| it.declared_by.as_ref());
        release.rendered.is_ok() && declared_by.is_some_and(|it| it.kind == "ApplicationSet")
    };
    for set in releases.extract_if(.., is_set).collect::<Vec<_>>() {
        let beside = releases.iter_mut().filter(|release| release.id.repository == set.id.repository);
        for translated in beside.filter_map(|release| release.spec.translated.as_mut()) {
            if translated.parent == Some(set.id.name.release()) {
                std::sync::Arc::make_mut(translated).parent =
                    set.spec.translated.as_ref().and_then(|it| it.parent.clone());
            }
        }
    }
}

impl Args {
    pub async fn run(self, global: &Global) -> Result<Severity, Error> {
        let releases = signals::until_stopped(self.releases(global)).await?;
        let names = ShownNames::new(releases.iter().map(|release| {
            (&release.id, release.spec.translated.as_ref().and_then(|it| it.declared_by.as_ref()))
        }));
        let rendered = releases.iter().filter_map(|release| Some((release, release.rendered.as_ref().ok()?)));
        let warnings = rendered
            .clone()
            .flat_map(|(release, it)| it.warnings.iter().map(|warning| (&release.id, &**warning)));
        for (release, warning) in merge_repeats(warnings) {
            output::warning(&names.in_text(&format!("{release}: {warning}")));
        }
        let objects = rendered.flat_map(|(release, it)| it.objects.iter().chain(release.unapplied.iter()));
        let kinds = BaseCluster::new(&[], objects).kinds();
        let views: Vec<_> = releases.iter().map(|release| ReleaseView::new(release, &*kinds)).collect();
        if global.output == Format::Json {
            output::json(&view::json(&views))?;
        } else {
            output::page(&view::text(&views, &names))?;
        }
        Ok(if views.iter().all(ReleaseView::is_known) { Severity::Done } else { Severity::Unfinished })
    }

    async fn releases(&self, global: &Global) -> Result<Vec<OfflineRelease>, Error> {
        let config = global.load_config()?;
        let (repositories, sources) = (self.source.repositories(&config)?, global.sources(&config)?);
        let mut surroundings = self.offline.surroundings(&config, &self.source)?;
        if !self.offline.offline {
            let clusters = Clusters::new(global.client(), global.address(), sync::default_concurrency());
            surroundings = surroundings.with_clusters(clusters, &config).await;
        }
        let (mut releases, only) = (Vec::new(), self.source.release_names());
        for repository in &repositories {
            releases
                .extend(desired::render_offline(&sources, repository, &only, &surroundings).await?.releases);
        }
        releases.sort_by(|a, b| a.id.cmp(&b.id));
        skip_application_sets(&mut releases);
        Ok(releases)
    }
}
