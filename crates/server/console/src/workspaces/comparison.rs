//! What differs between two states, with sensitive values masked.

use std::collections::{BTreeMap, BTreeSet};

use aho_corasick::{AhoCorasick, AhoCorasickKind, MatchKind};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use tfleet_types::{MaskedValues, Problem, json_texts, limits};

const MASK: &str = "(sensitive)";
const DEPTH: usize = 16;

#[derive(Debug, PartialEq)]
pub(super) struct Difference {
    pub(super) address: String,
    pub(super) was: bool,
    pub(super) is: bool,
    /// Each path, with its values before and after.
    pub(super) attributes: Vec<(String, Option<String>, Option<String>)>,
}

/// What to mask in two states, besides the values that they mark as sensitive.
#[derive(Default)]
pub(super) struct Masking {
    /// The masked values reported by the jobs that saved the states.
    pub(super) values: MaskedValues,
    /// Set if no job saved one of the states. Copies of its sensitive values must then be found
    /// here.
    pub(super) finds_copies: bool,
    /// For the old and the new state: whether its job reported nothing, so any value may be secret.
    pub(super) hides_all: [bool; 2],
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct State<'a> {
    #[serde(borrow)]
    resources: Option<Vec<Block<'a>>>,
    #[serde(borrow)]
    outputs: BTreeMap<String, Output<'a>>,
    encrypted_data: Option<serde::de::IgnoredAny>,
}

#[derive(Deserialize)]
struct Output<'a> {
    #[serde(borrow)]
    value: Option<&'a RawValue>,
    #[serde(default)]
    sensitive: bool,
}

#[derive(Deserialize)]
struct Block<'a> {
    module: Option<String>,
    mode: String,
    #[serde(rename = "type")]
    kind: String,
    name: String,
    #[serde(borrow, default)]
    instances: Vec<Instance<'a>>,
}

#[derive(Deserialize)]
struct Instance<'a> {
    index_key: Option<Value>,
    deposed: Option<String>,
    #[serde(borrow)]
    attributes: Option<&'a RawValue>,
    /// The paths of the sensitive attributes, each a list of steps.
    #[serde(default)]
    sensitive_attributes: Value,
}

/// A value as raw JSON, because the engine's numbers can be too large for Rust's number types.
#[derive(Clone, Copy)]
struct Leaf<'a> {
    json: &'a str,
    is_sensitive: bool,
}

type Leaves<'a> = BTreeMap<String, Leaf<'a>>;

/// `sensitive` holds the sensitive paths, relative to `value`.
fn flatten<'a>(
    path: String,
    value: &'a RawValue,
    sensitive: &[&[Value]],
    depth: usize,
    into: &mut Leaves<'a>,
) {
    let json = value.get();
    let children: Vec<(Value, &RawValue)> = match json.as_bytes().first().filter(|_| depth < DEPTH)
    {
        Some(b'{') => {
            let fields: BTreeMap<String, &RawValue> =
                serde_json::from_str(json).unwrap_or_default();
            fields.into_iter().map(|(key, value)| (key.into(), value)).collect()
        }
        Some(b'[') => {
            let items: Vec<&RawValue> = serde_json::from_str(json).unwrap_or_default();
            items.into_iter().enumerate().map(|(index, value)| (index.into(), value)).collect()
        }
        _ => Vec::new(),
    };
    if children.is_empty() && json != "null" {
        into.insert(path.clone(), Leaf { json, is_sensitive: !sensitive.is_empty() });
    }
    // An attribute of dynamic type is stored as `{type, value}`, and paths skip this wrapper.
    if let [(first, _), (second, inner)] = &children[..]
        && first == "type"
        && second == "value"
        && depth == 1
        && is_a_type(children[0].1)
    {
        return flatten(path, inner, sensitive, depth + 1, into);
    }
    let keys: Vec<_> = children.iter().map(|(key, _)| key).collect();
    for (key, child) in &children {
        let below = sensitive.iter().filter_map(|steps| match steps.split_first() {
            Some((step, rest)) if key_of(step) == key => Some(rest),
            Some((step, _)) if keys.contains(&key_of(step)) => None,
            // If a step matches no key, as with a step into a set, treat every child as sensitive.
            _ => Some(&[][..]),
        });
        let path = match key {
            Value::String(name) if path.is_empty() => name.clone(),
            Value::String(name) => format!("{path}.{name}"),
            index => format!("{path}[{index}]"),
        };
        flatten(path, child, &below.collect::<Vec<_>>(), depth + 1, into);
    }
}

fn is_a_type(json: &RawValue) -> bool {
    json.get().starts_with('[') || matches!(json.get(), "\"string\"" | "\"number\"" | "\"bool\"")
}

fn key_of(step: &Value) -> &Value {
    step["value"].get("value").unwrap_or(&step["value"])
}

fn contents<'a>(state: &State<'a>) -> BTreeMap<String, Leaves<'a>> {
    let mut contents = BTreeMap::<String, Leaves<'a>>::new();
    for block in state.resources.iter().flatten() {
        let module = block.module.as_ref().map(|module| format!("{module}.")).unwrap_or_default();
        let mode = if block.mode == "data" { "data." } else { "" };
        for instance in &block.instances {
            let index =
                instance.index_key.as_ref().map(|key| format!("[{key}]")).unwrap_or_default();
            let deposed = instance
                .deposed
                .as_ref()
                .map(|key| format!(" (deposed {key})"))
                .unwrap_or_default();
            let leaves = contents
                .entry(format!("{module}{mode}{}.{}{index}{deposed}", block.kind, block.name))
                .or_default();
            let paths = instance.sensitive_attributes.as_array().into_iter().flatten();
            let paths: Vec<_> =
                paths.map(|path| path.as_array().map_or(&[][..], Vec::as_slice)).collect();
            instance
                .attributes
                .into_iter()
                .for_each(|value| flatten(String::new(), value, &paths, 0, leaves));
        }
    }
    for (name, output) in &state.outputs {
        let (leaves, paths) = (
            contents.entry(format!("output.{name}")).or_default(),
            output.sensitive.then_some(&[][..]),
        );
        output
            .value
            .into_iter()
            .for_each(|value| flatten("value".into(), value, paths.as_slice(), 2, leaves));
    }
    contents
}

