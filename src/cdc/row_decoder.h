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

/// The metadata that a mirror gives its tables' keys: a row's source, and a keyless row's own id.
constexpr const char* kSourceMetadata = "cowl.source";
constexpr const char* kRowIdMetadata = "cowl.row_id";
/// The id under which a keyless row's old image is written, for RowReplay to find the row by.
constexpr std::string_view kRetractedRowId = "retracted";

/// A database's tables as a user has declared them.
struct DeclaredTable {
  arrow::FieldVector columns;
  /// The keys of the columns that hold metadata, by column.
  Properties metadata;
  std::vector<std::string> key;
  /// Every change is given as a new row.
  bool is_history = false;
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
  /// Makes the ids that it gives keyless rows differ from those of the decoder that it is a copy
  /// of.
  void RenewRowIds();

  bool is_keyless() const { return is_keyless_; }
  bool is_history() const { return is_history_; }

  /// Whether a sink needs an update's old image. Its layout must have been bound.
  bool NeedsOldImage(const RowChange& change) const;

  Result<Changes> Decode(Range changes);
  /// For the reject output: the cells that the sink would have had, as text and in Base64.
  Json Describe(const RowChange& change) const;
  /// Whether the sink has the layout's key as it is. If not, a key must not go into a position.
  bool ShowsKey(const RowLayout& layout) const;

  /// These six are for a decoder that has a sink, and take the names of a source's columns. This
  /// gives the sink's column that holds one as it is, or null.
  FieldPtr CopyOf(const std::string& column) const;
  /// Whether the column may have any effect on the sink.
  bool Uses(const std::string& column) const;
  /// Whether its copy is all the effect that it has.
  bool OnlyCopies(const std::string& column) const;
  /// A cell of any table, as the column's copy would hold it.
  Result<ArrayPtr> DecodeAs(const std::string& column, const RowBlock& block, int32_t row,
                            const std::string& block_column) const;
  /// Whether the sink's key is made of all those columns and, with `and_source`, the source's name.
  bool KeyCovers(const std::vector<std::string>& columns, bool and_source) const;
  /// Whether the sink's key is made of those columns and no other.
  bool KeyIs(const std::vector<std::string>& columns) const;

  /// The sink's columns whose values a source's row alone decides, at any time.
  std::vector<std::string> RepeatableColumns() const;

  /// What a policy does about a value that its column, or the key, cannot hold. It returns whether
  /// a new plan will make room, and the error then IsSourceChanged.
  struct Growth {
    std::function<bool(const SourceColumn& column, std::string_view value)> widens;
    std::function<bool()> spells_key;
  };
  Growth growth;

  /// The declared columns that no source has any more.
  std::set<std::string> dropped_columns;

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
  Status AppendMetadata(const RowBlock& block, RowKind kind, int column, ValueColumn& out);
  bool HasUnfitKey(const arrow::RecordBatch& rows) const;
  Status AppendRow(const RowBlock& block, int32_t row, RowKind kind,
                   std::vector<ValueColumn>& columns, Changes& out);

  SchemaPtr schema_;
  /// For each column, its metadata key, or empty if it is the source's own.
  std::vector<std::string> metadata_;
  std::vector<std::string> key_;
  std::string database_;
  bool is_history_ = false;
  bool is_keyless_ = false;
  /// A row's id is the prefix, which no other decoder has, and then a count.
  std::string row_id_prefix_;
  int64_t row_ids_ = 0;

  const SinkFacts* sink_ = nullptr;
  ValueRules rules_;
  Context* context_ = nullptr;
  absl::flat_hash_map<const RowLayout*, Binding> bindings_;
};

}  // namespace cowl
