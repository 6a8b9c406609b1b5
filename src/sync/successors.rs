//! A release that leaves git while others arrive may have been renamed, so it stays until those are Ready.

use tokio::time::Instant;

use super::{
    pass::{Pass, Stop},
    round::{Declared, GRACE, Milestones, Wants},
};
use crate::{config::ReleaseName, release::Prune};

impl Pass<'_> {
    /// They are stored, since by the next commit they no longer look new.
    pub fn note_successors(&mut self) {
        let record = &mut self.worker.state.record;
        if record.removal.is_none() || !record.successors.is_empty() {
            let newcomers = self.round.members.iter().filter(|(_, member)| {
                matches!(member.declared, Declared::Present(_)) && member.inventory.is_empty()
            });
            record.successors.extend(newcomers.map(|(name, _)| name.clone()));
        }
    }

    pub async fn unready_successor(&mut self) -> Result<Option<ReleaseName>, Stop> {
        let (round, deadline) = (self.round, self.is_daemon().then(|| Instant::now() + GRACE));
        let stands = |milestones: &Milestones| milestones.ready || milestones.viable;
        for name in self.worker.state.record.successors.clone() {
            let Some(member) = round.members.get(&name) else { continue };
            let Declared::Present(successor) = &member.declared else { continue };
            // One that does not render holds the deletes up anyway, and that wait has its own way out.
            let is_unknown = member.milestones.borrow().wants == Wants::Unknown;
            let is_waived = self.worker.state.record.not_awaited.contains(&name);
            if is_unknown || is_waived || [self.spec.prune, successor.spec.prune].contains(&Prune::First) {
                continue;
            }
            self.wait(deadline, member.reached(|milestones| milestones.ready || milestones.idle)).await?;
            if !stands(&member.milestones.borrow()) {
                self.wake_on(member.reached(stands));
                return Ok(Some(name));
            }
        }
        Ok(None)
    }
}
