#pragma once

#include <array>
#include <functional>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "format/text_values.h"

// CSV and JSON carry no types, so files are read twice: once to learn what every value of a column
// looks like, and once to convert.

namespace cowl {

/// What all the values of a column could be.
class ValueProfile {
 public:
  /// `is_text`: a JSON string, which stays text unless the table's column says otherwise.
  void See(std::string_view value, bool is_text);

  /// The decimal mark that these values prove, if any.
  std::optional<DecimalMark> ProvenMark() const;
  std::optional<DateOrder> ProvenOrder() const;

  struct Choice {
    TypePtr type;
    Spelling spelling;
  };
  /// `stored` is the table's type, or null for a new column. `hints` fills in what the values leave
  /// open; if it cannot, that is an error.
  Result<Choice> Choose(const TypePtr& stored, const InputOptions& hints) const;

  /// What the user should know of reading these values as `type`; empty if nothing.
  std::string Caveat(const arrow::DataType& type, bool is_new) const;

  bool has_slashed_years() const { return slashed_years_; }

  /// A new key column is typed only if each value is spelled as its type would spell it.
  bool is_key = false;

 private:
  struct Numbers {
    bool possible = true;
    bool integers = true;
    bool fit_long = true;
    bool fit_int = true;
    bool fit_double = true;
    bool need_double = false;
    bool codes = false;
    bool whole = true;
    int whole_digits = 0;
    int fraction_digits = 0;

    void Add(const PlainNumber& number);
    TypePtr Type() const;
  };

  bool HasType() const;
  void SeeKey(std::string_view value);
  void SeeNumber(std::string_view value);
  void SeeDate(std::string_view value);
  Result<DecimalMark> ChooseMark(const InputOptions& hints) const;

  bool any_ = false;
  bool text_ = false;
  bool booleans_ = true;
  /// By DecimalMark.
  std::array<Numbers, 2> numbers_;
  std::string two_way_number_;
  /// By DateOrder.
  std::array<bool, 2> dates_ = {true, true};
  bool has_time_ = false;
  bool has_offset_ = false;
  bool slashed_years_ = false;
  bool has_nanoseconds_ = false;
  /// For a key: whether all values are the usual texts of whole numbers, of doubles, or of others.
  std::array<bool, 3> are_usual_ = {true, true, true};

  std::string null_word_;
  /// The first value that left the column no type but text.
  std::string stray_;
  /// Values that are or resemble numbers or dates, less the others.
  int64_t numeric_lead_ = 0;
};

/// The tree of columns that files hold. Names match in any letter case.
struct Shape {
  /// Past this, or with a name that Avro forbids, an object below the top is taken for a map.
  static constexpr size_t kMostMembers = 1000;

  Shape& Member(std::string_view name);
  const Shape* Find(std::string_view name) const;
  Shape& Item();

  std::string name;
  ValueProfile values;
  bool has_scalars = false;
  bool has_objects = false;
  bool is_map = false;
  std::vector<std::unique_ptr<Shape>> members;
  absl::flat_hash_map<std::string, Shape*> by_name;
  std::unique_ptr<Shape> item;
  /// Of the top: the names of the key's columns.
  std::vector<std::string> keys;
  /// Of the top: the members that have other names here.
  std::set<std::string> renamed;
};

/// How to convert one column, or one part of a nested one.
struct ColumnPlan {
  /// The index of the member with this name, or -1.
  int Find(std::string_view name) const;

  FieldPtr field;
  Spelling spelling;
  /// A struct's members, or the one item of a list or a map.
  std::vector<ColumnPlan> children;
  absl::flat_hash_map<std::string, int> by_name;
};

struct PlanOptions {
  InputOptions input;
  std::vector<std::string> partition;
  /// Whether the table's readers know timestamps without a zone.
  bool local_timestamps = true;
  std::function<void(const std::string&)> notice;
};

/// Plans a struct with the stored columns, widened where the values need it, and then the new ones.
Result<ColumnPlan> PlanColumns(const Shape& root, const arrow::FieldVector& stored,
                               PlanOptions options);

/// Says what a column is named, whose own name no table can have.
std::string RenamingNotice(const std::string& name);

/// Appends a cell or a JSON scalar. Errors name the column and the value.
Status AppendCell(std::string_view text, const ColumnPlan& plan, arrow::ArrayBuilder& builder);

}  // namespace cowl
