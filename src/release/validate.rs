//! The rules of a Release that its types do not express.

use globset::{GlobBuilder, GlobSet};
use serde_json::Value;

use super::{
    Clusters, DataKind, DataRef, Helm, Source, Spec, TargetPath, document::FieldError,
    spec::LONGEST_HELM_NAME, variables::is_variable_name,
};
use crate::manifest::yaml;

const LONGEST_OBJECT_NAME: usize = 253;

fn require(holds: bool, field: &str, cause: &str) -> Result<(), FieldError> {
    if holds {
        Ok(())
    } else {
        Err(FieldError { pointer: format!("/spec/{field}"), cause: cause.to_owned() })
    }
}

pub fn spec(spec: &Spec) -> Result<(), FieldError> {
    let path = spec.path.as_deref().unwrap_or_default();
    require(!path.starts_with('/'), "path", "must be relative to this file, or to the root of `source`")?;
    if let Err(error) = exclusions(&spec.exclude) {
        require(false, "exclude", &error.to_string())?;
    }
    spec.source.as_deref().map_or(Ok(()), source)?;
    spec.helm.as_deref().map_or(Ok(()), helm)?;
    variables(spec)?;
    for (index, component) in spec.components.iter().enumerate() {
        let is_valid = !component.is_empty() && !component.starts_with('/') && !has_credentials(component);
        let cause = "must be a folder relative to this file, or a URL without credentials";
        require(is_valid, &format!("components/{index}"), cause)?;
    }
    for (index, image) in spec.images.iter().enumerate() {
        let changes = [&image.new_name, &image.new_tag, &image.tag_suffix, &image.digest];
        let is_valid = !image.name.is_empty() && changes.iter().any(|change| change.is_some());
        require(is_valid, &format!("images/{index}"), "must have a name, and a newName, newTag or digest")?;
    }
    require(
        spec.cluster.is_none() || spec.clusters.is_none(),
        "clusters",
        "cannot stand beside `cluster`; keep one",
    )?;
    spec.clusters.as_ref().map_or(Ok(()), clusters)?;
    for (index, entry) in spec.patches.iter().enumerate() {
        patch(entry, &format!("patches/{index}"))?;
    }
    for (index, api) in spec.requires.apis.iter().enumerate() {
        let is_valid = api.split('/').count() <= 3 && api.split('/').all(|part| !part.is_empty());
        require(is_valid, &format!("requires/apis/{index}"), "must be GROUP/VERSION or GROUP/VERSION/KIND")?;
    }
    require(
        !spec.health.timeout.is_zero(),
        "health/timeout",
        "must not be zero; `wait: false` skips waiting",
    )?;
    for (rule, ignore) in spec.drift.ignore.iter().enumerate() {
        for (index, path) in ignore.paths.iter().enumerate() {
            let cause = "must be a JSON Pointer such as /spec/replicas, with ~1 for a / within a key";
            require(is_pointer(path), &format!("drift/ignore/{rule}/paths/{index}"), cause)?;
        }
    }
    let account = spec.service_account.as_deref().is_none_or(|name| is_dns_name(name, LONGEST_OBJECT_NAME));
    require(account, "serviceAccount", "must be the bare name of an account in the release's namespace")
}

fn source(source: &Source) -> Result<(), FieldError> {
    let urls = [
        ("source/git/url", source.git.as_ref().map(|git| &git.url)),
        ("source/chart/repo", source.chart.as_ref().map(|chart| &chart.repo)),
        ("source/oci/url", source.oci.as_ref().map(|oci| &oci.url)),
        ("source/archive/url", source.archive.as_ref().map(|archive| &archive.url)),
    ];
    let given: Vec<_> = urls.into_iter().filter_map(|(field, url)| Some((field, url?))).collect();
    require(given.len() == 1, "source", "must have exactly one of git, chart, oci and archive")?;
    for (field, url) in given {
        require(!url.is_empty(), field, "must not be empty")?;
        require(
            !has_credentials(url),
            field,
            "must not hold credentials; put them under `credentials` in the config",
        )?;
    }
    if let Some(chart) = &source.chart {
        let known = ["https://", "http://", "oci://"].iter().any(|scheme| chart.repo.starts_with(scheme));
        require(known, "source/chart/repo", "must start with https:// or oci://")?;
    }
    if let Some(sum) = source.archive.as_ref().and_then(|archive| archive.sha256.as_ref()) {
        let is_valid = sum.len() == 64 && sum.bytes().all(|byte| byte.is_ascii_hexdigit());
        require(
            is_valid,
            "source/archive/sha256",
            "must be 64 hexadecimal digits, as sha256sum prints them",
        )?;
    }
    require(!source.interval().is_zero(), "source/interval", "must not be zero")
}

