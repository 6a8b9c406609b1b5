//! Recognises a file that SOPS encrypted, in any of its formats.

use super::yaml;

/// How SOPS starts each encrypted value, and the checksum that every file has.
const ENCRYPTED_VALUE: &str = "ENC[AES256_GCM,";

/// Whether `bytes` are a whole SOPS file: YAML, JSON, dotenv, INI, or the JSON that wraps a binary file.
pub fn is_sops_file(bytes: &[u8]) -> bool {
    let Ok(text) = yaml::decode(bytes) else { return false };
    if !text.contains(ENCRYPTED_VALUE) {
        return false;
    }
    text.lines().any(|line| line.starts_with("sops_mac=") || line == "[sops]")
        || yaml::Reader::new(&text).flatten().any(|document| document.value["sops"]["mac"].is_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    const VALUE: &str = "ENC[AES256_GCM,data:YQ==,iv:Yg==,tag:Yw==,type:str]";

    #[test]
    fn each_format_is_recognised_by_its_metadata() {
        for text in [
            format!("a: {VALUE}\nsops:\n    mac: {VALUE}\n"),
            format!(r#"{{"data": "{VALUE}", "sops": {{"mac": "{VALUE}"}}}}"#),
            format!("a={VALUE}\r\nsops_mac={VALUE}\r\n"),
            format!("[db]\na = {VALUE}\n\n[sops]\nmac = {VALUE}\n"),
        ] {
            assert!(is_sops_file(text.as_bytes()), "{text}");
        }
    }

    #[test]
    fn text_that_only_mentions_sops_is_not_a_sops_file() {
        for text in
            ["", "sops:\n  mac: none\n", "[sops]\nversion = 3\n", &format!("Values look like {VALUE}")]
        {
            assert!(!is_sops_file(text.as_bytes()), "{text}");
        }
        assert!(!is_sops_file(b"\xff\x00\x01"));
    }
}
