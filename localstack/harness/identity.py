"""Instance identity documents, signed as EC2 signs them, by a key that each run makes."""

import base64
import json
import subprocess
from pathlib import Path

from harness.layout import ACCOUNT, REGION, Layout


def make_key(layout: Layout) -> str:
    """Returns its public half."""
    _openssl("genrsa", "-out", _key(layout), "1024")
    return _openssl("rsa", "-in", _key(layout), "-pubout").decode()


def proof(layout: Layout, instance: str) -> str:
    """What the boot script adds to its launch token."""
    fields = {"accountId": ACCOUNT, "instanceId": instance, "region": REGION}
    document = json.dumps(fields, indent=2).encode()
    signature = _openssl("dgst", "-sha256", "-sign", _key(layout), given=document)
    return "".join(f"~{base64.b64encode(part).decode()}" for part in (document, signature))


def _key(layout: Layout) -> Path:
    return layout.work / "identity.key"


def _openssl(*arguments: str | Path, given: bytes = b"") -> bytes:
    command = ["openssl", *arguments]
    return subprocess.run(command, input=given, capture_output=True, check=True, timeout=60).stdout
