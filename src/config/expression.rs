//! CEL expressions over one object, within limits that the `cel` crate does not set itself.

mod cost;

use std::{collections::HashMap, fmt, str::FromStr, sync::Arc};

use cel::{ExecutionError, IdedExpr, parser::Parser};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

const MAX_LENGTH: usize = 4096;
const MAX_NESTING: u16 = 48;
/// The `cel` crate recurses with large frames. This only reserves address space, and little of it is used.
const STACK_BYTES: usize = 64 << 20;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum InvalidExpression {
    #[error("a CEL expression may be at most {MAX_LENGTH} bytes long")]
    TooLong,
    #[error("a CEL expression may nest or chain at most {MAX_NESTING} levels deep")]
    TooDeep,
    #[error("invalid CEL at line {line}, column {column} of the expression: {cause}")]
    Syntax { line: isize, column: isize, cause: String },
    #[error("invalid CEL: there is no variable `{0}`; the object is `self`, as in `self.{0}`")]
    UnknownVariable(String),
    #[error("invalid CEL: the expression cannot be read")]
    Unreadable,
}

/// No variant holds a value of the object, which may be a Secret.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum EvalError {
    #[error("{} is absent", .0.as_ref().map_or("a field or list item".into(), |name| format!("the field `{name}`")))]
    Absent(Option<String>),
    #[error("it gives {found}, not {wanted}")]
    WrongResult { wanted: &'static str, found: String },
    #[error("it costs more than {} steps on this object; use fewer nested loops", cost::BUDGET)]
    TooCostly,
    #[error("{0}")]
    Failed(String),
}

impl EvalError {
    /// Whether the expression may be correct, and the object just lacks the field so far.
    pub fn is_absent_field(&self) -> bool {
        matches!(self, Self::Absent(_))
    }
}

/// A CEL expression over one object, `self`.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(inline)]
pub struct Expression {
    text: Arc<str>,
    instrumented: Arc<IdedExpr>,
}

impl Expression {
    /// For an expression in which these fields of the object are variables, as Flux writes them.
    pub fn over_fields(text: &str, fields: &[&str]) -> Result<Self, InvalidExpression> {
        let (mut result, mut rest, mut follows_dot) = (String::new(), text, false);
        while let Some(first) = rest.chars().next() {
            let token = &rest[..token_length(rest, first)];
            if !follows_dot && fields.contains(&token) {
                result.push_str("self.");
            }
            follows_dot = matches!(first, '.') || (follows_dot && (first == '?' || first.is_whitespace()));
            result.push_str(token);
            rest = &rest[token.len()..];
        }
        result.parse()
    }

    pub fn test(&self, object: &Value) -> Result<bool, EvalError> {
        match self.evaluate(object)? {
            cel::Value::Bool(result) => Ok(result),
            other => Err(EvalError::WrongResult { wanted: "true or false", found: type_name(&other) }),
        }
    }

    pub fn text(&self, object: &Value) -> Result<String, EvalError> {
        match self.evaluate(object)? {
            cel::Value::String(text) => Ok(Arc::unwrap_or_clone(text)),
            cel::Value::Int(number) => Ok(number.to_string()),
            cel::Value::Bool(truth) => Ok(truth.to_string()),
            other => Err(EvalError::WrongResult { wanted: "a string", found: type_name(&other) }),
        }
    }

    fn evaluate(&self, object: &Value) -> Result<cel::Value, EvalError> {
        let result = on_large_stack(|| match cost::run(&self.instrumented, to_cel(object)) {
            None => Err(EvalError::TooCostly),
            Some(Ok(cel::Value::Null)) => Err(EvalError::Absent(None)),
            Some(result) => result.map_err(|error| self.without_values(error)),
        });
        result.unwrap_or_else(|| Err(EvalError::Failed("the CEL interpreter could not run it".into())))
    }

