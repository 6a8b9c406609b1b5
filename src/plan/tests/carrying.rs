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
