//! The steps for what the head wants: its objects and its hooks.

use std::sync::Arc;

use serde_json::Value;

use super::{compare::Comparison, immutable, scopes::objects};
use crate::{
    manifest::{HelmOperation, HookPhase, Live, Object},
    plan::{Action, Failure, ObjectRef, Outcome, Part, Shown, Step, carry, restarts},
    sync::OfflineRelease,
};

/// One object as a cluster would hold it before and after.
struct Change<'a> {
    object_ref: ObjectRef,
    object: &'a Object,
    before: Option<Value>,
    after: Value,
    decrypted: bool,
}

impl Comparison<'_> {
    pub fn write(
        &self,
        outcome: &mut Outcome,
        release: &OfflineRelease,
        object_ref: ObjectRef,
        object: &Object,
    ) {
        let ours = &release.id.name;
        if let Some((other, _)) = self.after.get(&object_ref).filter(|(name, _)| *name != ours) {
            let message = format!("release {other} declares it too; remove it from one of them");
            return outcome
                .fail(Failure::new(Part::Render, message, false).at(&object_ref, Some(&object.origin)));
        }
        let earlier = self.before.get(&object_ref);
        let action = match earlier {
            None => Action::Create,
            Some((from, _)) if *from != ours => Action::Move { from: (*from).clone() },
            Some((_, earlier)) if earlier.digest == object.digest => return outcome.unchanged += 1,
            Some(_) => Action::Update,
        };
        let mut change = Change::new(object_ref, earlier.map(|(_, earlier)| &***earlier), object);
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
        operation: HelmOperation,
    ) {
        for phase in phases {
            let runs = |object: &&Arc<Object>| {
                object.markers.hook.as_ref().is_some_and(|hook| hook.runs(*phase, operation))
            };
            for hook in objects(release).filter(runs) {
                let mut earlier = old.into_iter().flat_map(objects).filter(runs);
                let earlier = earlier.find(|old| (&old.kind, &old.name) == (&hook.kind, &hook.name));
                let change =
                    Change::new(self.scopes.object_ref(release, hook), earlier.map(|it| &**it), hook);
                outcome.steps.push(change.step(Action::Hook(*phase)));
            }
        }
    }
}

impl<'a> Change<'a> {
    fn new(object_ref: ObjectRef, earlier: Option<&Object>, object: &'a Object) -> Self {
        // Whether the namespace is written or left to the default makes no difference to a cluster.
        let settled = |object: &Object| {
            let mut value = object.to_value();
            if let Some(metadata) = value["metadata"].as_object_mut() {
                match &object_ref.id.namespace {
                    Some(namespace) => metadata.insert("namespace".to_owned(), (**namespace).into()),
                    None => metadata.remove("namespace"),
                };
            }
            value
        };
        let decrypted = object.decrypted || earlier.is_some_and(|earlier| earlier.decrypted);
        Self { before: earlier.map(settled), after: settled(object), object_ref, object, decrypted }
    }

    fn keep_ignored_fields(&mut self, release: &OfflineRelease) {
        let Some(before) = &self.before else { return };
        for rule in release.spec.drift.ignore.iter().filter(|rule| rule.matches(&self.object_ref.id)) {
            carry(&mut self.after, &Live(before.clone()), &rule.paths);
        }
    }

    /// Warns where the server may see it otherwise.
    fn is_replacement(&self, warnings: &mut Vec<String>) -> bool {
        let Self { object_ref, object, after, .. } = self;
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
        warnings.push(format!("{}: {object_ref}: {doubt}", object.origin));
        false
    }

    fn step(self, action: Action) -> Step {
        let Self { object_ref, object, before: old, after: new, decrypted } = self;
        let (before, after) = Shown::pair(&object.kind, decrypted, old.as_ref(), Some(&new));
        Step {
            origin: Some(object.origin.clone()),
            before,
            after,
            restarts: old.is_some_and(|old| restarts(&object.kind, &old, &new)),
            ..Step::new(action, object_ref, object.api_version.clone())
        }
    }
}
