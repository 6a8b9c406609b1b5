//! The keys in the Secret of a Flux Kustomization's `decryption`.

use pgp::{
    composed::{Deserializable, SignedSecretKey},
    ser::Serialize,
};

use crate::{
    config::{Hidden, KeyService},
    manifest::RepoPath,
    release::{Sops, SopsKeys},
    render::{Error, Job, program::Program, stage::Workspace},
};

const KEYRING_FOLDER: &str = "gnupg";

/// The services whose keys sops may try.
pub fn services(job: Job) -> Vec<KeyService> {
    let Sops::AsFlux(own) = &job.dialect.sops else { return job.key_services.to_vec() };
    let of_repository = job.key_services.iter().copied().filter(|_| own.includes_repositorys);
    of_repository.chain((!own.pgp.is_empty()).then_some(KeyService::Pgp)).collect()
}

pub fn give(sops: &mut Program, own: &SopsKeys, job: Job, workspace: &mut Workspace) -> Result<(), Error> {
    if !own.age.is_empty() {
        let of_repository =
            job.age_key.filter(|_| own.includes_repositorys).map(|key| key.read()).transpose()?;
        let keys: Vec<_> = own.age.iter().map(Hidden::reveal).chain(of_repository.as_deref()).collect();
        sops.command.env("SOPS_AGE_KEY", keys.join("\n"));
    }
    if !own.pgp.is_empty() {
        // sops reads a keyring of the old format by itself, so no gpg and no agent are needed.
        let folder = RepoPath::default().child(KEYRING_FOLDER);
        workspace.write_secret(&folder.child("secring.gpg"), &keyring(&own.pgp))?;
        sops.command.env("GNUPGHOME", workspace.path().join(KEYRING_FOLDER)).env("SOPS_GPG_EXEC", "false");
    }
    Ok(())
}

/// A key that cannot be read fits no file.
fn keyring(armored: &[Hidden]) -> Vec<u8> {
    let keys = armored
        .iter()
        .flat_map(|text| SignedSecretKey::from_string_many(text.reveal()))
        .flat_map(|(keys, _)| keys);
    keys.flatten().flat_map(|key| key.to_bytes()).flatten().collect()
}

pub fn why_none_fits(job: Job) -> Option<String> {
    let Sops::AsFlux(own) = &job.dialect.sops else { return None };
    let instead =
        if own.includes_repositorys { ", nor the repository's sopsAgeKey and sopsKeyServices" } else { "" };
    match &own.secret {
        Some(secret) => Some(format!("no `*.agekey` or `*.asc` in {secret} fits{instead}")),
        None if own.includes_repositorys => None,
        None => Some("a tenant's Kustomization needs spec.decryption.secretRef".to_owned()),
    }
}
