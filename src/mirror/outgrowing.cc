#include "mirror/outgrowing.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>

namespace cowl::mirror {

// The digits that are to spare are shared out, so that the next value need not cost another
// rebuild.
std::string Outgrowing::DecimalFor(const std::string& column, std::string_view value) {
  constexpr int kMostDigits = 38;
  absl::ConsumePrefix(&value, "-");
  if (value.find_first_not_of("0123456789.") != std::string_view::npos) return "STRING";
  const size_t point = std::min(value.find('.'), value.size());
  Digits& digits = digits_[column];
  digits.whole = std::max(digits.whole, static_cast<int>(point));
  if (point < value.size())
    digits.fraction =
        std::max(digits.fraction, static_cast<int>(value.find_last_not_of('0') - point));
  const int spare = kMostDigits - digits.whole - digits.fraction;
  if (spare < 0) return "STRING";
  return absl::StrCat("DECIMAL(", kMostDigits, ", ", digits.fraction + (spare + 3) / 4, ")");
}

RowDecoder::Growth Outgrowing::GrowthOf(const TableCheckpoint& checkpoint) {
  RowDecoder::Growth growth;
  growth.widens = [this, columns = checkpoint.columns](const SourceColumn& source,
                                                       std::string_view value) {
    const auto column = std::ranges::find_if(
        columns, [&](const Column& one) { return absl::EqualsIgnoreCase(one.name, source.name); });
    if (column->type == "STRING") return false;
    const bool is_open = source.type->id() == arrow::Type::DECIMAL256;
    const std::string type = is_open ? DecimalFor(column->name, value) : "STRING";
    types_[column->name] = type == column->type ? "STRING" : type;
    return true;
  };
  if (!checkpoint.spells_key) growth.spells_key = [this] { return spells_key_ = true; };
  return growth;
}

void Outgrowing::AddTo(TableCheckpoint& checkpoint) const {
  for (const auto& [column, type] : types_) checkpoint.widened[column] = type;
  checkpoint.spells_key |= spells_key_;
}

}  // namespace cowl::mirror
