// ORC's own reader rather than Arrow's, whose nanoseconds overflow outside the years 1678 to 2261.
#include "connectors/files/orc_file.h"

#include <arrow/api.h>
#include <arrow/io/interfaces.h>
#include <orc/OrcFile.hh>

#include "format/avro_schema.h"

namespace cowl {
namespace {

class OrcBytes : public orc::InputStream {
 public:
  OrcBytes(FilePtr file, int64_t size) : file_(std::move(file)), size_(size) {}

  uint64_t getLength() const override { return size_; }
  uint64_t getNaturalReadSize() const override { return 256 << 10; }
  const std::string& getName() const override { return name_; }
  void read(void* out, uint64_t length, uint64_t offset) override {
    const Result<int64_t> count = file_->ReadAt(offset, length, out);
    if (!count.ok() || *count != length) throw orc::ParseError("the file is cut short");
  }

 private:
  const FilePtr file_;
  const int64_t size_;
  const std::string name_ = "the file";
};

Result<TypePtr> TypeOfOrc(const orc::Type& type, int depth) {
  using arrow::TimeUnit;
  static const std::map<orc::TypeKind, TypePtr> plain = {
      {orc::BOOLEAN, arrow::boolean()},
      {orc::BYTE, arrow::int32()},
      {orc::SHORT, arrow::int32()},
      {orc::INT, arrow::int32()},
      {orc::LONG, arrow::int64()},
      {orc::FLOAT, arrow::float32()},
      {orc::DOUBLE, arrow::float64()},
      {orc::STRING, arrow::utf8()},
      {orc::VARCHAR, arrow::utf8()},
      {orc::CHAR, arrow::utf8()},
      {orc::BINARY, arrow::binary()},
      {orc::DATE, arrow::date32()},
      {orc::TIMESTAMP, arrow::timestamp(TimeUnit::MICRO)},
      {orc::TIMESTAMP_INSTANT, arrow::timestamp(TimeUnit::MICRO, "UTC")}};
  const orc::TypeKind kind = type.getKind();
  if (plain.contains(kind)) return plain.at(kind);
  // Hive 0.11's decimals have no size, and are read with six digits after the point.
  if (kind == orc::DECIMAL) {
    return type.getPrecision() == 0
               ? arrow::decimal128(38, 6)
               : arrow::Decimal128Type::Make(type.getPrecision(), type.getScale());
  }
  if (kind != orc::LIST && kind != orc::MAP && kind != orc::STRUCT)
    return Status::NotImplemented("ORC's ", type.toString().substr(0, 80), " is not supported");
  if (depth > kMaxNesting) return Status::Invalid("it is nested over ", kMaxNesting, " deep");
  arrow::FieldVector fields;
  for (size_t i = 0; i < type.getSubtypeCount(); ++i) {
    ARROW_ASSIGN_OR_RAISE(const TypePtr child, TypeOfOrc(*type.getSubtype(i), depth + 1));
    fields.push_back(arrow::field(kind == orc::STRUCT ? type.getFieldName(i) : "element", child));
  }
  return kind == orc::STRUCT ? arrow::struct_(fields)
         : kind == orc::LIST ? arrow::list(fields.at(0))
                             : arrow::map(fields.at(0)->type(), fields.at(1)->type());
}

class OrcFile : public BatchFile {
 public:
  Status Open(FilePtr file) {
    ARROW_ASSIGN_OR_RAISE(const int64_t size, file->GetSize());
    reader_ = orc::createReader(std::make_unique<OrcBytes>(std::move(file), size), {});
    if (reader_->getType().getKind() != orc::STRUCT)
      return Status::Invalid("the ORC file's rows are not structs");
    ARROW_ASSIGN_OR_RAISE(type_, TypeOfOrc(reader_->getType(), 0));
    schema = arrow::schema(type_->fields());
    if (schema->GetFieldIndex("originalTransaction") >= 0 && schema->GetFieldIndex("row") >= 0)
      return Status::NotImplemented("it is part of a transactional Hive table; export its rows");
    rows = static_cast<int64_t>(reader_->getNumberOfRows());
    if (reader_->getWriterId() == orc::ORC_JAVA_WRITER) metadata[kLegacyDatesKey] = "";
    return Status::OK();
  }

  Result<BatchPtr> Next() override {
    if (!rows_) {
      rows_ = reader_->createRowReader(orc::RowReaderOptions());
      batch_ = rows_->createRowBatch(2048);
    }
    if (!rows_->next(*batch_)) return nullptr;
    ARROW_ASSIGN_OR_RAISE(const auto builder, arrow::MakeBuilder(type_));
    for (size_t row = 0; row < batch_->numElements; ++row)
      ARROW_RETURN_NOT_OK(Append(*batch_, row, *type_, *builder));
    ARROW_ASSIGN_OR_RAISE(const ArrayPtr built, builder->Finish());
    return arrow::RecordBatch::Make(schema, built->length(), built->data()->child_data);
  }