    fn without_values(&self, error: ExecutionError) -> EvalError {
        EvalError::Failed(match error {
            // Name the key only if the expression contains it. A computed key may be a value from the object.
            ExecutionError::NoSuchKey(key) => {
                let mut words = self.text.split(|c: char| !c.is_alphanumeric() && c != '_');
                return EvalError::Absent(words.any(|word| word == *key).then(|| key.to_string()));
            }
            ExecutionError::IndexOutOfBounds(_) => return EvalError::Absent(None),
            // Controllers write null for what they do not know yet.
            ExecutionError::NoSuchOverload(call)
                if call.argument_types().iter().any(|it| it == "null_type") =>
            {
                return EvalError::Absent(None);
            }
            ExecutionError::UnexpectedType { got, .. } if got == "null_type" => {
                return EvalError::Absent(None);
            }
            ExecutionError::NoSuchOverload(call) => {
                let name = call.function().trim_matches(['_', '@']);
                format!("`{name}` does not apply to ({})", call.argument_types().join(", "))
            }
            ExecutionError::UnexpectedType { got, want } => format!("it has {got} where it needs {want}"),
            ExecutionError::UnsupportedBinaryOperator(name, left, right) => {
                format!("`{name}` does not apply to {} and {}", type_name(&left), type_name(&right))
            }
            ExecutionError::UndeclaredReference(name) => format!("there is no function `{name}`"),
            ExecutionError::FunctionError { function, .. } => format!("`{function}` refused its argument"),
            ExecutionError::DivisionByZero(_) | ExecutionError::RemainderByZero(_) => {
                "it divides by zero".into()
            }
            ExecutionError::Overflow(..) => "a number overflows".into(),
            _ => "an operation does not apply to its operands".into(),
        })
    }
}

/// Of the word, the quoted text or the single character that starts `text`.
fn token_length(text: &str, first: char) -> usize {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let mut is_escaped = false;
    let closes = |c: char| {
        let closes = c == first && !is_escaped;
        is_escaped = c == '\\' && !is_escaped;
        closes
    };
    match first {
        '"' | '\'' => text[1..].find(closes).map_or(text.len(), |end| end + 2),
        _ if is_word(first) => text.find(|c| !is_word(c)).unwrap_or(text.len()),
        _ => first.len_utf8(),
    }
}

/// Runs `work` on a thread with a large enough stack. `None` if it panics or the thread cannot start.
fn on_large_stack<T: Send>(work: impl FnOnce() -> T + Send) -> Option<T> {
    std::thread::scope(|scope| {
        std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work).ok()?.join().ok()
    })
}

fn type_name(value: &cel::Value) -> String {
    format!("a value of type {}", value.type_of())
}

/// Through serde, every number that is not negative would become a `uint`, to which `1` cannot be added.
fn to_cel(value: &Value) -> cel::Value {
    match value {
        Value::Null => cel::Value::Null,
        Value::Bool(truth) => cel::Value::Bool(*truth),
        Value::Number(number) => number
            .as_i64()
            .map_or_else(|| cel::Value::Float(number.as_f64().unwrap_or(f64::NAN)), cel::Value::Int),
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => items.iter().map(to_cel).collect::<Vec<_>>().into(),
        Value::Object(fields) => {
            fields.iter().map(|(key, value)| (key.clone(), to_cel(value))).collect::<HashMap<_, _>>().into()
        }
    }
}

fn compile(text: &str) -> Result<IdedExpr, InvalidExpression> {
    let parser =
        Parser::new().enable_optional_syntax(true).max_recursion_depth(MAX_NESTING).error_recovery_limit(1);
    let mut tree = parser.parse(text).map_err(|failure| {
        if failure.errors.iter().any(|error| error.to_string().contains("Recursion limit")) {
            return InvalidExpression::TooDeep;
        }
        failure.errors.into_iter().next().map_or(InvalidExpression::Unreadable, |error| {
            let (line, column) = error.pos;
            // What follows is a list of the grammar's tokens.
            let cause = error.msg.split(" expecting {").next().unwrap_or_default();
            InvalidExpression::Syntax {
                line,
                column,
                cause: cause.trim_start_matches("Syntax error: ").into(),
            }
        })
    })?;
    cost::instrument(&mut tree)?;
    Ok(tree)
}

impl FromStr for Expression {
    type Err = InvalidExpression;

    fn from_str(text: &str) -> Result<Self, InvalidExpression> {
        if text.len() > MAX_LENGTH {
            return Err(InvalidExpression::TooLong);
        }
        let instrumented = on_large_stack(|| compile(text)).ok_or(InvalidExpression::Unreadable)??;
        Ok(Self { text: text.into(), instrumented: Arc::new(instrumented) })
    }
}

impl PartialEq for Expression {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl fmt::Display for Expression {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.text.trim())
    }
}

impl fmt::Debug for Expression {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Expression({:?})", self.text)
    }
}

impl TryFrom<String> for Expression {
    type Error = InvalidExpression;
    fn try_from(text: String) -> Result<Self, InvalidExpression> {
        text.parse()
    }
}

impl From<Expression> for String {
    fn from(expression: Expression) -> String {
        expression.text.to_string()
    }
}

#[cfg(test)]
mod tests;
