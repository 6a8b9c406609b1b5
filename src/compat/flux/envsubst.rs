//! `${NAME}` and its forms, as Flux reads them. They look like the shell's, and differ from them.

use regex::Regex;

/// Defaults and replacements may hold variables themselves.
const MOST_NESTED: usize = 16;
const LONGEST_RESULT: usize = 4 << 20;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("a `${{` is no variable as Flux reads them; write `$${{` to keep it as text")]
    Syntax,
    #[error("variables nest deeper than {MOST_NESTED} levels, or give more than {LONGEST_RESULT} bytes")]
    TooLarge,
}

/// Where the values come from.
pub trait Variables {
    fn get(&self, name: &str) -> Option<&str>;

    /// What takes the place of `written`, which names an undefined variable and has no default.
    fn undefined(&mut self, name: &str, written: &str) -> String;

    fn note_use(&mut self, name: &str, result: &str);
}

pub fn substitute(text: &str, variables: &mut dyn Variables) -> Result<String, Error> {
    Reader { rest: text, variables, depth: 0 }.text_until(&[], Escapes::Dollar)
}

#[derive(Clone, Copy, PartialEq)]
enum Escapes {
    None,
    Dollar,
    /// Also `\/` and `\\`.
    All,
}

struct Reader<'a> {
    rest: &'a str,
    variables: &'a mut dyn Variables,
    depth: usize,
}

impl<'a> Reader<'a> {
    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    fn eat_one_of(&mut self, operators: &'static str) -> Option<&'static str> {
        operators.split(' ').find(|operator| self.eat(operator))
    }

    fn text_until(&mut self, stops: &[char], escapes: Escapes) -> Result<String, Error> {
        let mut result = String::new();
        while let Some(next) = self.rest.chars().next().filter(|next| !stops.contains(next)) {
            if escapes != Escapes::None && self.eat("$$") {
                result.push('$');
            } else if let Some(escaped) =
                (escapes == Escapes::All).then(|| self.eat_one_of(r"\/ \\")).flatten()
            {
                result.push_str(&escaped[1..]);
            } else if self.rest.starts_with("${") {
                result.push_str(&self.variable()?);
            } else {
                result.push(next);
                self.rest = &self.rest[next.len_utf8()..];
            }
            if result.len() > LONGEST_RESULT {
                return Err(Error::TooLarge);
            }
        }
        Ok(result)
    }

    fn variable(&mut self) -> Result<String, Error> {
        let start = self.rest;
        self.depth += 1;
        if self.depth > MOST_NESTED {
            return Err(Error::TooLarge);
        }
        self.eat("${");
        let is_length = self.eat("#");
        let end = self.rest.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(self.rest.len());
        let name;
        (name, self.rest) = self.rest.split_at(end);
        let value = self.variables.get(name).map(str::to_owned);
        let text = value.as_deref().unwrap_or_default();
        let has_default = !is_length && self.eat_one_of(":= :- :+ :? =").is_some();
        let result = match () {
            () if is_length => text.len().to_string(),
            () if has_default => {
                let default = self.text_until(&['}'], Escapes::None)?;
                if text.is_empty() { default } else { text.to_owned() }
            }
            () => self.transform(text)?,
        };
        if name.is_empty() || !self.eat("}") {
            return Err(Error::Syntax);
        }
        self.depth -= 1;
        if value.is_none() && !has_default {
            return Ok(self.variables.undefined(name, &start[..start.len() - self.rest.len()]));
        }
        self.variables.note_use(name, &result);
        Ok(result)
    }

    fn transform(&mut self, text: &str) -> Result<String, Error> {
        let (first, others) = text.split_at(text.chars().next().map_or(0, char::len_utf8));
        Ok(match self.eat_one_of("^^ ^ ,, , ## # %% % // /# /% / :") {
            None => text.to_owned(),
            Some("^^") => text.to_uppercase(),
            Some("^") => first.to_uppercase() + others,
            Some(",,") => text.to_lowercase(),
            Some(",") => first.to_lowercase() + others,
            Some(":") => {
                let position = self.text_until(&[':', '}'], Escapes::None)?;
                let length = if self.eat(":") { Some(self.text_until(&['}'], Escapes::None)?) } else { None };
                substring(text, &position, length.as_deref())
            }
            Some(operator) if operator.starts_with('/') => self.replace(text, operator)?,
            Some(operator) => trim(text, operator, &self.text_until(&['}'], Escapes::None)?),
        })
    }

    fn replace(&mut self, text: &str, operator: &str) -> Result<String, Error> {
        let old = self.text_until(&['/'], Escapes::All)?;
        if old.is_empty() || !self.eat("/") {
            return Err(Error::Syntax);
        }
        let new = self.text_until(&['}'], Escapes::All)?;
        if text.matches(&old).count().saturating_mul(new.len()) > LONGEST_RESULT {
            return Err(Error::TooLarge);
        }
        Ok(match operator {
            "//" => text.replace(&old, &new),
            "/#" => text.strip_prefix(&old).map_or(text.to_owned(), |rest| format!("{new}{rest}")),
            "/%" => text.strip_suffix(&old).map_or(text.to_owned(), |rest| format!("{rest}{new}")),
            _ => text.replacen(&old, &new, 1),
        })
    }
}

/// Counts bytes, from the end if the position is negative. What is no number leaves the text whole.
fn substring(text: &str, position: &str, length: Option<&str>) -> String {
    let (Ok(position), Ok(length)) = (position.parse::<isize>(), length.map(str::parse::<usize>).transpose())
    else {
        return text.to_owned();
    };
    let start = usize::try_from(position).unwrap_or(text.len().saturating_sub(position.unsigned_abs()));
    let bytes = text.bytes().skip(start).take(length.unwrap_or(usize::MAX));
    String::from_utf8_lossy(&bytes.collect::<Vec<_>>()).into_owned()
}

/// `#` takes the shortest match of a glob off the start, and `%` off the end. Doubled, they take the longest.
fn trim(text: &str, operator: &str, glob: &str) -> String {
    let (is_start, is_longest) = (operator.starts_with('#'), operator.len() == 2);
    let any = if is_longest { ".*" } else { ".*?" };
    let glob = as_regex(glob, any);
    let pattern = match (is_start, is_longest) {
        (true, _) => format!("^{glob}(.*)$"),
        (false, true) => format!("^(.*?){glob}$"),
        (false, false) => format!("^(.*){glob}$"),
    };
    let rest = Regex::new(&pattern).ok().and_then(|pattern| Some(pattern.captures(text)?.get(1)?.as_str()));
    rest.unwrap_or(text).to_owned()
}

/// `any` stands for a `*`.
fn as_regex(glob: &str, any: &str) -> String {
    let (mut pattern, mut is_in_class, mut characters) = (String::new(), false, glob.chars());
    while let Some(next) = characters.next() {
        match (next, is_in_class) {
            ('*', false) => pattern.push_str(any),
            ('?', false) => pattern.push('.'),
            ('[', false) | (']', true) => {
                is_in_class = !is_in_class;
                pattern.push(next);
            }
            ('^' | '-', true) => pattern.push(next),
            ('\\', _) => pattern.extend(characters.next().map(|it| regex::escape(&it.to_string()))),
            _ => pattern.push_str(&regex::escape(&next.to_string())),
        }
    }
    pattern
}
