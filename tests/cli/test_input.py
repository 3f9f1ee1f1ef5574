"""Files as users save them give the clean file's result, or a message that names the cause."""

import bz2
import gzip
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

CLEAN = "id,day,price,note\n1,2024-01-31,1234.5,a\n2,2024-02-01,0.25,\n"
ROWS = [[1, "2024-01-31", 1234.5, "a"], [2, "2024-02-01", 0.25, None]]
OBJECTS = [dict(zip(["id", "day", "price", "note"], row, strict=True)) for row in ROWS]

SAME = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "mixed line ends": CLEAN.replace("a\n", "a\r\n"),
    "blank line": CLEAN.replace("a\n", "a\n \t \n"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "no-break spaces": CLEAN.replace("1234", "1\u00a0234"),
    "json with old line ends": "\r".join(map(json.dumps, OBJECTS)),
    "byte-order mark": "\ufeff" + CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "title": "Prices, spring\n\n" + CLEAN,
    "padded title": "Prices,,,\n,,,\n" + CLEAN,
    "empty rows": CLEAN.replace("a\n", "a\n\n,,,\n") + "\n\n",
    "empty columns": CLEAN.replace("\n", ",,\n"),
    "header case": CLEAN.replace("id,day", " ID , Day"),
    "header twice": CLEAN.replace("a\n", "a\nid,day,price,note\n"),
    "european": "id;day;price;note\n1;31.01.2024;1.234,5;a\n2;01.02.2024;0,25;\n",
    "american": 'id,day,price,note\n1,1/31/2024,"1,234.50",a\n2,2/1/2024,.25,\n',
    "month names": 'id,day,price,note\n1,31-Jan-2024,1234.5,a\n2,"Feb 1, 2024",2.5e-1,\n',
    "all quoted": '"id","day","price","note"\n"1","2024-01-31","1234.5","a"\n'
    '"2","2024-02-01","0.25",""',
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "zstd": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
    "json array": json.dumps(OBJECTS, indent=2),
    "json objects": "\n".join(json.dumps(item, indent=2) for item in OBJECTS),
    "json lines": "\ufeff" + "\r\n\r\n".join(map(json.dumps, OBJECTS)),
}


@pytest.mark.parametrize("exists", [False, True])
@pytest.mark.parametrize("name", SAME)
def test_same_rows(cowl, name, exists):
    if exists:
        cowl.write("id,day,price,note\n1,2000-01-01,0.5,z\n", "--key", "id")
    cowl.write(cowl.file(SAME[name], "txt"), "--key", "id")
    assert cowl.rows() == ROWS


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (CLEAN + "3,2024-01-01\n", ["line 4", "Expected Number of Columns: 4 Found: 2"]),
        (CLEAN + "3,2024-01-01,1,a,extra\n", ["line 4", "Found: 5"]),
        (CLEAN + '3,2024-01-01,1,"open\n', ["line 4", "unterminated quote"]),
        (
            CLEAN + '\n3,2024-01-01,1,"two\nlines"\n4,2024-02-30,1,a\n',
            ["line 7", "`day`", "2024-02-30"],
        ),
        (CLEAN + "3,2024-01-01,free,a\n", ["line 4", "`price`", "not a number"]),
        (CLEAN + "3,01/02/2024,1,a\n", ["line 4", "--date-order"]),
        ('id,day,price,note\n1,2024-01-01,"1,234",a\n', ["1,234", "--decimal-mark"]),
        ("id,day,price,note,ID\n", ["two columns are named"]),
        (CLEAN.replace("a\n", "é\n").encode("latin-1"), ["line 2", "UTF-8"]),
        (CLEAN.encode("utf-16"), ["UTF-8"]),
        ("", ["empty"]),
        ('{"id": 1}\n{"id": 2,\n{"id": 3}\n', ["line 2", "well-formed JSON object"]),
        ('{"id": 1}\n\n{"id": 2, "ID": 3}\n', ["line 3", "twice"]),
        ('{"id": 1}\n{"id": 2} {"id": 3}\n', ["line 2", "one well-formed JSON object"]),
        ('{"id": 1}\n{"id": 2,}\n', ["line 2", "well-formed JSON object"]),
        ('{"id": 1}\n7\n', ["line 2", "well-formed JSON object"]),
        ('[{"id": 1}, {"id": 2, "price": [1]}]', ["object 2", "`price`"]),
        ('{"id": 1, "deep": ' + "[" * 500 + "]" * 500 + "}", ["nested over 64"]),
        (b"PAR1 and no more", ["input2.txt"]),
    ],
)
def test_bad_input_names_its_place(cowl, content, words):
    cowl.write(CLEAN, "--key", "id")
    message = cowl.refuses(cowl.file(content, "txt"))
    assert all(word in message for word in ["input2.txt", *words]), message


