//! A cost limit for CEL.
//!
//! The tree is rewritten so that each value passes through a function that charges its size to a budget.
//! An operation takes time and memory in proportion to its operands, which were already charged.
//! `matches` and `join` do not, so they are implemented here and charge beforehand.

use std::{
    cell::Cell,
    sync::{Arc, LazyLock},
    time::{Duration, Instant},
};

use cel::{
    Context, DeclarationError, Env, ExecutionError, IdedExpr, ResolveResult,
    common::{
        ast::{CallExpr, EntryExpr, Expr, operators},
        types::{
            CelBool, CelBytes, CelList, CelMap, CelOptional, CelString, DYN_TYPE, LIST_TYPE, STRING_TYPE,
        },
        value::{CowVal, Val},
    },
};

use super::{InvalidExpression, MAX_NESTING};

/// A step is one value, or `BYTES_PER_STEP` of text, read or made.
pub const BUDGET: usize = 1_000_000;
const BYTES_PER_STEP: usize = 16;
const MAX_PATTERN_BYTES: usize = 256;
/// A pattern's size does not predict its compile time, so the total compile time has a limit too.
const PATTERN_TIME: Duration = Duration::from_secs(2);

// Users cannot call these, because a CEL identifier cannot contain `@`.
const CHARGE: &str = "@charge";
const SORTED: &str = "@sorted";
const MATCHES: &str = "@matches";
const ACCUMULATOR: &str = "@result";

/// Names that are not variables: types, and the namespaces of types and functions.
const BUILT_IN_NAMES: [&str; 13] = [
    "bool",
    "bytes",
    "double",
    "google",
    "int",
    "list",
    "map",
    "null_type",
    "optional",
    "optional_type",
    "string",
    "type",
    "uint",
];

thread_local! {
    /// `None` once the budget is exceeded. Thread-local, because the interpreter takes plain function pointers.
    static REMAINING: Cell<Option<usize>> = const { Cell::new(None) };
    static COMPILING: Cell<Duration> = const { Cell::new(Duration::ZERO) };
}

static ENVIRONMENT: LazyLock<Result<Arc<Env>, DeclarationError>> = LazyLock::new(|| {
    let mut env = Env::stdlib();
    env.add_overload(CHARGE, CHARGE, vec![DYN_TYPE], charged)?;
    env.add_overload(SORTED, SORTED, vec![DYN_TYPE], sorted)?;
    env.add_overload(MATCHES, MATCHES, vec![STRING_TYPE, STRING_TYPE], matches)?;
    env.add_member_overload("join", "join", LIST_TYPE, vec![], join)?;
    env.add_member_overload("join", "join_with", LIST_TYPE, vec![STRING_TYPE], join)?;
    Ok(Arc::new(env))
});

/// Evaluates an instrumented tree. `None` if it exceeded the budget, even where `||` swallowed that error.
pub fn run(tree: &IdedExpr, object: cel::Value) -> Option<ResolveResult> {
    let mut context = match &*ENVIRONMENT {
        Ok(env) => Context::with_env(env.clone()),
        Err(error) => return Some(Err(ExecutionError::InternalError(error.to_string()))),
    };
    context.add_variable_from_value("self", object);
    REMAINING.set(Some(BUDGET));
    COMPILING.set(Duration::ZERO);
    let result = context.resolve(tree);
    REMAINING.get().map(|_| result)
}

pub fn instrument(tree: &mut IdedExpr) -> Result<(), InvalidExpression> {
    Rewriter::default().charge(tree)
}

#[derive(Default)]
struct Rewriter {
    loop_variables: Vec<String>,
    depth: u16,
}

impl Rewriter {
    fn charge(&mut self, node: &mut IdedExpr) -> Result<(), InvalidExpression> {
        if self.descend(node)? {
            wrap(node, CHARGE);
        }
        Ok(())
    }

    /// Rewrites what is inside a node, and tells whether the node itself is to be charged.
    fn descend(&mut self, node: &mut IdedExpr) -> Result<bool, InvalidExpression> {
        self.depth += 1;
        // A loop macro expands to several levels.
        if self.depth > 3 * MAX_NESTING {
            return Err(InvalidExpression::TooDeep);
        }
        let mut chargeable = true;
        match &mut node.expr {
            Expr::Literal(_) => {}
            Expr::Ident(name) if name == "self" || self.loop_variables.contains(name) => {}
            Expr::Ident(name) if name == ACCUMULATOR || BUILT_IN_NAMES.contains(&name.as_str()) => {
                chargeable = false
            }
            Expr::Ident(name) => return Err(InvalidExpression::UnknownVariable(name.clone())),
            // Selecting a nested field copies nothing, so only the last field is charged.
            Expr::Select(select) if self.is_plain_path(&select.operand) => {
                self.descend(&mut select.operand)?;
            }
            Expr::Select(select) => self.charge(&mut select.operand)?,
            Expr::Call(call) => chargeable = self.call(call)?,
            Expr::List(list) => list.elements.iter_mut().try_for_each(|element| self.charge(element))?,
            Expr::Map(map) => {
                for entry in &mut map.entries {
                    let EntryExpr::MapEntry(entry) = &mut entry.expr else {
                        return Err(InvalidExpression::Unreadable);
                    };
                    self.charge(&mut entry.key)?;
                    self.charge(&mut entry.value)?;
                }
            }
            Expr::Comprehension(each) => {
                self.charge(&mut each.iter_range)?;
                wrap(&mut each.iter_range, SORTED);
                // `all` and `exists` go on after an error in their step, but not after one in their condition.
                if !matches!(each.loop_cond.expr, Expr::Literal(_)) {
                    wrap(&mut each.loop_cond, CHARGE);
                }
                self.loop_variables.push(each.iter_var.clone());
                self.charge(&mut each.loop_step)?;
                self.loop_variables.pop();
            }
            Expr::Struct(_) | Expr::Unspecified => return Err(InvalidExpression::Unreadable),
        }
        self.depth -= 1;
        Ok(chargeable)
    }

