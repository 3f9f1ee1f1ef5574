// Features that only other engines write. Each table is made here and then altered to match theirs.

#include "unit/support.h"

namespace cowl::testing {
namespace {

using arrow::field;

class OtherWritersTest : public TableFixture {
 protected:
  // A base file and then a log file each for `later`, merged by the given properties.
  std::vector<std::string> Merge(const arrow::FieldVector& fields, const std::string& properties,
                                 const std::string& base, const std::vector<std::string>& later) {
    Create(arrow::schema(fields),
           {.key = {"id"},
            .type = TableType::kMergeOnRead,
            .properties = {{"hoodie.table.version", "6"}, {"hoodie.compact.inline", "false"}}});
    Write(base);
    for (const std::string& rows : later) Write(rows);
    AddProperties(properties);
    return Read();
  }

  static std::string Payload(const std::string& name) {
    return "hoodie.table.precombine.field=ts\nhoodie.compaction.payload.class=org.apache.hudi."
           "common.model." +
           name;
  }

  const FieldPtr id_ = field("id", arrow::utf8());
  const arrow::FieldVector small_ = SmallSchema()->fields();
};

TEST_F(OtherWritersTest, PartialUpdatePayloadFillsNullsFromOlderAndLateRows) {
  EXPECT_THAT(Merge(small_, Payload("PartialUpdateAvroPayload"),
                    R"([["a", 1, "base", 1], ["b", 5, null, 1]])",
                    {R"([["a", 2, null, 2], ["b", 4, "late", 2]])", R"([["a", 3, null, null]])"}),
              ElementsAre("a 3 base 2", "b 5 late 1"));
  EXPECT_THAT(Read({{"p", Filter::kIn, Values(arrow::utf8(), R"(["late"])")}}),
              ElementsAre("b 5 late 1"));
}

TEST_F(OtherWritersTest, NonDefaultsPayloadIgnoresOrdering) {
  EXPECT_THAT(Merge(small_, Payload("OverwriteNonDefaultsWithLatestAvroPayload"),
                    R"([["a", 9, "base", 1]])", {R"([["a", 2, null, 2]])"}),
              ElementsAre("a 2 base 2"));
}

TEST_F(OtherWritersTest, DmsPayloadDeletesByItsMarker) {
  EXPECT_THAT(Merge({id_, field("Op", arrow::utf8())}, Payload("AWSDmsAvroPayload"),
                    R"([["a", "I"], ["b", "I"]])", {R"([["a", "D"], ["b", "U"]])"}),
              ElementsAre("b U"));
}

TEST_F(OtherWritersTest, PostgresPayloadKeepsUnchangedToastValues) {
  const arrow::FieldVector fields = {id_, field("_event_lsn", arrow::int64()),
                                     field("_change_operation_type", arrow::utf8()),
                                     field("text", arrow::utf8())};
  EXPECT_THAT(
      Merge(
          fields, Payload("debezium.PostgresDebeziumAvroPayload"),
          R"([["a", 1, "c", "long"], ["b", 1, "c", "long"], ["c", 5, "c", "long"], ["d", 1, "c", ""]])",
          {R"([["a", 2, "u", "__debezium_unavailable_value"], ["b", 2, "u", null], ["c", 4, "d", null],
                         ["d", 2, "d", null]])"}),
      ElementsAre("a 2 u long", "b 2 u null", "c 5 c long"));
}

TEST_F(OtherWritersTest, MySqlPayloadComparesBinlogPositionsAsNumbers) {
  EXPECT_THAT(
      Merge({id_, field("_event_seq", arrow::utf8())}, Payload("debezium.MySqlDebeziumAvroPayload"),
            R"([["a", "00001.99"], ["b", "00002.5"]])",
            {R"([["a", "00001.100"], ["b", "00001.900"]])"}),
      ElementsAre("a 00001.100", "b 00002.5"));
}

TEST_F(OtherWritersTest, ChangelogRowsStayOutOfSnapshots) {
  Merge({id_, field("_xoodie_operation", arrow::utf8()), field("v", arrow::int32())}, "",
        R"([["1", "I", 0], ["2", "I", 0], ["3", "D", 0]])",
        {R"([["1", "-U", 0]])", R"([["1", "U", 1]])", R"([["1", "U", 2], ["2", "D", 0]])",
         R"([["1", "U", 3]])"});
  Replace("", "_xoodie_operation", "_hoodie_operation");
  EXPECT_THAT(Read(), ElementsAre("1 3"));
  EXPECT_THAT(Read({}, QueryType::kReadOptimized), ElementsAre("1 0", "2 0"));
}

TEST_F(OtherWritersTest, PruningNeverBringsBackASupersededRow) {
  // The log's row for `a` lost to a base row that the filter rules out, and the reverse for `b`.
  Merge(small_, Payload("DefaultHoodieRecordPayload"), R"([["a", 5, "x", 1], ["b", 5, "x", 1]])",
        {R"([["a", 4, "x", 2], ["b", 6, "x", 3]])"});
  EXPECT_THAT(Read({{"v", Filter::kIn, Values(arrow::int32(), "[2]")}}), IsEmpty());
  EXPECT_THAT(Read({{"v", Filter::kIn, Values(arrow::int32(), "[1]")}}), ElementsAre("a 5 x 1"));
}

TEST_F(OtherWritersTest, LogsMergeWithoutMetaColumns) {
  Merge(small_, "hoodie.populate.meta.fields=false", R"([["a", 1, "x", 1], ["b", 1, "x", 1]])",
        {R"([["a", 1, "x", 2]])"});
  Replace(".parquet", "_hoodie_record_key", "_xoodie_record_key");
  Replace(".log", "_hoodie_record_key", "_xoodie_record_key");
  EXPECT_THAT(Read(), ElementsAre("a 1 x 2", "b 1 x 1"));
}

TEST_F(OtherWritersTest, DroppedPartitionColumnsComeFromTheFolder) {
  Create(arrow::schema({id_, field("birthday", arrow::date32())}),
         {.key = {"id"}, .partition = {"birthday"}});
  Write(R"([["a", 19737], ["b", null]])");
  Replace(".parquet", "birthday", "whatever");
  AddProperties("hoodie.datasource.write.drop.partition.columns=true");
  EXPECT_THAT(Read(), ElementsAre("a 2024-01-15", "b null"));
}

TEST_F(OtherWritersTest, UnitsAndWidthsFollowTheTablesSchema) {
  const TypePtr micros = arrow::timestamp(arrow::TimeUnit::MICRO, "UTC");
  Create(arrow::schema({id_, field("at", micros), field("n", arrow::decimal128(10, 2))}),
         {.key = {"id"}, .type = TableType::kMergeOnRead});
  Replace("hoodie.properties", "timestamp-micros", "timestamp-millis");
  Write(R"([["a", 1700000000123000, "-12.34"], ["b", 0, "0.00"]])");
  schema_ = arrow::schema({id_, field("at", micros), field("n", arrow::decimal128(4, 1)),
                           field("more", arrow::int32())});
  Write(R"([["b", 1700000000456000, "-5.6", 7]])");
  const auto both =
      ElementsAre("a 2023-11-14 22:13:20.123Z -12.34 null", "b 2023-11-14 22:13:20.456Z -5.60 7");
  EXPECT_THAT(Read(), both);
  // A new key rewrites so small a group, logs and all.
  Write(R"([["c", 0, "0.0", 0]])");
  EXPECT_THAT(
      Read({{"id", Filter::kLess, Values(arrow::utf8(), R"(["c"])")}}, QueryType::kReadOptimized),
      both);
}

TEST_F(OtherWritersTest, WhatADeadWriterLeftIsIgnored) {
  Merge(small_, "", R"([["a", 1, "x", 1]])", {R"([["a", 1, "x", 2]])"});
  const std::string dead = Write(R"([["a", 1, "x", 3]])");
  std::filesystem::remove(path_ + "/.hoodie/" + dead + ".deltacommit");
  const std::string log = Files(".log.1")[0];
  std::ofstream(log, std::ios::app | std::ios::binary) << ReadFile(log).substr(0, 100);
  std::ofstream(path_ + "/stray-0_0-0-0_" + dead + ".parquet") << "PAR1";
  EXPECT_THAT(Read(), ElementsAre("a 1 x 2"));
  Write(R"([["a", 1, "x", 4]])");
  EXPECT_THAT(Read(), ElementsAre("a 1 x 4"));
}

TEST_F(OtherWritersTest, ASlowScanFailsRatherThanMissCleanedRows) {
  Create(SmallSchema(), {.key = {"id"}});
  const std::string first = Write(R"([["a", 1, "x", 1]])");
  const auto scan = Must(Scan::Make(*table_));
  const auto reader = Must(scan->Read());
  const std::string second = Write(R"([["a", 1, "x", 2]])");
  std::filesystem::remove(Files(first + ".parquet")[0]);
  EXPECT_THAT(reader->Next().status().message(), HasSubstr(first + ".parquet"));
  EXPECT_THAT(scan->Read().status().message(), HasSubstr(first + ".parquet"));
  EXPECT_THAT(Must(Scan::Changes(*table_, first))->Read().status().message(),
              HasSubstr("earliest instant still readable is " + second));
}

}  // namespace
}  // namespace cowl::testing
