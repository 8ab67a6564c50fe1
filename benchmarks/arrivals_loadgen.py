"""For arrivals.py: an encoder behind a plain queue, under LoadGen's Server scenario."""

import json
import os
import queue
import re
import sys
import tempfile
import threading
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import mlperf_loadgen as loadgen
import numpy as np
import onnxruntime

tokens, rate, seconds, seed = map(int, sys.argv[2:])
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
session = onnxruntime.InferenceSession(sys.argv[1], options)
feeds = {each.name: np.ones((1, tokens), np.int64) for each in session.get_inputs()}
waiting: queue.SimpleQueue = queue.SimpleQueue()


def serve() -> None:
    for _ in range(20):
        session.run(None, feeds)
    warm.set()
    while True:
        for query in waiting.get():
            session.run(None, feeds)
            loadgen.QuerySamplesComplete([loadgen.QuerySampleResponse(query, 0, 0)])


warm = threading.Event()
threading.Thread(target=serve, daemon=True).start()
warm.wait()

settings, logs = loadgen.TestSettings(), loadgen.LogSettings()
settings.scenario, settings.mode = loadgen.TestScenario.Server, loadgen.TestMode.PerformanceOnly
settings.server_target_qps, settings.server_target_latency_ns = rate, 10**10
settings.min_duration_ms, settings.min_query_count = seconds * 1000, 1
settings.schedule_rng_seed, logs.enable_trace = seed + 1, False
system = loadgen.ConstructSUT(lambda queries: waiting.put([q.id for q in queries]), lambda: None)
library = loadgen.ConstructQSL(1, 1, lambda _: None, lambda _: None)
with tempfile.TemporaryDirectory() as folder:
    logs.log_output.outdir = folder
    loadgen.StartTestWithLogSettings(system, library, settings, logs)
    summary = Path(folder, "mlperf_log_summary.txt").read_text()
p99_ns = re.search(r"99.00 percentile latency \(ns\)\s*: (\d+)", summary)[1]
print(json.dumps({"p99_ms": int(p99_ns) / 1e6}))
