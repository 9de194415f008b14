import gzip
import re
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

from miqp_select.cli import formats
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
ODD = ("NONE", "None.", "Ｎｏｎｅ")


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
    "write.table": CLEAN.to_csv(sep=" ", na_rep="NA", quoting=2, index_label=False),
    "write.table with tabs": CLEAN.to_csv(sep="\t", index_label=False),
    "aligned by spaces": CLEAN.to_string(index=False),
    "aligned, with decimal commas": CLEAN.to_string(decimal=","),
    "decimal commas": COMMAS,
    "decimal commas between tabs": COMMAS.replace(";", "\t"),
    "thousands commas": TEXT.replace("1250", '"1,250"'),
    "thousands points": COMMAS.replace("1250", "1.250"),
    "thousands spaces": COMMAS.replace("1250", "1\u202f250"),
    "separator line": "\ufeffsep=;\r\n" + SEMICOLONS,
    "title": "Sales, by region\n\n" + TEXT,
    "title with many commas": "Sales, by region, in euros, net\n" + TEXT,
    "title as wide, set apart": "Sales, by region, net\n\n" + TEXT,
    "title above spaces": "Sales of 2024 by region\n" + CLEAN.to_string(index=False),
    "padded title": "Sales,,\n,,\n" + TEXT,
    "export details": "Year,2024\nSite,Leeds\n" + TEXT,
    "two-row header": 'Place,"All the\nfigures",\n' + TEXT,
    "code fence": f"```csv\n{TEXT}```\n",
    "footnotes": TEXT + "Source: us, 2024\nDraft\n",
    "padded footnotes": TEXT + ",,\nDraft,,\n",
    "totals and a footnote": TEXT + "Total,1286,25.85\n* Draft\n",
    "empty column": CLEAN.assign(comment="", other="NA").to_csv(index=False),
    "error cell": TEXT.replace(",\n", ",#DIV/0!\n"),
}


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("name", SAME)
def test_files_as_people_save_them(name, end):
    assert_clean(frame_of(SAME[name].replace("\r\n", "\n").replace("\n", end)))


def test_notes_say_how_a_file_was_read(capsys):
    frame = frame_of("Prices\na;b;c\n1.200,50 €;7%;\n(3 €);12,5%;\n")
    assert frame.to_dict("list") == {"a": [1200.5, -3], "b": [0.07, 0.125]}
    notes = capsys.readouterr().err
    for text in ("row 2 as the header", "comma as the decimal", "'7%' as 0.07 in b", "ignored c"):
        assert text in notes


@pytest.mark.parametrize(
    ("content", "flags", "expected"),
    [
        ("a;b\n1.234;1\n", {"decimal": "."}, {"a": [1.234], "b": [1]}),
        ("a;b\n1.234;1\n", {"thousands": "."}, {"a": [1234], "b": [1]}),
        ("a\n1,5\n2,5\n", {}, {"a": [1.5, 2.5]}),
        ("home town\nElm Park\nOak Hill\n", {}, {"home town": ["Elm Park", "Oak Hill"]}),
        ("the room\ty\nRoom 12\t1\n", {}, {"the room": ["Room 12"], "y": [1]}),
        ("Sales\nplace,2019,2020\nA,1,2\n", {}, {"place": ["A"], "2019": [1], "2020": [2]}),
        ("0,1\n2,3\n", {}, {"0": [2], "1": [3]}),
        ("a,b\nE,1\nNA,2\n", {}, {"a": ["E", "NA"], "b": [1, 2]}),
        ("a,b\n" + "x" * 200_000 + ",1\n", {}, {"a": ["x" * 200_000], "b": [1]}),
    ],
    ids=lambda given: str(given)[:20],
)
def test_small_tables(content, flags, expected):
    assert frame_of(content, **flags).to_dict("list") == expected


def test_a_centre_point_is_no_total():
    corners = [f"{a},{b},{c}" for a in (-1, 1) for b in (-1, 1) for c in (-1, 1)]
    assert len(frame_of("\n".join(["a,b,c", *corners, "0,0,0"]))) == 9


