"""From a formula to its response and its products of variables.

formulaic works out which terms there are. It evaluates nothing: what is inside a term is read into
an Expression, so a formula runs no code.
"""

import ast
import functools
import itertools
import keyword
import math
import operator
import re
import unicodedata
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from formulaic.errors import FormulaicError
from formulaic.parser import DefaultFormulaParser, DefaultOperatorResolver
from formulaic.parser.types import Factor, Operator, OrderedSet, Term

from miqp_select.errors import InputError, listing
from miqp_select.terms.expressions import (
    ARITY,
    Call,
    Expression,
    Product,
    Variable,
    key_of,
    sources,
)
from miqp_select.terms.limits import MAX_DEPTH, check_terms
from miqp_select.terms.names import find

_OPERATORS = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.Pow: "power",
    ast.Mod: "mod",
    ast.Lt: "less",
    ast.LtE: "less_equal",
    ast.Gt: "greater",
    ast.GtE: "greater_equal",
    ast.Eq: "equal",
    ast.NotEq: "not_equal",
}
_INSTEAD = {
    "offset": "Subtract it from the response, as in I(y - z) ~ x.",
    "poly": "Write x + I(x**2), or use powers=.",
    "factor": "Write C(x).",
    "Q": "Put the name in backticks.",
}
_ALIAS = re.compile(r"_quoted_(\d+)_")


class Formula(NamedTuple):
    response: Variable
    products: list[Product]
    intercept: bool


def parse(text: str, columns: Collection[str], reserved: Collection[Any]) -> Formula:
    """A dot stands for the columns that are neither in the response nor `reserved`."""
    try:
        return _Reader(dict.fromkeys(columns)).formula(text, reserved)
    except (FormulaicError, SyntaxError, RecursionError) as error:
        reason = str(error).splitlines()[0].rstrip(".")
        raise InputError(
            f"The formula {text!r} cannot be read: {reason}. A name that has spaces or symbols "
            "goes in backticks."
        ) from None


class _Reader:
    def __init__(self, columns: Collection[str]) -> None:
        self.columns = columns
        self.quoted: list[str] = []
        self.variables: dict[str, Variable] = {}

    def formula(self, text: str, reserved: Collection[Any]) -> Formula:
        # Quoted names are set aside first, so that nothing in them is taken for syntax. Python
        # would read the ^ in I(x^2) as "exclusive or", with the wrong precedence.
        bare = re.sub(r"`([^`]*)`", lambda found: self.alias(found[1]), text).replace("^", "**")
        operators = _Operators(self.product)
        flags = DefaultFormulaParser.FeatureFlags.TWOSIDED
        tree: Any = DefaultFormulaParser(operators, feature_flags=flags).get_ast(bare)
        if len(getattr(tree, "args", ())) != 2 or tree.operator.symbol != "~":
            raise InputError(f"The formula {text!r} has no response. Write it as 'y ~ a + b'.")
        left = [self.product(term) for term in tree.args[0].to_terms(context={})]
        if len(left) != 1 or len(left[0]) != 1:
            raise InputError(
                f"The formula {text!r} must have one response. Put arithmetic in I(), as in "
                "I(y - z) ~ x."
            )
        response = left[0][0]
        taken = {*sources(response.expression), *reserved}
        operators.dot += [self.alias(name) for name in self.columns if name not in taken]
        products = [self.product(term) for term in tree.args[1].to_terms(context={})]
        return Formula(response, sorted(filter(None, products), key=len), () in products)

    def alias(self, name: str) -> str:
        """One spelling for each name, so that formulaic sees when two are the same."""
        if unicodedata.is_normalized("NFKC", name) and all(
            re.fullmatch(r"\w+", part) and part.isidentifier() and not keyword.iskeyword(part)
            for part in name.split(".")
        ):
            return name
        if name not in self.quoted:
            self.quoted.append(name)
        return f"_quoted_{self.quoted.index(name)}_"

    def restored(self, text: str) -> str:
        return _ALIAS.sub(lambda found: self.quoted[int(found[1])], text)

    def product(self, term: Term) -> Product:
        return tuple(self.variable(factor) for factor in term.factors if factor.expr != "1")

    def variable(self, factor: Factor) -> Variable:
        if factor.expr not in self.variables:
            name = self.restored(factor.expr)
            if factor.eval_method == Factor.EvalMethod.LOOKUP:
                expression: Expression = self.column(name)
            else:
                expression = self.expression(ast.parse(factor.expr, mode="eval").body)
            if not sources(expression):
                raise InputError(
                    f"The formula has the constant {name} as a variable. Put arithmetic in I(), "
                    "and put a name that starts with a digit in backticks."
                )
            self.variables[factor.expr] = Variable(name, expression)
        return self.variables[factor.expr]

    def column(self, name: str) -> str:
        return find("The formula", name, self.columns, "column")

    def expression(self, node: ast.expr, depth: int = 0) -> Expression:
        if depth > MAX_DEPTH:
            raise InputError(f"A variable has over {MAX_DEPTH} steps. Compute it in the frame.")
        inner = functools.partial(self.expression, depth=depth + 1)
        match node:
            case ast.Constant(int(value) | float(value)) if abs(value) < 1e308:
                return float(value)
            case ast.Attribute(ast.Name("np" | "numpy"), "pi"):
                return math.pi
            case ast.Name() | ast.Attribute():
                return self.column(self.restored(ast.unparse(node)))
            case ast.UnaryOp(ast.USub(), operand):
                return Call("negative", (inner(operand),))
            case ast.BinOp(a, op, b) | ast.Compare(a, [op], [b]) if type(op) in _OPERATORS:
                return Call(_OPERATORS[type(op)], (inner(a), inner(b)))
            case ast.Call(callee, arguments, []):
                function = re.sub(r"^(np|numpy)\.", "", ast.unparse(callee))
                if function == "lag" and len(arguments) == 1:
                    return Call("lag", (inner(arguments[0]), 1.0))
                if ARITY.get(function) == len(arguments):
                    call = Call(function, tuple(map(inner, arguments)))
                    only_brackets = function == "I" and isinstance(call.arguments[0], Call)
                    return call.arguments[0] if only_brackets else call
        written = self.restored(ast.unparse(node))
        functions = [name for name in ARITY if name not in (*_OPERATORS.values(), "negative")]
        instead = _INSTEAD.get(written.partition("(")[0]) or (
            f"Compute it in the frame, or use arithmetic and {listing(functions, 30)}, with no "
            "further arguments."
        )
        raise InputError(f"The formula has {written}, which is not supported. {instead}")


