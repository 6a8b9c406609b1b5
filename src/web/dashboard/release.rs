//! One release: its objects, drift and history.

use std::{sync::Arc, time::Duration};

use axum::{
    Json,
    extract::{Path, State},
};
use chrono::{SubsecRound, Utc};
use serde_json::{Value, json};
use tokio::time::timeout;

use super::{ApiError, Dashboard, statuses::Statuses};
use crate::{
    config::ReleaseId,
    daemon::Daemon,
    plan::{Drift, Record},
    report,
    state::Store,
    sync,
};

const DEADLINE: Duration = Duration::from_secs(30);

pub(super) async fn serve(
    State(dashboard): State<Arc<Dashboard>>,
    Path(route): Path<(String, String)>,
) -> Result<Json<Value>, ApiError> {
    let daemon = &dashboard.daemon;
    let statuses = Statuses::of(&dashboard).await;
    let id = statuses.find(&route)?;
    if let Some(outage) = daemon.connectivity.cluster_outage() {
        return Err(ApiError::unavailable(outage.message));
    }
    let (object, record) = &statuses.releases[&id];
    let both = async {
        tokio::join!(self::record(daemon, &id, record.clone()), sync::inspect(&daemon.services, &id))
    };
    let (record, objects) = timeout(DEADLINE, both)
        .await
        .map_err(|_| ApiError::unavailable("the cluster did not answer in time"))?;
    let record = record.map_err(ApiError::unavailable)?;
    let errors: Value =
        objects.as_ref().err().iter().map(|error| json!({"message": error.to_string()})).collect();

    let view = report::ReleaseView {
        id: id.clone(),
        summary: object.summary.clone(),
        status: object.status.clone(),
        suspension: None,
        pin: None,
    };
    let status = report::Overview {
        releases: vec![view],
        objects: Some(objects.unwrap_or_default()),
        ..Default::default()
    };
    let mut body = json!(statuses.entry(&id, object, Some(&record)));
    body["inventory"] = status.json(Utc::now())["releases"][0]["inventory"].take();
    body["holds"] = json!(object.status.holds);
    body["waits"] = json!(object.status.waits);
    body["drift"] = json!(object.status.drift);
    body["repairs"] = repairs(daemon, &id);
    body["revisions"] = report::history::unit_json(&id, &record)["revisions"].take();
    body["errors"] = errors;
    Ok(Json(body))
}

async fn record(
    daemon: &Daemon,
    id: &ReleaseId,
    known: Option<Arc<Record>>,
) -> Result<Arc<Record>, sync::Error> {
    if let Some(record) = known {
        return Ok(record);
    }
    let services = &daemon.services;
    let store = Store::new(services.home.clone(), services.instance.clone(), id.repository.clone());
    Ok(Arc::new(store.load_release(&id.name).await?.stored.record))
}

fn repairs(daemon: &Daemon, id: &ReleaseId) -> Value {
    let repairs = daemon.overview.read(|views| views.get(&id.repository).map(|view| view.repairs.clone()));
    let own = repairs.iter().flatten().filter(|repair| repair.release == id.name);
    own.map(|repair| {
        let mut json =
            json!(Drift { object_ref: repair.step.object_ref.clone(), fields: repair.step.drifted.clone() });
        json["time"] = json!(repair.time.trunc_subsecs(0));
        json
    })
    .collect()
}
