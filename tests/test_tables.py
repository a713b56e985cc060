import csv
import io
import random

import numpy as np
import openpyxl
import pandas as pd
import pytest

from mbolab.bench import InputError, names, reader
from mbolab.bench.reader import parse_csv, read_table
from mbolab.bench.tables import as_text, from_text, to_csv

CLEAN = "name,kind,x,y\nAda,NA,1.5,-2000.25\nBo,None,0.125,\nCy,007,1.234,3\n"
COMMAS = CLEAN.replace(",", ";").replace(".", ",")


def content(table):
    return table.cells["name"].tolist(), table.cells["kind"].tolist(), [table.numbers(name) for name in "xy"]


def assert_clean(table):
    np.testing.assert_equal(
        content(table), (["Ada", "Bo", "Cy"], ["NA", "None", "007"], [[1.5, 0.125, 1.234], [-2000.25, np.nan, 3]])
    )
    assert list(table.cells) == ["name", "kind", "x", "y"]


SAVED = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "Windows": CLEAN.replace("\n", "\r\n"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": COMMAS,
    "quoted decimal commas": "\n".join('"' + line.replace(";", '","') + '"' for line in COMMAS.split()),
    "thousands": CLEAN.replace("-2000.25", '"-2,000.25"'),
    "thousands with points": COMMAS.replace("-2000,25", "−2.000,25"),
    "no-break spaces": CLEAN.replace("-2000", "-2\xa0000"),
    "spaces": CLEAN.replace(",", " , "),
    "title": "Results, March, final\nexported,today\n\n" + CLEAN,
    "padded title": "Results, March;;;\n;;;\n" + COMMAS,
    "group names": "who,,what,\n" + CLEAN,
    "empty rows and columns": "\n".join(f",{line},,\n,,,\n  " for line in CLEAN.split()),
    "repeated header": CLEAN.replace("Cy", "name,kind,x,y\nCy"),
    "separator line": "sep=;\r\n" + COMMAS,
    "Markdown": "```\n" + CLEAN.replace(",", " | ").replace("Ada", ":-- | --- | --: | --:\nAda") + "```",
}


@pytest.mark.parametrize("name", SAVED)
def test_a_saved_file_reads_as_the_clean_one(name):
    assert_clean(parse_csv(SAVED[name].encode(), "t.csv"))


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


ROWS = [["name", "kind", "x", "y"], ["Ada", "NA", 1.5, -2000.25], ["Bo", "None", "0,125"], ["Cy", "007", 1.234, 3]]


def test_a_workbook(tmp_path):
    assert_clean(read_table(workbook(tmp_path / "t.XLSX", notes=[["Read me"]], data=[["Title"], [], *ROWS])))
    path = workbook(tmp_path / "two.xlsx", old=ROWS[:2], new=ROWS)
    with pytest.raises(InputError, match="sheets old, new"):
        read_table(path)
    assert_clean(read_table(f"{path}#New"))


def test_a_formula_with_no_value_is_not_an_empty_cell(tmp_path):
    table = read_table(workbook(tmp_path / "t.xlsx", data=[*ROWS, ["Di", "", 1, "=C2*2"]]))
    with pytest.raises(InputError, match=r"row 5, column 'y': '=C2\*2'"):
        table.numbers("y")


def test_parquet(tmp_path):
    pd.read_csv(io.StringIO(CLEAN), keep_default_na=False, na_values=[""]).to_parquet(tmp_path / "t.parquet")
    assert_clean(read_table(tmp_path / "t.parquet"))


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        (",x\na,1\nb,2\n", ["column 1", "x"]),
        ("name,x,\na,1,odd\nb,2,even\n", ["name", "x", "column 3"]),
        ("sample,400,410\na,1,2\nb,3,4\n", ["sample", "400", "410"]),
        ("exported,today\n\nname,x\na,1\nb,2\n", ["name", "x"]),
        (",u,,v,\nname,mean,std,mean,std\na,1,2,3,4\nb,1,2,3,4\n", ["name", "u mean", "u std", "v mean", "v std"]),
        ("dna\nACGT\nTTGA\n", ["dna"]),
    ],
)
def test_headers(text, columns):
    cells = parse_csv(text.encode(), "t.csv").cells
    assert (list(cells), len(cells)) == (columns, 2)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "no rows"),
        (b"a,x\n", "below its header"),
        (b"a,x,x\nq,1,2\n", "two columns are named 'x'"),
        ("a,x\nq,1 ± 2\n".encode("cp1252"), "line 2: not UTF-8"),
        (b'a,x\nq,"1\nr,2\n', "row 2: a quotation mark"),
        (b"a,x\nq,1\nr,0,5\ns,2\n", "row 3 has more cells"),
        (b"a,x\nq,0,5\nr,0,7\n", "row 2 has more cells"),
        (b'a,x\n\nq,"1,234"\n', "row 3, column 'x': '1,234' may be 1.234 or 1234"),
        *((f"a,x\nq,{text}\n".encode(), "not a number") for text in ("inf", "1e999", "#DIV/0!", "1_0", "5%", "1.2.3")),
    ],
)
def test_bad_tables_are_refused_with_the_cause(data, message):
    with pytest.raises(InputError, match=message):
        parse_csv(data, "t.csv").numbers("x")


@pytest.mark.parametrize(
    ("name", "message"), [("t.xlsx", "cannot be read as xlsx"), ("t.xls", "Save it as"), ("no/t.csv", "No such file")]
)
def test_bad_files(write, name, message):
    write("t.xlsx", CLEAN)
    with pytest.raises(InputError, match=message):
        read_table(name)


def test_a_huge_file_is_refused_unread(tmp_path):
    with (tmp_path / "t.csv").open("wb") as file:
        file.truncate(reader.MAX_BYTES + 1)
    with pytest.raises(InputError, match="the limit"):
        read_table(tmp_path / "t.csv")


def test_text_and_numbers_survive_writing_and_reading():
    rng = random.Random(0)
    texts = ["=1+1", "'=x", "-", "@a", *("".join(rng.choices("='+-@\",;|\t\nα a", k=5)) + "z" for _ in range(300))]
    assert [from_text(as_text(text)) for text in texts] == texts
    frame = pd.DataFrame({"text": [text.strip() for text in texts]})
    frame["x"] = [rng.gauss(0, 1) * 10 ** rng.randint(-9, 9) for _ in texts]
    assert not any(row[0][0] in "=+-@" for row in csv.reader(io.StringIO(to_csv(frame).decode())))
    for data in (to_csv(frame), frame.map(as_text).to_csv(sep=";", decimal=",", index=False).encode()):
        table = parse_csv(data, "t.csv")
        assert (table.cells["text"].tolist(), list(table.numbers("x"))) == (list(frame["text"]), list(frame["x"]))


def test_names_match_loosely_but_never_by_a_guess():
    typed = ["D’Kitty", "TF Bind 8", "Grad. Ascent", "GTG (Ours)", "COMs [6]", "a=01", "b=1", "x y", "X_Y"]
    ours = ["dkitty", "tfbind8", "grad-ascent", "gtg", "coms", "a=0.1", "b=-1", "x-y"]
    assert list(names.respell(typed, ours).values()) == [*ours[:5], *typed[5:]]