@pytest.mark.parametrize(
    ("late", "expected"),
    [
        ("3;\n\n4;NA", [np.nan, np.nan]),
        ("3;1,5", [1.5]),
        ("3;4;\nSource: a; b; c; d", [4]),
        ("3;1.234", "row 102, which can be read in two ways"),
        ("3;?", r"'\?' at row 102"),
        ("3\n4;5", "Row 102 has 1 field"),
        ("3;4;5\n4;5", "Row 102 has 3 field"),
        ('3;"4\n4;5', "quote in row 102"),
    ],
)
def test_rows_beyond_the_sample_are_read_as_strictly(monkeypatch, late, expected):
    monkeypatch.setattr(formats, "_SAMPLE_CHARACTERS", 1)
    monkeypatch.setattr(formats, "_PIECE_CELLS", 20)
    content = "a;b\n" + "".join(f"{i};{i}\n" for i in range(100)) + late
    if isinstance(expected, str):
        with pytest.raises(InputError, match=expected):
            frame_of(content)
    else:
        np.testing.assert_array_equal(frame_of(content)["b"], [*range(100), *expected])


def test_a_late_short_row_is_found_when_the_last_column_is_text(monkeypatch):
    monkeypatch.setattr(formats, "_SAMPLE_CHARACTERS", 1)
    with pytest.raises(InputError, match="Row 52 has 2 field"):
        frame_of("a,b,g\n" + "1,2,A\n" * 50 + "2,A\n1,2,A\n")


def test_archives():
    assert_clean(frame_of(gzip.compress(COMMAS.encode()), "data.csv.gz"))
    with pytest.raises(InputError, match="damaged"):
        frame_of(gzip.compress(TEXT.encode())[:-9], "data.csv.gz")
    with zipfile.ZipFile("data.zip", "w") as archive:
        archive.writestr("in/data.csv", TEXT)
        archive.writestr("__MACOSX/in/._data.csv", "")
    assert_clean(frame_of(None, "data.zip"))
    with zipfile.ZipFile("data.zip", "a") as archive:
        archive.writestr("more.csv", TEXT)
    with pytest.raises(InputError, match="holds 2 files"):
        frame_of(None, "data.zip")


FIXED = {
    "cp1252": (TEXT.encode("cp1252"), "--encoding", {"encoding": "cp1252"}),
    "utf-16": (TEXT.encode("utf-16"), "--encoding", {"encoding": "utf-16"}),
    "title as full as the header": ("a,b,c\n" + TEXT, "'y' at row 2", {"skip": 1}),
    "totals": (TEXT + ",1286,25.85\n", "Row 10.*--footer 1", {"footer": 1}),
    "labelled totals": (TEXT + "Total,,\n", "--footer 1", {"footer": 1}),
    "means and a footnote": (TEXT + "Mean,160,3.7\nDraft\n", "--footer 2", {"footer": 2}),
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
        ("a;b\n1.234;1\n980;2\n", {}, "'1.234' at row 2, which can be read in two ways"),
        ("a\tb\n1,234\t1\n980\t2\n", {}, "can be read in two ways"),
        ("a;b\n1,5;1\n2,5;2.5\n", {}, "'2.5' at row 3, whose decimal mark"),
        ("a,b\n$5,1\n€6,2\n", {}, r"'€6' at row 3, but also '\$5'"),
        ("a,b\n5%,1\n0.06,2\n", {}, "one unit"),
        (TEXT.replace("y\n", "y\n,m,kg\n"), {}, "holds units"),
        ("a,,c\n1,2,3\n", {}, "Column 2 has no name"),
        *((TEXT.replace("None", odd, 1), {}, f"'{odd}' at row 3, and also 'None'") for odd in ODD),
        (b"%PDF-1.7\n", {}, "This is a PDF file"),
        (b"\xd0\xcf\x11\xe0\xa1", {}, "Excel file"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\1", {}, "a binary file"),
    ],
)
def test_what_could_be_misread_is_refused(content, flags, message):
    with pytest.raises(InputError, match=message):
        frame_of(content, **flags)


WRITERS = {
    "data.xlsx": lambda name: CLEAN.to_excel(name, index=False),
    "data.parquet": lambda name: CLEAN.to_parquet(name, index=False),
    "data.dta": lambda name: CLEAN.to_stata(name, write_index=False, version=118),
}


@pytest.mark.parametrize("name", WRITERS)
def test_other_formats(name):
    WRITERS[name](name)
    assert_clean(frame_of(None, name))
    with pytest.raises(InputError, match="This is not a"):
        frame_of(Path(name).read_bytes()[:200], name)


