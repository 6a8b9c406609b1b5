//! Whether a pending volume claim is only waiting for its first Pod.

use crate::{
    cluster::{Client, Query, kinds},
    manifest::ObjectId,
};

const WAITS: &str = "WaitForFirstConsumer";

/// What cannot be read counts as no, so that the claim is waited for.
pub async fn awaits_first_consumer(client: &Client, claim: &ObjectId, class: &str) -> bool {
    let classes = kinds::storage_classes();
    match client.get(&classes, &classes.id("", class)).await {
        Ok(class) => class.is_some_and(|class| class.0["volumeBindingMode"] == WAITS),
        // An account that is confined to a namespace can still see what the volume controller says there.
        Err(error) if error.has_code(403) => {
            let about_claim = format!(
                "involvedObject.kind=PersistentVolumeClaim,involvedObject.name={},reason={WAITS}",
                claim.name
            );
            let query = Query::new(&kinds::events(), claim.namespace.as_deref()).with_fields(about_claim);
            client.list(&query).await.is_ok_and(|events| !events.is_empty())
        }
        Err(_) => false,
    }
}
