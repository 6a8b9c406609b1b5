//! The steps of `examples/ci` that call moorline, run as their CI system would run them.

use std::path::Path;

use super::*;

/// The one script of a job that runs moorline.
fn script(file: &str, job: &str) -> String {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/ci").join(file);
    let pipeline: Value = serde_yaml::from_str(&std::fs::read_to_string(path).unwrap()).unwrap();
    let github = pipeline["jobs"][job]["steps"].as_array().into_iter().flatten().map(|step| &step["run"]);
    let gitlab = pipeline[job]["script"].as_array().into_iter().flatten();
    let calls_moorline = |script: &&str| script.lines().any(|line| line.starts_with("moorline "));
    let script = github.chain(gitlab).filter_map(Value::as_str).find(calls_moorline).unwrap();
    format!(
        "set -eu; PATH={}:$PATH\n{script}",
        Path::new(env!("CARGO_BIN_EXE_moorline")).parent().unwrap().display()
    )
}

#[test]
fn the_preview_jobs_write_a_comment_and_fail_only_on_an_error() {
    for (file, depth) in [("github-actions.yaml", "--depth=2"), ("gitlab-ci.yaml", "--no-tags")] {
        let (folder, repo) = checkout();
        repo.commit("Older than a shallow clone reaches");
        let base = repo.put("clusters/production/a.yaml", &[config_map("a", "before")]).commit("First");
        repo.put("clusters/production/a.yaml", &[config_map("a", "after")]).push("Change");
        let clone = folder.path().join("clone");
        run(git().args(["clone", "--quiet", depth, &repo.url()]).arg(&clone));
        let job = offline(&clone).env("RUNNER_TEMP", &clone).env("CI_MERGE_REQUEST_DIFF_BASE_SHA", base);
        let job = in_shell(&job, &script(file, "preview"));

        job.run().exits(0);
        assert!(std::fs::read_to_string(clone.join("comment.md")).unwrap().contains("+  key: after"));

        write_file(clone.join("clusters/production/a.yaml"), "kind: [");
        job.run().exits(1).points_at("a.yaml", 1);
    }
}

#[test]
fn the_deployed_jobs_pass_once_the_commit_is_in() {
    let world = world_with_revisions(&["one"]);
    let job = (world.moorline(&[]).env("RUNNER_TEMP", world.path("tmp")))
        .env("KUBECONFIG_DATA", std::fs::read_to_string(&world.kubeconfig).unwrap())
        .env("GITHUB_SHA", world.repo.head())
        .env("CI_COMMIT_SHA", world.repo.head());
    for file in ["github-actions.yaml", "gitlab-ci.yaml"] {
        in_shell(&job, &script(file, "deployed")).run().exits(0).mentions(&["Ready"]);
    }
}
