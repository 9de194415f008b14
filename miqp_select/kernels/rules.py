"""Rules among terms."""

from miqp_select.arrays import Ints, Mask
from miqp_select.kernels.compiling import kernel
from miqp_select.kernels.space import FREE, IN, OUT


@kernel
def obeys(rule_starts: Ints, literals: Ints, subset: Mask) -> bool:
    for rule in range(len(rule_starts) - 1):
        holds = False
        for place in range(rule_starts[rule], rule_starts[rule + 1]):
            holds |= subset[abs(literals[place]) - 1] == (literals[place] > 0)
        if not holds:
            return False
    return True


@kernel
def propagate(rule_starts: Ints, literals: Ints, state: Ints) -> bool:
    """Decide each term that the rules leave no choice about. False if they cannot be met."""
    changed = True
    while changed:
        changed = False
        for rule in range(len(rule_starts) - 1):
            choices, last = 0, 0
            for place in range(rule_starts[rule], rule_starts[rule + 1]):
                literal = literals[place]
                decision = state[abs(literal) - 1]
                if decision == FREE:
                    choices, last = choices + 1, literal
                elif decision * literal > 0:
                    choices = 2
                    break
            if choices == 0:
                return False
            if choices == 1:
                state[abs(last) - 1] = IN if last > 0 else OUT
                changed = True
    return True


@kernel
def free_parent(rule_starts: Ints, literals: Ints, state: Ints, term: int) -> int:
    """A free term that `term` would call for and that nothing included stands in for, or -1."""
    for rule in range(len(rule_starts) - 1):
        if literals[rule_starts[rule]] == -term - 1:
            parent, met = -1, False
            for place in range(rule_starts[rule] + 1, rule_starts[rule + 1]):
                other = literals[place] - 1
                if other >= 0:
                    met |= state[other] == IN
                    parent = other if state[other] == FREE else parent
            if parent >= 0 and not met:
                return parent
    return -1