fn helm(helm: &Helm) -> Result<(), FieldError> {
    let name = helm.release_name.as_deref().is_none_or(is_helm_name);
    require(name, "helm/releaseName", "must be at most 53 lower-case letters, digits, dashes and dots")?;
    for (index, from) in helm.values_from.iter().enumerate() {
        let field = format!("helm/valuesFrom/{index}");
        data_ref([&from.config_map, &from.secret], from.object(), &field)?;
        require(
            from.target_path.as_deref().is_none_or(|path| TargetPath::parse(path).is_some()),
            &format!("{field}/targetPath"),
            r"must be a path such as auth.password or hosts[0].name, with \. for a dot within a key",
        )?;
    }
    Ok(())
}

fn variables(spec: &Spec) -> Result<(), FieldError> {
    for (name, value) in spec.vars.iter().flatten() {
        let field = format!("vars{}", yaml::pointer_part(name));
        let cause = "a variable's name must be letters, digits and _, and not start with a digit";
        require(is_variable_name(name), &field, cause)?;
        require(!value.is_array() && !value.is_object(), &field, "must be text, a number, true or false")?;
    }
    for (index, from) in spec.vars_from.iter().enumerate() {
        data_ref([&from.config_map, &from.secret], from.object(), &format!("varsFrom/{index}"))?;
    }
    Ok(())
}

fn clusters(clusters: &Clusters) -> Result<(), FieldError> {
    let Clusters::Stages(stages) = clusters else { return Ok(()) };
    require(
        !stages.is_empty(),
        "clusters",
        "must have a stage, or be a label selector such as \"env=prod\"",
    )?;
    for (index, stage) in stages.iter().enumerate() {
        let is_new = stages[..index].iter().all(|earlier| earlier.name != stage.name);
        let cause = format!("there are two stages named {}; rename one", stage.name);
        require(is_new, &format!("clusters/{index}/name"), &cause)?;
    }
    Ok(())
}

fn data_ref(names: [&Option<String>; 2], object: DataRef, field: &str) -> Result<(), FieldError> {
    require(names[0].is_some() != names[1].is_some(), field, "must have either configMap or secret")?;
    let key = if object.kind == DataKind::Secret { "secret" } else { "configMap" };
    let cause = format!("must be the bare name of a {} in the release's namespace", object.kind);
    require(is_dns_name(object.name, LONGEST_OBJECT_NAME), &format!("{field}/{key}"), &cause)
}

fn patch(patch: &Value, field: &str) -> Result<(), FieldError> {
    const FIELDS: [&str; 4] = ["patch", "path", "target", "options"];
    const TARGET: [&str; 7] =
        ["group", "version", "kind", "name", "namespace", "labelSelector", "annotationSelector"];
    for (part, value, known) in [("", patch, &FIELDS[..]), ("/target", &patch["target"], &TARGET[..])] {
        for key in value.as_object().into_iter().flat_map(|fields| fields.keys()) {
            let cause = super::document::unknown("field", key, known);
            require(known.contains(&key.as_str()), &format!("{field}{part}/{key}"), &cause)?;
        }
    }
    let cause = "must have either `patch`, as text (write `patch: |`), or `path`";
    require(patch["patch"].is_string() != patch["path"].is_string(), field, cause)
}

/// Over SSH a user name is no secret; anywhere else it may be a token.
pub fn has_credentials(url: &str) -> bool {
    let Some((scheme, rest)) = url.split_once("://") else { return false };
    let authority = rest.split(['/', '?', '#']).next().unwrap_or_default();
    authority.rsplit_once('@').is_some_and(|(user, _)| user.contains(':') || !scheme.contains("ssh"))
}

/// As in `.gitignore`: a glob with no `/` before its end matches a name at any depth.
pub fn exclusions(globs: &[String]) -> Result<GlobSet, globset::Error> {
    let mut set = GlobSet::builder();
    for glob in globs {
        let glob = glob.trim_end_matches('/');
        let anchored = match glob.contains('/') {
            true => glob.trim_start_matches("./").trim_start_matches('/').to_owned(),
            false => format!("**/{glob}"),
        };
        set.add(GlobBuilder::new(&anchored).literal_separator(true).build()?);
    }
    set.build()
}

pub fn is_helm_name(text: &str) -> bool {
    is_dns_name(text, LONGEST_HELM_NAME)
}

fn is_pointer(text: &str) -> bool {
    text.starts_with('/') && text.split('~').skip(1).all(|rest| rest.starts_with(['0', '1']))
}

fn is_dns_name(text: &str, longest: usize) -> bool {
    let is_label = |label: &str| {
        !label.is_empty()
            && label.trim_matches('-') == label
            && label.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
    };
    text.len() <= longest && text.split('.').all(is_label)
}
