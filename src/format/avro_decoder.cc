#include "format/avro_decoder.h"

#include <absl/container/flat_hash_set.h>
#include <absl/strings/ascii.h>
#include <arrow/api.h>

#include "format/avro_container.h"
#include "format/decimal_bytes.h"

namespace cowl {
namespace {

void Skip(const AvroType& type, ByteReader& in, int depth = 0) {
  constexpr int kMostRecursions = 200;
  switch (type.kind) {
    case AvroType::kNull:
      return;
    case AvroType::kBoolean:
    case AvroType::kInt:
    case AvroType::kLong:
    case AvroType::kEnum:
      in.Varint();
      return;
    case AvroType::kFloat:
    case AvroType::kDouble:
      in.Take(type.kind == AvroType::kFloat ? 4 : 8);
      return;
    case AvroType::kBytes:
    case AvroType::kString:
    case AvroType::kFixed:
      in.Take(type.kind == AvroType::kFixed ? type.size : in.Zigzag());
      return;
    case AvroType::kRecord:
      for (const AvroTypePtr& field : type.children) Skip(*field, in, depth);
      return;
    case AvroType::kRecursion:
      return depth < kMostRecursions && in.ok() ? Skip(*type.enclosing, in, depth + 1) : in.Fail();
    case AvroType::kUnion: {
      const auto branch = static_cast<uint64_t>(in.Zigzag());
      return branch < type.children.size() ? Skip(*type.children[branch], in, depth) : in.Fail();
    }
    default:
      while (int64_t count = ReadBlockCount(in)) {
        const int64_t before = in.remaining();
        while (count-- > 0) {
          if (type.kind == AvroType::kMap) in.Take(in.Zigzag());
          Skip(*type.children[0], in, depth);
          if (in.remaining() == before) return in.Fail();  // Items of no bytes have no bound.
        }
      }
  }
}

// One Arrow array being built, or a field being passed over.
class ColumnDecoder {
 public:
  ColumnDecoder(const AvroType& outer, TypePtr arrow_type)
      : outer_(&outer),
        type_(&outer.NonNull()),
        arrow_type_(std::move(arrow_type)),
        kind_(type_->kind),
        branches_(outer.kind == AvroType::kUnion ? outer.children.size() : 0),
        null_branch_(outer.NullBranch()) {
    if (!arrow_type_) return;
    width_ = arrow_type_->byte_width();
    is_decimal_ = arrow_type_->id() == arrow::Type::DECIMAL128;
    if (kind_ == AvroType::kMap) {
      static const AvroType key{.kind = AvroType::kString};
      children_.emplace_back(key, arrow::utf8());
      children_.emplace_back(*type_->children[0], arrow_type_->field(0)->type()->field(1)->type());
      return;
    }
    // The Arrow type has the kept children, in order.
    int next = 0;
    for (size_t i = 0; i < type_->children.size(); ++i) {
      const bool is_kept =
          next < arrow_type_->num_fields() &&
          (kind_ == AvroType::kRecord  ? arrow_type_->field(next)->name() == type_->names[i]
           : kind_ == AvroType::kUnion ? type_->children[i]->kind != AvroType::kNull
                                       : true);
      children_.emplace_back(*type_->children[i],
                             is_kept ? arrow_type_->field(next++)->type() : nullptr);
    }
  }

  bool kept() const { return arrow_type_ != nullptr; }

  void Reserve(int64_t rows) {
    if (!kept()) return;
    if (width_ > 0) {
      values_.reserve(rows * width_);
    } else {
      offsets_.reserve(rows + 1);
    }
  }

  void Read(ByteReader& in) {
    if (branches_ > 0) {
      const auto branch = static_cast<uint64_t>(in.Zigzag());
      if (branch >= branches_) return in.Fail();
      if (branch == null_branch_) return AddNull();
      if (kind_ == AvroType::kUnion) return ReadBranch(branch, in);
    }
    if (!kept()) {
      return kind_ == AvroType::kString ? void(in.Take(in.Zigzag())) : Skip(*type_, in);
    }
    switch (kind_) {
      case AvroType::kNull:
        return AddNull();
      case AvroType::kBoolean:
        values_.push_back(static_cast<char>(in.Byte() != 0));
        break;
      case AvroType::kInt:
        PutLittleEndian(values_, static_cast<int32_t>(in.Zigzag()));
        break;
      case AvroType::kLong:
        PutLittleEndian(values_, in.Zigzag());
        break;
      case AvroType::kFloat:
      case AvroType::kDouble:
        values_.append(in.Take(width_));
        break;
      case AvroType::kString:
      case AvroType::kBytes:
        AddBytes(in.Take(in.Zigzag()), in);
        break;
      case AvroType::kFixed:
        AddBytes(in.Take(type_->size), in);
        break;
      case AvroType::kEnum: {
        const auto index = static_cast<uint64_t>(in.Zigzag());
        if (index >= type_->names.size()) return in.Fail();
        AddBytes(type_->names[index], in);
        break;
      }
      case AvroType::kRecord:
        for (ColumnDecoder& child : children_) child.Read(in);
        break;
      default:
        ReadItems(in);
    }
    ++length_;
  }

