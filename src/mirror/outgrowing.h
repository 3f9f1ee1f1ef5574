#pragma once

#include "cdc/row_decoder.h"
#include "cdc/table_checkpoint.h"

namespace cowl::mirror {

/// The type in which a decimal without bounds is stored, until a value needs another.
constexpr const char* kOpenDecimalType = "DECIMAL(38, 18)";

/// What one table's values have been found to need since its checkpoint was made.
class Outgrowing {
 public:
  /// For a decoder of rows with that checkpoint's columns. This must outlive the decoder.
  RowDecoder::Growth GrowthOf(const TableCheckpoint& checkpoint);

  /// Asks for it in a checkpoint that is to be planned from.
  void AddTo(TableCheckpoint& checkpoint) const;

 private:
  struct Digits {
    int whole = 1;
    int fraction = 0;
  };

  std::string DecimalFor(const std::string& column, std::string_view value);

  std::map<std::string, std::string> types_;
  /// The most that a decimal column's values have needed.
  std::map<std::string, Digits> digits_;
  bool spells_key_ = false;
};

}  // namespace cowl::mirror
