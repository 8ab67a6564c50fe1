import subprocess
import sys

import pytest

from shapebench.inputs.records import open_text

WITH_MARK = ["utf-8-sig", "utf-16", "utf-32"]
UNICODE = ["utf-8", *WITH_MARK, "utf-16-le", "utf-16-be"]


def decoded(folder, data):
    (folder / "file").write_bytes(data)
    with open_text(folder / "file") as file:
        return file.read()


@pytest.mark.parametrize("encoding", [*UNICODE, "cp1252"])
@pytest.mark.parametrize(
    "text",
    [
        "",
        "n\n8",
        "é\n1\n",
        "länge,größe\n1,2\n",
        'model = "Modèles/€ \u2019 ñ.onnx"\n',
        "seq,note\n16,a\0b\n32,c\n",
        "seq,note\n" + "16,+AGE- ~{a~} naïve\n" * 500,
    ],
    ids=lambda text: ascii(text[:12]),
)
def test_western_text_reads_the_same_in_every_encoding(tmp_path, text, encoding):
    assert decoded(tmp_path, text.encode(encoding)) == text


@pytest.mark.parametrize("encoding", UNICODE)
@pytest.mark.parametrize(
    "text",
    [
        'model = "モデル/длина.onnx"\n',
        "n,長さ\n1,2\n",
        "seq,reply\n16,\0é\n",
        "seq,prompt\n9," + "今天天气很好" * 99,
    ],
    ids=len,
)
def test_other_scripts_read_the_same_in_unicode(tmp_path, text, encoding):
    assert decoded(tmp_path, text.encode(encoding)) == text


@pytest.mark.parametrize("start", range(4093, 4098))
def test_a_character_may_straddle_the_end_of_the_sample(tmp_path, start):
    text = "é" + "a" * (start - 2) + "😀\n"
    assert decoded(tmp_path, text.encode()) == text


def test_a_bad_byte_late_in_a_file_spoils_only_itself(tmp_path):
    assert decoded(tmp_path, b"16,a\n" * 2000 + b"\xff,\xc3\xa9").endswith("a\n\ufffd,é")


def test_the_detector_is_imported_only_to_read_text():
    program = "import sys, shapebench.inputs.workload_log; sys.exit('chardet' in sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)
