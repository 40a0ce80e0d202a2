"""The few calls that the harness itself makes to an emulator, as the account's root user."""

import hashlib
import hmac
import json
import time
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

from harness import web
from harness.failure import HarnessError
from harness.layout import MINISTACK_PORT, REGION, ROOT_KEY

MICROVMS = "/2025-09-09/microvms"


@dataclass(frozen=True)
class Emulator:
    port: int

    def read_object(self, uri: str) -> str:
        return _call(self.port, "s3", web.Request("GET", uri.removeprefix("s3:/"))).text

    def function_url_host(self, function: str) -> str:
        request = web.Request("GET", f"/2021-10-31/functions/{function}/url")
        return urlsplit(str(_call(self.port, "lambda", request).json()["FunctionUrl"])).netloc

    def log_groups(self) -> list[str]:
        groups = self._json("logs", "Logs_20140328.DescribeLogGroups", {})["logGroups"]
        return [group["logGroupName"] for group in groups]

    def log_lines(self, group: str) -> list[str]:
        events, fields = [], {"logGroupName": group}
        while True:
            page = self._json("logs", "Logs_20140328.FilterLogEvents", fields)
            events += page["events"]
            if not page["events"] or not page.get("nextToken"):
                break
            fields["nextToken"] = page["nextToken"]
        events.sort(key=lambda event: event["timestamp"])
        return [line for event in events for line in event["message"].splitlines()]

    def deliver_event(self, event: object) -> None:
        """Invokes the targets of the rules that match. PutEvents refuses AWS's own sources."""
        text = json.dumps(event)
        for rule in self._json("events", "AWSEvents.ListRules", {})["Rules"]:
            if not rule.get("EventPattern"):
                continue
            test = {"EventPattern": rule["EventPattern"], "Event": text}
            if not self._json("events", "AWSEvents.TestEventPattern", test)["Result"]:
                continue
            listed = self._json("events", "AWSEvents.ListTargetsByRule", {"Rule": rule["Name"]})
            for target in listed["Targets"]:
                path = f"/2015-03-31/functions/{target['Arn'].rpartition(':')[2]}/invocations"
                headers = [("x-amz-invocation-type", "Event")]
                _call(self.port, "lambda", web.Request("POST", path, headers, text.encode()))

    def terminate_instance(self, instance: str) -> None:
        form = {"Action": "TerminateInstances", "Version": "2016-11-15", "InstanceId.1": instance}
        headers = [("content-type", "application/x-www-form-urlencoded")]
        _call(self.port, "ec2", web.Request("POST", "/", headers, urlencode(form).encode()))

    def terminate_microvm(self, microvm: str) -> None:
        _call(MINISTACK_PORT, "lambda", web.Request("DELETE", f"{MICROVMS}/{microvm}"))

    def _json(self, service: str, target: str, fields: object) -> Any:
        headers = [("content-type", "application/x-amz-json-1.1"), ("x-amz-target", target)]
        request = web.Request("POST", "/", headers, json.dumps(fields).encode())
        return _call(self.port, service, request).json()


def _call(port: int, service: str, request: web.Request) -> web.Response:
    response = web.send(port, _signed(port, service, request), timeout=60)
    if not response.ok:
        call = web.header(request.headers, "x-amz-target") or f"{service} {request.path}"
        raise HarnessError(f"the emulator answered {call} with {response.status}: {response.text}")
    return response


def _signed(port: int, service: str, request: web.Request) -> web.Request:
    """Signature Version 4, for a request with no query and with lower-case header names."""
    now = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
    headers = sorted([*request.headers, ("host", f"127.0.0.1:{port}"), ("x-amz-date", now)])
    names = ";".join(name for name, _ in headers)
    lines = "".join(f"{name}:{value}\n" for name, value in headers)
    body_hash = hashlib.sha256(request.body).hexdigest()
    canonical = "\n".join([request.method, quote(request.path), "", lines, names, body_hash])
    scope = f"{now[:8]}/{REGION}/{service}/aws4_request"
    signed = f"AWS4-HMAC-SHA256\n{now}\n{scope}\n{hashlib.sha256(canonical.encode()).hexdigest()}"
    digest = f"AWS4{ROOT_KEY}".encode()
    for part in [*scope.split("/"), signed]:
        digest = hmac.digest(digest, part.encode(), "sha256")
    proof = f"Credential={ROOT_KEY}/{scope}, SignedHeaders={names}, Signature={digest.hex()}"
    headers.append(("authorization", f"AWS4-HMAC-SHA256 {proof}"))
    return web.Request(request.method, request.target, headers, request.body)
