//! HCL expressions over variables and parameters.

use std::collections::BTreeMap;
use std::fmt::Display;

use hcl::eval::{Context, ErrorKind, Evaluate};
use hcl_edit::expr::{BinaryOperator, Expression, UnaryOperator};
use hcl_edit::visit_mut::{self, VisitMut};
use serde_json::{Value, json};

use crate::functions;

/// These limits bound the stack and time that evaluating an expression takes.
const SOURCE_BYTES: usize = 4096;
const MOST_DEPTH: usize = 24;
const MOST_OPERATORS: usize = 60;
const MOST_LOOPS: usize = 2;

/// What an expression may refer to.
#[derive(Debug, Clone, Default)]
pub struct Scope {
    pub variables: BTreeMap<String, Value>,
    /// The value of each `coder_parameter`, by its block's name.
    pub parameters: BTreeMap<String, String>,
}

/// Why tfleet cannot evaluate an expression. The engine may still be able to.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub(crate) struct NotEvaluated(String);

impl NotEvaluated {
    fn because(cause: impl Display) -> Self {
        Self(cause.to_string())
    }
}

impl Scope {
    pub(crate) fn evaluate(&self, source: &str) -> Result<Value, NotEvaluated> {
        check_size(source)?;
        let mut expression = parse(source)?;
        let mut preparer = Preparer { context: self.context()?, loops: 0, fault: None };
        preparer.visit_expr_mut(&mut expression);
        preparer.fault.map_or(Ok(()), Err)?;
        let value = hcl::Expression::from(expression).evaluate(&preparer.context);
        serde_json::to_value(value.map_err(|error| NotEvaluated::because(error.kind()))?)
            .map_err(NotEvaluated::because)
    }

    fn context(&self) -> Result<Context<'static>, NotEvaluated> {
        let parameters: BTreeMap<_, _> =
            self.parameters.iter().map(|(name, value)| (name, json!({ "value": value }))).collect();
        let mut context = Context::new();
        for (name, value) in
            [("var", json!(self.variables)), ("data", json!({ "coder_parameter": parameters }))]
        {
            context.declare_var(name, hcl::to_value(value).map_err(NotEvaluated::because)?);
        }
        functions::declare(&mut context);
        Ok(context)
    }
}

fn parse(source: &str) -> Result<Expression, NotEvaluated> {
    hcl_edit::parser::parse_expr(&format!("(\n{source}\n)"))
        .map_err(|error| NotEvaluated::because(error.message()))
}

/// Brackets within strings count too, which errs on the safe side.
fn check_size(source: &str) -> Result<(), NotEvaluated> {
    let depths = source.chars().scan(0usize, |depth, c| {
        *depth = (*depth + usize::from("([{".contains(c)))
            .saturating_sub(usize::from(")]}".contains(c)));
        Some(*depth)
    });
    let operators = source.matches(|c| "!?-+*/%<>&|".contains(c)).count();
    if source.len() > SOURCE_BYTES || depths.max() > Some(MOST_DEPTH) || operators > MOST_OPERATORS
    {
        return Err(NotEvaluated::because("it is too long, or nested too deeply"));
    }
    Ok(())
}

/// Rewrites an expression to work around the `hcl` crate. `can` and `try` need arguments that may
/// fail, and the crate's arithmetic panics on overflow or division by zero.
struct Preparer {
    context: Context<'static>,
    loops: usize,
    fault: Option<NotEvaluated>,
}

impl Preparer {
    /// Returns `None` if the engine would fail too. Any other error is inconclusive, since the
    /// engine may convert types and succeed.
    fn attempt(&self, expression: &Expression) -> Result<Option<hcl::Value>, NotEvaluated> {
        match hcl::Expression::from(expression.clone()).evaluate(&self.context) {
            Ok(value) => Ok(Some(value)),
            Err(error) => match error.kind() {
                ErrorKind::FuncCall(_, cause) if cause == functions::FAILS => Ok(None),
                other => Err(NotEvaluated::because(other)),
            },
        }
    }

