"""How fast this machine reads its memory."""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from shapebench.workers.protocol import Request
from shapebench.workers.state import WorkerState

ROWS, COLUMNS = 2**15, 2**12
"""Half a gigabyte, which is beyond most caches."""
PASSES = 5


@dataclass(frozen=True)
class MeasureBandwidth(Request[float]):
    """Bytes a second: the best pass, of a matrix product or of a plain scan."""

    threads: int

    def serve(self, state: WorkerState) -> float:
        matrix, vector = np.ones((ROWS, COLUMNS), np.float32), np.ones(COLUMNS, np.float32)
        shares, seconds = np.array_split(matrix, self.threads), []
        with ThreadPoolExecutor(self.threads) as threads:
            for read in (lambda: list(threads.map(np.max, shares)), lambda: matrix @ vector):
                for _ in range(PASSES):
                    start = time.perf_counter()
                    read()
                    seconds.append(time.perf_counter() - start)
        return matrix.nbytes / min(seconds)
