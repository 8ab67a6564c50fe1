"""Free text beside the sizes, and counts as databases write them."""

import csv
import io
import random
import re
import sqlite3
from collections import Counter

import pytest

from shapebench import Error
from shapebench.backend import TensorSpec
from shapebench.inputs.signature import Signature
from shapebench.inputs.workload_log import read_log

SIGNATURE = Signature([TensorSpec("ids", "int64", ("batch", "seq"))])
GROUPED = {16: 3, 32: 2, 64: 1}
WORDS = ["hello", "é", " ", '"', '"', '""', "'", "\\", "//", "\0", "\u2028", "\x85", "\x0c", "\x1a"]
BREAKS = ["\n", "\r\n", "\r", ",", "\t", ";", "|", "#", "# ", "7", "seq", "count", "--", "{"]


def log_of(folder, content):
    (folder / "log.csv").write_bytes(content.encode())
    return read_log(folder / "log.csv", SIGNATURE)


def read(folder, content):
    return {cells[0][0]: count for cells, count in log_of(folder, content).tally.weights.items()}


@pytest.mark.parametrize(
    "content",
    [
        'seq\tp\n16\t"Hello there\n32\tb\n64\tc\n',
        'seq,p\n16,"Hello\n32,"Bye\n64,say "hi" now\n',
        'p,seq\n"Hello,16\nb,32\n5" disk,64\n',
        'p,seq,q\n"a,16,b"\nc,32,d\ne,64,"f',
        'seq,p\n16,"one\n\n42\n# two, ""three"""\n32,"a, b" \n64,c\n',
        'p,seq,q\n"one\ntwo",16,"three\r\nfour"\n"# Title",32,\n#tag,64,\n',
        "p,seq\n// code,16\n# only a comment\n#12,32\n-- sql,64\n",
        "seq,p\n16,a\u2028b\x85c\x0b\x0c\x1c\n32,\0\n# 8,left out\n64,\x1a\n",
        "seq\tp\n16\tbatch,seq,count\n32\t1,2,3\n64\tc\n",
        'p,seq\n"batch,seq\nare its names",16\nb,32\nc,64\n',
        "seq,p\n16," + "long " * 40_000 + "\n32,b\n64,c\n",
        '{"seq": 16, "p": "a\tb\u2028"}\n{"seq": 32, "p": "#"}\n{"seq": 64}\n',
    ],
    ids=lambda content: ascii(content[:30]),
)
def test_free_text_costs_no_row(tmp_path, content):
    assert read(tmp_path, content) == {16: 1, 32: 1, 64: 1}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('seq\tp\n8\ta\n16\t"Hello\n32\tb\n64\tbye"\n', "line 3: a quote runs to line 5"),
        ('p,seq\n"Hi, you,16\nb, c,32\nbye",64\n', "line 2: a quote runs to line 4"),
        ('seq,p\n16,"Hi\n32,b\n32,c\n64,one\ntwo"\n', "line 2: a quote runs to line 6"),
        ('p,seq,q,r\n"a,5,b",16\n', "line 2: its quotes can be read in two ways"),
        ("p,seq\na,8\n# Title,16\n", "line 3: this may be a comment"),
        ("p,seq\na,8\n# Title,\n", "line 3, column 2 .* empty"),
        ("seq,p\n16,done\r32\n", "line 2: a carriage return"),
        ('seq,p\n16,"a\nb"\nx,c\n', "line 4, column 1"),
        ("p,seq,q\na,8,b\nMay,7,16,\n", "line 3, column 4"),
        ("day,seq\nmon,8\ntue,16\nTotal,24\n", "line 4: this may be a total"),
        ("seq\n8\nbatch,seq\n1,16\n", "line 3"),
    ],
)
def test_text_with_two_readings_is_refused_with_its_line(tmp_path, content, message):
    with pytest.raises(Error, match=message):
        read(tmp_path, content)


def test_quoted_text_that_looks_like_a_row_is_pointed_out(tmp_path):
    log = log_of(tmp_path, 'seq,p\n16,"Steps:\n1, stir\nand serve"\n32,b\n')
    assert log.tally.total == 2
    assert str(log.notices[0]).startswith("Lines 2 to 4 of log.csv were read as one request")


