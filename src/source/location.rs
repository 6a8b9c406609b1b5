//! What a SOURCE is, a git repository or a folder, and the name that follows from it.

use std::path::{Path, PathBuf};

use super::{Error, address::Address, git};
use crate::{
    config::{self, is_local_path},
    manifest::{Digest, RepoPath},
    release::Identity,
};

/// The repository's name, origin and path. Needs no network.
pub fn identify(repository: &config::Repository) -> Result<Identity, Error> {
    let (address, path, is_folder) = match Location::of(repository)? {
        Location::Git { address, path } => (address, path, false),
        Location::Folder { root, path } => (Address::Local(root), path, true),
    };
    let (mut origin, mut local) = (address.origin(), None);
    if let Address::Local(root) = &address {
        if let Some(found) = git::discover(root)? {
            origin = git::origin(&found)?.map_or(origin, |remote| remote.origin());
            local = Some(found.commondir().to_owned());
        }
        if is_folder {
            local = Path::new(&repository.url).canonicalize().ok();
        }
    }
    let name = match &repository.name {
        Some(name) => name.clone(),
        None => default_name(&origin, &path).parse().map_err(|_| Error::PathOutside(path.to_string()))?,
    };
    Ok(Identity { name, origin, path: path.as_str().to_owned(), is_folder, local })
}

/// A DNS label made from the origin and path. If they are too long or not ASCII, a digest keeps it unique.
fn default_name(origin: &str, path: &RepoPath) -> String {
    let text = format!("{}/{}", origin.rsplit('/').next().unwrap_or(origin), path.as_str());
    let words = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let name = words.collect::<Vec<_>>().join("-").to_ascii_lowercase();
    if (1..=63).contains(&name.len()) && text.is_ascii() {
        return name;
    }
    format!("{:.54}-{:.8}", name, Digest::of(&text)).trim_start_matches('-').to_owned()
}

pub enum Location {
    Git {
        address: Address,
        path: RepoPath,
    },
    /// `root` is that of the folder's checkout if it has one, so that `../base` can be reached.
    Folder {
        root: PathBuf,
        path: RepoPath,
    },
}

impl Location {
    pub fn of(repository: &config::Repository) -> Result<Self, Error> {
        let within = |place: &str| {
            let path = repository.path.as_deref().unwrap_or("");
            let joined = RepoPath::default().join(place).and_then(|place| place.join(path));
            joined.ok_or_else(|| Error::PathOutside(path.to_owned()))
        };
        let given = match Address::parse(&repository.url)? {
            Address::Local(given) => given,
            address => return Ok(Self::Git { address, path: within("")? }),
        };
        let unreadable = |cause: String| Error::Unreadable { path: given.clone(), cause };
        let is_file = !given.metadata().map_err(|error| unreadable(error.to_string()))?.is_dir();
        let folder = given.parent().filter(|_| is_file).unwrap_or(&given);
        let wants_git = repository.reference.is_some() || !is_local_path(&repository.url);
        let root = match git::discover(folder)? {
            Some(found) if found.path() == given => {
                return Ok(Self::Git { address: Address::Local(given), path: within("")? });
            }
            Some(found) => found.workdir().and_then(|root| root.canonicalize().ok()),
            None => None,
        };
        let root = match root.filter(|root| given.starts_with(root)) {
            Some(root) => root,
            None if wants_git => return Err(Error::NotARepository(given)),
            None => folder.to_owned(),
        };
        let place = given.strip_prefix(&root).ok().and_then(Path::to_str);
        let path = within(place.ok_or_else(|| unreadable("its name is not Unicode".to_owned()))?)?;
        Ok(if wants_git {
            Self::Git { address: Address::Local(root), path }
        } else {
            Self::Folder { root, path }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn identity(url: impl AsRef<Path>, path: Option<&str>) -> Identity {
        let url = url.as_ref().to_str().unwrap().to_owned();
        identify(&config::Repository { url, path: path.map(str::to_owned), ..Default::default() }).unwrap()
    }

    #[test]
    fn a_checkout_and_its_remote_agree() {
        let folder = tempfile::tempdir().unwrap();
        git2::Repository::init(&folder).unwrap().remote("origin", "git@example.com:team/My_App.git").unwrap();
        std::fs::create_dir_all(folder.path().join("clusters/prod")).unwrap();
        let remote = identity("https://example.com/team/My_App", Some("./clusters/prod/"));
        assert_eq!(&*remote.name, "my-app-clusters-prod");
        for local in [
            identity(folder.path().join("clusters/prod"), None),
            identity(folder.path().join("clusters"), Some("prod")),
        ] {
            assert!(local.is_folder);
            assert_eq!(Identity { is_folder: false, local: None, ..local }, remote);
        }
    }

    #[test]
    fn awkward_paths_still_give_distinct_names() {
        let name = |path: &str| identity("https://example.com/_.git", Some(path)).name;
        let long = "a".repeat(70);
        assert_ne!(name(&format!("{long}/one")), name(&format!("{long}/two")));
        assert_ne!(name("本番"), name("検証"));
    }
}
