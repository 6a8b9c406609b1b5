//! Checking a server's key against `known_hosts`. libgit2 reads only the user's file, and cannot tell why it refuses.

use std::{fs, path::PathBuf};

use globset::Glob;
use ring::hmac;
use ssh_key::{
    HashAlg, PublicKey,
    known_hosts::{Entry, HostPatterns, Marker},
};

use crate::source::Error;

/// Without a `configured` file, the user's and the system's are read.
pub fn check(configured: Option<PathBuf>, host: &str, port: u16, key: &[u8]) -> Result<(), Error> {
    let (text, file) = match configured {
        Some(file) => {
            let unreadable =
                |error| Error::Credential(format!("cannot read knownHosts {}: {error}", file.display()));
            (encoding_rs::UTF_8.decode(&fs::read(&file).map_err(unreadable)?).0.into_owned(), file)
        }
        None => {
            let file = dirs::home_dir().unwrap_or_default().join(".ssh/known_hosts");
            let texts =
                [&file, &"/etc/ssh/ssh_known_hosts".into()].map(|it| fs::read(it).unwrap_or_default());
            (String::from_utf8_lossy(&texts.join(&b'\n')).into_owned(), file)
        }
    };
    let offered = PublicKey::from_bytes(key)
        .map_err(|error| Error::Answer { url: host.to_owned(), problem: format!("its host key: {error}") })?;
    let name = if port == 22 { host.to_owned() } else { format!("[{host}]:{port}") };
    let (host, key) =
        (host.to_owned(), format!("{} {}", offered.algorithm(), offered.fingerprint(HashAlg::Sha256)));
    match look_up(&text, &name, &offered) {
        Standing::Known => Ok(()),
        Standing::Unknown => Err(Error::UnknownHost { host, port, key, file }),
        Standing::Changed => Err(Error::ChangedHost { host, key, file }),
    }
}

#[derive(Debug, PartialEq)]
enum Standing {
    Known,
    Unknown,
    Changed,
}

fn look_up(known_hosts: &str, name: &str, offered: &PublicKey) -> Standing {
    let mut standing = Standing::Unknown;
    // Like ssh, skip the lines that make no sense.
    let lines = known_hosts.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "));
    let entries = lines.filter(|line| !line.starts_with('#')).filter_map(|line| line.parse::<Entry>().ok());
    for entry in entries.filter(|entry| names(entry.host_patterns(), name)) {
        let is_same = entry.public_key().key_data() == offered.key_data();
        match entry.marker() {
            Some(Marker::Revoked) if is_same => return Standing::Changed,
            None if is_same => standing = Standing::Known,
            None if standing == Standing::Unknown
                && entry.public_key().algorithm() == offered.algorithm() =>
            {
                standing = Standing::Changed;
            }
            _ => {}
        }
    }
    standing
}

fn names(patterns: &HostPatterns, name: &str) -> bool {
    match patterns {
        HostPatterns::HashedName { salt, hash } => {
            hmac::verify(&hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, salt), name.as_bytes(), hash)
                .is_ok()
        }
        HostPatterns::Patterns(patterns) => {
            let matches = |pattern: &str| match pattern.contains(['*', '?']) {
                true => Glob::new(&pattern.to_lowercase().replace('[', "\\[").replace(']', "\\]"))
                    .is_ok_and(|glob| glob.compile_matcher().is_match(name)),
                false => pattern.eq_ignore_ascii_case(name),
            };
            patterns.iter().any(|pattern| matches(pattern))
                && !patterns.iter().filter_map(|pattern| pattern.strip_prefix('!')).any(matches)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEY: &str = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAILM+rvN+ot98qgEN796jTiQfZfG1KaT0PtFDJ/XFSqti";

    #[test]
    fn patterns_exceptions_and_revocations_count() {
        let standing = |text: String, name| look_up(&text, name, &KEY.parse().unwrap());
        assert_eq!(
            standing(format!("junk\nb,*.example.com\t{KEY} note\r\n"), "git.example.com"),
            Standing::Known
        );
        assert_eq!(standing(format!("[*.example.com]:23 {KEY}"), "[a.example.com]:23"), Standing::Known);
        assert_eq!(standing(format!("example.com {KEY}"), "[example.com]:23"), Standing::Unknown);
        assert_eq!(standing(format!("*,!example.com {KEY}"), "example.com"), Standing::Unknown);
        assert_eq!(standing(format!("@cert-authority * {KEY}"), "example.com"), Standing::Unknown);
        assert_eq!(
            standing(format!("example.com {KEY}\n@revoked * {KEY}"), "example.com"),
            Standing::Changed
        );
    }
}
