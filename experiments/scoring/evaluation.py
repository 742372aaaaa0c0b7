"""The result of `evaluate`, and its JSON and table forms."""

import hashlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from typing import Any, NamedTuple

import numpy as np

from ...core.arrays import Array
from ...core.serialization import split_storable
from ...envs.transport.settings import LEVELS, make_world_settings
from .statistics import Estimate, estimate_mean, estimate_rate
from .tables import Table


class ScoreFormat(NamedTuple):
    """How a per-episode score appears in JSON and in tables."""

    summary_key: str
    heading: str
    spec: str


_FORMATS = {
    "success": ScoreFormat("success_rate", "success", ".1%"),
    "delivered_fraction": ScoreFormat("mean_delivered_fraction", "tables delivered", ".1%"),
    "ticks": ScoreFormat("mean_ticks", "ticks", ".1f"),
    "ticks_over_bound": ScoreFormat("mean_ticks_over_bound", "over bound", ".1f"),
    "efficiency": ScoreFormat("mean_efficiency", "efficiency", ".3f"),
    "collisions": ScoreFormat("mean_collisions", "collisions", ".1f"),
    "return": ScoreFormat("mean_return", "return", ".2f"),
    "cut_off": ScoreFormat("cut_off_rate", "cut off", ".1%"),
}
_RATES = ("success", "cut_off")
_MAX_TABLE_ENTRIES = 32
_DISABLED_RULES = {"n_tables": 1, "sensor_range": "all", "sender_offsets": False}
"""The values that `WorldSettings.to_keywords` omits, although a level may have others."""
_BOUND_NOTE = (
    "The bound is a number of ticks that no policy can beat in a world.\n"
    "over bound = ticks - bound; efficiency = bound / ticks, or 0 for a failure."
)


def get_score_format(name: str) -> ScoreFormat:
    """Return the format of the score `name`, which may be a custom scorer's."""
    return _FORMATS.get(name, ScoreFormat(f"mean_{name}", name.replace("_", " "), ".4g"))