class _Operators(DefaultOperatorResolver):
    """formulaic's operators, made to refuse what they would ignore or take hours over."""

    def __init__(self, product: Callable[[Term], Product]) -> None:
        super().__init__()
        self.product = product
        self.dot: list[str] = []

    @property
    def operators(self) -> list[Operator]:
        return [self._guarded(original) for original in super().operators]

    def _guarded(self, original: Operator) -> Operator:
        def dot() -> OrderedSet[Term]:
            check_terms(len(self.dot), "The formula")
            return OrderedSet(Term([Factor(name, eval_method="lookup")]) for name in self.dot)

        def minus(*sides: OrderedSet[Term]) -> Any:
            removed = {key_of(self.product(term)) for term in sides[-1]}
            kept = sides[0] if len(sides) == 2 else ()
            return OrderedSet(term for term in kept if key_of(self.product(term)) not in removed)

        def cross(left: OrderedSet[Term], right: OrderedSet[Term]) -> Any:
            if not left or not right:
                raise InputError(f"The formula has no terms on one side of {original.symbol!r}.")
            if original.symbol in ("*", ":"):
                check_terms(len(left) * len(right) // 2, "The formula")  # a:b is also b:a
            return original.to_terms(left, right)

        ours: dict[str, Callable[..., Any]] = {".": dot, "-": minus, "**": _power}
        ours |= dict.fromkeys(("*", ":", "/", "in"), cross)
        if original.symbol not in ours:
            return original
        return Operator(
            original.symbol,
            arity=original.arity,
            precedence=original.precedence,
            associativity=original.associativity,
            fixity=original.fixity,
            to_terms=ours[original.symbol],
        )


def _power(terms: OrderedSet[Term], exponent: OrderedSet[Term]) -> OrderedSet[Term]:
    """Combinations, counted first. formulaic would go through every ordering of each."""
    written = " + ".join(map(str, exponent))
    if not written.isdecimal() or not int(written) or len(terms) < 2:
        raise InputError(
            "In a formula, (a + b)^2 crosses two or more terms, up to a whole order. For the "
            "power of a variable, write I(x**2)."
        )
    orders = range(1, min(int(written), len(terms)) + 1)
    for count in itertools.accumulate(math.comb(len(terms), order) for order in orders):
        check_terms(count, "The formula")
    chosen = (some for order in orders for some in itertools.combinations(terms, order))
    return OrderedSet(functools.reduce(operator.mul, some) for some in chosen)
