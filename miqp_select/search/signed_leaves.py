"""Screening the last few columns where signs rule out most of the sets that fit well.

This is for a strict Box, in which a subset is eligible only if its plain fit has the right signs.
The picks are eliminated from the Gram matrix one by one, as are rows that track the coefficients
of the included columns and the earlier picks. The last two are solved for by Cramer's rule.

A sign counts as wrong only beyond the error of its coefficient. With the columns scaled to unit
length, the Gram matrix is off by at most e in each entry. Let T be the trace of the inverse of the
picks' block. The coefficients are at most |y| sqrt(T) long, so they are off by 2e|y| T^1.5 at most.
"""

import math
from typing import Any

from miqp_select.numerics.compiling import kernel, provide, small
from miqp_select.numerics.dense import add_row, rounding, set_row
from miqp_select.numerics.simd import (
    LANES,
    all_positive,
    at,
    first_lanes,
    greater,
    lesser,
    load,
    spread,
    store,
)
from miqp_select.search.box import FITTED, MOST_TRACKS, Box
from miqp_select.search.box_multipliers import tracked
from miqp_select.search.leaves import MOST_SUSPECTS, eliminate, is_allowed, leaf_work
from miqp_select.search.node import BASIS, COLUMN, Node
from miqp_select.search.scratch import DIAGONALS, LEFT, MAX_LEAF_TERMS, ROW, SIGN, SLOPE
from miqp_select.search.tree import Tree

# Of Scratch.lines, for one level's pairs: each column's product with the response, and its share of
# T before that is divided by its pivot.
ALONG, STRAIN = LEFT, LEFT + 1


@small
def sign_of(box: Box, column: int) -> float:
    return 1.0 if box.lower[column] == 0 else -1.0 if box.upper[column] == 0 else 0.0


def list_signed(box: Box, tree: Tree, node: Node, terms: int, cutoff: float) -> int:
    """`leaves.list_despite_signs`."""
    if not box.strict or box.included != FITTED or node.info.aliased or terms < 2:
        return -1
    scratch, width, tracks = tree.scratch, node.info.width, box.tracks
    minors, lines, picks = scratch.minors, scratch.lines, scratch.picks
    scratch.tally[0].work += 6 * leaf_work(width - 1, terms)
    for j in range(1, width):
        if not minors[0, j, j] > 1e-14 + 1e3 * node.info.fragility:
            return -1
        lines[DIAGONALS, j] = minors[0, j, j]
        lines[SIGN, j] = sign_of(box, node.index[COLUMN, j]) * math.sqrt(minors[0, j, j])
    lines[DIAGONALS, 0], lines[SIGN, 0] = minors[0, 0, 0], 0.0
    known, level, count = start_tracks(box, tree, node), 0, 0
    # picks[level] runs down the slots below the pick before it, until two picks are left.
    picks[0], box.traces[0] = width, 0.0
    while level >= 0 and count >= 0:
        if level == terms - 2:
            count = list_signed_pairs(box, tree, node, level, known, cutoff, count)
            level -= 1
            continue
        pick = picks[level] = picks[level] - 1
        pivot = lines[DIAGONALS + level, pick]
        if pick < terms - level:
            level -= 1
        elif not pivot > 0:
            return -1
        else:
            set_row(lines, ROW, minors[level], pick, 1.0, pick)
            eliminate(minors, lines, level + 1, pivot, pick)
            old, new, strain = tracks[level], tracks[level + 1], lines[DIAGONALS, pick]
            for i in range(known + level):
                set_row(new, i, old, i, 1.0, pick)
                add_row(new, i, lines, SLOPE, -old[i, pick], pick)
                strain += old[i, pick] ** 2 * (i >= known)
            set_row(new, known + level, lines, SLOPE, -math.sqrt(lines[DIAGONALS, pick]), pick)
            box.signs[known + level] = sign_of(box, node.index[COLUMN, pick])
            box.traces[level + 1] = box.traces[level] + strain / pivot
            level += 1
            picks[level] = pick
    return count


