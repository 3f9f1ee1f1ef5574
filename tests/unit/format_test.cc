#include <random>

#include <arrow/io/memory.h>

#include "base/columns.h"
#include "base/utf16.h"
#include "format/avro_decoder.h"
#include "format/bloom_filter.h"
#include "format/delete_block.h"
#include "format/log_block.h"
#include "fuzz/targets.h"
#include "table/instant_time.h"
#include "table/java_text.h"
#include "table/key_generator.h"
#include "unit/support.h"

namespace cowl::testing {
namespace {

TEST(BloomFilterTest, HashesAsHudiDoes) {
  EXPECT_EQ(HudiMurmur("1", 0), 1228156847);
  EXPECT_EQ(HudiMurmur("TXN-017", 0), 1953665497);
}

TEST(BloomFilterTest, HoldsEveryKeyAndFewOthersAtAnySize) {
  for (const int count : {1, 1000, 200'000}) {
    TextColumn column;
    for (int i = 0; i < count; ++i) column.Add("é" + std::to_string(i));
    const ArrayPtr keys = column.Finish();
    std::vector<uint32_t> hashes;
    BloomFilterBuilder::Hash(AsStrings(keys), hashes);
    BloomFilterBuilder builder;
    builder.Add(hashes);
    const BloomFilter filter = Must(BloomFilter::Parse(builder.Finish(), /*dynamic=*/false));
    for (const auto key : AsStrings(keys)) ASSERT_TRUE(filter.MayContain(*key));
    int strangers = 0;
    for (int i = 0; i < 1000; ++i) strangers += filter.MayContain("x" + std::to_string(i));
    EXPECT_LT(strangers, 40);
  }
}

TEST(BloomFilterTest, KeysHashedSideBySideAreHashedAsAlone) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): a failure must replay.
  TextColumn column;
  std::multiset<uint32_t> expected;
  for (int size = 0; size < 140; ++size) {
    for (int count = 0; count < 11; ++count) {
      std::string key(size, ' ');
      std::ranges::generate(key, [&] { return static_cast<char>(random()); });
      column.Add(key);
      int32_t hash = 0;
      for (int round = 0; round < 3; ++round)
        expected.insert(std::abs(hash = HudiMurmur(key, hash)));
    }
  }
  std::vector<uint32_t> hashes;
  BloomFilterBuilder::Hash(AsStrings(column.Finish()), hashes);
  EXPECT_EQ(std::multiset(hashes.begin(), hashes.end()), expected);
}

TEST(PropertiesTest, FollowJavasSyntax) {
  const Properties expected = {{"a", "b:c"}, {"long", "one two"}, {"k y", "é😀"}, {"empty", ""}};
  EXPECT_EQ(ParseProperties(
                "# no\na=b\\:c\r\n long : one \\\n   two\nk\\ y \\u00e9\\uD83D\\uDE00\nempty"),
            expected);
  EXPECT_EQ(ParseProperties(FormatProperties(expected)), expected);
}

TEST(JavaTextTest, OrdersAndPrintsAsJava) {
  EXPECT_TRUE(LessAsUtf16("😀", "Ａ"));
  EXPECT_TRUE(LessAsUtf16("北", "😀"));
  const auto expect = [](const ArrayPtr& values, const std::string& texts) {
    EXPECT_EQ(Must(ToJavaText(values))->ToString(), Values(arrow::utf8(), texts)->ToString());
  };
  expect(Values(arrow::float64(), "[1, 1e7, 0.001, 0.00012, -0.0, null]"),
         R"(["1.0", "1.0E7", "0.001", "1.2E-4", "-0.0", null])");
  expect(Values(arrow::decimal128(9, 7), R"(["1.5000000", "0.0000001"])"),
         R"(["1.5000000", "1E-7"])");
  expect(Values(arrow::date32(), "[19737]"), R"(["2024-01-15"])");
}

TEST(KeyGeneratorTest, BucketsAsHudiDoes) {
  TableConfig config;
  config.buckets = 99'999'999;
  config.bucket_fields = {"id", "name"};
  const KeyGenerator generator = Must(KeyGenerator::Make(config));
  EXPECT_EQ(generator.Bucket("id1"), 104085);
  EXPECT_EQ(generator.Bucket("id:1,name:Alice"), 63352848);
  EXPECT_EQ(generator.Bucket("id:1,other:a,b,name:Alice"), 63352848);
}

TEST(InstantTimeTest, AlwaysMovesOn) {
  const absl::TimeZone utc = absl::UTCTimeZone();
  const absl::Time now = absl::FromCivil(absl::CivilSecond(2024, 1, 31, 9, 30, 0), utc);
  EXPECT_EQ(NextInstantTime(now, utc, ""), "20240131093000000");
  EXPECT_EQ(NextInstantTime(now, utc, "20240131235959999"), "20240201000000000");
  EXPECT_EQ(NextInstantTime(now, utc, "20240131183000"), "20240131183001000");
}

TEST(InstantTimeTest, TakesTimesAsPeopleTypeThem) {
  for (const char* typed :
       {"2024-01-31 09:30", "2024/01/31 09:30:00", "2024-01-31T11:30:00+02:00", "202401310930"}) {
    EXPECT_EQ(Must(ParseTimeBound(typed, absl::UTCTimeZone())), "20240131093000000") << typed;
  }
  EXPECT_FALSE(ParseTimeBound("2024-02-30", absl::UTCTimeZone()).ok());
}

TEST(AvroTest, RowsComeBackAsTheyWent) {
  const TypePtr inner = arrow::struct_(
      {arrow::field("b", arrow::boolean(), false), arrow::field("d", arrow::decimal128(5, 2))});
  const SchemaPtr schema =
      arrow::schema({arrow::field("s", inner),
                     arrow::field("l", arrow::list(arrow::field("element", arrow::utf8()))),
                     arrow::field("m", arrow::map(arrow::utf8(), inner))});
  const BatchPtr rows =
      Must(Rows(schema, R"([[null, null, null], [[true, "-0.37"], ["a", null], []],
      [null, [], [["k", [false, null]], ["n", null]]]])")
               ->Next())
          ->Slice(1);
  const AvroTypePtr record = Must(ParseAvroSchema(Must(ArrowToAvro(*schema, "t"))));
  const BufferPtr content = arrow::Buffer::FromString(EncodeAvroBlock(*record, *rows));
  arrow::io::BufferReader file(content);
  std::string window;
  AvroBlockReader reader(file, {.content_size = content->size()}, window);
  const auto decoder = Must(AvroDecoder::Make(record, schema->field_names()));
  for (const std::string_view bytes : Must(reader.Next())) Must(decoder->Append(bytes));
  const BatchPtr back = decoder->Finish();
  Must(back->ValidateFull());
  EXPECT_TRUE(back->Equals(*rows)) << back->ToString();
}