 private:
  template <typename Builder, typename Batch>
  static Status AppendFrom(const orc::ColumnVectorBatch& batch, int64_t row,
                           arrow::ArrayBuilder& builder) {
    return static_cast<Builder&>(builder).Append(
        static_cast<typename Builder::value_type>(static_cast<const Batch&>(batch).data[row]));
  }

  Status Append(const orc::ColumnVectorBatch& batch, int64_t row, const arrow::DataType& type,
                arrow::ArrayBuilder& builder) {
    using arrow::Type;
    using Longs = orc::LongVectorBatch;
    if (row < 0 || row >= batch.numElements) return Status::Invalid("the ORC file is damaged");
    if (batch.hasNulls && batch.notNull[row] == 0) return builder.AppendNull();
    switch (type.id()) {
      case Type::BOOL:
        return AppendFrom<arrow::BooleanBuilder, Longs>(batch, row, builder);
      case Type::INT32:
        return AppendFrom<arrow::Int32Builder, Longs>(batch, row, builder);
      case Type::INT64:
        return AppendFrom<arrow::Int64Builder, Longs>(batch, row, builder);
      case Type::DATE32:
        return AppendFrom<arrow::Date32Builder, Longs>(batch, row, builder);
      case Type::FLOAT:
        return AppendFrom<arrow::FloatBuilder, orc::DoubleVectorBatch>(batch, row, builder);
      case Type::DOUBLE:
        return AppendFrom<arrow::DoubleBuilder, orc::DoubleVectorBatch>(batch, row, builder);
      case Type::STRING:
      case Type::BINARY: {
        const auto& texts = static_cast<const orc::StringVectorBatch&>(batch);
        return static_cast<arrow::BinaryBuilder&>(builder).Append(
            std::string_view(texts.data[row], texts.length[row]));
      }
      case Type::TIMESTAMP: {
        const auto& times = static_cast<const orc::TimestampVectorBatch&>(batch);
        if (std::abs(times.data[row] / 10) > 900'000'000'000)
          return Status::Invalid("a time is over 280,000 years from today");
        has_cut_nanoseconds |= times.nanoseconds[row] % 1000 != 0;
        return static_cast<arrow::TimestampBuilder&>(builder).Append(times.data[row] * 1'000'000 +
                                                                     times.nanoseconds[row] / 1000);
      }
      case Type::DECIMAL128: {
        const auto* narrow = dynamic_cast<const orc::Decimal64VectorBatch*>(&batch);
        const orc::Int128 value =
            narrow != nullptr ? narrow->values[row]
                              : static_cast<const orc::Decimal128VectorBatch&>(batch).values[row];
        return static_cast<arrow::Decimal128Builder&>(builder).Append(
            arrow::Decimal128(value.getHighBits(), value.getLowBits()));
      }
      default:
        return AppendNested(batch, row, type, builder);
    }
  }

  Status AppendNested(const orc::ColumnVectorBatch& batch, int64_t row, const arrow::DataType& type,
                      arrow::ArrayBuilder& builder) {
    if (const auto* members = dynamic_cast<const orc::StructVectorBatch*>(&batch)) {
      for (int i = 0; i < type.num_fields(); ++i)
        ARROW_RETURN_NOT_OK(
            Append(*members->fields[i], row, *type.field(i)->type(), *builder.child(i)));
      return static_cast<arrow::StructBuilder&>(builder).Append();
    }
    if (const auto* lists = dynamic_cast<const orc::ListVectorBatch*>(&batch)) {
      auto& list = static_cast<arrow::ListBuilder&>(builder);
      ARROW_RETURN_NOT_OK(list.Append());
      for (int64_t i = lists->offsets[row]; i < lists->offsets[row + 1]; ++i)
        ARROW_RETURN_NOT_OK(
            Append(*lists->elements, i, *type.field(0)->type(), *list.value_builder()));
      return Status::OK();
    }
    const auto& maps = static_cast<const orc::MapVectorBatch&>(batch);
    const auto& sides = static_cast<const arrow::MapType&>(type);
    auto& map = static_cast<arrow::MapBuilder&>(builder);
    ARROW_RETURN_NOT_OK(map.Append());
    for (int64_t i = maps.offsets[row]; i < maps.offsets[row + 1]; ++i) {
      ARROW_RETURN_NOT_OK(Append(*maps.keys, i, *sides.key_type(), *map.key_builder()));
      ARROW_RETURN_NOT_OK(Append(*maps.elements, i, *sides.item_type(), *map.item_builder()));
    }
    return map.key_builder()->null_count() == 0 ? Status::OK()
                                                : Status::Invalid("a map's key is null");
  }

  TypePtr type_;
  std::unique_ptr<orc::Reader> reader_;
  std::unique_ptr<orc::RowReader> rows_;
  std::unique_ptr<orc::ColumnVectorBatch> batch_;
};

}  // namespace

Result<std::unique_ptr<BatchFile>> OpenOrcFile(FilePtr file) {
  auto self = std::make_unique<OrcFile>();
  ARROW_RETURN_NOT_OK(self->Open(std::move(file)));
  return self;
}

}  // namespace cowl
