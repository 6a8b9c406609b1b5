//! The URLs that a kustomization may name: a folder in a git repository, or one file.

use crate::release::{Archive, Remote, Source, has_credentials};

const FORGES: [&str; 3] = ["github.com", "gitlab.com", "bitbucket.org"];

#[derive(Debug, PartialEq)]
pub struct Address {
    pub source: Source,
    /// Within a git repository.
    pub path: String,
    /// As messages show it.
    pub label: String,
}

/// `None` for a path in the same repository.
pub fn parse(written: &str) -> Option<Result<Address, String>> {
    let text = written.strip_prefix("git::").unwrap_or(written);
    let (address, query) = text.split_once('?').unwrap_or((text, ""));
    let (origin, path) = split_origin(address)?;
    if has_credentials(&origin) {
        return Some(Err(
            "a URL must not hold credentials; put them under `credentials` in the config".into()
        ));
    } else if origin.contains("://")
        && !["https://", "http://", "ssh://"].iter().any(|own| origin.starts_with(own))
    {
        return Some(Err(format!("{address} is outside the repository")));
    }
    let parameter = |wanted: &str| {
        url::form_urlencoded::parse(query.as_bytes()).find(|(key, _)| key == wanted).map(|(_, value)| value)
    };
    let reference = parameter("ref").or_else(|| parameter("version")).filter(|name| !name.is_empty());
    let marked = split_at_marker(path);
    let is_file = [".yaml", ".yml", ".json"].iter().any(|extension| path.ends_with(extension));
    let is_forge = FORGES.iter().any(|host| origin.ends_with(&format!("/{host}/")))
        && !["/releases/", "/raw/"].iter().any(|part| path.contains(part));
    let looks_like_git = marked.is_some() || !is_file && (reference.is_some() || is_forge);
    let is_git =
        !origin.starts_with("http") || !text.contains("://") || looks_like_git && !is_forge_download(path);
    if !is_git {
        let source =
            Source { archive: Some(Archive { url: text.to_owned(), sha256: None }), ..Source::default() };
        return Some(Ok(Address { source, path: String::new(), label: address.to_owned() }));
    }
    // With no marker the repository is the first two parts.
    let unmarked = || path.match_indices('/').nth(1).map_or((path, ""), |(at, _)| path.split_at(at));
    let (repository, inner) = marked.unwrap_or_else(unmarked);
    let url = format!("{origin}{repository}");
    let label = reference.as_ref().map_or_else(|| url.clone(), |name| format!("{url}@{name}"));
    Some(match reference.map(|name| name.parse()).transpose() {
        Ok(reference) => {
            let source = Source { git: Some(Remote { url, reference }), ..Source::default() };
            Ok(Address { source, path: inner.trim_matches('/').to_owned(), label })
        }
        Err(error) => Err(format!("{error}")),
    })
}

/// Kustomize tries every HTTP URL as a file first. These paths are files, whatever their name and query.
fn is_forge_download(path: &str) -> bool {
    // What follows `//` is a folder in a repository.
    let path = format!("/{}/", path.split("//").next().unwrap_or(path));
    let gitlab = ["/-/", "/api/v4/projects/"];
    let others = ["/raw/branch/", "/raw/tag/", "/raw/commit/", "/api/v1/repos/", "/_apis/git/"];
    gitlab.iter().chain(&others).any(|part| path.contains(part))
}

/// Up to and including the `/` or `:` after the host, and the rest.
fn split_origin(address: &str) -> Option<(String, &str)> {
    if let Some((scheme, rest)) = address.split_once("://") {
        let (host, path) = rest.split_once('/').unwrap_or((rest, ""));
        return Some((format!("{}://{host}/", scheme.to_lowercase()), path));
    }
    if let Some(path) = address.strip_prefix("github.com/").or_else(|| address.strip_prefix("github.com:")) {
        return Some(("https://github.com/".into(), path));
    }
    let (login, path) = address.split_once(':')?;
    (login.contains('@') && !login.contains('/')).then(|| (format!("{login}:"), path))
}

/// The repository and the folder within it, if the path marks where the repository ends.
fn split_at_marker(path: &str) -> Option<(&str, &str)> {
    let end = azure_repository_end(path).or_else(|| path.find("//")).or_else(|| dot_git_end(path))?;
    Some(path.split_at(end))
}

/// Azure DevOps has `_git/REPOSITORY` in its paths.
fn azure_repository_end(path: &str) -> Option<usize> {
    let start = path.find("_git/")? + "_git/".len();
    Some(path[start..].find('/').map_or(path.len(), |length| start + length))
}

fn dot_git_end(path: &str) -> Option<usize> {
    Some(format!("{path}/").find(".git/")? + ".git".len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_split_as_kustomize_splits_them() {
        for (written, label, path, is_git) in [
            ("https://example.com/a/b/c//x/y?ref=v1", "https://example.com/a/b/c@v1", "x/y", true),
            ("github.com/org/repo/x/y?version=v1&timeout=9", "https://github.com/org/repo@v1", "x/y", true),
            ("https://github.com/org/repo", "https://github.com/org/repo", "", true),
            ("git@example.com:org/repo.git/x", "git@example.com:org/repo.git", "x", true),
            ("git::ssh://git@example.com/repo.git", "ssh://git@example.com/repo.git", "", true),
            ("https://example.com/org/p/_git/repo/x", "https://example.com/org/p/_git/repo", "x", true),
            (
                "https://github.com/o/r/releases/download/1/all",
                "https://github.com/o/r/releases/download/1/all",
                "",
                false,
            ),
            ("https://example.com/a/b.yaml?ref=v1", "https://example.com/a/b.yaml", "", false),
        ] {
            let address = parse(written).unwrap().unwrap();
            assert_eq!(
                (&*address.label, &*address.path, address.source.git.is_some()),
                (label, path, is_git)
            );
        }
    }

    #[test]
    fn a_forges_raw_file_is_a_download() {
        for written in [
            "https://gitlab.com/group/sub/project/-/raw/main/all.yaml?ref_type=heads&inline=false",
            "https://example.com/group/project/-/raw/v1/install?ref=v1",
            "https://example.com/group/project.git/-/raw/main/all.yaml",
            "https://gitlab.com/group/project/-/jobs/1/artifacts/file/all",
            "https://gitlab.com/api/v4/projects/1/repository/files/all.yaml/raw?ref=main",
            "https://example.com/org/p/_apis/git/repositories/r/items?path=all.yaml&version=main",
        ] {
            assert_eq!(parse(written).unwrap().unwrap().source.archive.unwrap().url, written);
        }
    }

    #[test]
    fn paths_are_not_addresses_and_some_addresses_are_refused() {
        assert_eq!(parse("../base"), None);
        assert!(parse("file:///srv/repo//base").unwrap().is_err());
        assert!(!parse("https://me:hunter2@example.com/a/b").unwrap().unwrap_err().contains("hunter2"));
    }
}
