use std::sync::mpsc;

use crate::support::*;

#[test]
fn a_kill_falls_just_before_or_just_after_the_write() {
    let world = World::new();
    let proxy = FaultProxy::start(&world);
    for (name, fault, written) in [("before", Fault::KillBefore, false), ("after", Fault::KillAfter, true)] {
        proxy.once(Passing::is_write, fault);
        let kubectl = world.tool(tools::KUBECTL).env("KUBECONFIG", &proxy.kubeconfig);

        let output = proxy.run(kubectl.args(&["create", "configmap", name, "-n", &world.namespace]));

        assert_eq!(output.code, None, "{output}");
        assert_eq!(world.exists("ConfigMap", name), written);
    }
}

#[test]
fn only_the_numbered_requests_are_spoilt() {
    let world = World::new();
    let proxy = FaultProxy::start(&world);
    let (api, namespace) = (world.api.clone(), world.namespace.clone());
    proxy.at(2, Fault::Status(429));
    proxy.at(3, Fault::Reset);
    proxy.at(4, Fault::Hang);
    proxy.at(5, Fault::before(move || drop(api.apply("test", &namespace, &config_map("late", "1")))));

    let client = Api::new(&proxy.server.url(), &world.user.token);
    let path = format!("/api/v1/namespaces/{}/configmaps/late", world.namespace);
    let request = || client.request(http::Method::GET, &path);
    assert_eq!(client.read(&path).status, 404);
    assert_eq!(client.read(&path).status, 429);
    assert!(web::send(request()).is_err());
    let unanswered = request();
    let hung = web::RUNTIME.spawn(async { unanswered.send().await });
    eventually("the fourth request to arrive", || proxy.requests().len() == 4);
    assert_eq!(client.read(&path).status, 200);

    assert!(!hung.is_finished());
    assert_eq!((proxy.faults(), world.calls().len()), (4, 2));
}

#[test]
fn a_watch_streams_until_it_is_cut() {
    let world = World::new();
    let proxy = FaultProxy::start(&world);
    let client = Api::new(&proxy.server.url(), &world.user.token);
    let path = format!("/api/v1/namespaces/{}/secrets", world.namespace);
    let (sender, names) = mpsc::channel();
    let watch = std::thread::spawn(move || {
        client.watch(&path, |_, object| sender.send(name_of(object).to_owned()).unwrap())
    });

    for name in ["first", "second"] {
        world.apply(&secret(name, "word"));
        assert_eq!(names.recv_timeout(Duration::from_secs(60)).unwrap(), name);
    }
    proxy.cut_watches();

    eventually("the watch to end", || watch.is_finished());
}
