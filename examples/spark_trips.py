"""Hudi's Spark quickstart, with no Hudi jar: `python spark_trips.py PATH`."""

import sys

from pyspark.sql import SparkSession

import cowl

path = sys.argv[1]
spark = SparkSession.builder.getOrCreate()
cowl.spark.register(spark)

trips = spark.createDataFrame(cowl.generate_trips(10).to_arrow())
(
    trips.write.format("cowl")
    .option("hoodie.datasource.write.precombine.field", "ts")
    .option("hoodie.datasource.write.recordkey.field", "uuid")
    .option("hoodie.datasource.write.partitionpath.field", "partitionpath")
    .option("hoodie.table.name", "hudi_trips_cow")
    .mode("overwrite")
    .save(path)
)

snapshot = spark.read.format("cowl").load(f"{path}/*/*/*/*")
snapshot.printSchema()
snapshot.createOrReplaceTempView("hudi_trips_snapshot")
spark.sql("SELECT fare, begin_lon, begin_lat, ts FROM hudi_trips_snapshot WHERE fare > 20.0").show()

print(cowl.spark.write(trips.withColumn("fare", trips.fare + 1), path))
