//! `render` on plain manifests, with no cluster.

use tempfile::TempDir;

use crate::support::*;

fn checkout() -> (TempDir, Repo) {
    let folder = scratch("render");
    let repo = Repo::create(folder.path(), "deploy");
    (folder, repo)
}

fn render(repo: &Repo) -> Output {
    offline(&repo.work).args(&["render", "."]).run()
}

#[track_caller]
fn rendered_names(repo: &Repo) -> Vec<String> {
    let mut names: Vec<_> =
        render(repo).exits(0).documents().iter().map(|it| name_of(it).to_owned()).collect();
    names.sort();
    names
}

#[test]
fn yaml_and_json_are_read_at_any_depth_but_hidden_and_other_files_are_not() {
    let (_folder, repo) = checkout();
    repo.put("a.yaml", &[config_map("a", "1")])
        .put("deep/er/b.yml", &[config_map("b", "1")])
        .write("c.json", config_map("c", "1").to_string())
        .put(".hidden.yaml", &[config_map("hidden", "1")])
        .write(".github/workflows/ci.yaml", "on: push")
        .write("notes.txt", "Not a manifest");
    assert_eq!(rendered_names(&repo), ["a", "b", "c"]);
}

#[test]
fn lists_are_flattened_and_an_identical_repeat_counts_once() {
    let (_folder, repo) = checkout();
    let list = json!({"apiVersion": "v1", "kind": "ConfigMapList", "items": [config_map("a", "1"), config_map("b", "1")]});
    repo.put("list.yaml", &[list]).put("again.yaml", &[config_map("a", "1")]);
    assert_eq!(rendered_names(&repo), ["a", "b"]);
}

#[test]
fn a_release_leaves_out_what_it_excludes_and_folders_with_their_own_release() {
    let (_folder, repo) = checkout();
    repo.put("moorline.yaml", &[release("outer", json!({"exclude": ["docs/**"]}))])
        .put("a.yaml", &[config_map("a", "1")])
        .write("docs/site.yaml", "title: Not a manifest")
        .put_release("inner", &[config_map("b", "1")]);
    assert_eq!(rendered_names(&repo), ["a", "b"]);
}

#[test]
fn a_symlink_is_followed_inside_the_repository_and_refused_outside_it() {
    let (folder, repo) = checkout();
    repo.put("shared/a.yaml", &[config_map("a", "1")])
        .put("shop/moorline.yaml", &[release("shop", json!({}))]);
    std::os::unix::fs::symlink("../shared/a.yaml", repo.work.join("shop/inside.yaml")).unwrap();
    assert_eq!(rendered_names(&repo), ["a"]);

    let outside = write_file(folder.path().join("private.yaml"), yaml(&[config_map("b", "not-for-render")]));
    std::os::unix::fs::symlink(outside, repo.work.join("shop/outside.yaml")).unwrap();
    render(&repo).exits(2).mentions(&["shop/outside.yaml"]).never_mentions(&["not-for-render"]);
}

#[test]
fn a_document_that_is_no_object_is_an_error() {
    let (_folder, repo) = checkout();
    repo.write("values.yaml", "# Settings\n\nreplicas: 3\n");
    render(&repo).exits(2).points_at("values.yaml", 3);
}

#[test]
fn scalars_mean_what_they_mean_to_kubectl_going_in_and_coming_out() {
    let world = World::new();
    let manifest = "\
apiVersion: v1
kind: Pod
metadata:
  name: awkward
  labels:
    <<: {merged: \"on\"}
spec:
  enableServiceLinks: no
  containers: [{name: main, image: app}]
  volumes: [{name: settings, configMap: {name: settings, defaultMode: 0644}}]
";
    let rendered = render(world.repo.write("pod.yaml", manifest)).exits(0).stdout;

    let file = world.file("rendered.yaml", rendered);
    let kubectl = world.tool(tools::KUBECTL).args(&["create", "--dry-run=client", "-o", "json", "-f", &file]);
    let read = kubectl.run().exits(0).json();
    assert_eq!(read["metadata"]["labels"]["merged"], "on");
    assert_eq!(read["spec"]["enableServiceLinks"], false);
    assert_eq!(read["spec"]["volumes"][0]["configMap"]["defaultMode"], 420);
}

#[test]
fn a_release_of_only_jsonnet_is_an_error_and_loses_no_objects() {
    let world = World::new();
    world.repo.write("main.jsonnet", "{}").push("Add jsonnet");
    world.sync().exits(2).mentions(&["cannot render", "main.jsonnet"]);

    world.repo.put("a.yaml", &[config_map("a", "1")]);
    world.deploy().mentions(&["main.jsonnet", "exclude"]);

    world.repo.remove("a.yaml").push("Drop the manifest");
    world.sync().exits(2).mentions(&["cannot render", "main.jsonnet"]);
    assert!(world.exists("ConfigMap", "a"));
}

#[test]
fn files_that_cannot_be_rendered_are_named_unless_they_are_excluded() {
    let (_folder, repo) = checkout();
    repo.write("README.md", "apiVersion: v1\nkind: Example\n").write(".gitkeep", "").write("pom.xml", "<a/>");
    repo.write("old.yaml.disabled", yaml(&[config_map("a", "1")]));
    render(&repo).exits(0).never_mentions(&["README", "pom.xml", "old.yaml"]);

    for file in
        ["lib/a.cue", "helmfile.yaml.gotmpl", "a.yaml.j2", "a.star", "a.ymal", "a.yam", "web-1.0.0.tgz"]
    {
        repo.write(file, "x").put("moorline.yaml", &[release("shop", json!({}))]);
        render(&repo).exits(2).mentions(&["cannot render", file]);
        repo.put("moorline.yaml", &[release("shop", json!({"exclude": [file]}))]);
        render(&repo).exits(0).never_mentions(&[file]);
        repo.remove(file);
    }
    repo.write("settings", yaml(&[config_map("a", "1")]));
    render(&repo).exits(2).mentions(&["cannot render", "settings"]);
}
