//! One object's diff, in a collapsed block and cut to a size limit.

use std::collections::BTreeSet;

use super::{
    SECTION_BYTES,
    quote::{LONGEST_SPAN, clipped, code, fence, html},
};
use crate::report::{Kind, count, fleet::Change, printable, remarks};

/// How much of a long line's start is shown, and how much before its first change.
const CONTEXT: usize = 80;

pub fn folded(change: &Change) -> String {
    let step = change.step;
    let (action, object_ref, release) = (step.action.name(), html(&change.object()), html(&change.release()));
    let mut text = format!(
        "<details><summary>{action} <code>{object_ref}</code> in <code>{release}</code></summary>\n\n"
    );
    for note in step.origin.iter().map(ToString::to_string).chain(remarks::on_step(step, Kind::Preview)) {
        text += &format!("- {}\n", code(&note));
    }
    let (hunks, mut shown) = (change.diff(), String::new());
    let [removed, added] = ['-', '+']
        .map(|sign| hunks.lines().filter_map(|line| line.strip_prefix(sign)).collect::<BTreeSet<_>>());
    let mut lines = hunks.lines().peekable();
    while let Some(line) = lines.next_if(|_| shown.len() < SECTION_BYTES) {
        let line = match line.split_at_checked(1) {
            Some(("-", content)) => format!("-{}", around_change(content, &added)),
            Some(("+", content)) => format!("+{}", around_change(content, &removed)),
            _ => clipped(line),
        };
        shown += &format!("{}\n", printable(&line));
    }
    if lines.peek().is_some() {
        shown += &format!("… and {}\n", count(lines.count(), "more line"));
    }
    if !shown.is_empty() {
        let fence = fence(&shown, 3);
        text += &format!("\n{fence}diff\n{shown}{fence}\n");
    }
    text + "\n</details>\n"
}

/// Cuts a long line so that it shows where it first differs from the most similar line of the other side.
fn around_change(line: &str, other_side: &BTreeSet<&str>) -> String {
    // In sorted order, the longest common start is with a neighbour.
    let neighbours = [other_side.range(..line).next_back(), other_side.range(line..).find(|it| **it != line)];
    let common = |other: &&str| line.bytes().zip(other.bytes()).take_while(|(a, b)| a == b).count();
    let change = neighbours.into_iter().flatten().map(common).fold(0, usize::max);
    if line.len() <= LONGEST_SPAN || change + CONTEXT <= LONGEST_SPAN {
        return clipped(line);
    }
    let (start, rest) = (line.floor_char_boundary(CONTEXT), line.floor_char_boundary(change - CONTEXT));
    format!("{}…{}", &line[..start], clipped(&line[rest..]))
}
