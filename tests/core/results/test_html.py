"""In headless Chromium, where that is installed."""

import os
import re
import shutil
import subprocess

import pytest

import tiny
from documents import result, row
from shapebench.results.formats.html.page import html, html_of_files

NAME = '</title></text><script>document.body.id="run"</script><img src=x onerror=alert(1)>&amp;'
CHROMIUM = next(
    filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
)
QUIET = "gpu quic sync background-networking component-update"
# The page allows only its own script, so the clicks come from a page around it.
DRIVER = """<iframe src="page.html"></iframe><pre></pre><script>
onload = () => {
  const page = frames[0].document, say = (text) => document.querySelector("pre").append(text, "|");
  const header = [...page.querySelectorAll("th")].find((th) => th.textContent === "MB");
  for (const _ of "12") {
    header.querySelector("button").click();
    say([...header.closest("table").tBodies[0].rows].map((row) => row.cells[0].textContent));
  }
  say(page.querySelectorAll("script, img").length);
  say(page.querySelector("h1").textContent.length);
  say(frames[0].getComputedStyle(page.body).backgroundColor);
};
</script>"""


def page():
    sizes = {"a static": 90, "b static": 1000, "b dynamic": 200}
    rows = [
        row(
            name,
            10 + n,
            model=NAME,
            workload=at,
            memory_mb={"first": 1, "peak": mb},
            remarks=[NAME],
        )
        for at in ("seq=8", NAME)
        for n, (name, mb) in enumerate(sizes.items())
    ]
    return html([result(*rows)])


@pytest.mark.skipif(not CHROMIUM, reason="no Chromium")
@pytest.mark.parametrize(("scheme", "paper"), [(1, "255, 255, 255"), (0, "18, 22, 28")])
def test_the_table_sorts_and_names_stay_text(tmp_path, scheme, paper):
    (tmp_path / "page.html").write_text(page(), encoding="utf-8")
    (driver := tmp_path / "driver.html").write_text(DRIVER)
    flags = ["--headless", "--no-first-run", *(f"--disable-{name}" for name in QUIET.split())]
    flags += ["--allow-file-access-from-files", f"--user-data-dir={tmp_path / 'profile'}"]
    flags += [f"--blink-settings=preferredColorScheme={scheme}", "--dump-dom"]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    done = subprocess.run([CHROMIUM, *flags, driver.as_uri()], capture_output=True, timeout=120)
    said = re.search("<pre>(.*)</pre>", done.stdout.decode())[1].split("|")
    assert said == ["a,b,b", "b,b,a", "1", str(len(NAME)), f"rgb({paper})", ""]


def test_the_page_has_its_plots_and_needs_nothing_else():
    text = page()
    assert re.findall("<h3>(.*?)</h3>", text)[:3] == [
        "Latency across the sweep",
        "Latency",
        "Static against dynamic",
    ]
    assert not re.search(r"<[^>]*\b(src|href)=|url\(|@import", text)


def test_the_memory_plan_comes_from_inspect(tmp_path):
    tiny.cli("inspect", "sample:convnet", "--json", tmp_path / "plan.json")
    assert html_of_files([tmp_path / "plan.json"]).count('class="box ') > 10


def test_a_backend_has_one_colour_in_every_plot():
    def sweep(*names):
        return result(*(row(name, 10, workload=at) for at in ("s=1", "s=2") for name in names))

    text = html([sweep("a static", "b static", "b dynamic"), sweep("b static", "c static")])
    keys = re.findall(r'<li class="(c\d) (d\d)">.*?</svg>(\w) (\w+)</li>', text)
    lanes = re.findall(r'<g class="(c\d)"><title>(\w) ', text)
    assert (len(keys), len(lanes) >= 10) == (5, True)
    colours = {(backend, colour) for colour, _, backend, _ in keys} | {(b, c) for c, b in lanes}
    assert sorted(colours) == [("a", "c0"), ("b", "c1"), ("c", "c2")]
    assert len({dashes for _, dashes, backend, _ in keys if backend == "b"}) == 2
