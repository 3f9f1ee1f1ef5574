#include <absl/strings/match.h>
#include <arrow/io/memory.h>

#include "format/hfile.h"
#include "table/metadata_table.h"
#include "unit/support.h"

namespace cowl::testing {
namespace {

TEST(HFileTest, SeeksAcrossBlocksWithShortAndLongKeys) {
  const auto key_of = [](int n) { return std::to_string(100'000 + n) + std::string(n % 400, 'k'); };
  const auto out = Must(arrow::io::BufferOutputStream::Create());
  const auto writer = Must(HFileWriter::Make(*out, "the schema", /*is_base_file=*/true));
  for (int n = 0; n < 5000; n += 2) Must(writer->Add(key_of(n), std::to_string(n)));
  EXPECT_THAT(writer->Add(key_of(0), "").message(), HasSubstr("out of order"));
  Must(writer->Finish());
  const BufferPtr file = Must(out->Finish());
  for (const int step : {1, 7, 997}) {
    const auto reader =
        Must(HFileReader::Open(std::make_shared<arrow::io::BufferReader>(file), {0, file->size()}));
    EXPECT_EQ(Must(reader->ReadInfo("schema")), "the schema");
    for (int n = 0; n < 4999; n += step) {
      Must(reader->Seek(key_of(n)));
      ASSERT_EQ(reader->value(), std::to_string(n + n % 2));
    }
    Must(reader->Seek("2"));
    EXPECT_TRUE(reader->at_end());
  }
}

TEST(MetadataRecordTest, KeysAndFileIdsAreJavas) {
  EXPECT_EQ(PartitionStatsKey("rider", "").substr(0, 12), "JSg2t74bWYU=");
  for (const int version : {6, 8, 9}) {
    for (const char* id :
         {"a1b2c3d4-0000-4000-8000-00000000000f-12", "not-a-uuid",
          "f1b2c3d4-0000-4000-8000-00000000000f", "A1B2C3D4-0000-4000-8000-00000000000F-0"}) {
      const std::string bytes =
          EncodeMetadataRecord({.type = MetadataRecord::kRecordIndex, .file_id = id}, version);
      const AvroTypePtr schema = Must(ParseAvroSchema(MetadataSchema(version)));
      EXPECT_EQ(Must(DecodeMetadataRecord(*schema, bytes)).file_id, id);
    }
  }
}

TEST(ColumnRangeTest, HoldsNanNegativeDecimalsAndLongText) {
  const auto bounds = [](const TypePtr& type, const std::string& json, int version) {
    ColumnRange range = ColumnRange::Of({"c", type}, version);
    const ArrayPtr values = Values(type, json);
    for (int64_t row = 0; row < values->length(); ++row) range.AddRows(values->Slice(row, 1));
    const ArrayPtr ends = range.BoundsAs(type);
    return Must(ends->GetScalar(0))->ToString() + " " + Must(ends->GetScalar(1))->ToString();
  };
  const std::string text(1023, 'a');
  for (const int version : {1, 2}) {
    EXPECT_EQ(bounds(arrow::float32(), "[1, NaN, null, -2, 5]", version), "-2 nan");
    EXPECT_EQ(bounds(arrow::decimal128(9, 2), R"(["0.01", "-3.50", "2.56"])", version),
              "-3.50 2.56");
    EXPECT_EQ(bounds(arrow::date32(), "[1, -1]", version), "1969-12-31 1970-01-02");
    EXPECT_EQ(bounds(arrow::utf8(), "[\"" + text + "éz\"]", version),
              absl::StrCat(text, " ", text, "\U0010FFFF"));
  }
}

class MetadataTest : public TableFixture, public ::testing::WithParamInterface<const char*> {
 protected:
  void SetUp() override {
    Create(SmallSchema(), {.key = {"id"},
                           .partition = {"p"},
                           .type = TableType::kMergeOnRead,
                           .properties = WithIndexes({{"write.table.version", GetParam()},
                                                      {"hoodie.parquet.small.file.limit", "0"}})});
    Write(R"([["a", 1, "x", 10], ["b", 1, "y", 20], ["c", 1, "z", 30]])");
  }

  size_t Tasks(const char* column, const ArrayPtr& values) {
    const auto table = Must(Table::Open(path_, {.runtime = runtime_}));
    return Must(Must(Scan::Make(*table))->Plan({.filters = {{column, Filter::kIn, values}}}))
        .size();
  }

  std::vector<std::string> IndexFiles(const std::string& part) {
    std::vector<std::string> paths = Files(part);
    std::erase_if(paths,
                  [](const auto& path) { return !absl::StrContains(path, kMetadataFolder); });
    return paths;
  }
};

TEST_P(MetadataTest, IndexesSkipSlicesAndADamagedOneIsPassedOver) {
  EXPECT_EQ(Tasks("v", Values(arrow::int32(), "[99]")), 0);
  Write(R"([["a", 2, "x", 40], ["b", 2, "z", 21]])");
  EXPECT_EQ(Tasks("v", Values(arrow::int32(), "[40]")), 2);
  // A log of deletes alone has the zeros that Java records for unknown statistics.
  EXPECT_EQ(Tasks("v", Values(arrow::int32(), "[99]")), 1);
  // The key lies within the statistics of no file but its old one and its new one.
  EXPECT_EQ(Tasks("id", Values(arrow::utf8(), R"(["b"])")), 1);
  for (const std::string& path : IndexFiles("-0_")) std::filesystem::resize_file(path, 100);
  EXPECT_EQ(Tasks("v", Values(arrow::int32(), "[99]")), 4);
  EXPECT_THAT(Findings(), HasSubstr("metadata table"));
  Must(ChangeIndexes(*table_, {.rebuild = true}));
  EXPECT_EQ(Tasks("v", Values(arrow::int32(), "[99]")), 1);
  EXPECT_EQ(Findings(), "");
}

TEST_P(MetadataTest, StatisticsSkipSlicesAfterACompaction) {
  Write(R"([["a", 2, "x", 40], ["d", 1, "w", 50], ["e", 1, "w", 51]])");
  Write(OneRow("d", 50, "w"), Operation::kDelete);
  EXPECT_EQ(Tasks("v", Values(arrow::int32(), "[99]")), 1);
  Must(Compact(*table_));
  EXPECT_EQ(Tasks("v", Values(arrow::int32(), "[99]")), 0);
  EXPECT_EQ(Tasks("v", Values(arrow::int32(), "[40]")), 1);
  // The old value is gone from the compacted file, and so from its statistics.
  EXPECT_EQ(Tasks("v", Values(arrow::int32(), "[10]")), 0);
}

TEST_P(MetadataTest, AnUpsertOpensOnlyTheGroupsThatLoseKeys) {
  for (const std::string& path : Files(".parquet")) {
    if (absl::StrContains(path, "/y/"))
      std::ofstream(path, std::ios::in | std::ios::ate).seekp(-4, std::ios::end) << "ruin";
  }
  EXPECT_NO_THROW(Write(OneRow("a", 11)));
  EXPECT_NO_THROW(Write(OneRow("b", 21, "y")));
  EXPECT_THROW(Write(OneRow("b", 22, "z")), std::runtime_error);
  EXPECT_THROW(Write(OneRow("b", 22, "y"), Operation::kDelete), std::runtime_error);
}

class UnseenUpdateTest : public TableFixture {};

TEST_F(UnseenUpdateTest, LateRowsLoseAndNewKeysDoNotRewriteTheGroup) {
  Create(SmallSchema(), {.key = {"id"},
                         .ordering = {"ts"},
                         .partition = {"p"},
                         .type = TableType::kMergeOnRead,
                         .properties = WithIndexes({{"hoodie.parquet.small.file.limit", "1"}})});
  Write(R"([["a", 5, "x", 10], ["b", 5, "x", 20], ["c", 5, "y", 30]])");
  const auto late = Stage(R"([["a", 4, "x", 11], ["b", 6, "x", 21], ["d", 1, "x", 40]])");
  EXPECT_EQ(Must(late->Commit()).rows_updated, 2);
  const auto rows = ElementsAre("a 5 x 10", "b 6 x 21", "c 5 y 30", "d 1 x 40");
  EXPECT_THAT(Read(), rows);
  Must(Compact(*table_));
  EXPECT_THAT(Read(), rows);
  EXPECT_EQ(Findings(), "");
}

TEST_P(MetadataTest, CheckFindsEachIndexThatHasFallenBehind) {
  const std::string folder = JoinPath(path_, kMetadataFolder);
  std::filesystem::copy(folder, folder_ + "/old", std::filesystem::copy_options::recursive);
  Write(R"([["a", 2, "x", 40], ["d", 2, "w", 50]])");
  std::filesystem::remove_all(folder);
  std::filesystem::rename(folder_ + "/old", folder);
  const std::string findings = Findings();
  EXPECT_THAT(findings, HasSubstr("`files` lists"));
  EXPECT_THAT(findings, HasSubstr("the record index"));
  EXPECT_EQ(absl::StrContains(findings, "statistics of `v`"), GetParam() != std::string("6"));
}

TEST_P(MetadataTest, ItsFilesAndInstantsStayFew) {
  table_ = Must(Table::Open(path_, {.properties = {{"archive.max_commits", "12"},
                                                   {"archive.min_commits", "6"},
                                                   {"clean.retain_commits", "2"}},
                                    .runtime = runtime_}));
  for (int i = 0; i < 45; ++i) Write(OneRow("a", i));
  EXPECT_LE(IndexFiles("files-0000-0").size(), 12);
  EXPECT_LE(IndexFiles(".requested").size(), 30);
  EXPECT_EQ(Findings(), "");
  const auto snapshot = Must(Snapshot::Load(table_->store()));
  const FileTree listed = Must(Must(MetadataTable::Open(*snapshot))->ReadFiles());
  // With the partition's marker.
  EXPECT_EQ(listed.at("x").size() + 1, Must(storage_->List(path_ + "/x")).size());
}

TEST_P(MetadataTest, WritesThatCompleteOutOfOrderAreAllIndexed) {
  const auto slow = Must(Transaction::Begin(*table_));
  // Staging more than memory holds makes it take its instant now.
  const int64_t budget = runtime_->context().working_bytes.exchange(10);
  for (const char* id : {"m", "n"})
    Must(slow->Write(Operation::kInsert, *Rows(schema_, OneRow(id, 99))));
  runtime_->context().working_bytes = budget;
  ASSERT_EQ(Count("pending_instants"), 1);
  for (int i = 0; i < 5; ++i) Write(OneRow("a", i));
  Must(slow->Commit());
  EXPECT_EQ(Findings(), "");
  for (int i = 0; i < 4; ++i) Write(OneRow("a", i));
  EXPECT_EQ(Findings(), "");
}

TEST_P(MetadataTest, APurgeLeavesNoKeyOrValueInIt) {
  Write(OneRow("secret", 77));
  Must(Purge(*table_, [](const std::shared_ptr<Scan>& scan) {
    return scan->Read({.filters = {{"v", Filter::kIn, Values(arrow::int32(), "[77]")}}});
  }));
  EXPECT_THAT(IndexFiles(".log."), IsEmpty());
  ASSERT_FALSE(IndexFiles("record-index").empty());
  for (const std::string& path : IndexFiles(".hfile")) {
    Must(ReadHFile(ReadFile(path), [](std::string_view key, std::string_view value) {
      EXPECT_THAT(absl::StrCat(key, value), ::testing::Not(HasSubstr("secret")));
      return Status::OK();
    }));
  }
}

INSTANTIATE_TEST_SUITE_P(Versions, MetadataTest, ::testing::Values("6", "8", "9"));

}  // namespace
}  // namespace cowl::testing
