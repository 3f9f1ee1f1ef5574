"""Whatever a database does, its mirror ends with the rows of the server's own SELECT."""

import os
import time

import pytest
from database_support import on
from random_database import RandomDatabase

FIRST_SEED = 100 * int(os.environ.get("COWL_SEED", "0"))


@on("mysql-8.0", "mysql-8.4", "mariadb", "postgres")
@pytest.mark.parametrize("seed", range(FIRST_SEED, FIRST_SEED + 50))
@pytest.mark.sample(4)
def test_a_mirror_ends_equal(db, mirror, seed):
    source = RandomDatabase(db, seed)
    chance = source.random
    # The other seeds must come right with no audit to mend a fault.
    writes_unlogged = db.is_mysql and seed % 3 == 0
    audit = "--audit=50" if writes_unlogged else "--audit=off"
    job, logs = mirror.start(audit), []
    for _ in range(150):
        source.transact()
        time.sleep(chance.random() * 0.03)
        if chance.random() < 0.06:
            source.change_schema()
        if writes_unlogged and chance.random() < 0.03:
            source.write_unlogged()
        if chance.random() < 0.02:
            job.kill()
            logs.append(job.log())
            for _ in range(chance.randrange(20)):
                source.transact()
            job = mirror.start(audit)
    job.kill()
    (mirror.cowl.folder / "statements.sql").write_text(";\n".join(source.statements))
    logs += [job.log(), mirror.drain("--audit=100" if writes_unlogged else "--audit=off")]
    print(*logs, sep="\n")
    mirror.has_the_rows_of(*(table.name for table in source.tables))
