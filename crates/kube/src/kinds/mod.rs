//! The resources. Their comments are the descriptions in `kubectl explain`.
#![expect(clippy::duplicated_attributes, reason = "it takes two columns of one type for a repeat")]

mod common;
mod provider_config;
mod runner_key;
mod source;
mod team;
mod template;
mod token;
mod user;
mod variable_set;
mod workspace;

pub(crate) use common::*;
pub(crate) use provider_config::*;
pub(crate) use runner_key::*;
pub(crate) use source::*;
pub(crate) use team::*;
pub(crate) use template::*;
pub(crate) use token::*;
pub(crate) use user::*;
pub(crate) use variable_set::*;
pub(crate) use workspace::*;

/// Evaluates `$each` for every managed kind, which it names `$kind`, and makes an array of the results.
macro_rules! each_managed_kind {
    ($kind:ident => $each:expr) => {
        $crate::kinds::each_managed_kind!($kind => $each;
            Workspace, Template, TemplateVersion, Team, User, Group, Token, RunnerKey, VariableSet)
    };
    ($kind:ident => $each:expr; $($name:ident),+) => {
        [$({
            type $kind = $crate::kinds::$name;
            $each
        }),+]
    };
}
pub(crate) use each_managed_kind;
