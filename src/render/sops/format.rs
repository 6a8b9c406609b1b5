//! The formats of encrypted files, and where each keeps its metadata.

use super::{ENCRYPTED_VALUE, documents};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Yaml,
    Json,
    Dotenv,
    Ini,
    Binary,
}

impl Format {
    /// `None` for a file that is not encrypted.
    pub fn detect(name: &str, text: &str) -> Option<Self> {
        if !text.contains(ENCRYPTED_VALUE) {
            None
        } else if text.lines().any(|line| line.starts_with("sops_mac=")) {
            Some(Self::Dotenv)
        } else if text.lines().any(|line| line == "[sops]") {
            Some(Self::Ini)
        } else {
            let first = documents(text).find(|value| value["sops"]["mac"].is_string())?;
            let wraps_bytes = first["data"].is_string() && first.as_object()?.len() == 2;
            Some(match text.trim_start().starts_with('{') {
                true if wraps_bytes && !name.ends_with(".json") => Self::Binary,
                true => Self::Json,
                false => Self::Yaml,
            })
        }
    }

    /// The format that a name's extension stands for, if any.
    pub fn of_name(name: &str) -> Option<Self> {
        match name.rsplit_once('.')?.1 {
            "yaml" | "yml" => Some(Self::Yaml),
            "json" => Some(Self::Json),
            "env" => Some(Self::Dotenv),
            "ini" => Some(Self::Ini),
            _ => None,
        }
    }

    /// As sops calls it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Yaml => "yaml",
            Self::Json => "json",
            Self::Dotenv => "dotenv",
            Self::Ini => "ini",
            Self::Binary => "binary",
        }
    }

    /// For dotenv and INI.
    pub fn without_metadata(self, text: &str) -> String {
        let content = self.flat_lines(text).filter(|(line, key)| key.is_none() && *line != "[sops]");
        content.flat_map(|(line, _)| [line, "\n"]).collect()
    }

    /// The lines of a dotenv or INI file, each with its key if it is metadata.
    pub(super) fn flat_lines(self, text: &str) -> impl Iterator<Item = (&str, Option<&str>)> {
        let (mut in_metadata, mut long_value_of) = (false, None);
        text.lines().map(move |line| {
            // INI spreads an armoured key over lines, none of which can name a key server without a `_`.
            let own_key = line.split('=').next().unwrap_or_default().trim();
            let key = long_value_of.filter(|_| !line.contains('_')).unwrap_or(own_key);
            if in_metadata && line.matches("\"\"\"").count() == 1 {
                long_value_of = long_value_of.xor(Some(key));
            }
            let key =
                if self == Self::Dotenv { key.strip_prefix("sops_") } else { in_metadata.then_some(key) };
            in_metadata |= line == "[sops]";
            (line, key)
        })
    }
}
