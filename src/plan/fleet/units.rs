//! From a release to its units: the clusters that get it, and what it is on each.

use std::sync::Arc;

use super::{Fleet, FleetStage};
use crate::{
    config::{self, ClusterName, KnownClusters, Namespace, UnitName},
    plan::{Cluster, Declared, Target},
    release::{Clusters, NamespaceField, Release, variables::fill_text},
};

const CLUSTER_NAME: &str = "CLUSTER_NAME";
/// What `CLUSTER_NAME` is on the cluster that holds the state, which has no name in the config.
const HOME_CLUSTER_NAME: &str = "in-cluster";

/// Where one release goes.
#[derive(Default)]
pub struct Placement {
    pub units: Vec<(UnitName, Declared)>,
    /// `None` without `clusters`.
    pub fleet: Option<Fleet>,
    pub warnings: Vec<String>,
}

pub fn place(release: &Release, policy: &config::Repository, known: &KnownClusters) -> Placement {
    let Some(clusters) = &release.spec.clusters else {
        let cluster = release.spec.cluster.clone().or_else(|| policy.cluster.clone());
        let unit = (UnitName::new(&release.name, None), place_on(release, cluster, policy, known));
        return Placement { units: vec![unit], ..Placement::default() };
    };
    let mut stages: Vec<_> =
        clusters.stages().into_iter().map(|spec| FleetStage { spec, units: Vec::new() }).collect();
    let is_allowed =
        |name: &ClusterName| policy.allowed_clusters.as_ref().is_none_or(|all| all.contains(name));
    let mut units = Vec::new();
    for (cluster, facts) in known.iter().filter(|(name, _)| is_allowed(name)) {
        if let Some(index) = clusters.stage_of(&facts.labels) {
            let name = UnitName::new(&release.name, Some(cluster));
            stages[index].units.push(name.clone());
            units.push((name, place_on(release, Some(cluster.clone()), policy, known)));
        }
    }
    let warnings = stages.iter().filter(|stage| stage.units.is_empty()).map(|stage| {
        let (name, select) = (&release.name, &stage.spec.select);
        let what = match clusters {
            Clusters::Selector(_) => format!("release {name}"),
            Clusters::Stages(_) => format!("stage {} of release {name}", stage.spec.name),
        };
        format!("{}{what} selects no cluster with \"{select}\"", location(release))
    });
    Placement { units, warnings: warnings.collect(), fleet: Some(Fleet { stages }) }
}

pub fn place_on(
    release: &Release,
    cluster: Cluster,
    policy: &config::Repository,
    known: &KnownClusters,
) -> Declared {
    let facts = cluster.as_ref().and_then(|name| known.get(name));
    let mut cluster_vars = facts.map(|facts| facts.vars.clone()).unwrap_or_default();
    cluster_vars.insert(CLUSTER_NAME.to_owned(), cluster.as_deref().unwrap_or(HOME_CLUSTER_NAME).into());
    let release = Release { cluster_vars, ..release.clone() };
    match namespace(&release, policy) {
        Ok(namespace) => {
            Declared::Present { release: Arc::new(release), target: Target { cluster, namespace } }
        }
        Err(cause) => Declared::Broken(format!("{}spec.namespace: {cause}", location(&release)).into()),
    }
}

/// `varsFrom` is read in this namespace, and so has no say in it.
fn namespace(release: &Release, policy: &config::Repository) -> Result<Namespace, String> {
    match &release.spec.namespace {
        None => Ok(policy.namespace.clone().unwrap_or_default()),
        Some(NamespaceField::Name(name)) => Ok(name.clone()),
        Some(NamespaceField::WithVariables(text)) => {
            let mut variables = release.cluster_vars.clone();
            variables.extend(release.spec.vars.clone().into_iter().flatten());
            let filled = fill_text(text, &variables).map_err(|error| error.to_string())?;
            filled.parse::<Namespace>().map_err(|error| error.to_string())
        }
    }
}

fn location(release: &Release) -> String {
    release.origin.as_ref().map(|origin| format!("{origin}: ")).unwrap_or_default()
}

/// Which of a dependency's units a unit on `cluster` waits for: the one on the same cluster, or else all.
pub fn dependency_units(mut units: Vec<UnitName>, cluster: &Cluster) -> Vec<UnitName> {
    let is_there = |unit: &UnitName| cluster.is_some() && unit.cluster() == *cluster;
    if units.iter().any(is_there) {
        units.retain(is_there);
    }
    units
}
