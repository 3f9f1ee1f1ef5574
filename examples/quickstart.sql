-- ./dev run sql -f examples/quickstart.sql

CREATE TABLE trips (
  id   STRING,
  ts   BIGINT,
  fare DECIMAL(6, 2),
  city STRING
) USING hudi
PARTITIONED BY (city)
LOCATION '/tmp/cowl-quickstart/trips'
TBLPROPERTIES (type = 'mor', primaryKey = 'id', preCombineField = 'ts');

-- OVERWRITE, so that the script can be run again.
INSERT OVERWRITE trips VALUES
  ('t1', 100, 19.10, 'lima'),
  ('t2', 100, 27.70, 'lima'),
  ('t3', 100, 33.90, 'oslo');

-- An upsert: t1 is corrected, t2's row comes too late to count, and t4 is new.
INSERT INTO trips VALUES
  ('t1', 200, 25.00, 'lima'),
  ('t2',  50,  0.00, 'lima'),
  ('t4', 200,  8.25, 'oslo');

SELECT id, city, fare FROM trips ORDER BY id;

SELECT instant, action, operation, rows_inserted, rows_updated
FROM hudi_timeline('/tmp/cowl-quickstart/trips');
