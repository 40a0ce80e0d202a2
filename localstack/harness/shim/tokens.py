"""Client tokens, which make a launch safe to repeat and which both emulators ignore."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field

from harness import web


@dataclass
class _Use:
    # Held during the launch, so that a repeat which overtakes it waits for its answer.
    lock: threading.Lock = field(default_factory=threading.Lock)
    fields: object = None
    answer: web.Response | None = None


class ClientTokens:
    def __init__(self, mismatch: web.Response) -> None:
        self._mismatch = mismatch
        self._lock = threading.Lock()
        self._uses: dict[str, _Use] = {}

    def once(
        self, token: str | None, fields: object, launch: Callable[[], web.Response]
    ) -> web.Response:
        """Launches unless the token is spent. An HTTP error spends nothing."""
        if not token:
            return launch()
        with self._lock:
            use = self._uses.setdefault(token, _Use())
        with use.lock:
            if use.answer:
                return use.answer if fields == use.fields else self._mismatch
            answer = launch()
            if answer.ok:
                use.fields, use.answer = fields, answer
            return answer
