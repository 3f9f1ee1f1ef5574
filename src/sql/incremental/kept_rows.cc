#include "sql/incremental/kept_rows.h"

#include <arrow/api.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/columns.h"
#include "format/meta_columns.h"
#include "stream/row_values.h"

namespace cowl::incremental {
namespace {

class KeptRowsScan : public Scan, public std::enable_shared_from_this<KeptRowsScan> {
 public:
  KeptRowsScan(const InputRows& input, StateStore state, SchemaPtr columns,
               std::function<std::unique_ptr<duckdb::Connection>()> connect)
      : input_(input),
        state_(std::move(state)),
        columns_(std::move(columns)),
        schema_(columns_->AddField(0, arrow::field(kRecordKey, arrow::utf8())).ValueOrDie()),
        connect_(std::move(connect)) {}

  const SchemaPtr& schema() const override { return schema_; }

  Result<int64_t> EstimateRows() const override {
    constexpr int64_t kRowBytes = 32;
    StateReader reader = state_.Read();
    ARROW_RETURN_NOT_OK(reader.SeekRange(input_.table()));
    ARROW_ASSIGN_OR_RAISE(const StateEntry* first, reader.Next());
    return first == nullptr ? 0 : 1 + state_.bytes() / kRowBytes;
  }

  Result<std::vector<ScanTask>> Plan(const ScanRequest& request) const override {
    arrow::FieldVector fields;
    for (const std::string& name : request.columns.value_or(schema_->field_names()))
      fields.push_back(schema_->GetFieldByName(name));
    const auto reading = std::make_shared<Reading>(state_.Read());
    for (const Filter& filter : request.filters) {
      if (filter.column != kRecordKey || filter.op != Filter::kIn) continue;
      reading->wanted.emplace();
      for (const auto key : AsStrings(filter.values))
        reading->wanted->insert(input_.KeyOf(key.value_or("")));
    }
    ARROW_RETURN_NOT_OK(reading->reader.SeekRange(input_.table()));
    const auto next = [self = shared_from_this(), reading, shown = arrow::schema(fields)] {
      return CatchingDuckDb([&] { return self->Next(*reading, shown); });
    };
    return std::vector<ScanTask>{[next, shown = arrow::schema(fields)] {
      return arrow::RecordBatchReader::MakeFromIterator(arrow::MakeFunctionIterator(next), shown);
    }};
  }

 private:
  struct Reading {
    const StateEntry* NextEntry() {
      if (!wanted) return NextOf(reader);
      while (!wanted->empty()) {
        const std::string key = std::move(wanted->extract(wanted->begin()).value());
        if (const StateEntry* entry = OrThrow(reader.Find(key, key.size()))) return entry;
      }
      return nullptr;
    }

    StateReader reader;
    std::optional<std::set<std::string>> wanted;
    std::unique_ptr<duckdb::Connection> connection;
    std::deque<BatchPtr> ready;
    bool has_ended = false;
  };

  Result<BatchPtr> Next(Reading& reading, const SchemaPtr& shown) const {
    if (!reading.connection) reading.connection = connect_();
    RowBuilder builder(input_.NeededTypes(), [&](Chunk& rows) {
      reading.ready.push_back(OrThrow(ChunkToArrow(*reading.connection->context, rows)));
    });
    while (reading.ready.empty() && !reading.has_ended) {
      const StateEntry* entry = reading.NextEntry();
      reading.has_ended = entry == nullptr;
      if (entry == nullptr) break;
      ByteReader in(entry->value);
      builder.Stored(in.Take(in.Zigzag()), 1);
    }
    builder.Flush();
    if (reading.ready.empty()) return nullptr;
    BatchPtr rows = reading.ready.front();
    reading.ready.pop_front();
    std::vector<std::string> names = columns_->field_names();
    names.resize(rows->num_columns());
    ARROW_ASSIGN_OR_RAISE(rows, rows->RenameColumns(names));
    ARROW_ASSIGN_OR_RAISE(rows, WithColumnsOf(*rows, columns_));
    arrow::ArrayVector key;
    for (const int column : input_.identity)
      key.push_back(rows->GetColumnByName(input_.traits.schema->field(column)->name()));
    ARROW_ASSIGN_OR_RAISE(rows,
                          rows->AddColumn(0, kRecordKey, IdentitiesOf(key, rows->num_rows())));
    return WithColumnsOf(*rows, shown);
  }

  const InputRows& input_;
  const StateStore state_;
  const SchemaPtr columns_;
  const SchemaPtr schema_;
  const std::function<std::unique_ptr<duckdb::Connection>()> connect_;
};

}  // namespace

ArrayPtr IdentitiesOf(const arrow::ArrayVector& columns, int64_t rows) {
  TextColumn identities;
  std::string bytes;
  for (int64_t row = 0; row < rows; ++row) {
    bytes.clear();
    for (const ArrayPtr& column : columns) AppendDelimited(*column, row, bytes);
    XXH128_canonical_t hash;
    if (bytes.size() >= sizeof(hash)) {
      XXH128_canonicalFromHash(&hash, XXH3_128bits(bytes.data(), bytes.size()));
      bytes.assign(reinterpret_cast<const char*>(hash.digest), sizeof(hash));
    }
    identities.Add(bytes);
  }
  return identities.Finish();
}

std::shared_ptr<Scan> ScanKeptRows(const InputRows& input, StateStore state, SchemaPtr columns,
                                   std::function<std::unique_ptr<duckdb::Connection>()> connect) {
  return std::make_shared<KeptRowsScan>(input, std::move(state), std::move(columns),
                                        std::move(connect));
}

}  // namespace cowl::incremental