def test_a_workbook_with_a_title_and_several_sheets():
    with pd.ExcelWriter("data.xlsx") as writer:
        CLEAN.head(2).to_excel(writer, sheet_name="Old")
        CLEAN.to_excel(writer, sheet_name="New", index=False, startrow=2, startcol=1)
        writer.book["New"]["B1"] = "Sales"
        writer.book["New"].merge_cells("B1:D1")
        writer.book.create_sheet("Read me")["A1"] = "Exported by the office"
    with pytest.raises(InputError, match=r"--sheet.*Old, New"):
        frame_of(None, "data.xlsx")
    assert_clean(frame_of(None, "data.xlsx", sheet="New", skip=2))
    book = openpyxl.load_workbook("data.xlsx")
    book.active, book["Old"].sheet_state = 1, "hidden"
    book.save("data.xlsx")
    assert_clean(frame_of(None, "data.xlsx"))


def test_a_workbook_with_a_header_alone():
    CLEAN.head(0).to_excel("data.xlsx", index=False)
    with pytest.raises(InputError, match="no rows"):
        frame_of(None, "data.xlsx")


def test_merged_cells_share_their_value():
    ordered = CLEAN.sort_values("région")
    ordered.set_index(["région", "x"]).to_excel("data.xlsx")
    assert list(frame_of(None, "data.xlsx")["région"]) == list(ordered["région"])


@pytest.mark.parametrize("result", ["", "0", "5"])
def test_formulas_need_their_results(result):
    pd.DataFrame({"x": [1, 2], "z": ["=2+3", "=2+3"]}).to_excel("made.xlsx", index=False)
    with zipfile.ZipFile("made.xlsx") as made, zipfile.ZipFile("data.xlsx", "w") as changed:
        for name in made.namelist():
            text = made.read(name).decode()
            changed.writestr(name, re.sub(r"<v ?/>|<v></v>", f"<v>{result}</v>", text))
    if result == "5":
        assert list(frame_of(None, "data.xlsx")["z"]) == [5, 5]
    else:
        with pytest.raises(InputError, match=r"'z' has .*never calculated.* row 2"):
            frame_of(None, "data.xlsx")


def test_a_list_column_counts_only_if_it_is_used(run):
    CLEAN.assign(tags=[[1, 2], []] * 4).to_parquet("data.parquet")
    CLEAN.assign(tags=[[1, 2], []] * 4).to_parquet("test.parquet")
    assert run("fit data.parquet --target y -k 1 --drop tags --test test.parquet").status == 0
    assert "'tags' holds lists" in run("fit data.parquet --target y").err
    assert "'tags' holds lists" in run("inspect data.parquet").out


def test_a_number_may_mark_missing_values():
    assert_clean(frame_of(TEXT.replace(",\n", ",-999\n"), na=["-999"]))
    assert_clean(frame_of(COMMAS.replace(";\n", ";-999,0\n"), na=["-999"]))


def test_codes_keep_their_spelling_and_their_order():
    Path("data.csv").write_text("g,y\n10,1\n2,2\n01,3\n1,4\nNA,5\n")
    codes = read(Path("data.csv"), Reading(), {"g": ()}, ()).frame["g"]
    assert list(codes.cat.categories) == ["01", "1", "2", "10"] and codes.isna().sum() == 1


def test_inspect_judges_constants_on_all_rows(run):
    Path("data.csv").write_text("a,b,c,y\n1,0,7,1\n2,0,7,3\n4,0,,2\n,1,7,5\n")
    assert run("inspect data.csv --target y --json").json["findings"] == [
        "Constant, so never used: c.",
        "Varying only in rows where another column has a missing value: b.",
    ]


@pytest.mark.parametrize("flags", ["--target y --drop a,b", "--formula y~x"])
def test_faults_in_unused_columns_cost_nothing(run, flags):
    Path("data.csv").write_text("a,a,b,x,y\n1,1,1.5,1,2\n2,2,?,2,4\n,3,2.5,3,6\n")
    found = run(f"fit data.csv --k 1 --json {flags}").json
    assert (found["coefficients"], found["n"]) == ({"x": pytest.approx(2)}, 3)
