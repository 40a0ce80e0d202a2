//! A team's resources, as pages of text in one partition, so that a search is one scan of it.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use tfleet_control::Result;
use tfleet_control::feature::{Db, Features, Record};
use tfleet_ports::{Key, Query};
use tfleet_types::{NamedResource, TeamName, Usage, WorkspaceKey};

/// With one more line, and every character escaped, a page still fits in a record.
const PAGE_BYTES: usize = 20 * 1024;

/// One line for each resource, with a tab between its fields.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Page {
    pub(crate) at: WorkspaceKey,
    number: usize,
    pub(crate) lines: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Uses {
    pub(crate) at: WorkspaceKey,
    pub(crate) uses: BTreeSet<Usage>,
}

pub(crate) fn pages_in(team: &TeamName) -> Query {
    Query::new(format!("resources#{team}"), usize::MAX)
}

pub(crate) fn uses_in(team: &TeamName) -> Query {
    Query::new(format!("uses#{team}"), usize::MAX)
}

fn line(NamedResource { address, kind, id, arn, name }: &NamedResource) -> String {
    let fields = [Some(address), Some(kind), id.as_ref(), arn.as_ref(), name.as_ref()];
    let field = |it: Option<&String>| {
        tfleet_types::shorten(
            &it.map(|it| it.replace(char::is_control, " ")).unwrap_or_default(),
            2048,
        )
    };
    fields.map(field).join("\t") + "\n"
}

pub(crate) fn resource_in(line: &str) -> NamedResource {
    let mut fields = line.split('\t').map(|it| (!it.is_empty()).then(|| it.to_owned()));
    let [address, kind, id, arn, name] = [(); 5].map(|()| fields.next().flatten());
    NamedResource {
        address: address.unwrap_or_default(),
        kind: kind.unwrap_or_default(),
        id,
        arn,
        name,
    }
}

pub(crate) async fn save_resources(
    db: &Db,
    at: &WorkspaceKey,
    resources: &[NamedResource],
) -> Result<()> {
    let mut pages = Vec::<Page>::new();
    for resource in resources {
        match pages.last_mut().filter(|it| it.lines.len() < PAGE_BYTES) {
            Some(page) => page.lines += &line(resource),
            None => pages.push(Page { at: at.clone(), number: pages.len(), lines: line(resource) }),
        }
    }
    let old = db.list::<Page>(&pages_in(&at.team).prefix(format!("{}#", at.id))).await?;
    let mut old: BTreeMap<_, _> = old.into_iter().map(|it| (it.number, it)).collect();
    for page in &pages {
        db.change(old.remove(&page.number).as_ref(), Some(page)).await?;
    }
    for gone in old.values() {
        db.change(Some(gone), None).await?;
    }
    Ok(())
}

impl Record for Page {
    type Owner = Features;
    type Id = (WorkspaceKey, usize);

    fn id(&self) -> Self::Id {
        (self.at.clone(), self.number)
    }

    fn key((at, number): &Self::Id) -> Key {
        Key::new(pages_in(&at.team).partition, format!("{}#{number:06}", at.id))
    }
}

impl Record for Uses {
    type Owner = Features;
    type Id = WorkspaceKey;

    fn id(&self) -> WorkspaceKey {
        self.at.clone()
    }

    fn key(at: &WorkspaceKey) -> Key {
        Key::new(uses_in(&at.team).partition, at.id.as_str())
    }
}
