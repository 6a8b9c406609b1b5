//! Go templates over JSON data, with Sprig's functions, as ApplicationSets and ResourceSets use them.
//!
//! The output depends only on the template and the data: there is no function for the environment, the
//! network, the clock or random values.

mod budget;
mod functions;
mod rewrite;
#[cfg(test)]
mod tests;
mod value;

use std::sync::Arc;

pub use functions::normalize;
use gotmpl::{Template, TemplateError, Value, parse::Parser};

use self::{budget::Budget, rewrite::Rewriter};

const ROOT: &str = "moorline.root";

/// Whose templates these are. The two differ in their delimiters and in a few functions.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flavor {
    /// `{{ .name }}`
    ApplicationSet,
    /// `<< inputs.name >>`, where `inputs` gives the data.
    ResourceSet,
}

impl Flavor {
    fn delimiters(self) -> (&'static str, &'static str) {
        match self {
            Self::ApplicationSet => ("{{", "}}"),
            Self::ResourceSet => ("<<", ">>"),
        }
    }
}

/// Go's option `missingkey`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum MissingKey {
    /// Prints `<no value>`.
    #[default]
    NoValue,
    Error,
}

impl MissingKey {
    /// Reads an option as Go writes it, such as `missingkey=error`.
    pub fn from_option(option: &str) -> Option<Self> {
        match option.strip_prefix("missingkey=")? {
            "default" | "invalid" | "zero" => Some(Self::NoValue),
            "error" => Some(Self::Error),
            _ => None,
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Template(String),
    #[error("the templates handle more than the limit of {} MiB of values and output", budget::LIMIT >> 20)]
    TooMuchWork,
}

impl From<TemplateError> for Error {
    fn from(error: TemplateError) -> Self {
        Self::Template(match error {
            TemplateError::Exec(message) => message,
            TemplateError::UndefinedFunction(name) => format!(
                "there is no template function {name:?}; moorline has none that reads the clock, the \
                 environment or the network, or that makes random values or keys"
            ),
            other => other.to_string(),
        })
    }
}

/// What a template sees as `.`. Convert it once for all the templates that share it.
#[derive(Clone)]
pub struct Data(Value);

impl Data {
    pub fn new(data: &serde_json::Value) -> Self {
        Self(value::from_json(data))
    }
}

/// Renders the templates of one object. They share one limit on the work that they do.
pub struct Templates {
    flavor: Flavor,
    missing_key: MissingKey,
    budget: Arc<Budget>,
}

impl Templates {
    pub fn new(flavor: Flavor, missing_key: MissingKey) -> Self {
        Self { flavor, missing_key, budget: Arc::default() }
    }

    pub fn render(&self, text: &str, data: &Data) -> Result<String, Error> {
        let mut output = budget::Output::new(&self.budget);
        let result = if text.contains(self.flavor.delimiters().0) {
            self.compile(text, data)?.execute_template_fmt(&mut output, ROOT, &data.0)
        } else {
            std::fmt::Write::write_str(&mut output, text).map_err(|_| TemplateError::Write)
        };
        if self.budget.is_spent() {
            return Err(Error::TooMuchWork);
        }
        result?;
        Ok(output.text)
    }

    fn compile(&self, text: &str, data: &Data) -> Result<Template, Error> {
        let (left, right) = self.flavor.delimiters();
        let (root, defines) = Parser::new(text, left, right)?.parse()?;
        let mut template = Template::new("").missing_key(match self.missing_key {
            MissingKey::NoValue => gotmpl::MissingKey::Invalid,
            MissingKey::Error => gotmpl::MissingKey::Error,
        });
        let mut rewriter = Rewriter::default();
        let defines = defines.into_iter().map(|define| (define.name, define.body));
        for (name, mut body) in defines.chain([(ROOT.into(), root)]) {
            rewriter.list(&mut body)?;
            template = template.add_parse_tree(&name, body);
        }
        for name in rewriter.called {
            let Some(function) = functions::named(&name, self.flavor) else { continue };
            template = template.func(&name.clone(), move |arguments| {
                function(functions::Arguments(arguments))
                    .map_err(|message| TemplateError::Exec(format!("{name}: {message}")))
            });
        }
        if self.flavor == Flavor::ResourceSet {
            let inputs = data.0.clone();
            template = template.func("inputs", move |_| Ok(inputs.clone()));
        }
        let budget = self.budget.clone();
        Ok(template.func(rewrite::CHARGE, move |arguments| {
            let value = arguments.first().cloned().unwrap_or(Value::Nil);
            budget.charge_value(&value, 0)?;
            Ok(value)
        }))
    }
}
