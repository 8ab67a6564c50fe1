"""A worker's main program. It needs only the standard library and NumPy."""

import faulthandler
import importlib
import os
import traceback
from typing import BinaryIO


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
    from shapebench.workers.protocol import Fault, decode_request, encode_reply
    from shapebench.workers.state import WorkerState

    importlib.import_module("shapebench.workers.messages")  # Before the first one comes.
    state = WorkerState()
    for line in requests:
        try:
            reply = decode_request(line).serve(state)
        except Unsupported as error:
            reply = Fault("unsupported", str(error))
        except Error as error:
            reply = Fault("usage", str(error))
        except Exception as error:
            traceback.print_exc()
            reply = Fault("failed", str(error).strip() or type(error).__name__)
        replies.write(encode_reply(reply))
        replies.flush()


if __name__ == "__main__":
    main()
