//! `inspect`.

use std::process::ExitCode;

use tfleet_hcl::{Module, likely_engine};

use super::Outcome;
use crate::args::InspectArgs;
use crate::failure::Failure;
use crate::ui;
use crate::ui::{Output, or_dash};

pub(super) fn run(InspectArgs { dir, engine }: &InspectArgs, output: Output) -> Outcome {
    let module = Module::load_root(dir, engine.unwrap_or_else(|| likely_engine(dir)));
    let title = format!("could not inspect {}", dir.display());
    output.result(&module.map_err(|problem| Failure::from(problem).titled(title))?, describe)?;
    Ok(ExitCode::SUCCESS)
}

fn describe(module: &Module) -> String {
    let joined = |items: &[String]| (!items.is_empty()).then(|| items.join(", "));
    let providers = module.required_providers.iter().map(|(name, provider)| {
        [name.clone(), or_dash(provider.source.as_ref()), or_dash(joined(&provider.versions))]
    });
    let variables = module.variables.iter().map(|(name, variable)| {
        let default =
            if variable.required { "(required)".to_owned() } else { variable.default.to_string() };
        let kind = variable
            .kind
            .as_ref()
            .map(|kind| kind.split_whitespace().collect::<Vec<_>>().join(" "));
        [name.clone(), or_dash(kind), default, or_dash(variable.description.as_ref())]
    });
    let outputs = module
        .outputs
        .iter()
        .map(|(name, output)| [name.clone(), or_dash(output.description.as_ref())]);
    let modules = module.modules.iter().map(|(name, call)| {
        [name.clone(), or_dash(call.source.as_ref()), or_dash(call.version.as_ref())]
    });
    let resources =
        module.resources.iter().chain(&module.data_sources).map(|address| [address.clone()]);
    ui::parts([
        ui::fields([
            ("Engine", joined(&module.required_version)),
            ("Backend", Some(module.backend.clone().unwrap_or_else(|| "none".into()))),
        ]),
        ui::table(["PROVIDER", "SOURCE", "VERSION"], providers, ""),
        ui::table(["VARIABLE", "TYPE", "DEFAULT", "DESCRIPTION"], variables, ""),
        ui::table(["OUTPUT", "DESCRIPTION"], outputs, ""),
        ui::table(["MODULE", "SOURCE", "VERSION"], modules, ""),
        ui::table(["RESOURCE"], resources, ""),
    ])
}
