#include "sql/functions/time_windows.h"

#include <duckdb/common/vector_operations/unary_executor.hpp>
#include <duckdb/planner/expression/bound_constant_expression.hpp>

#include "sql/functions/bound_call.h"
#include "sql/functions/java_numbers.h"
#include "sql/functions/java_times.h"

namespace cowl {
namespace {

constexpr int64_t kMostWindowsOfRow = 100'000;

struct MarkInfo : duckdb::ScalarFunctionInfo {
  std::shared_ptr<FunctionState> state;
};

std::string KindOfMark(const duckdb::vector<BoundPtr>& arguments) {
  if (arguments.size() < 2 ||
      arguments[0]->GetExpressionClass() != duckdb::ExpressionClass::BOUND_CONSTANT)
    ThrowIfError(Status::Invalid("a name that begins with __cowl is not for scripts"));
  return arguments[0]->Cast<duckdb::BoundConstantExpression>().value.ToString();
}

bool IsStatefulMark(const std::string& kind) { return kind == "versions" || kind == "watermark"; }

BoundPtr DropMark(duckdb::FunctionBindExpressionInput& input) {
  const std::string kind = KindOfMark(input.children);
  if (!IsStatefulMark(kind)) return std::move(input.children[1]);
  duckdb::vector<BoundPtr> value;
  value.push_back(std::move(input.children[1]));
  return BindBody(
      input.context,
      std::string("CASE WHEN error('") +
          (kind == "versions" ? "a temporal join" : "CURRENT_WATERMARK") +
          " is supported only in an INSERT INTO or a SELECT that follows a stream') THEN $1 END",
      std::move(value));
}

duckdb::unique_ptr<duckdb::FunctionData> BindMark(duckdb::ClientContext&,
                                                  duckdb::ScalarFunction& function,
                                                  duckdb::vector<BoundPtr>& arguments) {
  const FunctionState& state = *function.GetExtraFunctionInfo().Cast<MarkInfo>().state;
  const bool is_stateful = IsStatefulMark(KindOfMark(arguments));
  if (is_stateful) state.on_stateful_mark();
  if (is_stateful) function.SetVolatile();
  function.SetReturnType(arguments[1]->return_type);
  if (!state.keeps_marks) function.SetBindExpressionCallback(DropMark);
  return nullptr;
}

int64_t MicrosOfSpan(const duckdb::Value& interval) {
  const auto span =
      interval.IsNull() ? duckdb::interval_t{1, 0, 0} : interval.GetValue<duckdb::interval_t>();
  if (span.months != 0 || std::abs(span.days) > 1'000'000)
    ThrowIfError(Status::NotImplemented(
        "a window takes a fixed interval of days or less, and not months or years"));
  return span.days * kMicrosPerDay + span.micros;
}

int64_t StartOfWindow(int64_t time, int64_t size, int64_t offset) {
  return time - FloorModulo(time - offset, size);
}

void FindWindowStart(duckdb::DataChunk& arguments, duckdb::ExpressionState&,
                     duckdb::Vector& result) {
  const int64_t size = MicrosOfWindow(arguments.GetValue(1, 0));
  const int64_t offset = MicrosOfSpan(arguments.GetValue(2, 0));
  duckdb::UnaryExecutor::Execute<duckdb::timestamp_t, duckdb::timestamp_t>(
      arguments.data[0], result, arguments.size(), [&](duckdb::timestamp_t time) {
        return duckdb::timestamp_t(StartOfWindow(time.value, size, offset));
      });
}

void ListWindowEnds(duckdb::DataChunk& arguments, duckdb::ExpressionState&,
                    duckdb::Vector& result) {
  const int64_t size = MicrosOfWindow(arguments.GetValue(1, 0));
  const int64_t step = MicrosOfWindow(arguments.GetValue(2, 0));
  const int64_t offset = MicrosOfSpan(arguments.GetValue(3, 0));
  const bool cumulates = arguments.GetValue(4, 0).GetValue<bool>();
  if (size / step > kMostWindowsOfRow)
    ThrowIfError(
        Status::NotImplemented("a row would be in over 100,000 windows; choose a longer step"));
  if (cumulates && size % step != 0)
    ThrowIfError(Status::NotImplemented("CUMULATE needs a size that is a whole number of steps"));
  duckdb::UnaryExecutor::Execute<duckdb::timestamp_t, duckdb::list_entry_t>(
      arguments.data[0], result, arguments.size(), [&](duckdb::timestamp_t time) {
        const int64_t last = StartOfWindow(time.value, cumulates ? size : step, offset) + size;
        const int64_t count = last > time.value ? (last - time.value - 1) / step + 1 : 0;
        const duckdb::list_entry_t list(duckdb::ListVector::GetListSize(result), count);
        duckdb::ListVector::Reserve(result, list.offset + count);
        duckdb::ListVector::SetListSize(result, list.offset + count);
        auto* ends =
            duckdb::FlatVector::GetData<duckdb::timestamp_t>(duckdb::ListVector::GetEntry(result));
        for (int64_t i = 0; i < count; ++i)
          ends[list.offset + i].value = last - (count - 1 - i) * step;
        return list;
      });
}

}  // namespace

int64_t MicrosOfWindow(const duckdb::Value& interval) {
  const int64_t micros = MicrosOfSpan(interval);
  if (micros <= 0)
    ThrowIfError(Status::NotImplemented("a window needs an interval that is above 0"));
  return micros;
}

void RegisterTimeWindows(duckdb::ExtensionLoader& loader,
                         const std::shared_ptr<FunctionState>& state) {
  using Type = duckdb::LogicalType;
  duckdb::ScalarFunction mark(
      kMarkFunction, {}, Type::ANY,
      [](duckdb::DataChunk& arguments, duckdb::ExpressionState&, duckdb::Vector& result) {
        result.Reference(arguments.data[1]);
      },
      BindMark);
  mark.varargs = Type::ANY;
  mark.SetNullHandling(duckdb::FunctionNullHandling::SPECIAL_HANDLING);
  auto info = duckdb::make_shared_ptr<MarkInfo>();
  info->state = state;
  mark.SetExtraFunctionInfo(std::move(info));
  loader.RegisterFunction(mark);
  loader.RegisterFunction(duckdb::ScalarFunction(kWindowStartFunction,
                                                 {Type::TIMESTAMP, Type::INTERVAL, Type::INTERVAL},
                                                 Type::TIMESTAMP, FindWindowStart));
  loader.RegisterFunction(duckdb::ScalarFunction(
      kWindowEndsFunction,
      {Type::TIMESTAMP, Type::INTERVAL, Type::INTERVAL, Type::INTERVAL, Type::BOOLEAN},
      Type::LIST(Type::TIMESTAMP), ListWindowEnds));
}

}  // namespace cowl
