#pragma once

#include "table/snapshot.h"

namespace cowl {

/// What a table of version 8 or later says of its indexes, beside their names.
class IndexDefinitions {
 public:
  static Result<IndexDefinitions> Read(const Snapshot& snapshot);

  /// Why Cowl cannot keep an index current, or empty.
  std::string Obstacle(const std::string& index) const;
  /// 1 or 2; see format/column_range.h.
  int StatsVersion() const;
  /// The columns that a Java reader may expect each file to have statistics of. It skips a file
  /// that has those of only some.
  arrow::FieldVector StatsColumns(const TableSchema& schema) const;

  /// For indexes that are about to be built.
  void Define(const IndexNames& indexes, const TableSchema& schema);
  void Remove(const std::string& index) { definitions_.erase(index); }
  /// Also names its file in `properties`.
  Status Write(const TableStore& store, Properties& properties) const;

 private:
  std::string file_;
  int table_version_ = 0;
  std::set<std::string> former_names_;
  Json definitions_ = Json::object();
};

}  // namespace cowl
