#include "sql/engine/functions.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <duckdb/common/vector_operations/binary_executor.hpp>
#include <duckdb/execution/expression_executor_state.hpp>
#include <duckdb/function/function_binder.hpp>
#include <duckdb/function/scalar_macro_function.hpp>
#include <duckdb/main/extension/extension_loader.hpp>
#include <duckdb/parser/expression/columnref_expression.hpp>
#include <duckdb/parser/parsed_data/create_macro_info.hpp>
#include <duckdb/parser/parser.hpp>
#include <duckdb/planner/expression/bound_cast_expression.hpp>
#include <duckdb/planner/expression/bound_constant_expression.hpp>

#include "sql/dialect/function_table.h"
#include "table/date_pattern.h"
#include "table/time_zone.h"

namespace cowl {
namespace {

using duckdb::LogicalType;
using duckdb::LogicalTypeId;
using Bound = duckdb::unique_ptr<duckdb::Expression>;
using BindInput = duckdb::FunctionBindExpressionInput;

std::string Prefixed(std::string_view name) { return absl::StrCat(kFunctionPrefix, name); }

template <typename... Arguments>
Bound Apply(BindInput& input, const char* function, Arguments... arguments) {
  duckdb::vector<Bound> children;
  (children.push_back(std::move(arguments)), ...);
  duckdb::ErrorData error;
  Bound call = duckdb::FunctionBinder(input.context)
                   .BindScalarFunction(DEFAULT_SCHEMA, function, std::move(children), error);
  if (!call) error.Throw();
  return call;
}

Bound Constant(duckdb::Value value) {
  return duckdb::make_uniq<duckdb::BoundConstantExpression>(std::move(value));
}

Bound CastTo(BindInput& input, Bound value, const LogicalType& type) {
  return duckdb::BoundCastExpression::AddCastToType(input.context, std::move(value), type);
}

// Each of these stands for its first argument, converted if it is of certain types.

Bound Whole(BindInput& input) {
  Bound value = std::move(input.children[0]);
  const LogicalTypeId type = value->return_type.id();
  if (type == LogicalTypeId::VARCHAR) {
    return Apply(input, "regexp_replace", std::move(value), Constant(R"((\d)\.\d*\s*$)"),
                 Constant("\\1"));
  }
  if (type == LogicalTypeId::TIMESTAMP || type == LogicalTypeId::TIMESTAMP_TZ) {
    return Apply(input, "floor",
                 Apply(input, "epoch", CastTo(input, std::move(value), LogicalType::TIMESTAMP_TZ)));
  }
  const bool has_fraction = value->return_type.IsNumeric() && !value->return_type.IsIntegral();
  return has_fraction ? Apply(input, "trunc", std::move(value)) : std::move(value);
}

Bound NumberAsInstant(BindInput& input) {
  Bound value = std::move(input.children[0]);
  return value->return_type.IsNumeric() ? Apply(input, "to_timestamp", std::move(value))
                                        : std::move(value);
}

Bound AsInstant(BindInput& input) {
  Bound value = std::move(input.children[0]);
  if (value->return_type.id() == LogicalTypeId::TIMESTAMP) return value;
  const bool is_date = value->return_type.id() == LogicalTypeId::DATE;
  return CastTo(input, std::move(value),
                is_date ? LogicalType::TIMESTAMP : LogicalType::TIMESTAMP_TZ);
}

// Text that has an offset is moved to the session's zone.
Bound AsWallTime(BindInput& input) {
  Bound value = std::move(input.children[0]);
  const LogicalTypeId type = value->return_type.id();
  if (type != LogicalTypeId::VARCHAR && type != LogicalTypeId::TIMESTAMP_TZ &&
      type != LogicalTypeId::SQLNULL)
    return value;
  return CastTo(input, CastTo(input, std::move(value), LogicalType::TIMESTAMP_TZ),
                LogicalType::TIMESTAMP);
}

Bound WithoutZone(BindInput& input) {
  Bound value = std::move(input.children[0]);
  const bool zoned = value->return_type.id() == LogicalTypeId::TIMESTAMP_TZ;
  return zoned ? CastTo(input, std::move(value), LogicalType::TIMESTAMP) : std::move(value);
}

Bound AsBytes(BindInput& input) {
  Bound value = std::move(input.children[0]);
  const bool is_text = value->return_type.id() == LogicalTypeId::VARCHAR;
  return is_text ? Apply(input, "encode", std::move(value)) : std::move(value);
}

Bound AsList(BindInput& input) {
  Bound value = std::move(input.children[0]);
  const bool is_map = value->return_type.id() == LogicalTypeId::MAP;
  return is_map ? Apply(input, "map_keys", std::move(value)) : std::move(value);
}

// Stands for the second argument, a subscript of the first. A list has nothing at DuckDB's 0.
Bound FromZero(BindInput& input) {
  Bound index = std::move(input.children[1]);
  if (input.children[0]->return_type.id() != LogicalTypeId::LIST) return index;
  index = CastTo(input, std::move(index), LogicalType::BIGINT);
  return Apply(input, "greatest",
               Apply(input, "+", std::move(index), Constant(duckdb::Value::BIGINT(1))),
               Constant(duckdb::Value::BIGINT(0)));
}

// Compiles a pattern again only when it differs from the last row's.
class TimeFormats {
 public:
  explicit TimeFormats(duckdb::ExpressionState& state) {
    duckdb::Value name;
    state.GetContext().TryGetCurrentSetting("TimeZone", name);
    zone = OrThrow(LoadZone(name.ToString()));
  }

