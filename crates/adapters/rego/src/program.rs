//! Loads Rego files and their data into the interpreter.

use std::collections::{BTreeMap, BTreeSet};
use std::num::{NonZeroU32, NonZeroUsize};
use std::ops::Range;

use regorus::unstable::{Expr, Import, Lexer, Module, Ref, Rule, RuleHead, Token, TokenKind};
use regorus::utils::get_path_string;
use regorus::{Engine, PolicyLengthConfig, Value};
use tfleet_types::{PolicyFiles, Problem, Result, shorten};

use crate::heads::{move_head_terms, pair_heads_and_bodies};
use crate::locals::declare_locals;
use crate::loops::require_collections;
use crate::negation::require_operands;
use crate::pushdown::push_down;
use crate::syntax::split_reference;
use crate::{builtins, metadata};

/// Words that a parenthesis may follow without being a call.
const KEYWORDS: [&str; 9] = ["not", "in", "if", "else", "with", "as", "every", "some", "set"];

/// A rule that is no function.
pub(crate) struct NamedRule {
    pub(crate) file: String,
    /// As in `data.main`.
    pub(crate) package: String,
    pub(crate) name: String,
}

impl NamedRule {
    pub(crate) fn path(&self) -> String {
        format!("{}.{}", self.package, self.name)
    }
}

pub(crate) struct Program {
    pub(crate) engine: Engine,
    /// One for each path.
    pub(crate) rules: Vec<NamedRule>,
    /// Every word in the sources that follows a dot or is a string.
    pub(crate) fields: BTreeSet<String>,
}

/// The interpreter's errors span several lines, with an excerpt that may be out of date.
pub(crate) fn explain(error: impl std::fmt::Display) -> Problem {
    let text = format!("{error:#}");
    let place = text.lines().filter_map(|line| line.trim().strip_prefix("--> ")).next_back();
    let cause = text.rsplit_once("error: ").map_or(&*text, |(_, cause)| cause).trim();
    let place = place.map(|place| format!("{place}: ")).unwrap_or_default();
    Problem::invalid(shorten(&format!("{place}{cause}"), 1000))
}

fn new_engine() -> Engine {
    let mut engine = Engine::new();

    engine.set_gather_prints(true);
    let most = const { NonZeroUsize::new(1 << 28).unwrap() };
    let max_col = const { NonZeroU32::new(1 << 28).unwrap() };
    engine.set_policy_length_config(PolicyLengthConfig {
        max_col,
        max_file_bytes: most,
        max_lines: most,
    });
    engine
}

/// Each file is Rego v1, or else v0.
fn add_module(engine: &mut Engine, path: &str, text: &str) -> Result<()> {
    let mut add = |is_v0| {
        engine.set_rego_v0(is_v0);
        engine.add_policy(path.into(), text.into()).map(drop).map_err(explain)
    };
    add(false).or_else(|as_v1| {
        add(true).map_err(
            |as_v0| if as_v1.message.contains("keyword is required") { as_v0 } else { as_v1 },
        )
    })
}

/// A data file's contents go below the names of its directories.
fn add_data(engine: &mut Engine, path: &str, text: &str) -> Result<()> {
    let parsed = if path.ends_with(".json") {
        Value::from_json_str(text)
    } else {
        Value::from_yaml_str(text)
    };
    let refuse = |error| Problem::invalid(format!("{path}: {}", explain(error)));
    let data = parsed.map_err(refuse)?;
    if data == Value::Null {
        return Ok(());
    }
    let below =
        |data, dir: &str| Value::from(std::collections::BTreeMap::from([(Value::from(dir), data)]));
    engine.add_data(path.rsplit('/').skip(1).fold(data, below)).map_err(refuse)
}

fn path_of(expression: &Expr, document: Option<&str>) -> Result<String> {
    get_path_string(expression, document).map_err(explain)
}

/// The rule's head, and whether it is a function's.
pub(crate) fn head_of(rule: &Rule) -> (&Expr, bool) {
    match rule {
        Rule::Default { refr, args, .. } => (refr, !args.is_empty()),
        Rule::Spec { head: RuleHead::Func { refr, .. }, .. } => (refr, true),
        Rule::Spec { head: RuleHead::Compr { refr, .. } | RuleHead::Set { refr, .. }, .. } => {
            (refr, false)
        }
    }
}

