//! The Helm release, Flux Kustomization or Argo CD Application that deployed an object before moorline.

use std::fmt;

use super::{DesiredState, Siblings};
use crate::manifest::{ARGO_CD_TRACKING, Live, ObjectId};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum PreviousRelease {
    Helm { namespace: String, name: String },
    Flux { namespace: String, name: String },
    ArgoCd { name: String },
}

impl PreviousRelease {
    pub fn of(live: &Live) -> Option<Self> {
        let helm = || {
            let namespace = live.annotation("meta.helm.sh/release-namespace")?.to_owned();
            Some(Self::Helm { namespace, name: live.annotation("meta.helm.sh/release-name")?.to_owned() })
        };
        let flux = || {
            let namespace =
                live.label("kustomize.toolkit.fluxcd.io/namespace").unwrap_or_default().to_owned();
            Some(Self::Flux { namespace, name: live.label("kustomize.toolkit.fluxcd.io/name")?.to_owned() })
        };
        let argo_cd = || {
            let tracked = live.annotation(ARGO_CD_TRACKING).and_then(|id| id.split(':').next());
            Some(Self::ArgoCd { name: tracked.or(live.label("argocd.argoproj.io/instance"))?.to_owned() })
        };
        flux().or_else(argo_cd).or_else(helm)
    }
}

impl fmt::Display for PreviousRelease {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Helm { namespace, name } => write!(f, "the Helm release {namespace}/{name}"),
            Self::Flux { namespace, name } => write!(f, "the Flux Kustomization {namespace}/{name}"),
            Self::ArgoCd { name } => write!(f, "the Argo CD Application {name}"),
        }
    }
}

/// A warning that names what `release` has deployed and git lacks. Nothing would ever prune that.
pub(super) fn unadopted(
    release: &PreviousRelease,
    deployed: &[ObjectId],
    desired_state: &DesiredState,
    siblings: &Siblings,
) -> Option<String> {
    const MOST_NAMED: usize = 50;
    let is_unwanted = |id: &&ObjectId| {
        let object_ref = desired_state.target.object_ref((*id).clone());
        !desired_state.wants(&object_ref) && siblings.wanting(&object_ref).next().is_none()
    };
    let left: Vec<_> = deployed.iter().filter(is_unwanted).map(ToString::to_string).collect();
    let mut named = left[..left.len().min(MOST_NAMED)].join(", ");
    if left.len() > MOST_NAMED {
        named += &format!(" and {} more", left.len() - MOST_NAMED);
    }
    (!left.is_empty()).then(|| {
        format!("{release} also has {named}, which git lacks and moorline will never prune; add each to git, or delete it by hand")
    })
}
