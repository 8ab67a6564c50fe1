import tracemalloc

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from shapebench import Error, tally
from shapebench.backend import TensorSpec
from shapebench.inputs.signature import Signature
from shapebench.inputs.workload_log import read_log

SIGNATURE = Signature([TensorSpec("ids", "int64", ("batch", "seq"))])
CLEAN = {((1,), (128,)): 2, ((4,), (16,)): 1}


def read(folder, content):
    path = folder / "log.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_log(path, SIGNATURE)


@pytest.mark.parametrize(
    "content",
    [
        "batch,seq\n1,128\n4,16\n1,128\n",
        "batch,seq,count\n1,128,2\n4,16,1\n9,9,0",
        "batch;seq;count\r\n1;128,0;2\r\n4;16;1\r\n",
        "batch\tseq\n1\t128\n4\t16\n1\t128.0\n",
        "\ufeff Batch , SEQ , Count \n\n 1 , 128 , 2 \n,,\n4,16,1\n\n",
        'Requests by seq, May\n\nday,batch,seq,note\nmon,1,128,"a, b"\ntue,4,16,\nwed,1,128,c\n',
        "batch,seq\r1,128\r4,16\r1,128\r",
        "batch,seq\n1,128\nbatch,seq\n4,16\n1,128\n",
        "batch,seq,count\n1,128,2\n4,16,1\n".encode("utf-16"),
        "batch,seq,count,café\n1,128,2,é\n4,16,1,\n".encode("cp1252"),
        '{"batch": 1, "seq": 128, "count": 2}\n\n{"seq": 16.0, "Batch": "4", "user": null}\n',
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, content):
    assert read(tmp_path, content).tally.weights == CLEAN


def test_a_column_may_hold_whole_shapes(tmp_path):
    assert read(tmp_path, 'ids\n1x128\n"[1, 128]"\n').tally.weights == {((1, 128),): 2}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("batch,seq\n1,128\n1,12.5\n", r"line 3, column 2 \(seq\): '12.5' is not a whole"),
        ("batch;seq\n1;1.024\n", "line 2, column 2 .* could be 1024 or a decimal"),
        ("batch,seq\n1,8\n#N/A,128\n", "line 3, column 1 .* '#N/A' is not a whole"),
        ("batch,seq\n1,\n", "line 2, column 2 .* empty"),
        ("batch,seq\n1,1,024\n", "line 2, column 3"),
        ("seq,SEQ\n1,2\n", "columns 1 and 2 are both 'seq'"),
        ("length\n128\n", "no column that names"),
        ("batch,seq\n", "no requests"),
        ("", "empty"),
        ('{"seq": 1}\n{"seq": \n', "line 2, column"),
        (b"PK\x03\x04", "not a text file"),
    ],
)
def test_what_is_unclear_is_refused_with_its_place(tmp_path, content, message):
    with pytest.raises(Error, match=message):
        read(tmp_path, content)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.sampled_from(["", "seq,count\n", '{"seq":']), st.text('\n\r\t\0,;"{}.-e019 ', max_size=30)
)
def test_any_file_is_read_or_refused_in_words(tmp_path, head, rest):
    try:
        assert read(tmp_path, head + rest).tally.total > 0
    except Error as error:
        assert "log.csv" in error.cause


def test_memory_does_not_grow_with_the_rows(tmp_path):
    peaks = []
    for rows in (5_000, 50_000):
        (path := tmp_path / "log.csv").write_text(
            "seq\n" + "".join(f"{n % 99}\n" for n in range(rows))
        )
        tracemalloc.start()
        assert read_log(path, SIGNATURE).tally.total == rows
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


def test_too_many_shapes_are_thinned_without_losing_shares_or_extremes():
    counts = tally.Tally(lambda key: key, most=400)
    for key in range(5000):
        counts.add(key, 1)
        counts.add(77, 1)
    assert len(counts.weights) <= 400
    assert counts.extremes() == [0, 4999]
    assert tally.spread(counts.weights, 100).count(77) == pytest.approx(50, abs=5)
