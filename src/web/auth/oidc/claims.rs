//! From an ID token's claims to the user that the cluster is asked about.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use serde_json::Value;

use crate::{cluster::User, config::Oidc};

/// Kubernetes keeps such names for itself. The group `system:masters` may do anything.
const RESERVED: &str = "system:";

/// The claims of a token whose signature has been checked. The library's types lack those that the config names.
pub fn of_verified(id_token: &str) -> Value {
    let payload = id_token.split('.').nth(1).and_then(|part| BASE64_URL_SAFE_NO_PAD.decode(part).ok());
    payload.and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default()
}

pub fn user(oidc: &Oidc, claims: &Value) -> Result<User, String> {
    let is_verified = claims.get("email_verified").map(|value| *value == true || *value == "true");
    let claim = match oidc.username_claim.as_deref() {
        Some("email") if is_verified == Some(false) => {
            return Err("the identity provider has not verified your email address".to_owned());
        }
        Some(claim) => claim,
        // With some providers, anyone can put any address into their profile.
        None if is_verified == Some(true) && claims["email"].is_string() => "email",
        None => "sub",
    };
    let name = claims[claim].as_str().filter(|name| !name.is_empty());
    let name = name.ok_or_else(|| format!("the ID token has no claim `{claim}` to take your name from"))?;
    let prefixed = |name: &str| Some(format!("{}{name}", oidc.prefix)).filter(|it| !it.starts_with(RESERVED));
    let username =
        prefixed(name).ok_or_else(|| format!("names that start with `{RESERVED}` are reserved"))?;
    let groups = match &claims[&oidc.groups_claim] {
        Value::Array(groups) => &groups[..],
        one => std::slice::from_ref(one),
    };
    let groups = groups.iter().filter_map(Value::as_str).filter_map(prefixed).collect();
    Ok(User { username: username.into(), groups, uid: String::new(), extra: Default::default() })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn named(settings: &str, claims: Value) -> Result<String, String> {
        let oidc = format!("{{issuer: i, clientId: c, redirectUrl: 'https://example.com/a', {settings}}}");
        let user = user(&serde_yaml::from_str(&oidc).unwrap(), &claims)?;
        Ok(format!("{} in {}", user.username, user.groups.join(",")))
    }

    #[test]
    fn an_address_is_the_name_only_if_it_is_verified() {
        let claims =
            |verified: Value| json!({"sub": "7", "email": "a@example.com", "email_verified": verified});
        assert_eq!(named("", claims(json!(true))).unwrap(), "oidc:a@example.com in ");
        assert_eq!(named("", claims(json!(false))).unwrap(), "oidc:7 in ");
        assert_eq!(named("", json!({"sub": "7", "email": "a@example.com"})).unwrap(), "oidc:7 in ");
        assert!(named("usernameClaim: email", claims(json!(false))).unwrap_err().contains("not verified"));
        assert!(named("usernameClaim: login", claims(json!(true))).unwrap_err().contains("`login`"));
    }

    #[test]
    fn no_claim_makes_a_user_or_group_of_kubernetes_itself() {
        let claims = json!({"sub": "a", "teams": ["system:masters", "shop", 1]});
        assert_eq!(
            named("groupsClaim: teams", claims.clone()).unwrap(),
            "oidc:a in oidc:system:masters,oidc:shop"
        );
        assert_eq!(named("groupsClaim: teams, prefix: ''", claims).unwrap(), "a in shop");
        assert_eq!(named("", json!({"sub": "a", "groups": "shop"})).unwrap(), "oidc:a in oidc:shop");
        assert!(named("prefix: ''", json!({"sub": "system:admin"})).unwrap_err().contains("reserved"));
    }
}
