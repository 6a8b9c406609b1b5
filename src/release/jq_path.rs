//! A jq expression that picks fields of an object, as in Argo CD's `jqPathExpressions`.
//!
//! Only what a path needs is accepted. With no definitions, arithmetic or constructors, an expression cannot
//! recurse or make large values, and each of its steps is counted against a limit.

use std::cell::Cell;

use jaq_core::{
    Compiler, Ctx, DataT, Error, Exn, Lut, Native, Vars,
    data::HasLut,
    load::{
        self, Arena, File, Loader,
        lex::StrPart,
        parse::{BinaryOp, Def, Pattern, Term},
    },
    native,
    path::Part,
};
use jaq_json::Val;
use regex::RegexBuilder;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::manifest::yaml::pointer_part;

const LONGEST: usize = 1024;
const DEEPEST_BRACKETS: usize = 16;
const MOST_STEPS: usize = 200_000;
/// Compiling a regular expression takes as long as many steps.
const STEPS_PER_REGEX: usize = 100;
/// The functions that an expression may call.
const FUNCTIONS: &str = "select not true false null empty has contains inside startswith endswith ltrimstr rtrimstr \
    ascii_downcase ascii_upcase length keys type first last any all test IN index objects arrays strings values";
/// What those need from jaq's library in turn.
const HELPERS: &str = "recurse isempty isboolean isstring isarray isobject";
const OWN_DEFINITIONS: &str = "def IN(s): . as $x | any(s; . == $x);";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JqPath(String);

impl JqPath {
    pub fn new(text: &str) -> Result<Self, String> {
        let path = Self(text.to_owned());
        path.compile()?;
        Ok(path)
    }

    /// JSON Pointers to the fields that it picks. As in Argo CD, an expression that fails on the object picks none.
    pub fn pointers(&self, object: &Value) -> Vec<String> {
        self.run(object).unwrap_or_default()
    }

    fn run(&self, object: &Value) -> Option<Vec<String>> {
        let filter = self.compile().ok()?;
        let input = jaq_json::read::parse_single(object.to_string().as_bytes()).ok()?;
        let steps = Cell::new(0);
        let context = Ctx::<Counted>::new(Run { lut: &filter.lut, steps: &steps }, Vars::new([]));
        let pointer = |path: Val| {
            let parts: Vec<Value> = serde_json::from_str(&path.to_string()).ok()?;
            let mut pointer = String::new();
            for part in parts {
                let length = || Some(object.pointer(&pointer)?.as_array()?.len() as i64);
                pointer += &match part.as_i64() {
                    // jaq takes a number for a mapping's key, where jq fails.
                    Some(_) if object.pointer(&pointer).is_some_and(Value::is_object) => return None,
                    Some(index) if index < 0 => format!("/{}", length()? + index),
                    Some(index) => format!("/{index}"),
                    None => pointer_part(part.as_str()?),
                };
            }
            Some(pointer)
        };
        filter.id.run((context, input)).map(|path| pointer(path.ok()?)).collect()
    }

    fn compile(&self) -> Result<jaq_core::Filter<Counted>, String> {
        let depths = self.0.chars().scan(0_usize, |depth, c| {
            *depth = (*depth + usize::from("([{".contains(c))).saturating_sub(")]}".contains(c).into());
            Some(*depth)
        });
        if self.0.len() > LONGEST || depths.max().unwrap_or(0) > DEEPEST_BRACKETS {
            return Err(format!(
                "it is past the limit of {LONGEST} bytes or {DEEPEST_BRACKETS} nested brackets"
            ));
        }
        let mut body = load::parse(&self.0, |parser| parser.term()).ok_or("it is not valid jq")?;
        count_steps(&mut body, 0)?;
        let is_needed =
            |definition: &Def| is_among(FUNCTIONS, definition.name) || is_among(HELPERS, definition.name);
        let library = jaq_core::defs().chain(jaq_std::defs()).chain(jaq_json::defs()).filter(is_needed);
        let mut definitions: Vec<Def<&str>> = library.collect();
        // jaq's `test` comes with a second library for regular expressions.
        definitions.retain(|definition| definition.name != "test");
        definitions.extend(load::parse(OWN_DEFINITIONS, |parser| parser.defs()).unwrap_or_default());
        definitions.push(Def { name: "picked", args: Vec::new(), body });
        let arena = Arena::default();
        let modules = Loader::new(definitions).load(&arena, File { code: "path(picked)", path: () });
        let functions =
            jaq_core::funs().chain(jaq_std::base_funs()).chain(jaq_json::funs()).chain(own_functions());
        let compiled =
            modules.ok().and_then(|all| Compiler::default().with_funs(functions).compile(all).ok());
        compiled.ok_or_else(|| "it has an unknown variable, or a call with the wrong arguments".to_owned())
    }
}

fn is_among(names: &str, name: &str) -> bool {
    names.split_whitespace().any(|known| known == name)
}

