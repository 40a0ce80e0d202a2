//! Finds the policies of a set, and turns their values into violations.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};

use regorus::{Engine, Value};
use serde::Deserialize;
use tfleet_types::{Enforcement, PolicySet, Problem, Result, Violation};

use crate::files::{MANIFEST, is_for_tests};
use crate::program::{NamedRule, Program, explain};
use crate::with_large_stack;

/// Where the policies of HCP Terraform, Scalr and Spacelift look for the plan. Those of conftest have it
/// at the top. Each is added only for a set that names it, since `walk(input)` would see the plan twice.
const PLACES_OF_THE_PLAN: [&str; 3] = ["plan", "tfplan", "terraform"];

struct Policy {
    name: String,
    query: String,
    level: Enforcement,
    /// The query of conftest's `exception` rule, and the name by which that skips this policy.
    exception: Option<(String, String)>,
}

pub(crate) struct LoadedSet<'a> {
    set: &'a PolicySet,
    program: Program,
    policies: Vec<Policy>,
}

#[derive(Deserialize)]
struct Manifest {
    #[serde(default)]
    policy: BTreeMap<String, Listed>,
}

#[derive(Deserialize)]
struct Listed {
    query: String,
    enforcement_level: Option<String>,
}

fn listed_in(manifest: &str, enforcement: Enforcement, rules: &[NamedRule]) -> Result<Vec<Policy>> {
    let refuse = |fault: String| Problem::invalid(format!("{MANIFEST}: {fault}"));
    let Manifest { policy } = hcl::from_str(manifest).map_err(|error| refuse(error.to_string()))?;
    let read = |(name, Listed { query, enforcement_level })| {
        let level = match enforcement_level.as_deref() {
            None | Some("advisory") => Enforcement::Advisory,
            Some("mandatory") => enforcement,
            Some(other) => {
                return Err(refuse(format!(
                    "the level of `{name}` is {other:?}, not advisory or mandatory"
                )));
            }
        };
        if !rules.iter().any(|rule| format!("{query}.").starts_with(&(rule.path() + "."))) {
            return Err(refuse(format!(
                "policy `{name}` queries `{query}`, and there is no such rule"
            )));
        }
        Ok(Policy { name, query, level, exception: None })
    };
    policy.into_iter().map(read).collect()
}

fn by_name(enforcement: Enforcement, rules: &[NamedRule]) -> Vec<Policy> {
    let policy = |rule: &NamedRule| {
        let (kind, suffix) = rule.name.split_once('_').unwrap_or((&rule.name, ""));
        let level = match kind {
            "deny" | "violation" => enforcement,
            "warn" => Enforcement::Advisory,
            _ => return None,
        };
        let exception =
            rules.iter().find(|it| it.package == rule.package && it.name == "exception");
        let (query, exception) = (rule.path(), exception.map(|it| (it.path(), suffix.to_owned())));
        Some(Policy { name: query.trim_start_matches("data.").into(), query, level, exception })
    };
    rules.iter().filter_map(policy).collect()
}

fn message_of(value: &Value) -> String {
    match (value, &value["msg"]) {
        (Value::String(text), _) | (_, Value::String(text)) => text.to_string(),
        _ => serde_json::to_string(value).unwrap_or_default(),
    }
}

fn members(value: &Value) -> Vec<&Value> {
    match value {
        Value::Array(items) => items.iter().collect(),
        Value::Set(items) => items.iter().collect(),
        // `deny[msg] if {…}` gives an object whose keys are the messages.
        Value::Object(fields) => {
            fields.iter().map(|(key, it)| if *it == Value::Bool(true) { key } else { it }).collect()
        }
        Value::Undefined | Value::Bool(false) => Vec::new(),
        other => vec![other],
    }
}

fn ask(engine: &mut Engine, query: &str) -> Result<Value> {
    let results = engine.eval_query(format!("answer := {query}"), false).map_err(explain)?;
    Ok(results.result.first().map_or(Value::Undefined, |it| it.bindings["answer"].clone()))
}

impl Policy {
    fn messages(&self, engine: &mut Engine, must_be_defined: bool) -> Result<Vec<String>> {
        if let Some((query, name)) = &self.exception
            && members(&ask(engine, query)?)
                .into_iter()
                .flat_map(members)
                .any(|it| *it == Value::from(&**name))
        {
            return Ok(Vec::new());
        }
        match ask(engine, &self.query)? {
            Value::Undefined if must_be_defined => {
                Err(Problem::invalid(format!("`{}` is undefined", self.query)))
            }
            value => Ok(members(&value).into_iter().map(message_of).collect()),
        }
    }
}

impl<'a> LoadedSet<'a> {
    pub(crate) fn new(set: &'a PolicySet) -> Result<Self> {
        let mut files = set.files.clone();
        files.retain(|path, _| !is_for_tests(path));
        let program = Program::load(&files)?;
        let policies = match files.get(MANIFEST) {
            Some(manifest) => listed_in(manifest, set.enforcement, &program.rules)?,
            None => by_name(set.enforcement, &program.rules),
        };
        if policies.is_empty() {
            return Err(Problem::invalid("the set has no rules, so it would pass every plan")
                .hint(format!(
                    "name a rule `deny`, `violation` or `warn`, or list it in {MANIFEST}"
                )));
        }
        Ok(Self { set, program, policies })
    }

    pub(crate) fn count(&self) -> usize {
        self.policies.len()
    }

    pub(crate) fn evaluate(&self, plan: &Value, run: &Value) -> Result<Vec<Violation>> {
        let mut input = plan.clone();
        let fields =
            input.as_object_mut().map_err(|_| Problem::invalid("the plan is no JSON object"))?;
        for place in PLACES_OF_THE_PLAN.into_iter().filter(|it| self.program.fields.contains(*it)) {
            fields.insert(place.into(), plan.clone());
        }
        fields.insert("run".into(), run.clone());

        let next = AtomicUsize::new(0);
        let work = || {
            let (mut engine, mut found) = (self.program.engine.clone(), Vec::new());
            engine.set_input(input.clone());
            while let Some(policy) = self.policies.get(next.fetch_add(1, Ordering::Relaxed)) {
                let (level, messages) =
                    match policy.messages(&mut engine, self.set.files.contains_key(MANIFEST)) {
                        Ok(messages) => (policy.level, messages),
                        Err(error) => (
                            Enforcement::HardMandatory,
                            vec![format!("it could not be evaluated: {error}")],
                        ),
                    };
                let violation = |message| Violation {
                    set: self.set.name.clone(),
                    policy: policy.name.clone(),
                    level,
                    message,
                };
                found.extend(messages.into_iter().map(violation));
            }
            Ok(found)
        };
        let threads =
            std::thread::available_parallelism().map_or(1, usize::from).min(self.count()).min(4);
        std::thread::scope(|scope| {
            let started: Vec<_> = (0..threads).map(|_| with_large_stack(scope, work)).collect();
            let mut found =
                started.into_iter().map(|join| join()).collect::<Result<Vec<_>>>()?.concat();
            found.sort_by(|a, b| a.policy.cmp(&b.policy));
            Ok(found)
        })
    }
}
