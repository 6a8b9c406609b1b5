//! Arithmetic, and conversions to numbers.

use gotmpl::Value;

use super::{Arguments, Function, Outcome, check_size, list_of};
use crate::compat::template::budget::STEP;

pub fn named(name: &str) -> Option<Function> {
    Some(match name {
        "int" | "int64" | "atoi" => |a| Ok(Value::Int(int(a.any(0)?))),
        "float64" => |a| Ok(Value::Float(float(a.any(0)?))),
        "toDecimal" => |a| Ok(Value::Int(i64::from_str_radix(&a.any(0)?.to_string(), 8).unwrap_or(0))),
        "add1" => |a| Ok(Value::Int(int(a.any(0)?).wrapping_add(1))),
        "add" => |a| ints(a, i64::checked_add),
        "sub" => |a| ints(a, i64::checked_sub),
        "mul" => |a| ints(a, i64::checked_mul),
        "div" => |a| ints(a, i64::checked_div),
        "mod" => |a| ints(a, i64::checked_rem),
        "max" | "biggest" => |a| ints(a, |x, y| Some(x.max(y))),
        "min" => |a| ints(a, |x, y| Some(x.min(y))),
        "addf" => |a| floats(a, |x, y| x + y),
        "subf" => |a| floats(a, |x, y| x - y),
        "mulf" => |a| floats(a, |x, y| x * y),
        "divf" => |a| floats(a, |x, y| x / y),
        "maxf" => |a| floats(a, f64::max),
        "minf" => |a| floats(a, f64::min),
        "floor" => |a| Ok(Value::Float(float(a.any(0)?).floor())),
        "ceil" => |a| Ok(Value::Float(float(a.any(0)?).ceil())),
        "round" => |a| {
            let scale = 10_f64.powf(a.int(1)? as f64);
            Ok(Value::Float((float(a.any(0)?) * scale).round() / scale))
        },
        "until" => |a| Ok(list_of(steps(0, a.int(0)?, a.int(0)?.signum())?)),
        "untilStep" => |a| Ok(list_of(steps(a.int(0)?, a.int(1)?, a.int(2)?)?)),
        "seq" => seq,
        _ => return None,
    })
}

/// What is no number counts as zero, as in Sprig.
fn float(value: &Value) -> f64 {
    match value {
        Value::String(text) => text.parse().unwrap_or(0.0),
        Value::Bool(flag) => f64::from(*flag),
        other => other.as_float().unwrap_or(0.0),
    }
}

fn int(value: &Value) -> i64 {
    match value {
        Value::String(text) => text.parse().unwrap_or(0),
        other => other.as_int().unwrap_or(float(other) as i64),
    }
}

fn ints(arguments: Arguments, combine: fn(i64, i64) -> Option<i64>) -> Outcome {
    let result = arguments.from(1).iter().map(int).try_fold(int(arguments.any(0)?), combine);
    result.map(Value::Int).ok_or_else(|| "it overflows, or divides by zero".to_owned())
}

/// Sprig computes in decimal, so that 0.1 + 0.2 is 0.3. Rounding to 15 digits gives the same.
fn floats(arguments: Arguments, combine: fn(f64, f64) -> f64) -> Outcome {
    let result = arguments.from(1).iter().map(float).fold(float(arguments.any(0)?), combine);
    let rounded = format!("{result:.14e}").parse().ok().filter(|rounded: &f64| rounded.is_finite());
    rounded.map(Value::Float).ok_or_else(|| "it overflows, or divides by zero".to_owned())
}

/// From `start` up to but not including `stop`. Empty if `step` leads away from `stop`.
fn steps(start: i64, stop: i64, step: i64) -> Outcome<impl Iterator<Item = Value>> {
    let leads_there = step != 0 && (stop > start) == (step > 0);
    let count = if leads_there { stop.abs_diff(start).div_ceil(step.unsigned_abs()) } else { 0 };
    check_size(usize::try_from(count).unwrap_or(usize::MAX), STEP)?;
    Ok((0..count as i64).map(move |index| Value::Int(start.wrapping_add(index.wrapping_mul(step)))))
}

/// `seq [FIRST [STEP]] LAST`, as the shell's.
fn seq(arguments: Arguments) -> Outcome {
    let count = arguments.0.len();
    let last = arguments.int(count.saturating_sub(1))?;
    let first = if count > 1 { arguments.int(0)? } else { 1 };
    let direction = if last < first { -1 } else { 1 };
    let step = if count > 2 { arguments.int(1)? } else { direction };
    let numbers = steps(first, last.saturating_add(direction), step)?.map(|number| number.to_string());
    Ok(numbers.collect::<Vec<_>>().join(" ").into())
}
