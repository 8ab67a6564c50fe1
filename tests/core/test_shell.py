import pytest

from shapebench import shell


@pytest.mark.parametrize(
    ("word", "quoted"),
    [
        (r"C:\models\m.onnx", r"C:\models\m.onnx"),
        ("a&b,c", '"a&b,c"'),
        ("my folder\\", '"my folder\\\\"'),
        ("", '""'),
    ],
)
def test_on_windows_words_are_quoted_for_its_shells(word, quoted, monkeypatch):
    monkeypatch.setattr("sys.platform", "win32")
    assert shell.quote(word) == quoted
