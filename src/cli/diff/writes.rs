//! The steps for what the head wants: its objects and its hooks.

use std::sync::Arc;

use serde_json::Value;

use super::{compare::Comparison, immutable, scopes::objects};
use crate::{
    manifest::{HookPhase, Live, Object, Occasion},
    plan::{Action, Place, Shown, Step, carry, restarts},
    state::{Failure, Outcome, Part},
    sync::OfflineRelease,
};

/// One object as a cluster would hold it before and after.
struct Change<'a> {
    place: Place,
    object: &'a Object,
    before: Option<Value>,
    after: Value,
    decrypted: bool,
}

impl Comparison<'_> {
    pub fn write(&self, outcome: &mut Outcome, release: &OfflineRelease, place: Place, object: &Object) {
        let ours = &release.id.name;
        if let Some((other, _)) = self.after.get(&place).filter(|(name, _)| *name != ours) {
            let message = format!("release {other} declares it too; remove it from one of them");
            return outcome.fail(Failure::new(Part::Render, message, false).at(&place, Some(&object.origin)));
        }
        let earlier = self.before.get(&place);
        let action = match earlier {
            None => Action::Create,
            Some((from, _)) if *from != ours => Action::Move { from: (*from).clone() },
            Some((_, earlier)) if earlier.digest == object.digest => return outcome.unchanged += 1,
            Some(_) => Action::Update,
        };
        let mut change = Change::new(place, earlier.map(|(_, earlier)| &***earlier), object);
        change.keep_ignored_fields(release);
        if change.before.as_ref() == Some(&change.after) && action == Action::Update {
            return outcome.unchanged += 1;
        }
        let action = if change.is_replacement(&mut outcome.warnings) { Action::Replace } else { action };
        outcome.steps.push(change.step(action));
    }

    pub fn hooks(
        &self,
        outcome: &mut Outcome,
        release: &OfflineRelease,
        old: Option<&OfflineRelease>,
        phases: &[HookPhase],
        occasion: Occasion,
    ) {
        for phase in phases {
            let runs = |object: &&Arc<Object>| {
                object.markers.hook.as_ref().is_some_and(|hook| hook.runs(*phase, occasion))
            };
            for hook in objects(release).filter(runs) {
                let mut earlier = old.into_iter().flat_map(objects).filter(runs);
                let earlier = earlier.find(|old| (&old.kind, &old.name) == (&hook.kind, &hook.name));
                let change = Change::new(self.scopes.place(release, hook), earlier.map(|it| &**it), hook);
                outcome.steps.push(change.step(Action::Hook(*phase)));
            }
        }
    }
}

impl<'a> Change<'a> {
    fn new(place: Place, earlier: Option<&Object>, object: &'a Object) -> Self {
        // Whether the namespace is written or left to the default makes no difference to a cluster.
        let settled = |object: &Object| {
            let mut value = object.to_value();
            if let Some(metadata) = value["metadata"].as_object_mut() {
                match &place.id.namespace {
                    Some(namespace) => metadata.insert("namespace".to_owned(), (**namespace).into()),
                    None => metadata.remove("namespace"),
                };
            }
            value
        };
        let decrypted = object.decrypted || earlier.is_some_and(|earlier| earlier.decrypted);
        Self { before: earlier.map(settled), after: settled(object), place, object, decrypted }
    }

    fn keep_ignored_fields(&mut self, release: &OfflineRelease) {
        let Some(before) = &self.before else { return };
        for rule in release.spec.drift.ignore.iter().filter(|rule| rule.matches(&self.place.id)) {
            carry(&mut self.after, &Live(before.clone()), &rule.paths);
        }
    }

    /// Warns where the server may see it otherwise.
    fn is_replacement(&self, warnings: &mut Vec<String>) -> bool {
        let Self { place, object, after, .. } = self;
        let Some(before) = self.before.as_ref().filter(|before| *before != after) else { return false };
        let is_marked = object.markers.replace || Live(before.clone()).is_replaceable();
        let is_replaceable = is_marked || object.kind.is_job();
        let doubt = match immutable::changed_field(&object.kind, before, after) {
            Some(_) if is_replaceable => return true,
            Some(field) => format!(
                "spec.{field} is immutable, so the cluster will reject this; to delete it and create it \
                 again, annotate it with `moorline.dev/replace: \"true\"`"
            ),
            None if is_marked => {
                "it will be deleted and created again if a field that changes is immutable".to_owned()
            }
            None => return false,
        };
        warnings.push(format!("{}: {place}: {doubt}", object.origin));
        false
    }

    fn step(self, action: Action) -> Step {
        let Self { place, object, before: old, after: new, decrypted } = self;
        let (before, after) = Shown::pair(&object.kind, decrypted, old.as_ref(), Some(&new));
        Step {
            origin: Some(object.origin.clone()),
            before,
            after,
            restarts: old.is_some_and(|old| restarts(&object.kind, &old, &new)),
            ..Step::new(action, place, object.api_version.clone())
        }
    }
}