    fn call(&mut self, call: &mut CallExpr) -> Result<bool, InvalidExpression> {
        if call.func_name.trim_start_matches('.') == "matches" {
            call.func_name = MATCHES.into();
            call.args.splice(..0, call.target.take().map(|target| *target));
        }
        // The interpreter recognises an accumulating step by its shape. If wrapped, it would copy the
        // result each time.
        let is_step =
            call.args.iter().any(|arg| matches!(&arg.expr, Expr::Ident(name) if name == ACCUMULATOR));
        let appends = is_step && call.func_name == operators::ADD;
        for operand in call.target.as_deref_mut().into_iter().chain(&mut call.args) {
            if self.descend(operand)? && !appends {
                wrap(operand, CHARGE);
            }
        }
        Ok(!is_step)
    }

    fn is_plain_path(&self, node: &IdedExpr) -> bool {
        match &node.expr {
            Expr::Ident(name) => !self.loop_variables.contains(name),
            Expr::Select(select) => self.is_plain_path(&select.operand),
            _ => false,
        }
    }
}

fn wrap(node: &mut IdedExpr, function: &str) {
    let inner = std::mem::take(node);
    node.id = inner.id;
    node.expr = Expr::Call(CallExpr { func_name: function.into(), target: None, args: vec![inner] });
}

fn spend(steps: usize) -> Result<(), ExecutionError> {
    REMAINING.set(REMAINING.get().and_then(|remaining| remaining.checked_sub(steps)));
    REMAINING.get().map(drop).ok_or(ExecutionError::MissingArgumentOrTarget)
}

fn spend_on(value: &dyn Val) -> Result<(), ExecutionError> {
    spend(1)?;
    if let Some(text) = value.downcast_ref::<CelString>() {
        spend(text.inner().len() / BYTES_PER_STEP)
    } else if let Some(bytes) = value.downcast_ref::<CelBytes>() {
        spend(bytes.inner().len() / BYTES_PER_STEP)
    } else if let Some(list) = value.downcast_ref::<CelList>() {
        list.inner().iter().try_for_each(|item| spend_on(item.as_ref()))
    } else if let Some(map) = value.downcast_ref::<CelMap>() {
        map.inner()
            .iter()
            .try_for_each(|(key, value)| spend_on(key.inner()).and_then(|()| spend_on(value.as_ref())))
    } else {
        value.downcast_ref::<CelOptional>().and_then(CelOptional::inner).map_or(Ok(()), spend_on)
    }
}

type Outcome<'b, 'v> = Result<CowVal<'b, 'v>, ExecutionError>;

fn charged<'b, 'v>(mut args: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    let value = args.pop().ok_or(ExecutionError::MissingArgumentOrTarget)?;
    spend_on(value.as_ref())?;
    Ok(value)
}

/// A map's keys come in a random order, which would make a message differ between evaluations.
fn sorted<'b, 'v>(mut args: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    let range = args.pop().ok_or(ExecutionError::MissingArgumentOrTarget)?;
    let Some(map) = range.downcast_ref::<CelMap>() else { return Ok(range) };
    let mut keys: Vec<_> = map.inner().keys().map(|key| key.inner()).collect();
    keys.sort_by_key(|key| string(*key).ok());
    Ok(CowVal::owned(CelList::from(keys.into_iter().map(|key| key.clone_as_boxed()).collect::<Vec<_>>())))
}

fn matches<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    let [text, pattern] = &args[..] else { return Err(ExecutionError::MissingArgumentOrTarget) };
    let (text, pattern) = (string(text.as_ref())?, string(pattern.as_ref())?);
    // At worst, a search takes the length of the text times the size of the compiled pattern.
    for size in [4 << 10, 64 << 10, 1 << 20].into_iter().filter(|_| pattern.len() <= MAX_PATTERN_BYTES) {
        spend(if COMPILING.get() < PATTERN_TIME { size / 64 } else { usize::MAX })?;
        let started = Instant::now();
        let compiled = regex::RegexBuilder::new(pattern).size_limit(size).build();
        COMPILING.set(COMPILING.get() + started.elapsed());
        if let Ok(regex) = compiled {
            spend(text.len().saturating_mul(size / 2048))?;
            return Ok(CowVal::owned(CelBool::from(regex.is_match(text))));
        }
    }
    Err(ExecutionError::function_error("matches", "invalid pattern"))
}

fn join<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    let list = args.first().and_then(|list| list.downcast_ref::<CelList>());
    let items = list.ok_or(ExecutionError::MissingArgumentOrTarget)?.inner();
    let separator = args.get(1).map_or(Ok(""), |separator| string(separator.as_ref()))?;
    spend(items.len().saturating_mul(separator.len()) / BYTES_PER_STEP)?;
    let items = items.iter().map(|item| string(item.as_ref())).collect::<Result<Vec<_>, _>>()?;
    Ok(CowVal::owned(CelString::from(items.join(separator))))
}

fn string<'b>(value: &'b (dyn Val + '_)) -> Result<&'b str, ExecutionError> {
    let wrong_type =
        || ExecutionError::UnexpectedType { got: value.get_type().name().into(), want: "string".into() };
    value.downcast_ref::<CelString>().map(|text| text.inner()).ok_or_else(wrong_type)
}
