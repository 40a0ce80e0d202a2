//! Finds what a unit includes, runs and depends on, by reading its files without running it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::rc::Rc;

use serde_json::Value;
use tfleet_files::paths::{join, name, parent, upwards};
use tfleet_hcl::ast::{Block, Body, Expression, Kind};
use tfleet_hcl::{parse_unit, reads_a_file};

use crate::{STACK_FILE, UNIT_FILES};

/// A marker at the start of an absolute path, which stands for the top directory of [`Files`].
const TOP: &str = "\u{1}";
const ANYTHING: &str = "*";
const READ_CONFIG: &str = "read_terragrunt_config";
/// Bounds the evaluation, since locals may refer to each other many times over.
const MOST_LOOKUPS: u32 = 10_000;
const MOST_DEPTH: u32 = 32;

/// A tree of files. Paths are relative to its top directory, which is the empty path.
pub trait Files {
    fn repository(&self) -> &str;
    /// Whether there is such a file or directory.
    fn has(&self, path: &str) -> bool;
    fn text(&self, file: &str) -> Option<String>;
    /// Resolves the path `way` from the directory `from`. Returns `None` if it leaves the tree.
    fn follow(&self, from: &str, way: &str, links: &mut Vec<String>) -> Option<String>;
}

#[derive(Default)]
pub struct References {
    /// The files, modules and glob patterns that the unit refers to.
    pub paths: BTreeSet<String>,
    /// The symlinks that were followed to reach `paths`.
    pub links: Vec<String>,
    /// The `paths` that the unit includes.
    pub includes: BTreeSet<String>,
    /// The `paths` that are module sources, in which the engine may run.
    pub sources: BTreeSet<String>,
    /// The unit's own file sets `source`, whether local or remote.
    pub names_a_source: bool,
    pub dependencies: BTreeSet<String>,
    pub terraform_binary: Option<String>,
    pub version_constraint: Option<String>,
    pub is_unclear: bool,
}

/// A file, and the directory that Terragrunt evaluates it for: the unit's directory for an included
/// file, and otherwise the file's own.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    file: String,
    from: String,
}

impl References {
    pub fn read(files: &impl Files, unit: &str) -> Self {
        let own = UNIT_FILES.iter().chain([&STACK_FILE]).map(|name| join(unit, name));
        let own = own.filter(|file| files.has(file));
        let mut reader = Reader {
            files,
            unit,
            at: Place { file: String::new(), from: String::new() },
            pending: own.map(|file| Place { file, from: unit.to_owned() }).collect(),
            bodies: BTreeMap::new(),
            lookups: 0,
            depth: 0,
            found: Self::default(),
        };
        let mut seen = BTreeSet::new();
        while let Some(place) = reader.pending.pop() {
            if seen.insert(place.clone()) {
                reader.at = place;
                reader.read_file();
            }
        }
        reader.found
    }
}

struct Reader<'a, F> {
    files: &'a F,
    unit: &'a str,
    at: Place,
    pending: Vec<Place>,
    bodies: BTreeMap<String, Rc<Body>>,
    lookups: u32,
    depth: u32,
    found: References,
}

fn way_between(from: &str, to: &str) -> String {
    tfleet_files::relative(Path::new(from), Path::new(to)).to_string_lossy().into_owned()
}

