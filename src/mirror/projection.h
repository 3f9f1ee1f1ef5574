#pragma once

#include "cdc/row_decoder.h"
#include "mirror/config.h"

namespace cowl::mirror {

/// Which of a source's columns a rule reads. The others never leave the server in a snapshot.
class ColumnUse {
 public:
  static Result<ColumnUse> Of(const Rule& rule);

  bool Mentions(const std::string& name) const { return IsAmong(name, mentioned_); }
  bool Reads(const std::string& column) const { return takes_all_ || Mentions(column); }
  /// The projection has a `*`.
  bool takes_all() const { return takes_all_; }
  /// Whether the result has the column's values as they are.
  bool Copies(const std::string& column) const {
    return IsAmong(column, bare_) || (takes_all_ && !IsAmong(column, aliases_));
  }
  /// The projection, with `all` in place of its `*`.
  std::string Expand(const std::string& all) const;

 private:
  bool takes_all_ = false;
  std::vector<std::string> mentioned_;
  std::vector<std::string> items_;
  /// The items that are a column alone, and the names that the other items are given.
  std::vector<std::string> bare_;
  std::vector<std::string> aliases_;
};

/// How a table's rows are made of its sources'.
struct Projection {
  static Result<Projection> Make(const MirrorConfig& mirror, const Rule& rule,
                                 const TableCheckpoint& checkpoint);

  DeclaredTable input;
  std::unique_ptr<Transform> transform;
  /// The resulting columns, in the types that a table stores.
  SchemaPtr output;
  std::vector<std::string> key;
  std::vector<std::string> partition;
};

Result<TypePtr> TypeOf(const Column& column);

/// Avro's names are narrower than a database's, and Hudi's own must keep their meaning.
std::string StoredName(const Column& column);

}  // namespace cowl::mirror
