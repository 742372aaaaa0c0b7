"""The envs' link to `teamgp.render`, which is imported only when a frame is requested."""

import importlib
from typing import Any

from gymnasium import logger

from ..core.validation import require_choice


class LazyView:
    """Instantiates the class `name` of `teamgp.render.views` on first use. Copies omit it."""

    def __init__(self, name: str, mode: str | None, modes: list[str]) -> None:
        self._name = name
        self.mode = None if mode is None else require_choice("render_mode", mode, modes)
        self._view: Any = None

    def show(self, *scene: Any) -> Any:
        if self.mode is None:
            logger.warn("render() draws nothing, because the env has no render_mode")
            return None
        if self._view is None:
            views = importlib.import_module("..render.views", __package__)
            self._view = getattr(views, self._name)(self.mode)
        return self._view.show(*scene)

    def close(self) -> None:
        if self._view is not None:
            self._view.close()
            self._view = None

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_view": None}
