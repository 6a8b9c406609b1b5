//! `spec.clusters`: the clusters that get a release, and the stages in which a change reaches them.

use std::{collections::BTreeMap, fmt, num::NonZeroUsize, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de};

use super::is_default;
use crate::config::{Selector, StageName};

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(untagged)]
pub enum Clusters {
    /// A label selector, such as `env=prod`. All its clusters get a change at once.
    Selector(Selector),
    /// In the order of the rollout. A cluster belongs to the first stage that matches it.
    Stages(Vec<RolloutStage>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct RolloutStage {
    pub name: StageName,
    /// A label selector, such as `env=prod,ring!=0`.
    pub select: Selector,
    /// How long each of its clusters must have been Ready before the next stage starts.
    #[serde(default, with = "humantime_serde")]
    #[schemars(with = "String")]
    pub soak: Duration,
    /// How many of its clusters are updated at a time. Default: all.
    pub max_parallel: Option<NonZeroUsize>,
    /// How many of its clusters may be unreachable without holding up the next stage.
    #[serde(default)]
    pub tolerate: usize,
    /// With `manual`, the stage waits for `moorline approve` once its turn has come.
    #[serde(default, skip_serializing_if = "is_default")]
    pub approval: ApprovalMode,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum ApprovalMode {
    #[default]
    Automatic,
    Manual,
}

impl Clusters {
    /// The short form is one stage.
    pub fn stages(&self) -> Vec<RolloutStage> {
        match self {
            Self::Stages(stages) => stages.clone(),
            Self::Selector(select) => vec![RolloutStage {
                name: StageName::default(),
                select: select.clone(),
                soak: Duration::ZERO,
                max_parallel: None,
                tolerate: 0,
                approval: ApprovalMode::Automatic,
            }],
        }
    }

    /// The position of the stage that a cluster with these labels belongs to.
    pub fn stage_of(&self, labels: &BTreeMap<String, String>) -> Option<usize> {
        match self {
            Self::Selector(select) => select.matches(labels).then_some(0),
            Self::Stages(stages) => stages.iter().position(|stage| stage.select.matches(labels)),
        }
    }
}

/// Written by hand because an untagged enum would hide which field is wrong.
impl<'de> Deserialize<'de> for Clusters {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;

        impl<'de> de::Visitor<'de> for Visitor {
            type Value = Clusters;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a label selector such as \"env=prod\", or a list of stages")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Clusters, E> {
                text.parse().map(Clusters::Selector).map_err(E::custom)
            }

            fn visit_seq<S: de::SeqAccess<'de>>(self, stages: S) -> Result<Clusters, S::Error> {
                Vec::deserialize(de::value::SeqAccessDeserializer::new(stages)).map(Clusters::Stages)
            }
        }

        deserializer.deserialize_any(Visitor)
    }
}
