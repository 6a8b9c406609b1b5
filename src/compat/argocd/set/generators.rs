//! From an ApplicationSet's generators to rows of parameters.

use std::collections::BTreeMap;

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{
    dialect::{Row, TemplateDialect, flattened},
    git::{GitGenerator, Matching},
};
use crate::{
    compat::{
        Known, Secrecy, Stop,
        argocd::{clusters::Clusters, installation::Installation, repositories, selector::LabelSelector},
        fields::read_fields,
        refuse,
        template::normalize,
    },
    manifest::yaml,
    release::merge_values,
};

const MOST_ROWS: usize = 5000;
/// A matrix or a merge may hold one more of either.
const DEEPEST: usize = 2;
/// Fields that any generator may have, and that are read apart from its own.
const READ_APART: &str = "template values requeueAfterSeconds";

pub struct Generators<'a> {
    pub known: &'a dyn Known,
    pub installation: &'a Installation,
    pub dialect: &'a TemplateDialect,
    pub secrecy: &'a Secrecy,
    /// That of the template. It decides which repository Secrets a git generator may use.
    pub project: &'a str,
    pub applies_nested_selectors: bool,
    pub warnings: Vec<String>,
    /// A generator, at any depth, has given no row.
    pub met_empty: bool,
}

/// Where a generator stands in the set.
#[derive(Clone, Copy)]
pub struct Position<'a> {
    /// For messages, such as `spec.generators[0].matrix.generators[1]`.
    pub field: &'a str,
    pub depth: usize,
    /// The row of a matrix's first generator, which its second may use.
    pub outer: &'a Row,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct ListGenerator {
    elements: Vec<Row>,
    elements_yaml: String,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct ClusterGenerator {
    selector: LabelSelector,
    flat_list: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Combination {
    generators: Vec<Row>,
    merge_keys: Vec<String>,
}

pub fn check_count(rows: usize) -> Result<(), String> {
    if rows > MOST_ROWS { Err(format!("it gives more than the limit of {MOST_ROWS} rows")) } else { Ok(()) }
}

/// The entries of one item of `generators`, each with its kind. Nearly always there is one.
pub fn kinds_of(item: &Row) -> impl Iterator<Item = (&String, &Value)> {
    item.iter().filter(|(key, _)| *key != "selector")
}

impl Generators<'_> {
    /// The rows of the item's generator `kind` that its `selector` lets through.
    pub fn rows(&mut self, item: &Row, kind: &str, at: Position) -> Result<Vec<Row>, Stop> {
        let (written, field) = (&item[kind], format!("{}.{kind}", at.field));
        let inner = Position { field: &field, ..at };
        let mut rows = match kind {
            "matrix" | "merge" if at.depth >= DEEPEST => refuse(format!("{field}: it is nested too deeply")),
            "matrix" => self.matrix(written, inner),
            "merge" => self.merge(written, inner),
            "list" => self.list(written, inner),
            "git" => self.git(written, inner),
            "clusters" => self.clusters(written, inner),
            _ => refuse(format!(
                "{field}: moorline has only the list, git, clusters, matrix and merge generators, and calls no \
                 forge or plugin"
            )),
        }?;
        if let Some(selector) =
            item.get("selector").filter(|_| at.depth < DEEPEST || self.applies_nested_selectors)
        {
            let selector: LabelSelector =
                read_fields(selector, &format!("{}.selector", at.field), "", self.secrecy)?;
            rows.retain(|row| selector.matches(&flattened(row)));
        }
        // A matrix's second generator may well have nothing for some rows of the first.
        self.met_empty |= rows.is_empty() && at.outer.is_empty();
        check_count(rows.len()).map_err(within(&field))?;
        Ok(rows)
    }

    /// A generator's own fields, with the outer row filled in.
    fn read<T: DeserializeOwned>(&self, written: &Value, at: Position) -> Result<T, Stop> {
        let mut own = written.clone();
        if let (Some(fields), false) = (own.as_object_mut(), at.outer.is_empty()) {
            fields.retain(|key, _| !READ_APART.split(' ').any(|apart| apart == key));
            own = self.dialect.filler(at.outer).value(&own, at.field).map_err(Stop::Refused)?;
        }
        read_fields(&own, at.field, READ_APART, self.secrecy)
    }

    /// A generator's `values` are templates over each of its rows.
    fn add_values(&self, rows: &mut [Row], written: &Value, at: Position) -> Result<(), Stop> {
        let Some(values) = written.get("values").filter(|values| **values != json!({})) else {
            return Ok(());
        };
        let field = format!("{}.values", at.field);
        read_fields::<BTreeMap<String, Option<String>>>(values, &field, "", self.secrecy)?;
        for row in rows {
            let mut visible = row.clone();
            visible.extend(at.outer.clone());
            let filled = self.dialect.filler(&visible).value(values, &field).map_err(Stop::Refused)?;
            self.dialect.add(row, Row::from_iter([("values".to_owned(), filled)]));
        }
        Ok(())
    }

    fn list(&self, written: &Value, at: Position) -> Result<Vec<Row>, Stop> {
        let ListGenerator { elements, elements_yaml } = self.read(written, at)?;
        let mut rows = Vec::new();
        for element in elements {
            let is_text = |(key, value): &(&String, &Value)| match value.as_object() {
                Some(values) if *key == "values" => values.values().all(Value::is_string),
                _ => value.is_string(),
            };
            if let Some((key, _)) = element.iter().find(|entry| !self.dialect.is_go() && !is_text(entry)) {
                return refuse(format!(
                    "{}.elements: {key} must be text, unless goTemplate is true",
                    at.field
                ));
            }
            let mut row = Row::new();
            self.dialect.add(&mut row, element);
            rows.push(row);
        }
        let field = format!("{}.elementsYaml", at.field);
        let documents =
            yaml::read(elements_yaml.as_bytes()).map_err(|error| Stop::Refused(error.in_file(&field)))?;
        if let Some(document) = documents.first() {
            rows.extend(read_fields::<Vec<Row>>(&document.value, &field, "", self.secrecy)?);
        }
        Ok(rows)
    }

    fn git(&mut self, written: &Value, at: Position) -> Result<Vec<Row>, Stop> {
        let generator: GitGenerator = self.read(written, at)?;
        let finder = repositories::Finder {
            known: self.known,
            installation: self.installation,
            project: self.project,
        };
        let artifact =
            finder.repository(&generator.url, &generator.revision).map_err(|it| it.within(at.field))?;
        let tree = self.known.files(&artifact).map_err(|stop| stop.within(at.field))?;
        let is_on = |name| self.installation.parameter(name) == Some("true");
        let matching = Matching {
            includes_hidden_folders: is_on("reposerver.include.hidden.directories"),
            has_new_file_globs: is_on("applicationsetcontroller.enable.new.git.file.globbing"),
        };
        let mut rows = generator.rows(&tree, self.dialect, matching).map_err(within(at.field))?;
        self.add_values(&mut rows, written, at)?;
        Ok(rows)
    }

    fn clusters(&mut self, written: &Value, at: Position) -> Result<Vec<Row>, Stop> {
        let ClusterGenerator { selector, flat_list } = self.read(written, at)?;
        let clusters = Clusters::find(self.known, self.installation)?;
        if !clusters.is_complete && self.known.deploys() {
            let namespace = &self.installation.namespace;
            return Err(Stop::Unavailable(format!(
                "{}: moorline may not list the Secrets in {namespace}",
                at.field
            )));
        } else if !clusters.is_complete {
            self.warnings.push(format!(
                "{}: with no cluster to read, it has only the clusters of git, the config and --assume",
                at.field
            ));
        }
        let mut rows = Vec::new();
        for cluster in &clusters.all {
            let mut row = Row::new();
            let (name, server, project) = (&cluster.name, &cluster.server, &cluster.project);
            let mut nested = json!({"name": name, "nameNormalized": normalize(name), "server": server, "project": project});
            match &cluster.labels {
                Some(labels) if selector.matches(labels) => {
                    nested["metadata"] = json!({"labels": labels, "annotations": cluster.annotations});
                }
                // Any selector leaves out the cluster that has no Secret.
                None if selector == LabelSelector::default() => {}
                _ => continue,
            }
            self.dialect.add(&mut row, nested.as_object().cloned().unwrap_or_default());
            rows.push(row);
        }
        self.add_values(&mut rows, written, at)?;
        Ok(if flat_list { vec![Row::from_iter([("clusters".to_owned(), json!(rows))])] } else { rows })
    }

    fn child(&mut self, item: &Row, index: usize, at: Position) -> Result<Vec<Row>, Stop> {
        let field = format!("{}.generators[{index}]", at.field);
        match kinds_of(item).collect::<Vec<_>>()[..] {
            [(kind, _)] => self.rows(item, kind, Position { field: &field, depth: at.depth + 1, ..at }),
            _ => refuse(format!("{field}: it must have exactly one generator")),
        }
    }

    fn matrix(&mut self, written: &Value, at: Position) -> Result<Vec<Row>, Stop> {
        let Combination { generators, merge_keys } =
            read_fields(written, at.field, "template", self.secrecy)?;
        let ([first, second], true) = (&generators[..], merge_keys.is_empty()) else {
            return refuse(format!("{}: it must have exactly two generators, and no mergeKeys", at.field));
        };
        let mut rows = Vec::new();
        for left in self.child(first, 0, at)? {
            let (mut outer, size) = (left.clone(), json!(left).to_string().len());
            outer.extend(at.outer.clone());
            for mut row in self.child(second, 1, Position { outer: &outer, ..at })? {
                let differs = |key: &&String| row.get(*key).is_some_and(|other| *other != left[*key]);
                if let Some(key) = left.keys().find(differs).filter(|_| !self.dialect.is_go()) {
                    return refuse(format!(
                        "{}: its generators give {key} different values; for two git generators, set pathParamPrefix",
                        at.field
                    ));
                }
                merge_values(&mut row, left.clone());
                rows.push(row);
                self.dialect.count(size).and(check_count(rows.len())).map_err(within(at.field))?;
            }
        }
        self.met_empty |= rows.is_empty();
        Ok(rows)
    }

    fn merge(&mut self, written: &Value, at: Position) -> Result<Vec<Row>, Stop> {
        let Combination { generators, merge_keys } =
            read_fields(written, at.field, "template", self.secrecy)?;
        if generators.len() < 2 || merge_keys.is_empty() {
            return refuse(format!("{}: it needs mergeKeys, and two or more generators", at.field));
        }
        let mut merged = BTreeMap::new();
        for (index, generator) in generators.iter().enumerate() {
            let (met_empty, mut by_key) = (self.met_empty, BTreeMap::new());
            for row in self.child(generator, index, at)? {
                let key = Value::from_iter(merge_keys.iter().map(|key| row.get(key).cloned()));
                if by_key.insert(key.to_string(), row).is_some() {
                    return refuse(format!(
                        "{}.generators[{index}]: two of its rows have the same mergeKeys",
                        at.field
                    ));
                }
            }
            if index == 0 {
                merged = by_key;
                continue;
            }
            // It only overrides, so no Application depends on its having rows.
            self.met_empty = met_empty;
            for (key, row) in by_key {
                if let Some(base) = merged.get_mut(&key) {
                    merge_values(base, row);
                }
            }
        }
        Ok(merged.into_values().collect())
    }
}

fn within(field: &str) -> impl Fn(String) -> Stop {
    move |error| Stop::Refused(format!("{field}: {error}"))
}
