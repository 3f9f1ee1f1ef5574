"""Flink's Table API program in Python: `python first_table.py PATH`."""

import sys

import cowl

with cowl.connect(variables={"path": sys.argv[1]}) as connection:
    connection.execute("""
        CREATE TABLE t1 (id INT, name STRING, price DOUBLE, ts BIGINT, dt STRING,
                         PRIMARY KEY (id) NOT ENFORCED)
        PARTITIONED BY (dt) WITH ('connector' = 'hudi', 'path' = '${path}')
    """)
    connection.execute("INSERT INTO t1 VALUES (1, 'hudi', 10, 100, '2023-05-28')")
    print(connection.execute("SELECT * FROM t1").fetchall())
