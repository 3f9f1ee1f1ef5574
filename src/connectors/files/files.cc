#include "cowl/files.h"

#include <filesystem>

#include <absl/strings/match.h>
#include <arrow/api.h>

#include "base/reservation.h"
#include "connectors/files/input_source.h"
#include "format/meta_columns.h"
#include "table/table_store.h"
#include "write/evolution.h"
#include "write/writability.h"

namespace cowl {
namespace {

// Enough for the buffers of DuckDB's CSV and JSON readers.
constexpr int64_t kReaderBytes = 160 * kMiB;
// What the JSON reader's buffers take beyond the memory that is set aside for any input.
constexpr int64_t kJsonBufferBytes = 64 * kMiB;

class FileLoad {
 public:
  FileLoad(std::string path, Operation operation, TableOptions options, InputOptions input)
      : path_(std::move(path)),
        operation_(operation),
        options_(std::move(options)),
        plan_options_{std::move(input)} {}

  Result<CommitResult> Run(const std::vector<std::string>& names) {
    ARROW_RETURN_NOT_OK(OpenTable());
    for (const std::string& name : names) {
      Location place{nullptr, name};
      if (IsRemoteUri(name)) {
        ARROW_ASSIGN_OR_RAISE(place,
                              Locate(name, store_->context(), RemoteOptionsOf(store_->options())));
      }
      ARROW_ASSIGN_OR_RAISE(const auto paths, place.storage
                                                  ? ExpandRemoteName(*place.storage, place.path)
                                                  : ExpandInputName(name));
      for (const std::string& path : paths) inputs_.push_back({path, place.path, place.storage});
    }
    if (inputs_.empty()) return Status::Invalid("no input file was given");
    ARROW_RETURN_NOT_OK(Survey());
    if (table_) return Write();

    // The folders that are about to be made, innermost first.
    std::vector<std::string> made;
    for (std::string folder = store_->path(); !folder.empty(); folder = ParentPath(folder)) {
      ARROW_ASSIGN_OR_RAISE(const auto found, store_->storage().Stat(folder));
      if (found) break;
      made.push_back(folder);
    }
    ARROW_RETURN_NOT_OK(CreateTable());
    Result<CommitResult> result = Write();

    if (!result.ok() && created_ && table_->RemoveIfNeverWritten().ValueOr(false)) {
      for (const std::string& folder : made) std::ignore = store_->storage().DeleteIfEmpty(folder);
    }
    return result;
  }

 private:
  struct Input {
    std::string path;
    std::string given;
    /// Null on local disk.
    std::shared_ptr<Storage> remote;
    /// What came from a pipe or a server, and is not to be read again.
    std::optional<InputFile> piped;
    std::string name;
    std::unique_ptr<InputSource> source;
    SchemaPtr schema;
  };

  // Refuses a table that cannot be written before any input is read.
  Status OpenTable() {
    ARROW_ASSIGN_OR_RAISE(store_, TableStore::Make(path_, options_));
    ARROW_ASSIGN_OR_RAISE(const bool exists, store_->Exists());
    Properties settings = store_->options();
    if (exists || operation_ == Operation::kDelete) {
      ARROW_ASSIGN_OR_RAISE(table_, Table::Open(path_, options_));
      ARROW_ASSIGN_OR_RAISE(const auto snapshot, Snapshot::Load(table_->store()));
      ARROW_RETURN_NOT_OK(CheckWritable(*snapshot));
      stored_ = snapshot->schema().data->fields();
      settings = table_->store()->opened.all;
    }
    plan_options_.local_timestamps = GetOr(settings, option::kVersion, "9") == "9";
    for (const char* key : {option::kKey, option::kOrdering, option::kPartition}) {
      for (const std::string& field : SplitList(GetOr(settings, key))) {
        required_.push_back(field.substr(0, field.find(':')));
        if (key == option::kPartition) plan_options_.partition.push_back(required_.back());
      }
    }
    // The key generator parses such a column by its own pattern.
    if (!GetOr(settings, option::kTimeInput).empty()) {
      std::ranges::copy(plan_options_.partition,
                        std::back_inserter(plan_options_.input.text_columns));
    }
    if (GetOr(settings, option::kKey).empty() && operation_ == Operation::kUpsert) {
      store_->context().Notice("the table has no key, so every row is added as new");
    }
    given_ = plan_options_.input;
    return Status::OK();
  }

  Status Survey() {
    shape_ = Shape();
    for (Input& input : inputs_) ARROW_RETURN_NOT_OK(OpenInput(input));
    return FindSchemas();
  }

