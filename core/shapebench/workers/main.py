"""A worker's main program. It needs only the standard library and NumPy."""

import faulthandler
import json
import os
import traceback
from typing import Any, BinaryIO


def private_streams() -> tuple[BinaryIO, BinaryIO]:
    """Take the standard streams for messages, so that a runtime's prints go to the log."""
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    return requests, replies


def main() -> None:
    requests, replies = private_streams()
    faulthandler.enable()

    from shapebench.backend import Unsupported
    from shapebench.errors import Error
    from shapebench.workers.protocol import encode
    from shapebench.workers.service import Service

    service = Service()
    for line in requests:
        request = json.loads(line)
        reply: dict[str, Any]
        try:
            reply = {"result": getattr(service, request["op"])(**request["arguments"])}
        except Unsupported as error:
            reply = {"kind": "unsupported", "error": str(error)}
        except Error as error:
            reply = {"kind": "usage", "error": str(error)}
        except Exception as error:
            traceback.print_exc()
            reply = {"kind": "failed", "error": str(error).strip() or type(error).__name__}
        replies.write(encode(reply))
        replies.flush()


if __name__ == "__main__":
    main()
