"""The configurations that a study replays, and what people call them."""

import hashlib
import itertools
import json
import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, get_origin

import numpy as np
from pydantic_core import to_jsonable_python

from simcluster.core import plugins
from simcluster.core.errors import InputError, unknown
from simcluster.core.options import flag
from simcluster.core.settings import ReplayOptions, Settings
from simcluster.scheduling.policies import preempts

MAX_CONFIGURATIONS = 10_000
MAX_REPLAYS = 1_000_000
NAME = re.compile(r"[a-z0-9-]+-[0-9a-f]{8}")
ALWAYS_NAMED = ("policy", "dispatch", "cluster")


@dataclass(frozen=True)
class Configuration:
    """One combination of settings."""

    settings: Settings
    typed: dict[str, str]  # the settings that were given, as the user wrote them
    copy: int = 1  # tells apart configurations that are equal as data, such as two lambdas
    size: int | None = None  # in a sizing, what the cluster is resized to
    grow: str | None = None

    @cached_property
    def plain(self) -> dict[str, Any]:
        """Every setting as JSON data."""
        return {name: _plain(value) for name, value in self.settings}

    @cached_property
    def name(self) -> str:
        """A slug and a hash. No other configuration has a part in it, so a grid can grow."""
        fields = Settings.model_fields
        changed = {
            name: value
            for name, value in self.plain.items()
            if fields[name].is_required()
            or value != _plain(fields[name].get_default(call_default_factory=True))
        }
        words = [re.split(r"[/\\]", self.plain[name])[-1] for name in ALWAYS_NAMED]
        words += [
            f"{name} {as_typed(it)}" for name, it in changed.items() if name not in ALWAYS_NAMED
        ]
        slug = re.sub(r"[^a-z0-9]+", "-", " ".join(words).lower())[:60].strip("-") or "run"
        return f"{slug}-{digest([changed, self.copy, self.size, self.grow])[:8]}"

    def value(self, axis: str) -> Any:
        return self.size if axis == "size" else self.plain[axis]

    def text(self, axis: str) -> str:
        """The value on an axis, for people."""
        return self.typed[axis] if axis in self.typed else as_typed(self.value(axis))


@dataclass(frozen=True)
class Grid:
    """Every combination of some values. The first axis changes slowest."""

    configurations: tuple[Configuration, ...]
    axes: tuple[str, ...]

    @classmethod
    def of(cls, values: Mapping[str, Sequence[Any]]) -> "Grid":
        """The grid of the settings' values. An axis is a setting with several."""
        for name, choices in values.items():
            if not choices:
                raise InputError(f"{flag(name)} is an empty list. Give it at least one value.")
        if (count := math.prod(map(len, values.values()))) > MAX_CONFIGURATIONS:
            raise InputError(
                f"the grid has {count:,} configurations, and the limit is "
                f"{MAX_CONFIGURATIONS:,}. Use fewer values, or split the study."
            )
        configurations, seen = [], Counter[str]()
        for combination in itertools.product(*values.values()):
            configuration = configuration_of(dict(zip(values, combination, strict=True)))
            seen[configuration.name] += 1
            configurations.append(replace(configuration, copy=seen[configuration.name]))
        return cls(tuple(configurations), tuple(name for name, it in values.items() if len(it) > 1))

    def find(self, wanted: Sequence[str]) -> Configuration:
        """The first configuration with all the `wanted` values, each `fifo` or `policy=fifo`."""
        configurations = list(self.configurations)
        for text in wanted:
            matching = [
                configuration for configuration in configurations if self._has(configuration, text)
            ]
            if not matching:
                shown = self.axes or ("policy",)
                offered = dict.fromkeys(
                    configuration.text(axis) for axis in shown for configuration in configurations
                )
                raise InputError(f"--baseline: {unknown('value', text, offered)}")
            configurations = matching
        return configurations[0]

    def _has(self, configuration: Configuration, text: str) -> bool:
        setting, _, value = text.partition("=")
        if (setting := setting.replace("-", "_")) in Settings.model_fields and value:
            return value in (configuration.text(setting), as_typed(configuration.value(setting)))
        return text in (
            configuration.name,
            *(configuration.text(axis) for axis in (*self.axes, *ALWAYS_NAMED)),
        )


