//! Each record's key and index entries.

use tfleet_control::feature::{Features, Record};
use tfleet_control::timed;
use tfleet_ports::{Function, Key};
use tfleet_types::{TeamName, WorkspaceRef};

use crate::budgets::Account;
use crate::lifecycle::{Build, Lifecycle};
use crate::template::{Template, TemplateRef, Version};

pub(crate) const DUE_TEMPLATES: &str = "due-templates";
pub(crate) const DUE_LIFECYCLES: &str = "due-lifecycles";

pub(crate) fn templates(team: &TeamName) -> String {
    format!("templates#{team}")
}

pub(crate) fn versions(TemplateRef { team, name }: &TemplateRef) -> String {
    format!("versions#{team}#{name}")
}

pub(crate) fn prebuilt(TemplateRef { team, name }: &TemplateRef) -> String {
    format!("prebuilt#{team}#{name}")
}

pub(crate) fn lifecycles(team: &TeamName) -> String {
    format!("lifecycles#{team}")
}

pub(crate) fn builds(WorkspaceRef { team, name }: &WorkspaceRef) -> String {
    format!("builds#{team}#{name}")
}

pub(crate) fn accounts(team: &TeamName) -> String {
    format!("accounts#{team}")
}

impl Record for Template {
    type Owner = Features;
    type Id = TemplateRef;

    fn id(&self) -> TemplateRef {
        self.at.clone()
    }

    fn key(at: &TemplateRef) -> Key {
        Key::new(templates(&at.team), at.name.as_str())
    }

    fn indexes(&self) -> Vec<Key> {
        let due = |time| timed(DUE_TEMPLATES, time, &self.at.team, self.at.name.as_str());
        self.next_due().map(due).into_iter().collect()
    }

    fn wakes(before: Option<&Self>, after: Option<&Self>) -> Vec<Function> {
        let sooner = |(before, after): (&Self, &Self)| {
            after.next_due().is_some_and(|new| before.next_due().is_none_or(|old| new < old))
        };
        before.zip(after).is_some_and(sooner).then_some(Function::Reporter).into_iter().collect()
    }
}

impl Record for Version {
    type Owner = Features;
    type Id = (TemplateRef, u32);

    fn id(&self) -> Self::Id {
        (self.template.clone(), self.number)
    }

    fn key((template, number): &Self::Id) -> Key {
        Key::new(versions(template), format!("{number:010}"))
    }
}

impl Record for Lifecycle {
    type Owner = Features;
    type Id = WorkspaceRef;

    fn id(&self) -> WorkspaceRef {
        self.at.clone()
    }

    fn key(at: &WorkspaceRef) -> Key {
        Key::new(format!("lifecycle#{}#{}", at.team, at.name), "lifecycle")
    }

    fn indexes(&self) -> Vec<Key> {
        if self.is_deleted() {
            return Vec::new();
        }
        let (team, name) = (&self.at.team, self.at.name.as_str());
        let mut keys = vec![Key::new(lifecycles(team), name)];
        keys.extend(self.prebuilt.then(|| Key::new(prebuilt(&self.template_ref()), name)));
        keys.extend(self.next_due().map(|time| timed(DUE_LIFECYCLES, time, team, name)));
        keys
    }
}

impl Record for Build {
    type Owner = Features;
    type Id = (WorkspaceRef, u64);

    fn id(&self) -> Self::Id {
        (self.workspace.clone(), self.about.number)
    }

    fn key((workspace, number): &Self::Id) -> Key {
        Key::new(builds(workspace), format!("{number:020}"))
    }
}

impl Record for Account {
    type Owner = Features;
    type Id = (TeamName, Option<String>);

    fn id(&self) -> Self::Id {
        (self.team.clone(), self.owner.clone())
    }

    fn key((team, owner): &Self::Id) -> Key {
        Key::new(accounts(team), owner.as_ref().map_or("team".into(), |it| format!("owner#{it}")))
    }
}
