import numpy as np
import pytest

from drivegen.datamodules.csv_files import parse_numbers, read_columns
from drivegen.datamodules.errors import InputError


@pytest.fixture
def read(tmp_path):
    def columns(text, encoding="utf-8"):
        (tmp_path / "a.csv").write_bytes(text.encode(encoding))
        return read_columns(tmp_path / "a.csv", ["token", "time_s"], ["absent"])

    return columns


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        "token,time_s\n007,0.5\n7186e23,-1234.125",
        "Time S;TOKEN;note\r\n0,5;007;\r\n;;\r\n-1234,125;7186e23;a,b\r\n",
        "My drive, by token\n\ntoken\ttime_s\n007\t5E-1\ntoken\ttime_s\n7186e23\t-1,234.125\n\n",
        'sep=,\n,"token", "time_s"\n0, 007 ,"0,5"\n# a remark\n1,"7186e23","−1.234,125",\n',
        "token    time_s\n007      .5\n7186e23  -1234.125\n",
    ],
)
def test_every_spelling_gives_the_same_columns(read, text, encoding):
    columns = read(text, encoding)
    assert list(columns.text) == ["token", "time_s"]
    assert columns.text["token"] == ["007", "7186e23"]
    assert parse_numbers(columns, "time_s").tolist() == [0.5, -1234.125]


def test_one_plain_decimal_comma_settles_the_others(read):
    assert parse_numbers(read("token;time_s\na;1,234\nb;0,5"), "time_s").tolist() == [1.234, 0.5]


def test_missing_numbers_are_nan_only_if_allowed(read):
    assert np.isnan(parse_numbers(read("token,time_s\na,\nb,NaN"), "time_s", allow_missing=True)).all()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no column named token"),
        ("token,seconds\na,1", "no column named time_s"),
        ("token,time_s,Token\na,1,b", "line 1: two columns are named token"),
        ("Title\ntoken,time_s\n\na,0,5", "line 4: has 3 cells"),
        ("token,time_s\na,1\nb", "line 3: has 1 cells"),
        ("token,time_s\na,1\n\nb,soon", "line 4: time_s is 'soon'"),
        ("token,time_s\na,", "line 2: time_s is empty"),
        ("token,time_s\na,inf", "line 2: time_s is 'inf'"),
        ("token;time_s\na;1,234", "line 2: time_s is 1,234, where ',' may mark decimals or thousands"),
        ("token;time_s\na;0,5\nb;1.234", "line 3: time_s is 1.234, where '.' may mark"),
        ("token;time_s\na;1,2,5", "line 2: time_s is '1,2,5'"),
    ],
)
def test_faults_are_named_with_their_line(read, text, message):
    with pytest.raises(InputError, match=message):
        parse_numbers(read(text), "time_s")
