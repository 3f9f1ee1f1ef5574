#include "cdc/row_decoder.h"

#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <arrow/api.h>

#include <absl/strings/str_format.h>
#include "base/columns.h"
#include "cdc/database_config.h"
#include "table/options.h"
#include "write/conversion.h"

namespace cowl {
namespace {

int FindColumn(const RowLayout& layout, const std::string& name) {
  auto found = std::ranges::find(layout.columns, name, &SourceColumn::name);
  if (found == layout.columns.end())
    found = std::ranges::find_if(layout.columns, [&](const SourceColumn& column) {
      return absl::EqualsIgnoreCase(column.name, name);
    });
  return found == layout.columns.end() ? -1 : static_cast<int>(found - layout.columns.begin());
}

Status AppendCell(const SourceColumn& source, std::string_view cell, ValueColumn& out) {
  return source.read ? source.read(source, cell, out) : out.AppendText(*source.type, cell);
}

// For a message.
std::string Shown(const SourceColumn& source, std::string_view cell) {
  arrow::StringBuilder text;
  ValueRules rules;
  ValueColumn column(text, rules);
  if (!AppendCell(source, cell, column).ok()) return "that it is given";
  return absl::Utf8SafeCEscape(text.GetView(0).substr(0, 80));
}

}  // namespace

Result<RowDecoder> RowDecoder::Make(const DeclaredTable& table, std::string database) {
  constexpr std::array kKeys = {"database_name", "schema_name", "table_name", "op_ts", "row_kind"};
  RowDecoder self;
  self.schema_ = arrow::schema(table.columns);
  self.key_ = table.key;
  self.database_ = std::move(database);
  self.is_history_ = table.is_history;
  for (const FieldPtr& column : table.columns) {
    const std::string& key = self.metadata_.emplace_back(GetOr(table.metadata, column->name()));
    self.is_keyless_ |= key == kRowIdMetadata;
    if (key.empty() || key == kRowIdMetadata || key == kSourceMetadata) continue;
    if (std::ranges::count(kKeys, key) == 0)
      return Status::NotImplemented("the metadata ", key, " is not supported; a database has ",
                                    absl::StrJoin(kKeys, ", "));
    if (column->type()->id() != (key == "op_ts" ? arrow::Type::TIMESTAMP : arrow::Type::STRING))
      return Status::Invalid("the metadata ", key, " must be declared ",
                             key == "op_ts" ? "TIMESTAMP_LTZ" : "STRING");
    if (key.ends_with("_name") && !table.key.empty()) self.key_.push_back(column->name());
  }
  if (self.StoredColumns().empty()) return Status::Invalid("the table needs a list of columns");
  return self;
}

std::vector<std::string> RowDecoder::StoredColumns() const {
  std::vector<std::string> names;
  for (int i = 0; i < schema_->num_fields(); ++i) {
    if (metadata_[i].empty()) names.push_back(schema_->field(i)->name());
  }
  return names;
}

void RowDecoder::Start(const SinkFacts* sink, ValueRules rules, Context& context) {
  sink_ = sink;
  rules_ = rules;
  context_ = &context;
  RenewRowIds();
  bindings_.clear();
}

Status RowDecoder::CheckColumn(const RowLayout& layout, const SourceColumn& source,
                               int column) const {
  const arrow::DataType& declared = *schema_->field(column)->type();
  const FieldPtr copy = sink_ != nullptr ? sink_->copies[column] : nullptr;
  const std::string what =
      absl::StrCat("`", source.name, "` of ", layout.Name(), " is ", source.type_name);
  const std::string remedy = "; declare it " + SuggestType(*source.type);
  const auto fit_of = [&](const arrow::DataType& type) {
    return std::max(FitOf(*source.type, type),
                    source.other_type ? FitOf(*source.other_type, type) : Fit::kNone);
  };
  const Fit fit = fit_of(declared);
  if (fit == Fit::kNone)
    return Status::TypeError(what, ", which ", SuggestType(declared), " cannot hold", remedy);
  if (fit == Fit::kSome && growth.widens) return Status::OK();
  if (fit == Fit::kSome) {
    context_->Notice(absl::StrCat(what, ", and ", SuggestType(declared),
                                  " cannot hold all its values", remedy, " to be sure"));
  } else if (copy && !copy->type()->Equals(declared) && fit_of(*copy->type()) != Fit::kAll) {
    context_->Notice(absl::StrCat(what, ", and `", copy->name(), "` of ", sink_->path,
                                  " cannot hold all its values", remedy, " there too"));
  }
  if (source.may_be_omitted && (!copy || !sink_->has_every_row)) {
    context_->Notice(absl::StrCat(
        "an update of ", layout.Name(), " that leaves a large `", source.name,
        "` as it was can stop the job, since not every row's is stored as it is; ALTER TABLE ",
        layout.Name(), " REPLICA IDENTITY FULL"));
  }
  return Status::OK();
}

Status RowDecoder::CheckKey(const Binding& binding) const {
  const RowLayout& layout = *binding.layout;
  std::set<std::string> unused(layout.key.begin(), layout.key.end());
  for (const int column : sink_->key_sources) {
    if (metadata_[column] == "op_ts" || metadata_[column] == "row_kind")
      return Status::TypeError("a key cannot be made of ", metadata_[column]);
    if (binding.places[column] < 0) continue;
    const std::string& name = layout.columns[binding.places[column]].name;
    unused.erase(name);
    if (!layout.has_bare_old_rows || std::ranges::count(layout.key, name) > 0) continue;
    return Status::TypeError("the key of ", sink_->path, " is made of `", name,
                             "`, which the deletes of ", layout.Name(),
                             " do not have; use its own key (", absl::StrJoin(layout.key, ", "),
                             "), or ALTER TABLE ", layout.Name(), " REPLICA IDENTITY FULL");
  }
  if (!unused.empty()) {
    context_->Notice(absl::StrCat("the key of ", sink_->path, " is not made of `", *unused.begin(),
                                  "`, which that of ", layout.Name(),
                                  " has; rows that differ only there would become one"));
  }
  return Status::OK();
}

Status RowDecoder::Bind(const LayoutPtr& layout) {
  if (bindings_.contains(layout.get())) return Status::OK();
  absl::erase_if(bindings_, [](const auto& old) { return old.second.layout.use_count() == 1; });
  Binding binding{layout};
  for (int i = 0; i < schema_->num_fields(); ++i) {
    const std::string& name = schema_->field(i)->name();
    const int place =
        binding.places.emplace_back(metadata_[i].empty() ? FindColumn(*layout, name) : -1);
    if (place >= 0) ARROW_RETURN_NOT_OK(CheckColumn(*layout, layout->columns[place], i));
    if (place >= 0 || !metadata_[i].empty() || new_columns.contains(name)) continue;
    return Status::TypeError(
        layout->Name(), " has no column `", name, "`, only ",
        absl::StrJoin(layout->columns, ", ",
                      [](std::string* out, const SourceColumn& column) { *out += column.name; }),
        "; take it out of the source's declaration");
  }
  if (sink_ != nullptr && !is_keyless_ && !is_history_) ARROW_RETURN_NOT_OK(CheckKey(binding));
  bindings_[layout.get()] = std::move(binding);
  return Status::OK();
}

bool RowDecoder::NeedsOldImage(const RowChange& change) const {
  if (is_keyless_ || is_history_) return true;
  const Binding& binding = bindings_.at(change.block->layout.get());
  return std::ranges::any_of(sink_->key_sources, [&](int column) {
    const int place = binding.places[column];
    return place >= 0 && change.Changes(place);
  });
}

Status RowDecoder::AppendMetadata(const RowBlock& block, RowKind kind, int column,
                                  ValueColumn& out) {
  static const TypePtr instant = arrow::timestamp(arrow::TimeUnit::MICRO, "UTC");
  const std::string& key = metadata_[column];
  if (key == "op_ts")
    return out.AppendText(
        *instant, absl::FormatTime("%Y-%m-%d %H:%M:%E3S", absl::FromUnixMillis(block.time_ms),
                                   absl::UTCTimeZone()));
  if (key == kSourceMetadata) return out.AppendText(*arrow::utf8(), block.layout->Name());
  if (key == kRowIdMetadata && IsRetraction(kind))
    return out.AppendText(*arrow::utf8(), kRetractedRowId);
  if (key == kRowIdMetadata)
    return out.AppendText(*arrow::utf8(), absl::StrFormat("%s%010x", row_id_prefix_, ++row_ids_));
  std::string_view text = block.layout->schema;
  if (key == "row_kind") text = ShortName(kind);
  if (key == "table_name") text = block.layout->table;
  if (key == "database_name" && !database_.empty()) text = database_;
  return out.AppendText(*arrow::utf8(), text);
}

Status RowDecoder::AppendRow(const RowBlock& block, int32_t row, RowKind kind,
                             std::vector<ValueColumn>& columns, Changes& out) {
  const Binding& binding = bindings_.at(block.layout.get());
  const bool is_added = is_keyless_ || is_history_;
  const bool is_old = IsRetraction(kind) && !is_added;
  for (int i = 0; i < columns.size(); ++i) {
    ValueColumn& column = columns[i];
    const bool is_needed = !is_old || (sink_ != nullptr && sink_->key_sources.contains(i));
    if (!metadata_[i].empty()) {
      ARROW_RETURN_NOT_OK(AppendMetadata(block, kind, i, column));
      continue;
    }
    if (binding.places[i] < 0 || (!is_needed && sink_ != nullptr)) {
      ARROW_RETURN_NOT_OK(column.AppendNull());
      continue;
    }
    const arrow::Field& field = *schema_->fields()[i];
    const SourceColumn& source = block.layout->columns[binding.places[i]];
    const RowBlock::Place place = block.At(row, binding.places[i]);
    const int64_t nulled = rules_.nulled;
    const Status status =
        place.size < 0 ? column.AppendNull() : AppendCell(source, block.BytesAt(place), column);
    const bool is_null = place.size == RowBlock::kNull ||
                         (rules_.nulled > nulled && column.type() != arrow::Type::LIST);
    const auto shown = [&] {
      return MayShow(i) ? Shown(source, block.BytesAt(place)) : "(hidden)";
    };
    if (status.IsInvalid() && growth.widens &&
        growth.widens(source, Shown(source, block.BytesAt(place))))
      return SourceChanged();
    if (status.IsInvalid()) {
      // The cause may quote the value too.
      return WithRemedy(Status::Invalid("column `", field.name(), "` (", SuggestType(*field.type()),
                                        ") cannot take the value ", shown(),
                                        MayShow(i) ? ": " + status.message() : ""),
                        Remedy::kWiderType);
    }
    ARROW_RETURN_NOT_OK(status);
    if (!is_needed) continue;
    if (is_null && !field.nullable()) {
      return Status::Invalid("column `", field.name(), "` is declared NOT NULL, and is given ",
                             place.size < 0 ? "null" : shown(),
                             place.size >= 0 && arrow::is_temporal(column.type())
                                 ? absl::StrCat("; give ", option::kZeroDate, " for zero dates")
                                 : "");
    }
    if (place.size == RowBlock::kAbsent || (place.size == RowBlock::kOmitted && is_old)) {
      return AsLostPosition(Status::TypeError(
          block.origin, ": a row of ", block.layout->Name(), " was logged without `", source.name,
          "`, as with a minimal row image; keep binlog_row_image=FULL in every session"));
    }
    if (place.size == RowBlock::kOmitted)
      out.omitted[i].push_back(static_cast<int32_t>(out.kinds.size()));
  }
  out.kinds.push_back(is_added ? RowKind::kInsert : kind);
  return Status::OK();
}

// Hudi's keys cannot be null or empty, and escape neither their marks nor their separators.
bool RowDecoder::HasUnfitKey(const arrow::RecordBatch& rows) const {
  const bool is_composite = sink_->key_sources.size() > 1;
  std::vector<bool> has_value(rows.num_rows());
  for (const int column : sink_->key_sources) {
    const ArrayPtr values = rows.column(column);
    const bool is_text = arrow::is_binary_like(values->type_id());
    if (!is_text && !is_composite) return values->null_count() > 0;
    for (int64_t row = 0; row < rows.num_rows(); ++row) {
      if (values->IsNull(row)) continue;
      const std::string_view text =
          is_text ? static_cast<const arrow::BinaryArray&>(*values).GetView(row) : "0";
      if (!text.empty()) has_value[row] = true;
      if (!is_composite || values->type_id() != arrow::Type::STRING) continue;
      if (text == "__empty__" || text == "__null__") return true;
      const auto spells_column = [&](int other) {
        return absl::StrContains(text, absl::StrCat(",", schema_->field(other)->name(), ":"));
      };
      if (absl::StrContains(text, ',') && std::ranges::any_of(sink_->key_sources, spells_column))
        return true;
    }
  }
  return std::ranges::count(has_value, false) > 0;
}

void RowDecoder::RenewRowIds() {
  if (!is_keyless_) return;
  row_id_prefix_ =
      absl::StrFormat("%011x%08x", absl::ToUnixMillis(context_->Now()), (*context_->random)());
}

Result<Changes> RowDecoder::Decode(Range changes) {
  Changes out;
  for (auto at = changes.end(); at != changes.begin() && !out.truncates; --at) {
    out.truncates = std::prev(at)->kind == RowChange::kTruncate;
    if (out.truncates) changes = {at, changes.end()};
  }
  std::vector<std::unique_ptr<arrow::ArrayBuilder>> builders;
  std::vector<ValueColumn> columns;
  for (const FieldPtr& field : schema_->fields()) {
    ARROW_ASSIGN_OR_RAISE(builders.emplace_back(), arrow::MakeBuilder(field->type()));
    ARROW_RETURN_NOT_OK(builders.back()->Reserve(std::ssize(changes)));
    columns.emplace_back(*builders.back(), rules_);
  }
  rules_.nulled = 0;
  for (const RowChange& change : changes) {
    using enum RowKind;
    if (change.before >= 0)
      ARROW_RETURN_NOT_OK(AppendRow(*change.block, change.before,
                                    change.is_update ? kBefore : kDelete, columns, out));
    if (change.after >= 0)
      ARROW_RETURN_NOT_OK(AppendRow(*change.block, change.after,
                                    change.is_update ? kAfter : kInsert, columns, out));
  }
  out.nulled_values = rules_.nulled;
  if (out.nulled_values > 0)
    context_->Notice(
        "zero dates, or other values that their types cannot hold, are stored as null and counted");
  arrow::ArrayVector arrays;
  for (size_t i = 0; i < builders.size(); ++i) {
    ARROW_ASSIGN_OR_RAISE(arrays.emplace_back(), builders[i]->Finish());
    // A table checks its own text, but a query may come first.
    if (arrays[i]->type_id() == arrow::Type::STRING &&
        !Convert(arrays[i], *schema_->field(i)->WithNullable(true)).ok())
      return Status::Invalid("column `", schema_->field(i)->name(),
                             "` is given bytes that are not UTF-8 text; declare it BYTES");
  }
  out.rows = arrow::RecordBatch::Make(schema_, std::ssize(out.kinds), std::move(arrays));
  if (growth.spells_key && sink_->has_every_row && HasUnfitKey(*out.rows) && growth.spells_key())
    return SourceChanged();
  return out;
}

int RowDecoder::FindDeclared(const std::string& name) const {
  const int column = FindField(schema_->fields(), name);
  return column >= 0 && metadata_[column].empty() ? column : -1;
}

FieldPtr RowDecoder::CopyOf(const std::string& column) const {
  const int declared = FindDeclared(column);
  return declared < 0 ? nullptr : sink_->copies[declared];
}

bool RowDecoder::Uses(const std::string& column) const {
  const int declared = FindDeclared(column);
  const auto has_it = [&](const auto& one) { return one.second.contains(declared); };
  return declared >= 0 && (!sink_->has_every_row || sink_->has_opaque_columns ||
                           std::ranges::any_of(sink_->inputs, has_it));
}

bool RowDecoder::OnlyCopies(const std::string& column) const {
  const int declared = FindDeclared(column);
  const auto has_it = [&](const auto& one) { return one.second.contains(declared); };
  return CopyOf(column) && sink_->has_every_row && !sink_->has_opaque_columns &&
         std::ranges::count_if(sink_->inputs, has_it) == 1;
}

Result<ArrayPtr> RowDecoder::DecodeAs(const std::string& column, const RowBlock& block, int32_t row,
                                      const std::string& block_column) const {
  const int place = FindColumn(*block.layout, block_column);
  if (place < 0 || block.At(row, place).size < RowBlock::kNull)
    return Status::Invalid("the row was logged without `", block_column, "`");
  ARROW_ASSIGN_OR_RAISE(const auto builder,
                        arrow::MakeBuilder(schema_->field(FindDeclared(column))->type()));
  ValueRules rules = rules_;
  rules.nulled = 0;
  ValueColumn values(*builder, rules);
  const RowBlock::Place cell = block.At(row, place);
  ARROW_RETURN_NOT_OK(cell.size < 0
                          ? values.AppendNull()
                          : AppendCell(block.layout->columns[place], block.BytesAt(cell), values));
  if (rules.nulled > 0) return Status::Invalid("the value is stored as null");
  ARROW_ASSIGN_OR_RAISE(const ArrayPtr value, builder->Finish());
  return Convert(value, *CopyOf(column)->WithNullable(true));
}

bool RowDecoder::KeyCovers(const std::vector<std::string>& columns, bool and_source) const {
  const auto is_in_key = [this](const std::string& name) {
    return sink_->key_sources.contains(FindDeclared(name));
  };
  const auto is_metadata = [this](int column) { return !metadata_[column].empty(); };
  return !columns.empty() && std::ranges::all_of(columns, is_in_key) &&
         (!and_source || std::ranges::any_of(sink_->key_sources, is_metadata));
}

bool RowDecoder::KeyIs(const std::vector<std::string>& columns) const {
  return KeyCovers(columns, /*and_source=*/false) && sink_->key_sources.size() == columns.size();
}

std::vector<std::string> RowDecoder::RepeatableColumns() const {
  const auto varies = [this](int column) {
    const std::string& key = metadata_[column];
    return key == "op_ts" || key == "row_kind" || key == kRowIdMetadata ||
           dropped_columns.contains(schema_->field(column)->name());
  };
  std::vector<std::string> names;
  for (const auto& [name, inputs] : sink_->inputs) {
    if (std::ranges::none_of(inputs, varies)) names.push_back(name);
  }
  return names;
}

bool RowDecoder::ShowsKey(const RowLayout& layout) const {
  return sink_ == nullptr || std::ranges::all_of(layout.key, [this](const std::string& name) {
           const int column = FindDeclared(name);
           return column >= 0 && sink_->copies[column] != nullptr;
         });
}

Json RowDecoder::Describe(const RowChange& change) const {
  const RowBlock& block = *change.block;
  Json facts = {{"place", absl::StrCat(block.layout->Name(), ", ", block.origin)},
                {"table", block.layout->Name()},
                {"position", block.origin}};
  for (const auto& [name, row] :
       {std::pair(std::string("before"), change.before), {"after", change.after}}) {
    for (int i = 0; row >= 0 && i < block.layout->columns.size(); ++i) {
      const SourceColumn& source = block.layout->columns[i];
      const RowBlock::Place place = block.At(row, i);
      const int declared = FindDeclared(source.name);
      if (place.size < RowBlock::kNull || declared < 0 || !MayShow(declared) ||
          FindColumn(*block.layout, schema_->field(declared)->name()) != i)
        continue;
      facts[name][source.name] =
          place.size < 0 ? Json() : Json(Shown(source, block.BytesAt(place)));
      facts[name + "_base64"][source.name] =
          place.size < 0 ? Json() : Json(absl::Base64Escape(block.BytesAt(place)));
    }
  }
  return facts;
}

}  // namespace cowl
