"""From a formula to its response and its products of variables.

formulaic reads the syntax, and the operators mean what they do in R. Nothing is evaluated: what is
inside a variable is read into an Expression, so a formula runs no code.
"""

import ast
import functools
import itertools
import keyword
import math
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable
from typing import Any, NamedTuple

from formulaic.errors import FormulaicError
from formulaic.parser.types import ASTNode, FormulaParser, Operator, OperatorResolver, Token

from miqp_select.errors import InputError, listing
from miqp_select.terms.expressions import (
    ARITY,
    MAX_POWER,
    Call,
    Expression,
    Product,
    Variable,
    call,
    check_terms,
    distinct,
    key_of,
    sources,
)
from miqp_select.terms.names import find

MAX_DEPTH = 100  # of the operations within one variable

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
    "cbind": "Give the share, as in I(events / trials), with the trials as weights.",
    "offset": "Add it as a term of its own, as in y ~ x + offset(z).",
    "poly": f"Write poly(x, 2) or poly(x, 2, raw=TRUE), with a degree from 1 to {MAX_POWER}.",
    "scale": "Write scale(x), with TRUE, FALSE or a number as center= or scale=.",
    "factor": "Write factor(x). To order the levels, make the column categorical.",
    "Q": "Put the name in backticks.",
}
_SYNONYMS = {"factor": "C", "as.factor": "C"}
_DEFAULTS: dict[str, dict[str, float]] = {
    "poly": {"degree": 1, "raw": False},
    "scale": {"center": True, "scale": True},
}
_LOGICAL = {"TRUE": True, "T": True, "FALSE": False, "F": False}
_ALIAS = re.compile(r"_quoted_(\d+)_")


class Formula(NamedTuple):
    response: Variable
    products: list[Product]
    intercept: bool
    offsets: list[Expression]

    def mapped(self, change: Callable[[Expression], Expression]) -> "Formula":
        """With that change to every expression."""
        changed = functools.cache(lambda v: Variable(v.name, change(v.expression)))
        products = distinct(tuple(map(changed, product)) for product in self.products)
        return Formula(
            changed(self.response), products, self.intercept, [*map(change, self.offsets)]
        )


class _Terms(NamedTuple):
    """What a part of a formula stands for."""

    products: list[Product]
    intercept: bool | None = None  # the last word on it, if there is one
    offsets: tuple[Expression, ...] = ()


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
        self.dot: list[Product] = []

    def formula(self, text: str, reserved: Collection[Any]) -> Formula:
        # Quoted names are set aside first, so that nothing in them is taken for syntax. Python
        # would read the ^ in I(x^2) as "exclusive or", with the wrong precedence.
        bare = re.sub(r"`([^`]*)`", lambda found: self.alias(found[1]), text).replace("^", "**")
        bare = re.sub(r"(?<=\w)\s+\(", "(", bare)
        bare = re.sub(r"\bas\.factor(?=\()", lambda found: self.alias(found[0]), bare)
        tree = FormulaParser(_Operators()).get_ast(bare)
        if not isinstance(tree, ASTNode) or tree.operator.symbol != "~" or len(tree.args) != 2:
            raise InputError(f"The formula {text!r} has no response. Write it as 'y ~ a + b'.")
        left = self.terms(tree.args[0])
        if [len(product) for product in left.products] != [1] or any(left[1:]):
            raise InputError(
                f"The formula {text!r} must have one response. Put arithmetic in I(), as in "
                "I(y - z) ~ x."
            )
        [[response]] = left.products
        taken = {*sources(response.expression), *reserved}
        self.dot = [(Variable(name, name),) for name in self.columns if name not in taken]
        products, intercept, offsets = self.terms(tree.args[1])
        return Formula(response, sorted(products, key=len), intercept is not False, list(offsets))

    def terms(self, node: Any) -> _Terms:
        if isinstance(node, Token):
            return self.leaf(node)
        symbol = node.operator.symbol
        if symbol in ("+", "-"):
            return self.sum(node)
        if symbol == ".":
            check_terms(len(self.dot), "The formula")
            return _Terms(self.dot)
        if symbol == "~":
            raise SyntaxError("it has a second ~")
        left = self.terms(node.args[0])
        right = _Terms([]) if symbol == "**" else self.terms(node.args[1])
        if left.offsets or right.offsets:
            raise InputError(f"The formula crosses an offset with a term. {_INSTEAD['offset']}")
        if symbol == "**":
            products = _power(left.products, node.args[1])
        else:
            products = _crossed(symbol, left.products, right.products)
        return _Terms(products, left.intercept if right.intercept is None else right.intercept)

    def sum(self, node: Any) -> _Terms:
        """In a loop, since a sum may have more terms than Python's stack has room for."""
        signed = []
        while isinstance(node, ASTNode) and node.operator.symbol in ("+", "-"):
            *before, last = node.args
            signed.append((node.operator.symbol == "+", last))
            node = before[0] if before else None
        products: dict[frozenset[Any], Product] = {}
        offsets: dict[Expression, None] = {}
        intercept = None
        for adds, part in [(True, node)] * (node is not None) + signed[::-1]:
            terms = self.terms(part)
            if terms.offsets and not adds:
                raise InputError("The formula subtracts an offset. Write + offset(-z).")
            for product in terms.products:
                if adds:
                    products.setdefault(key_of(product), product)
                else:
                    products.pop(key_of(product), None)
            intercept = intercept if terms.intercept is None else terms.intercept == adds
            offsets |= dict.fromkeys(terms.offsets)
        return _Terms(list(products.values()), intercept, tuple(offsets))

    def leaf(self, token: Token) -> _Terms:
        if token.kind == Token.Kind.VALUE and token.token in ("0", "1"):
            return _Terms([], token.token == "1")
        name = self.restored(token.token)
        if token.kind == Token.Kind.NAME:
            return _Terms([(Variable(name, self.column(name)),)])
        match node := ast.parse(token.token, mode="eval").body:
            case ast.Call(ast.Name("offset"), [argument], []):
                return _Terms([], None, (self.expression(argument),))
        if not sources(expression := self.expression(node)):
            raise InputError(
                f"The formula has the constant {name} as a variable. Put arithmetic in I(), "
                "and put a name that starts with a digit in backticks."
            )
        return _Terms([(Variable(name, expression),)])

    def alias(self, name: str) -> str:
        """One spelling for each name, which formulaic and Python can both read."""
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
            case ast.Call(ast.Name(function), [first, *rest], keywords) if function in _DEFAULTS:
                if found := _with_settings(function, inner(first), rest, keywords):
                    return found
            case ast.Call(callee, arguments, []):
                function = re.sub(r"^(np|numpy)\.", "", self.restored(ast.unparse(callee)))
                function = _SYNONYMS.get(function, function)
                if function == "lag" and len(arguments) == 1:
                    return Call("lag", (inner(arguments[0]), 1.0))
                if ARITY.get(function) == len(arguments):
                    given = tuple(map(inner, arguments))
                    only_brackets = function == "I" and isinstance(given[0], Call)
                    return given[0] if only_brackets else Call(function, given)
        written = self.restored(ast.unparse(node))
        functions = [name for name in ARITY if name not in (*_OPERATORS.values(), "negative")]
        functions += ["factor", *_DEFAULTS]
        instead = _INSTEAD.get(written.partition("(")[0]) or (
            f"Compute it in the frame, or use arithmetic and {listing(functions, 30)}, with no "
            "further arguments."
        )
        raise InputError(f"The formula has {written}, which is not supported. {instead}")