    fn replacement(&self, expression: &Expression) -> Result<Option<Expression>, NotEvaluated> {
        use BinaryOperator::{Div, Minus, Mod, Mul, Plus};
        let calculation = |sign: &str, left: &dyn Display, right: &Expression| {
            parse(&format!("{}(\"{sign}\", {left}, {right})", functions::CALCULATE)).map(Some)
        };
        let value = match expression {
            Expression::BinaryOp(it)
                if matches!(it.operator.value(), Plus | Minus | Mul | Div | Mod) =>
            {
                return calculation(it.operator.value().as_str(), &it.lhs_expr, &it.rhs_expr);
            }
            Expression::UnaryOp(it) if *it.operator.value() == UnaryOperator::Neg => {
                return calculation("-", &0, &it.expr);
            }
            Expression::FuncCall(call) if call.name.namespace.is_empty() => {
                let mut attempts = call.args.iter().map(|argument| self.attempt(argument));
                match call.name.name.as_str() {
                    "can" => attempts.next().transpose()?.map(|value| value.is_some().into()),
                    "try" => attempts.find_map(Result::transpose).transpose()?,
                    _ => None,
                }
            }
            _ => None,
        };
        Ok(value.map(|value| hcl::Expression::from(value).into()))
    }
}

impl VisitMut for Preparer {
    fn visit_expr_mut(&mut self, expression: &mut Expression) {
        self.loops += usize::from(matches!(expression, Expression::ForExpr(_)));
        visit_mut::visit_expr_mut(self, expression);
        if self.loops > MOST_LOOPS {
            self.fault = Some(NotEvaluated(format!("it has more than {MOST_LOOPS} loops")));
        }
        if self.fault.is_none() {
            match self.replacement(expression) {
                Ok(Some(replacement)) => *expression = replacement,
                Ok(None) => {}
                Err(fault) => self.fault = Some(fault),
            }
        }
    }

    fn visit_for_directive_mut(&mut self, _: &mut hcl_edit::template::ForDirective) {
        self.fault = Some(NotEvaluated::because("it has a loop within a string"));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn evaluate(source: &str) -> Result<Value, NotEvaluated> {
        let variables = json!({"n": 5, "s": "Héllo", "l": ["a", "b"], "zero": 0, "big": i64::MAX, "low": i64::MIN});
        let parameters = BTreeMap::from([("zone".into(), "eu".into())]);
        Scope { variables: serde_json::from_value(variables).unwrap(), parameters }.evaluate(source)
    }

    #[test]
    fn usual_conditions_and_tags_come_out_as_in_the_engine() {
        for (source, expected) in [
            ("var.n >= 1 && var.n <= 20", json!(true)),
            ("1 + 2 * 3 == 7 || false && false", json!(true)),
            ("!(var.n % 2 == 0)\n && floor(var.n) == var.n", json!(true)),
            (r#"contains(["a"], var.s) || length(var.l) == 2"#, json!(true)),
            (r#"can(regex("^[a-z]+$", var.s))"#, json!(false)),
            (r#"length(regexall("l", var.s))"#, json!(2)),
            (r#"alltrue([for it in var.l : contains(["a"], it)])"#, json!(false)),
            (r#"try(tonumber(var.s), 3)"#, json!(3)),
            (r#""${lower(var.s)}-${data.coder_parameter.zone.value}""#, json!("héllo-eu")),
            (r#"lookup({ eu = "x" }, "us", join("+", var.l))"#, json!("a+b")),
            ("-var.n / 5 - 1 - 1", json!(-3)),
            (r#"var.n > 3 ? "big" : "small""#, json!("big")),
        ] {
            assert_eq!(evaluate(source), Ok(expected), "{source}");
        }
    }

    #[test]
    fn what_the_engine_might_accept_is_never_taken_for_false() {
        let deep = "(".repeat(2000);
        let negated = "!".repeat(4000) + "true";
        for source in [
            r#"can(cidrhost(var.s, 0))"#,
            r#"can("5" > 3)"#,
            r#"can(regex("\\p{L}", var.s))"#,
            r#"can(regex("(?i)HÉ", var.s))"#,
            "var.other == 1",
            "5 % var.zero == 0",
            "[for a in var.l : [for b in var.l : [for c in var.l : c]]]",
            &deep,
            &negated,
        ] {
            assert!(evaluate(source).is_err(), "{source}");
        }
    }

    #[test]
    fn extreme_numbers_and_the_longest_sum_do_not_panic() {
        let sum = |terms| evaluate(&vec!["1"; terms].join("+"));
        assert_eq!(sum(20), Ok(json!(20)));
        // The parser counts each operator as a level, so its limit may come first.
        assert!(sum(MOST_OPERATORS + 1).ok().is_none_or(|value| value == MOST_OPERATORS + 1));
        for source in [
            "var.big * var.big",
            "var.big + var.big + var.big",
            "-var.low",
            "var.low - 1",
            "0 - var.big * 2",
        ] {
            assert!(evaluate(source).ok().is_none_or(|value| value.is_number()), "{source}");
        }
    }
}
