//! Where a HelmRelease's chart comes from, and the version that Flux gives it.

use serde::{Deserialize, Serialize};

use super::{
    common::{LocalRef, duration, given},
    controllers::Controller,
    source::{SourceReader, SourceRef, checked_url},
    source_access::{Login, Verify},
};
use crate::{
    compat::{Artifact, KnownObject, Stop, fields::read_spec, refuse},
    config::VersionRange,
    release::{self, Source},
};

/// `spec.chart.spec` of a HelmRelease, or the spec of a HelmChart.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ChartSpec {
    chart: String,
    version: Option<String>,
    source_ref: SourceRef,
    interval: Option<String>,
    reconcile_strategy: Option<Strategy>,
    values_file: Option<String>,
    #[serde(default)]
    values_files: Vec<String>,
    #[serde(default)]
    ignore_missing_values_files: bool,
    verify: Option<Verify>,
}

#[derive(PartialEq, Deserialize)]
enum Strategy {
    ChartVersion,
    Revision,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct HelmRepository {
    url: String,
    secret_ref: Option<LocalRef>,
    cert_secret_ref: Option<LocalRef>,
    #[serde(default)]
    insecure: bool,
    interval: Option<String>,
}

#[derive(Clone, PartialEq, Serialize)]
pub struct Chart {
    pub artifact: Artifact,
    pub(super) path: String,
    /// From the artifact's root. Merged, they replace the chart's `values.yaml`.
    pub(super) values_files: Vec<String>,
    pub(super) skips_missing_values_files: bool,
    suffix: Suffix,
}

/// What Flux adds to `.Chart.Version` after a `+`. Many charts put that into their Pods' labels.
#[derive(Clone, Copy, PartialEq, Serialize)]
enum Suffix {
    None,
    Commit,
    /// Flux may be set not to add it.
    Digest {
        is_tracked: bool,
    },
}

impl Chart {
    fn at_root(artifact: Artifact, suffix: Suffix) -> Self {
        Self {
            artifact,
            path: String::new(),
            values_files: Vec::new(),
            skips_missing_values_files: false,
            suffix,
        }
    }

    /// For `spec.chartRef`.
    pub(super) fn referred_to(
        reference: &SourceRef,
        namespace: &str,
        reader: &mut SourceReader,
        controller: &Controller,
    ) -> Result<Self, Stop> {
        let id = reader.id(reference, namespace)?;
        if reference.kind == "HelmChart" {
            let object = reader.object(&id)?;
            let spec: ChartSpec = read_spec(&object, "suspend accessFrom sourceRef.apiVersion")?;
            return spec.resolve(&object, reader);
        }
        let is_tracked = controller.gate("DisableChartDigestTracking") != Some(true);
        let suffix =
            if reference.kind == "OCIRepository" { Suffix::Digest { is_tracked } } else { Suffix::None };
        Ok(Self::at_root(reader.artifact(&id)?, suffix))
    }