/// Evaluating expressions to strings.
impl<F: Files> Reader<'_, F> {
    /// The body of the current file. It is empty if the file is missing or does not parse.
    fn body(&mut self) -> Rc<Body> {
        let file = &self.at.file;
        Rc::clone(self.bodies.entry(file.clone()).or_insert_with(|| {
            let body = self.files.text(file).and_then(|it| parse_unit(file, &it));
            self.found.is_unclear |= body.is_none() && self.files.has(file);
            Rc::new(body.unwrap_or_default())
        }))
    }

    /// Looks something up in the file at `place`.
    fn within<T>(
        &mut self,
        place: Place,
        look: impl FnOnce(&mut Self, &Body) -> Option<T>,
    ) -> Option<T> {
        self.lookups += 1;
        if self.lookups > MOST_LOOKUPS || self.depth == MOST_DEPTH {
            self.found.is_unclear = true;
            return None;
        }
        let before = std::mem::replace(&mut self.at, place);
        self.depth += 1;
        let body = self.body();
        let found = look(self, &body);
        self.depth -= 1;
        self.at = before;
        found
    }

    fn with_local<T>(
        &mut self,
        place: Place,
        name: &str,
        look: impl FnOnce(&mut Self, &Expression) -> Option<T>,
    ) -> Option<T> {
        self.within(place, |this, body| {
            look(this, body.blocks("locals").find_map(|it| it.body.attribute(name))?)
        })
    }

    /// Evaluates `expression` to a string, with `*` for each part that cannot be determined.
    fn render(&mut self, expression: &Expression) -> String {
        let text = match &expression.kind {
            Kind::Literal(Value::String(text)) | Kind::Text(text) => Some(text.clone()),
            Kind::Template(pieces) => Some(pieces.iter().map(|it| self.render(it)).collect()),
            Kind::Traversal(..) => self.traverse(expression),
            Kind::Call(function, arguments) => self.call(function, arguments),
            _ => None,
        };
        text.unwrap_or_else(|| ANYTHING.into())
    }

    /// Evaluates a reference to a local of this file, an included file, or a config that it reads.
    fn traverse(&mut self, traversal: &Expression) -> Option<String> {
        let (start, names) = traversal.as_attributes()?;
        let (place, name) = match (start.as_variable(), names.as_slice()) {
            (Some("local"), [name]) => (self.at.clone(), name),
            (Some("local"), [config, "locals", name]) => {
                (self.with_local(self.at.clone(), config, Self::config_read_by)?, name)
            }
            (Some("include"), [label, "locals", name]) => (self.included(Some(label))?, name),
            (Some("include"), ["locals", name]) => (self.included(None)?, name),
            (None, ["locals", name]) => (self.config_read_by(start)?, name),
            _ => return None,
        };
        self.with_local(place, name, |this, value| Some(this.render(value)))
    }

    fn unit_file(&self, dir: &str) -> Option<String> {
        UNIT_FILES.iter().map(|name| join(dir, name)).find(|file| self.files.has(file))
    }

    fn config_read_by(&mut self, expression: &Expression) -> Option<Place> {
        let (READ_CONFIG, [path, ..]) = expression.as_call()? else { return None };
        let path = self.locate(path)?;
        let file = self.unit_file(&path).unwrap_or(path);
        Some(Place { from: parent(&file).to_owned(), file })
    }

    /// The included file with `label`. Without a label, the current file if it is an included one,
    /// or else the first include.
    fn included(&mut self, label: Option<&str>) -> Option<Place> {
        let from = self.at.from.clone();
        if label.is_none() && parent(&self.at.file) != from {
            return Some(self.at.clone());
        }
        let own = Place { file: self.unit_file(&from)?, from: from.clone() };
        self.within(own, |this, body| {
            let is_meant = |block: &&Block| label.is_none_or(|label| block.labels == [label]);
            let path = body.blocks("include").find(is_meant)?.body.attribute("path")?;
            Some(Place { file: this.locate(path)?, from })
        })
    }

    fn call(&mut self, function: &str, arguments: &[Expression]) -> Option<String> {
        let (from, repository) = (self.at.from.clone(), self.files.repository());
        let mut argument = |index: usize| arguments.get(index).map(|it| self.render(it));
        let from_top = match function {
            "dirname" => return argument(0).map(|path| path + "/.."),
            "abspath" | "mark_as_read" => return argument(0),
            "fileset" => return Some(format!("{}/{}", argument(0)?, argument(1)?)),
            "basename" => {
                let path = self.locate(arguments.first()?)?;
                return Some(name(&path).to_owned()).filter(|name| !name.is_empty());
            }
            "get_path_from_repo_root" => return Some(way_between(repository, &from)),
            "path_relative_to_include" => {
                return Some(way_between(&self.parent_dir(arguments), &from));
            }
            "path_relative_from_include" => {
                return Some(way_between(&from, &self.parent_dir(arguments)));
            }
            "find_in_parent_folders" => {
                let name = argument(0).unwrap_or_else(|| UNIT_FILES[0].into());
                // A missing file is a definite result too: the path matches nothing in the tree.
                let Some(found) = self.find_above(&name) else { return Some("/".into()) };
                found
            }
            "get_terragrunt_dir" => from,
            "get_original_terragrunt_dir" => self.unit.to_owned(),
            "get_parent_terragrunt_dir" => self.parent_dir(arguments),
            "get_repo_root" | "get_path_to_repo_root" => repository.to_owned(),
            _ => return None,
        };
        Some(format!("{TOP}/{from_top}"))
    }

    /// The directory of the included file that a function call with these `arguments` refers to.
    fn parent_dir(&mut self, arguments: &[Expression]) -> String {
        let included = self.included(arguments.first().and_then(Expression::as_str));
        included.map_or_else(|| self.at.from.clone(), |place| parent(&place.file).to_owned())
    }

    /// Finds `name` in a parent directory. Each path tried is recorded as a reference too, since a
    /// file there may just have been deleted.
    fn find_above(&mut self, name: &str) -> Option<String> {
        self.found.is_unclear |= name.contains(ANYTHING);
        for path in upwards(&self.at.from).skip(1).map(|dir| join(dir, name)) {
            if self.files.has(&path) {
                return Some(path);
            }
            self.found.paths.insert(path);
        }
        None
    }

    /// Resolves `text` from the directory `from`. A bare name counts as a path only if `must`.
    fn path(&mut self, from: &str, text: &str, must: bool) -> Option<String> {
        let (from, way) = match text.strip_prefix(TOP) {
            Some(way) => ("", way),
            None if text.starts_with("./") || text.starts_with("..") => (from, text),
            None if must && !text.starts_with('/') => (from, text),
            None => return None,
        };
        self.files.follow(from, way, &mut self.found.links)
    }

    fn locate(&mut self, expression: &Expression) -> Option<String> {
        let (text, from) = (self.render(expression), self.at.from.clone());
        self.path(&from, &text, true)
    }
}

