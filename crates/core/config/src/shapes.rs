//! Which machines a pool's jobs may ask for.

use std::num::NonZeroU32;

use globset::Glob;
use serde::Deserialize;
use tfleet_types::{JobShape, Problem, ProblemCode, ShapeKey, ShapeName, checked_text, require};

use crate::Pool;

checked_text!(
    /// A glob over instance types or images.
    ShapeGlob,
    "pattern",
    |text| require(
        (1..=200).contains(&text.len())
            && text.chars().all(|c| c.is_ascii_alphanumeric() || "._-:/*?".contains(c))
            && Glob::new(text).is_ok(),
        "write an instance type or an image, with `*` or `?` where it may differ"
    )
);

/// Which shapes a pool's jobs may ask for. A key without a rule accepts any value, except for
/// `image` and any key that could bypass another key's rule.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ShapePolicy {
    pub blocked: Vec<ShapeKey>,
    pub instance_type: NameRule,
    pub cpu: NumberRule,
    pub memory_mib: NumberRule,
    pub disk_gib: NumberRule,
    pub image: NameRule,
    /// The keys that the pool's provider cannot set, whatever the rules say.
    #[serde(skip)]
    pub unsupported: Vec<ShapeKey>,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct NameRule {
    pub allowed: Option<Vec<ShapeGlob>>,
    pub denied: Vec<ShapeGlob>,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct NumberRule {
    pub allowed: Option<Vec<NonZeroU32>>,
    pub denied: Vec<NonZeroU32>,
    pub max: Option<NonZeroU32>,
}

/// Describes the list (`allowed` or `denied`) that rejects a value, as the end of a message.
fn broken_list<T: ToString>(
    allowed: Option<&[T]>,
    denied: &[T],
    matches: impl Fn(&T) -> bool,
) -> Option<String> {
    if let Some(entry) = denied.iter().find(|entry| matches(entry)) {
        return Some(format!("denied` has {}", entry.to_string()));
    }
    let allowed = allowed.filter(|allowed| !allowed.iter().any(matches))?;
    Some(match allowed.iter().map(T::to_string).collect::<Vec<_>>().join(", ") {
        none if none.is_empty() => "allowed` lists nothing".to_owned(),
        some => format!("allowed` has only {some}"),
    })
}

impl NameRule {
    /// With `needs_a_list`, a missing `allowed` list allows nothing.
    fn broken_by(&self, name: &ShapeName, needs_a_list: bool) -> Option<String> {
        let allowed = self.allowed.as_deref().or(needs_a_list.then_some(&[]));
        broken_list(allowed, &self.denied, |glob| {
            Glob::new(glob.as_str())
                .is_ok_and(|it| tfleet_types::matcher_of(&it).is_match(name.as_str()))
        })
    }
}

impl NumberRule {
    /// The largest value that the rule allows, if it has an upper bound.
    pub fn largest(&self) -> Option<NonZeroU32> {
        let listed = self.allowed.iter().flatten().copied().max();
        listed.into_iter().chain(self.max).min()
    }

    fn broken_by(&self, number: NonZeroU32, needs_a_bound: bool) -> Option<String> {
        if needs_a_bound && self.largest().is_none() {
            return Some("max` must be set, since `instance_type` has a rule".into());
        }
        let too_large = self.max.filter(|max| number > *max).map(|max| format!("max` is {max}"));
        broken_list(self.allowed.as_deref(), &self.denied, |entry| *entry == number).or(too_large)
    }
}

impl ShapePolicy {
    fn broken_rule(&self, key: ShapeKey, shape: &JobShape) -> Option<String> {
        if self.unsupported.contains(&key) {
            return Some("its provider has no such setting".into());
        }
        if self.blocked.contains(&key) {
            return Some("`shapes.blocked` lists it".into());
        }
        // An instance type and a size both choose the machine, so neither may bypass the other's
        // rule.
        let limits_type = self.instance_type != NameRule::default();
        let limits_size = [&self.cpu, &self.memory_mib] != [&NumberRule::default(); 2];
        let part = match key {
            ShapeKey::InstanceType => {
                self.instance_type.broken_by(shape.instance_type.as_ref()?, limits_size)
            }
            ShapeKey::Cpu => self.cpu.broken_by(shape.cpu?, limits_type),
            ShapeKey::MemoryMib => self.memory_mib.broken_by(shape.memory_mib?, limits_type),
            ShapeKey::DiskGib => self.disk_gib.broken_by(shape.disk_gib?, false),
            // An image runs before the agent does, and so could read every token.
            ShapeKey::Image => self.image.broken_by(shape.image.as_ref()?, true),
            ShapeKey::Spot => None,
        };
        Some(format!("`shapes.{}.{}", key.as_str(), part?))
    }
}

impl Pool {
    /// Refuses a shape that the pool's jobs may not ask for, and names the rule that it breaks.
    pub fn check_shape(&self, shape: &JobShape) -> Result<(), Problem> {
        for key in ShapeKey::ALL {
            let Some(value) = shape.get(key) else { continue };
            let rule = match &self.shapes {
                Some(policy) => policy.broken_rule(key, shape),
                None => Some("it has no `shapes` policy".into()),
            };
            if let Some(rule) = rule {
                let message =
                    format!("pool `{}` refuses {}={value}: {rule}", self.name, key.as_str());
                return Err(Problem::new(ProblemCode::Forbidden, message)
                    .hint("the server's config sets each pool's `shapes`"));
            }
        }
        if shape.instance_type.is_some() && shape.cpu.or(shape.memory_mib).is_some() {
            return Err(Problem::invalid("an instance type fixes `cpu` and `memory_mib`")
                .hint("ask for a type, or for sizes"));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use tfleet_types::JobShape;

    use crate::Config;

    fn verdict(policy: &str, pairs: &str) -> Result<(), String> {
        let mut shape = JobShape::default();
        pairs.split(' ').try_for_each(|pair| shape.set(pair)).map_err(|problem| problem.message)?;
        let config = Config::parse(&format!("[[pools]]\n{policy}")).unwrap();
        config.pools[0].check_shape(&shape).map_err(|problem| problem.message)
    }

    #[test]
    fn each_refusal_names_its_rule() {
        let policy = "[pools.shapes]
            blocked = ['spot']
            instance_type = { allowed = ['m7i.*', 'c?i.large'], denied = ['*.metal*'] }
            cpu = { max = 8, denied = [3] }
            memory_mib = { allowed = [1024, 2048] }";
        for fine in ["instance_type=c6i.large disk_gib=900", "cpu=8 memory_mib=2048"] {
            assert_eq!(verdict(policy, fine), Ok(()));
        }
        for (policy, asked, rule) in [
            (policy, "spot=false", "refuses spot=false: `shapes.blocked` lists it"),
            (policy, "instance_type=m7i.metal-24xl", "`shapes.instance_type.denied` has *.metal*"),
            (policy, "instance_type=r7i.large", "allowed` has only m7i.*, c?i.large"),
            (policy, "cpu=9", "`shapes.cpu.max` is 8"),
            (policy, "cpu=3", "`shapes.cpu.denied` has 3"),
            (policy, "memory_mib=1500", "`shapes.memory_mib.allowed` has only 1024, 2048"),
            (policy, "instance_type=m7i.large cpu=2", "an instance type fixes"),
            ("shapes = {}", "image=ami-1", "`shapes.image.allowed` lists nothing"),
            ("shapes.cpu.max = 2", "instance_type=m7i.48xlarge", "allowed` lists nothing"),
            ("shapes.instance_type.denied = ['p*']", "cpu=96", "`shapes.cpu.max` must be set"),
            ("", "cpu=1", "no `shapes` policy"),
            ("", "cpu=0", "a number from 1"),
            ("", "gpu=1", "the keys are instance_type, cpu"),
            ("", "image=../other", "not a valid"),
        ] {
            let refusal = verdict(policy, asked).unwrap_err();
            assert!(refusal.contains(rule), "{asked}: {refusal}");
        }
    }
}