    /// `own` is the version in `Chart.yaml`. `deployed` decides what only Flux could know.
    pub(super) fn version(&self, own: &str, revision: Option<&str>, deployed: Option<&str>) -> String {
        let (base, revision) = (own.split('+').next().unwrap_or(own), revision.and_then(|it| it.get(..12)));
        let mut parts = Vec::new();
        match (self.suffix, revision) {
            (Suffix::Commit, Some(commit)) => parts.push(commit),
            (Suffix::Digest { is_tracked }, Some(digest)) => {
                let tracked = format!("{base}+{digest}");
                let has_digest = deployed == Some(&tracked) || (is_tracked && deployed != Some(own));
                return if has_digest { tracked } else { own.to_owned() };
            }
            _ => {}
        }
        // The generation of the HelmChart that Flux made.
        if !self.values_files.is_empty() {
            let last = deployed.and_then(|version| version.split_once('+')?.1.rsplit('.').next());
            parts.push(last.filter(|number| number.parse::<u32>().is_ok()).unwrap_or("1"));
        }
        if parts.is_empty() { own.to_owned() } else { format!("{base}+{}", parts.join(".")) }
    }
}

impl ChartSpec {
    /// `owner` is the object that has this spec.
    pub fn resolve(self, owner: &KnownObject, reader: &mut SourceReader) -> Result<Chart, Stop> {
        let id = reader.id(&self.source_ref, owner.id.namespace.as_deref().unwrap_or_default())?;
        let mut chart = match &*id.kind.kind {
            "HelmRepository" => {
                Chart::at_root(self.in_repository(&*reader.object(&id)?, reader)?, Suffix::None)
            }
            _ if self.verify.is_some() => {
                return refuse("verify: only a chart in an OCI registry can be checked");
            }
            _ => {
                let by_commit = self.reconcile_strategy == Some(Strategy::Revision);
                let suffix = if by_commit { Suffix::Commit } else { Suffix::None };
                Chart { path: self.chart.clone(), ..Chart::at_root(reader.artifact(&id)?, suffix) }
            }
        };
        chart.values_files =
            given(&self.values_file).map(str::to_owned).into_iter().chain(self.values_files).collect();
        chart.skips_missing_values_files = self.ignore_missing_values_files;
        Ok(chart)
    }

    fn in_repository(&self, object: &KnownObject, reader: &SourceReader) -> Result<Artifact, Stop> {
        let spec: HelmRepository =
            read_spec(object, "suspend timeout type provider passCredentials accessFrom")?;
        if self.verify.is_some() && !spec.url.starts_with("oci://") {
            return refuse("verify: only a chart in an OCI registry can be checked");
        }
        let repo = checked_url(object, &spec.url)?;
        let mut login = Login::new(reader.known, object, &repo);
        login.add_secret(spec.secret_ref.as_ref())?;
        login.add_certificates(spec.cert_secret_ref.as_ref())?;
        login.add_cosign_keys(self.verify.as_ref())?;
        let mut access = login.access;
        access.registry.uses_plain_http = spec.insecure;

        let version = given(&self.version).unwrap_or("*").parse::<VersionRange>();
        let version = version.or_else(|error| refuse(format!("the chart's version: {error}")))?;
        let interval = duration("interval", &self.interval)?.or(duration("interval", &spec.interval)?);
        let chart = release::Chart { repo, name: self.chart.clone(), version: Some(version) };
        Ok(Artifact::remote(Source { chart: Some(chart), interval, ..Source::default() }, access))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const REVISION: Option<&str> = Some("0123456789abcdef");

    #[test]
    fn the_deployed_version_settles_whether_digests_are_tracked() {
        let version = |is_tracked, deployed| {
            Chart::at_root(Artifact::Own, Suffix::Digest { is_tracked }).version("1.2.3", REVISION, deployed)
        };
        assert_eq!([version(true, None), version(false, None)], ["1.2.3+0123456789ab", "1.2.3"]);
        assert_eq!(version(true, Some("1.2.3")), "1.2.3");
        assert_eq!(version(false, Some("1.2.3+0123456789ab")), "1.2.3+0123456789ab");
        assert_eq!(version(true, Some("1.2.2+ffffffffffff")), "1.2.3+0123456789ab");
    }

    #[test]
    fn values_files_keep_the_generation_that_flux_had() {
        let chart =
            |suffix| Chart { values_files: vec!["a.yaml".into()], ..Chart::at_root(Artifact::Own, suffix) };
        assert_eq!(chart(Suffix::None).version("1.2.3", REVISION, None), "1.2.3+1");
        assert_eq!(chart(Suffix::None).version("1.2.3", REVISION, Some("1.2.3+7")), "1.2.3+7");
        assert_eq!(
            chart(Suffix::Commit).version("1.2.3", REVISION, Some("1.2.3+ff.7")),
            "1.2.3+0123456789ab.7"
        );
    }
}
