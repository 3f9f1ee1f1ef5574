#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <arrow/io/type_fwd.h>
#include <parquet/type_fwd.h>

#include "base/status.h"

namespace cowl {

constexpr const char* kMinKeyFooter = "hoodie_min_record_key";
constexpr const char* kMaxKeyFooter = "hoodie_max_record_key";
constexpr const char* kBloomFooter = "org.apache.hudi.bloomfilter";
constexpr const char* kBloomTypeFooter = "hoodie_bloom_filter_type_code";
/// Names a column that equals `_hoodie_record_key` in every row, so only one need be decoded.
constexpr const char* kKeyColumnFooter = "cowl.record_key_column";

/// The zone given to INT96 timestamps: UTC, spelled so that they can be told from others.
constexpr const char* kInt96Zone = "+00:00";

/// A struct, list or map with other members. Any other field is left as it is.
FieldPtr WithChildren(const FieldPtr& field, const arrow::FieldVector& children);

/// Gives the columns the schema's types, which must have the same layouts.
Result<BatchPtr> ViewAs(const SchemaPtr& schema, int64_t rows, arrow::ArrayVector columns);

/// Ends a file: the footer's checksum, in bytes that no offset points to, and then the footer.
Status WriteFooter(const parquet::FileMetaData& footer, arrow::io::OutputStream& out);

struct ColumnStatistics {
  /// The least and the greatest value, or null if they are not recorded.
  ArrayPtr bounds;
  std::optional<int64_t> nulls;
};

/// A base file, a Parquet log block or an input file. Errors name it. For one thread at a time.
class ParquetFile {
 public:
  static Result<std::shared_ptr<ParquetFile>> Open(
      std::shared_ptr<arrow::io::RandomAccessFile> file, std::string name);
  ~ParquetFile();

  const std::string& name() const { return name_; }
  const SchemaPtr& schema() const { return schema_; }
  int64_t rows() const;
  int row_groups() const;
  int64_t RowsIn(int row_group) const;
  /// Which of `parts` equal shares of the file's rows a row group falls in.
  int PartOf(int row_group, int parts) const;
  int64_t FirstRowOf(int row_group) const { return first_rows_[row_group]; }

  std::optional<std::string_view> Footer(const std::string& key) const;
  /// False only if the footer's key range or bloom filter rules out every one of the keys.
  bool MayContainAny(const std::vector<std::string_view>& keys) const;
  ColumnStatistics Statistics(int row_group, int column) const;

  /// Streams top-level columns in batches of a few megabytes. The reader must not outlive this.
  /// With `and_next`, the file is told that the same columns of the next row group will be read.
  Result<std::unique_ptr<arrow::RecordBatchReader>> Read(int row_group,
                                                         const std::vector<int>& columns,
                                                         bool and_next = false);

 private:
  ParquetFile();
  void Announce(int first_group, int end_group, const std::vector<int>& leaves);

  std::shared_ptr<arrow::io::RandomAccessFile> file_;
  std::string name_;
  std::unique_ptr<parquet::arrow::FileReader> reader_;
  std::shared_ptr<parquet::FileMetaData> metadata_;
  SchemaPtr schema_;
  std::vector<int64_t> first_rows_;
};

}  // namespace cowl