def random_log(seed, pieces, naive):
    """A log's text, and the requests that went into it."""
    draw = random.Random(seed)
    header = ["seq", *draw.sample(["prompt", "reply", "count"], draw.randint(1, 3))]
    draw.shuffle(header)
    rows, truth = [header], Counter()
    for _ in range(draw.randint(1, 8)):
        row = {"seq": draw.choice([16, 32, 64]), "count": draw.randint(1, 5)}
        for name in ("prompt", "reply"):
            row[name] = "".join(draw.choices(pieces, k=draw.randint(0, 3)))
        rows.append([str(row[name]) for name in header])
        truth[row["seq"]] += row["count"] if "count" in header else 1
    delimiter = draw.choice(",\t;|")
    if naive:
        return "".join(delimiter.join(row) + "\n" for row in rows), truth
    quoting = draw.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    csv.writer(text := io.StringIO(), delimiter=delimiter, quoting=quoting).writerows(rows)
    return text.getvalue(), truth


@pytest.mark.parametrize(
    ("pieces", "naive", "least_read"),
    [
        (WORDS, False, 1),
        (WORDS + BREAKS, False, 0.9),
        (WORDS, True, 0.85),
        (WORDS + BREAKS, True, 0.2),
    ],
    ids=["writer", "writer with breaks", "joined", "joined with breaks"],
)
def test_a_log_is_read_whole_or_refused_with_a_line(tmp_path, pieces, naive, least_read):
    whole, logs = 0, 500
    for seed in range(logs):
        content, truth = random_log(seed, pieces, naive)
        try:
            found = Counter(read(tmp_path, content))
            # Text with a line break that nothing quotes can spell a row of its own.
            assert found >= truth if naive and "\n" in pieces else found == truth, content
            whole += 1
        except Error as error:
            assert re.search(r"line \d", error.cause), content
    assert whole >= least_read * logs


@pytest.mark.parametrize("count", ["count(*)", "COUNT(1)", "Count( * )", "count(log.seq)"])
def test_a_count_from_sqlite(tmp_path, count):
    database = sqlite3.connect(":memory:")
    database.execute("create table log (seq)")
    database.executemany("insert into log values (?)", [[n] for n in Counter(GROUPED).elements()])
    found = database.execute(f"select seq, {count} from log group by seq")
    csv.writer(text := io.StringIO()).writerows([[each[0] for each in found.description], *found])
    database.close()
    assert read(tmp_path, text.getvalue()) == GROUPED


@pytest.mark.parametrize(
    "content",
    [
        *(
            f"seq,{name}\n16,3\n32,2\n64,1\n"
            for name in ["count_star()", "count()", "COUNT_BIG(*)", "count_all", "Count of id"]
        ),
        "```csv\nseq,count(*)\n16,3\n32,2\n64,1\n```\n",
        "seq,count(user),count(*)\n16,1,3\n32,1,2\n64,1,1\n",
        "seq,count(*),count\n16,9,3\n32,9,2\n64,9,1\n",
        '{"seq": 16, "count(*)": 3}\n{"seq": 32, "count(*)": 2}\n{"seq": 64, "count(*)": 1}\n',
        " seq | count \n-----+-------\n  16 |     3\n  32 |     2\n  64 |     1\n(3 rows)\n\n",
        "seq,\n---,-\n16,\n16,\n16,\n32,\n32,\n64,\n\n(6 rows affected)\n",
        "+-----+----------+\n| seq | COUNT(*) |\n+-----+----------+\n|  16 |        3 |\n"
        "|  32 |        2 |\n|  64 |        1 |\n+-----+----------+\n3 rows in set (0.00 sec)\n",
        "┌───────┬──────────────┐\n│  seq  │ count_star() │\n│ int32 │    int64     │\n"
        "├───────┼──────────────┤\n│    16 │            3 │\n│    32 │            2 │\n"
        "│    64 │            1 │\n└───────┴──────────────┘\n",
    ],
)
def test_a_count_as_other_databases_write_it(tmp_path, content):
    assert read(tmp_path, content) == GROUPED


@pytest.mark.parametrize("name", ["n", "len", "0", "f0_", "_col1", "", "count(distinct user)"])
def test_a_column_that_may_be_a_count_is_refused_unless_shapes_repeat(tmp_path, name):
    with pytest.raises(Error, match=r"line 1: .* may be a count"):
        read(tmp_path, f"seq,{name}\n16,3\n32,2\n")
    assert read(tmp_path, f"seq,{name}\n16,3\n16,2\n") == {16: 2}


def test_other_numbers_are_no_count(tmp_path):
    assert read(tmp_path, ",seq,token_count,account\n0,16,9,7\n1,32,9,7\n") == {16: 1, 32: 1}
