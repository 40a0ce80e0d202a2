//! Evaluates constant expressions, the only kind that a var file or a default may hold.

use serde_json::{Map, Value};

use super::ast::{Expression, Kind, Loop, Step, Target, Yield};
use crate::text;

/// The operators, from those that bind tightest.
const PRECEDENCE: [&[&str]; 6] =
    [&["*", "/", "%"], &["+", "-"], &["<", "<=", ">", ">="], &["==", "!="], &["&&"], &["||"]];
/// Limits the steps and bytes that one file's loops may use, since nested loops multiply both.
const LOOP_BUDGET: usize = 2_000_000;

pub(super) struct Evaluator<'a> {
    /// The variables of the loops that are running, the innermost last.
    scope: Vec<(&'a str, Value)>,
    budget: usize,
}

impl<'a> Evaluator<'a> {
    pub(super) fn new() -> Self {
        Self { scope: Vec::new(), budget: LOOP_BUDGET }
    }

    /// Returns `None` if the expression has a reference, a function call or an error. The engine
    /// reports errors later.
    pub(super) fn value(&mut self, expression: &'a Expression) -> Option<Value> {
        let value = self.compute(&expression.kind)?;
        if !self.scope.is_empty() {
            // Once the budget is used up, every later loop in the file fails too.
            self.budget = self.budget.saturating_sub(size(&value));
            return (self.budget > 0).then_some(value);
        }
        Some(value)
    }

    fn compute(&mut self, kind: &'a Kind) -> Option<Value> {
        match kind {
            Kind::Literal(value) => Some(value.clone()),
            Kind::Text(text) => Some(text.as_str().into()),
            Kind::Variable(name) => {
                self.scope.iter().rfind(|it| it.0 == name).map(|it| it.1.clone())
            }
            Kind::Template(pieces) => match &pieces[..] {
                [only] => self.value(only),
                _ => pieces
                    .iter()
                    .map(|it| self.text(it))
                    .collect::<Option<String>>()
                    .map(Value::from),
            },
            Kind::Tuple(items) => items.iter().map(|item| self.value(item)).collect(),
            Kind::Object(members) => {
                members.iter().map(|(key, value)| self.text(key).zip(self.value(value))).collect()
            }
            Kind::Call(..) => None,
            Kind::Traversal(start, steps) => {
                let start = self.value(start)?;
                steps.iter().try_fold(start, |value, step| self.step(value, step))
            }
            Kind::Unary("!", operand) => Some((!self.flag(operand)?).into()),
            Kind::Unary(_, operand) => operate(&0.into(), "-", &self.value(operand)?),
            Kind::Binary(first, rest) => self.binary(first, rest),
            Kind::Conditional(cases, otherwise) => self.conditional(cases, otherwise),
            Kind::For(head, made) => self.run(head, made),
        }
    }

    fn text(&mut self, expression: &'a Expression) -> Option<String> {
        text(&self.value(expression)?)
    }

    fn flag(&mut self, expression: &'a Expression) -> Option<bool> {
        as_flag(&self.value(expression)?)
    }

    fn step(&mut self, mut value: Value, step: &'a Step) -> Option<Value> {
        let member = match step {
            Step::Attribute(name) => value.get_mut(name),
            Step::Index(index) if value.is_array() => {
                value.get_mut(self.text(index)?.parse::<usize>().ok()?)
            }
            Step::Index(key) => value.get_mut(self.text(key)?),
            Step::Splat => None,
        };
        member.map(Value::take)
    }

    fn binary(&mut self, first: &'a Expression, rest: &'a [(&str, Expression)]) -> Option<Value> {
        let mut terms = vec![("", self.value(first)?)];
        for (operator, operand) in rest {
            terms.push((operator, self.value(operand)?));
        }
        for level in PRECEDENCE {
            for (operator, right) in std::mem::take(&mut terms) {
                match terms.last_mut().filter(|_| level.contains(&operator)) {
                    Some((_, left)) => *left = operate(left, operator, &right)?,
                    None => terms.push((operator, right)),
                }
            }
        }
        terms.pop().map(|(_, value)| value)
    }

    fn conditional(
        &mut self,
        cases: &'a [(Expression, Expression)],
        otherwise: &'a Expression,
    ) -> Option<Value> {
        // The branch that is not chosen may have an error, but its type affects the result's type.
        let mut result = self.value(otherwise);
        for (condition, then) in cases.iter().rev() {
            let (then, holds) = (self.value(then), self.flag(condition));
            let (chosen, other) = if holds == Some(true) { (then, result) } else { (result, then) };
            result = holds.and(chosen).map(|chosen| match other {
                Some(Value::String(_)) => text(&chosen).map_or(chosen, Value::from),
                _ => chosen,
            });
        }
        result
    }

