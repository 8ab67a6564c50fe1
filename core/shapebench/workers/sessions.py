"""Programs that are more than one artifact's call, as sessions that the engine can time."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from shapebench.arrays import Array
from shapebench.backend import Backend, Session, TensorSpec
from shapebench.deploy.artifact import load, open_session
from shapebench.deploy.generation.decoding import Decoding
from shapebench.deploy.generation.layout import Layout
from shapebench.deploy.generation.wiring import PROMPT, TOKEN
from shapebench.deploy.manifest import Manifest

LOGITS = TensorSpec("logits", "float32", (None,))
"""What a generator gives for each request."""
GOES_ON = "shapebench/goes_on"
"""In a request of a stream: its state is the last call's, whatever the request holds."""


class BundleSession(Session):
    """A bundle, timed as it is deployed: with its guards, its dispatch and its copies."""

    def __init__(self, folder: Path) -> None:
        self._model = load(folder)

    def run(self, feeds: Mapping[str, Array]) -> Sequence[Array]:
        return list(self._model.run(feeds).values())

    def close(self) -> None:
        self._model.close()


class GeneratorSession(Session):
    """A request is a prompt, or a token. An empty one stands for the token that it chose itself."""

    def __init__(self, folder: Path, backend: Backend[Any]) -> None:
        layout = Layout.read(folder)
        manifests = {part: Manifest.read(folder / part.folder) for part in layout.parts}
        self._sessions = [open_session(folder / p.folder, m, backend) for p, m in manifests.items()]
        steps = [session.step for session in self._sessions]
        self._decoding = Decoding(layout, list(manifests.values()), steps)
        self._chosen, self.notes = np.zeros(1, np.int64), self._sessions[-1].notes

    def run(self, feeds: Mapping[str, Array]) -> Sequence[Array]:
        if PROMPT in feeds:
            logits = self._decoding.start(dict(feeds))
        else:
            logits = self._decoding.feed(feeds.get(TOKEN, self._chosen))
        self._chosen[0] = logits.argmax()
        return [logits]

    def close(self) -> None:
        for session in reversed(self._sessions):
            session.close()

    def device_mb(self) -> float | None:
        return sum(session.device_mb() or 0 for session in self._sessions) or None


class StreamSession(Session):
    """An artifact with `--feed-back`."""

    def __init__(self, session: Session, state: Mapping[int, str]) -> None:
        self._session, self._state, self.notes = session, state, session.notes
        self._held: dict[str, Any] = {}

    def run(self, feeds: Mapping[str, Array]) -> Sequence[Array]:
        if GOES_ON in feeds:
            feeds = {name: self._held.get(name, a) for name, a in feeds.items() if name != GOES_ON}
        outputs = self._session.step(feeds, self._state, False)
        self._held = {name: outputs[place] for place, name in self._state.items()}
        return outputs

    def close(self) -> None:
        self._session.close()

    def device_ms(self) -> float | None:
        return self._session.device_ms()

    def device_mb(self) -> float | None:
        return self._session.device_mb()
