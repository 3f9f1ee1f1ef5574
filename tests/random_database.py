"""A schema and its traffic, from a seed. Few keys and values make rows meet often."""

import random
from contextlib import suppress
from dataclasses import dataclass, field

import psycopg
import pymysql

ACTIONS = ["CASCADE", "CASCADE", "CASCADE", "SET NULL", "RESTRICT"]
NUMBERS = [str(number) for number in range(1, 8)]
WORDS = ["'a'", "'A'", "'b'", "'é'", "'E'", "'c '", "'x,y:z'", "'日本'"]
COMMON_TYPES = {
    "INT": ["0", "-5", "2147483647"],
    "VARCHAR(9)": ["''", "'__empty__'", *WORDS],
    "DECIMAL(7, 2)": ["1.5", "-0.01"],
}
MYSQL_TYPES = {
    "DATE": ["'2024-02-29'", "'2024-02-29'", "'1980-05-00'"],
    "TIME": ["'01:02:03'", "'01:02:03'", "'48:00:00'"],
    "ENUM('u', 'v')": ["'u'", "'v'"],
    "BIGINT UNSIGNED": ["18446744073709551615", "1"],
}
POSTGRES_TYPES = {
    "DATE": ["'2024-02-29'", "'2024-02-29'", "'infinity'"],
    "NUMERIC": ["1", "2.50", "1e25", "1.0 / 3", "'NaN'"],
    "mood": ["enum_first(NULL::mood)", "enum_last(NULL::mood)"],
    "TEXT": ["(SELECT string_agg(md5(n::TEXT), '') FROM generate_series(1, 200) n)", "'t'"],
}


@dataclass
class Table:
    name: str
    # The values that each column may be given.
    columns: dict = field(default_factory=dict)
    # The types of the columns that other tables may refer to.
    key: dict = field(default_factory=dict)
    is_parent: bool = False

    def others(self):
        return [name for name in self.columns if name.startswith("v")]


