#include "cdc/postgres/generated_columns.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

namespace cowl::postgres {
namespace {

enum AttributePart { kAttributeName, kExpression, kTypeOid, kTypeModifier, kCollation };

constexpr const char* kAttributes = R"(
SELECT attname, CASE WHEN attgenerated <> '' THEN pg_get_expr(adbin, adrelid) END, atttypid,
  atttypmod, nullif(attcollation, 0)::regcollation
FROM pg_attribute LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum
WHERE attnum > 0 AND NOT attisdropped AND attrelid = )";

int PlaceOfColumn(const RowLayout& layout, const std::string& name) {
  const auto found = std::ranges::find(layout.columns, name, &SourceColumn::name);
  return found == layout.columns.end() ? -1 : static_cast<int>(found - layout.columns.begin());
}

}  // namespace

Result<std::unique_ptr<GeneratedColumns>> GeneratedColumns::Make(
    Connection& connection, Catalog& catalog, const CatalogTable& table, Oid relation,
    const RowLayout& logged, const std::vector<std::string>& wanted) {
  const auto is_logged = [&](const std::string& name) { return PlaceOfColumn(logged, name) >= 0; };
  if (std::ranges::all_of(wanted, is_logged)) return nullptr;
  ARROW_ASSIGN_OR_RAISE(auto attributes, connection.Query(absl::StrCat(kAttributes, relation)));
  if (attributes.empty())
    ARROW_RETURN_NOT_OK(connection.Query(absl::StrCat(kAttributes, table.oid)).Value(&attributes));
  auto self = std::make_unique<GeneratedColumns>();
  RowLayout layout = logged;
  std::vector<ColumnType> types;
  for (const auto& attribute : attributes) {
    ARROW_ASSIGN_OR_RAISE(types.emplace_back(), catalog.TypeOf(NumberIn(attribute[kTypeOid]),
                                                               NumberIn(attribute[kTypeModifier])));
    const std::string& name = attribute[kAttributeName];
    if (attribute[kExpression].empty() || is_logged(name) || !IsAmong(name, wanted)) continue;
    layout.columns.push_back(ColumnOf(name, types.back()));
    const std::string value = absl::StrCat("(", attribute[kExpression], ")::", types.back().name);
    absl::StrAppend(&self->list_, ", num_nulls(", value, "), ", value);
  }
  if (self->list_.empty()) return nullptr;
  for (size_t i = 0; i < attributes.size(); ++i) {
    const std::string& name = attributes[i][kAttributeName];
    const std::string& collation = attributes[i][kCollation];
    const bool is_read =
        absl::StrContains(self->list_, name) || absl::StrContains(self->list_, QuoteName(name));
    if (is_read && is_logged(name))
      self->inputs_.push_back(
          {PlaceOfColumn(logged, name),
           absl::StrCat("::", types[i].name, collation.empty() ? "" : " COLLATE ", collation)});
  }
  self->table_rows_ = table.OwnRows();
  self->layout_ = std::make_shared<const RowLayout>(std::move(layout));
  return self;
}

// A value that an update leaves out is taken from the row as it is now. If it has changed since,
// a later change has it.
std::string GeneratedColumns::ValuesOf(const RowBlock& block, int32_t row, size_t number) const {
  const RowLayout& layout = *block.layout;
  const auto literal = [&](int place) {
    const RowBlock::Place cell = block.At(row, place);
    return cell.size < 0 ? "NULL" : QuoteText(block.BytesAt(cell));
  };
  std::string values = absl::StrCat("(", number);
  for (const auto& [place, cast] : inputs_) {
    if (block.At(row, place).size != RowBlock::kOmitted) {
      absl::StrAppend(&values, ", ", literal(place), cast);
      continue;
    }
    absl::StrAppend(&values, ", (SELECT ", QuoteName(layout.columns[place].name), " FROM ",
                    table_rows_, " WHERE true");
    for (const std::string& name : layout.key)
      absl::StrAppend(&values, " AND ", QuoteName(name), " = ",
                      literal(PlaceOfColumn(layout, name)));
    absl::StrAppend(&values, " LIMIT 1)", cast);
  }
  return values + ")";
}

Result<bool> GeneratedColumns::Fill(Connection& connection,
                                    std::span<RowChange* const> changes) const {
  const auto is_whole = [this](const RowChange& change, int32_t row) {
    return row == change.after || !layout_->has_bare_old_rows;
  };
  std::vector<std::string> rows;
  for (const RowChange* change : changes) {
    for (int32_t row = 0; change->kind == RowChange::kRow && row < change->block->rows(); ++row) {
      if (is_whole(*change, row)) rows.push_back(ValuesOf(*change->block, row, rows.size()));
    }
  }
  std::string names = "\"cowl number\"";
  for (const Input& input : inputs_)
    absl::StrAppend(&names, ", ", QuoteName(layout_->columns[input.place].name));
  const Result<Connection::Rows> values =
      rows.empty() ? Connection::Rows()
                   : connection.Query(absl::StrCat("SELECT \"cowl number\"", list_,
                                                   " FROM (VALUES ", absl::StrJoin(rows, ", "),
                                                   ") logged (", names, ") ORDER BY 1"));
  if (IsUnavailable(values.status()) || values.status().IsCancelled()) return values.status();
  size_t next = 0;
  for (RowChange* change : changes) {
    const RowBlock& logged = *change->block;
    const size_t width = logged.layout->columns.size();
    auto block =
        std::make_shared<RowBlock>(RowBlock{layout_, logged.origin, logged.time_ms, logged.bytes});
    for (int32_t row = 0; change->kind == RowChange::kRow && row < logged.rows(); ++row) {
      std::ranges::copy(std::span(logged.places).subspan(row * width, width),
                        std::back_inserter(block->places));
      const auto* found = values.ok() && is_whole(*change, row) ? &values->at(next++) : nullptr;
      for (size_t i = 0; width + i < layout_->columns.size(); ++i) {
        const bool is_null = found == nullptr || found->at(1 + 2 * i) != "0";
        is_null ? block->AddMissing(RowBlock::kNull) : block->Add(found->at(2 + 2 * i));
      }
    }
    change->block = std::move(block);
  }
  return values.ok();
}

}  // namespace cowl::postgres