def test_options_settle_what_is_ambiguous(cowl):
    text = 'id,day,n,code\n1,01/02/2024,"1,234",7\n'
    cowl.write(
        text, "--key", "id", "--date-order", "dmy", "--decimal-mark", "comma", "--text", "code"
    )
    assert cowl.rows() == [[1, "2024-02-01", 1.234, "7"]]


def test_accounts_write_negative_numbers_in_two_more_ways(cowl):
    cowl.write("id,n\n1,(12.5)\n2,3-\n3,4\n", "--key", "id")
    assert cowl.rows() == [[1, -12.5], [2, -3.0], [3, 4.0]]


def test_a_guess_that_the_user_may_not_expect_gives_a_notice(cowl):
    text = "id,a,b,c,name\n1,5,$1.50,N/A,Ann\n2,#DIV/0!,$2.00,7,Bo\n3,6,$9.99,8,3M\n"
    notices = cowl.write(text, "--key", "id").splitlines()[:-1]
    expected = [("`a`", "#DIV/0!"), ("`b`", "$1.50"), ("`c`", "N/A")]
    for notice, (column, value) in zip(notices, expected, strict=True):
        assert column in notice and value in notice
    assert cowl.rows()[0] == [1, "5", "$1.50", None, "Ann"]


def test_types_come_from_the_whole_file(cowl):
    lines = [f"{n},1,1,10,true,2024-01-01 10:00:00,1" for n in range(30_000)]
    last = "30000,1.5,x,007,NULL,2024-01-01,123456789012345678901234"
    cowl.write("\n".join(["id,a,b,zip,c,d,e", *lines, last]), "--key", "id")
    assert list(cowl.types().values()) == [
        "BIGINT", "DOUBLE", "VARCHAR", "VARCHAR", "BOOLEAN", "TIMESTAMP", "DECIMAL(38,0)"
    ]  # fmt: skip
    assert cowl.rows()[-1] == [
        30000,
        1.5,
        "x",
        "007",
        None,
        "2024-01-01 00:00:00",
        123456789012345678901234,
    ]


def test_json_keeps_digits_nesting_and_late_columns(cowl):
    text = '{"id": 1, "n": 12345678901234567890.12, "s": "2024-01-01", "o": {"a": [1, null]}}\n'
    text += '{"ID": 2, "mixed": 1, "tags": {"a b": "c"}}\n{"id": 3, "mixed": {"x": 1}}\n'
    cowl.write(cowl.file(text, "json"), "--key", "id")
    assert cowl.types()["s"] == "VARCHAR"
    assert cowl.rows("id, n::VARCHAR, o.a, mixed, tags['a b']") == [
        [1, "12345678901234567890.12", [1, None], None, None],
        [2, None, None, "1", "c"],
        [3, None, None, '{"x": 1}', None],
    ]


def test_text_widens_a_whole_number_column(cowl):
    cowl.write("id,n\n1,10\n", "--key", "id")
    cowl.write("id,n\n2,10.5\n")
    assert cowl.rows() == [[1, 10.0], [2, 10.5]]


def test_an_empty_string_is_not_null_where_the_file_tells_them_apart(cowl):
    cowl.write('id,s\n1,""\n2,\n', "--key", "id")
    assert cowl.rows() == [[1, ""], [2, None]]


def test_globs_folders_and_standard_input(cowl):
    for number in (1, 2):
        folder = cowl.folder / f"in/city=c{number}"
        folder.mkdir(parents=True)
        pq.write_table(pa.table({"id": [number]}), folder / "part.parquet")
        (cowl.folder / f"day[{number}].csv").write_text(f"id,city\n3,day{number}\n")
    (cowl.folder / "in/_SUCCESS").touch()
    cowl.run("write", "t", "in", "day*.csv", "--key", "id")
    assert cowl.rows() == [[1, "c1"], [2, "c2"], [3, "day2"]]
    cowl.run("write", "t", "-", input=gzip.compress(b'{"id": 1, "city": "piped"}'))
    assert cowl.rows()[0] == [1, "piped"]
    cowl.run("write", "t", "in/**/*.parquet")
    assert cowl.rows()[0] == [1, "c1"]


@pytest.mark.parametrize("kind", ["jsonl", "csv", "parquet"])
def test_generated_trips_are_repeatable_and_batches_update_them(cowl, kind):
    def generate(name, *more):
        cowl.run("generate", "trips", "--seed", 7, "--output", f"{name}.{kind}", *more)
        return cowl.folder / f"{name}.{kind}"

    base = generate("base", "--rows", 3000)
    assert base.read_bytes() == generate("again", "--rows", 3000).read_bytes()
    cowl.write(base, "--key", "uuid", "--ordering", "ts", "--partition", "partitionpath")
    cowl.write(generate("batch", "--rows", 1000, "--batch", 1, "--base-rows", 3000))
    [[rows, partitions]] = cowl.rows("count(DISTINCT uuid), count(DISTINCT partitionpath)")
    assert 3150 < rows < 3250
    assert partitions == 3
