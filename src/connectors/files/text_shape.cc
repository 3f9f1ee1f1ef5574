#include "connectors/files/text_shape.h"

#include <charconv>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <arrow/api.h>

#include "format/avro_schema.h"

namespace cowl {
namespace {

using arrow::Type;

constexpr auto kPoint = static_cast<size_t>(DecimalMark::kPoint);
constexpr auto kComma = static_cast<size_t>(DecimalMark::kComma);

// A number with a unit, a currency sign or another script's digits.
bool IsNearlyNumber(std::string_view value) {
  const bool has_digits =
      std::ranges::any_of(value, absl::ascii_isdigit) || absl::StrContains(value, "\xEF\xBC");
  return has_digits && std::ranges::none_of(value, absl::ascii_isalpha);
}

// The one value that all columns which prove anything agree on.
template <typename T>
std::optional<T> Agreed(const Shape& root, std::optional<T> (ValueProfile::*proven)() const) {
  std::set<T> found;
  for (const auto& member : root.members) {
    if (const std::optional<T> value = (member->values.*proven)()) found.insert(*value);
  }
  return found.size() == 1 ? std::optional(*found.begin()) : std::nullopt;
}

bool Among(const std::vector<std::string>& names, std::string_view name) {
  return std::ranges::any_of(
      names, [&](const auto& other) { return absl::EqualsIgnoreCase(other, name); });
}

Result<ColumnPlan> Plan(const std::string& name, const Shape* shape, const TypePtr& stored,
                        const PlanOptions& options, int depth);

Result<ColumnPlan> PlanStruct(const std::string& name, const Shape& shape,
                              const arrow::FieldVector& stored, const PlanOptions& options,
                              int depth) {
  ColumnPlan plan;
  arrow::FieldVector fields;
  const auto add = [&](const std::string& member, TypePtr type) -> Status {
    if (!plan.by_name.emplace(absl::AsciiStrToLower(member), fields.size()).second)
      return Status::OK();
    const Shape* seen = shape.Find(member);
    // A partition such as 2024/01/31 is meant as folders, not as a date.
    const bool folders =
        Among(options.partition, member) && seen != nullptr && seen->values.has_slashed_years();
    if (!type && depth == 0 && (folders || Among(options.input.text_columns, member)))
      type = arrow::utf8();
    ARROW_ASSIGN_OR_RAISE(
        plan.children.emplace_back(),
        At(Plan(member, seen, type, options, depth + 1), "column `", member, "`"));
    fields.push_back(plan.children.back().field);
    return Status::OK();
  };
  for (const FieldPtr& field : stored) ARROW_RETURN_NOT_OK(add(field->name(), field->type()));
  for (const auto& member : shape.members) ARROW_RETURN_NOT_OK(add(member->name, nullptr));
  plan.field = arrow::field(name, arrow::struct_(fields));
  return plan;
}

Type::type ChooseKind(const Shape& shape) {
  // Values of several kinds are kept as their JSON text.
  if (shape.has_scalars + shape.has_objects + (shape.item != nullptr) != 1) return Type::STRING;
  if (shape.has_objects) return shape.is_map || shape.members.empty() ? Type::MAP : Type::STRUCT;
  return shape.item ? Type::LIST : Type::NA;
}

Result<ColumnPlan> Plan(const std::string& name, const Shape* seen, const TypePtr& stored,
                        const PlanOptions& options, int depth) {
  static const Shape unseen;
  const Shape& shape = seen != nullptr ? *seen : unseen;
  const Type::type kind = stored ? stored->id() : ChooseKind(shape);
  if (kind == Type::STRUCT) {
    return PlanStruct(name, shape, stored ? stored->fields() : arrow::FieldVector(), options,
                      depth);
  }
  ColumnPlan plan;
  TypePtr type = arrow::utf8();
  if (kind == Type::LIST || kind == Type::MAP) {
    const bool is_list = kind == Type::LIST;
    TypePtr item = !stored ? nullptr : stored->field(0)->type();
    if (item && !is_list) item = item->field(1)->type();
    ARROW_ASSIGN_OR_RAISE(
        plan.children.emplace_back(),
        Plan(name, is_list ? shape.item.get() : nullptr, item, options, depth + 1));
    item = plan.children[0].field->type();
    type = is_list ? arrow::list(item) : arrow::map(arrow::utf8(), item);
  } else if (kind != Type::STRING) {
    ARROW_ASSIGN_OR_RAISE(const auto choice, shape.values.Choose(stored, options.input));
    type = choice.type;
    plan.spelling = choice.spelling;
    const std::string caveat = shape.values.Caveat(*type, /*is_new=*/!stored);
    if (!caveat.empty()) options.notice("column `" + name + "` " + caveat);
    if (!stored && !options.local_timestamps && type->id() == Type::TIMESTAMP) {
      type = arrow::timestamp(arrow::TimeUnit::MICRO, "UTC");
    }
  }
  plan.field = arrow::field(name, type);
  return plan;
}

}  // namespace

void ValueProfile::Numbers::Add(const PlainNumber& number) {
  integers &= number.is_integer;
  need_double |= number.needs_double;
  codes |= number.looks_like_code;
  // A double has 15 sure digits, and prints with up to 17.
  fit_double &= number.significant_digits <= (number.is_integer ? 15 : 17);
  whole &= !number.needs_double &&
           (number.is_integer || number.text.find_last_not_of('0') == number.text.find('.'));
  whole_digits = std::max(whole_digits, number.whole_digits);
  fraction_digits = std::max(fraction_digits, number.fraction_digits);
  if (number.whole_digits < 10) return;
  int64_t value = 0;
  fit_long &= absl::SimpleAtoi(number.text.substr(0, number.text.find('.')), &value);
  fit_int &= fit_long && value == static_cast<int32_t>(value);
}

TypePtr ValueProfile::Numbers::Type() const {
  if (integers && fit_long) return arrow::int64();
  if (!integers && (fit_double || need_double)) return arrow::float64();
  return whole_digits + fraction_digits <= 38 ? arrow::decimal128(38, fraction_digits)
                                              : arrow::utf8();
}

bool ValueProfile::HasType() const {
  return booleans_ || numbers_[0].possible || numbers_[1].possible || dates_[0] || dates_[1];
}

void ValueProfile::See(std::string_view value, bool is_text) {
  constexpr int64_t kClearlyText = -100;
  text_ |= is_text;
  if (numeric_lead_ < kClearlyText) return;
  if (is_key) SeeKey(value);
  value = absl::StripAsciiWhitespace(value);
  if (IsNullWord(value)) {
    if (null_word_.empty()) null_word_ = value;
    return;
  }
  any_ = true;
  if (HasType()) {
    booleans_ = booleans_ && ParseBoolean(value).has_value();
    SeeNumber(value);
    SeeDate(value);
    if (HasType()) {
      ++numeric_lead_;
      return;
    }
    stray_ = value.substr(0, 80);
  }
  numeric_lead_ += IsNearlyNumber(value) ? 1 : -1;
}

std::string ValueProfile::Caveat(const arrow::DataType& type, bool is_new) const {
  if (has_nanoseconds_ && arrow::is_temporal(type.id()))
    return "has nanoseconds, which are cut, as Hudi holds microseconds";
  if (!arrow::is_binary_like(type.id())) {
    return null_word_.empty() ? "" : "has \"" + null_word_ + "\", which is read as null";
  }
  if (!is_new || text_ || stray_.empty() || numeric_lead_ < 0) return "";
  return "looks like numbers or dates, but is stored as text because of \"" + stray_ +
         "\"; correct that in a new table's file, or confirm it with --text";
}

void ValueProfile::SeeKey(std::string_view value) {
  if (value.empty()) return;
  const auto is_usual = [&](auto number) {
    std::array<char, 32> text{};
    std::from_chars(value.begin(), value.end(), number);
    return value ==
           std::string_view(text.begin(), std::to_chars(text.begin(), text.end(), number).ptr);
  };
  are_usual_[0] = are_usual_[0] && is_usual(int64_t{0});
  are_usual_[1] =
      are_usual_[1] && value.size() < 9 && absl::StrContains(value, '.') && is_usual(0.0);
  if (!are_usual_[2] || value == "true" || value == "false") return;
  const std::optional<DateTime> date = ParseDateTime(value, DateOrder::kDayFirst);
  are_usual_[2] = date && !date->too_precise && !date->has_offset && value[4] == '-' &&
                  (value.size() == 10 || value.size() >= 19) && absl::ascii_isdigit(value.back());
}

void ValueProfile::SeeNumber(std::string_view value) {
  std::array<std::optional<PlainNumber>, 2> read;
  for (const size_t mark : {kPoint, kComma}) {
    if (!numbers_[mark].possible) continue;
    read[mark] = ParseNumber(value, static_cast<DecimalMark>(mark));
    numbers_[mark].possible = read[mark].has_value();
    if (read[mark]) numbers_[mark].Add(*read[mark]);
  }
  if (read[0] && read[1] && read[0]->text != read[1]->text && two_way_number_.empty())
    two_way_number_ = value;
}

void ValueProfile::SeeDate(std::string_view value) {
  for (size_t order = 0; order < 2; ++order) {
    if (!dates_[order]) continue;
    const std::optional<DateTime> date = ParseDateTime(value, static_cast<DateOrder>(order));
    dates_[order] = date.has_value();
    if (!date) continue;
    has_time_ |= date->has_time;
    has_nanoseconds_ |= date->too_precise;
    has_offset_ |= date->has_offset;
    slashed_years_ |= value[4] == '/' && value.find('/') == 4;
  }
}

std::optional<DecimalMark> ValueProfile::ProvenMark() const {
  if (numbers_[kPoint].possible == numbers_[kComma].possible) return std::nullopt;
  return numbers_[kPoint].possible ? DecimalMark::kPoint : DecimalMark::kComma;
}

std::optional<DateOrder> ValueProfile::ProvenOrder() const {
  if (dates_[0] == dates_[1]) return std::nullopt;
  return static_cast<DateOrder>(dates_[0] ? 0 : 1);
}

Result<DecimalMark> ValueProfile::ChooseMark(const InputOptions& hints) const {
  if (const std::optional<DecimalMark> proven = ProvenMark()) return *proven;
  if (hints.decimal_mark) return *hints.decimal_mark;
  // 1.234 is taken at face value, except between semicolons, where 1234 is as likely.
  if (!numbers_[kPoint].possible || two_way_number_.empty() ||
      (!absl::StrContains(two_way_number_, ',') && hints.delimiter != ';')) {
    return DecimalMark::kPoint;
  }
  return Status::Invalid("the value ", two_way_number_,
                         " could have a decimal mark or a thousands ",
                         "separator; give --decimal-mark point or comma, or keep it with --text");
}

Result<ValueProfile::Choice> ValueProfile::Choose(const TypePtr& stored,
                                                  const InputOptions& hints) const {
  Choice choice{stored, {.order = ProvenOrder() ? ProvenOrder() : hints.date_order}};
  if (!stored && (text_ || !any_ || std::ranges::count(are_usual_, true) == 0))
    return Choice{arrow::utf8()};
  if (!stored && booleans_) return Choice{arrow::boolean()};
  if (!stored && (dates_[0] || dates_[1])) {
    choice.type = has_time_ ? arrow::timestamp(arrow::TimeUnit::MICRO, has_offset_ ? "UTC" : "")
                            : arrow::date32();
    return choice;
  }
  if (stored && !arrow::is_numeric(stored->id()) && !arrow::is_decimal(stored->id())) return choice;
  ARROW_ASSIGN_OR_RAISE(choice.spelling.mark, ChooseMark(hints));
  const Numbers& numbers = numbers_[static_cast<size_t>(choice.spelling.mark)];
  if (!stored) {
    choice.type = numbers.possible && !numbers.codes ? numbers.Type() : arrow::utf8();
  } else if (arrow::is_integer(stored->id()) && numbers.possible) {
    if (!numbers.fit_int) choice.type = arrow::int64();
    if (!numbers.whole && numbers.fit_double) choice.type = arrow::float64();
  }
  return choice;
}

Shape& Shape::Member(std::string_view member) {
  if (const auto found = by_name.find(member); found != by_name.end()) return *found->second;
  Shape*& slot = by_name[absl::AsciiStrToLower(member)];
  if (slot == nullptr) {
    slot = members.emplace_back(std::make_unique<Shape>()).get();
    slot->name = member;
    slot->values.is_key = Among(keys, member);
  }
  return *slot;
}

const Shape* Shape::Find(std::string_view member) const {
  const auto found = by_name.find(absl::AsciiStrToLower(member));
  return found == by_name.end() ? nullptr : found->second;
}

Shape& Shape::Item() {
  if (!item) item = std::make_unique<Shape>();
  return *item;
}

int ColumnPlan::Find(std::string_view name) const {
  auto found = by_name.find(name);
  if (found == by_name.end()) found = by_name.find(absl::AsciiStrToLower(name));
  if (found == by_name.end())
    found = by_name.find(absl::AsciiStrToLower(ToAvroName(std::string(name))));
  return found == by_name.end() ? -1 : found->second;
}

std::string RenamingNotice(const std::string& name) {
  return absl::StrCat("the column `", name, "` is named `", ToAvroName(name),
                      "`, since Hudi's names have only letters, digits and underscores");
}

Result<ColumnPlan> PlanColumns(const Shape& root, const arrow::FieldVector& stored,
                               PlanOptions options) {
  InputOptions& hints = options.input;
  if (!hints.date_order) hints.date_order = Agreed(root, &ValueProfile::ProvenOrder);
  if (!hints.decimal_mark) hints.decimal_mark = Agreed(root, &ValueProfile::ProvenMark);
  return PlanStruct("", root, stored, options, 0);
}

Status AppendCell(std::string_view text, const ColumnPlan& plan, arrow::ArrayBuilder& builder) {
  const arrow::DataType& type = *plan.field->type();
  Status status = AppendText(text, plan.spelling, type, builder);
  if (status.ok()) return status;
  if (IsNullWord(absl::StripAsciiWhitespace(text))) return builder.AppendNull();
  return Status::Invalid("column `", plan.field->name(), "` (", type.ToString(),
                         ") cannot take the value \"", text.substr(0, 80),
                         "\": ", status.message());
}

}  // namespace cowl
