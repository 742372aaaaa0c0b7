"""Parses the records that `Evaluation.summary()` and `--json` write, from any release."""

import glob
import json
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import msgspec

from ...core.serialization import to_json_values
from ...core.streams import TEST_SEEDS
from ...gp_agents.programs.policy import TRANSPORT
from ..playing.lookup import BASELINES
from .evaluation import describe_seeds, format_level_label, select_world_settings

_MAX_FILE_BYTES = 64 * 2**20


class RunRecord(msgspec.Struct):
    """One checkpoint's scores on one level. None marks a field that the record lacks."""

    policy: str
    level: str
    mean_efficiency: Annotated[float, msgspec.Meta(ge=0, le=1)]
    task: str = TRANSPORT
    settings: dict[str, Any] = {}
    partners: str | None = None
    method: str | None = None
    """Overrides `policy` as the name of the method."""
    episodes: Annotated[int, msgspec.Meta(ge=1)] | None = None
    seeds: str | None = None
    wrappers: tuple[str, ...] | None = None
    policy_type: str | None = None
    privileged: bool | None = None
    deterministic: bool | None = None
    training_steps: Annotated[int, msgspec.Meta(ge=0)] | None = None
    training_seed: int | None = None
    success_rate: float | None = None
    mean_delivered_fraction: float | None = None
    mean_return: float | None = None

    @classmethod
    def from_summary(cls, summary: Any) -> "RunRecord":
        try:
            values = to_json_values(summary) if isinstance(summary, Mapping) else summary
            return msgspec.convert(values, cls, strict=False)
        except msgspec.ValidationError as error:
            raise ValueError(
                f"invalid result: {error}. Results come from `teamgp evaluate --json` or "
                "`Evaluation.summary()`, on table transport"
            ) from None

    @property
    def method_label(self) -> str:
        return (self.method or self.policy) + (f" beside {self.partners}" if self.partners else "")

    @property
    def level_label(self) -> str:
        name = self.level if self.task == TRANSPORT else f"{self.level} in {self.task}"
        if "layout" in self.settings or isinstance(self.settings.get("level"), list):
            # Two maps, or two lists of levels, may have the same name.
            text = json.dumps(select_world_settings(self.settings), sort_keys=True)
            name += f" {zlib.crc32(text.encode()):08x}"
        return format_level_label(name, self.settings, self.level)

    @property
    def seed_set(self) -> str | None:
        """Release 0.2.0 recorded no seeds; they were the first test seeds by default."""
        if self.seeds or not self.episodes:
            return self.seeds
        return describe_seeds(TEST_SEEDS[: self.episodes])

    def describe_method(self) -> dict[str, Any]:
        """Return what all runs of one method share."""
        name = self.policy_type or self.policy
        return {
            "policy": name if name in BASELINES else "not a baseline",
            "policy_type": self.policy_type,
            "privileged": self.privileged,
        }

    def describe_conditions(self) -> dict[str, Any]:
        """Return what the runs of one method share on one level."""
        return {
            "episodes": self.episodes,
            "seeds": self.seed_set,
            "wrappers": self.wrappers,
            "deterministic": self.deterministic,
        }


TrainingRun = list[RunRecord]
"""The checkpoints of one run, by increasing `training_steps`."""


def group_checkpoints(records: Sequence[RunRecord]) -> list[TrainingRun]:
    """Group one method's `records` on one level into runs, by `policy` and `training_seed`."""
    runs: dict[Any, TrainingRun] = {}
    for index, record in enumerate(records):
        is_checkpoint = None not in (record.training_steps, record.training_seed)
        key = (record.policy, record.training_seed) if is_checkpoint else index
        run = runs.setdefault(key, [])
        if any(other.training_steps == record.training_steps for other in run):
            raise ValueError(
                f"{record.policy!r} has two results on {record.level} with training_seed="
                f"{record.training_seed} and training_steps={record.training_steps}; "
                "give each run its own training_seed"
            )
        run.append(record)
    return [sorted(run, key=lambda record: record.training_steps or 0) for run in runs.values()]


def read_results(arguments: Sequence[str]) -> list[dict[str, Any]]:
    """Return the summaries in the files that `[METHOD=]FILE` arguments name."""
    summaries, resolved_paths = [], set()
    for argument in arguments:
        method, paths = _parse_argument(argument)
        for path in paths:
            if path.resolve() in resolved_paths:
                raise ValueError(f"{path} is given twice, which would count its runs twice")
            resolved_paths.add(path.resolve())
            summaries += [s | {"method": method} if method else s for s in _read_summaries(path)]
    return summaries


def _parse_argument(argument: str) -> tuple[str, list[Path]]:
    """Split off the shortest label that leaves a matching pattern, since both may contain `=`."""
    parts = argument.split("=")
    for index in range(len(parts)):
        path = Path("=".join(parts[index:])).expanduser()
        matches = [path] if path.is_file() else map(Path, sorted(glob.glob(str(path))))
        if paths := [match for match in matches if not match.is_dir()]:
            return "=".join(parts[:index]), paths
    raise FileNotFoundError(f"no file matches {argument!r}")


def _read_summaries(path: Path) -> list[dict[str, Any]]:
    try:
        if path.stat().st_size > _MAX_FILE_BYTES:
            raise ValueError(f"the limit is {_MAX_FILE_BYTES:,} bytes")
        content = json.loads(path.read_bytes())
        summaries = content if isinstance(content, list) else [content]
        for summary in summaries:
            _ = RunRecord.from_summary(summary).level_label  # which validates the settings too
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise ValueError(f"{path}: {error}") from None
    return summaries
