-- Reads the table that spark.sql makes:
-- ./dev run sql --var lake=/tmp/cowl-examples -f examples/spark.sql -f examples/hive.sql
SET cowl.dialect = hive;

CREATE DATABASE IF NOT EXISTS reports;
USE reports;

CREATE EXTERNAL TABLE south_stock (sku STRING, count INT) PARTITIONED BY (region STRING)
STORED AS INPUTFORMAT 'org.apache.hudi.hadoop.HoodieParquetInputFormat'
OUTPUTFORMAT 'org.apache.hadoop.hive.ql.io.parquet.MapredParquetOutputFormat'
LOCATION '${lake}/stock';

ALTER TABLE south_stock ADD PARTITION (region = 'coast') LOCATION '${lake}/stock/shop=south';

SELECT region, sum(count) AS items FROM south_stock GROUP BY region;