  Status OpenInput(Input& input) {
    Context& context = store_->context();
    ARROW_ASSIGN_OR_RAISE(
        InputFile file,
        input.piped ? *input.piped
                    : OpenInputFile(input.path, input.given, given_, context, input.remote));
    if (file.is_piped) input.piped = file;
    input.name = file.name;
    if (file.format == FileFormat::kParquet) {
      file.head = std::string();
      input.source = MakeParquetSource(std::move(file), context);
      return Status::OK();
    }
    if (!engine_) {
      ARROW_ASSIGN_OR_RAISE(engine_, Engine::Make(options_.runtime, /*threads=*/1, kReaderBytes));
    }
    std::vector<std::string> columns = required_;
    for (const FieldPtr& field : stored_) columns.push_back(field->name());
    if (file.format == FileFormat::kJson) {
      if (!json_buffers_)
        json_buffers_.emplace(context, std::min(kJsonBufferBytes, context.working_bytes / 2));
      input.source = MakeJsonSource(std::move(file), engine_,
                                    operation_ == Operation::kDelete ? columns : required_);
    } else {
      InputOptions found = given_;
      ARROW_ASSIGN_OR_RAISE(input.source, MakeCsvSource(std::move(file), engine_, found, columns));
      if (found.delimiter == ';') plan_options_.input.delimiter = ';';
    }
    return input.source->Survey(shape_);
  }

  Status FindSchemas() {
    const std::string others = inputs_.size() > 1 ? " and the other files" : "";
    plan_options_.notice = [this, others](const std::string& text) {
      store_->context().Notice(inputs_[0].name + others + ": " + text);
    };
    ARROW_ASSIGN_OR_RAISE(plan_,
                          At(PlanColumns(shape_, stored_, plan_options_), inputs_[0].name, others));
    for (Input& input : inputs_) {
      ARROW_ASSIGN_OR_RAISE(input.schema, input.source->Schema(plan_));
    }
    return Status::OK();
  }

  Status CreateTable() {
    const Input& first = inputs_[0];
    arrow::FieldVector columns = first.schema->fields();
    std::erase_if(columns, [](const FieldPtr& field) {
      return absl::EqualsIgnoreCase(field->name(), kIsDeleted);
    });
    if (columns.empty())
      return Status::Invalid(first.name, " is empty, so it cannot give a new table its columns");
    ARROW_ASSIGN_OR_RAISE(
        const SchemaPtr schema,
        At(ToTableSchema(arrow::Schema(columns), /*all_nullable=*/true), first.name));
    Result<std::shared_ptr<Table>> table = Table::Create(path_, *schema, options_);
    created_ = table.ok();
    if (table.status().IsAlreadyExists()) table = Table::Open(path_, options_);
    return std::move(table).Value(&table_);
  }

  Result<CommitResult> Write() {
    bool is_retry = false;
    return Transaction::Run(*table_, [&](Transaction& transaction) {
      if (std::exchange(is_retry, true)) {
        ARROW_ASSIGN_OR_RAISE(const SchemaPtr schema, table_->ReadSchema());
        stored_ = schema->fields();
        ARROW_RETURN_NOT_OK(Survey());
      }
      return Stage(transaction);
    });
  }

  Status Stage(Transaction& transaction) {
    // Every file's columns are announced before the first row fixes the schema.
    for (const Input& input : inputs_) {
      ARROW_ASSIGN_OR_RAISE(const auto none, arrow::RecordBatchReader::Make({}, input.schema));
      ARROW_RETURN_NOT_OK(At(transaction.Write(operation_, *none), input.name));
    }
    for (Input& input : inputs_) {
      ARROW_ASSIGN_OR_RAISE(
          const auto rows,
          arrow::RecordBatchReader::MakeFromIterator(
              arrow::MakeFunctionIterator([&] { return input.source->Next(); }), input.schema));
      const Status status = transaction.Write(operation_, *rows);
      if (const auto row = RowOfError(status)) return At(status, input.source->Locate(*row));
      ARROW_RETURN_NOT_OK(status.IsTypeError() ? At(status, input.name) : status);
      input.source.reset();
    }
    engine_.reset();
    return Status::OK();
  }

  std::string path_;
  Operation operation_;
  TableOptions options_;
  InputOptions given_;
  PlanOptions plan_options_;

  std::shared_ptr<TableStore> store_;
  std::shared_ptr<Table> table_;
  bool created_ = false;
  arrow::FieldVector stored_;
  /// The key, ordering and partition columns.
  std::vector<std::string> required_;

  std::shared_ptr<Engine> engine_;
  std::optional<Reservation> json_buffers_;
  Shape shape_;
  ColumnPlan plan_;
  std::vector<Input> inputs_;
};

}  // namespace

Result<CommitResult> WriteFiles(const std::string& table_path,
                                const std::vector<std::string>& names, Operation operation,
                                const TableOptions& table_options,
                                const InputOptions& input_options) {
  TableOptions options = table_options;
  if (!options.runtime) {
    ARROW_ASSIGN_OR_RAISE(options.runtime, Runtime::Make());
  }
  return FileLoad(table_path, operation, std::move(options), input_options).Run(names);
}

Result<std::string> ReadUri(const std::string& uri, Runtime& runtime) {
  return ReadLocated(uri, runtime.context());
}

}  // namespace cowl
