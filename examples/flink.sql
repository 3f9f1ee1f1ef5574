-- ./dev run sql --var lake=/tmp/cowl-examples -f examples/flink.sql
SET 'table.sql-dialect' = 'default';

CREATE TABLE sensor_feed (
  sensor INT,
  celsius DOUBLE,
  seen_at AS TO_TIMESTAMP_LTZ(1735689600 + sensor * 21600, 0)
) WITH (
  'connector' = 'datagen',
  'fields.sensor.kind' = 'sequence',
  'fields.sensor.start' = '1',
  'fields.sensor.end' = '10',
  'fields.celsius.min' = '-5',
  'fields.celsius.max' = '30'
);

CREATE TABLE readings (
  sensor INT PRIMARY KEY NOT ENFORCED,
  celsius DOUBLE,
  `day` STRING
) PARTITIONED BY (`day`) WITH (
  'connector' = 'hudi',
  'path' = '${lake}/readings',
  'table.type' = 'MERGE_ON_READ'
);

INSERT INTO readings SELECT sensor, celsius, DATE_FORMAT(seen_at, 'yyyyMMdd') FROM sensor_feed;

SELECT `day`, COUNT(*) AS sensors FROM readings GROUP BY `day` ORDER BY `day`;
