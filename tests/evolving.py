"""Models of tables whose columns change, and of tables that take partial updates."""

import pyarrow as pa

PARTIAL, NON_DEFAULTS = "PartialUpdateAvroPayload", "OverwriteNonDefaultsWithLatestAvroPayload"
WIDE = pa.schema(
    {"id": pa.int32(), "ts": pa.int64(), "a": pa.int32(), "b": pa.utf8(), "c": pa.float64()}
)


class PartialModel:
    def __init__(self, chance, payload):
        self.chance, self.by_time, self.rows = chance, payload == PARTIAL, {}

    def merge(self, earlier, later):
        if earlier and self.by_time and earlier["ts"] > later["ts"]:
            earlier, later = later, earlier
        return {name: (earlier or later)[name] if v is None else v for name, v in later.items()}

    def batch(self, repeats=True):
        """Applies random rows, and gives them."""
        pick = self.chance.choices if repeats else self.chance.sample
        rows, merged = [], {}
        for key in pick(range(12), k=8):
            n = self.chance.randrange(100)
            values = {"a": n, "b": f"b{n}", "c": n / 4}
            row = {"id": key, "ts": self.chance.randrange(9)}
            rows.append(row | {k: self.chance.choice([v, None]) for k, v in values.items()})
            merged[key] = self.merge(merged.get(key), rows[-1])
        for key, row in merged.items():
            self.rows[key] = self.merge(self.rows.get(key), row)
        return pa.Table.from_pylist(rows, WIDE)

    def listed(self):
        return [list(self.rows[key].values()) for key in sorted(self.rows)]


COLUMNS = "id INT, ts BIGINT, name STRING, n INT, price DECIMAL(5, 2), gone STRING"
COLUMNS += ", home STRUCT<city: STRING, zip: INT>, tags ARRAY<STRUCT<tag: STRING, weight: INT>>"
FIRST_ROWS = """(1, 1, 'a', 10, 1.25, 'old', named_struct('city', 'x', 'zip', 7),
    array(named_struct('tag', 't', 'weight', 3))), (2, 1, 'b', 20, 2.5, 'old', NULL, NULL)"""
CHANGES = [
    "RENAME COLUMN name TO title",
    "DROP COLUMN gone",
    "ADD COLUMNS (gone STRING COMMENT 'back' AFTER ts, home.street STRING FIRST)",
    "ALTER COLUMN n TYPE STRING",
    "ALTER COLUMN price TYPE DECIMAL(9, 3)",
    "RENAME COLUMN home.zip TO code",
    "ALTER COLUMN home.code TYPE BIGINT",
    "ALTER COLUMN tags.element.weight TYPE DOUBLE",
    "ALTER COLUMN price AFTER gone",
]
LATER_ROW = """(3, 2, 'new', 3.125, 'c', 'thirty', named_struct('street', 's', 'city', 'y',
    'code', 8000000000), array(named_struct('tag', 'u', 'weight', 0.5D)))"""
SHOWN = """id, gone, CAST(price AS STRING), title, n, home.street, home.city, home.code,
    tags[0].weight"""
AFTER = [
    [1, None, "1.250", "a", "10", None, "x", 7, 3.0],
    [2, None, "2.500", "b", "21", None, None, None, None],
    [3, "new", "3.125", "c", "thirty", "s", "y", 8000000000, 0.5],
]


def evolve(cowl, kind, version=9):
    """Leaves the rows of AFTER, and gives the statement that names the table."""
    options = f"primaryKey = 'id', preCombineField = 'ts', type = '{kind}'"
    options += f", hoodie.write.table.version = {version}"
    script = f"CREATE TABLE t ({COLUMNS}) USING hudi OPTIONS ({options}) LOCATION '{cowl.table}';"
    script += f"INSERT INTO t VALUES {FIRST_ROWS}; UPDATE t SET n = 21 WHERE id = 2;"
    script += "SET hoodie.schema.on.read.enable = true;"
    script += "".join(f"ALTER TABLE t {change};" for change in CHANGES)
    cowl.sql(script + f"INSERT INTO t VALUES {LATER_ROW}")
    return f"CREATE TABLE t USING hudi LOCATION '{cowl.table}';"
