#include "cdc/mysql/collations.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include <bit>

namespace cowl::mysql {
namespace {

bool WeighsEachCharacter(std::string_view collation) {
  constexpr std::array kEndings = {"_bin",        "_general_ci",       "_general_cs",
                                   "_unicode_ci", "_general_nopad_ci", "_unicode_520_ci",
                                   "_chinese_ci", "latin1_swedish_ci", "_japanese_ci",
                                   "_korean_ci"};
  return collation.starts_with("utf8mb4_0900_") || absl::StrContains(collation, "_uca1400_a") ||
         std::ranges::any_of(kEndings, [&](const char* end) { return collation.ends_with(end); });
}

std::string Collated(std::string_view text, const std::string& collation) {
  return absl::StrCat("CONVERT(", QuoteBytes(text, "utf8mb4"), " USING ",
                      QuoteName(collation.substr(0, collation.find('_'))), ") COLLATE ",
                      QuoteName(collation));
}

}  // namespace

Result<std::string> Collations::Ask(const std::string& expression) {
  ARROW_ASSIGN_OR_RAISE(const auto rows, connection_.Query("SELECT " + expression));
  return rows.at(0).at(0);
}

Result<std::string_view> Collations::WeightOf(const std::string& collation, Weights& weights,
                                              std::string_view character) {
  auto found = weights.by_character.find(character);
  if (found == weights.by_character.end()) {
    ARROW_ASSIGN_OR_RAISE(std::string weight,
                          Ask("WEIGHT_STRING(" + Collated(character, collation) + ")"));
    // A space on its own is a trailing one, which may weigh nothing.
    if (weight.empty() && character == " ") weight = std::string("\0 ", 2);
    found = weights.by_character.emplace(character, std::move(weight)).first;
  }
  return std::string_view(found->second);
}

Result<std::string> Collations::SortKey(const std::string& collation, std::string_view text) {
  if (!known_.contains(collation)) {
    if (!WeighsEachCharacter(collation))
      return Status::NotImplemented("a cascade has gone by text of the collation ", collation,
                                    ", which only the server can compare");
    ARROW_ASSIGN_OR_RAISE(const std::string pads,
                          Ask(Collated("a", collation) + " = " + Collated("a ", collation)));
    known_[collation].ignores_trailing_spaces = pads == "1";
  }
  Weights& weights = known_.at(collation);
  if (weights.ignores_trailing_spaces) text = text.substr(0, text.find_last_not_of(' ') + 1);
  std::string key;
  while (!text.empty()) {
    const int size = std::max(std::countl_one(static_cast<uint8_t>(text[0])), 1);
    const std::string_view character = text.substr(0, size);
    ARROW_ASSIGN_OR_RAISE(const std::string_view weight, WeightOf(collation, weights, character));
    key += weight;
    text.remove_prefix(character.size());
  }
  return key;
}

}  // namespace cowl::mysql
