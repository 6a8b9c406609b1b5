//! Fields that differ from git and cannot be put back, where that is no reason to replace the object.

use serde_json::Value;

use super::{DesiredObject, EntryState};
use crate::manifest::{Live, Refusal};

const STORAGE: &str = "/spec/resources/requests/storage";

/// Fields to send at their live value.
#[derive(Debug, PartialEq)]
pub struct Unchangeable {
    pub pointers: Vec<String>,
    pub warning: Option<String>,
}

/// What is known of how the live object came from this very manifest.
#[derive(Clone, Copy, PartialEq)]
pub enum History {
    Unknown,
    /// How it stands in an inventory.
    Applied(EntryState),
    /// Another tool has made it, and creating it now would give the same.
    CreatedAlike,
}
pub fn unchangeable(
    desired: &DesiredObject,
    live: &Live,
    refusal: &Refusal,
    history: History,
) -> Option<Unchangeable> {
    let object = &desired.object;
    if !refusal.is_immutable() || object.markers.hook.is_some() {
        return None;
    }
    let pointers: Vec<_> = refusal.fields().map(pointer_to).collect();
    let asks_for_replacement = object.markers.replace && history == History::Unknown;
    if object.kind.pair() == ("", "PersistentVolumeClaim") && pointers == [STORAGE] && !asks_for_replacement {
        let size = live.0.pointer(STORAGE)?.as_str()?;
        let object_ref = &desired.object_ref;
        let warning =
            format!("{object_ref} stays at {size}, as a volume claim cannot shrink; write that size in git");
        return Some(Unchangeable { pointers, warning: Some(warning) });
    }
    // The manifest is as it was, so admission made the difference when the object was created.
    let is_as_created = match history {
        History::Unknown => false,
        History::CreatedAlike => pointers == ["/spec/template"],
        History::Applied(_) if object.kind.runs_to_completion() => true,
        History::Applied(state) => {
            matches!(state, EntryState::Applied { fingerprint, .. } if fingerprint == live.fingerprint())
        }
    };
    is_as_created.then_some(Unchangeable { pointers, warning: None })
}

/// From the server's `spec.ports[0].port`, the pointer as far as the first list.
fn pointer_to(field: &str) -> String {
    format!("/{}", field.split('[').next().unwrap_or_default().replace('.', "/"))
}

/// Whether a live Job is what creating its manifest would give. `created` is a dry run of that.
pub fn is_same_job(live: &Live, created: &Live) -> bool {
    let template = |job: &Live| {
        let mut template = job.0["spec"]["template"].clone();
        // The server labels the template with the Job's own name and UID.
        if let Some(labels) = template.pointer_mut("/metadata/labels").and_then(Value::as_object_mut) {
            labels.retain(|key, _| !key.ends_with("controller-uid") && !key.ends_with("job-name"));
        }
        template
    };
    template(live) == template(created)
}

/// A Service's fixed port or address, or its share of a quota, is free once the old object has gone.
pub fn is_taken_by_itself(refusal: &Refusal) -> bool {
    refusal.message.contains("already allocated") || refusal.message.contains("exceeded quota")
}
