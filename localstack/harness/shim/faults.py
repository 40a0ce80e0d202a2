"""Launch failures that a test has ordered."""

import dataclasses
import logging
import threading
from dataclasses import dataclass

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Fault:
    provider: str
    code: str
    message: str = "This failure was ordered through the shim."
    count: int = 1
    pool: str | None = None
    market: str | None = None
    status: int | None = None

    def __post_init__(self) -> None:
        rules = {
            'provider must be "ec2" or "microvm"': self.provider in ("ec2", "microvm"),
            "code must be an error's name": isinstance(self.code, str) and self.code.isprintable(),
            "message must be a string": isinstance(self.message, str),
            "count must be at least 1": isinstance(self.count, int) and self.count >= 1,
            "pool must be a string": isinstance(self.pool, str | None),
            'market must be "spot" or "on-demand"': self.market in (None, "spot", "on-demand"),
            "status must be an HTTP status": self.status in (None, *range(200, 600)),
        }
        for rule, holds in rules.items():
            if not holds:
                raise ValueError(rule)


class Faults:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._waiting: list[Fault] = []

    def add(self, fault: Fault) -> None:
        with self._lock:
            self._waiting.append(fault)

    def waiting(self) -> list[Fault]:
        with self._lock:
            return list(self._waiting)

    def clear(self, pool: str | None) -> None:
        """Drops the faults that name the pool, or with no pool all of them."""
        with self._lock:
            self._waiting = [fault for fault in self._waiting if pool not in (None, fault.pool)]

    def take(self, provider: str, pool: str | None, market: str | None) -> Fault | None:
        """Uses up one count of the oldest fault that fits this launch."""
        with self._lock:
            for index, fault in enumerate(self._waiting):
                fits = fault.pool in (None, pool) and fault.market in (None, market)
                if fault.provider != provider or not fits:
                    continue
                if fault.count == 1:
                    del self._waiting[index]
                else:
                    self._waiting[index] = dataclasses.replace(fault, count=fault.count - 1)
                log.info("failing a launch in pool %s with %s", pool, fault.code)
                return fault
        return None
