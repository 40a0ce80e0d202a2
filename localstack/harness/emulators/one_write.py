"""Has hypercorn, which serves both emulators, send an answer's head together with its body.

When a head arrives very soon after the request, the AWS SDK for Go can close the connection before
it has read the body. It then repeats the call, and a repeated create fails as a conflict.
"""

from typing import Any

from hypercorn.asyncio.tcp_server import TCPServer
from hypercorn.events import RawData

FINAL_HEADS = (b"HTTP/1.1 2", b"HTTP/1.1 3", b"HTTP/1.1 4", b"HTTP/1.1 5")


def install() -> None:
    send = TCPServer.protocol_send

    async def send_whole(connection: Any, event: Any) -> None:
        if isinstance(event, RawData):
            head = vars(connection).pop("held_head", b"")
            # More always follows a head, if only the empty end of a message with no body.
            if not head and event.data.startswith(FINAL_HEADS):
                connection.held_head = event.data
                return
            event = RawData(head + event.data)
        await send(connection, event)

    TCPServer.protocol_send = send_whole
