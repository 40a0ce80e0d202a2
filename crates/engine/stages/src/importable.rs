//! Guesses whether a resource can be imported by its `id`, which providers do not declare.

/// Values that providers and engines report in place of a real id.
const PLACEHOLDERS: [&str; 8] =
    ["none", "null", "-", "ignored", "static", "unknown", "<sensitive>", "(sensitive value)"];

/// These providers' resources exist only in the state. An import fails, or gives another value.
const STATE_ONLY_PROVIDERS: [&str; 8] =
    ["archive", "cloudinit", "coder", "local", "null", "random", "time", "tls"];
/// Exceptions from those providers: the id is the whole resource, so an import works.
const ID_ONLY_TYPES: [&str; 1] = ["random_uuid"];

/// Resources that join two others are mostly imported by the ids of both.
const JOINING_ENDS: [&str; 5] =
    ["_attachment", "_association", "_membership", "_member", "_binding"];
/// Common types that cannot be imported, or are imported by something other than their id.
const OTHER_TYPES: [&str; 14] = [
    "aws_acm_certificate_validation",
    "aws_api_gateway_deployment",
    "aws_api_gateway_integration",
    "aws_api_gateway_method",
    "aws_api_gateway_resource",
    "aws_api_gateway_stage",
    "aws_cloudwatch_event_target",
    "aws_ecs_service",
    "aws_ecs_task_definition",
    "aws_lambda_invocation",
    "aws_lambda_permission",
    "aws_route",
    "aws_security_group_rule",
    "helm_release",
];

pub(crate) fn is_importable(kind: &str, id: &str) -> bool {
    let provider = kind.split('_').next().unwrap_or_default();
    !(PLACEHOLDERS.iter().any(|placeholder| id.eq_ignore_ascii_case(placeholder))
        || STATE_ONLY_PROVIDERS.contains(&provider) && !ID_ONLY_TYPES.contains(&kind)
        || JOINING_ENDS.iter().any(|end| kind.ends_with(end))
        || OTHER_TYPES.contains(&kind))
}
