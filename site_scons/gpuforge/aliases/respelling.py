"""Today's functions and dataclasses, with the released names of their parameters."""

import functools
import inspect
import operator
from collections.abc import Sequence
from dataclasses import is_dataclass
from typing import Any

# Today's spelling, and the released one.
CLASSES = {
    "Cache": "Depot",
    "BenchmarkDriver": "Contender",
    "BundleContents": "Cargo",
    "ImportedConfig": "Carried",
}
PARAMETERS = {"cache": "depot", "imported": "carried", "shared_cuda": "caffe_cuda"}


def respelled(value: Any, spelling: dict[str, str]) -> Any:
    """A function or a dataclass of ours that takes its parameters by their released names."""
    is_ours = getattr(value, "__module__", "").startswith(("gpuforge", "frameworks"))
    if not is_ours or not (
        inspect.isfunction(value) or (inspect.isclass(value) and is_dataclass(value))
    ):
        return value
    signature = inspect.signature(value)
    # The option cache= has always had that name.
    if spelling.keys().isdisjoint(signature.parameters) or "offline" in signature.parameters:
        return value
    old = [
        one.replace(name=spelling.get(one.name, one.name)) for one in signature.parameters.values()
    ]
    if inspect.isclass(value):
        return released_class(value, [one.name for one in old], spelling)
    today = {before: now for now, before in spelling.items()}

    @functools.wraps(value)
    def function(*arguments: object, **named: object) -> object:
        return value(*arguments, **{today.get(name, name): one for name, one in named.items()})

    function.__signature__ = signature.replace(parameters=old)  # type: ignore[attr-defined]
    return function


def released_class(kind: Any, order: Sequence[str], spelling: dict[str, str]) -> type:
    """A dataclass with its fields in their released order and spelling. It equals today's."""
    today = {before: now for now, before in spelling.items() if before in order}

    class Released(type):
        def __instancecheck__(cls, value: object) -> bool:
            return isinstance(value, kind)

    def initialise(self: object, *arguments: object, **named: object) -> None:
        given = dict(zip(order[: len(arguments)], arguments, strict=True)) | named
        kind.__init__(self, **{today.get(name, name): value for name, value in given.items()})

    def equals(self: object, other: object) -> bool:
        return isinstance(other, kind) and vars(self) == vars(other)

    signature = [
        inspect.Parameter(n, inspect.Parameter.POSITIONAL_OR_KEYWORD, default=...) for n in order
    ]
    members = {"__init__": initialise, "__eq__": equals, "__hash__": kind.__hash__}
    members |= {before: property(operator.attrgetter(now)) for before, now in today.items()}
    return Released(
        kind.__name__, (kind,), members | {"__signature__": inspect.Signature(signature)}
    )
