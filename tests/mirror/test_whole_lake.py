"""A lake as one database: its catalog, and its purge."""

import random

import pytest
from database_support import on, on_both, traffic
from mirror_support import make_table
from stream_support import eventually


@on_both
@pytest.mark.sample(1)
def test_a_statement_sees_all_tables_at_one_transaction(db, mirror):
    for name in ("debits", "credits", "stuck"):
        make_table(db, name, columns="v INT")
    mirror.drain("--schema-change=exception")
    db.run("ALTER TABLE stuck ADD w INT")
    chance = random.Random(1)

    def transfer():
        change = f"SET v = v + {chance.randint(1, 9)} WHERE id = {chance.randint(1, 3)}"
        return ["BEGIN", f"UPDATE debits {change}", f"UPDATE credits {change}", "COMMIT"]

    query = "SELECT (SELECT sum(v) FROM debits), (SELECT sum(v) FROM credits);"
    with traffic(db, transfer):
        job = mirror.start("--schema-change=exception").ready()
        eventually(lambda: mirror.sql(query)[0] != [[6, 6]])
        sums, log = mirror.sql(query * 150)
        assert all(debit == credit for debit, credit in sums) and sums[0] != sums[-1] and not log
    rows, log = mirror.sql("SELECT count(*) FROM stuck")
    assert rows == [[3]] and "stuck is paused" in log
    job.stop()


@on_both
def test_tables_have_their_names_and_comments_and_a_loading_one_says_so(db, mirror):
    make_table(db, "Orders" if db.is_mysql else '"Orders"')
    if db.is_mysql:
        db.run("ALTER TABLE Orders COMMENT 'what''s sold', MODIFY v VARCHAR(20) COMMENT 'its name'")
    else:
        db.run("""COMMENT ON TABLE "Orders" IS 'what''s sold'""")
        db.run("""COMMENT ON COLUMN "Orders".v IS 'its name'""")
    mirror.drain()
    assert mirror.sql("SHOW TABLES")[0] == [["Orders"]]
    assert mirror.sql("DESCRIBE orders")[0][1][-1] == "its name"
    assert "what''s sold" in mirror.sql("SHOW CREATE TABLE orders")[0][0][0]
    assert "a mirror's table" in mirror.sql("DROP TABLE orders", status=1)[1]
    make_table(db, "slow", rows=200)
    job = mirror.start("--snapshot-rate=5").ready()
    eventually(lambda: ["slow"] in mirror.sql("SHOW TABLES")[0])
    assert "slow is being loaded" in mirror.sql("FROM slow", status=1)[1]
    assert mirror.sql("SELECT count(*) FROM orders") == ([[3]], "")
    job.stop()


def holds(folder, text):
    return any(text.encode() in path.read_bytes() for path in folder.rglob("*") if path.is_file())


PLAIN = ["-o", "hoodie.parquet.compression.codec=uncompressed"]


@on("postgres")
def test_a_purge_takes_every_table_that_has_the_column_and_the_rejects(db, mirror, cowl):
    for name in ("people", "orders"):
        make_table(db, name, columns="v TEXT, email TEXT")
        db.run(f"UPDATE {name} SET email = CASE id WHEN 1 THEN 'ann@x' ELSE 'bob@x' END")
    make_table(db, "stock")
    config = mirror.config("transform: [{source-table: DB.orders, partition-keys: v}]")
    db.run(f"INSERT INTO orders VALUES (8, '{'x' * 300}', 'ann@x'), (9, '{'y' * 300}', 'bob@x')")
    mirror.drain(*config, *PLAIN, "--reject-path=rejects")
    assert holds(cowl.folder / "rejects", "ann@x") and holds(mirror.lake, "ann@x")
    result = cowl.run("table", "purge", mirror.lake, "--where", "email = 'ann@x'")
    assert "stock is passed over" in result.stderr
    assert not holds(cowl.folder / "rejects", "ann@x") and not holds(mirror.lake, "ann@x")
    assert holds(cowl.folder / "rejects", "bob@x") and len(mirror.rows("people")) == 2
    assert (
        "no table"
        in cowl.run("table", "purge", mirror.lake, "--where", "mail = 1", status=1).stderr
    )


@on("postgres")
def test_a_purge_by_a_new_name_erases_what_was_stored_under_the_old(db, mirror, cowl):
    make_table(db, "a")
    db.run("UPDATE a SET v = 'secret-value' WHERE id = 1")
    mirror.drain(*PLAIN)
    db.run("DELETE FROM a WHERE id = 1", "ALTER TABLE a RENAME v TO w")
    mirror.drain(*PLAIN)
    assert holds(mirror.lake, "secret-value")
    cowl.run("table", "purge", mirror.lake / "a", "--where", "w = 'secret-value'")
    assert not holds(mirror.lake, "secret-value")
    mirror.equals("a")
