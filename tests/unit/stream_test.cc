#include "cowl/stream.h"

#include "unit/support.h"

namespace cowl::testing {
namespace {

using StreamTest = TableFixture;

TEST_F(StreamTest, ThreadedJobFollowsATableAndResumes) {
  const SchemaPtr schema =
      arrow::schema({arrow::field("id", arrow::int32()), arrow::field("n", arrow::int32())});
  const TableOptions options{
      .key = {"id"}, .type = TableType::kMergeOnRead, .runtime = Must(Runtime::Make())};
  const auto source = Must(Table::Create(path_ + "/source", *schema, options));
  const auto write = [&](Operation operation, const std::string& rows) {
    Must(Transaction::Run(*source, [&](Transaction& transaction) {
      return transaction.Write(operation, *Rows(schema, rows));
    }));
  };
  const auto follow = [&](bool drain) {
    return Must(Stream::FromTable(source->path(), "earliest", path_ + "/copy", options,
                                  {.interval = {}, .drain = drain}));
  };
  auto stream = follow(false);
  for (int n = 1; n <= 12; ++n) write(Operation::kUpsert, absl::StrCat("[[1, ", n, "], [2, 0]]"));
  while (stream->status().commits == 0 && stream->status().state == StreamStatus::kRunning)
    absl::SleepFor(absl::Milliseconds(5));
  EXPECT_EQ(ListStreams(*options.runtime).at(0).source, source->path());
  stream->Stop();
  Must(stream->Wait());
  stream.reset();
  EXPECT_THAT(ListStreams(*options.runtime), IsEmpty());

  write(Operation::kDelete, "[[2, 0]]");
  Must(follow(true)->Wait());
  const auto copy = Must(Table::Open(path_ + "/copy"));
  EXPECT_THAT(Lines(*Must(Scan::Make(*copy)), {{{"id", "n"}}}), ElementsAre("1 12"));
}

TEST_F(StreamTest, KafkasOptionsAreCheckedBeforeTheTableIsMade) {
  const auto refusal = [&](const std::string& key, const std::string& value) {
    const KafkaOptions source{
        arrow::schema({arrow::field("id", arrow::int32())}),
        {{"topic", "t"}, {"properties.bootstrap.servers", "127.0.0.1:1"}, {key, value}}};
    return Stream::FromKafka(source, path_ + "/t").status().message();
  };
  EXPECT_THAT(refusal("scan.startup.mod", "latest"), HasSubstr("did you mean scan.startup.mode"));
  EXPECT_THAT(refusal("scan.startup.mode", "timestamp"), HasSubstr("needs scan.startup.timestamp"));
  EXPECT_THAT(refusal("topic-pattern", "t.*"), HasSubstr("either a topic"));
  EXPECT_THAT(refusal("properties.ssl.truststore.location", "a.jks"), HasSubstr("give a PEM file"));
  EXPECT_THAT(refusal("properties.sasl.jaas.config", "m required password=\"a"),
              HasSubstr("never closed"));
  EXPECT_THAT(refusal("properties.sasl.jaas.config", "m required keyTab=\"$(id)\";"),
              HasSubstr("only letters"));
  EXPECT_FALSE(Must(Table::Exists(path_ + "/t")));
}

}  // namespace
}  // namespace cowl::testing
