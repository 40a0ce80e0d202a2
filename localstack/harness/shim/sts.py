"""The functions' AssumeRole calls: records them, and can make their credentials expire early."""

import dataclasses
import re
import threading
import time
import uuid
from xml.etree import ElementTree

from harness import web
from harness.aws import Emulator

# A function that assumes a role is chaining, which AWS allows for an hour at most.
DURATIONS = range(900, 3601)
NAME = re.compile(r"[\w+=,.@-]{2,64}", re.ASCII)


class Sts:
    def __init__(self, emulator: Emulator) -> None:
        self._emulator = emulator
        self._lock = threading.Lock()
        self._sessions: list[dict[str, object]] = []
        self._lifetime: int | None = None

    def sessions(self) -> list[dict[str, object]]:
        with self._lock:
            return list(self._sessions)

    def set_lifetime(self, seconds: int | None) -> None:
        with self._lock:
            self._lifetime = seconds

    def assume_role(self, request: web.Request) -> web.Response:
        fields = request.form()
        duration = int(fields.get("DurationSeconds", 3600))
        if duration not in DURATIONS:
            return _invalid("DurationSeconds must be from 900 to 3600 in role chaining.")
        for name in ("RoleSessionName", "SourceIdentity"):
            if name in fields and not NAME.fullmatch(fields[name]):
                return _invalid(f"{name} must match {NAME.pattern}")

        response = web.send(self._emulator.port, request)
        if not response.ok:
            return response
        session: dict[str, object] = {
            "role": fields["RoleArn"],
            "session_name": fields["RoleSessionName"],
            "duration": duration,
            "access_key_id": ElementTree.fromstring(response.body).findtext(".//{*}AccessKeyId"),
            "external_id": fields.get("ExternalId"),
            "source_identity": fields.get("SourceIdentity"),
            "tags": {
                key: fields.get(f"{name.removesuffix('.Key')}.Value", "")
                for name, key in fields.items()
                if name.startswith("Tags.member.") and name.endswith(".Key")
            },
        }
        with self._lock:
            self._sessions.append(session)
            lifetime = self._lifetime
        if lifetime is None:
            return response
        expiry = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + lifetime))
        body = re.sub("(?<=<Expiration>)[^<]*", expiry, response.text)
        return dataclasses.replace(response, body=body.encode())


def _invalid(message: str) -> web.Response:
    return web.xml_response(
        '<ErrorResponse xmlns="https://sts.amazonaws.com/doc/2011-06-15/"><Error><Type>Sender</Type>'
        f"<Code>ValidationError</Code><Message>{message}</Message></Error>"
        f"<RequestId>{uuid.uuid4()}</RequestId></ErrorResponse>",
        400,
    )
