//! Edits a parsed template, so that every step is charged to the budget and `set` changes its variable.

use std::collections::BTreeSet;

use gotmpl::parse::{CommandNode, Expr, ListNode, Node, PipeNode, Pos, SmolStr, TextNode};

use super::{Error, functions};

/// The function that charges its argument and returns it. No template can spell its name.
pub const CHARGE: &str = "moorline.charge";

#[derive(Default)]
pub struct Rewriter {
    pub called: BTreeSet<SmolStr>,
}

impl Rewriter {
    pub fn list(&mut self, list: &mut ListNode) -> Result<(), Error> {
        for node in &mut list.nodes {
            match node {
                Node::List(inner) => self.list(inner)?,
                Node::Action(action) => self.pipe(&mut action.pipe)?,
                Node::If(branch) | Node::Range(branch) | Node::With(branch) => {
                    self.pipe(&mut branch.pipe)?;
                    self.list(&mut branch.body)?;
                    branch.else_body.iter_mut().try_for_each(|body| self.list(body))?;
                }
                Node::Template(call) => call.pipe.iter_mut().try_for_each(|pipe| self.pipe(pipe))?,
                Node::Text(_) | Node::Define(_) | Node::Break(_) | Node::Continue(_) => {}
            }
        }
        // Printing is charged, so this charges a loop or a template call that does nothing else.
        list.nodes.insert(0, Node::Text(TextNode { pos: list.pos, text: "".into() }));
        Ok(())
    }

    fn pipe(&mut self, pipe: &mut PipeNode) -> Result<(), Error> {
        let changed = changed_variable(pipe)?;
        for mut command in std::mem::take(&mut pipe.commands) {
            for (index, argument) in command.args.iter_mut().enumerate() {
                self.expression(argument)?;
                if index > 0 && !matches!(argument, Expr::Nil(_) | Expr::Pipe(..)) {
                    let pos = argument.pos();
                    *argument = parenthesized(vec![alone(argument.clone()), charge(pos)], None, pos);
                }
            }
            let pos = command.pos;
            if let Some(variable) = changed.clone().filter(|_| pipe.commands.is_empty()) {
                command = alone(parenthesized(vec![command], Some(variable), pos));
            }
            pipe.commands.extend([command, charge(pos)]);
        }
        Ok(())
    }

    fn expression(&mut self, expression: &mut Expr) -> Result<(), Error> {
        match expression {
            Expr::Identifier(_, name) => drop(self.called.insert(name.clone())),
            Expr::Pipe(_, pipe) => self.pipe(pipe)?,
            Expr::Chain(_, inner, _) => self.expression(inner)?,
            _ => {}
        }
        Ok(())
    }
}

/// Sprig's `set`, `unset` and `merge` change their first argument, but values here are immutable. Where that
/// argument is a variable, it is assigned the result. Any other change that is made only for its effect is
/// refused, as it would be lost.
fn changed_variable(pipe: &PipeNode) -> Result<Option<SmolStr>, Error> {
    let Some([Expr::Identifier(_, name), target, ..]) = pipe.commands.first().map(|first| &first.args[..])
    else {
        return Ok(None);
    };
    match target {
        _ if !functions::changes_its_argument(name) => Ok(None),
        Expr::Variable(_, variable, fields) if fields.is_empty() && variable != "$" => {
            Ok(Some(variable.clone()))
        }
        _ if pipe.decl.iter().any(|declared| declared == "$_") => Err(Error::Template(format!(
            "line {}: `{name}` can change only a variable here; assign its result to one",
            pipe.pos.line
        ))),
        _ => Ok(None),
    }
}

fn alone(expression: Expr) -> CommandNode {
    CommandNode { pos: expression.pos(), args: vec![expression] }
}

fn charge(pos: Pos) -> CommandNode {
    alone(Expr::Identifier(pos, CHARGE.into()))
}

fn parenthesized(commands: Vec<CommandNode>, assign_to: Option<SmolStr>, pos: Pos) -> Expr {
    let is_assign = assign_to.is_some();
    Expr::Pipe(pos, PipeNode { pos, decl: assign_to.into_iter().collect(), commands, is_assign })
}
