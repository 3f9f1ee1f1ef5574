"""usage: ./dev demo mirror [postgres|mysql]"""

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
from typing import Any

from tools.databases import PASSWORD, Mysql, Postgres

COWL = os.environ["COWL_BINARY"]
CITIES = ["Oslo", "Lima", "Kyiv", "Pune", "Accra"]
CUSTOMERS = 1000
TABLES = [
    "customers (id INT PRIMARY KEY, name VARCHAR(40), city VARCHAR(20))",
    "orders (id BIGINT PRIMARY KEY, customer INT, amount DECIMAL(10, 2), status VARCHAR(10))",
    "page_views (customer INT, page VARCHAR(40))",
]
INVITATION = """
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
            "INSERT INTO orders (id, customer, amount, status) VALUES (%s, %s, %s, 'placed')",
            (order, customer, amount),
        )
        cursor.execute("UPDATE orders SET status = 'shipped' WHERE id = %s", (order - 200,))
        if order % 20 == 0:
            cursor.execute("DELETE FROM orders WHERE id = %s", (order - 10,))
        if order == 1000:
            cursor.execute("ALTER TABLE orders ADD coupon VARCHAR(10)")
            cursor.execute("CREATE TABLE coupons (code VARCHAR(10) PRIMARY KEY, percent INT)")
            cursor.execute("INSERT INTO coupons VALUES ('WELCOME', 10)")
        time.sleep(0.02)


def main() -> int:
    if sys.argv[1:] not in (["mirror"], ["mirror", "postgres"], ["mirror", "mysql"]):
        print(__doc__, file=sys.stderr)
        return 2
    is_mysql = "mysql" in sys.argv
    scheme, secret = ("mysql", "MYSQL_PWD") if is_mysql else ("postgresql", "PGPASSWORD")
    with (
        closing(Mysql("8.4.2", gtids=True) if is_mysql else Postgres()) as server,
        tempfile.TemporaryDirectory(prefix="cowl-lake-") as lake,
    ):
        url = f"{scheme}://{server.make_database('shop')}@127.0.0.1:{server.port}/shop"
        cursor = server.connect("shop").cursor()
        for table in TABLES:
            cursor.execute(f"CREATE TABLE {table}")
        customers = [(n, f"customer {n}", CITIES[n % len(CITIES)]) for n in range(CUSTOMERS)]
        cursor.executemany("INSERT INTO customers VALUES (%s, %s, %s)", customers)
        stopping = threading.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: stopping.set())
        mirror = subprocess.Popen(
            [COWL, "mirror", url, lake, "--http", "127.0.0.1:0"],
            env={**os.environ, secret: PASSWORD},
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        assert mirror.stderr is not None
        page = re.search("http://[0-9.:]+", mirror.stderr.readline())
        assert page is not None
        words = {"secret": secret, "password": PASSWORD, "cowl": COWL, "url": url, "lake": lake}
        print(INVITATION.format(page=page[0], **words), flush=True)
        threading.Thread(target=sys.stderr.writelines, args=[mirror.stderr], daemon=True).start()
        try:
            trade(cursor, lambda: not stopping.is_set() and mirror.poll() is None)
        finally:
            mirror.terminate()
            mirror.wait()
        return mirror.returncode


if __name__ == "__main__":
    sys.exit(main())
