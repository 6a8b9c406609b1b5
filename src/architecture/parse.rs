//! Finds everything that a source file refers to.

use std::collections::HashMap;

use proc_macro2::{Delimiter, Ident, Span, TokenStream, TokenTree};
use syn::visit::{self, Visit};

pub struct SourceFile {
    /// The path below `src/`.
    pub name: String,
    pub references: Vec<Reference>,
    /// The modules that it declares under `#[cfg(test)]`, each as a path from the crate's root.
    pub test_modules: Vec<Vec<String>>,
}

pub struct Reference {
    pub kind: Kind,
    /// `self`, `super` and imported names are resolved, so a path into this crate starts with `crate`.
    pub path: Vec<String>,
    /// The module that it is written in, as a path from the crate's root.
    pub module: Vec<String>,
    pub line: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Import,
    Path,
    Macro,
    Method,
    /// `async` or `await`.
    Keyword,
}

impl SourceFile {
    pub fn parse(name: &str, text: &str) -> Self {
        let syntax = syn::parse_file(text).map_err(|error| format!("src/{name}: {error}")).unwrap();
        let module = name.trim_end_matches(".rs").trim_end_matches("/mod").split('/');
        let mut visitor = Visitor { module: module.map(str::to_owned).collect(), ..Visitor::default() };
        visitor.visit_file(&syntax);
        let Visitor { mut references, imports, test_modules, .. } = visitor;
        for reference in &mut references {
            reference.expand_import(&imports);
        }
        Self { name: name.to_owned(), references, test_modules }
    }

    pub fn folder(&self) -> &str {
        self.name.split(['/', '.']).next().unwrap()
    }
}

impl Reference {
    pub fn segments(&self) -> Vec<&str> {
        self.path.iter().map(String::as_str).collect()
    }

    /// The folder of this crate that it points into. Importing the crate's root gives `*`, which no
    /// folder may use: it would hide which folders are used through it.
    pub fn folder(&self) -> Option<&str> {
        match self.segments()[..] {
            ["crate", folder, ..] => Some(folder),
            ["crate"] if self.kind == Kind::Import => Some("*"),
            _ => None,
        }
    }

    /// After `use std::time::Instant as Clock`, turns `Clock::now` into `std::time::Instant::now`.
    fn expand_import(&mut self, imports: &HashMap<String, Vec<String>>) {
        if self.path.len() > 1
            && let Some(imported) = imports.get(&self.path[0])
        {
            self.path.splice(..1, imported.iter().cloned());
        }
    }
}

#[derive(Default)]
struct Visitor {
    /// The module being visited.
    module: Vec<String>,
    references: Vec<Reference>,
    /// The full path of each imported name. Scopes within the file are not told apart.
    imports: HashMap<String, Vec<String>>,
    test_modules: Vec<Vec<String>>,
}

impl Visitor {
    fn add(&mut self, kind: Kind, path: Vec<String>, span: Span) {
        let (path, module) = (self.resolve(path), self.module.clone());
        self.references.push(Reference { kind, path, module, line: span.start().line });
    }

    /// Makes a path that starts with `self` or `super` start with `crate`.
    fn resolve(&self, path: Vec<String>) -> Vec<String> {
        if !matches!(path[0].as_str(), "self" | "super") {
            return path;
        }
        let mut resolved = vec!["crate".to_owned()];
        resolved.extend_from_slice(&self.module);
        for segment in path {
            match segment.as_str() {
                "self" => {}
                "super" => drop(resolved.pop()),
                _ => resolved.push(segment),
            }
        }
        resolved
    }

    fn add_use_tree(&mut self, prefix: &[String], tree: &syn::UseTree) {
        match tree {
            syn::UseTree::Path(path) => self.add_use_tree(&joined(prefix, &path.ident), &path.tree),
            syn::UseTree::Group(group) => group.items.iter().for_each(|item| self.add_use_tree(prefix, item)),
            syn::UseTree::Glob(glob) => self.add(Kind::Import, joined(prefix, "*"), glob.star_token.span),
            syn::UseTree::Name(name) => self.add_import(prefix, &name.ident, None),
            syn::UseTree::Rename(rename) => self.add_import(prefix, &rename.ident, Some(&rename.rename)),
        }
    }

    fn add_import(&mut self, prefix: &[String], item: &Ident, alias: Option<&Ident>) {
        let path = if item == "self" && !prefix.is_empty() { prefix.to_vec() } else { joined(prefix, item) };
        let name = alias.map_or_else(|| path[path.len() - 1].clone(), Ident::to_string);
        self.imports.insert(name, self.resolve(path.clone()));
        self.add(Kind::Import, path, item.span());
    }