  std::optional<std::string_view> Last() const {
    if (!nulls_.empty() && nulls_.back() == length_ - 1) return std::nullopt;
    const bool is_text = kind_ == AvroType::kString || kind_ == AvroType::kEnum;
    return is_text ? std::string_view(values_).substr(offsets_[length_ - 1]) : "";
  }

  std::shared_ptr<arrow::ArrayData> Finish() {
    auto data = arrow::ArrayData::Make(arrow_type_, length_, {nullptr}, nulls_.size());
    if (!nulls_.empty() && kind_ != AvroType::kNull) {
      std::string bits((length_ + 7) / 8, '\xFF');
      for (const int64_t row : nulls_) bits[row / 8] &= ~(1 << row % 8);
      data->buffers[0] = arrow::Buffer::FromString(std::move(bits));
    }
    if (kind_ == AvroType::kBoolean) {
      std::string bits((length_ + 7) / 8, '\0');
      for (int64_t row = 0; row < length_; ++row) bits[row / 8] |= values_[row] << row % 8;
      values_ = std::move(bits);
    }
    if (HasOffsets()) data->buffers.push_back(arrow::Buffer::FromVector(std::move(offsets_)));
    if (children_.empty() && kind_ != AvroType::kNull && !IsStruct()) {
      // A short string's bytes would lie inside it, unaligned.
      if (values_.size() < 64) values_.resize(64);
      data->buffers.push_back(arrow::Buffer::FromString(std::move(values_)));
    }
    for (ColumnDecoder& child : children_) {
      if (child.kept()) data->child_data.push_back(child.Finish());
    }
    if (kind_ == AvroType::kMap) {
      data->child_data = {arrow::ArrayData::Make(
          arrow_type_->field(0)->type(), data->child_data[0]->length, {nullptr}, data->child_data)};
    }
    *this = ColumnDecoder(*outer_, arrow_type_);
    return data;
  }

 private:
  bool IsStruct() const { return kind_ == AvroType::kRecord || kind_ == AvroType::kUnion; }
  bool HasOffsets() const { return width_ < 0 && !IsStruct() && kind_ != AvroType::kNull; }

  void ReadBranch(size_t branch, ByteReader& in) {
    if (!kept()) return Skip(*type_->children[branch], in);
    for (size_t i = 0; i < children_.size(); ++i)
      i == branch ? children_[i].Read(in) : children_[i].AddNull();
    ++length_;
  }

  void AddBytes(std::string_view bytes, ByteReader& in) {
    if (!is_decimal_) {
      values_.append(bytes);
      if (values_.size() > INT32_MAX) return in.Fail();
      return offsets_.push_back(static_cast<int32_t>(values_.size()));
    }
    if (bytes.empty() || bytes.size() > kMostDecimalBytes) return in.Fail();
    PutLittleEndian(values_, ReadUnscaled(reinterpret_cast<const uint8_t*>(bytes.data()),
                                          static_cast<int>(bytes.size())));
  }

  void ReadItems(ByteReader& in) {
    while (int64_t count = ReadBlockCount(in)) {
      const int64_t before = in.remaining();
      while (count-- > 0) {
        for (ColumnDecoder& child : children_) child.Read(in);
        if (in.remaining() == before || !in.ok()) return in.Fail();
      }
    }
    offsets_.push_back(static_cast<int32_t>(children_[0].length_));
  }

  void AddNull() {
    if (!kept()) return;
    nulls_.push_back(length_);
    AddFiller();
  }