  const DatePattern& operator[](const duckdb::string_t& text) {
    if (!pattern_ || text_ != std::string_view(text.GetData(), text.GetSize())) {
      text_ = text.GetString();
      pattern_ = OrThrow(DatePattern::Make(text_, DatePattern::kJavaTime));
    }
    return *pattern_;
  }

  absl::TimeZone zone;

 private:
  std::string text_;
  std::optional<DatePattern> pattern_;
};

void FormatTime(duckdb::DataChunk& arguments, duckdb::ExpressionState& state,
                duckdb::Vector& result) {
  TimeFormats formats(state);
  const bool is_wall = arguments.data[0].GetType().id() == LogicalTypeId::TIMESTAMP;
  std::string text;
  duckdb::BinaryExecutor::Execute<int64_t, duckdb::string_t, duckdb::string_t>(
      arguments.data[0], arguments.data[1], result, arguments.size(),
      [&](int64_t micros, duckdb::string_t pattern) {
        absl::Time time = absl::FromUnixMicros(micros);
        absl::TimeZone zone = formats.zone;
        if (is_wall && zone != absl::UTCTimeZone()) {
          // A fixed offset, so that a wall time which the zone skips stays as it is.
          const int offset = zone.At(absl::FromCivil(absl::UTCTimeZone().At(time).cs, zone)).offset;
          zone = absl::FixedTimeZone(offset);
          time -= absl::Seconds(offset);
        }
        text.clear();
        formats[pattern].Format(time, zone, text);
        return duckdb::StringVector::AddString(result, text);
      });
}

void NoticeUnreadable(Context& context, const std::string& form) {
  context.Notice("some text is not in the form " + form +
                 ", and gives NULL, as in Spark and Flink");
}

duckdb::ScalarFunction ParseTextFunction(const std::shared_ptr<Runtime>& runtime) {
  const auto parse = [runtime](duckdb::DataChunk& arguments, duckdb::ExpressionState& state,
                               duckdb::Vector& result) {
    TimeFormats formats(state);
    duckdb::BinaryExecutor::ExecuteWithNulls<duckdb::string_t, duckdb::string_t, int64_t>(
        arguments.data[0], arguments.data[1], result, arguments.size(),
        [&](duckdb::string_t text, duckdb::string_t pattern, duckdb::ValidityMask& mask,
            duckdb::idx_t row) {
          absl::TimeZone zone = formats.zone;
          const auto time = formats[pattern].Parse({text.GetData(), text.GetSize()}, zone);
          if (time) return absl::ToUnixMicros(*time);
          NoticeUnreadable(runtime->context(), pattern.GetString());
          mask.SetInvalid(row);
          return int64_t{0};
        });
  };
  duckdb::ScalarFunction function(Prefixed("parse_text"),
                                  {LogicalType::VARCHAR, LogicalType::VARCHAR},
                                  LogicalType::TIMESTAMP_TZ, parse);
  function.SetFallible();
  return function;
}

// A time needs no parsing, and a number such as 20240131 is read as its digits.
Bound ParseTime(BindInput& input) {
  Bound value = std::move(input.children[0]);
  if (value->return_type.IsTemporal())
    return CastTo(input, std::move(value), LogicalType::TIMESTAMP_TZ);
  return Apply(input, Prefixed("parse_text").c_str(),
               CastTo(input, std::move(value), LogicalType::VARCHAR), std::move(input.children[1]));
}

duckdb::ScalarFunction UnreadableFunction(const std::shared_ptr<Runtime>& runtime) {
  const auto give_null = [runtime](duckdb::DataChunk& arguments, duckdb::ExpressionState&,
                                   duckdb::Vector& result) {
    for (duckdb::idx_t row = 0; row < arguments.size(); ++row) {
      if (arguments.GetValue(0, row).IsNull()) continue;
      NoticeUnreadable(runtime->context(), arguments.GetValue(1, row).ToString());
      break;
    }
    result.Reference(duckdb::Value(LogicalType::VARCHAR));
  };
  duckdb::ScalarFunction function(Prefixed("unreadable"),
                                  {LogicalType::VARCHAR, LogicalType::VARCHAR},
                                  LogicalType::VARCHAR, give_null);
  function.SetVolatile();  // Or it would run on a constant that never reaches it.
  function.SetNullHandling(duckdb::FunctionNullHandling::SPECIAL_HANDLING);
  return function;
}

void RegisterMacros(duckdb::ExtensionLoader& loader) {
  std::map<std::string_view, std::vector<const DialectFunction*>> by_name;
  for (const DialectFunction& function : DialectFunctions()) {
    for (const std::string_view name : absl::StrSplit(function.names, '|'))
      by_name[name].push_back(&function);
  }
  for (const auto& [name, overloads] : by_name) {
    duckdb::CreateMacroInfo info(duckdb::CatalogType::MACRO_ENTRY);
    info.schema = DEFAULT_SCHEMA;
    info.name = Prefixed(name);
    info.temporary = info.internal = true;
    for (const DialectFunction* function : overloads) {
      const std::string body = absl::StrReplaceAll(function->body, {{"@", kFunctionPrefix}});
      auto macro = duckdb::make_uniq<duckdb::ScalarMacroFunction>(
          std::move(duckdb::Parser::ParseExpressionList(body)[0]));
      for (size_t i = 0; i < function->arguments; ++i) {
        macro->parameters.push_back(
            duckdb::make_uniq<duckdb::ColumnRefExpression>(std::string(1, 'a' + i)));
      }
      info.macros.push_back(std::move(macro));
    }
    loader.RegisterFunction(info);
  }
}

}  // namespace

void RegisterDialectFunctions(Engine& engine) {
  duckdb::ExtensionLoader loader(engine.instance(), "cowl");
  const std::tuple<const char*, size_t, duckdb::function_bind_expression_t> by_type[] = {
      {"whole", 1, Whole},
      {"number_as_instant", 1, NumberAsInstant},
      {"as_instant", 1, AsInstant},
      {"as_wall_time", 1, AsWallTime},
      {"without_zone", 1, WithoutZone},
      {"as_bytes", 1, AsBytes},
      {"as_list", 1, AsList},
      {"from_zero", 2, FromZero},
      {"parse_time", 2, ParseTime}};
  for (const auto& [name, arguments, bind] : by_type) {
    duckdb::ScalarFunction function(Prefixed(name),
                                    duckdb::vector<LogicalType>(arguments, LogicalType::ANY),
                                    LogicalType::ANY, nullptr);
    function.SetNullHandling(duckdb::FunctionNullHandling::SPECIAL_HANDLING);
    function.SetBindExpressionCallback(bind);
    loader.RegisterFunction(function);
  }
  duckdb::ScalarFunctionSet format(Prefixed("format_time"));
  for (const LogicalTypeId type : {LogicalTypeId::TIMESTAMP, LogicalTypeId::TIMESTAMP_TZ}) {
    duckdb::ScalarFunction function({type, LogicalType::VARCHAR}, LogicalType::VARCHAR, FormatTime);
    function.SetFallible();
    format.AddFunction(function);
  }
  loader.RegisterFunction(format);
  loader.RegisterFunction(ParseTextFunction(engine.runtime()));
  loader.RegisterFunction(UnreadableFunction(engine.runtime()));
  RegisterMacros(loader);
}

}  // namespace cowl