/// The leading part of a head: `deny` of `deny[msg]`, and `a.b` of `a.b[c]`.
fn name_of(head: &Expr) -> Result<String> {
    match head {
        Expr::RefBrack { refr, .. } => name_of(refr),
        _ => path_of(head, None),
    }
}

fn tokens_of(module: &Module) -> Result<Vec<Token>> {
    let mut lexer = Lexer::new(&module.package.span.source);
    lexer.set_max_col(NonZeroU32::MAX);
    let all = std::iter::from_fn(|| {
        Some(lexer.next_token()).filter(|it| !matches!(it, Ok(Token(TokenKind::Eof, _))))
    });
    all.collect::<Result<_, _>>().map_err(explain)
}

struct Call<'a> {
    name: &'a str,
    line: u32,
    range: Range<usize>,
}

fn calls_in<'a>(text: &'a str, tokens: &'a [Token]) -> impl Iterator<Item = Call<'a>> {
    let is_name =
        |it: &Token| it.0 == TokenKind::Ident || it.0 == TokenKind::Symbol && it.1.text() == ".";
    let chains = tokens.chunk_by(move |a, b| is_name(a) && is_name(b) && a.1.end == b.1.start);
    chains.filter_map(|chain| {
        let (first, last) = (chain.first()?, chain.last()?);
        let range = first.1.start as usize..last.1.end as usize;
        let is_call = first.0 == TokenKind::Ident && text[range.end..].starts_with('(');
        let name = &text[range.clone()];
        (is_call && !KEYWORDS.contains(&name)).then_some(Call { name, line: first.1.line, range })
    })
}

/// Where the call whose parenthesis is at `open` ends, if it has one argument.
fn end_of_only_argument(tokens: &[Token], open: usize) -> Option<usize> {
    let mut depth = 0;
    let is_symbol = |it: &Token| !matches!(it.0, TokenKind::String | TokenKind::RawString);
    for Token(_, span) in tokens.iter().filter(|it| it.1.start as usize >= open && is_symbol(it)) {
        match (span.text(), depth) {
            (",", 1) => return None,
            (")", 1) => return Some(span.end as usize),
            ("(" | "set(" | "[" | "{", _) => depth += 1,
            (")" | "]" | "}", _) => depth -= 1,
            _ => {}
        }
    }
    None
}

/// Changes to a module's text. They should add no line, so that errors name the right one.
pub(crate) type Edits = Vec<(Range<usize>, String)>;

/// Finds the edits for a module, given the names of the rules and imports that it can see.
type Rewrite = fn(&Module, &BTreeSet<&str>) -> Edits;

fn rewritten(mut parser: Engine, rewrite: Rewrite) -> Result<Engine> {
    let (modules, mut engine) = (parser.get_modules(), new_engine());
    let mut rules = BTreeMap::<_, Vec<_>>::new();
    for module in modules {
        let roots = module.policy.iter().map(|rule| split_reference(head_of(rule).0).0);
        let names = roots.map(|it| it.span().text());
        rules.entry(path_of(&module.package.refr, None)?).or_default().extend(names);
    }
    for module in modules {
        let rules = rules[&path_of(&module.package.refr, None)?].iter().copied();
        let globals = rules.chain(module.imports.iter().map(alias_of)).collect();
        add_edited(&mut engine, module, rewrite(module, &globals))?;
    }
    Ok(engine)
}

/// Adds `module` to `engine`, with `edits` made.
fn add_edited(engine: &mut Engine, module: &Module, mut edits: Edits) -> Result<()> {
    let source = &module.package.span.source;
    let mut text = source.contents().to_owned();
    edits.sort_by_key(|(range, _)| std::cmp::Reverse((range.start, range.end)));
    edits.into_iter().for_each(|(range, new)| text.replace_range(range, &new));
    add_module(engine, source.file(), &text)
}

fn alias_of(import: &Import) -> &str {
    match (&import.r#as, &*import.refr) {
        (Some(name), _) | (_, Expr::RefDot { field: (name, _), .. }) => name.text(),
        (_, Expr::RefBrack { index, .. }) => index.span().text(),
        (_, whole) => whole.span().text(),
    }
}

