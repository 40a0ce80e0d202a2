"""Gives MiniStack checks of CreateFleet and TerminateInstances that are closer to AWS's.

MiniStack checks a fleet against the resource `*` and knows no EC2 resource's tags, so only a policy
with no limits would pass. AWS checks each resource that a call uses or makes, and this has
MiniStack's own evaluator do that. The list of checks is a model, never compared with a real
account, and leaves out the image and the security groups.
"""

from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

from ministack.core import iam_actions, iam_evaluator
from ministack.services import ec2

from harness.layout import ACCOUNT, REGION
from harness.shim.ec2 import tags_by_type

ARN = f"arn:aws:ec2:{REGION}:{ACCOUNT}"

# An action, a resource, and the condition keys that AWS supplies.
type Check = tuple[str, str, dict[str, object]]


def _launch_checks(fields: dict[str, str]) -> Iterator[Check]:
    for name, value in fields.items():
        if name.endswith(".LaunchTemplateId"):
            yield "ec2:CreateFleet", f"launch-template/{value}", _resource_tags(value)
            yield "ec2:RunInstances", f"launch-template/{value}", _resource_tags(value)
        elif name.endswith(".SubnetId"):
            vpc = ec2._subnets.get(value, {}).get("VpcId")
            yield "ec2:CreateFleet", f"subnet/{value}", {}
            yield "ec2:RunInstances", f"subnet/{value}", {"ec2:Vpc": f"{ARN}:vpc/{vpc}"}

    tagged = tags_by_type(fields)
    for call, kind in (
        ("CreateFleet", "fleet"),
        ("RunInstances", "instance"),
        ("RunInstances", "volume"),
        ("RunInstances", "network-interface"),
    ):
        tags = tagged.get(kind, {})
        keys: dict[str, object] = {f"aws:RequestTag/{key}": value for key, value in tags.items()}
        keys["aws:TagKeys"] = list(tags) or None
        yield f"ec2:{call}", f"{kind}/*", keys
        if tags:
            yield "ec2:CreateTags", f"{kind}/*", {**keys, "ec2:CreateAction": call}


def _terminate_checks(fields: dict[str, str]) -> Iterator[Check]:
    for name, value in fields.items():
        # An unknown id has no tags, and is for the call itself to refuse.
        if name.startswith("InstanceId.") and value in ec2._instances:
            yield "ec2:TerminateInstances", f"instance/{value}", _resource_tags(value)


def _resource_tags(resource: str) -> dict[str, object]:
    return {f"aws:ResourceTag/{tag['Key']}": tag["Value"] for tag in ec2._tags.get(resource, [])}


CHECKS = {"ec2:CreateFleet": _launch_checks, "ec2:TerminateInstances": _terminate_checks}


def install() -> None:
    read_tags, enforce = iam_actions.request_tag_context, iam_evaluator.enforce
    fields: ContextVar[dict[str, str]] = ContextVar("fields")

    # MiniStack calls this just before `enforce`, to which it does not pass the request.
    def note_fields(service: str, action: str, body: bytes, parameters: Any) -> Any:
        if action in CHECKS:
            fields.set({name: values[0] for name, values in parameters.items()})
        return read_tags(service, action, body, parameters)

    def first_refusal(caller: str, action: str, *rest: Any, **named: Any) -> Any:
        if action not in CHECKS:
            return enforce(caller, action, *rest, **named)
        for needed, resource, keys in CHECKS[action](fields.get()):
            arn = f"{ARN}:{resource}"
            if refusal := enforce(caller, needed, *rest, resource_arn=arn, service_context=keys):
                print(f"WARNING {action} is refused for want of {needed} on {arn}")
                return refusal
        return None

    iam_actions.request_tag_context = note_fields
    iam_evaluator.enforce = first_refusal
