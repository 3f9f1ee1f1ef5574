-- ./dev run sql -f examples/quickstart.sql

CREATE TABLE trips (
  id   STRING,
  ts   BIGINT,
  city STRING,
  fare DECIMAL(6, 2)
) USING hudi
PARTITIONED BY (city)
LOCATION '/tmp/cowl-quickstart/trips'
TBLPROPERTIES (type = 'mor', primaryKey = 'id', preCombineField = 'ts');

-- OVERWRITE, so that the script can be run again.
INSERT OVERWRITE trips VALUES
  ('t1', 100, 'lima', 19.10),
  ('t2', 100, 'lima', 27.70),
  ('t3', 100, 'oslo', 33.90);

-- An upsert: t1 is corrected, t2's row comes too late to count, and t4 is new.
INSERT INTO trips VALUES
  ('t1', 200, 'lima', 25.00),
  ('t2',  50, 'lima',  0.00),
  ('t4', 200, 'oslo',  8.25);

SELECT id, city, fare FROM trips ORDER BY id;

SELECT instant, action, operation, rows_inserted, rows_updated
FROM hudi_timeline('/tmp/cowl-quickstart/trips');