def _with_settings(
    function: str, x: Expression, positional: list[ast.expr], keywords: list[ast.keyword]
) -> Expression | None:
    """R's poly() and scale(), unless their further arguments are other than those known."""
    settings = dict(_DEFAULTS[function])
    named = {str(keyword.arg): keyword.value for keyword in keywords}
    given = dict(zip([name for name in settings if name not in named], positional, strict=False))
    if len(given) < len(positional) or not named.keys() <= settings.keys():
        return None
    for name, node in (given | named).items():
        match node:
            case ast.Name(word) if word in _LOGICAL:
                settings[name] = _LOGICAL[word]
            case ast.Constant(int(value) | float(value)) if value < 1e308:
                settings[name] = value
            case _:
                return None
    first, second = settings.values()
    if function == "poly":
        known = first in range(1, MAX_POWER + 1) and isinstance(second, bool)
        return call("poly", x, float(first), float(second)) if known else None
    x = call("subtract", x, call("mean", x) if first is True else float(first))
    if second is False:
        return x
    return call("divide", x, call("spread", x) if second is True else float(second))


class _Operators(OperatorResolver):
    """R's operators, with R's precedence."""

    @property
    def operators(self) -> list[Operator]:
        binary = {"~": 0, "+": 1, "-": 1, "*": 2, "/": 2, "in": 3, ":": 4}
        return [
            *(Operator(s, arity=2, precedence=p, associativity="left") for s, p in binary.items()),
            *(Operator(s, arity=1, precedence=5, fixity="prefix") for s in "+-"),
            Operator("~", arity=1, precedence=0, fixity="prefix"),
            Operator("**", arity=2, precedence=6, associativity="right"),
            Operator(".", arity=0, precedence=7, fixity="postfix"),
        ]

    def resolve(self, token: Token) -> Any:
        """Operators that follow each other, as in y ~ -1, arrive as one token."""
        first, *signs = re.findall(r"\*\*|\w+|.", token.token)
        yield token, sorted(self._resolve(token, first)[1], key=lambda op: -op.arity)
        for sign in signs:
            yield token, [op for op in self._resolve(token, sign)[1] if op.arity == 1]


def _crossed(symbol: str, left: list[Product], right: list[Product]) -> list[Product]:
    if not left or not right:
        raise InputError(f"The formula has no terms on one side of {symbol!r}.")
    if symbol == "in":
        return distinct(_joined([product, *right]) for product in left)
    if symbol == "/":
        return distinct([*left, *(_joined([*left, product]) for product in right)])
    check_terms(len(left) * len(right) // 2, "The formula")  # a:b is also b:a
    pairs = map(_joined, itertools.product(left, right))
    return distinct([*left, *right, *pairs] if symbol == "*" else pairs)


def _power(products: list[Product], exponent: Any) -> list[Product]:
    """Combinations, counted before they are made."""
    written = exponent.token if isinstance(exponent, Token) else ""
    if not written.isdecimal() or not int(written) or len(products) < 2:
        raise InputError(
            "In a formula, (a + b)^2 crosses two or more terms, up to a whole order. For the "
            "power of a variable, write I(x**2)."
        )
    orders = range(1, min(int(written), len(products)) + 1)
    for count in itertools.accumulate(math.comb(len(products), order) for order in orders):
        check_terms(count, "The formula")
    chosen = (some for order in orders for some in itertools.combinations(products, order))
    return distinct(map(_joined, chosen))


def _joined(products: Iterable[Product]) -> Product:
    """Each variable once: a:a is a."""
    return tuple(variable for (variable,) in distinct((v,) for p in products for v in p))
