#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include <absl/time/time.h>
#include <arrow/array/builder_base.h>

#include "base/status.h"

namespace cowl {

struct ValueRules {
  /// Between instants and wall times.
  absl::TimeZone zone;
  std::optional<absl::CivilDay> zero_date;
  bool nulls_unholdable = false;
  /// Counts what these rules have made null.
  int64_t nulled = 0;
};

/// Appends a database's values to a builder of the declared type, exactly or not at all. Snapshots
/// and logs both come through here, so that they agree.
class ValueColumn {
 public:
  ValueColumn(arrow::ArrayBuilder& builder, ValueRules& rules);

  arrow::Type::type type() const { return id_; }

  /// In the spelling that both servers have for a value of that type, with instants in UTC.
  Status AppendText(const arrow::DataType& source, std::string_view text);
  Status AppendInteger(int64_t value);
  Status AppendUnsigned(uint64_t value);
  Status AppendReal(double value, bool is_float);
  Status AppendNull() { return builder_->AppendNull(); }

  /// Its items follow, through `items`.
  Status BeginList();
  ValueColumn& items() { return items_[0]; }

 private:
  template <typename Builder, typename Value>
  Status Put(const Value& value) {
    return static_cast<Builder*>(builder_)->Append(value);
  }
  Status Unholdable(std::string_view why);
  Status AppendSpelling(std::string_view text);
  Status AppendDecimal(std::string_view text);
  Status AppendMoment(std::string_view text, bool is_instant);
  Status AppendClock(std::string_view text);

  arrow::ArrayBuilder* builder_;
  TypePtr type_;
  arrow::Type::type id_;
  ValueRules* rules_;
  std::vector<ValueColumn> items_;
};

bool IsInstant(const arrow::DataType& type);

enum class Fit { kNone, kSome, kAll };

/// Which of a source type's values a declared type holds.
Fit FitOf(const arrow::DataType& source, const arrow::DataType& declared);

/// A type in Flink's spelling that holds them all.
std::string SuggestType(const arrow::DataType& source);

/// For a source's decimal; 0 digits for one without bounds.
TypePtr DecimalTypeOf(int digits, int scale);

}  // namespace cowl
