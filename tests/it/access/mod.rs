//! Sign-in, rights, and the actions in the API and with `--server`.

mod actions;
mod rights;
mod sign_in;

use http::Method;

use crate::support::*;

pub const SHARED_TOKEN: &str = "the-shared-token";
pub const VIEWER: &str = "moorline-viewer";
pub const OPERATOR: &str = "moorline-operator";

/// Applies the roles that `install` prints.
pub fn install_roles(world: &World) {
    let printed = world.run(&["install", "https://git.example.com/deploy.git"]).exits(0).documents();
    for role in printed.iter().filter(|object| object["kind"] == "ClusterRole") {
        world.api.apply("test", "", role);
    }
    world.api.apply("test", "", &namespace(&world.state_namespace));
}

/// A new user with one of those roles in one namespace.
pub fn user_with(world: &World, role: &str, namespace: &str) -> User {
    let user = world.plane.new_user();
    world.api.apply("test", namespace, &binding("RoleBinding", &user.name, role, &user.name));
    user
}

/// A new user with these verbs in the state namespace. No `names` means every release.
pub fn user_with_verbs(world: &World, verbs: &[&str], names: &[&str]) -> User {
    let role = world.unique(&[verbs, names].concat().join("-"));
    let rule = json!({"apiGroups": ["moorline.dev"], "resources": ["releases"], "verbs": verbs, "resourceNames": names});
    world.api.apply("test", "", &rbac("ClusterRole", &role).with("/rules", json!([rule])));
    user_with(world, &role, &world.state_namespace)
}

/// A daemon with this config, that accepts the cluster's tokens and the shared one.
pub fn daemon_with_access(world: &World, config: Value) -> Daemon {
    install_roles(world);
    let config = world.file("config/config.yaml", yaml(&[config.with("/access/kubernetes", true)]));
    let run = world.on_repo("run").args(&["--poll", "200ms", "--config", &config]);
    run.env("MOORLINE_DASHBOARD_TOKEN", SHARED_TOKEN).daemon()
}

/// `route` follows `/api/v1/`. With a body it is a POST, and with no token it is anonymous.
#[track_caller]
pub fn call(daemon: &Daemon, token: &str, route: &str, body: Option<&Value>) -> web::Reply {
    let method = if body.is_some() { Method::POST } else { Method::GET };
    let request = web::CLIENT.request(method, format!("{}/api/v1/{route}", daemon.url()));
    let request = if token.is_empty() { request } else { request.bearer_auth(token) };
    daemon.send(body.into_iter().fold(request, |request, body| request.json(body)))
}

pub fn declare(world: &World, name: &str, spec: Value, objects: &[Value]) {
    world.repo.put_release(name, objects).put(&format!("{name}/moorline.yaml"), &[release(name, spec)]);
}

/// Its one container writes `log`.
pub fn talkative(name: &str, image: &str, log: &str) -> Value {
    let container = json!({"name": "main", "image": image, "env": [{"name": "LOG", "value": log}]});
    deployment(name, image).with("/spec/template/spec/containers", json!([container]))
}

pub fn pod_of(world: &World, namespace: &str, app: &str) -> String {
    let pod = eventually_some("a Pod", || world.api.list("Pod", namespace, &format!("app={app}")).pop());
    name_of(&pod).to_owned()
}
