//! The Helm release, Flux Kustomization or Argo CD Application that deployed an object before moorline.

use std::fmt;

use crate::manifest::Live;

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
            let tracked =
                live.annotation("argocd.argoproj.io/tracking-id").and_then(|id| id.split(':').next());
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
