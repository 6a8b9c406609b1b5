//! Aggregated API servers write their part of discovery their own way.

use http_body_util::BodyExt;

use super::*;

/// Passes requests on to the API server, and adds a group with null for its lists to discovery.
fn with_odd_group(api: Api) -> web::Server {
    web::Server::start(Scheme::Https, move |request| {
        let api = api.clone();
        async move {
            let (parts, body) = request.into_parts();
            let body = body.collect().await.map_err(std::io::Error::other)?.to_bytes();
            let mut forwarded = api.request(parts.method, parts.uri.path_and_query().unwrap().as_str());
            for (name, value) in ["accept", "content-type"].map(|name| (name, parts.headers.get(name))) {
                forwarded = value.into_iter().fold(forwarded, |request, value| request.header(name, value));
            }
            let reply = forwarded.body(body).send().await.unwrap();
            let (status, mut answer) =
                (reply.status().as_u16(), reply.json::<Value>().await.unwrap_or_default());
            if parts.uri.path() == "/apis" {
                let resource = json!({"resource": "odds", "responseKind": {"kind": "Odd"}, "verbs": null, "subresources": null});
                let versions =
                    json!([{"version": "v1", "resources": [resource]}, {"version": "v2", "resources": null}]);
                let group = json!({"metadata": {"name": "odd.example.com"}, "versions": versions});
                answer["items"].as_array_mut().unwrap().push(group);
            }
            Ok(web::response(status, answer.to_string()))
        }
    })
}

#[test]
fn discovery_may_have_null_for_a_list() {
    let world = World::new();
    let server = with_odd_group(world.api.clone());
    let kubeconfig = write_kubeconfig(&world.path(""), &server.url(), &world.user);
    declare(
        &world,
        "shop",
        json!({"requires": {"apis": ["odd.example.com/v1/Odd"]}}),
        &[config_map("a", "1")],
    );
    world.repo.push("First");

    let diff = world.on_repo("diff").kubeconfig(&kubeconfig).args(&["-o", "json"]).run();

    diff.exits(1).has_steps(&["create ConfigMap/a"]);
}
