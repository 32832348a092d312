"""Turning a group of options into a command's flags."""

import inspect
from collections.abc import Callable, Collection
from types import UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

from cyclopts import Group, Parameter
from pydantic.fields import FieldInfo

from simcluster.core.options import Options
from simcluster.scheduling.policies import POLICIES

Command = TypeVar("Command", bound=Callable[..., Any])

_CHOICES = {"policy": [f"{name}: {policy.help}." for name, policy in POLICIES.items()]}

TraceArgument = Annotated[
    str, Parameter(help="The trace's file, or - for standard input.", allow_leading_hyphen=True)
]
JsonFlag = Annotated[
    bool,
    Parameter(negative=False, show_default=False, help="Print one JSON document, not tables."),
]


def flags(
    *groups: tuple[str, type[Options]], many: Collection[str] = (), without: Collection[str] = ()
) -> Callable[[Command], Command]:
    """Give a command a flag for each field of each `(title, model)`, in place of its `**given`.

    `given` then holds only what the user typed, as text, so that `Model.of(given)` checks it just
    as it checks Python's keywords. A field named in `many` may be repeated, and arrives as a list.
    """

    def decorate(command: Command) -> Command:
        signature = inspect.signature(command)
        parameters = {
            name: it for name, it in signature.parameters.items() if it.kind is not it.VAR_KEYWORD
        }
        for title, model in groups:
            group = Group.create_ordered(title)
            for name, field in model.model_fields.items():
                if name not in parameters and name not in without:
                    parameters[name] = _flag(name, field, group, name in many)
        command.__signature__ = signature.replace(parameters=list(parameters.values()))  # type: ignore[attr-defined]
        command.__annotations__ = {name: it.annotation for name, it in parameters.items()}
        return command

    return decorate


def _flag(name: str, field: FieldInfo, group: Group, many: bool) -> inspect.Parameter:
    kinds = _kinds(field.annotation)
    switch = kinds == {bool}
    repeats = many or bool(kinds & {tuple, list, dict})
    described = Parameter(
        group=group,
        help=" ".join([*(field.description or "").split(), *_CHOICES.get(name, ())]),
        show_default=_default(field) or False,
        negative=[f"--no-{name.replace('_', '-')}"]
        if switch and field.default is not False
        else [],
        metavar=None if switch else "VALUE",
        json_list=False,
    )
    kind: Any = bool if switch else str
    kind = list[kind] if repeats else kind
    return inspect.Parameter(
        name,
        inspect.Parameter.KEYWORD_ONLY,
        default=None,
        annotation=Annotated[kind | None, described],
    )


def _kinds(annotation: Any) -> set[Any]:
    """The plain types that an annotation allows, apart from None."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _kinds(arguments[0])
    if origin in (Union, UnionType):
        return set().union(*map(_kinds, arguments))
    return {str if origin is Literal else origin or annotation} - {type(None)}


def _default(field: FieldInfo) -> str:
    """A default as the user would type it, or nothing where that would say nothing."""
    if field.is_required() or field.default_factory or isinstance(field.default, bool | None):
        return ""
    values = field.default if isinstance(field.default, tuple | list) else [field.default]
    return ",".join(f"{it:.12g}" if isinstance(it, float) else str(it) for it in values)
