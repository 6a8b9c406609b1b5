//! What an Application or an ApplicationSet hands down to those that it declares, such as their order.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::installation::Installation;
use crate::{
    compat::{Stop, Translation},
    release::{ApprovalMode, DeclaredBy, Sequence, glob_matches},
};

/// The children of a lower number go first.
pub type Ranks = BTreeMap<DeclaredBy, i32>;

#[derive(Clone, Default, PartialEq)]
pub struct Inherited {
    /// Argo CD's own. `None` above the roots.
    pub(super) namespace: Option<String>,
    pub(super) order: Order,
}

#[derive(Clone, Default, PartialEq)]
pub(super) enum Order {
    #[default]
    None,
    Waves(Arc<Ranks>),
    RollingSync(Arc<Stages>),
}

#[derive(Default, PartialEq)]
pub(super) struct Stages {
    pub ranks: Ranks,
    /// These are synced only by hand.
    pub manual: BTreeSet<DeclaredBy>,
}

impl Inherited {
    /// Each child comes with its sync wave.
    pub fn with_waves(&self, children: impl Iterator<Item = (DeclaredBy, i32)>) -> Self {
        match self.order {
            Order::Waves(_) => Self { order: Order::Waves(Arc::new(children.collect())), ..self.clone() },
            _ => self.clone(),
        }
    }
}

impl Order {
    pub fn imposed_approval(&self, child: &DeclaredBy) -> Option<ApprovalMode> {
        let Self::RollingSync(stages) = self else { return None };
        Some(if stages.manual.contains(child) { ApprovalMode::Manual } else { ApprovalMode::Automatic })
    }

    /// An Application has no health in Argo CD unless `argocd-cm` gives it one, so a wave only starts after it.
    pub fn set_on(
        &self,
        translation: &mut Translation,
        child: &DeclaredBy,
        installation: &Installation,
    ) -> Result<(), Stop> {
        translation.translated.sequence = match self {
            Self::None => Sequence::None,
            Self::Waves(ranks) => Sequence::Wave(ranks.get(child).copied().unwrap_or_default()),
            Self::RollingSync(_) => Sequence::RollingSync,
        };
        let ranks: &Ranks = match self {
            Self::None => return Ok(()),
            Self::Waves(ranks) => ranks,
            Self::RollingSync(stages) => &stages.ranks,
        };
        let Some(own) = ranks.get(child) else { return Ok(()) };
        let checks = installation.customizations("health")?;
        let awaits_health = matches!(self, Self::RollingSync(_))
            || checks
                .iter()
                .any(|it| glob_matches(&it.group, super::GROUP) && glob_matches(&it.kind, "Application"));
        for (earlier, _) in ranks.iter().filter(|(_, rank)| *rank < own) {
            if awaits_health && earlier.kind == "Application" {
                translation.depends_on.push(earlier.clone());
            } else {
                translation.translated.starts_after.push(earlier.release_name());
            }
        }
        Ok(())
    }
}
