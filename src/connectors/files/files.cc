#include "cowl/files.h"

#include <filesystem>

#include <absl/strings/match.h>
#include <arrow/api.h>

#include "connectors/files/input_files.h"
#include "format/avro_schema.h"
#include "format/meta_columns.h"
#include "table/snapshot.h"
#include "table/table_store.h"
#include "write/table_types.h"
#include "write/writability.h"

namespace cowl {
namespace {

class FileLoad {
 public:
  FileLoad(std::string path, Operation operation, TableOptions options, InputOptions input)
      : path_(std::move(path)),
        operation_(operation),
        options_(std::move(options)),
        reading_{.plan = {std::move(input)}, .deletes = operation == Operation::kDelete} {}

  Result<CommitResult> Run(const std::vector<std::string>& names) {
    ARROW_RETURN_NOT_OK(OpenTable());
    files_.emplace(options_.runtime, reading_);
    for (const std::string& name : names) {
      Location place{nullptr, name};
      if (IsRemoteUri(name)) {
        ARROW_ASSIGN_OR_RAISE(place,
                              Locate(name, store_->context(), RemoteOptionsOf(store_->options())));
      }
      ARROW_ASSIGN_OR_RAISE(const auto paths, place.storage
                                                  ? ExpandRemoteName(*place.storage, place.path)
                                                  : ExpandInputName(name));
      for (const std::string& path : paths) files_->Add(path, place.path, place.storage);
    }
    if (files_->size() == 0) return Status::Invalid("no input file was given");
    ARROW_RETURN_NOT_OK(files_->Survey(stored_));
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
    reading_.FollowTable(settings);
    if (GetOr(settings, option::kKey).empty() && operation_ == Operation::kUpsert) {
      store_->context().Notice("the table has no key, so every row is added as new");
    }
    return Status::OK();
  }

  Status CreateTable() {
    arrow::FieldVector columns = files_->schema(0)->fields();
    std::erase_if(columns, [](const FieldPtr& field) {
      return absl::EqualsIgnoreCase(field->name(), kIsDeleted);
    });
    if (columns.empty())
      return Status::Invalid(files_->name(0),
                             " is empty, so it cannot give a new table its columns");
    ARROW_ASSIGN_OR_RAISE(
        const SchemaPtr schema,
        At(ToTableSchema(arrow::Schema(columns), /*all_nullable=*/true), files_->name(0)));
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
        ARROW_RETURN_NOT_OK(files_->Survey(schema->fields()));
      }
      return Stage(transaction);
    });
  }

  Status Stage(Transaction& transaction) {
    // Every file's columns are announced before the first row fixes the schema.
    for (size_t file = 0; file < files_->size(); ++file) {
      ARROW_ASSIGN_OR_RAISE(const auto none,
                            arrow::RecordBatchReader::Make({}, files_->schema(file)));
      ARROW_RETURN_NOT_OK(At(transaction.Write(operation_, *none), files_->name(file)));
    }
    for (size_t file = 0; file < files_->size(); ++file) {
      ARROW_ASSIGN_OR_RAISE(const auto rows,
                            arrow::RecordBatchReader::MakeFromIterator(
                                arrow::MakeFunctionIterator([&] { return files_->Next(file); }),
                                files_->schema(file)));
      const Status status = transaction.Write(operation_, *rows);
      if (const auto row = RowOfError(status)) return At(status, files_->Locate(file, *row));
      ARROW_RETURN_NOT_OK(status.IsTypeError() ? At(status, files_->name(file)) : status);
      files_->Close(file);
    }
    return Status::OK();
  }

  std::string path_;
  Operation operation_;
  TableOptions options_;
  InputFiles::Options reading_;

  std::shared_ptr<TableStore> store_;
  std::shared_ptr<Table> table_;
  bool created_ = false;
  arrow::FieldVector stored_;
  std::optional<InputFiles> files_;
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
  // The user names a column as the file does. A dot or a colon has a meaning of its own there.
  InputOptions input = input_options;
  for (auto* names : {&options.key, &options.ordering, &options.partition, &input.text_columns}) {
    for (std::string& name : *names) {
      if (!name.empty() && name.find_first_of(".:,") == std::string::npos) name = ToAvroName(name);
    }
  }
  return FileLoad(table_path, operation, std::move(options), std::move(input)).Run(names);
}

Result<std::string> ReadUri(const std::string& uri, Runtime& runtime) {
  return ReadLocated(uri, runtime.context());
}

}  // namespace cowl
