use serde_json::{Value, json};

use crate::{
    manifest::{Live, labels},
    plan::Leftovers,
};

fn entry(manager: &str, fields: Value) -> Value {
    let operation = if manager == "moorline" { "Apply" } else { "Update" };
    json!({"manager": manager, "operation": operation, "fieldsV1": fields})
}

fn owns_key(manager: &str, key: &str) -> Value {
    entry(manager, json!({"f:data": {format!("f:{key}"): {}}}))
}

fn live(entries: &[Value]) -> Live {
    Live(json!({"metadata": {"managedFields": entries}, "data": {"git": "1", "other": "2"}}))
}

fn labelled(mut live: Live) -> Live {
    live.0["metadata"]["labels"] = labels::ALL.into_iter().map(|key| (key, "shop")).collect();
    live
}

/// `live` also stands for the result of the dry run.
fn strip(live: &Live) -> Option<Live> {
    Leftovers::on(live, Some(live), &[]).strip(live)
}

#[test]
fn only_peoples_clients_and_on_adoption_the_previous_tool_leave_fields_over() {
    for (manager, manual, inherited) in [
        ("kubectl-edit", true, true),
        ("kubectl-client-side-apply", true, true),
        ("Mozilla", true, true),
        ("kubernetes-dashboard", true, true),
        ("python-requests", true, true),
        ("Go-http-client", true, true),
        ("grafana-dashboard-operator", false, false),
        ("node-feature-discovery", false, false),
        ("fabric8-kubernetes-client", false, false),
        ("manager", false, false),
        ("pilot-discovery", false, false),
        ("helm", false, true),
        ("kustomize-controller", false, true),
        ("kubectl-rollout", false, false),
        ("cert-manager-cainjector", false, false),
    ] {
        let live = live(&[owns_key("moorline", "git"), owns_key(manager, "other")]);
        for (live, goes) in [(labelled(live.clone()), manual), (live, inherited)] {
            let data = strip(&live).map(|stripped| stripped.0["data"].clone());
            assert_eq!(data, goes.then(|| json!({"git": "1"})), "{manager}");
        }
    }
}

#[test]
fn a_field_stays_if_another_manager_shares_it_or_a_subresource_set_it() {
    let shared = live(&[owns_key("kubectl-edit", "other"), owns_key("operator", "other")]);
    assert_eq!(strip(&shared), None);
    let mut scaled = owns_key("kubectl", "other");
    scaled["subresource"] = "scale".into();
    assert_eq!(strip(&live(&[scaled])), None);
}

#[test]
fn folding_takes_what_was_added_and_leaves_finalizers_and_keep_markers_with_their_owner() {
    let protected = json!({
        "f:finalizers": {"v:\"example.com/hold\"": {}},
        "f:annotations": {"f:moorline.dev/prune": {}},
    });
    let edited = entry("kubectl-edit", json!({"f:data": {"f:other": {}}, "f:metadata": protected}));
    let live = live(&[owns_key("moorline", "git"), edited, owns_key("operator", "theirs")]);

    let expected = [
        entry("kubectl-edit", json!({"f:metadata": protected})),
        owns_key("operator", "theirs"),
        entry("moorline", json!({"f:data": {"f:git": {}, "f:other": {}}})),
    ];
    assert_eq!(Leftovers::on(&live, None, &[]).fold(&live, &[], "v1"), expected);
}

#[test]
fn a_keep_marker_outlasts_the_annotations_that_came_with_it() {
    let fields =
        json!({"f:metadata": {"f:annotations": {".": {}, "f:moorline.dev/prune": {}, "f:note": {}}}});
    let mut live = live(&[entry("kubectl-annotate", fields)]);
    live.0["metadata"]["annotations"] = json!({"moorline.dev/prune": "never", "note": "x"});

    let stripped = strip(&live).unwrap();

    assert_eq!(stripped.metadata()["annotations"], json!({"moorline.dev/prune": "never"}));
}

#[test]
fn an_added_list_item_goes_by_its_key() {
    let item = |name: &str| json!({"f:env": {format!("k:{{\"name\":\"{name}\"}}"): {".": {}, "f:name": {}}}});
    let mut live = live(&[entry("moorline", item("GIT")), entry("kubectl-set", item("DEBUG"))]);
    live.0["env"] = json!([{"name": "DEBUG"}, {"name": "GIT"}]);

    assert_eq!(strip(&live).unwrap().0["env"], json!([{"name": "GIT"}]));
}

#[test]
fn a_library_that_acts_as_a_controller_keeps_its_fields() {
    let mut status = entry("OpenAPI-Generator", json!({"f:status": {"f:phase": {}}}));
    status["subresource"] = "status".into();
    let mut applies = owns_key("OpenAPI-Generator", "other");
    applies["operation"] = "Apply".into();
    let mut secret = live(&[owns_key("OpenAPI-Generator", "other")]);
    secret.0["kind"] = "Secret".into();

    for live in [live(&[owns_key("OpenAPI-Generator", "other"), status]), live(&[applies]), secret] {
        assert_eq!(strip(&labelled(live)), None);
    }
}

#[test]
fn whoever_wrote_what_git_says_is_the_previous_tool_unless_it_is_a_controller() {
    let written_by = |manager| {
        live(&[owns_key("moorline", "git"), entry(manager, json!({"f:data": {"f:git": {}, "f:other": {}}}))])
    };
    let mut controlled = written_by("shipit");
    controlled.0["metadata"]["ownerReferences"] = json!([{"controller": true}]);

    assert_eq!(strip(&written_by("shipit")).unwrap().0["data"], json!({"git": "1"}));
    for live in [written_by("shop-operator"), labelled(written_by("shipit")), controlled] {
        assert_eq!(strip(&live), None);
    }
}
