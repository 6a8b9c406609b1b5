use serde_json::{Value, json};

use crate::{manifest::GroupKind, plan::duplicates::resolve};

/// One list of a Pod's container as it is sent, and the number of warnings.
fn resolved(field: &str, items: Value) -> (Value, usize) {
    let mut pod = json!({"spec": {"initContainers": [{"name": "a", field: items}]}});
    let warnings = resolve(&GroupKind::new("", "Pod"), &mut pod);
    (pod["spec"]["initContainers"][0][field].take(), warnings.len())
}

#[test]
fn a_variable_from_elsewhere_that_is_referred_to_keeps_its_place() {
    let first = json!({"name": "A", "valueFrom": {}});
    let (user, last) = (json!({"name": "B", "value": "$(A)"}), json!({"name": "A", "value": "2"}));

    assert_eq!(resolved("env", json!([first, user, last])), (json!([last, user]), 1));
}

#[test]
fn a_port_may_repeat_with_another_protocol_and_a_udp_port_has_one_name() {
    let port = |name, protocol| json!({"name": name, "containerPort": 53, "protocol": protocol});
    let (tcp, udp) = (port("a", "TCP"), port("b", "UDP"));

    assert_eq!(resolved("ports", json!([tcp, udp, port("c", "UDP")])), (json!([tcp, udp]), 1));
}

#[test]
fn a_custom_resource_is_left_to_its_own_schema() {
    let written =
        json!({"spec": {"template": {"spec": {"containers": [{"env": [{"name": "A"}, {"name": "A"}]}]}}}});
    let mut sent = written.clone();

    assert_eq!((resolve(&GroupKind::new("example.com", "Deployment"), &mut sent).len(), sent), (0, written));
}

#[test]
fn variables_that_double_each_other_stay_small() {
    let (env, _) = resolved("env", vec![json!({"name": "A", "value": "$(A)$(A)"}); 100].into());

    assert!(env.to_string().len() < 40_000);
}