    fn run(&mut self, head: &'a Loop, made: &'a Yield) -> Option<Value> {
        let mut elements: Vec<(Value, Value)> = match self.value(&head.collection)? {
            Value::Array(items) => (0..).map(Value::from).zip(items).collect(),
            Value::Object(members) => members.into_iter().map(|(k, v)| (k.into(), v)).collect(),
            _ => return None,
        };
        elements.sort_by(|(a, _), (b, _)| a.as_str().cmp(&b.as_str()));
        let (outside, mut items, mut members) = (self.scope.len(), Vec::new(), Map::new());
        for (key, value) in elements {
            self.scope.extend(head.key.as_deref().map(|name| (name, key)));
            self.scope.push((&head.value, value));
            let added = self.add(made, &mut items, &mut members);
            self.scope.truncate(outside);
            added?;
        }
        match made.into {
            Target::Tuple => Some(items.into()),
            Target::Object { .. } => Some(members.into()),
            Target::Text => items.iter().map(text).collect::<Option<String>>().map(Value::from),
        }
    }

    fn add(
        &mut self,
        Yield { into, value, condition }: &'a Yield,
        items: &mut Vec<Value>,
        members: &mut Map<String, Value>,
    ) -> Option<()> {
        if !condition.as_ref().map_or(Some(true), |condition| self.flag(condition))? {
            return Some(());
        }
        let value = self.value(value)?;
        match into {
            Target::Object { key, grouped: true } => {
                let group = members.entry(self.text(key)?).or_insert(Value::Array(Vec::new()));
                group.as_array_mut()?.push(value);
            }
            Target::Object { key, .. } => drop(members.insert(self.text(key)?, value)),
            Target::Tuple | Target::Text => items.push(value),
        }
        Some(())
    }
}

fn size(value: &Value) -> usize {
    1 + match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(size).sum(),
        Value::Object(members) => members.iter().map(|(key, it)| key.len() + size(it)).sum(),
        _ => 0,
    }
}

/// Converts a value to a `bool` as the engines do.
pub(crate) fn as_flag(value: &Value) -> Option<bool> {
    match value.as_str() {
        Some("true" | "1") => Some(true),
        Some("false" | "0") => Some(false),
        _ => value.as_bool(),
    }
}

fn operate(left: &Value, operator: &str, right: &Value) -> Option<Value> {
    let operands = || text(left).zip(text(right));
    let whole = || operands().and_then(|(a, b)| a.parse::<i64>().ok().zip(b.parse::<i64>().ok()));
    let real = || operands().and_then(|(a, b)| a.parse::<f64>().ok().zip(b.parse::<f64>().ok()));
    // Whole numbers stay exact where they can.
    let calculate = |exact: fn(i64, i64) -> Option<i64>, near: fn(f64, f64) -> f64| {
        let exact = whole().and_then(|(a, b)| exact(a, b)).map(Value::from);
        exact.or_else(|| real().and_then(|(a, b)| number(near(a, b))))
    };
    let holds = match operator {
        "+" => return calculate(i64::checked_add, |a, b| a + b),
        "-" => return calculate(i64::checked_sub, |a, b| a - b),
        "*" => return calculate(i64::checked_mul, |a, b| a * b),
        "%" => return calculate(i64::checked_rem, |a, b| a % b),
        "/" => return calculate(|_, _| None, |a, b| a / b),
        "==" => left == right,
        "!=" => left != right,
        "&&" => as_flag(left)? & as_flag(right)?,
        "||" => as_flag(left)? | as_flag(right)?,
        "<" => real().map(|(a, b)| a < b)?,
        "<=" => real().map(|(a, b)| a <= b)?,
        ">" => real().map(|(a, b)| a > b)?,
        _ => real().map(|(a, b)| a >= b)?,
    };
    Some(holds.into())
}

/// Converts to JSON, writing a whole number as an integer, as the engines do.
pub(super) fn number(number: f64) -> Option<Value> {
    if number.fract() == 0.0 && number.abs() < 2f64.powi(53) {
        return Some((number as i64).into());
    }
    serde_json::Number::from_f64(number).map(Value::Number)
}
