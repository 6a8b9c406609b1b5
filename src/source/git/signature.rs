//! Checking a commit's SSH or OpenPGP signature against the trusted keys.

use std::{fs, path::PathBuf};

use git2::ErrorCode;
use pgp::{
    composed::{Deserializable, DetachedSignature, SignedPublicKey, SignedPublicSubKey},
    crypto::hash::HashAlgorithm,
    packet::SignatureType,
};
use ssh_key::{PublicKey, SshSig};

use super::{failure, files::CommitFiles};
use crate::{
    config::{MalformedText, decode_text},
    source::Error,
};

const PGP_KEYS: &str = "-----BEGIN PGP PUBLIC KEY BLOCK-----";

enum Key {
    Ssh(PublicKey),
    Pgp(Box<SignedPublicKey>),
}

/// The key files are read on each call, so removing a key takes effect at the next poll.
pub fn verify(files: &CommitFiles, key_files: &[PathBuf]) -> Result<(), Error> {
    if key_files.is_empty() {
        return Ok(());
    }
    let mut keys = Vec::new();
    for path in key_files {
        let read = fs::read(path).map_err(|error| error.to_string()).and_then(|bytes| parse_keys(&bytes));
        keys.extend(read.map_err(|cause| Error::TrustedKeys { path: path.clone(), cause })?);
    }
    let commit = format!("{:.12}", files.commit.to_string());
    let (signature, content) = match files.repository.lock().extract_signature(&files.commit, None) {
        Ok(parts) => parts,
        Err(error) if error.code() == ErrorCode::NotFound => return Err(Error::Unsigned(commit)),
        Err(error) => return Err(failure(&commit, error)),
    };
    let has_signed = |key: &Key| match key {
        Key::Ssh(key) => {
            SshSig::from_pem(&*signature).is_ok_and(|it| key.verify("git", &content, &it).is_ok())
        }
        Key::Pgp(key) => DetachedSignature::from_armor_single(&*signature)
            .is_ok_and(|(signature, _)| is_pgp_signature_by(key, &signature, &content)),
    };
    if keys.iter().any(has_signed) { Ok(()) } else { Err(Error::Untrusted(commit)) }
}

fn is_pgp_signature_by(key: &SignedPublicKey, signature: &DetachedSignature, content: &[u8]) -> bool {
    // Other types of signature do not cover the content.
    let is_on_content =
        matches!(signature.signature.typ(), Some(SignatureType::Binary | SignatureType::Text));
    let is_weak = matches!(
        signature.signature.hash_alg(),
        None | Some(HashAlgorithm::Md5 | HashAlgorithm::Sha1 | HashAlgorithm::Ripemd160)
    );
    let may_sign = |subkey: &&SignedPublicSubKey| {
        subkey.verify_bindings(&key.primary_key).is_ok()
            && subkey.signatures.iter().any(|binding| binding.key_flags().sign())
            && subkey.signatures.iter().all(|binding| binding.typ() != Some(SignatureType::SubkeyRevocation))
    };
    is_on_content
        && !is_weak
        && key.details.revocation_signatures.is_empty()
        && (signature.verify(&key.primary_key, content).is_ok()
            || key
                .public_subkeys
                .iter()
                .filter(may_sign)
                .any(|it| signature.verify(&it.key, content).is_ok()))
}

/// Errors never quote the file, because someone may have given a private key by mistake.
fn parse_keys(bytes: &[u8]) -> Result<Vec<Key>, String> {
    // A comment may be in any encoding. The keys themselves are base64, which a replaced byte makes invalid.
    let text = decode_text(bytes).unwrap_or_else(MalformedText::into_lossy);
    let mut keys = Vec::new();
    if text.contains(PGP_KEYS) {
        for (at, _) in text.match_indices(PGP_KEYS) {
            let damaged = |_| "an OpenPGP key in it is damaged: export it again".to_owned();
            for key in SignedPublicKey::from_string_many(&text[at..]).map_err(damaged)?.0 {
                keys.push(Key::Pgp(Box::new(key.map_err(damaged)?)));
            }
        }
    } else {
        let lines = text.lines().map(str::trim).zip(1..);
        for (line, number) in lines.filter(|(line, _)| !line.is_empty() && !line.starts_with('#')) {
            // A line of git's allowed signers has an address before the key.
            let key = PublicKey::from_openssh(line).ok().or_else(|| line.split_once(' ')?.1.parse().ok());
            keys.push(Key::Ssh(key.ok_or_else(|| {
                format!("line {number} is no public key: give SSH public keys, or what `gpg --export --armor` prints")
            })?));
        }
    }
    if keys.is_empty() { Err("it holds no key".to_owned()) } else { Ok(keys) }
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEY: &[u8] = b"ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAILM+rvN+ot98qgEN796jTiQfZfG1KaT0PtFDJ/XFSqti";

    #[test]
    fn a_comment_may_be_latin1_but_a_key_may_not() {
        let commented = [b"# J\xfcrgen\n", KEY, b" j\xfcrgen@example.com\n"].concat();
        assert_eq!(parse_keys(&commented).map(|keys| keys.len()), Ok(1));
        assert!(parse_keys(&[KEY, b"\xfc"].concat()).is_err());
    }
}
