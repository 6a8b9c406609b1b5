use serde_json::{Value, json};

use crate::{manifest::Live, plan::carry};

fn carried(mut body: Value, live: Value, pointer: &str) -> Value {
    carry(&mut body, &Live(live), &[pointer.to_owned()]);
    body
}

#[test]
fn a_field_takes_its_live_value_whether_or_not_git_has_it() {
    let live = json!({"spec": {"replicas": 7, "paused": true}});
    for body in [json!({"spec": {"replicas": 1}}), json!({})] {
        assert_eq!(carried(body, live.clone(), "/spec/replicas"), json!({"spec": {"replicas": 7}}));
    }
}

#[test]
fn a_field_that_is_not_live_is_left_out_and_makes_no_empty_parent() {
    assert_eq!(carried(json!({"data": {"a": 1, "b": 2}}), json!({}), "/data/a"), json!({"data": {"b": 2}}));
    assert_eq!(carried(json!({}), json!({"spec": {}}), "/spec/template/paused"), json!({}));
}

#[test]
fn a_key_may_hold_a_slash_or_a_tilde() {
    let live = json!({"labels": {"a/b~1": "live"}});
    assert_eq!(carried(json!({}), live.clone(), "/labels/a~1b~01"), live);
}

#[test]
fn a_named_item_is_found_behind_an_injected_one() {
    let body = json!({"containers": [{"name": "main", "image": "git"}]});
    let live =
        json!({"containers": [{"name": "proxy", "image": "proxy"}, {"name": "main", "image": "live"}]});
    let expected = json!({"containers": [{"name": "main", "image": "live"}]});
    assert_eq!(carried(body, live, "/containers/0/image"), expected);
}

#[test]
fn a_star_stands_for_every_item_and_for_any_part_of_a_key() {
    let body =
        json!({"containers": [{"name": "a", "cpu": 1}, {"name": "b"}], "notes": {"x.io/a": 1, "b": 1}});
    let live = json!({
        "containers": [{"name": "proxy", "cpu": 9}, {"name": "b", "cpu": 3}, {"name": "a", "cpu": 2}],
        "notes": {"x.io/c": 2, "b": 2},
    });
    let field = |pointer, key: &str| carried(body.clone(), live.clone(), pointer)[key].take();

    assert_eq!(
        field("/containers/*/cpu", "containers"),
        json!([{"name": "a", "cpu": 2}, {"name": "b", "cpu": 3}])
    );
    assert_eq!(field("/containers/*", "containers"), live["containers"]);
    assert_eq!(field("/notes/x.io~1*", "notes"), json!({"x.io/c": 2, "b": 1}));
    assert_eq!(field("/*/b", "notes"), json!({"x.io/a": 1, "b": 2}));
}

#[test]
fn no_pointer_carries_the_labels_of_another_release_or_managed_fields() {
    let metadata = |release| json!({"metadata": {"labels": {"moorline.dev/release": release}}});
    let mut live = metadata("blog");
    live["metadata"]["managedFields"] = json!([]);

    assert_eq!(carried(metadata("shop"), live, "/metadata/*"), metadata("shop"));
}
