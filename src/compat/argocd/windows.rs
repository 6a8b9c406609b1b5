//! A project's sync windows, as a release's `windows`.

use serde::Deserialize;

use super::clusters::Cluster;
use crate::{
    compat::{Stop, refuse},
    config::{Schedule, TimeZone, Window},
    release::{ApprovalMode, glob_matches},
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct SyncWindow {
    kind: Kind,
    schedule: Schedule,
    duration: String,
    #[serde(default)]
    time_zone: String,
    #[serde(default)]
    applications: Vec<String>,
    #[serde(default)]
    namespaces: Vec<String>,
    #[serde(default)]
    clusters: Vec<String>,
    #[serde(default)]
    and_operator: bool,
    #[serde(default)]
    manual_sync: bool,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Allow,
    Deny,
}

pub struct Subject<'a> {
    pub application: &'a str,
    pub cluster: &'a Cluster,
    pub namespace: &'a str,
    pub approval: ApprovalMode,
}

/// An approved revision is a manual sync, which a window with `manualSync` lets through.
pub fn windows_for(all: &[SyncWindow], subject: &Subject) -> Result<Vec<Window>, Stop> {
    let matching: Vec<_> = all.iter().filter(|window| window.matches(subject)).collect();
    let allows_all_manual = matching.iter().all(|window| window.kind == Kind::Deny || window.manual_sync);
    let binds = |window: &&&SyncWindow| {
        let is_exempt = if window.kind == Kind::Deny { window.manual_sync } else { allows_all_manual };
        subject.approval == ApprovalMode::Automatic || !is_exempt
    };
    let translate = |window: &&SyncWindow| {
        window.translate().or_else(|error| refuse(format!("its project's syncWindows: {error}")))
    };
    matching.iter().filter(binds).map(translate).collect()
}

impl SyncWindow {
    fn matches(&self, Subject { application, cluster, namespace, .. }: &Subject) -> bool {
        let criteria = [
            (&self.applications, vec![*application]),
            (&self.namespaces, vec![*namespace]),
            (&self.clusters, vec![&*cluster.name, &*cluster.server]),
        ];
        let given = criteria.iter().filter(|(patterns, _)| !patterns.is_empty());
        let met: Vec<bool> = given
            .map(|(patterns, texts)| {
                patterns.iter().any(|it| texts.iter().any(|text| glob_matches(it, text)))
            })
            .collect();
        met.contains(&true) && !(self.and_operator && met.contains(&false))
    }

    fn translate(&self) -> Result<Window, Box<dyn std::error::Error>> {
        let zone = if self.time_zone.is_empty() { TimeZone::default() } else { self.time_zone.parse()? };
        let (starts, duration) = (self.schedule.clone(), humantime::parse_duration(&self.duration)?);
        Ok(Window::in_zone(self.kind == Kind::Allow, starts, duration, zone)?)
    }
}
