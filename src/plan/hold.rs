//! Steps that wait for a person.

use std::{collections::BTreeMap, fmt, sync::Arc};

use serde::{Deserialize, Serialize};

use super::ObjectRef;
use crate::{
    config::{ReleaseId, UnitName},
    manifest::Digest,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Hold {
    pub api_version: Arc<str>,
    pub reason: HoldReason,
    /// The form that a held write would apply, the UID that a held delete would remove, or for a replacement both.
    /// An approval does not carry over to another.
    pub subject: Option<Digest>,
    pub approval: Option<Approval>,
}

impl Hold {
    /// Whether it is shown as a held step. One that only offers to end a wait is shown as that wait.
    pub fn is_step(&self) -> bool {
        !matches!(self.reason, HoldReason::AwaitsReleases { .. })
    }
}

pub type Holds = BTreeMap<ObjectRef, Hold>;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Approval {
    Proceed,
    /// The object stays, unlabelled.
    Keep,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum HoldReason {
    /// `complete` is false if some kinds could not be listed.
    Namespace {
        count: usize,
        sample: Vec<String>,
        complete: bool,
    },
    Definition {
        count: usize,
        sample: Vec<String>,
        complete: bool,
    },
    Volume,
    OwnsClaims {
        claims: Vec<String>,
    },
    /// Volume claims cannot be listed here, so what it owns is unknown.
    MayOwnClaims,
    SecretOfHeld {
        object: String,
    },
    /// An annotation asks for it.
    Confirm,
    /// The release says `prune: confirm`, or did until this change.
    ConfirmAll,
    /// No approval deletes this.
    InUse {
        by: Vec<String>,
    },
    RendersNothing,
    LayoutChanged,
    OriginChanged,
    MassDelete {
        stale: usize,
        total: usize,
    },
    Override,
    SecretValues {
        keys: Vec<String>,
    },
    /// Replacing it means deleting it, and it holds data.
    Replacement,
    /// The repository used to declare releases, and all of it would now be applied as one.
    Undeclared,
    /// A chart's hook made it, and its release has left git.
    HelmHook,
    /// Stored with its approval by `uninstall --approve`, and so only seen once the UID has changed.
    Uninstall,
    /// The delete goes ahead by itself once these have rendered.
    AwaitsReleases {
        releases: Vec<UnitName>,
        /// What holds it once this wait has been ended by an approval.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        then: Option<Box<HoldReason>>,
    },
    Variables {
        names: Vec<String>,
    },
    Ciphertext {
        keys: Vec<String>,
    },
    /// It has the labels of another repository's release, which does not know of it.
    Abandoned {
        release: ReleaseId,
    },
    /// The release is still in git, but not for this cluster.
    Deselected,
    /// The release has left git, and its last revision had `approval: manual`.
    ManualApproval,
    /// The tool before applied it, and git had dropped it by the takeover.
    LeftByTool,
}

impl HoldReason {
    /// Whether what waits is a write, as opposed to a delete.
    pub fn holds_write(&self) -> bool {
        matches!(
            self,
            Self::SecretValues { .. }
                | Self::Replacement
                | Self::Undeclared
                | Self::Variables { .. }
                | Self::Ciphertext { .. }
                | Self::Abandoned { .. }
        )
    }

    /// Whether it is about the change as a whole, and not about the object.
    pub fn is_blanket(&self) -> bool {
        matches!(
            self,
            Self::RendersNothing
                | Self::LayoutChanged
                | Self::OriginChanged
                | Self::MassDelete { .. }
                | Self::Override
                | Self::ConfirmAll
                | Self::Deselected
                | Self::ManualApproval
        )
    }
}

/// A few items, and how many more there are.
pub fn some_of(items: &[impl fmt::Display]) -> String {
    listing(items, items.len())
}

fn listing(sample: &[impl fmt::Display], count: usize) -> String {
    let shown: Vec<_> = sample.iter().take(SAMPLE).map(ToString::to_string).collect();
    match count.saturating_sub(shown.len()) {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

pub(super) const SAMPLE: usize = 5;

impl fmt::Display for HoldReason {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Namespace { count, sample, complete } | Self::Definition { count, sample, complete } => {
                let noun = if matches!(self, Self::Namespace { .. }) { "object" } else { "instance" };
                match count {
                    0 => write!(
                        f,
                        "deleting it cannot be undone; no other {noun} was found that would go with it"
                    )?,
                    1 => write!(f, "deleting it would also delete 1 {noun}: {}", listing(sample, 1))?,
                    _ => write!(
                        f,
                        "deleting it would also delete {count} {noun}s: {}",
                        listing(sample, *count)
                    )?,
                }
                if *complete { Ok(()) } else { f.write_str(" (not everything could be listed)") }
            }
            Self::Volume => f.write_str("deleting it may destroy the data on its volume"),
            Self::OwnsClaims { claims } => {
                write!(f, "it owns volume claims that would go with it: {}", some_of(claims))
            }
            Self::MayOwnClaims => f.write_str("it may own volume claims, and there is no right to list them"),
            Self::SecretOfHeld { object } => write!(f, "this Secret waits with {object}, which may need it"),
            Self::Confirm => {
                f.write_str("its Argo CD sync options ask for confirmation before it is deleted")
            }
            Self::ConfirmAll => f.write_str("`prune: confirm` asks for approval of every delete"),
            Self::InUse { by } => write!(f, "it is never deleted while it contains {}", some_of(by)),
            Self::RendersNothing => f.write_str("the release now renders to nothing"),
            Self::LayoutChanged => {
                f.write_str("the repository's first moorline.yaml came, or its last one went")
            }
            Self::OriginChanged => f.write_str("the repository's URL or path has changed"),
            Self::MassDelete { stale, total } => {
                write!(f, "this change would delete {stale} of the repository's {total} objects")
            }
            Self::Deselected => f.write_str("the release no longer selects this cluster"),
            Self::ManualApproval => f.write_str("the release has left git, and had `approval: manual`"),
            Self::LeftByTool => f.write_str("the tool before moorline applied it, and git no longer has it"),
            Self::Override => f.write_str("an override from another folder or ref deletes nothing"),
            Self::SecretValues { keys } => {
                write!(f, "adopting it would change the values of {}", some_of(keys))
            }
            Self::Replacement => f.write_str("an immutable field changes, and replacing it may destroy data"),
            Self::HelmHook => f.write_str("a hook of its chart made it, and Helm would leave it in place"),
            Self::Uninstall => f.write_str("it was created again after the uninstall was approved"),
            Self::AwaitsReleases { releases, .. } => {
                write!(f, "{} has never rendered, and may want it", some_of(releases))
            }
            Self::Variables { names } => write!(
                f,
                "adopting it would write {} as it stands, which the tool before has substituted; put the value in git",
                some_of(names)
            ),
            Self::Ciphertext { keys } => write!(
                f,
                "SOPS files that were not decrypted would replace the values of {}; give the repository their key",
                some_of(keys)
            ),
            Self::Abandoned { release } => {
                write!(f, "it would be adopted from release {release}, which no longer has it in its state")
            }
            Self::Undeclared => f.write_str(
                "the last moorline.yaml is gone, so every manifest in the repository would be applied",
            ),
        }
    }
}
