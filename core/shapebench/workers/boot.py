"""Starts a worker in another environment, lending it our own packages and nothing else.

With our site-packages on its path, it would import our runtime and compare that with itself.
Run as `python -I boot.py ROOTS`, where ROOTS is JSON: the folder that holds each package.
"""

import json
import sys
from importlib.machinery import ModuleSpec, PathFinder


class PackageFinder:
    def __init__(self, roots: dict[str, str]) -> None:
        self._roots = roots

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return PathFinder.find_spec(name, [self._roots[name]]) if name in self._roots else None


if __name__ == "__main__":
    sys.meta_path.insert(0, PackageFinder(json.loads(sys.argv[1])))
    from shapebench.workers.main import main

    main()
