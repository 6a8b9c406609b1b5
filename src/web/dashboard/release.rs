//! One release: its objects, drift and history.

use std::sync::Arc;

use axum::{
    Extension, Json,
    extract::{Path, State},
};
use chrono::{SubsecRound, Utc};
use serde_json::{Value, json};

use super::{
    Dashboard,
    statuses::{READ_DEADLINE, Statuses},
    visibility::Route,
};
use crate::{
    config::ReleaseId,
    daemon::Daemon,
    plan::Drift,
    report, sync,
    web::{
        auth::Caller,
        error::{ApiError, within},
    },
};

pub(super) async fn serve(
    State(dashboard): State<Arc<Dashboard>>,
    Extension(caller): Extension<Caller>,
    Path(route): Path<Route>,
) -> Result<Json<Value>, ApiError> {
    let daemon = &dashboard.daemon;
    let statuses = Statuses::visible_to(&dashboard, &caller).await?;
    let id = statuses.find(&route)?;
    if let Some(outage) = daemon.connectivity.cluster_outage() {
        return Err(ApiError::unavailable(outage.message));
    }
    let inspect = within(READ_DEADLINE, "read its objects", sync::inspect(&daemon.services, &id));
    let (record, objects) = tokio::join!(statuses.record(&dashboard, &id), inspect);
    let (record, (object, _)) = (record?, &statuses.releases[&id]);
    let errors: Value =
        objects.as_ref().err().iter().map(|error| json!({"message": error.message})).collect();
    let overview = report::Overview {
        releases: vec![statuses.release_view(&id, Some(&record))],
        objects: Some(objects.unwrap_or_default()),
        ..Default::default()
    };
    let mut status = overview.json(Utc::now())["releases"][0].take();
    let mut history = report::history::unit_json(&id, &record);

    let mut body = json!(statuses.entry(&id, object, Some(&record)));
    for field in ["inventory", "holds", "waits", "drift", "unhealthy", "suspension", "pin"] {
        body[field] = status[field].take();
    }
    for field in ["revisions", "requests"] {
        body[field] = history[field].take();
    }
    for (hold, json) in object.status.holds.iter().zip(body["holds"].as_array_mut().into_iter().flatten()) {
        json["write"] = record.holds.get(&hold.object_ref).is_some_and(|it| it.reason.holds_write()).into();
    }
    body["omitted"] = json!(object.status.omitted);
    body["awaitsApproval"] = record.awaits_approval().is_some().into();
    body["lastGood"] = json!(record.last_good().map(|revision| revision.number));
    body["repairs"] = repairs(daemon, &id);
    body["errors"] = errors;
    Ok(Json(body))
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
