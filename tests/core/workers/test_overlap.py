from tiny import run


def test_sessions_that_share_a_buffer_mismatch_once_requests_overlap(layer, plugins):
    backends = "onnxruntime", "own-buffers", "shared-inputs", "shared-outputs"
    rows = run(layer, *backends, dim="seq=4", concurrency=2, threads=2).rows
    assert [row.status for row in rows] == ["ok", "ok", "mismatch", "mismatch"]
    assert all("at --concurrency 2, 'y' is off" in row.problem for row in rows[2:])
