"""One table, saved in many ways."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl import Workbook

from claimforge import InputError
from claimforge.tables import read_table

PLAIN = "age,net income,label\n31,1234.5,NA\n47,-0.25,b\n"
SAME = {
    "plain": PLAIN,
    "bom and crlf": "\ufeff" + PLAIN.replace("\n", "\r\n"),
    "cr": PLAIN.replace("\n", "\r"),
    "decimal commas": "age;net income;label\n31;1\xa0234,5;NA\n47;−0,25;b\n",
    "quoted thousands": PLAIN.replace("1234.5", '"1,234.5"'),
    "quoted decimal commas": 'age,net income,label\n31,"1.234,5",NA\n47,"-0,25",b\n',
    "apostrophes": PLAIN.replace("1234.5", "1'234.5"),
    "tabs": PLAIN.replace(",", "\t"),
    "sep line": "sep=;\n" + PLAIN.replace(",", ";"),
    "titles": "Loans,,\nExported,today,\n,,\n" + PLAIN + ",,\n  \n",
    "case and order": 'LABEL , Net_Income, "Age"\nNA, 1234.5, 31\n\nb, -.25, 47',
    "row names and an empty column": ",age,net income,label,\n0,31,1234.5,NA,\n1,47,-0.25,b,\n",
}
REFUSED = {
    "is empty": "\n\n",
    "no rows below": "age,label\n",
    "found numbers": "31,2.5\n47,1.5\n",
    "no column 'age'; did you mean 'agee'": "agee,label\n1,2\n",
    "2 columns called 'label'": "age,label,label\n1,2,3\n",
    "line 3: '0' stands in a column without a name": "age,label\n1,0\n1,5,0\n",
    "quotation marks": 'age,label\n1,"a\n2,b\n',
    "line 2: '1,234' may hold": "age\tlabel\n1,234\t0\n",
    "line 2: '1.000' may hold": "age;label\n1,5;1.000\n",
    "not UTF-8": PLAIN.encode("utf-16"),
}


def read(folder, content, expect=("age",)):
    path = folder / "table.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(path, expect)


@pytest.mark.parametrize("form", SAME)
def test_every_form_gives_the_same_table(tmp_path, form):
    table = read(tmp_path, SAME[form], ["age", "net income", "label"])
    assert table.to_dict("list") == {"age": [31, 47], "net income": [1234.5, -0.25], "label": ["NA", "b"]}
    assert table["age"].dtype == np.int64


@pytest.mark.parametrize("message", REFUSED)
def test_what_cannot_be_read_names_the_cause(tmp_path, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, REFUSED[message])


def test_titles_are_skipped_without_expected_names_and_the_index_holds_lines(tmp_path):
    table = read(tmp_path, SAME["titles"], ())
    assert list(table.columns) == ["age", "net income", "label"]
    assert list(table.index) == [5, 6]


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=8), st.booleans())
def test_floats_come_back_exactly(tmp_path_factory, values, european):
    style = {"sep": ";", "decimal": ","} if european else {}
    text = pd.DataFrame({"age": values, "label": 1}).to_csv(index=False, **style)
    assert read(tmp_path_factory.getbasetemp(), text)["age"].tolist() == values


def test_parquet(tmp_path):
    pd.DataFrame({"Age": [31, 47], "label": ["a", "b"]}).to_parquet(tmp_path / "t.parquet")
    assert read_table(tmp_path / "t.parquet", ["age"])["age"].tolist() == [31, 47]
    (tmp_path / "t.parquet").write_text(PLAIN)
    with pytest.raises(InputError, match="not a readable Parquet"):
        read_table(tmp_path / "t.parquet")


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (['"1,234"', "987", '"12,000,000"'], [1234, 987, 12_000_000]),
        (['"1,234"', "987"], [1234, 987]),
        (['"1,234"', '"0,5"'], [1.234, 0.5]),
        (["02134", "2134"], ["02134", "2134"]),
        (["0", "0.5", "-1"], [0, 0.5, -1]),
        (["12345678901234567", "12345678901234568"], ["12345678901234567", "12345678901234568"]),
        (["1", "NA", "?", ""], [1, None, None, None]),
        (["NA", "EU", ""], ["NA", "EU", None]),
    ],
)
def test_a_column_is_read_as_it_was_meant(tmp_path, cells, values):
    column = read(tmp_path, "age,label\n" + "".join(f"{cell},a\n" for cell in cells))["age"]
    assert [None if pd.isna(cell) else cell for cell in column] == values


def workbook(path, **sheets):
    book = Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
        for cell in sheet["C"]:
            cell.number_format = "00000"
    book.save(path)
    return path


def test_a_workbook_gives_the_sheet_with_the_expected_columns(tmp_path):
    rows = [
        ["Loans"],
        [],
        ["Age", "rate", "zip", "ok"],
        [31, 0.1 + 0.25, 2134, True],
        [47, None, 10001, False],
    ]
    path = workbook(tmp_path / "t.xlsx", notes=[["Read me"]], loans=rows)
    table = read_table(path, ["age"])
    assert table.fillna(-1).to_dict("list") == {
        "age": [31, 47],
        "rate": [0.35, -1],
        "zip": ["02134", "10001"],
        "ok": [True, False],
    }
    assert list(table.index) == [4, 5]
    with pytest.raises(InputError, match="which sheet"):
        read_table(path)


def test_a_workbook_that_cannot_be_read_names_the_cause(tmp_path):
    path = workbook(tmp_path / "t.xlsx", loans=[["age", "twice"], [31, "=A2*2"]])
    with pytest.raises(InputError, match="line 2: its formulas were never computed"):
        read_table(path)
    path.write_text(PLAIN)
    with pytest.raises(InputError, match="not a readable Excel"):
        read_table(path)
