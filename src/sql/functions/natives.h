#pragma once

#include <span>

#include <absl/time/time.h>
#include <duckdb.hpp>

#include "sql/functions/engine_meanings.h"
#include "sql/functions/typing.h"

// The functions beneath Flink's and Spark's that do what Java does, where DuckDB has none that
// does. The bodies of sql/dialect/engine_functions.h call them with arguments of the right types.
namespace cowl {

/// One row's arguments and its result, which is null until it is given.
class NativeRow {
 public:
  NativeRow(duckdb::DataChunk& arguments, duckdb::ExpressionState& state, duckdb::Vector& result,
            FunctionState& shared);
  ~NativeRow();

  size_t size() const { return columns_.size(); }
  const duckdb::LogicalType& type(size_t i) const { return arguments_.data[i].GetType(); }
  Family family(size_t i) const { return columns_[i].family; }
  const duckdb::LogicalType& result_type() const { return result_.GetType(); }
  Family result_family() const { return result_family_; }
  /// The session's.
  absl::TimeZone zone() const;
  const FunctionState& shared() const { return shared_; }

  bool IsNull(size_t i) const { return !columns_[i].format.validity.RowIsValid(Place(i)); }
  /// Also for a boolean, a date's days and a time's microseconds.
  int64_t Integer(size_t i) const { return static_cast<int64_t>(Unscaled(i)); }
  /// A decimal without its point, or an integer.
  __int128 Unscaled(size_t i) const;
  int Scale(size_t i) const { return columns_[i].scale; }
  double Real(size_t i) const;
  /// Also for bytes.
  std::string_view Text(size_t i) const;
  duckdb::interval_t Interval(size_t i) const { return At<duckdb::interval_t>(i); }
  duckdb::Value ValueOf(size_t i) const { return arguments_.data[i].GetValue(row_); }

  /// What `make` makes of a text argument, such as a pattern. It is kept while the text repeats.
  template <typename Make>
  auto& Compiled(size_t i, Make make, int variant = 0) {
    using Made = decltype(make(Text(i)));
    auto& [text, made] = CacheOf(i, variant);
    if (!made || text != Text(i)) {
      made = std::make_shared<Made>(make(Text(i)));
      text = Text(i);
    }
    return *static_cast<Made*>(made.get());
  }

  /// An integer keeps its low bits, as in Java.
  void GiveInteger(__int128 value);
  void GiveReal(double value);
  void GiveText(std::string_view text);
  void GiveValue(const duckdb::Value& value);
  void GiveTexts(const std::vector<std::optional<std::string_view>>& texts);
  /// Leaves the result null, and counts a text that is not "a date", say.
  void Unreadable(const std::string& form) { ++unreadable_[form]; }
  [[noreturn]] static void Fail(const std::string& message);

  void Run(void (*function)(NativeRow&), size_t checked_arguments);

 private:
  struct Column {
    duckdb::UnifiedVectorFormat format;
    duckdb::PhysicalType physical;
    Family family;
    int scale;
  };

  size_t Place(size_t i) const { return columns_[i].format.sel->get_index(row_); }
  template <typename T>
  const T& At(size_t i) const {
    return reinterpret_cast<const T*>(columns_[i].format.data)[Place(i)];
  }
  template <typename T>
  void Give(const T& value) {
    reinterpret_cast<T*>(result_.GetData())[row_] = value;
    is_given_ = true;
  }
  std::pair<std::string, std::shared_ptr<void>>& CacheOf(size_t i, int variant);

  duckdb::DataChunk& arguments_;
  duckdb::ExpressionState& state_;
  duckdb::Vector& result_;
  const Family result_family_;
  FunctionState& shared_;
  std::vector<Column> columns_;
  size_t row_ = 0;
  bool is_given_ = false;
  std::map<std::string, int64_t> unreadable_;
};

struct Native {
  enum Result : uint8_t {
    kBoolean,
    kInt,
    kBigInt,
    kDouble,
    kText,
    kBytes,
    kWallTime,
    kInstant,
    kTexts,
    /// The type of the first argument.
    kAsFirst,
    /// The type of the last argument, whose value does not count.
    kAsLast,
  };

  std::string_view name;
  Result result;
  void (*run)(NativeRow& row);
  /// A null in one of this many first arguments gives null without a call.
  size_t checked_arguments = SIZE_MAX;
};

/// The most bytes of a text, and items of an array, that a function makes from a count.
constexpr int64_t kMaxMadeSize = 256 << 20;

std::span<const Native> CastNatives();
std::span<const Native> NumberNatives();
std::span<const Native> TextNatives();
std::span<const Native> CodingNatives();
std::span<const Native> RegexNatives();
std::span<const Native> TimeNatives();
std::span<const Native> ArrayNatives();
std::span<const Native> JsonNatives();

void RegisterNatives(duckdb::ExtensionLoader& loader, const std::shared_ptr<FunctionState>& state);

}  // namespace cowl