/// Resolves each call now. At run time, the interpreter may take an unknown function for an undefined
/// value, and so let a plan pass.
fn resolve_calls(module: &Module, tokens: &[Token], functions: &BTreeSet<String>) -> Result<Edits> {
    let source = &module.package.span.source;
    let (package, mut edits) = (path_of(&module.package.refr, Some("data"))?, Edits::new());
    let mut aliases = Vec::new();
    for import in &module.imports {
        aliases.push((alias_of(import), path_of(&import.refr, None)?));
    }
    for Call { name, line, range } in calls_in(source.contents(), tokens) {
        let first = name.split('.').next().unwrap_or(name);
        let imported = aliases
            .iter()
            .find(|(alias, _)| *alias == first)
            .map(|(_, path)| name.replacen(first, path, 1));
        if functions.contains(name) || functions.contains(&format!("{package}.{name}")) {
            continue;
        }
        if let Some(path) =
            imported.filter(|path| functions.contains(path)).or(builtins::renamed(name))
        {
            edits.push((range, path));
        } else if let Some(value) = metadata::value_of(name, module, line)? {
            edits.push((range.start..range.end + "()".len(), value));
        } else if name == "walk"
            && let Some(end) = end_of_only_argument(tokens, range.end)
        {
            edits.extend([(range, builtins::ALL_PAIRS.into()), (end..end, "[_]".into())]);
        } else if !builtins::has(name) {
            let message = format!("{}:{line}: there is no function `{name}`", source.file());
            return Err(Problem::invalid(message)
                .hint("docs/guides/policy.md lists the builtins that tfleet lacks"));
        }
    }
    Ok(edits)
}

impl Program {
    pub(crate) fn load(files: &PolicyFiles) -> Result<Self> {
        let (mut parser, mut engine) = (new_engine(), new_engine());
        for (path, text) in files {
            match path.rsplit('.').next() {
                Some("rego") => add_module(&mut parser, path, &text.replace("\r\n", "\n"))?,
                Some("json" | "yaml" | "yml") => add_data(&mut engine, path, text)?,
                _ => {}
            }
        }

        let rewrites: [Rewrite; 6] = [
            pair_heads_and_bodies,
            move_head_terms,
            declare_locals,
            require_operands,
            push_down,
            require_collections,
        ];
        let mut parser = rewrites.into_iter().try_fold(parser, rewritten)?;
        let modules = parser.get_modules();
        let functions = functions_of(modules)?;
        if let Some(first) = modules.first() {
            builtins::add_to(&mut engine, &first.package.refr)?;
        }
        let (mut program, mut paths) =
            (Self { engine, rules: Vec::new(), fields: BTreeSet::new() }, BTreeSet::new());
        for module in modules {
            let tokens = tokens_of(module)?;
            let mut edits = resolve_calls(module, &tokens, &functions)?;
            edits.extend(program.take_rules(module, &mut paths)?);
            let fields = tokens
                .windows(2)
                .filter(|it| it[0].1.text() == "." || it[1].0 == TokenKind::String);
            program.fields.extend(fields.map(|it| it[1].1.text().to_owned()));
            add_edited(&mut program.engine, module, edits)?;
        }
        // The first query makes the interpreter check the modules.
        program.engine.eval_query("true".into(), false).map_err(explain)?;
        Ok(program)
    }

    /// Tests of the same name are numbered, as in OPA. Otherwise one that passes would hide the others.
    fn take_rules(&mut self, module: &Module, paths: &mut BTreeSet<String>) -> Result<Edits> {
        let (package, mut edits) = (path_of(&module.package.refr, Some("data"))?, Edits::new());
        for (head, _) in
            module.policy.iter().map(|rule| head_of(rule)).filter(|(_, is_function)| !is_function)
        {
            let (file, name) = (module.package.span.source.file().clone(), name_of(head)?);
            let mut rule = NamedRule { file, package: package.clone(), name };
            if rule.name.starts_with("test_") && paths.contains(&rule.path()) {
                let start = head.span().start as usize;
                let range = start..start + rule.name.len();
                rule.name = format!("{}_{}_{}", rule.name, head.span().line, paths.len());
                edits.push((range, rule.name.clone()));
            }
            if paths.insert(rule.path()) {
                self.rules.push(rule);
            }
        }
        Ok(edits)
    }
}

fn functions_of(modules: &[Ref<Module>]) -> Result<BTreeSet<String>> {
    let mut functions = BTreeSet::new();
    for module in modules {
        let package = path_of(&module.package.refr, Some("data"))?;
        for (head, _) in
            module.policy.iter().map(|rule| head_of(rule)).filter(|(_, is_function)| *is_function)
        {
            functions.insert(path_of(head, Some(&package))?);
        }
    }
    Ok(functions)
}