    /// For the arguments of macros and attributes, which `syn` leaves as tokens.
    fn scan_tokens(&mut self, stream: TokenStream) {
        let tokens: Vec<_> = stream.into_iter().collect();
        let mut at = 0;
        while let Some(token) = tokens.get(at) {
            match token {
                TokenTree::Group(group) => self.scan_tokens(group.stream()),
                TokenTree::Ident(word) if word == "async" || word == "await" => {
                    self.add(Kind::Keyword, vec![word.to_string()], word.span());
                }
                TokenTree::Ident(word) if is_method_call(&tokens, at) => {
                    self.add(Kind::Method, vec![word.to_string()], word.span());
                }
                TokenTree::Ident(word) => at = self.scan_path(word, &tokens, at),
                TokenTree::Punct(_) | TokenTree::Literal(_) => {}
            }
            at += 1;
        }
    }

    /// Adds the path that starts with `first` at `tokens[at]`, and returns the index of its last token.
    fn scan_path(&mut self, first: &Ident, tokens: &[TokenTree], mut at: usize) -> usize {
        let mut path = vec![first.to_string()];
        while is_punct(tokens.get(at + 1), ':') && is_punct(tokens.get(at + 2), ':') {
            match tokens.get(at + 3) {
                Some(TokenTree::Ident(segment)) => path.push(segment.to_string()),
                Some(group @ TokenTree::Group(_)) => {
                    if let Ok(tree) = syn::parse2(group.clone().into()) {
                        self.add_use_tree(&path, &tree);
                    }
                    break;
                }
                _ => break,
            }
            at += 3;
        }
        let is_macro =
            is_punct(tokens.get(at + 1), '!') && matches!(tokens.get(at + 2), Some(TokenTree::Group(_)));
        self.add(if is_macro { Kind::Macro } else { Kind::Path }, path, first.span());
        at
    }

    /// For paths in strings, as in `#[serde(with = "crate::plan::format")]`.
    fn scan_quoted_paths(&mut self, stream: TokenStream) {
        for token in stream {
            let literal = syn::parse2::<syn::LitStr>(token.into());
            if let Ok(path) = literal.and_then(|literal| literal.parse::<syn::Path>()) {
                self.visit_path(&path);
            }
        }
    }
}

impl Visit<'_> for Visitor {
    fn visit_item_mod(&mut self, item: &syn::ItemMod) {
        self.module.push(item.ident.to_string());
        if item.attrs.iter().any(is_cfg_test) {
            self.test_modules.push(self.module.clone());
        }
        visit::visit_item_mod(self, item);
        self.module.pop();
    }

    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.add_use_tree(&[], &item.tree);
    }

    /// `pub(in crate::sync)` uses nothing.
    fn visit_visibility(&mut self, _: &syn::Visibility) {}

    fn visit_path(&mut self, path: &syn::Path) {
        self.add(Kind::Path, segments(path), path.segments[0].ident.span());
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.add(Kind::Macro, segments(&call.path), call.bang_token.span);
        self.scan_tokens(call.tokens.clone());
    }

    fn visit_meta_list(&mut self, list: &syn::MetaList) {
        self.visit_path(&list.path);
        self.scan_tokens(list.tokens.clone());
        self.scan_quoted_paths(list.tokens.clone());
    }

    fn visit_expr(&mut self, expression: &syn::Expr) {
        match expression {
            syn::Expr::MethodCall(call) => {
                self.add(Kind::Method, vec![call.method.to_string()], call.method.span())
            }
            syn::Expr::Await(wait) => self.add(Kind::Keyword, vec!["await".into()], wait.await_token.span),
            syn::Expr::Async(syn::ExprAsync { async_token: keyword, .. })
            | syn::Expr::Closure(syn::ExprClosure { asyncness: Some(keyword), .. }) => {
                self.add(Kind::Keyword, vec!["async".into()], keyword.span);
            }
            _ => {}
        }
        visit::visit_expr(self, expression);
    }

    fn visit_signature(&mut self, signature: &syn::Signature) {
        if let Some(keyword) = &signature.asyncness {
            self.add(Kind::Keyword, vec!["async".into()], keyword.span);
        }
        visit::visit_signature(self, signature);
    }
}

fn joined(prefix: &[String], last: impl ToString) -> Vec<String> {
    [prefix, &[last.to_string()]].concat()
}

fn segments(path: &syn::Path) -> Vec<String> {
    path.segments.iter().map(|segment| segment.ident.to_string()).collect()
}

fn is_cfg_test(attribute: &syn::Attribute) -> bool {
    attribute.path().is_ident("cfg") && attribute.parse_args::<Ident>().is_ok_and(|name| name == "test")
}

fn is_punct(token: Option<&TokenTree>, wanted: char) -> bool {
    matches!(token, Some(TokenTree::Punct(punct)) if punct.as_char() == wanted)
}

fn is_method_call(tokens: &[TokenTree], at: usize) -> bool {
    let has_arguments = matches!(tokens.get(at + 1), Some(TokenTree::Group(group)) if group.delimiter() == Delimiter::Parenthesis);
    has_arguments && is_punct(tokens[..at].last(), '.')
}
