-- ./dev run sql --var lake=/tmp/cowl-examples -f examples/spark.sql
SET cowl.dialect = spark;

CREATE TABLE IF NOT EXISTS stock (sku STRING, count INT, tags ARRAY<STRING>, shop STRING)
USING hudi PARTITIONED BY (shop) LOCATION '${lake}/stock' TBLPROPERTIES (primaryKey = 'sku');

INSERT OVERWRITE TABLE stock VALUES
  ("kettle", 4, array("kitchen", "steel"), "north"),
  ("lamp", 1, array("office"), "north"),
  ("rug", 2, array("hall"), "south");

MERGE INTO stock
USING (VALUES ("kettle", -1), ("lamp", -1), ("vase", 6)) AS moves (sku, change)
ON stock.sku = moves.sku
WHEN MATCHED AND stock.count + change = 0 THEN DELETE
WHEN MATCHED THEN UPDATE SET count = stock.count + change
WHEN NOT MATCHED THEN INSERT (sku, count, shop) VALUES (sku, change, "south");

SELECT sku, count, tags[0] AS room FROM stock ORDER BY sku;
