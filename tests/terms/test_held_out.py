import numpy as np
import pandas as pd
import pytest

from miqp_select import InputError, best_subset
from miqp_select.options import Options
from miqp_select.terms import build_design


def error(result, data):
    return ((result.predict(data) - data.y) ** 2).mean()


def test_every_form_of_validation_agrees(frame):
    train, rest = frame[:90], frame[90:]
    X, X_rest = train.drop(columns="y"), rest[["h", "g", "c", "b", "a"]]
    wanted = best_subset(frame, "y", validation=30)
    assert wanted.objective == pytest.approx(error(wanted, rest))
    for result in (
        best_subset("y ~ .", data=train, validation=rest),
        best_subset(X, train.y, validation=(X_rest, rest.y)),
        best_subset(X, train.y, validation=(X_rest, rest.y, np.full(30, 7))),
        best_subset(train.assign(w=2), "y", weights="w", validation=rest.assign(w=3)),
    ):
        assert result.objective == pytest.approx(wanted.objective)


def test_a_share_is_the_same_random_rows_for_arrays_and_frames(arrays):
    X, y = arrays
    plain, framed = (
        build_design(X, y, Options.parse(validation=0.25)) for X in (X, pd.DataFrame(X))
    )
    assert plain.rows.tolist() == framed.rows.tolist() != list(range(45))
    assert plain.validation.y.tolist() == np.delete(y, plain.rows).tolist()
    assert len(plain.rows) == 45


@pytest.mark.parametrize("level", ["0 first", "Z last"])
def test_a_level_only_in_validation_rules_the_term_out(frame, level):
    frame.loc[119, "g"] = level
    result = best_subset(frame, "y", validation=30)
    assert "g" not in result.selected
    assert "only in held-out rows: g." in result.notes[-1]


def test_a_level_only_in_test_rows_spares_other_models(frame):
    train, test = frame[:90], frame[90:].assign(h="new")
    result = best_subset(train, "y", test=test)
    assert result.selected == ("a", "b", "g")
    assert result.test_mse == pytest.approx(error(result, test))
    [(term, reason)] = result.schema.untestable
    assert result.schema.terms[term].name == "h"
    assert "level 'new' of 'h' at row 0 (index 90)" in reason


def test_the_response_of_held_out_rows_must_be_clear(frame):
    with pytest.raises(InputError, match="scale is unclear"):
        best_subset("log(y) ~ a", data=frame, test=(frame, frame.y))
    with pytest.raises(InputError, match="has no response"):
        best_subset(frame[["a"]], frame.y, test=frame)


def test_a_pair_of_levels_only_in_validation_rules_the_product_out(frame):
    frame.loc[(frame.g == "A") & (frame.index < 90), "h"] = "no"
    result = best_subset("y ~ g * h", data=frame, validation=30)
    assert "g:h" not in result.selected
    assert "only in held-out rows: g:h." in result.notes[0]


def test_test_rows_have_no_part_in_the_candidates(frame):
    test = frame[90:].copy()
    test.loc[91, "g"] = "new"
    alone, tested = (build_design(frame[:90], "y", Options.parse(test=t)) for t in (None, test))
    assert (tested.schema.terms, tested.schema.rules) == (alone.schema.terms, alone.schema.rules)
    assert np.flatnonzero(tested.new_in_test).tolist() == [1]
