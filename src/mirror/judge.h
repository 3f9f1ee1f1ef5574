#pragma once

#include "mirror/shape.h"

namespace cowl::mirror {

/// One of the lake's tables, and its sources as they are now.
struct Exam {
  /// `sources` are of the last survey.
  static Result<Exam> Take(const Plan& plan, Upstream& upstream, const std::string& table,
                           const std::vector<SourceName>& sources);
  bool HasSameTables(const Exam& other) const;

  std::string table;
  const Rule* rule = nullptr;
  Descriptions sources;
  /// The log has been read past the end of any source that is gone.
  bool is_caught_up = false;
  /// All is to be read anew, whatever that loses.
  bool resyncs = false;
};

struct Verdict {
  /// It says what must be loaded.
  Record record;
  /// For people. Empty if nothing of note has changed.
  std::string news;
  /// The part of the news that says what has happened to the sources.
  std::string changes;
};

/// What a table is to become, by the plan's way with schema changes.
Result<Verdict> Judge(const Plan& plan, const Upstream& upstream, const Record& record,
                      const Exam& exam);

/// Those of a source's that are read.
std::vector<Column> ColumnsOf(const Plan& plan, const std::string& table, const ColumnUse& use,
                              const RowLayout& layout, const std::vector<std::string>& key);
/// Whether the record's columns hold all values of those.
bool HoldsAll(const Record& record, const std::vector<Column>& columns);

/// What a verdict's Record::signature would be.
std::string SignatureOf(const Plan& plan, const std::string& table, const Rule& rule);

}  // namespace cowl::mirror