def configuration_of(given: Mapping[str, Any]) -> Configuration:
    """The configuration with those settings. `none` turns off a setting that is off by default."""
    settings = Settings.of(
        {name: None if _means_off(name, value) else value for name, value in given.items()}
    )
    return Configuration(settings, {name: as_typed(value) for name, value in given.items()})


def _means_off(name: str, value: object) -> bool:
    field = ReplayOptions.model_fields.get(name)
    optional = field is not None and field.default is None and name != "checkpoint"
    return optional and isinstance(value, str) and value == "none"


def choices(name: str, value: Any) -> list[Any]:
    """The values that a keyword stands for: several if it is a list, unless one value is a list."""
    whole = isinstance(value, str | Mapping) or callable(value) or hasattr(value, "columns")
    if whole or not np.iterable(value):
        return [value.item() if isinstance(value, np.generic) else value]
    values = [it.item() if isinstance(it, np.generic) else it for it in value]
    if isinstance(value, set | frozenset):
        values.sort(key=as_typed)
    nested = any(isinstance(it, list | tuple | Mapping) for it in values)
    return [values] if takes_list(name) and not nested else values


def takes_list(name: str) -> bool:
    """Whether one value of a setting is itself a list, as with history_by."""
    field = Settings.model_fields.get(name)
    return field is not None and get_origin(field.annotation) in (tuple, list, dict)


def as_typed(value: Any) -> str:
    """A value as it would be typed."""
    if isinstance(value, list | tuple):
        return ",".join(map(as_typed, value))
    if isinstance(value, Mapping):
        return ",".join(f"{key}={as_typed(it)}" for key, it in value.items())
    if callable(value):
        return plugins.label(value)
    if value is None or isinstance(value, bool):
        return str(value).lower()
    if hasattr(value, "total_seconds"):
        value = value.total_seconds()
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def digest(data: Any) -> str:
    """The SHA-256 of JSON data."""
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()


def _plain(value: Any) -> Any:
    if callable(value) or isinstance(value, plugins.PluginFile):
        return plugins.label(value)
    return value if isinstance(value, str) else to_jsonable_python(value, fallback=str)


# A value of these says by itself which setting it belongs to.
_EVIDENT = ("cluster", "policy", "dispatch", "size")
_NAMED = 3
PREEMPTION = "with preemption"


def full_label(configuration: Configuration, axes: Sequence[str], oracle: bool = False) -> str:
    """The policy, the dispatch, whatever else varies, and preemption if it is on."""
    shown = ["policy", "dispatch", *axes]
    return short_label(configuration.text, shown, oracle, preempts(configuration.settings))


def short_label(
    text: Callable[[str], str], axes: Sequence[str], oracle: bool = False, preemption: bool = False
) -> str:
    """Only what varies, or the policy if nothing does. `text` gives the value on an axis."""
    shown = sorted(dict.fromkeys(axes or ["policy"]), key=lambda axis: axis != "policy")
    words = [
        text(axis)
        if axis in _EVIDENT or (len(shown) == 1 and _is_name(text(axis)))
        else f"{axis}={text(axis)}"
        for axis in shown
    ]
    if oracle:
        words[0] += " (oracle)"
    if preemption and "preempt=true" not in words:
        words.append(PREEMPTION)
    return ", ".join(words)


def shared_settings(configuration: Configuration, axes: Sequence[str], preemption: bool) -> str:
    """What a short label leaves unsaid."""
    shared = {
        "cluster": "" if "size" in axes else configuration.text("cluster"),
        "policy": f"{configuration.text('policy')} policy" if axes else "",
        "dispatch": f"{configuration.text('dispatch')} dispatch",
        "preemption": PREEMPTION if preemption else "",
    }
    return ", ".join(text for axis, text in shared.items() if text and axis not in axes)


def unique_labels(labels: Iterable[str]) -> list[str]:
    """The labels, with a number after each that was seen before."""
    seen: Counter[str] = Counter()
    numbered = []
    for text in labels:
        seen[text] += 1
        numbered.append(text if seen[text] == 1 else f"{text} #{seen[text]}")
    return numbered


def first_few(names: list[str]) -> str:
    """The first few, and a count of the rest."""
    rest = f"; and {len(names) - _NAMED:,} more" if len(names) > _NAMED else ""
    return "; ".join(names[:_NAMED]) + rest


def _is_name(text: str) -> bool:
    return text[:1].isalpha() and text not in ("none", "true", "false")