@small
def start_tracks(box: Box, tree: Tree, node: Node) -> int:
    """Copy the rows of the latest included columns that have a sign, each scaled so that its
    coefficient's error is no more than the picks'. Returns their number."""
    lines, width, known = tree.scratch.lines, node.info.width, 0
    for i in range(tracked(tree, node) - 1, -1, -1):
        sign, row = sign_of(box, node.index[BASIS, i]), len(tree.space.data) + i
        if sign != 0 and known < MOST_TRACKS - MAX_LEAF_TERMS:
            largest = 1e-300
            for j in range(width):
                largest = max(largest, node.data[row, j] ** 2 / lines[DIAGONALS, j])
            set_row(
                box.tracks[0], known, node.data, row, 1 / math.sqrt(largest * MAX_LEAF_TERMS), width
            )
            box.signs[known] = sign
            known += 1
    return known


@kernel
def list_signed_pairs(
    box: Box, tree: Tree, node: Node, level: int, known: int, cutoff: float, count: int
) -> int:
    scratch, tracks = tree.scratch, box.tracks[level]
    matrix, lines, picks = scratch.minors[level], scratch.lines, scratch.picks
    width, own, room, ones = picks[level], DIAGONALS + level, matrix[0, 0] - cutoff, spread(1.0)
    for j in range(width):
        lines[ALONG, j] = at(matrix, (j, 0))
    for h in range(0, width, LANES):
        strain = load(lines, (DIAGONALS, h))
        for i in range(known, known + level):
            strain += load(tracks, (i, h)) * load(tracks, (i, h))
        store(lines, (STRAIN, h), 2.0 * strain)
    # The square of the error, over T³. The second part is for the included columns' own rounding.
    error = (4 * rounding(node.info.width)) ** 2 * lines[DIAGONALS, 0]
    floor = 1e-14 * lines[DIAGONALS, 0]
    for j in range(2, width):
        a_jj, c_j = lines[own, j], lines[ALONG, j]
        if not a_jj > 0:
            return -1
        for h in range(0, j, LANES):
            a_hh, c_h, a_jh = load(lines, (own, h)), load(lines, (ALONG, h)), load(matrix, (j, h))
            b_j, b_h = a_hh * c_j - a_jh * c_h, a_jj * c_h - a_jh * c_j
            determinant = a_jj * a_hh - a_jh * a_jh
            passes = room * determinant - c_j * b_j - c_h * b_h
            no_pairs = first_lanes(ones, 1 - h) + (ones - first_lanes(ones, j - h))
            if all_positive(greater(lesser(determinant, passes), no_pairs)):
                continue
            over = 1.0 / determinant
            b_j, b_h = b_j * over, b_h * over
            trace = lines[STRAIN, j] * a_hh + load(lines, (STRAIN, h)) * a_jj
            trace = box.traces[level] + trace * over
            margin = floor + error * trace * trace * trace
            passes = greater(wrongness(lines[SIGN, j] * b_j, margin), passes)
            passes = greater(wrongness(load(lines, (SIGN, h)) * b_h, margin), passes)
            for i in range(known + level):
                value = tracks[i, j] * b_j + load(tracks, (i, h)) * b_h - tracks[i, 0]
                passes = greater(wrongness(box.signs[i] * value, margin), passes)
            passes = greater(lesser(determinant, passes), no_pairs)
            if not all_positive(passes):
                store(lines, (ROW, 0), passes)
                count = add_pairs(tree, node, level, j, h, count)
                if count < 0:
                    return -1
    return count


@small
def wrongness(signed: Any, margin: Any) -> Any:
    """Positive where a coefficient, times its sign, is below minus the root of the margin."""
    wrong = lesser(signed, spread(0.0))
    return wrong * wrong - margin


@kernel
def add_pairs(tree: Tree, node: Node, level: int, j: int, first: int, count: int) -> int:
    """Those whose lane of the row ROW is not positive."""
    scratch = tree.scratch
    for lane in range(LANES):
        if not scratch.lines[ROW, lane] > 0:
            for i in range(level):
                scratch.suspects[count, i] = scratch.picks[i]
            scratch.suspects[count, level], scratch.suspects[count, level + 1] = j, first + lane
            count += is_allowed(tree, node, count, level + 2)
    return count if count <= MOST_SUSPECTS else -1


provide(Box, list_despite_signs=list_signed)
