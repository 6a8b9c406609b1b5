//! Argo CD's build environment: the variables in a source's parameters and paths.

use std::collections::BTreeMap;

#[derive(Default)]
pub struct Environment(BTreeMap<String, String>);

impl Environment {
    /// The names are those after `ARGOCD_APP_`.
    pub fn new<'a>(entries: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        Self(
            entries
                .into_iter()
                .map(|(name, value)| (format!("ARGOCD_APP_{name}"), value.to_owned()))
                .collect(),
        )
    }

    /// Fills `$NAME` and `${NAME}`. An unknown name gives nothing, and `$$` gives `$`.
    pub fn expand(&self, text: &str) -> Result<String, String> {
        let (mut expanded, mut rest) = (String::new(), text);
        while let Some((before, after)) = rest.split_once('$') {
            expanded.push_str(before);
            let length = match after.chars().next() {
                Some(c) if c.is_ascii_digit() || "*#$@!?-".contains(c) => 1,
                _ => after.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(after.len()),
            };
            let name;
            (name, rest) = match after.strip_prefix('{') {
                Some(braced) => braced.split_once('}').unwrap_or(("{", braced)),
                None => after.split_at(length),
            };
            expanded.push_str(match name {
                "" | "$" => "$",
                "KUBE_VERSION" | "KUBE_API_VERSIONS" => {
                    return Err(format!("moorline does not fill ${name}"));
                }
                name => self.0.get(name).map_or("", String::as_str),
            });
        }
        Ok(expanded + rest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_expand_as_in_go() {
        let environment = Environment::new([("NAME", "shop")]);
        let expanded = environment.expand("$ARGOCD_APP_NAME-${ARGOCD_APP_NAME}x $HOME$1a $$b 5$ $");
        assert_eq!(expanded.unwrap(), "shop-shopx a $b 5$ $");
    }
}