fn read(json: &[u8]) -> Result<State<'_>, Problem> {
    // Serde's own message would quote the value, which may be a secret.
    let state: State<'_> = serde_json::from_slice(json)
        .map_err(|_| Problem::conflict("one of the two states is not a valid state file"))?;
    match state.encrypted_data {
        Some(_) => {
            Err(Problem::conflict("the state is encrypted, and only its engine can read it"))
        }
        None => Ok(state),
    }
}

/// Returns the differences, with removed resources first and new ones last.
pub(super) fn compare(
    before: Option<&[u8]>,
    after: &[u8],
    masking: &Masking,
) -> Result<Vec<Difference>, Problem> {
    let mut secrets = BTreeSet::new();
    for state in before.into_iter().chain([after]) {
        let state = String::from_utf8_lossy(state);
        secrets.extend(json_texts(&state).filter(|text| masking.values.contains(text)));
    }
    let before = contents(&before.map(read).transpose()?.unwrap_or_default());
    let after = contents(&read(after)?);
    let leaves = before.values().chain(after.values()).flat_map(Leaves::values);
    let marked = leaves.filter(|it| it.is_sensitive && masking.finds_copies);
    secrets.extend(marked.flat_map(|it| json_texts(it.json)));
    secrets.retain(|secret| secret.len() >= limits::MASKED_BYTES);
    let mut finder = AhoCorasick::builder();
    // The faster automaton, a DFA, takes a kilobyte of memory for each byte of secret.
    finder.match_kind(MatchKind::LeftmostLongest).kind(Some(AhoCorasickKind::ContiguousNFA));
    let finder = finder.build(&secrets).map_err(|error| Problem::failed(error.to_string()))?;
    let is_secret = |leaf: &&Leaf<'_>| {
        leaf.is_sensitive || json_texts(leaf.json).any(|text| finder.is_match(&text))
    };
    // A map's key, in a path or an address, may be a secret too.
    let masked = |name: &str| {
        let mut masked = String::new();
        finder.replace_all_with(name, &mut masked, |_, _, masked| {
            masked.push_str(MASK);
            true
        });
        masked
    };

    let (none, mut differences) = (Leaves::new(), Vec::new());
    for address in before.keys().chain(after.keys()).collect::<BTreeSet<_>>() {
        let (was, is) = (before.get(address), after.get(address));
        let (old, new) = (was.unwrap_or(&none), is.unwrap_or(&none));
        let attribute = |path: &String| {
            let both = [old.get(path), new.get(path)];
            if both[0].map(|it| it.json) == both[1].map(|it| it.json) {
                return None;
            }
            // Mask both sides if either is secret, since one could reveal the other.
            let is_secret = both.iter().flatten().any(is_secret);
            let [old, new] = [0, 1].map(|side| {
                let is_hidden = is_secret || masking.hides_all[side];
                both[side].map(|it| if is_hidden { MASK } else { it.json }.to_owned())
            });
            Some((masked(path), old, new))
        };
        let paths: BTreeSet<_> = old.keys().chain(new.keys()).collect();
        let attributes: Vec<_> = paths.into_iter().filter_map(attribute).collect();
        if !attributes.is_empty() || was.is_some() != is.is_some() {
            differences.push(Difference {
                address: if address.contains('[') { masked(address) } else { address.clone() },
                was: was.is_some(),
                is: is.is_some(),
                attributes,
            });
        }
    }
    differences.sort_by_key(|it| (it.is, !it.was));
    Ok(differences)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn state(secret: &str, size: &str) -> Vec<u8> {
        let step = |name| json!({"type": "get_attr", "value": name});
        let key = json!({"type": "index", "value": {"value": "pin", "type": "string"}});
        let attributes = json!({
            "tags": {"pin": secret, "size": "SIZE"},
            "copy": format!("https://{secret}@host"),
            "set": [{"word": format!("{secret}!")}],
        });
        let instance = json!({
            "index_key": "k",
            "attributes": attributes,
            "sensitive_attributes": [[step("tags"), key], [step("set"), step("word")]],
        });
        let block = json!({"mode": "managed", "type": "a", "name": "b", "instances": [instance]});
        json!({"resources": [block]}).to_string().replace("\"SIZE\"", size).into()
    }

    #[test]
    fn secrets_and_their_copies_are_masked_and_wide_numbers_are_told_apart() {
        let (old, new) = ("123456789012345678901234567890", "123456789012345678901234567891");
        let masking = Masking { finds_copies: true, ..Masking::default() };
        let found = compare(Some(&state("first", old)), &state("second", new), &masking).unwrap();
        let row =
            |path: &str, old: &str, new: &str| (path.into(), Some(old.into()), Some(new.into()));
        let attributes = vec![
            row("copy", MASK, MASK),
            row("set[0].word", MASK, MASK),
            row("tags.pin", MASK, MASK),
            row("tags.size", old, new),
        ];
        assert_eq!(
            found,
            [Difference { address: r#"a.b["k"]"#.into(), was: true, is: true, attributes }]
        );
    }
}
