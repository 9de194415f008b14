"""How an option is declared, and how a function gets its signature from a record of options."""

import functools
import inspect
import textwrap
from collections.abc import Callable, Mapping
from inspect import Parameter
from typing import (
    Any,
    ClassVar,
    Concatenate,
    NamedTuple,
    ParamSpec,
    Self,
    TypeVar,
    cast,
    dataclass_transform,
)

from miqp_select.errors import Function, InputError, Option, is_plain, say, suggestion
from miqp_select.options.checks import ANYTHING, Check

Arguments = ParamSpec("Arguments")
Given = TypeVar("Given", bound="Record")
Value = TypeVar("Value")


class Declaration(NamedTuple):
    default: Any
    meaning: str = ""
    check: Check = ANYTHING
    private: bool = False  # it may hold data or a path, so no result keeps it
    annotation: Any = Any
    positional: bool = False


def option(default: Value, meaning: str, check: Check = ANYTHING, private: bool = False) -> Value:
    """Declare an option in a Record. One whose default is None may be given as None."""
    return cast(Value, Declaration(default, meaning, check, private))


def as_in(record: type["Record"], name: str, **changes: Any) -> Any:
    """Declare that record's option again, in another position or with another default."""
    return record.declared[name]._replace(**changes)


@dataclass_transform(kw_only_default=True, frozen_default=True)
class Record:
    """Frozen options, which combine by inheritance. Type checkers see a keyword-only dataclass.

    An instance holds only what was given, and its class has the defaults. So, unlike a real
    dataclass of fifty fields, it costs next to nothing to define or to make.
    """

    declared: ClassVar[dict[str, Declaration]] = {}
    _own: ClassVar[dict[str, Declaration]] = {}

    def __init_subclass__(cls, kw_only: bool = True) -> None:
        cls._own = {}
        for name, annotation in inspect.get_annotations(cls).items():
            if getattr(annotation, "__origin__", None) is not ClassVar:
                own = vars(cls).get(name, Declaration(Parameter.empty))
                cls._own[name] = own._replace(annotation=annotation, positional=not kw_only)
                setattr(cls, name, own.default)
        cls.declared = {}
        for base in cls.__mro__:
            for name, declaration in vars(base).get("_own", {}).items():
                cls.declared.setdefault(name, declaration)

    def __init__(self, **given: Any) -> None:
        vars(self).update(given)

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"Options are frozen. Use .but({name}=...) for a changed copy.")

    def __repr__(self) -> str:
        given = ", ".join(str(Option(name, value)) for name, value in vars(self).items())
        return f"{type(self).__name__}({given})"

    def but(self, **changes: Any) -> Self:
        """A copy with these options changed. Their values are not checked."""
        if unknown := changes.keys() - self.declared.keys():
            raise TypeError(f"{type(self).__name__} has no {unknown}")
        return type(self)(**vars(self) | changes)

    def plain(self) -> tuple[tuple[str, Any], ...]:
        """The options that differ from their defaults and hold neither data nor code."""
        return tuple(
            (name, value)
            for name, value in vars(self).items()
            if not (own := self.declared[name]).private and is_plain(value) and value != own.default
        )

    @classmethod
    def parse(cls, function: str, given: Mapping[str, Any]) -> Self:
        """Check what a user gave to that function."""
        checked = {}
        for name, value in given.items():
            if (own := cls.declared.get(name)) is None:
                cls.refuse(function, name, value)
            elif value is own.default or own.check is ANYTHING:
                checked[name] = value
            else:
                checked[name] = own.check(name, value)
        return cls(**checked)

    @classmethod
    def refuse(cls, function: str, name: str, value: Any) -> None:
        hint = suggestion(name, cls.declared)
        fields = {"function": Function(function), "name": name, "hint": hint}
        raise InputError(say("{function} has no option {name!r}.{hint}", **fields))

    @classmethod
    def parameters(cls) -> list[Parameter]:
        found = [
            Parameter(
                name,
                Parameter.POSITIONAL_OR_KEYWORD if own.positional else Parameter.KEYWORD_ONLY,
                default=own.default,
                annotation=own.annotation,
            )
            for name, own in cls.declared.items()
        ]
        return sorted(found, key=lambda parameter: parameter.kind)

    @classmethod
    def documented(cls, docstring: str | None) -> str:
        """That docstring, followed by the meaning of each option."""
        lines = [inspect.cleandoc(docstring or ""), "", "Parameters", "----------"]
        for parameter in cls.parameters():
            if meaning := cls.declared[parameter.name].meaning:
                lines.append(f"{parameter.name} : default {parameter.default!r}")
                lines.append(_paragraph(meaning))
        return "\n".join(lines)


@functools.cache
def _paragraph(text: str) -> str:
    return textwrap.fill(text, 92, initial_indent="    ", subsequent_indent="    ")


def stores(
    record: Callable[Arguments, Record],
) -> Callable[[Callable[[Any], None]], Callable[Concatenate[Any, Arguments], None]]:
    """Make an `__init__` that keeps each option unchecked, as scikit-learn asks."""
    kind = cast(type[Record], record)
    arguments = inspect.Signature(kind.parameters())

    def publish(function: Callable[[Any], None]) -> Callable[Concatenate[Any, Arguments], None]:
        @functools.wraps(function)
        def initialise(self: Any, /, *values: Any, **given: Any) -> None:
            for name in given.keys() - kind.declared.keys():
                kind.refuse(type(self).__name__, name, given.pop(name))
            bound = arguments.bind(*values, **given)
            bound.apply_defaults()
            vars(self).update(bound.arguments)

        own = [Parameter("self", Parameter.POSITIONAL_OR_KEYWORD), *kind.parameters()]
        initialise.__signature__ = inspect.Signature(own)  # type: ignore[attr-defined]
        initialise.__doc__ = kind.documented(function.__doc__)
        return initialise

    return publish


def takes(
    record: Callable[Arguments, Given],
) -> Callable[[Callable[[Given], Value]], Callable[Arguments, Value]]:
    """Make a function of one Record public: it takes, checks and documents the record's options."""
    kind = cast(type[Given], record)

    def publish(function: Callable[[Given], Value]) -> Callable[Arguments, Value]:
        returned = function.__annotations__["return"]
        signature = inspect.Signature(kind.parameters(), return_annotation=returned)
        leading = [name for name, own in kind.declared.items() if own.positional]

        @functools.wraps(function)
        def public(*values: Any, **given: Any) -> Value:
            named = dict(zip(leading, values, strict=False)) | given
            if len(named) < len(values) + len(given) or leading[0] not in named:
                signature.bind(*values, **given)  # raises Python's usual TypeError
            return function(kind.parse(function.__name__, named))

        public.__signature__ = signature  # type: ignore[attr-defined]
        public.__annotations__ = {name: own.annotation for name, own in kind.declared.items()}
        public.__annotations__["return"] = returned
        public.__doc__ = kind.documented(function.__doc__)
        return public

    return publish
