"""usage: ./dev demo mirror|warehouse [postgres|mysql]"""

from __future__ import annotations

import os
import random
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import closing
from datetime import date, timedelta
from pathlib import Path
from typing import Any

from tools.databases import PASSWORD, Mysql, Postgres

COWL = os.environ["COWL_BINARY"]
CITIES = ["Oslo", "Lima", "Kyiv", "Pune", "Accra"]
CUSTOMERS = 1000
TABLES = [
    "customers (id INT PRIMARY KEY, name VARCHAR(40), city VARCHAR(20))",
    "orders (id BIGINT PRIMARY KEY, customer INT, amount DECIMAL(10, 2), status VARCHAR(10),"
    " day DATE)",
    "page_views (customer INT, page VARCHAR(40))",
]
DERIVED = """
SET 'execution.checkpointing.interval' = '2s';
CREATE TABLE customers (id INT PRIMARY KEY NOT ENFORCED, name STRING, city STRING)
  WITH ({source}, 'table-name' = 'customers');
CREATE TABLE orders (id BIGINT PRIMARY KEY NOT ENFORCED, customer INT, amount DECIMAL(10, 2),
  `day` DATE) WITH ({source}, 'table-name' = 'orders');

CREATE TABLE sales (id BIGINT PRIMARY KEY NOT ENFORCED, `day` DATE, name STRING, city STRING,
  amount DECIMAL(10, 2)) WITH ('connector' = 'hudi', 'path' = '{lake}/sales',
  'table.type' = 'MERGE_ON_READ', 'read.streaming.enabled' = 'true',
  'read.start-commit' = 'earliest');
INSERT INTO sales SELECT o.id, `day`, name, city, amount
  FROM orders o JOIN customers c ON customer = c.id;

CREATE TABLE revenue (`day` DATE PRIMARY KEY NOT ENFORCED, sales BIGINT, revenue DECIMAL(20, 2))
  WITH ('connector' = 'hudi', 'path' = '{lake}/revenue');
INSERT INTO revenue SELECT `day`, COUNT(*), SUM(amount) FROM sales GROUP BY `day`;
"""
WAREHOUSE = """
A shop's database is taking orders, ten seconds to a day. Cowl joins them to their customers in one
table, and keeps the revenue of each day from that in another. Ctrl-C ends both.

The status page: {page}

In another terminal:
  cat {lake}/warehouse.sql
  {cowl} sql -c "SELECT day, sales, revenue FROM hudi_scan('{lake}/revenue') ORDER BY day"
"""
MIRROR = """
A shop's database is taking orders, and Cowl is mirroring it. Ctrl-C ends both.

The status page: {page}

In another terminal:
  export {secret}={password}
  {cowl} mirror status {url} {lake}
  {cowl} diff {url} {lake}
  {cowl} sql -c "SELECT status, count(*), sum(amount) FROM hudi_scan('{lake}/orders') GROUP BY 1"
  {cowl} sql -c "SELECT city, count(*) FROM hudi_scan('{lake}/orders') o \
JOIN hudi_scan('{lake}/customers') c ON customer = c.id GROUP BY 1"

After 20 seconds the shop adds a table and a column, and the mirror follows.
"""


def trade(cursor: Any, goes_on: Any) -> None:
    choices, order = random.Random(1), 0
    while goes_on():
        order += 1
        customer, amount = choices.randrange(CUSTOMERS), choices.randrange(20_000) / 100
        cursor.execute(
            "INSERT INTO orders (id, customer, amount, status, day)"
            " VALUES (%s, %s, %s, 'placed', %s)",
            (order, customer, amount, date.today() + timedelta(days=order // 500)),
        )
        cursor.execute("UPDATE orders SET status = 'shipped' WHERE id = %s", (order - 200,))
        if order % 20 == 0:
            cursor.execute("DELETE FROM orders WHERE id = %s", (order - 10,))
        if order == 1000:
            cursor.execute("ALTER TABLE orders ADD coupon VARCHAR(10)")
            cursor.execute("CREATE TABLE coupons (code VARCHAR(10) PRIMARY KEY, percent INT)")
            cursor.execute("INSERT INTO coupons VALUES ('WELCOME', 10)")
        time.sleep(0.02)


def warehouse_script(lake: str, connector: str, port: int, user: str) -> Path:
    source = f"""'connector' = '{connector}', 'hostname' = '127.0.0.1', 'port' = '{port}',
    'username' = '{user}', 'database-name' = 'shop'"""
    script = Path(lake) / "warehouse.sql"
    script.write_text(DERIVED.format(source=source, lake=lake))
    return script


def main() -> int:
    kind, *rest = sys.argv[1:] or [""]
    if kind not in ("mirror", "warehouse") or rest not in ([], ["postgres"], ["mysql"]):
        print(__doc__, file=sys.stderr)
        return 2
    is_mysql = "mysql" in sys.argv
    scheme, secret = ("mysql", "MYSQL_PWD") if is_mysql else ("postgresql", "PGPASSWORD")
    with (
        closing(Mysql("8.4.2", gtids=True) if is_mysql else Postgres()) as server,
        tempfile.TemporaryDirectory(prefix="cowl-lake-") as lake,
    ):
        user = server.make_database("shop")
        url = f"{scheme}://{user}@127.0.0.1:{server.port}/shop"
        command: list[str | Path] = ["mirror", url, lake]
        if kind == "warehouse":
            connector = "mysql-cdc" if is_mysql else "postgres-cdc"
            command = ["sql", "-f", warehouse_script(lake, connector, server.port, user)]
        cursor = server.connect("shop").cursor()
        for table in TABLES:
            cursor.execute(f"CREATE TABLE {table}")
        customers = [(n, f"customer {n}", CITIES[n % len(CITIES)]) for n in range(CUSTOMERS)]
        cursor.executemany("INSERT INTO customers VALUES (%s, %s, %s)", customers)
        stopping = threading.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: stopping.set())
        job = subprocess.Popen(
            [COWL, *command, "--http", "127.0.0.1:0"],
            env={**os.environ, secret: PASSWORD},
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        assert job.stderr is not None
        page = re.search("http://[0-9.:]+", job.stderr.readline())
        assert page is not None
        words = {"secret": secret, "password": PASSWORD, "cowl": COWL, "url": url, "lake": lake}
        print((MIRROR if kind == "mirror" else WAREHOUSE).format(page=page[0], **words), flush=True)
        threading.Thread(target=sys.stderr.writelines, args=[job.stderr], daemon=True).start()
        try:
            trade(cursor, lambda: not stopping.is_set() and job.poll() is None)
        finally:
            job.terminate()
            job.wait()
        return job.returncode


if __name__ == "__main__":
    sys.exit(main())