/// Refuses what a path does not need, and pipes each term into `step`.
fn count_steps(term: &mut Term<&str>, depth: usize) -> Result<(), String> {
    if depth > 2 * DEEPEST_BRACKETS {
        return Err("it has too many operators; split it into several expressions".to_owned());
    }
    let is_constant = is_constant(term);
    let inner: Vec<&mut Term<&str>> = match term {
        Term::Id | Term::Recurse | Term::Var(_) => Vec::new(),
        _ if is_constant => Vec::new(),
        Term::Neg(only) | Term::TryCatch(only, None) => vec![only],
        Term::BinOp(left, operator, right) => match operator {
            BinaryOp::Pipe(None | Some(Pattern::Var(_)))
            | BinaryOp::Comma
            | BinaryOp::Alt
            | BinaryOp::Or
            | BinaryOp::And
            | BinaryOp::Cmp(_) => vec![left, right],
            _ => return Err("a path may have no arithmetic, assignment or destructuring".to_owned()),
        },
        Term::IfThenElse(branches, otherwise) => {
            let branches = branches.iter_mut().flat_map(|(condition, then)| [condition, then]);
            branches.chain(otherwise.as_deref_mut()).collect()
        }
        Term::Call(name, arguments) if is_among(FUNCTIONS, name) => arguments.iter_mut().collect(),
        Term::Call(name, _) => return Err(format!("it calls {name}, and may call only these: {FUNCTIONS}")),
        Term::Path(start, path) => {
            let mut terms = vec![&mut **start];
            for (part, _) in &mut path.0 {
                match part {
                    Part::Index(index) => terms.push(index),
                    Part::Range(None, None) => {}
                    Part::Range(..) => return Err("a path may have no slice".to_owned()),
                }
            }
            terms
        }
        _ => return Err("a path may define no function, and build no text, list or mapping".to_owned()),
    };
    inner.into_iter().try_for_each(|inner| count_steps(inner, depth + 1))?;
    let step = Term::Call("step", Vec::new());
    *term = Term::BinOp(Box::new(std::mem::take(term)), BinaryOp::Pipe(None), Box::new(step));
    Ok(())
}

fn is_constant(term: &Term<&str>) -> bool {
    fn are_constants(term: &Term<&str>) -> bool {
        match term {
            Term::BinOp(left, BinaryOp::Comma, right) => are_constants(left) && are_constants(right),
            single => is_constant(single),
        }
    }
    match term {
        Term::Num(_) => true,
        Term::Str(None, parts) => !parts.iter().any(|part| matches!(part, StrPart::Term(_))),
        Term::Arr(items) => items.as_deref().is_none_or(are_constants),
        Term::Obj(fields) => fields.is_empty(),
        _ => false,
    }
}

struct Counted;

impl DataT for Counted {
    type V<'a> = Val;
    type Data<'a> = Run<'a>;
}

#[derive(Clone, Copy)]
struct Run<'a> {
    lut: &'a Lut<Counted>,
    steps: &'a Cell<usize>,
}

impl<'a> HasLut<'a, Counted> for Run<'a> {
    fn lut(&self) -> &'a Lut<Counted> {
        self.lut
    }
}

impl<'a> Run<'a> {
    /// Past the limit it halts, which `?` cannot catch.
    fn pass<T: 'a>(&self, steps: usize, result: Result<T, Exn<'a, Val>>) -> jaq_core::ValXs<'a, T, Val> {
        self.steps.set(self.steps.get() + steps);
        Box::new(std::iter::once(if self.steps.get() > MOST_STEPS { Err(Exn::halt(1)) } else { result }))
    }
}

fn own_functions() -> [native::Fun<Counted>; 2] {
    let step = Native::<Counted>::new(|(context, value)| context.data().pass(1, Ok(value)))
        .with_paths(|(context, value)| context.data().pass(1, Ok(value)));
    let test = Native::<Counted>::new(|(mut context, value)| {
        let text = |value: &Val| serde_json::from_str::<String>(&value.to_string()).ok();
        let regex =
            text(&context.pop_var()).and_then(|it| RegexBuilder::new(&it).size_limit(1 << 20).build().ok());
        let found = regex.zip(text(&value)).map(|(regex, text)| Val::Bool(regex.is_match(&text)));
        context.data().pass(STEPS_PER_REGEX, found.ok_or_else(|| Error::str("cannot be matched").into()))
    });
    [("step", native::v(0), step), ("test", native::v(1), test)]
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn pointers(text: &str) -> String {
        let object = json!({
            "data": {"a/b": "1"},
            "items": [{"name": "web", "image": "a"}, {"name": "istio-proxy", "image": "b"}],
        });
        JqPath::new(text).unwrap().pointers(&object).join(" ")
    }

    #[test]
    fn an_expression_gives_pointers_to_what_it_picks() {
        for (text, expected) in [
            (r#".data["a/b"]"#, "/data/a~1b"),
            (".items[]?.image, .absent[]?", "/items/0/image /items/1/image"),
            (".items[-1]", "/items/1"),
            (r#".items[] | select(.name == "web") | .image"#, "/items/0/image"),
            (r#".items[] | select(.name | test("^istio-") and (startswith("web") | not))"#, "/items/1"),
            (r#".items[] | select(.name | IN("x", "web"))"#, "/items/0"),
            (r#".. | objects | select(has("image") and .image != "a").name"#, "/items/1/name"),
            (".data[0]", ""),
        ] {
            assert_eq!(pointers(text), expected, "{text}");
        }
    }

    #[test]
    fn what_could_run_away_or_read_the_environment_is_refused_or_stopped() {
        for text in
            ["def f: f; f", "repeat(.)", "env", "$ENV", "input", "\"a\" * 99", "[., .]", ".a |", "halt"]
        {
            assert!(JqPath::new(text).is_err(), "{text}");
        }
        assert!(JqPath::new(&format!("{}.{}", "(".repeat(400), ")".repeat(400))).is_err());
        assert_eq!(pointers(&format!(".data, ({} | empty)?", ["(., ., ., .)"; 20].join(" | "))), "");
    }
}
