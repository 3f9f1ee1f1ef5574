#include "sql/engine/printer.h"

#include <ostream>

#include <absl/strings/ascii.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_replace.h>
#include <duckdb/common/box_renderer.hpp>
#include <duckdb/common/types/column/column_data_collection.hpp>
#include <duckdb/common/vector_operations/vector_operations.hpp>

namespace cowl {
namespace {

using duckdb::idx_t;
using duckdb::LogicalType;
using duckdb::LogicalTypeId;

void AppendJsonString(std::string_view text, std::string& out) {
  out.push_back('"');
  for (const char c : text) {
    if (c == '\n') {
      out += "\\n";
    } else if (static_cast<uint8_t>(c) < 0x20) {
      absl::StrAppendFormat(&out, "\\u%04x", c);
    } else {
      if (c == '"' || c == '\\') out.push_back('\\');
      out.push_back(c);
    }
  }
  out.push_back('"');
}

// Numbers keep every digit. JSON has no NaN or infinity, so those are strings.
void AppendJsonScalar(const LogicalType& type, std::string_view text, std::string& out) {
  const bool is_number = type.IsNumeric() && absl::ascii_isdigit(text.back());
  if (!is_number && type.id() != LogicalTypeId::BOOLEAN) return AppendJsonString(text, out);
  // A decimal with no whole digits prints as `.5`.
  if (const size_t point = text.starts_with('-'); text[point] == '.') {
    out.append(text.substr(0, point)).push_back('0');
    text.remove_prefix(point);
  }
  out.append(text);
}

void AppendJson(duckdb::ClientContext& client, const duckdb::Value& value, std::string& out) {
  const auto text_of = [&](const duckdb::Value& scalar) {
    return duckdb::StringValue::Get(scalar.CastAs(client, LogicalType::VARCHAR));
  };
  const LogicalTypeId id = value.type().id();
  if (value.IsNull()) {
    out += "null";
  } else if (id == LogicalTypeId::LIST || id == LogicalTypeId::ARRAY) {
    out.push_back('[');
    for (const duckdb::Value& item : id == LogicalTypeId::LIST
                                         ? duckdb::ListValue::GetChildren(value)
                                         : duckdb::ArrayValue::GetChildren(value)) {
      if (out.back() != '[') out.push_back(',');
      AppendJson(client, item, out);
    }
    out.push_back(']');
  } else if (id == LogicalTypeId::STRUCT || id == LogicalTypeId::MAP) {
    const bool is_map = id == LogicalTypeId::MAP;
    const auto& members =
        is_map ? duckdb::MapValue::GetChildren(value) : duckdb::StructValue::GetChildren(value);
    out.push_back('{');
    for (idx_t i = 0; i < members.size(); ++i) {
      if (i > 0) out.push_back(',');
      AppendJsonString(is_map ? text_of(duckdb::StructValue::GetChildren(members[i])[0])
                              : duckdb::StructType::GetChildName(value.type(), i),
                       out);
      out.push_back(':');
      AppendJson(client, is_map ? duckdb::StructValue::GetChildren(members[i])[1] : members[i],
                 out);
    }
    out.push_back('}');
  } else {
    AppendJsonScalar(value.type(), text_of(value), out);
  }
}

// An empty string is quoted, which tells it from null.
void AppendCsv(std::string_view text, std::string& out) {
  if (!text.empty() && text.find_first_of(",\"\r\n") == std::string_view::npos) {
    out.append(text);
  } else {
    out.append("\"").append(absl::StrReplaceAll(text, {{"\"", "\"\""}})).append("\"");
  }
}

void AppendRows(duckdb::ClientContext& client, duckdb::DataChunk& chunk,
                const std::vector<std::string>& json_keys, std::string& out) {
  const bool json = !json_keys.empty();
  duckdb::DataChunk texts;
  texts.Initialize(client, duckdb::vector<LogicalType>(chunk.ColumnCount(), LogicalType::VARCHAR));
  for (idx_t c = 0; c < chunk.ColumnCount(); ++c) {
    if (json && chunk.data[c].GetType().IsNested()) continue;
    duckdb::VectorOperations::Cast(client, chunk.data[c], texts.data[c], chunk.size());
    texts.data[c].Flatten(chunk.size());
  }
  for (idx_t row = 0; row < chunk.size(); ++row) {
    for (idx_t c = 0; c < chunk.ColumnCount(); ++c) {
      const LogicalType& type = chunk.data[c].GetType();
      out += json ? json_keys[c] : c > 0 ? "," : "";
      if (json && type.IsNested()) {
        AppendJson(client, chunk.GetValue(c, row), out);
      } else if (duckdb::FlatVector::IsNull(texts.data[c], row)) {
        out += json ? "null" : "";
      } else {
        const auto& cell = duckdb::FlatVector::GetData<duckdb::string_t>(texts.data[c])[row];
        const std::string_view text(cell.GetData(), cell.GetSize());
        json ? AppendJsonScalar(type, text, out) : AppendCsv(text, out);
      }
    }
    out += json ? "}\n" : "\n";
  }
}

Status PrintLines(Engine& engine, duckdb::QueryResult& result, bool json, bool with_header,
                  std::ostream& out) {
  std::string text;
  std::vector<std::string> json_keys;
  for (idx_t c = 0; c < result.names.size(); ++c) {
    if (json) {
      AppendJsonString(result.names[c], json_keys.emplace_back(c == 0 ? "{" : ","));
      json_keys.back().push_back(':');
    } else if (with_header) {
      AppendCsv(result.names[c], text);
      text.push_back(c + 1 < result.names.size() ? ',' : '\n');
    }
  }
  while (out) {
    ARROW_ASSIGN_OR_RAISE(const auto chunk, engine.Fetch(result));
    if (chunk) AppendRows(engine.client(), *chunk, json_keys, text);
    out << std::exchange(text, {});
    if (!chunk) break;
  }
  return Status::OK();
}

// A table is for people, and laying it out takes all of its rows at once.
Status PrintTable(Engine& engine, duckdb::QueryResult& result, std::ostream& out) {
  constexpr idx_t kMostRows = 10'000;
  duckdb::ColumnDataCollection rows(duckdb::Allocator::DefaultAllocator(), result.types);
  idx_t total = 0;
  while (true) {
    ARROW_ASSIGN_OR_RAISE(const auto chunk, engine.Fetch(result));
    if (!chunk) break;
    total += chunk->size();
    chunk->SetCardinality(std::min(chunk->size(), kMostRows - rows.Count()));
    if (chunk->size() > 0) rows.Append(*chunk);
  }
  duckdb::BoxRendererConfig config;
  config.max_rows = kMostRows;
  config.max_width = 1'000'000;
  config.max_col_width = 1000;
  out << duckdb::BoxRenderer(config).ToString(engine.client(), result.names, rows);
  if (total > kMostRows) {
    out << "The first " << kMostRows << " of " << total
        << " rows; the csv and jsonl formats print all.\n";
  }
  return Status::OK();
}

}  // namespace

Status PrintResult(Engine& engine, duckdb::QueryResult& result, OutputFormat format,
                   std::ostream& out, bool with_header) {
  ARROW_RETURN_NOT_OK(CatchingDuckDb([&] {
    return format == OutputFormat::kTable
               ? PrintTable(engine, result, out)
               : PrintLines(engine, result, format == OutputFormat::kJsonl, with_header, out);
  }));
  return out.flush() ? Status::OK() : Status::IOError("cannot write the result; is the disk full?");
}

}  // namespace cowl