class RandomDatabase:
    def __init__(self, db, seed):
        self.db, self.random, self.serial = db, random.Random(seed), 0
        self.types = COMMON_TYPES | (MYSQL_TYPES if db.is_mysql else POSTGRES_TYPES)
        self.tables, self.statements = [], []
        self.run("SET sql_mode = ''" if db.is_mysql else "CREATE TYPE mood AS ENUM ('u', 'v')")
        for _ in range(5):
            self.create()
        for table in self.tables * 25:
            self.run(self.insert(table))

    def run(self, *statements):
        """Many statements break a constraint, which is as good as any other outcome."""
        with suppress(pymysql.MySQLError, psycopg.Error):
            for statement in statements:
                self.db.run(statement)
                self.statements.append(statement)
            return True
        return False

    def fresh(self, prefix):
        self.serial += 1
        return f"{prefix}{self.serial}"

    def add_column(self, table, name, kind):
        values = {"KEY": NUMBERS, "WORD": WORDS}.get(kind) or self.types[kind]
        table.columns[name] = values
        return f"{name} {({'KEY': 'INT', 'WORD': 'VARCHAR(9)'}).get(kind, kind)}"

    def foreign_key(self, table, parent, is_in_key):
        """Returns the definitions of its columns and of itself."""
        names = [self.fresh("f") for _ in parent.key]
        parts = [
            self.add_column(table, *pair) for pair in zip(names, parent.key.values(), strict=True)
        ]
        actions = ACTIONS[:3] if is_in_key else ACTIONS
        parent.is_parent = True
        if is_in_key:
            table.key.update(zip(names, parent.key.values(), strict=True))
        return [
            *parts,
            f"CONSTRAINT {self.fresh('c')} FOREIGN KEY ({', '.join(names)}) REFERENCES "
            f"{parent.name} ({', '.join(parent.key)}) ON DELETE {self.random.choice(actions)} "
            f"ON UPDATE {self.random.choice(actions)}",
        ]

    def create(self):
        choose, table = self.random.choice, Table(self.fresh("t"))
        keying = choose(["PRIMARY KEY", "PRIMARY KEY", "PRIMARY KEY", "UNIQUE", None])
        kind = choose(["KEY", "KEY", "WORD"])
        parts = [self.add_column(table, "id", kind) + " NOT NULL"]
        table.key = {"id": kind} if keying else {}
        parents = [other for other in self.tables if 0 < len(other.key) < 3]
        for number in range(choose([1, 1, 2]) if parents else 0):
            is_in_key = keying == "PRIMARY KEY" and number == 0 and self.random.random() < 0.4
            parts += self.foreign_key(table, choose(parents), is_in_key)
        if len(table.key) == 1 and self.random.random() < 0.3:
            parts += self.foreign_key(table, table, is_in_key=False)
        for _ in range(2):
            parts.append(self.add_column(table, self.fresh("v"), choose(list(self.types))))
        if keying:
            parts.append(f"{keying} ({', '.join(table.key)})")
        sql = f"CREATE TABLE {table.name} ({', '.join(parts)})"
        if keying != "PRIMARY KEY" and not self.db.is_mysql:
            sql += f"; ALTER TABLE {table.name} REPLICA IDENTITY FULL"
        assert self.run(sql), sql
        self.tables.append(table)

    def value(self, table, column):
        may_be_null = column != "id" and column not in table.key
        if may_be_null and self.random.random() < 0.15:
            return "NULL"
        return self.random.choice(table.columns[column])

    def insert(self, table, verb="INSERT"):
        values = ", ".join(self.value(table, column) for column in table.columns)
        return f"{verb} INTO {table.name} ({', '.join(table.columns)}) VALUES ({values})"

    def change_rows(self):
        table = self.random.choice(self.tables)
        column = self.random.choice([*table.columns, "id"])
        where = f"WHERE id = {self.value(table, 'id')}"
        return self.random.choice(
            [self.insert(table)] * 8
            + [f"UPDATE {table.name} SET {column} = {self.value(table, column)} {where}"] * 4
            + [f"DELETE FROM {table.name} {where}"]
            + [self.insert(table, "REPLACE")] * self.db.is_mysql
        )

    def transact(self):
        self.run("BEGIN")
        for _ in range(self.random.choice([1, 1, 3, 10])):
            if self.db.is_mysql:
                self.run(self.change_rows())
            elif not self.run("SAVEPOINT s", self.change_rows()):
                self.run("ROLLBACK TO s")
        self.run("ROLLBACK" if self.random.random() < 0.05 else "COMMIT")

    def write_unlogged(self):
        """Only where no row can come to be extra, since an audit deletes few on its own."""
        for table in self.tables:
            if self.db.is_mysql and not table.is_parent:
                self.run("SET sql_log_bin = 0", self.insert(table))
                self.run("SET sql_log_bin = 1")

    def change_columns(self, table):
        alter, new = f"ALTER TABLE {table.name}", self.fresh("v")
        old = self.random.choice(table.others() or [None])
        way = self.random.choice(["add", "fill", "drop", "rename"] if old else ["add"])
        if way in ("add", "fill"):
            column = self.add_column(table, new, self.random.choice(list(self.types)))
            default = f" DEFAULT {table.columns[new][-1]}" * (way == "fill")
            if not self.run(f"{alter} ADD {column}{default}"):
                del table.columns[new]
        elif way == "drop" and self.run(f"{alter} DROP {old}"):
            del table.columns[old]
        elif way == "rename" and self.run(f"{alter} RENAME COLUMN {old} TO {new}"):
            table.columns[new] = table.columns.pop(old)

    def mysql_ddl(self, table, column):
        name, alter = table.name, f"ALTER TABLE {table.name}"
        copy = self.fresh("_copy") + "_new"
        return [
            [f"{alter} MODIFY {column} VARCHAR(2)"],
            [f"{alter} MODIFY {column} INT NOT NULL"],
            [f"{alter} ADD {self.fresh('g')} INT AS (length(id) * 3) STORED"],
            [f"{alter} CONVERT TO CHARACTER SET latin1"],
            [f"{alter} FORCE"],
            [f"OPTIMIZE TABLE {name}"],
            [f"{alter} DROP PRIMARY KEY"],
            [f"{alter} PARTITION BY KEY (id) PARTITIONS 3", f"{alter} TRUNCATE PARTITION p1"],
            [
                "SET foreign_key_checks = 0",
                f"DELETE FROM {name} WHERE id = {self.value(table, 'id')}",
            ],
            ["SET foreign_key_checks = 0", f"TRUNCATE {name}"],
            [f"{alter} DROP FOREIGN KEY c{self.random.randint(1, self.serial)}"],
            [
                f"CREATE TABLE {copy} LIKE {name}",
                f"RENAME TABLE {name} TO {copy}_old, {copy} TO {name}",
            ],
        ]

    def postgres_ddl(self, table, column):
        name, alter = table.name, f"ALTER TABLE {table.name}"
        label = self.db.run("SELECT enum_first(NULL::mood)::TEXT")[0][0]
        return [
            [f"{alter} ALTER {column} TYPE TEXT USING {column} || '!'"],
            [f"{alter} ADD {self.fresh('g')} INT GENERATED ALWAYS AS (length(id::TEXT)) STORED"],
            [f"ALTER TYPE mood RENAME VALUE '{label}' TO '{self.fresh('m')}'"],
            [f"VACUUM FULL {name}"],
            [f"TRUNCATE {name} CASCADE"],
            [f"{alter} REPLICA IDENTITY FULL, DROP CONSTRAINT {name}_pkey CASCADE"],
            [f"{alter} REPLICA IDENTITY FULL"],
        ]

    def change_schema(self):
        table, chance = self.random.choice(self.tables), self.random.random()
        if chance < 0.45 or not table.others():
            self.change_columns(table)
        elif chance < 0.5:
            with suppress(AssertionError):
                self.create()
        else:
            ways = self.mysql_ddl if self.db.is_mysql else self.postgres_ddl
            self.run(*self.random.choice(ways(table, self.random.choice(table.others()))))
            if self.db.is_mysql:
                self.run("SET foreign_key_checks = 1")