  void AddFiller() {
    if (IsStruct()) {
      for (ColumnDecoder& child : children_) {
        const bool nullable =
            !child.kept() || child.null_branch_ != kNoBranch || child.kind_ == AvroType::kNull;
        nullable ? child.AddNull() : child.AddFiller();
      }
    } else if (HasOffsets()) {
      offsets_.push_back(offsets_.back());
    } else {
      values_.append(std::max(width_, 1), '\0');
    }
    ++length_;
  }

  static constexpr uint64_t kNoBranch = -1;

  const AvroType* outer_;
  const AvroType* type_;
  TypePtr arrow_type_;
  AvroType::Kind kind_;
  uint64_t branches_;
  uint64_t null_branch_;
  int width_ = -1;
  bool is_decimal_ = false;

  int64_t length_ = 0;
  std::string values_;
  std::vector<int32_t> offsets_ = {0};
  std::vector<int64_t> nulls_;
  std::vector<ColumnDecoder> children_;
};

class Decoder : public AvroDecoder {
 public:
  Decoder(AvroTypePtr record, SchemaPtr schema, std::vector<ColumnDecoder> columns, bool checks_end)
      : record_(std::move(record)),
        schema_(std::move(schema)),
        columns_(std::move(columns)),
        checks_end_(checks_end) {}

  const SchemaPtr& schema() const override { return schema_; }

  void Reserve(int64_t rows) override {
    for (ColumnDecoder& column : columns_) column.Reserve(rows);
  }

  Status Append(std::string_view records, int64_t count) override {
    ByteReader in(records);
    for (; count > 0 && in.ok(); --count, ++rows_) {
      for (ColumnDecoder& column : columns_) column.Read(in);
    }
    if (checks_end_ && in.remaining() > 0) in.Fail();
    return in.ok() ? Status::OK() : Status::Invalid("an Avro record does not match its schema");
  }

  std::optional<std::string_view> Last(int column) const override {
    return std::ranges::find_if(
               columns_, [&](const ColumnDecoder& one) { return one.kept() && column-- == 0; })
        ->Last();
  }

  BatchPtr Finish() override {
    arrow::ArrayDataVector arrays;
    for (ColumnDecoder& column : columns_) {
      if (column.kept()) arrays.push_back(column.Finish());
    }
    return arrow::RecordBatch::Make(schema_, std::exchange(rows_, 0), std::move(arrays));
  }

 private:
  AvroTypePtr record_;  // The columns point into it.
  SchemaPtr schema_;
  std::vector<ColumnDecoder> columns_;
  bool checks_end_;
  int64_t rows_ = 0;
};

}  // namespace

Result<std::unique_ptr<AvroDecoder>> AvroDecoder::Make(AvroTypePtr record,
                                                       const std::vector<std::string>& wanted) {
  ARROW_ASSIGN_OR_RAISE(const SchemaPtr all, AvroToArrow(*record));
  absl::flat_hash_set<std::string> names;
  for (const std::string& name : wanted) names.insert(absl::AsciiStrToLower(name));
  arrow::FieldVector fields;
  std::vector<ColumnDecoder> columns;
  for (int i = 0; i < all->num_fields(); ++i) {
    const bool keep = names.contains(absl::AsciiStrToLower(all->field(i)->name()));
    if (keep) fields.push_back(all->field(i));
    columns.emplace_back(*record->NonNull().children[i], keep ? all->field(i)->type() : nullptr);
  }
  while (!columns.empty() && !columns.back().kept()) columns.pop_back();
  return std::make_unique<Decoder>(std::move(record), arrow::schema(fields), std::move(columns),
                                   /*checks_end=*/false);
}

Result<std::unique_ptr<AvroDecoder>> AvroDecoder::ForInput(AvroTypePtr record,
                                                           const arrow::DataType* wanted) {
  const AvroType& fields = record->NonNull();
  if (record->kind != AvroType::kRecord) return Status::Invalid("the Avro schema is not a record");
  ARROW_ASSIGN_OR_RAISE(const TypePtr type, InputType(fields, wanted));
  std::vector<ColumnDecoder> columns;
  int next = 0;
  for (size_t i = 0; i < fields.names.size(); ++i) {
    const bool is_kept = next < type->num_fields() && type->field(next)->name() == fields.names[i];
    columns.emplace_back(*fields.children[i], is_kept ? type->field(next++)->type() : nullptr);
  }
  return std::make_unique<Decoder>(std::move(record), arrow::schema(type->fields()),
                                   std::move(columns), /*checks_end=*/true);
}

}  // namespace cowl
