//! JSON, YAML, Base64 and checksums.

use base64::{Engine, prelude::BASE64_STANDARD};
use gotmpl::Value;
use ring::digest;

use super::{Arguments, Function, Outcome};
use crate::{
    compat::template::value::{from_json, to_json},
    manifest::{to_yaml, yaml},
};

pub fn named(name: &str) -> Option<Function> {
    Some(match name {
        "toRawJson" => |a| Ok(to_json(a.any(0)?).to_string().into()),
        "toJson" => |a| Ok(escape_html(&to_json(a.any(0)?).to_string())),
        "toPrettyJson" => |a| Ok(escape_html(&format!("{:#}", to_json(a.any(0)?)))),
        "fromJson" => |a| {
            let json = serde_json::from_str(a.text(0)?).map_err(|error| format!("invalid JSON: {error}"))?;
            Ok(from_json(&json))
        },
        "toYaml" => |a| {
            let text = to_yaml(&to_json(a.any(0)?));
            Ok(text.strip_suffix('\n').unwrap_or(&text).into())
        },
        "fromYaml" => |a| from_yaml(a, serde_json::json!({})),
        "fromYamlArray" => |a| from_yaml(a, serde_json::json!([])),
        "b64enc" => |a| Ok(BASE64_STANDARD.encode(a.text(0)?).into()),
        "b64dec" => |a| {
            let bytes = BASE64_STANDARD.decode(a.text(0)?).map_err(|_| "invalid Base64")?;
            Ok(String::from_utf8_lossy(&bytes).into_owned().into())
        },
        "sha1sum" => |a| checksum(&digest::SHA1_FOR_LEGACY_USE_ONLY, a),
        "sha256sum" => |a| checksum(&digest::SHA256, a),
        "sha512sum" => |a| checksum(&digest::SHA512, a),
        "adler32sum" => |a| Ok(adler32(a.text(0)?).to_string().into()),
        "bool" => |a| match &*a.any(0)?.to_string() {
            "1" | "t" | "T" | "true" | "True" | "TRUE" => Ok(Value::Bool(true)),
            "0" | "f" | "F" | "false" | "False" | "FALSE" => Ok(Value::Bool(false)),
            _ => Err("its argument is neither true nor false".to_owned()),
        },
        _ => return None,
    })
}

/// As Go's JSON encoder does by default.
fn escape_html(json: &str) -> Value {
    json.replace('<', r"\u003c").replace('>', r"\u003e").replace('&', r"\u0026").into()
}

fn from_yaml(arguments: Arguments, empty: serde_json::Value) -> Outcome {
    let documents = yaml::read(arguments.text(0)?.as_bytes()).map_err(|error| error.to_string())?;
    match documents.first().map(|document| &document.value).filter(|value| !value.is_null()) {
        None => Ok(from_json(&empty)),
        Some(value) if std::mem::discriminant(value) == std::mem::discriminant(&empty) => {
            Ok(from_json(value))
        }
        Some(_) => Err(format!("the YAML is not a {}", if empty.is_array() { "list" } else { "mapping" })),
    }
}

fn checksum(algorithm: &'static digest::Algorithm, arguments: Arguments) -> Outcome {
    Ok(hex::encode(digest::digest(algorithm, arguments.text(0)?.as_bytes())).into())
}

fn adler32(text: &str) -> u32 {
    const MODULUS: u32 = 65521;
    let (low, high) = text.bytes().fold((1, 0), |(low, high), byte| {
        let low = (low + u32::from(byte)) % MODULUS;
        (low, (high + low) % MODULUS)
    });
    high << 16 | low
}