TEST(AvroTest, SchemasThatExplodeAreRefused) {
  EXPECT_FALSE(
      ParseAvroSchema(R"({"type":"record","name":"r","fields":[{"name":"a","type":"r"}]})").ok());
  std::string doubling = R"({"type":"record","name":"t0","fields":[]})";
  for (int i = 1; i < 40; ++i) {
    doubling = absl::StrReplaceAll(
        R"({"type":"record","name":"tI","fields":[{"name":"a","type":A},{"name":"b","type":"tB"}]})",
        {{"I", std::to_string(i)}, {"A", doubling}, {"B", std::to_string(i - 1)}});
  }
  EXPECT_THAT(ParseAvroSchema(doubling).status().message(), HasSubstr("too many fields"));
}

TEST(DeleteBlockTest, ReadsKryo) {
  const auto records = Must(DecodeDeleteBlock(KryoDeleteBlock()));
  ASSERT_EQ(records.size(), 2);
  EXPECT_EQ(records[0].key, "k1");
  EXPECT_EQ(records[0].ordering[0].integer, 5);
  EXPECT_EQ(records[1].key, "k2");
  EXPECT_TRUE(records[1].IsUnconditional());
}

TEST(DeleteBlockTest, ReadsKryoThatHudiWrote) {
  const std::string path = "../shared/data/kryo-delete-block-v2.bin";  // From the checkout.
  if (!std::filesystem::exists(path)) GTEST_SKIP() << "../shared is absent";
  std::set<std::string> keys;
  for (const DeleteRecord& record : Must(DecodeDeleteBlock(ReadFile(path))))
    keys.insert(record.key);
  EXPECT_EQ(keys.size(), 10);
}

TEST(ParserTest, EachTakesItsSeedsAndSurvivesTheirMutations) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): a failure must replay.
  for (const auto& [name, target] : FuzzTargets()) {
    for (const std::string& seed : target.seeds) {
      EXPECT_TRUE(target.run(seed)) << name << ": " << seed;
      for (int i = 0; i < 300; ++i) {
        std::string input = seed;
        input[random() % input.size()] = static_cast<char>(random());
        target.run(i % 4 == 0 ? input.substr(0, random() % input.size()) : input);
      }
    }
  }
}

}  // namespace
}  // namespace cowl::testing
