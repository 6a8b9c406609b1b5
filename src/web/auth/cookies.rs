//! Encrypted cookies that expire. One that is too long for a browser is sent in parts.

use chrono::{DateTime, Utc};
use cookie::{Cookie, CookieJar, Key, SameSite, time::Duration};
use http::{HeaderMap, HeaderValue, header};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::web::error::ApiError;

/// Browsers keep 4,096 bytes of a cookie, its name included.
const PART_BYTES: usize = 3900;

pub const SESSION: SealedCookie = SealedCookie { name: "moorline-session", most_parts: 4 };
/// What the way back from the identity provider is checked against.
pub const SIGN_IN: SealedCookie = SealedCookie { name: "moorline-sign-in", most_parts: 1 };

pub struct SealedCookie {
    name: &'static str,
    most_parts: usize,
}

/// The expiry is inside, since whoever has the cookie can ignore its `Max-Age`.
#[derive(Serialize, Deserialize)]
struct Content<T> {
    expires: DateTime<Utc>,
    value: T,
}

impl SealedCookie {
    /// The `Set-Cookie` headers that store `value`.
    pub fn set(
        &self,
        key: &Key,
        value: impl Serialize,
        expires: DateTime<Utc>,
        is_secure: bool,
    ) -> Result<HeaderMap, ApiError> {
        let plain = serde_json::to_string(&Content { expires, value }).map_err(ApiError::unavailable)?;
        let mut jar = CookieJar::new();
        jar.private_mut(key).add((self.name, plain));
        let sealed = jar.get(self.name).map(Cookie::value).unwrap_or_default();
        if sealed.len() > self.most_parts * PART_BYTES {
            return Err(ApiError::bad_request(
                "the sign-in is too large for a cookie; have the identity provider send fewer groups",
            ));
        }
        Ok(self.headers(sealed, Duration::seconds((expires - Utc::now()).num_seconds()), is_secure))
    }

    pub fn clear(&self, is_secure: bool) -> HeaderMap {
        self.headers("", Duration::ZERO, is_secure)
    }

    /// What the request has of this cookie, still encrypted.
    pub fn sealed(&self, headers: &HeaderMap, is_secure: bool) -> Option<String> {
        let lines =
            headers.get_all(header::COOKIE).iter().filter_map(|line| str::from_utf8(line.as_bytes()).ok());
        let cookies: Vec<_> = lines.flat_map(Cookie::split_parse).flatten().collect();
        let part = |index| {
            let name = self.part_name(index, is_secure);
            cookies.iter().find(|cookie| cookie.name() == name).map(Cookie::value)
        };
        Some((0..self.most_parts).map_while(part).collect::<String>()).filter(|sealed| !sealed.is_empty())
    }

    /// `None` if it has expired, or was not made with this key and under this name.
    pub fn open<T: DeserializeOwned>(&self, key: &Key, sealed: String) -> Option<T> {
        let plain = CookieJar::new().private(key).decrypt(Cookie::new(self.name, sealed))?;
        let Content { expires, value } = serde_json::from_str(plain.value()).ok()?;
        (Utc::now() < expires).then_some(value)
    }

    /// Parts that are not needed are removed, as an earlier value may have left them.
    fn headers(&self, sealed: &str, lifetime: Duration, is_secure: bool) -> HeaderMap {
        let header = |index: usize| {
            let rest = sealed.get(index * PART_BYTES..).unwrap_or_default();
            let part = rest.get(..PART_BYTES).unwrap_or(rest);
            let cookie = Cookie::build((self.part_name(index, is_secure), part))
                .path("/")
                .http_only(true)
                .secure(is_secure)
                .same_site(SameSite::Lax)
                .max_age(if part.is_empty() { Duration::ZERO } else { lifetime });
            Some((header::SET_COOKIE, HeaderValue::try_from(cookie.to_string()).ok()?))
        };
        (0..self.most_parts).filter_map(header).collect()
    }

    /// With `__Host-`, a browser lets no neighbouring domain set the cookie. That takes HTTPS.
    fn part_name(&self, index: usize, is_secure: bool) -> String {
        let prefix = if is_secure { "__Host-" } else { "" };
        let suffix = if index > 0 { format!("-{index}") } else { String::new() };
        format!("{prefix}{}{suffix}", self.name)
    }
}

#[cfg(test)]
mod tests {
    use chrono::TimeDelta;

    use super::*;

    fn sent_back(key: &Key, value: &str, seconds: i64) -> String {
        let set = SESSION.set(key, value, Utc::now() + TimeDelta::seconds(seconds), true).unwrap();
        let pair = |line: &HeaderValue| line.to_str().unwrap().split(';').next().unwrap().to_owned();
        let pairs: Vec<_> = set.values().map(pair).collect();
        assert!(pairs.iter().all(|pair| pair.len() <= 4096));
        let request = HeaderMap::from_iter([(header::COOKIE, pairs.join("; ").parse().unwrap())]);
        SESSION.sealed(&request, true).unwrap()
    }

    #[test]
    fn a_cookie_opens_only_unchanged_unexpired_and_with_its_key_and_name() {
        let key = Key::generate();
        let sealed = sent_back(&key, "alice", 60);
        assert_eq!(SESSION.open::<String>(&key, sealed.clone()).as_deref(), Some("alice"));
        assert_eq!(SESSION.open::<String>(&Key::generate(), sealed.clone()), None);
        assert_eq!(SIGN_IN.open::<String>(&key, sealed.clone()), None);
        assert_eq!(SESSION.open::<String>(&key, format!("AAAA{sealed}")), None);
        assert_eq!(SESSION.open::<String>(&key, sent_back(&key, "alice", -1)), None);
    }

    #[test]
    fn a_long_value_travels_in_parts_and_one_past_the_limit_is_refused() {
        let (key, groups) = (Key::generate(), "group,".repeat(1500));
        assert_eq!(SESSION.open(&key, sent_back(&key, &groups, 60)), Some(groups.clone()));
        assert!(SESSION.set(&key, groups.repeat(2), Utc::now(), true).is_err());
    }
}
