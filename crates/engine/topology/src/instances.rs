//! The instances in `show -json`. Only the few whose attributes matter are parsed.

use std::cell::OnceCell;
use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use tfleet_hcl::text;
use tfleet_types::{Problem, Result, without_indexes};

#[derive(Deserialize)]
struct Shown<'a> {
    format_version: Option<String>,
    #[serde(borrow)]
    values: Option<Root<'a>>,
    #[serde(borrow)]
    planned_values: Option<Root<'a>>,
    #[serde(borrow)]
    prior_state: Option<Box<Shown<'a>>>,
}

#[derive(Deserialize)]
struct Root<'a> {
    #[serde(borrow)]
    root_module: Option<Module<'a>>,
}

#[derive(Deserialize)]
struct Module<'a> {
    address: Option<String>,
    #[serde(borrow)]
    resources: Option<Vec<Instance<'a>>>,
    #[serde(borrow)]
    child_modules: Option<Vec<Module<'a>>>,
}

#[derive(Deserialize)]
pub(crate) struct Instance<'a> {
    pub address: String,
    #[serde(default)]
    mode: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub name: String,
    #[serde(borrow, rename = "values")]
    raw: Option<&'a RawValue>,
    /// The address without indexes, which all instances of a block share.
    #[serde(skip)]
    pub(crate) label: String,
    #[serde(skip)]
    pub(crate) module_path: String,
    #[serde(skip)]
    parsed: OnceCell<Value>,
}

impl Instance<'_> {
    pub(crate) fn values(&self) -> Attributes<'_> {
        let parse = || self.raw.and_then(|raw| serde_json::from_str(raw.get()).ok());
        Attributes(self.parsed.get_or_init(|| parse().unwrap_or_default()))
    }

    fn is_data(&self) -> bool {
        self.mode == "data"
    }
}

/// A block's attributes. A missing, null or wrongly typed value reads as empty, zero or false.
#[derive(Clone, Copy)]
pub(crate) struct Attributes<'a>(pub(crate) &'a Value);

impl<'a> Attributes<'a> {
    pub(crate) fn text(self, name: &str) -> String {
        text(&self.0[name]).unwrap_or_default()
    }

    /// The attribute's text, or `None` if it is empty.
    pub(crate) fn some(self, name: &str) -> Option<String> {
        text(&self.0[name]).filter(|text| !text.is_empty())
    }

    pub(crate) fn flag(self, name: &str) -> bool {
        self.0[name] == true
    }

    pub(crate) fn number(self, name: &str) -> i64 {
        let value = &self.0[name];
        value.as_i64().or_else(|| value.as_f64().map(|number| number as i64)).unwrap_or(0)
    }

    pub(crate) fn count(self, name: &str) -> u64 {
        self.number(name).try_into().unwrap_or(0)
    }

    pub(crate) fn blocks(self, name: &str) -> impl Iterator<Item = Self> + use<'a> {
        self.0[name].as_array().into_iter().flatten().map(Attributes)
    }

    pub(crate) fn map(self, name: &str) -> BTreeMap<String, String> {
        let members = self.0[name].as_object().into_iter().flatten();
        members.map(|(key, value)| (key.clone(), text(value).unwrap_or_default())).collect()
    }
}

pub(crate) struct Instances<'a> {
    /// The instances of child modules come before those of their parent.
    walked: Vec<Instance<'a>>,
    /// Indexes into `walked`, sorted by address.
    sorted: Vec<usize>,
}

fn walk<'a>(module: Module<'a>, found: &mut Vec<Instance<'a>>) {
    module.child_modules.into_iter().flatten().for_each(|child| walk(child, found));
    for mut instance in module.resources.into_iter().flatten() {
        instance.label = without_indexes(&instance.address);
        instance.module_path = module.address.clone().unwrap_or_default();
        found.push(instance);
    }
}

fn all_in(root: Option<Root<'_>>) -> Vec<Instance<'_>> {
    let mut found = Vec::new();
    root.and_then(|root| root.root_module).into_iter().for_each(|it| walk(it, &mut found));
    found
}

impl<'a> Instances<'a> {
    pub(crate) fn read(show: &'a str) -> Result<Self> {
        let refuse = |cause: String| {
            Problem::invalid(format!("the JSON of the plan or state cannot be read: {cause}"))
                .hint("make it with `terraform show -json`")
        };
        let shown: Shown<'a> = serde_json::from_str(show)
            .map_err(|error| refuse(tfleet_types::shorten(&error.to_string(), 300)))?;
        if shown.format_version.is_none()
            && shown.values.is_none()
            && shown.planned_values.is_none()
        {
            return Err(refuse("it has no `format_version`".into()));
        }
        // A plan has read most data sources already, and lists those only in its prior state.
        let mut all = all_in(shown.prior_state.and_then(|state| state.values));
        all.retain(Instance::is_data);
        all.extend(all_in(shown.planned_values.or(shown.values)));

        let last: BTreeMap<_, _> = (0..).zip(&all).map(|(n, it)| (it.address.clone(), n)).collect();
        let is_last = |(place, it): &(usize, Instance<'_>)| last[&it.address] == *place;
        let walked: Vec<_> =
            all.into_iter().enumerate().filter(is_last).map(|(_, it)| it).collect();
        let mut sorted: Vec<_> = (0..walked.len()).collect();
        sorted.sort_by_key(|&place| &walked[place].address);
        Ok(Self { walked, sorted })
    }

    fn by_address(&self) -> impl Iterator<Item = &Instance<'a>> {
        self.sorted.iter().map(|&place| &self.walked[place])
    }

    pub(crate) fn managed(&self) -> impl Iterator<Item = &Instance<'a>> {
        self.by_address().filter(|instance| !instance.is_data())
    }

    pub(crate) fn of_type(&self, kind: &'static str) -> impl Iterator<Item = &Instance<'a>> {
        self.by_address().filter(move |instance| instance.kind == kind)
    }

    pub(crate) fn in_walk_order(&self, kind: &'static str) -> impl Iterator<Item = &Instance<'a>> {
        self.walked.iter().filter(move |instance| instance.kind == kind)
    }
}