/// Recording the paths that a file refers to.
impl<F: Files> Reader<'_, F> {
    fn read_file(&mut self) {
        let body = self.body();
        if self.at.from == self.unit {
            let mut setting =
                |name| Some(self.render(body.attribute(name)?)).filter(|it| !it.contains(ANYTHING));
            let binary = setting("terraform_binary");
            let constraint = setting("terraform_version_constraint");
            // The unit's own file comes first, and overrules those that it includes.
            let found = &mut self.found;
            found.terraform_binary = found.terraform_binary.take().or(binary);
            found.version_constraint = found.version_constraint.take().or(constraint);
        }
        self.visit_body(&body);
    }

    fn note(&mut self, expression: &Expression, must: bool) {
        let text = self.render(expression);
        self.found.is_unclear |= must && text.starts_with(ANYTHING);
        self.note_text(&text, must);
        // A path may be part of a flag or of a command.
        let words = text.split(|c: char| c.is_whitespace() || "\"'=;".contains(c));
        words.filter(|word| *word != text).for_each(|word| self.note_text(word, false));
    }

    /// In an included file, functions resolve paths from that file's directory, and everything else
    /// from the unit's. So both are tried.
    fn note_text(&mut self, text: &str, must: bool) {
        let Place { file, from } = self.at.clone();
        for start in BTreeSet::from([from.as_str(), parent(&file)]) {
            // Skip a directory above the unit: it is only a base for a longer path,
            // which is recorded.
            let path =
                self.path(start, text, must).filter(|it| upwards(&from).all(|dir| dir != it));
            self.found.paths.extend(path);
        }
    }

    /// Queues a file to read. If its path is computed, its own references cannot be known.
    fn read_later(&mut self, place: Place) {
        self.found.is_unclear |= place.file.contains(ANYTHING);
        self.found.paths.insert(place.file.clone());
        self.pending.push(place);
    }

    fn include(&mut self, path: &Expression) {
        let Some(file) = self.locate(path) else { return };
        self.found.includes.insert(file.clone());
        self.read_later(Place { file, from: self.at.from.clone() });
    }

    /// Unlike other paths, a source may well be a directory above the unit.
    fn note_source(&mut self, source: &Expression) {
        let (text, from) = (self.render(source), self.at.from.clone());
        self.found.names_a_source |= parent(&self.at.file) == self.unit;
        if text.contains([':', '?']) {
            return;
        }
        let is_local = [TOP, ".", ANYTHING].iter().any(|start| text.starts_with(start));
        self.found.is_unclear |= is_local && text.contains(ANYTHING);
        let path = self.path(&from, &text, true).filter(|it| is_local || self.files.has(it));
        self.found.paths.extend(path.clone());
        self.found.sources.extend(path);
    }

    fn depend_on(&mut self, expression: &Expression) {
        let Some(path) = self.locate(expression) else { return };
        let is_file = UNIT_FILES.contains(&name(&path));
        self.found.dependencies.insert(if is_file { parent(&path).to_owned() } else { path });
    }
}

/// Walking a file.
impl<F: Files> Reader<'_, F> {
    fn visit_body(&mut self, body: &Body) {
        body.attributes.iter().for_each(|(_, value)| self.visit_expr(value));
        body.blocks.iter().for_each(|block| self.visit_block(block));
    }

    fn visit_block(&mut self, block: &Block) {
        let value = |name| block.body.attribute(name);
        match block.kind.as_str() {
            // These blocks only order units. A dependency's change matters only once it is applied.
            "dependency" => {
                value("config_path").into_iter().for_each(|it| self.depend_on(it));
                let others = block.body.attributes.iter().filter(|(name, _)| name != "config_path");
                others.for_each(|(_, value)| self.visit_expr(value));
            }
            "dependencies" => {
                let paths = value("paths").and_then(Expression::as_tuple);
                paths.into_iter().flatten().for_each(|path| self.depend_on(path));
            }
            "include" => value("path").into_iter().for_each(|path| self.include(path)),
            "terraform" => {
                value("source").into_iter().for_each(|source| self.note_source(source));
                self.visit_body(&block.body);
            }
            _ => self.visit_body(&block.body),
        }
    }

    fn visit_expr(&mut self, expression: &Expression) {
        let reads = |name: &str| {
            reads_a_file(name)
                || name.starts_with("read_t")
                || name.ends_with("_as_read")
                || name == "sops_decrypt_file"
        };
        match expression.as_call() {
            Some((READ_CONFIG, args)) => {
                self.config_read_by(expression).into_iter().for_each(|it| self.read_later(it));
                args.iter().skip(1).for_each(|other| self.visit_expr(other));
            }
            Some(("fileset", _)) => self.note(expression, true),
            Some((name, args)) if reads(name) => {
                args.iter().take(1).for_each(|path| self.note(path, true));
                args.iter().skip(1).for_each(|other| self.visit_expr(other));
            }
            Some(("dirname", _)) => self.note(expression, false),
            _ => {
                self.note(expression, false);
                expression.children().into_iter().for_each(|child| self.visit_expr(child));
            }
        }
    }
}
