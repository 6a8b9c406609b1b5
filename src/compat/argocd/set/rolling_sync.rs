//! `strategy: RollingSync`: the stages in which a change reaches a set's Applications.

use serde::Deserialize;
use serde_json::Value;

use crate::{
    compat::argocd::{installation::Texts, order::Stages, selector::Requirement},
    release::DeclaredBy,
};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Strategy {
    #[serde(rename = "type")]
    kind: Kind,
    rolling_sync: RollingSync,
}

#[derive(Default, PartialEq, Deserialize)]
enum Kind {
    #[default]
    AllAtOnce,
    RollingSync,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct RollingSync {
    steps: Vec<Step>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Step {
    match_expressions: Vec<Requirement>,
    /// A number, or a percentage of the step's Applications.
    max_update: Option<Value>,
}

impl Strategy {
    pub fn rolls(&self) -> bool {
        self.kind == Kind::RollingSync && !self.rolling_sync.steps.is_empty()
    }

    /// An Application belongs to the first step that matches it. A step with `maxUpdate` goes in batches of that
    /// size, and with 0 its Applications are synced by hand, though later steps still wait for them.
    pub fn stages(&self, mut applications: Vec<(DeclaredBy, Texts)>) -> Result<Stages, String> {
        let (mut stages, mut rank) = (Stages::default(), 0);
        for step in &self.rolling_sync.steps {
            let matches =
                |(_, labels): &mut (_, Texts)| step.match_expressions.iter().all(|it| it.matches(labels));
            let members: Vec<_> = applications.extract_if(.., matches).map(|(name, _)| name).collect();
            let size = step.batch_size(members.len()).ok_or("maxUpdate must be a number or a percentage")?;
            for batch in members.chunks(if size == 0 { usize::MAX } else { size }) {
                stages.ranks.extend(batch.iter().map(|name| (name.clone(), rank)));
                rank += 1;
            }
            stages.manual.extend(members.into_iter().filter(|_| size == 0));
        }
        stages.manual.extend(applications.into_iter().map(|(name, _)| name));
        Ok(stages)
    }
}

impl Step {
    fn batch_size(&self, members: usize) -> Option<usize> {
        let Some(written) = &self.max_update else { return Some(usize::MAX) };
        match written.as_str() {
            None => written.as_u64()?.try_into().ok(),
            Some(text) => {
                let percent: usize = text.strip_suffix('%')?.parse().ok()?;
                Some((members.saturating_mul(percent) / 100).max(percent.min(1)))
            }
        }
    }
}
