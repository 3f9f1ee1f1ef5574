#pragma once

#include "table/config.h"
#include "table/date_pattern.h"
#include "table/time_zone.h"

namespace cowl {

/// The timestamp-based key generator's rule for turning a column into folder names.
class TimePartitioner {
 public:
  static Result<TimePartitioner> Make(const TableConfig& config);

  /// Errors carry their row.
  Result<ArrayPtr> Format(const ArrayPtr& values) const;

 private:
  Result<absl::Time> Parse(std::string_view text, bool is_number, absl::TimeZone& zone) const;

  /// What a number counts; zero if the table takes no numbers.
  absl::Duration unit_;
  std::vector<DatePattern> inputs_;
  std::string input_text_;
  DatePattern output_;
  absl::TimeZone input_zone_;
  std::optional<absl::TimeZone> output_zone_;
};

}  // namespace cowl
