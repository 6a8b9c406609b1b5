//! The live objects of Flux's or Argo CD's own kinds.

use futures::future::try_join_all;

use crate::{
    cluster::{Client, Error, Query},
    config::Tool,
    manifest::{Live, ObjectId},
    release::is_tool_kind,
};

/// In every namespace. There are none once the tool's CRDs are gone.
pub async fn tool_objects(client: &Client, tool: Tool) -> Result<Vec<(ObjectId, Live)>, Error> {
    let discovery = client.discovery().await?;
    let resources = discovery.kinds().filter(|resource| is_tool_kind(tool, &resource.kind));
    let lists = resources.map(|resource| async move {
        let with_id = |live: Live| (live.id(&resource.kind), live);
        Ok::<_, Error>(client.list_reduced(&Query::new(resource, None), with_id).await?.0)
    });
    Ok(try_join_all(lists).await?.into_iter().flatten().collect())
}