class Scores(NamedTuple):
    """What a task's scorer returns."""

    values: Mapping[str, Any]
    """Each is an array with a value for each seed, or a scalar."""
    settings: dict[str, Any]
    task: str | None = None
    """A more specific name than the registry's, such as an env's id."""
    level: str | None = None
    privileged: bool = False
    """Whether a wrapper read the whole world's state."""


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """A policy's scores on a list of seeds, as `evaluate` returns them.

    Attributes:
        policy: The policy's name, or the `name` passed to `evaluate`.
        task: The task's name, or the env's id.
        level: The table-transport level; None for other tasks.
        seeds: The seed of each episode.
        episodes: For each score, an array with a value for each of `seeds`.
        errors: The scalar scores, such as those for sin.
        settings: The env's keywords; for table transport, all of them.
        privileged: Whether the policy or a wrapper had access to the whole world.
        wrappers: The class name and numeric parameters of each wrapper, innermost first.
        policy_type: A baseline's name, or else the name of the policy's class.
        deterministic: The value passed to `predict`.
        training_steps: The env steps that the policy was trained for, if known.
        training_seed: The seed of its training run, if known.
    """

    policy: str
    task: str
    level: str | None
    seeds: Array
    episodes: dict[str, Array]
    errors: dict[str, float]
    settings: dict[str, Any]
    privileged: bool = False
    wrappers: Sequence[str] = ()
    policy_type: str | None = None
    deterministic: bool = False
    training_steps: int | None = None
    training_seed: int | None = None

    def estimate_means(self) -> dict[str, Estimate]:
        """Estimate the mean of each score.

        Returns:
            The mean and its 95 % interval, by score name.
        """
        world_properties = ("lower_bound", "entry") if self.level else ()
        return {
            name: (estimate_rate if name in _RATES else estimate_mean)(self.episodes[name])
            for name in _FORMATS | self.episodes
            if name in self.episodes and name not in world_properties
        }

    @property
    def entries(self) -> dict[int, "Evaluation"]:
        """With a list of levels or maps, the result on each entry that was played, by index."""
        episodes = dict(self.episodes)
        indices, results = episodes.pop("entry", ()) if self.level else (), {}
        for index in map(int, np.unique(indices)):
            mask, settings = np.equal(indices, index), self.settings["level"][index]
            level = find_nearest_level(settings)
            results[index] = replace(
                self,
                level="map" if "layout" in settings else level,
                seeds=self.seeds[mask],
                episodes={name: values[mask] for name, values in episodes.items()},
                settings=add_level_keyword(level, settings),
            )
        return results

    def _list_redundant_scores(self) -> list[str]:
        """Return the scores that add nothing to the others, which tables omit."""
        is_redundant = {
            "cut_off": not np.any(self.episodes.get("cut_off", False)),
            "delivered_fraction": np.array_equal(
                self.episodes.get("delivered_fraction", ()), self.episodes.get("success", ())
            ),
        }
        return [name for name, value in is_redundant.items() if value]

    def _has_same_worlds(self, other: "Evaluation") -> bool:
        def identify_worlds(result: Evaluation) -> Any:
            stored, described = split_storable(result.settings)
            settings = select_world_settings(stored) if result.level else stored | described
            return result.task, settings, result.seeds.tolist()

        return bool(identify_worlds(self) == identify_worlds(other))

    @property
    def _sparse_levels(self) -> list[bool]:
        """For each level, whether its return is the sparse one."""
        levels = self.settings.get("level") if self.level else None
        variants = levels if isinstance(levels, list) else [self.settings]
        return [variant.get("reward") == "sparse" for variant in variants]

    def minus(self, other: "Evaluation") -> dict[str, Estimate]:
        """Estimate the paired differences from another result, world by world.

        Args:
            other: A result on the same task, settings and seeds. The wrappers and the settings
                `observation`, `state` and `reward` may differ.

        Returns:
            The mean of `self` minus `other` and its 95 % interval, by score name. `return` is
            omitted if only one of the two has the sparse reward.

        Raises:
            ValueError: The two results are from different worlds.
        """
        if not self._has_same_worlds(other):
            raise ValueError("paired differences need the same task, settings and seeds")
        return {
            name: estimate_mean(self.episodes[name].astype(float) - other.episodes[name])
            for name in self.estimate_means()
            if name != "return" or self._sparse_levels == other._sparse_levels
        }

    @property
    def success_rate(self) -> float:
        """The fraction of episodes in which every table was delivered."""
        return float(self.episodes["success"].mean())

    @property
    def mean_delivered_fraction(self) -> float:
        """The mean fraction of a world's tables that were delivered."""
        return float(self.episodes["delivered_fraction"].mean())

    @property
    def mean_ticks(self) -> float:
        """The mean episode length. A failure counts as `max_cycles`."""
        return float(self.episodes["ticks"].mean())

    @property
    def mean_efficiency(self) -> float:
        """The mean of the lower bound divided by the ticks, with 0 for a failure; from 0 to 1."""
        return float(self.episodes["efficiency"].mean())

    @property
    def mean_return(self) -> float:
        """The sum of an episode's rewards, averaged over the agents and the episodes."""
        return float(self.episodes["return"].mean())

    def summary(self, baseline: "Evaluation | None" = None) -> dict[str, Any]:
        """Convert the result to the record that `--json` prints and `aggregate` reads.

        Args:
            baseline: If given, the key `difference` holds the paired differences from it.

        Returns:
            A dict of JSON values, with the keys that docs/protocol.md lists.

        Raises:
            ValueError: `baseline` is from different worlds.
        """
        summary = {
            "policy": self.policy,
            "policy_type": self.policy_type,
            "task": self.task,
            "level": self.level,
            "settings": split_storable(self.settings)[0],
            "privileged": self.privileged,
            "deterministic": self.deterministic,
            "wrappers": list(self.wrappers),
            "training_steps": self.training_steps,
            "training_seed": self.training_seed,
            "episodes": len(self.seeds),
            "seeds": describe_seeds(self.seeds),
            "version": version("teamgp"),
            **serialize_estimates(self.estimate_means()),
            **{name: _to_json_number(error) for name, error in self.errors.items()},
        }
        if entries := self.entries:
            summary["entries"] = [
                {"index": index, "level": entry.level_label, "episodes": len(entry.seeds)}
                | serialize_estimates(entry.estimate_means())
                for index, entry in entries.items()
            ]
        if baseline is not None and self.episodes:
            differences = serialize_estimates(self.minus(baseline))
            summary["difference"] = {"from": baseline.policy, **differences}
        return summary

    @property
    def level_label(self) -> str:
        """The name of the level or task, followed by the settings that differ from its defaults."""
        settings = self.settings if self.episodes else {}
        label = format_level_label(self.level or self.task, settings, self.level)
        return label + ", reward=sparse" * bool(self.level and any(self._sparse_levels))

    def __repr__(self) -> str:
        means = {
            name: estimate.value for name, estimate in self.estimate_means().items()
        } or self.errors
        hidden = ("ticks_over_bound", "collisions", *self._list_redundant_scores())
        names = [name for name in means if name not in hidden]
        names = names[:3] + [name for name in names[3:] if name in ("efficiency", "cut_off")]
        formats = {name: get_score_format(name) for name in names}
        scores = [f"{form.heading} {means[name]:{form.spec}}" for name, form in formats.items()]
        count = [format_episode_count(self)] if self.episodes else []
        return f"<Evaluation of {self.policy!r} on {self.level_label}: {', '.join(count + scores)}>"

    def _repr_html_(self) -> str:
        return make_comparison_tables([self])[0]._repr_html_()


