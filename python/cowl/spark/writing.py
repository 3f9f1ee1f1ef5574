"""Writes that need a shuffle. The driver plans and commits; rows stay on the executors."""

from __future__ import annotations

import logging
from contextlib import closing

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import to_arrow_schema
from pyspark.sql.types import IntegerType, LongType, StructField, StructType

from cowl import _core
from cowl._arguments import Columns, Limits, Location, Properties, open_table, table_options
from cowl.errors import CommitConflictError
from cowl.spark.options import OPERATION, Options
from cowl.spark.replays import BatchWrite
from cowl.spark.tasks import REPORT_SCHEMA, Remote, Tasks
from cowl.writing import Commit, Position, table_for

SLOT, ORDER = "_cowl_slot", "_cowl_order"
ATTEMPTS = 4


def _commit(leader: _core.Leader, reports: DataFrame) -> Commit:
    return Commit(*leader.commit([row.report.decode() for row in reports.collect()]))


def _routed(df: DataFrame, tasks: Tasks, slots: int) -> DataFrame:
    added = [StructField(SLOT, IntegerType()), StructField(ORDER, LongType())]
    routed = df.mapInArrow(tasks.route, StructType([*df.schema.fields, *added]))
    # Before Spark 4.1 slots are hashed, and so some tasks get several and others none.
    shuffle = getattr(DataFrame, "repartitionById", None) and routed.repartitionById
    return (shuffle or routed.repartition)(slots, SLOT).sortWithinPartitions(SLOT, ORDER)


def _attempt(
    df: DataFrame,
    schema: pa.Schema,
    table: _core.Table,
    remote: Remote,
    op: _core.Operation,
    slots: int,
    position: Position | None,
) -> Commit:
    with closing(_core.Leader.begin(table, op, schema, slots)) as leader:
        if position:
            leader.set_position(*position)
        tasks = Tasks(remote, leader.plan)
        rows = _routed(df, tasks, slots) if leader.needs_routing else df
        return _commit(leader, rows.mapInArrow(tasks.write, REPORT_SCHEMA))


def _compact(
    spark: SparkSession, table: _core.Table, remote: Remote, only_due: bool
) -> list[Commit]:
    commits: list[Commit] = []
    while True:
        with closing(_core.Leader.begin_compaction(table, only_due)) as leader:
            if not leader.is_open:
                return commits
            groups = spark.range(leader.slots, numPartitions=max(leader.slots, 1))
            commits.append(
                _commit(
                    leader, groups.mapInArrow(Tasks(remote, leader.plan).compact, REPORT_SCHEMA)
                )
            )


def write(
    df: DataFrame,
    path: Location,
    key: Columns = None,
    ordering: Columns = None,
    partition: Columns = None,
    op: str | None = None,
    *,
    type: str | None = None,
    options: Properties = None,
    parallelism: int | None = None,
    limits: Limits | None = None,
) -> Commit | None:
    """As `cowl.write`, on the cluster: one commit, with the rows that one process would leave.

    In `foreachBatch` it stores the batch's number with the commit. A batch that Spark runs again
    is not written twice, and gives None.

    Args:
        op: By default the options' operation, or else `upsert`.
        parallelism: How many tasks write. By default `hoodie.<op>.shuffle.parallelism`, or else
            the cluster's cores. Each may start a file in every partition.
        limits: For each task; by default its cores and 512 MiB.
    """
    spark = df.sparkSession
    given = Options(options, OPERATION)
    kind = given.operation(op) or _core.Operation.upsert
    slots = parallelism or given.parallelism(kind) or spark.sparkContext.defaultParallelism
    schema = to_arrow_schema(df.schema)
    opening = table_options(limits, given.table, key, ordering, partition, type)
    with table_for(path, schema, kind, opening) as table:
        remote = Remote(table.path, given.table, limits or Limits())
        batch = BatchWrite.running(spark, table)
        commit = None
        if batch and batch.is_replay:
            # A query with state must see each batch consumed.
            df.write.format("noop").mode("append").save()
        else:
            for left in reversed(range(ATTEMPTS)):
                try:
                    position = batch.position if batch else None
                    commit = _attempt(df, schema, table, remote, kind, slots, position)
                    break
                except CommitConflictError:
                    if not left:
                        raise
    if batch:
        batch.end()
    try:
        _compact(spark, table, remote, only_due=True)
    except Exception as error:  # The write stands, so it must not seem to have failed.
        logging.getLogger("cowl").warning(
            "the compaction of %s is left for the next commit: %s", table.path, error
        )
    return commit


def compact(
    spark: SparkSession, path: Location, options: Properties = None, *, limits: Limits | None = None
) -> list[Commit]:
    """Runs the pending compactions and then merges every log that is left, a task a file group."""
    given = Options(options).table
    table = open_table(path, table_options(limits, given))
    remote = Remote(table.path, given, limits or Limits())
    commits = _compact(spark, table, remote, only_due=False)
    table.compact(True)
    return commits + _compact(spark, table, remote, only_due=False)
