// Random partial updates, deletes and changes of columns against a map from key to named values.
// The parameter is the seed.

#include <random>

#include <absl/strings/str_join.h>

#include "table/snapshot.h"
#include "unit/support.h"
#include "write/column_changes.h"

namespace cowl::testing {
namespace {

// Its nulls are left out.
struct WideRow {
  int64_t ts = 0;
  std::map<std::string, int> values;
};

class EvolutionModelTest : public TableFixture, public ::testing::WithParamInterface<int> {
 protected:
  EvolutionModelTest() : random_(GetParam() + 100 * RunSeed()) {
    const int seed = GetParam();
    const char* payload = std::array{"DefaultHoodieRecordPayload", "PartialUpdateAvroPayload",
                                     "OverwriteNonDefaultsWithLatestAvroPayload"}[seed % 3];
    is_partial_ = seed % 3 > 0;
    is_ordered_ = seed % 3 < 2;
    Create(arrow::schema({arrow::field("id", arrow::int32()), arrow::field("ts", arrow::int64()),
                          arrow::field("c0", arrow::int32()), arrow::field("c1", arrow::int32())}),
           {.key = {"id"},
            .ordering = {"ts"},
            .type = seed / 3 % 2 == 0 ? TableType::kCopyOnWrite : TableType::kMergeOnRead,
            .properties = {{"payload.class", payload},
                           {"write.table.version", std::array{"6", "8", "9"}[seed / 6 % 3]},
                           {"hoodie.parquet.small.file.limit", "0"}}});
  }

  int Pick(int below) { return static_cast<int>(random_() % below); }
  std::span<const FieldPtr> ValueColumns() const { return std::span(schema_->fields()).subspan(2); }

  void Merge(int id, WideRow row) {
    const auto old = model_.find(id);
    if (old == model_.end()) return void(model_[id] = std::move(row));
    if (is_ordered_ && old->second.ts > row.ts) std::swap(old->second, row);
    if (is_partial_) row.values.merge(old->second.values);
    old->second = std::move(row);
  }

  void Upsert() {
    std::vector<std::string> rows;
    for (int id = Pick(4); id < 20; id += 1 + Pick(4)) {
      // How long a delete holds off older rows depends on the files, so none is sent.
      WideRow row{.ts = deleted_at_[id] + Pick(6)};
      std::string& text = rows.emplace_back(absl::StrCat("[", id, ",", row.ts));
      for (const FieldPtr& column : ValueColumns()) {
        const char* quote = column->type()->id() == arrow::Type::STRING ? "\"" : "";
        if (Pick(3) > 0) row.values[column->name()] = Pick(1000);
        const auto value = row.values.find(column->name());
        text +=
            value == row.values.end() ? ",null" : absl::StrCat(",", quote, value->second, quote);
      }
      text += "]";
      Merge(id, std::move(row));
    }
    Write("[" + absl::StrJoin(rows, ",") + "]");
  }

  void Delete() {
    const int id = Pick(20);
    deleted_at_[id] += 10;
    Must(Transaction::Run(*table_, [&](Transaction& transaction) {
      return transaction.Write(Operation::kDelete,
                               *Rows(arrow::schema({schema_->field(0), schema_->field(1)}),
                                     absl::StrCat("[[", id, ",", deleted_at_[id], "]]")));
    }));
    model_.erase(id);
  }

  // Names come again, so that a new column may have a dropped one's.
  void ChangeAColumn() {
    const int place = 2 + Pick(schema_->num_fields() - 2);
    const std::string old_name = schema_->field(place)->name();
    const std::string name = absl::StrCat("c", Pick(5));
    const bool is_free = schema_->GetFieldIndex(name) < 0;
    const int choice = Pick(4);
    const bool renames = choice == 0 && is_free;
    const bool drops = choice == 1 && schema_->num_fields() > 3;
    Must(
        CommitColumnChanges(Must(Snapshot::Load(table_->store())), [&](arrow::FieldVector& fields) {
          FieldPtr& field = fields[place];
          if (renames) field = field->WithName(name);
          if (choice == 2)
            field = field->WithType(field->type()->id() == arrow::Type::INT32 ? arrow::int64()
                                                                              : arrow::utf8());
          if (drops) fields.erase(fields.begin() + place);
          if (choice == 3 && is_free)
            fields.insert(fields.begin() + place, arrow::field(name, arrow::int32()));
          return Status::OK();
        }));
    schema_ = Must(table_->ReadSchema());
    for (auto& [id, row] : model_) {
      if (renames && row.values.contains(old_name)) row.values[name] = row.values[old_name];
      if (renames || drops) row.values.erase(old_name);
    }
  }

  std::vector<std::string> ModelLines() const {
    std::vector<std::string> lines;
    for (const auto& [id, row] : model_) {
      std::string& line = lines.emplace_back(absl::StrCat(id, " ", row.ts));
      for (const FieldPtr& column : ValueColumns()) {
        const auto value = row.values.find(column->name());
        line += value == row.values.end() ? " null" : absl::StrCat(" ", value->second);
      }
    }
    std::ranges::sort(lines);
    return lines;
  }

  std::mt19937 random_;
  bool is_partial_ = false;
  bool is_ordered_ = false;
  std::map<int, int64_t> deleted_at_;
  std::map<int, WideRow> model_;
};

TEST_P(EvolutionModelTest, RowsMatchTheModel) {
  for (int step = 0; step < Sized(25, 120); ++step) {
    SCOPED_TRACE(absl::StrCat("step ", step));
    const int choice = Pick(10);
    if (choice < 5) Upsert();
    if (choice == 5) Delete();
    if (choice == 6) Must(Compact(*table_));
    if (choice > 6) ChangeAColumn();
    ASSERT_EQ(Read(), ModelLines());
  }
  EXPECT_EQ(Findings(), "");
}

// Every merge rule, table type and version.
INSTANTIATE_TEST_SUITE_P(Seeds, EvolutionModelTest, ::testing::Range(0, 18));

}  // namespace
}  // namespace cowl::testing
