#include "sql/functions/natives.h"

#include <absl/strings/str_cat.h>
#include <duckdb/execution/expression_executor_state.hpp>
#include <duckdb/main/extension/extension_loader.hpp>

#include "sql/dialect/engine_functions.h"
#include "sql/engine/isolation.h"
#include "table/time_zone.h"

namespace cowl {
namespace {

using duckdb::LogicalType;
using duckdb::PhysicalType;

// What one call in a plan keeps from chunk to chunk, on one thread.
struct NativeCache : duckdb::FunctionLocalState {
  static NativeCache& Of(duckdb::ExpressionState& state) {
    return duckdb::ExecuteFunctionState::GetFunctionState(state)->Cast<NativeCache>();
  }

  std::optional<absl::TimeZone> zone;
  std::map<std::pair<size_t, int>, std::pair<std::string, std::shared_ptr<void>>> compiled;
};

template <bool kIsFirst>
duckdb::unique_ptr<duckdb::FunctionData> TakeResultType(duckdb::ClientContext&,
                                                        duckdb::ScalarFunction& function,
                                                        duckdb::vector<BoundPtr>& arguments) {
  function.SetReturnType((kIsFirst ? arguments.front() : arguments.back())->return_type);
  return nullptr;
}

duckdb::ScalarFunction ToFunction(const Native& native,
                                  const std::shared_ptr<FunctionState>& shared) {
  const std::array<LogicalType, 11> types = {
      LogicalType::BOOLEAN,   LogicalType::INTEGER,      LogicalType::BIGINT,
      LogicalType::DOUBLE,    LogicalType::VARCHAR,      LogicalType::BLOB,
      LogicalType::TIMESTAMP, LogicalType::TIMESTAMP_TZ, LogicalType::LIST(LogicalType::VARCHAR),
      LogicalType::ANY,       LogicalType::ANY};
  const auto run = [&native, shared](duckdb::DataChunk& arguments, duckdb::ExpressionState& state,
                                     duckdb::Vector& result) {
    const size_t valued = arguments.ColumnCount() - (native.result == Native::kAsLast ? 1 : 0);
    NativeRow(arguments, state, result, *shared)
        .Run(native.run, std::min(valued, native.checked_arguments));
  };
  duckdb::ScalarFunction function(absl::StrCat(kNativePrefix, native.name), {},
                                  types[native.result], run);
  function.varargs = LogicalType::ANY;
  function.SetNullHandling(duckdb::FunctionNullHandling::SPECIAL_HANDLING);
  function.SetFallible();
  if (native.result == Native::kAsFirst) function.SetBindCallback(TakeResultType<true>);
  if (native.result == Native::kAsLast) function.SetBindCallback(TakeResultType<false>);
  function.SetInitStateCallback(
      [](duckdb::ExpressionState&, const duckdb::BoundFunctionExpression&,
         duckdb::FunctionData*) -> duckdb::unique_ptr<duckdb::FunctionLocalState> {
        return duckdb::make_uniq<NativeCache>();
      });
  return function;
}

}  // namespace

NativeRow::NativeRow(duckdb::DataChunk& arguments, duckdb::ExpressionState& state,
                     duckdb::Vector& result, FunctionState& shared)
    : arguments_(arguments),
      state_(state),
      result_(result),
      result_family_(FamilyOf(result.GetType())),
      shared_(shared),
      columns_(arguments.ColumnCount()) {
  for (size_t i = 0; i < columns_.size(); ++i) {
    Column& column = columns_[i];
    arguments.data[i].ToUnifiedFormat(arguments.size(), column.format);
    column.physical = type(i).InternalType();
    column.family = FamilyOf(type(i));
    column.scale = column.family == Family::kDecimal ? duckdb::DecimalType::GetScale(type(i)) : 0;
  }
}

NativeRow::~NativeRow() {
  for (const auto& [form, count] : unreadable_) shared_.CountUnreadable(form, count);
}

void NativeRow::Run(void (*function)(NativeRow&), size_t checked_arguments) {
  const bool is_constant = arguments_.AllConstant();
  const size_t count = is_constant ? 1 : arguments_.size();
  result_.SetVectorType(duckdb::VectorType::FLAT_VECTOR);
  for (row_ = 0; row_ < count; ++row_) {
    bool has_null = false;
    for (size_t i = 0; i < checked_arguments; ++i) has_null |= IsNull(i);
    is_given_ = false;
    if (!has_null) function(*this);
    if (!is_given_) duckdb::FlatVector::SetNull(result_, row_, true);
  }
  if (is_constant) result_.SetVectorType(duckdb::VectorType::CONSTANT_VECTOR);
}

absl::TimeZone NativeRow::zone() const {
  std::optional<absl::TimeZone>& zone = NativeCache::Of(state_).zone;
  if (!zone) {
    duckdb::Value name;
    state_.GetContext().TryGetCurrentSetting("TimeZone", name);
    zone = OrThrow(LoadZone(name.ToString()));
  }
  return *zone;
}

std::pair<std::string, std::shared_ptr<void>>& NativeRow::CacheOf(size_t i, int variant) {
  return NativeCache::Of(state_).compiled[{i, variant}];
}

__int128 NativeRow::Unscaled(size_t i) const {
  switch (columns_[i].physical) {
    case PhysicalType::INT64:
      return At<int64_t>(i);
    case PhysicalType::INT32:
      return At<int32_t>(i);
    case PhysicalType::INT16:
      return At<int16_t>(i);
    case PhysicalType::INT128:
      return At<duckdb::hugeint_t>(i).upper * (__int128{1} << 64) + At<duckdb::hugeint_t>(i).lower;
    default:
      return At<int8_t>(i);
  }
}

double NativeRow::Real(size_t i) const {
  if (columns_[i].family != Family::kReal) return static_cast<double>(Integer(i));
  return columns_[i].physical == PhysicalType::FLOAT ? At<float>(i) : At<double>(i);
}

std::string_view NativeRow::Text(size_t i) const {
  const auto& text = At<duckdb::string_t>(i);
  return {text.GetData(), text.GetSize()};
}

void NativeRow::GiveInteger(__int128 value) {
  switch (result_.GetType().InternalType()) {
    case PhysicalType::INT64:
      return Give(static_cast<int64_t>(value));
    case PhysicalType::INT32:
      return Give(static_cast<int32_t>(value));
    case PhysicalType::INT16:
      return Give(static_cast<int16_t>(value));
    case PhysicalType::INT128:
      return Give(
          duckdb::hugeint_t(static_cast<int64_t>(value >> 64), static_cast<uint64_t>(value)));
    default:
      return Give(static_cast<int8_t>(value));
  }
}

void NativeRow::GiveReal(double value) {
  if (result_.GetType().InternalType() == PhysicalType::FLOAT)
    return Give(static_cast<float>(value));
  Give(value);
}

void NativeRow::GiveText(std::string_view text) {
  Give(duckdb::StringVector::AddStringOrBlob(result_, text.data(), text.size()));
}

void NativeRow::GiveValue(const duckdb::Value& value) {
  result_.SetValue(row_, value);
  is_given_ = true;
}

void NativeRow::GiveTexts(const std::vector<std::optional<std::string_view>>& texts) {
  const size_t first = duckdb::ListVector::GetListSize(result_);
  duckdb::ListVector::Reserve(result_, first + texts.size());
  duckdb::Vector& items = duckdb::ListVector::GetEntry(result_);
  for (size_t i = 0; i < texts.size(); ++i) {
    duckdb::FlatVector::SetNull(items, first + i, !texts[i]);
    if (!texts[i]) continue;
    duckdb::FlatVector::GetData<duckdb::string_t>(items)[first + i] =
        duckdb::StringVector::AddStringOrBlob(items, texts[i]->data(), texts[i]->size());
  }
  duckdb::ListVector::SetListSize(result_, first + texts.size());
  Give(duckdb::list_entry_t(first, texts.size()));
}

void NativeRow::Fail(const std::string& message) {
  throw duckdb::Exception(duckdb::ExceptionType::INVALID_INPUT, message);
}

void RegisterNatives(duckdb::ExtensionLoader& loader, const std::shared_ptr<FunctionState>& state) {
  for (const auto table : {CastNatives(), NumberNatives(), TextNatives(), CodingNatives(),
                           RegexNatives(), TimeNatives(), ArrayNatives(), JsonNatives()}) {
    for (const Native& native : table) loader.RegisterFunction(ToFunction(native, state));
  }
}

}  // namespace cowl
