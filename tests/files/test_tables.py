import csv
import io
import json

import numpy as np
from hypothesis import given, settings, strategies as st

from oom_milp.files.tables import csv_text, json_rows, table_text

ROWS = [{"name": "[red]a[/]", "value": -0.1, "ok": np.True_}, {"name": "日本", "value": np.nan, "count": np.int64(12)}]


def test_a_table_aligns_its_columns_and_shows_markup_as_it_is():
    assert table_text(ROWS, {"value": ".2f"}).splitlines() == [
        "name       value   ok  count",
        "[red]a[/]  -0.10  yes      -",
        "日本           -    -     12",
    ]


def test_csv_and_json_keep_numbers_as_numbers():
    assert csv_text(ROWS) == "name,value,ok,count\n[red]a[/],-0.1,true,\n日本,,,12\n"
    second = json.loads(json.dumps(json_rows(ROWS), allow_nan=False))[1]
    assert second == {"name": "日本", "value": None, "ok": None, "count": 12}


def test_no_rows_give_no_text():
    assert (table_text([]), csv_text([]), json_rows([])) == ("", "", [])


def test_a_formula_is_marked_as_text():
    assert csv_text([{"=a": "=1+1", "b": 'a"b', "c": "x;@y"}]) == '\'=a,b,c\n\'=1+1,"a""b",x;\'@y\n'


@settings(derandomize=True)
@given(st.text(st.sampled_from("=+-@ \t\r\n\x1b\",;'a1"), min_size=1))
def test_any_text_stays_in_one_inert_cell(text):
    rows = [{"first": text, "second": 1}]
    _, (cell, second) = csv.reader(io.StringIO(csv_text(rows)))
    assert second == "1" and cell.isprintable()
    assert not any(part.lstrip().startswith(tuple("=+-@")) for part in cell.split(";"))
    assert [line.isprintable() for line in table_text(rows).split("\n")] == [True, True]
