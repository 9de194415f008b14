"""Passing a named tuple between kernels as one pointer.

Numba spreads a tuple of arrays over hundreds of arguments at every call, which costs more than a
small node's arithmetic and doubles the time to compile.
"""

import hashlib
from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import infer_getattr, intrinsic, lower_getattr_generic, models, register_model

from miqp_select.numerics.simd import keep_loops_rolled


class _Reference(types.Type):
    def __init__(self, target: Any) -> None:
        self.target = target
        super().__init__(name=f"miqp_select.Reference({target})")

    @property
    def mangling_args(self) -> Any:
        # Symbols from different processes' caches meet in one linker, so each type needs its own.
        return f"Reference{hashlib.sha256(self.name.encode()).hexdigest()[:12]}", ()


@register_model(_Reference)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Reference) -> None:
        super().__init__(manager, kind, manager.lookup(kind.target).get_value_type().as_pointer())


@infer_getattr
class _Fields(AttributeTemplate):
    key = _Reference

    def generic_resolve(self, kind: _Reference, name: str) -> Any:  # type: ignore[override]
        field = kind.target[kind.target.fields.index(name)]
        return _Reference(field) if isinstance(field, types.BaseNamedTuple) else field


@lower_getattr_generic(_Reference)
def _field(context: Any, builder: Any, kind: _Reference, value: Any, name: str) -> Any:
    keep_loops_rolled(builder)
    position = kind.target.fields.index(name)
    pointer = cgutils.gep_inbounds(builder, value, 0, position)
    nested = isinstance(kind.target[position], types.BaseNamedTuple)
    return pointer if nested else builder.load(pointer)


def _refer(_: Any, bundle: Any) -> Any:
    """A stand-in for `bundle`, valid until the calling kernel returns or gets here again."""

    if bundle == types.none:
        return bundle(bundle), lambda context, builder, signature, values: values[0]

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return cgutils.alloca_once_value(builder, values[0])

    return _Reference(bundle)(bundle), build


refer: Any = intrinsic(_refer)
