import os
import subprocess
import sys
import tomllib

from pages import files_in


def test_the_tutorials_backend_is_short_and_passes_the_kit(tmp_path):
    files = files_in("plugins.md")
    assert len(files["shapebench_numpy.py"].splitlines()) <= 50
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    # What installing it would write.
    project = tomllib.loads(files["pyproject.toml"])["project"]
    ((group, points),) = project["entry-points"].items()
    (record := tmp_path / "shapebench_numpy-0.1.dist-info").mkdir()
    (record / "METADATA").write_text(f"Name: {project['name']}\n")
    lines = [f"[{group}]", *(f"{name} = {target}" for name, target in points.items())]
    (record / "entry_points.txt").write_text("\n".join(lines))
    paths = os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])
    command = [sys.executable, "-m", "pytest", "--tb=short"]
    subprocess.run(command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": paths}, check=True)
