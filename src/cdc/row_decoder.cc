#include "cdc/row_decoder.h"

#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <arrow/api.h>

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
  for (const FieldPtr& column : table.columns) {
    const std::string& key = self.metadata_.emplace_back(GetOr(table.metadata, column->name()));
    if (key.empty()) continue;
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
  if (sink_ != nullptr) ARROW_RETURN_NOT_OK(CheckKey(binding));
  bindings_[layout.get()] = std::move(binding);
  return Status::OK();
}

bool RowDecoder::ChangesKey(const RowChange& change) const {
  const RowBlock& block = *change.block;
  const Binding& binding = bindings_.at(block.layout.get());
  return std::ranges::any_of(sink_->key_sources, [&](int column) {
    const int place = binding.places[column];
    return place >= 0 && block.BytesAt(block.At(change.before, place)) !=
                             block.BytesAt(block.At(change.after, place));
  });
}

Status RowDecoder::AppendMetadata(const RowBlock& block, RowKind kind, int column,
                                  ValueColumn& out) const {
  static const TypePtr instant = arrow::timestamp(arrow::TimeUnit::MICRO, "UTC");
  const std::string& key = metadata_[column];
  if (key == "op_ts")
    return out.AppendText(
        *instant, absl::FormatTime("%Y-%m-%d %H:%M:%E3S", absl::FromUnixMillis(block.time_ms),
                                   absl::UTCTimeZone()));
  std::string_view text = block.layout->schema;
  if (key == "row_kind") text = ShortName(kind);
  if (key == "table_name") text = block.layout->table;
  if (key == "database_name" && !database_.empty()) text = database_;
  return out.AppendText(*arrow::utf8(), text);
}

Status RowDecoder::AppendRow(const RowBlock& block, int32_t row, RowKind kind,
                             std::vector<ValueColumn>& columns, Changes& out) {
  const Binding& binding = bindings_.at(block.layout.get());
  const bool is_old = IsRetraction(kind);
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
  out.kinds.push_back(kind);
  return Status::OK();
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
  return out;
}

int RowDecoder::FindDeclared(const std::string& name) const {
  const int column = FindField(schema_->fields(), name);
  return column >= 0 && metadata_[column].empty() ? column : -1;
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
