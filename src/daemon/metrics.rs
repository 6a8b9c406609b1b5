//! The Prometheus metrics. Counters are updated as things happen, and gauges are computed at each scrape.

use std::{fmt, sync::atomic::AtomicU64, time::Duration};

use chrono::Utc;
use prometheus_client::{
    encoding::text::encode,
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

use super::Daemon;
use crate::{
    cluster::REQUESTS,
    config::RepositoryName,
    plan::{Cause, Outcome, Phase, Severity, Step},
};

/// The encoder does not escape values, so each is a name or a fixed word.
type Labels = Vec<(&'static str, String)>;
type Gauges = Family<Labels, Gauge<f64, AtomicU64>>;

pub struct Metrics {
    pub config_is_stale: Gauge,
    passes: Family<Labels, Counter>,
    durations: Family<Labels, Histogram, fn() -> Histogram>,
    objects: Family<Labels, Counter>,
    repairs: Family<Labels, Counter>,
    fetches: Family<Labels, Counter>,
}

impl Default for Metrics {
    fn default() -> Self {
        Self {
            config_is_stale: Gauge::default(),
            passes: Family::default(),
            durations: Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.01, 4.0, 9))),
            objects: Family::default(),
            repairs: Family::default(),
            fetches: Family::default(),
        }
    }
}

fn labels(repository: &RepositoryName, more: &[(&'static str, &str)]) -> Labels {
    let word =
        |text: &str| text.replace(|c: char| !c.is_ascii_alphanumeric() && !matches!(c, '-' | '@'), "_");
    [("repository", &**repository)].iter().chain(more).map(|(name, value)| (*name, word(value))).collect()
}

impl Metrics {
    pub fn count_pass(&self, outcome: &Outcome, took: Duration) {
        let result = match outcome.severity() {
            Severity::Done => "done",
            Severity::Unfinished => "unfinished",
            Severity::Error => "error",
        };
        let repository = &outcome.release.repository;
        self.passes.get_or_create(&labels(repository, &[("result", result)])).inc();
        self.durations.get_or_create(&labels(repository, &[])).observe(took.as_secs_f64());
    }

    pub fn count_step(&self, repository: &RepositoryName, step: &Step) {
        let kind = ("kind", &*step.object_ref.id.kind.kind);
        self.objects.get_or_create(&labels(repository, &[kind, ("action", step.action.name())])).inc();
        if step.cause == Cause::Drift {
            self.repairs.get_or_create(&labels(repository, &[kind])).inc();
        }
    }

    pub fn count_fetch(&self, repository: &RepositoryName, succeeded: bool) {
        let result = if succeeded { "done" } else { "error" };
        self.fetches.get_or_create(&labels(repository, &[("result", result)])).inc();
    }

    /// In the OpenMetrics text format.
    pub(super) fn page(&self, daemon: &Daemon) -> Result<String, fmt::Error> {
        let mut registry = Registry::with_prefix("moorline");
        registry.register("passes", "Passes over a release that ran to their end", self.passes.clone());
        registry.register("pass_duration_seconds", "How long they took, with waits", self.durations.clone());
        registry.register("objects", "Steps carried out on objects", self.objects.clone());
        registry.register("drift_repairs", "Objects whose drift was undone", self.repairs.clone());
        registry.register("fetches", "Reads of a repository's source", self.fetches.clone());
        registry.register("api_requests", "Requests to API servers", REQUESTS.clone());
        registry.register("config_stale", "1 while the config file is refused", self.config_is_stale.clone());
        let mut gauges = |name: &str, help: &str| {
            let family = Gauges::default();
            registry.register(name, help, family.clone());
            move |labels: &Labels, value: f64| {
                family.get_or_create(labels).set(value);
            }
        };
        let lease = gauges("lease_held", "1 if this replica holds the repository's Lease");
        let problem = gauges("repository_failing", "1 while the repository cannot be read or run");
        let age = gauges("last_fetch_age_seconds", "Time since the last good fetch");
        let ready = gauges("release_ready", "1 if the release is Ready");
        let held = gauges("held_objects", "Steps that wait for approval");
        let drifted = gauges("drifted_objects", "Objects whose drift is only reported, or fought over");
        let outage_start = gauges(
            "outage_start_timestamp_seconds",
            "Since when no daemon runs it, or the state's cluster is silent",
        );
        let cluster_outage_start =
            gauges("cluster_outage_start_timestamp_seconds", "Since when another cluster has not answered");
        for (cluster, since) in daemon.services.clusters.outages() {
            cluster_outage_start(&vec![("cluster", cluster.to_string())], since.timestamp() as f64);
        }
        for (name, view) in daemon.overview.read(Clone::clone) {
            let (repository, is_held) = (labels(&name, &[]), view.fence.is_open());
            let outage = daemon.connectivity.outage(&name, !daemon.options.flags.preview);
            if let Some((reason, since)) = outage.as_ref().and_then(|it| Some((it.reason, it.since?))) {
                outage_start(&labels(&name, &[("reason", reason.name())]), since.timestamp() as f64);
            }
            let is_current = outage.is_none() && (is_held || daemon.options.flags.preview);
            lease(&repository, is_held.into());
            problem(&repository, (view.problem.is_some() || outage.is_some()).into());
            if let Some((_, time)) = view.fetched {
                age(&repository, (Utc::now() - time).as_seconds_f64());
            }
            let releases = view.session.map(|session| session.status_writer.releases()).unwrap_or_default();
            for (release, object) in releases {
                let labels = labels(&name, &[("release", &release)]);
                ready(&labels, (is_current && object.status.phase == Phase::Ready).into());
                held(&labels, object.status.held as f64);
                drifted(&labels, view.outcomes.get(&release).map_or(0, |it| it.drift.len()) as f64);
            }
        }
        let mut page = String::new();
        encode(&mut page, &registry)?;
        Ok(page)
    }
}