def can_share_table(first: Evaluation, second: Evaluation) -> bool:
    """Return whether every score of the two results is comparable, world by world."""
    return first._has_same_worlds(second) and first._sparse_levels == second._sparse_levels


def describe_seeds(seeds: Any) -> str:
    """Identify a set of seeds: `FIRST..LAST` if they are consecutive, and otherwise by a digest."""
    ordered = np.sort(seeds).astype("<i8")
    if (np.diff(ordered) == 1).all():
        return f"{ordered[0]}..{ordered[-1]}"
    return f"sha256:{hashlib.sha256(ordered.tobytes()).hexdigest()[:16]}"


def select_world_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Drop transport's keywords that change neither the worlds nor what a policy can know."""
    ignored = ("level", "observation", "state", "reward")
    selected = {key: value for key, value in settings.items() if key not in ignored}
    if isinstance(levels := settings.get("level"), list):
        selected["level"] = [select_world_settings(level) for level in levels]
    return selected


def add_level_keyword(level: Any, settings: dict[str, Any]) -> dict[str, Any]:
    """Return `settings` with `level`, and with values that disable the rules which they omit."""
    level_settings = make_world_settings(level).to_keywords() if isinstance(level, str) else {}
    disabled = {key: value for key, value in _DISABLED_RULES.items() if key in level_settings}
    return {"level": level} | ({} if "level" in settings else disabled) | settings


def find_nearest_level(settings: Mapping[str, Any]) -> str:
    """Return the level that differs from `settings`, which name none, in the fewest keywords."""

    def count_differences(level: str) -> int:
        defaults = make_world_settings(level).to_keywords()
        return sum(settings.get(key) != defaults.get(key) for key in {*settings, *defaults})

    return min(LEVELS, key=count_differences)


def format_level_label(name: str, settings: Mapping[str, Any], level: str | None) -> str:
    """Return `name`, followed by the `settings` that differ from the defaults of `level`."""
    defaults: dict[str, Any] = {}
    if level:
        identity = {key: settings[key] for key in ("level", "layout") if key in settings}
        try:
            defaults = make_world_settings(**identity).to_keywords() | identity
        except ValueError:  # the map suits the level only with the other settings
            defaults = identity
        settings = defaults | select_world_settings(settings) | identity
    changes = [f"{key}={value}" for key, value in settings.items() if defaults.get(key) != value]
    return " ".join(", ".join([name, *changes]).split())


def format_episode_count(result: Evaluation) -> str:
    """Return text such as `1,000 episodes`."""
    return f"{len(result.seeds):,} episode{'s' * (len(result.seeds) != 1)}"


def _to_json_number(value: float) -> float | None:
    return value if math.isfinite(value) else None


def serialize_estimates(estimates: Mapping[str, Estimate]) -> dict[str, Any]:
    """Return each estimate as JSON values, under its summary key and that key plus `_interval`."""
    values: dict[str, Any] = {}
    for name, estimate in estimates.items():
        key = get_score_format(name).summary_key
        values[key], *values[f"{key}_interval"] = map(_to_json_number, estimate)
    return values


def make_comparison_tables(results: Sequence[Evaluation]) -> list[Table]:
    """Tabulate results from the same worlds, and their paired differences from the first."""
    first = results[0]
    labels = [result.policy + " (sees the whole world)" * result.privileged for result in results]

    hidden = set.intersection(*({*result._list_redundant_scores()} for result in results))

    def make_rows(columns: list[dict[str, Estimate]], sign: str) -> list[list[str]]:
        formats = {name: get_score_format(name) for name in columns[0] if name not in hidden}
        return [
            [form.heading, *(column[name].text(sign + form.spec) for column in columns)]
            for name, form in formats.items()
        ]

    rows = make_rows([result.estimate_means() for result in results], "")
    for name in first.errors:
        rows.append([name.replace("_", " "), *(f"{result.errors[name]:.3g}" for result in results)])
    if not first.episodes:
        return [Table(first.level_label, ["", *labels], rows)]
    title = f"{first.level_label}: {format_episode_count(first)}, with 95 % intervals"
    tables = [Table(title, ["", *labels], rows, _BOUND_NOTE * ("lower_bound" in first.episodes))]
    if 1 < len(entries := first.entries) <= _MAX_TABLE_ENTRIES:
        columns = [result.entries for result in results]
        rows = [
            [f"{index}: {entry.level_label}", f"{len(entry.seeds):,}"]
            + [column[index].estimate_means()["efficiency"].text(".3f") for column in columns]
            for index, entry in entries.items()
        ]
        tables.append(Table("Efficiency on each entry", ["", "episodes", *labels], rows))
    if differences := [result.minus(first) for result in results[1:]]:
        title = f"Paired differences from {first.policy}"
        tables.append(Table(title, ["", *labels[1:]], make_rows(differences, "+")))
    return tables
