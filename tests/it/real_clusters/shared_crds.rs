//! A chart's `crds/`, where several releases ship them.

use super::*;

const CRD: &str = "CustomResourceDefinition";

struct Operator {
    world: World,
    kind: CustomKind,
}

impl Operator {
    fn new() -> Self {
        let world = World::new();
        Self { kind: world.custom_kind("Widget"), world }
    }

    fn crd(&self, fields: &[&str]) -> Value {
        self.kind.definition_with_spec(schema(
            fields.iter().map(|name| (*name, json!({"type": "string"}))).collect(),
        ))
    }

    /// A chart whose CRD has these fields, and whose one object uses the last of them.
    fn ship(&self, repo: &Repo, name: &str, spec: Value, fields: &[&str]) {
        let widget = self.kind.instance(name, json!({*fields.last().unwrap(): "1"}));
        repo.put(&format!("{name}/moorline.yaml"), &[release(name, spec.with("/path", "chart"))])
            .write(&format!("{name}/chart/Chart.yaml"), "apiVersion: v2\nname: widgets\nversion: 1.0.0\n")
            .put(&format!("{name}/chart/crds/widget.yaml"), &[self.crd(fields)])
            .put(&format!("{name}/chart/templates/widget.yaml"), &[widget]);
    }

    fn step(&self, action: &str) -> String {
        format!("{action} {CRD}/{}", self.kind.name())
    }

    fn live(&self) -> Value {
        self.world.api.get(CRD, "", &self.kind.name()).unwrap()
    }

    fn fields(&self) -> Vec<String> {
        let pointer = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties";
        self.live().pointer(pointer).unwrap().as_object().unwrap().keys().cloned().collect()
    }
}

#[test]
fn releases_share_a_crd_at_its_newest_version_and_it_outlives_them() {
    let operator = Operator::new();
    let world = &operator.world;
    let ship = |name, fields: &[&str]| operator.ship(&world.repo, name, json!({}), fields);
    ["blog", "shop", "wiki"].into_iter().for_each(|name| ship(name, &["a"]));
    deploys(
        world,
        &[&operator.step("create"), "create Widget/blog", "create Widget/shop", "create Widget/wiki"],
    );
    let uid = operator.live()["metadata"]["uid"].take();

    ["blog", "shop"].into_iter().for_each(|name| ship(name, &["a", "b"]));
    deploys(world, &[&operator.step("update"), "update Widget/blog", "update Widget/shop"]);

    ship("shop", &["a", "b", "c"]);
    deploys(world, &[&operator.step("move"), "update Widget/shop"]);
    world.assert_converged();

    world.repo.remove("shop");
    deploys(world, &[&operator.step("keep"), "delete Widget/shop"]);
    assert_eq!(operator.fields(), ["a", "b", "c"]);

    ["blog", "wiki"].into_iter().for_each(|name| ship(name, &["a", "b", "c"]));
    deploys(world, &[&operator.step("adopt"), "update Widget/blog", "update Widget/wiki"]);

    world.repo.remove("blog");
    deploys(world, &[&operator.step("move"), "delete Widget/blog"]);

    declare(world, "crds", json!({}), &[operator.crd(&["c", "d"])]);
    deploys(world, &[&operator.step("move")]);
    assert_eq!(operator.live()["metadata"]["uid"], uid);
}

#[test]
fn a_dependency_creates_a_shared_crd_and_another_repository_leaves_it_alone() {
    let operator = Operator::new();
    let (world, other) = (&operator.world, operator.world.another_repo("other"));
    operator.ship(&world.repo, "blog", json!({"dependsOn": ["shop"]}), &["a"]);
    operator.ship(&world.repo, "shop", json!({}), &["a"]);
    deploys(world, &[&operator.step("create"), "create Widget/blog", "create Widget/shop"]);

    operator.ship(&other, "wiki", json!({}), &["b", "a"]);
    other.push("First");
    let sync = world.run(&["sync", &other.url(), "-n", &world.namespace, "-o", "json"]);
    sync.exits(0).has_steps(&["create Widget/wiki"]).mentions(&["stays as release deploy/shop has it"]);

    let daemon = world.daemon();
    world.delete(&operator.kind.path(), "blog");
    daemon.eventually("the repair", || world.exists(&operator.kind.path(), "blog") && world.is_ready("blog"));
    assert_eq!(operator.fields(), ["a"]);
}

#[test]
fn crds_are_only_created_or_are_skipped_if_the_release_says_so() {
    let operator = Operator::new();
    let world = &operator.world;
    let ship =
        |crds, fields: &[&str]| operator.ship(&world.repo, "shop", json!({"helm": {"crds": crds}}), fields);
    ship("create", &["a"]);
    deploys(world, &[&operator.step("create"), "create Widget/shop"]);

    ship("create", &["b", "a"]);
    deploys(world, &[]);
    assert_eq!(operator.fields(), ["a"]);

    ship("apply", &["b", "a"]);
    let prunable = operator.crd(&["b", "a"]).annotated("moorline.dev/prune", "always");
    world.repo.put("shop/chart/crds/widget.yaml", &[prunable]);
    deploys(world, &[&operator.step("update")]);

    ship("skip", &["b", "a"]);
    deploys(world, &[&operator.step("keep")]);
    assert_eq!(operator.fields(), ["a", "b"]);
}
