//! Names for objects and releases, across clusters and repositories.

use std::collections::BTreeMap;
use std::fmt;

use crate::promises::snapshot::{key, label, uid};
use crate::support::*;

pub type Name = &'static str;

/// The cluster that holds the state.
pub const HOME: Name = "home";
/// It has no controllers, so no Pod runs there and no volume claim is bound.
pub const EDGE: Name = "edge";

pub const BASE: Name = "base";
/// Its releases may depend on those of [`BASE`].
pub const APPS: Name = "apps";
pub const REPOSITORIES: [Name; 2] = [BASE, APPS];
/// Both repositories use these, so that a release's name alone never identifies it.
pub const RELEASES: [Name; 4] = ["ash", "beech", "cedar", "damson"];

/// The objects of both clusters.
pub type Live = BTreeMap<Place, Value>;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub cluster: Name,
    /// `Kind/name`.
    pub key: String,
}

impl Place {
    pub fn of(cluster: Name, object: &Value) -> Place {
        Place { cluster, key: key(object) }
    }

    pub fn of_step(step: &Step) -> Place {
        let cluster = if step.json["cluster"] == EDGE { EDGE } else { HOME };
        Place { cluster, key: format!("{}/{}", step.kind, step.name) }
    }

    pub fn kind(&self) -> &str {
        self.key.split_once('/').unwrap().0
    }

    pub fn name(&self) -> &str {
        self.key.split_once('/').unwrap().1
    }

    pub fn is_claim(&self) -> bool {
        self.kind() == "PersistentVolumeClaim"
    }

    pub fn is_crd(&self) -> bool {
        self.kind() == "CustomResourceDefinition"
    }

    pub fn is_secret(&self) -> bool {
        self.kind() == "Secret"
    }

    pub fn runs_to_completion(&self) -> bool {
        ["Job", "Pod"].contains(&self.kind())
    }

    /// No other object is given such a name.
    pub fn is_hook(&self) -> bool {
        self.name().starts_with("hook")
    }
}

impl fmt::Debug for Place {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} on {}", self.key, self.cluster)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct ReleaseId {
    pub repository: Name,
    pub name: Name,
}

impl ReleaseId {
    pub fn all() -> impl Iterator<Item = ReleaseId> {
        REPOSITORIES.into_iter().flat_map(|repository| RELEASES.map(|name| ReleaseId { repository, name }))
    }

    pub fn parse(text: &str) -> Option<ReleaseId> {
        ReleaseId::all().find(|id| id.text() == text)
    }

    pub fn text(self) -> String {
        format!("{}/{}", self.repository, self.name)
    }
}

impl fmt::Debug for ReleaseId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text())
    }
}

/// The state namespace in the labels of objects that another moorline made.
pub const ELSEWHERE: &str = "elsewhere";

/// The release that the object's labels name, unless they are another state namespace's.
pub fn owner(object: &Value) -> Option<ReleaseId> {
    label(object, "instance").filter(|instance| *instance != ELSEWHERE)?;
    ReleaseId::parse(&format!("{}/{}", label(object, "repository")?, label(object, "release")?))
}

pub fn is_unlabelled(object: &Value) -> bool {
    label(object, "instance").is_none()
}

pub fn uid_of(object: &Value) -> String {
    uid(object).as_str().unwrap().to_owned()
}

/// Empty if the object has none of that name.
pub fn annotation<'a>(object: &'a Value, name: &str) -> &'a str {
    object["metadata"]["annotations"][name].as_str().unwrap_or_default()
}
