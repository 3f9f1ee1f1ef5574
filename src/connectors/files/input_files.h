#pragma once

#include "base/reservation.h"
#include "connectors/files/input_source.h"
#include "format/properties.h"

namespace cowl {

/// Files of any formats as rows, with the columns of their `column=value` folders.
class InputFiles {
 public:
  struct Options {
    /// Takes what a table's canonical options say of its columns.
    void FollowTable(const Properties& settings);

    PlanOptions plan;
    std::vector<std::string> key;
    /// The key, ordering and partition columns.
    std::vector<std::string> required;
    /// The rows only name what is to be deleted.
    bool deletes = false;
    /// As for a SQL table: a CSV file has a header only if that names all of the columns.
    bool header_is_optional = false;
  };

  InputFiles(std::shared_ptr<Runtime> runtime, Options options)
      : runtime_(std::move(runtime)), options_(std::move(options)) {}

  /// The arguments are OpenInputFile's.
  void Add(std::string path, std::string given, std::shared_ptr<Storage> remote);
  /// Removes the files.
  void Clear() { inputs_.clear(); }
  size_t size() const { return inputs_.size(); }

  /// Types the columns of all files, given a table's. The files are then read from their starts.
  Status Survey(const arrow::FieldVector& stored);

  const std::string& name(size_t file) const { return inputs_[file].name; }
  const SchemaPtr& schema(size_t file) const { return inputs_[file].schema; }
  /// These two are as in InputSource.
  Result<BatchPtr> Next(size_t file);
  std::string Locate(size_t file, int64_t row) const { return inputs_[file].source->Locate(row); }
  /// Frees what a file holds, and after the last of them, the readers' memory.
  void Close(size_t file);

 private:
  struct Input {
    std::string path;
    std::string given;
    /// Null on local disk.
    std::shared_ptr<Storage> remote;
    /// What came from a pipe or a server, and is not to be read again.
    std::optional<InputFile> piped;
    std::string name;
    std::vector<std::pair<std::string, std::string>> folder_columns;
    std::unique_ptr<InputSource> source;
    SchemaPtr schema;
  };

  Status Open(Input& input, const arrow::FieldVector& stored, PlanOptions& plan_options);

  const std::shared_ptr<Runtime> runtime_;
  const Options options_;
  std::shared_ptr<Engine> engine_;
  std::optional<Reservation> json_buffers_;
  Shape shape_;
  ColumnPlan plan_;
  std::vector<Input> inputs_;
};

}  // namespace cowl
