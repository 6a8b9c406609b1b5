//! Saves a test the 15 s that a killed moorline's Lease takes to run out.

use http::Method;
use serde_json::json;

use super::api::{Api, name_of};
use super::http::{Reply, send};
use super::process::Pid;

const ROOT: &str = "/apis/coordination.k8s.io/v1";

/// Backdates each Lease that the dead process holds, so that it has run out but still names its holder.
///
/// Errors are ignored, because the test may have stopped the API server.
pub fn expire_leases_of(api: &Api, dead: Pid) {
    let listed = send(api.request(Method::GET, &format!("{ROOT}/leases")));
    let Some(list) = listed.ok().filter(Reply::is_success).as_ref().map(Reply::json) else { return };
    let pid = dead.as_raw_pid().to_string();
    // Longer ago than the Lease's duration plus the clock skew that moorline allows for.
    let renewed = chrono::Utc::now() - chrono::TimeDelta::seconds(80);
    for lease in list["items"].as_array().into_iter().flatten() {
        // moorline's identity is ROLE/HOST/PID/RANDOM.
        let holder = lease["spec"]["holderIdentity"].as_str().unwrap_or_default();
        if holder.rsplit('/').nth(1) != Some(&pid) {
            continue;
        }
        let namespace = lease["metadata"]["namespace"].as_str().unwrap();
        let path = format!("{ROOT}/namespaces/{namespace}/leases/{}", name_of(lease));
        let time = renewed.to_rfc3339_opts(chrono::SecondsFormat::Micros, true);
        let patch = json!([
            {"op": "test", "path": "/spec/holderIdentity", "value": holder},
            {"op": "replace", "path": "/spec/renewTime", "value": time},
        ]);
        let _ = api.try_patch(&path, "json-patch+json", &patch);
    }
}
