"""Finding a choice by name: a built-in one, or the user's own `file.py:name` or `module:name`."""

import importlib
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import decode_source
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from simcluster.core.errors import InputError, unknown

T = TypeVar("T")
_PACKAGE = Path(__file__).parent.parent


@dataclass(frozen=True)
class PluginFile:
    """A `file.py:name` with the file's text, so that it can run where the file is absent."""

    path: str
    name: str
    source: str

    @classmethod
    def read(cls, spec: str) -> "PluginFile":
        path, _, name = spec.rpartition(":")
        try:
            return cls(path, name, decode_source(Path(path).expanduser().read_bytes()))
        except (OSError, SyntaxError, UnicodeDecodeError) as error:
            cause = getattr(error, "strerror", "it is not UTF-8 text")
            raise InputError(f'cannot read {path}, named in "{spec}": {cause}.') from error

    def __str__(self) -> str:
        return f"{self.path}:{self.name}"

    def module(self) -> ModuleType:
        """The file run afresh, so that no state passes from one replay to the next."""
        module = ModuleType(f"simcluster_plugin_{Path(self.path).stem}")
        module.__file__ = self.path
        sys.modules[module.__name__] = module  # dataclasses look their module up
        with _searching(Path(self.path).expanduser().absolute().parent):
            exec(compile(self.source, self.path, "exec"), module.__dict__)
        return module


Choice = str | PluginFile | Callable[..., Any]


def is_file(spec: object) -> bool:
    """Whether a choice has the form `file.py:name`."""
    return isinstance(spec, str) and spec.rpartition(":")[0].endswith(".py")


def column_of(choice: Choice | None) -> str | None:
    """The NAME of `column:NAME`."""
    is_column = isinstance(choice, str) and choice.startswith("column:")
    return str(choice).removeprefix("column:") if is_column else None


def built_in(choice: Choice, registry: Mapping[str, T]) -> T | None:
    """The registry's entry for a choice, unless the choice is the user's own."""
    return registry.get(choice) if isinstance(choice, str) else None


def label(choice: Choice) -> str:
    """The name under which a choice appears in tables and files."""
    if isinstance(choice, str | PluginFile):
        return str(choice)
    return getattr(choice, "__name__", type(choice).__name__)


def resolve(kind: str, choice: Choice, registry: Mapping[str, Any]) -> Any:
    """The built-in entry with that name, or else the user's own function or class."""
    return built_in(choice, registry) or load(kind, choice, registry)


def load(kind: str, choice: Choice, names: Iterable[str]) -> Callable[..., Any]:
    """The user's own function or class. The built-in `names` serve to suggest one."""
    if callable(choice):
        return choice
    if isinstance(choice, str) and is_file(choice):
        choice = PluginFile.read(choice)
    if isinstance(choice, str) and ":" not in choice:
        hint = " For your own, write file.py:name or module:name."
        raise InputError(f"{unknown(kind, choice, names)}{hint}")
    home, _, name = str(choice).rpartition(":")
    try:
        module = choice.module() if isinstance(choice, PluginFile) else _import(home)
    except Exception as error:
        raise blame(kind, choice, error) from error
    if not callable(found := getattr(module, name, None)):
        offered = [
            key
            for key, value in vars(module).items()
            if callable(value) and getattr(value, "__module__", None) == module.__name__
        ]
        raise InputError(f"{home}: {unknown(kind, name, offered)}")
    return found  # type: ignore[no-any-return]


def _import(name: str) -> ModuleType:
    # `python -m simcluster` looks in the working folder, and the installed command should too.
    with _searching(Path.cwd()):
        return importlib.import_module(name)


@contextmanager
def _searching(folder: Path) -> Iterator[None]:
    """Let imports find the modules in a folder, after all others."""
    added = [] if str(folder) in sys.path else [str(folder)]
    sys.path += added
    try:
        yield
    finally:
        sys.path[:] = [it for it in sys.path if it not in added]


def blame(kind: str, choice: Choice, error: BaseException) -> InputError:
    """The error for an exception in a user's code, with their own file and line."""
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not Path(frame.filename).is_relative_to(_PACKAGE)
        and "importlib" not in Path(frame.filename).parent.name
        and not frame.filename.startswith("<frozen")
    ]
    cause = f"{type(error).__name__}: {error}"
    if isinstance(error, SyntaxError):
        place, cause = f"{error.filename}, line {error.lineno}: ", f"SyntaxError: {error.msg}"
    elif frames:
        # The deepest line in the file that we called: below it lie only libraries.
        own = [frame for frame in frames if frame.filename == frames[0].filename][-1]
        place = f"{own.filename}, line {own.lineno}: "
        cause += f"\n    {own.line}" if own.line else ""
    else:
        place = ""
    return InputError(f"{place}the {kind} {label(choice)} failed. {cause}")
