from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from miqp_select.cli.overrides import Reading
from miqp_select.cli.reading import read
from miqp_select.errors import InputError

CLEAN = pd.DataFrame(
    {
        "région": ["NA", "None", "Côte", "NA", "None", "Côte", "NA", "None"],
        "x": [1250, 2, 3, 4, 5, 6, 7, 9.0],
        "y": [1.5, np.nan, 0.1, 4.25, 5.5, 6.5, 7.5, 0.5],
    }
)
TEXT = CLEAN.to_csv(index=False, lineterminator="\n").replace(".0,", ",")
SEMICOLONS = TEXT.replace(",", ";")
COMMAS = SEMICOLONS.replace(".", ",")


def frame_of(content, name="data.csv", **flags):
    if content is not None:
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    sheet = read(Path(name), Reading(**flags), {}, ())
    sheet.check(sheet.frame)
    return sheet.frame.reset_index(drop=True)


def assert_clean(frame):
    pd.testing.assert_frame_equal(frame, CLEAN, check_dtype=False, check_exact=True)


SAME = {
    "clean": TEXT,
    "byte-order mark": "\ufeff" + TEXT,
    "windows": TEXT.replace("\n", "\r\n"),
    "old mac": TEXT.replace("\n", "\r"),
    "blank lines": "\n" + TEXT.replace("\n", "\n\n") + ",,\n,,\n",
    "spaces": TEXT.replace(",", " , ").replace("None", "None\xa0"),
    "tabs": TEXT.replace(",", "\t"),
    "semicolons": SEMICOLONS,
    "quoted": CLEAN.to_csv(index=False, quoting=1),
    "trailing separator": TEXT.replace("\n", ",\n"),
    "trailing separator under the header": TEXT.replace("\n", ",\n").replace("y,", "y"),
    "decomposed accents": TEXT.replace("ô", "o\u0302", 1).replace("é", "e\u0301"),
    "R": CLEAN.to_csv(na_rep="NA"),
}


@pytest.mark.parametrize("name", SAME)
def test_files_as_people_save_them(name):
    assert_clean(frame_of(SAME[name]))


FIXED = {
    "decimal commas": (COMMAS, "'1,5' at row 2.*--decimal ','", {"decimal": ","}),
    "thousands commas": (TEXT.replace("1250", '"1,250"'), "--thousands ','", {"thousands": ","}),
    "thousands points": (
        COMMAS.replace("1250", "1.250"),
        "'1.250' at row 2, which can be read in two ways",
        {"decimal": ",", "thousands": "."},
    ),
    "cp1252": (TEXT.encode("cp1252"), "--encoding", {"encoding": "cp1252"}),
    "utf-16": (TEXT.encode("utf-16"), "--encoding", {"encoding": "utf-16"}),
    "title": ("Sales\n\n" + TEXT, "--skip 2", {"skip": 2}),
    "padded title": ("Sales,,\n,,\n" + TEXT, "--skip 2", {"skip": 2}),
    "totals": (TEXT + ",1286,25.85\n", "Row 10.*--footer 1", {"footer": 1}),
    "labelled totals": (TEXT + "Total,,\n", "--footer 1", {"footer": 1}),
    "footnotes": (TEXT + "Source: us\nDraft\n", "--footer 2", {"footer": 2}),
    "stray value": (TEXT.replace(",\n", ",?\n"), r"'\?' at row 3.*--na '\?'", {"na": ["?"]}),
}


@pytest.mark.parametrize("name", FIXED)
def test_a_refusal_names_the_flag_that_fixes_it(name):
    content, message, flags = FIXED[name]
    with pytest.raises(InputError, match=message):
        frame_of(content)
    assert_clean(frame_of(content, **flags))


@pytest.mark.parametrize(
    ("content", "flags", "message"),
    [
        ("", {}, "no rows"),
        ("a,b\n", {}, "no rows"),
        (TEXT, {"footer": 50}, "no rows"),
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n", {}, "Row 3 has 2 field"),
        ("a,b\n1,2,5\n2,3,5\n", {}, "Row 2 has 3 field"),
        ('a,b\n1,2\n3,"x\n5,6\n', {}, "quote in row 3"),
        ("a,b,a\n1,2,3\n", {}, "Several columns are named 'a'"),
        ("a,b\n1,2\x005\n", {}, "Line 2 has a NUL"),
        ("a\n" + "".join(f"{i} kg\n" for i in range(12)) * 3, {}, "with a unit"),
        (COMMAS, {"thousands": ","}, "'1,5' at row 2"),
        (TEXT, {"decimal": ","}, "'1.5' at row 2"),
        (TEXT, {"encoding": "nope"}, "no encoding 'nope'"),
    ],
)
def test_what_could_be_misread_is_refused(content, flags, message):
    with pytest.raises(InputError, match=message):
        frame_of(content, **flags)


@pytest.mark.parametrize("name", ["data.xlsx", "data.parquet"])
def test_other_formats(name):
    (CLEAN.to_excel if name.endswith("xlsx") else CLEAN.to_parquet)(name, index=False)
    assert_clean(frame_of(None, name))
    with pytest.raises(InputError, match="This is not a"):
        frame_of(Path(name).read_bytes()[:200], name)


def test_a_workbook_with_a_title_and_several_sheets():
    with pd.ExcelWriter("data.xlsx") as writer:
        CLEAN.head(2).to_excel(writer, sheet_name="Old")
        CLEAN.to_excel(writer, sheet_name="New", index=False, startrow=2, startcol=1)
        writer.book["New"]["B1"] = "Sales"
    for flags, message in (({}, "--sheet.*Old, New"), ({"sheet": "New"}, "--skip 2")):
        with pytest.raises(InputError, match=message):
            frame_of(None, "data.xlsx", **flags)
    assert_clean(frame_of(None, "data.xlsx", sheet="New", skip=2))


def test_a_gap_mark_may_be_a_number():
    assert_clean(frame_of(TEXT.replace(",\n", ",-999\n"), na=["-999"]))


@pytest.mark.parametrize("flags", ["--target y --drop a,b", "--formula y~x"])
def test_faults_in_unused_columns_cost_nothing(run, flags):
    Path("data.csv").write_text("a,a,b,x,y\n1,1,1.5,1,2\n2,2,?,2,4\n,3,2.5,3,6\n")
    found = run(f"fit data.csv --k 1 --json {flags}").json
    assert (found["coefficients"], found["n"]) == ({"x": pytest.approx(2)}, 3)
