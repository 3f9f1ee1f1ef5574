#pragma once

#include <deque>
#include <ranges>

#include <absl/container/flat_hash_map.h>

#include "base/context.h"
#include "cdc/rows.h"
#include "cdc/value_column.h"
#include "format/properties.h"
#include "stream/changes.h"

namespace cowl {

/// A database's tables as a user has declared them.
struct DeclaredTable {
  arrow::FieldVector columns;
  /// The keys of the columns that hold metadata, by column.
  Properties metadata;
  std::vector<std::string> key;
};

/// Makes the declared columns of rows of any layout, matching them by name.
class RowDecoder {
 public:
  using Range = std::ranges::subrange<std::deque<RowChange>::const_iterator>;

  /// Checks the metadata's keys. `database` is empty if the tables' schemas are databases.
  static Result<RowDecoder> Make(const DeclaredTable& table, std::string database);

  const SchemaPtr& schema() const { return schema_; }
  /// The declared key, and the metadata that tells shards apart.
  const std::vector<std::string>& key() const { return key_; }
  /// The names of the declared columns that are not metadata.
  std::vector<std::string> StoredColumns() const;

  /// With no sink, old images are decoded whole.
  void Start(const SinkFacts* sink, ValueRules rules, Context& context);

  /// Refuses a layout that lacks a column or cannot be held, and says what may not fit.
  Status Bind(const LayoutPtr& layout);
  /// Whether a sink needs an update's old image. Its layout must have been bound.
  bool ChangesKey(const RowChange& change) const;

  Result<Changes> Decode(Range changes);
  /// For the reject output: the cells that the sink would have had, as text and in Base64.
  Json Describe(const RowChange& change) const;
  /// Whether the sink has the layout's key as it is. If not, a key must not go into a position.
  bool ShowsKey(const RowLayout& layout) const;

  /// The declared columns that older rows may lack, and are then null in.
  std::set<std::string> new_columns;

 private:
  struct Binding {
    LayoutPtr layout;
    /// For each declared column, its place in the layout, or -1.
    std::vector<int> places;
  };

  Status CheckColumn(const RowLayout& layout, const SourceColumn& source, int column) const;
  bool MayShow(int column) const { return sink_ == nullptr || sink_->MayShow(column); }
  /// The declared column that holds a source's, or -1.
  int FindDeclared(const std::string& name) const;
  Status CheckKey(const Binding& binding) const;
  Status AppendMetadata(const RowBlock& block, RowKind kind, int column, ValueColumn& out) const;
  Status AppendRow(const RowBlock& block, int32_t row, RowKind kind,
                   std::vector<ValueColumn>& columns, Changes& out);

  SchemaPtr schema_;
  /// For each column, its metadata key, or empty if it is the source's own.
  std::vector<std::string> metadata_;
  std::vector<std::string> key_;
  std::string database_;

  const SinkFacts* sink_ = nullptr;
  ValueRules rules_;
  Context* context_ = nullptr;
  absl::flat_hash_map<const RowLayout*, Binding> bindings_;
};

}  // namespace cowl
