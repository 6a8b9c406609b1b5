//! One step as a unified diff.

use std::time::Duration;

use similar::TextDiff;

use crate::{
    manifest::to_yaml,
    plan::{Action, Shown, Step},
};

/// Past this the diff is still right, but longer than it need be.
const DEADLINE: Duration = Duration::from_millis(500);

/// Hunks without file headers. Empty for a step that leaves the object's content alone.
pub fn unified(step: &Step) -> String {
    if matches!(&step.action, Action::Hold(reason) if !reason.holds_write()) {
        return String::new();
    }
    let yaml = |shown: &Option<Shown>| shown.as_ref().map(|it| to_yaml(&it.to_value())).unwrap_or_default();
    let (before, after) = (yaml(&step.before), yaml(&step.after));
    let diff = TextDiff::configure().timeout(DEADLINE).diff_lines(&before, &after);
    diff.unified_diff().missing_newline_hint(false).to_string()
}
