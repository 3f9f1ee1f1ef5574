#include "mirror/projection.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <arrow/api.h>

#include "base/columns.h"
#include "format/avro_schema.h"
#include "format/meta_columns.h"
#include "sql/dialect/types.h"
#include "write/table_types.h"

namespace cowl::mirror {
namespace {

// The columns that a table gains for its key.
constexpr const char* kRowIdColumn = "_cowl_row";
constexpr const char* kShardColumn = "_cowl_shard";

Result<std::vector<Token>> TokensOf(const std::string& text) {
  Tokenizer tokenizer(text);
  ARROW_ASSIGN_OR_RAISE(auto tokens, tokenizer.Next({Dialect::kFlink}));
  if (!tokenizer.AtEnd() || text.ends_with(';'))
    return Status::Invalid("it cannot have a semicolon");
  return tokens;
}

Result<DeclaredTable> DeclareInput(const ColumnUse& use, const TableCheckpoint& checkpoint) {
  DeclaredTable input;
  for (const Column& column : checkpoint.columns) {
    ARROW_ASSIGN_OR_RAISE(const TypePtr type, TypeOf(column));
    input.columns.push_back(arrow::field(column.name, type));
  }
  for (const auto& [name, key] : {std::pair("__namespace_name__", "database_name"),
                                  {"__schema_name__", "schema_name"},
                                  {"__table_name__", "table_name"}}) {
    if (!use.Mentions(name)) continue;
    input.columns.push_back(arrow::field(name, arrow::utf8()));
    input.metadata[name] = key;
  }
  if (checkpoint.is_keyless || checkpoint.has_shard_key) {
    const char* name = checkpoint.is_keyless ? kRowIdColumn : kShardColumn;
    input.columns.push_back(arrow::field(name, arrow::utf8()));
    input.metadata[name] = checkpoint.is_keyless ? kRowIdMetadata : kSourceMetadata;
  }
  return input;
}

Result<std::vector<std::string>> FindColumns(const std::vector<std::string>& names,
                                             const arrow::FieldVector& output) {
  std::vector<std::string> found;
  for (const std::string& name : names) {
    const int index = FindField(output, name);
    if (index < 0)
      return Status::Invalid("the key or partition column `", name, "` is not among the columns (",
                             ListNames(output), "); add it to the projection");
    found.push_back(output[index]->name());
  }
  return found;
}

// The sources' own, under whatever names the projection gives its columns.
Result<std::vector<std::string>> InheritKey(const TableCheckpoint& checkpoint,
                                            const Projection& projection) {
  if (checkpoint.is_keyless) return std::vector<std::string>{kRowIdColumn};
  const auto& [first, source] = *checkpoint.sources.begin();
  for (const auto& [name, other] : checkpoint.sources) {
    if (other.key != source.key)
      return Status::Invalid(Dotted(first), " and ", Dotted(name),
                             " have different keys; give primary-keys in a transform");
  }
  std::vector<std::string> key = source.key;
  for (std::string& name : key) {
    const std::set<int> itself = {FindField(projection.input.columns, name)};
    const auto is_copy = [&](const FieldPtr& column) {
      return projection.transform->IsCopy(column->name()) &&
             projection.transform->SourcesOf(column->name()) == itself;
    };
    const arrow::FieldVector& output = projection.output->fields();
    const auto copy = std::ranges::find_if(output, is_copy);
    if (FindField(output, name) < 0 && copy != output.end()) name = (*copy)->name();
  }
  if (checkpoint.has_shard_key) key.insert(key.begin(), kShardColumn);
  return key;
}

Status Compile(const MirrorConfig& mirror, const Rule& rule, const std::string& list, bool is_plain,
               Projection& projection) {
  const SchemaPtr input = arrow::schema(projection.input.columns);
  ARROW_ASSIGN_OR_RAISE(projection.transform,
                        is_plain ? PickColumns(input, input->fields())
                                 : mirror.queries->Compile(input, list, rule.filter));
  ARROW_ASSIGN_OR_RAISE(const BatchPtr none, arrow::RecordBatch::MakeEmpty(input));
  ARROW_ASSIGN_OR_RAISE(const Transform::Output shaped, projection.transform->Apply(none));
  return ToTableSchema(*shaped.rows->schema(), /*all_nullable=*/true).Value(&projection.output);
}

}  // namespace

std::string StoredName(const Column& column) {
  std::string name = ToAvroName(column.name);
  if (absl::StartsWithIgnoreCase(name, "_hoodie_")) name.insert(0, "_");
  return column.version > 1 ? absl::StrCat(name, "__", column.version) : name;
}

Result<TypePtr> TypeOf(const Column& column) {
  return ParseType(column.type, PlainTimestamp::kWallTime);
}

Result<ColumnUse> ColumnUse::Of(const Rule& rule) {
  ColumnUse use;
  const std::string projection = rule.projection.empty() ? "*" : rule.projection;
  ARROW_ASSIGN_OR_RAISE(const auto list, At(TokensOf(projection), "the projection"));
  ARROW_ASSIGN_OR_RAISE(const auto filter, At(TokensOf(rule.filter), "the filter"));
  for (const Tokens tokens : {Tokens(list), Tokens(filter)}) {
    for (const Token& token : tokens) {
      if (token.is_name()) use.mentioned_.push_back(token.value);
    }
  }
  for (TokenCursor in(list); !in.AtEnd(); in.Accept(",")) {
    const Tokens item = in.TakeUntil(",");
    use.takes_all_ |= use.items_.emplace_back(SourceOf(item)) == "*";
    if (!item.empty() && item.back().is_name())
      (item.size() == 1 ? use.bare_ : use.aliases_).push_back(item.back().value);
  }
  return use;
}

std::string ColumnUse::Expand(const std::string& all) const {
  return absl::StrJoin(items_, ", ", [&](std::string* out, const std::string& item) {
    *out += item == "*" ? all : item;
  });
}

Result<Projection> Projection::Make(const MirrorConfig& mirror, const Rule& rule,
                                    const TableCheckpoint& checkpoint) {
  Projection projection;
  ARROW_ASSIGN_OR_RAISE(const ColumnUse use, ColumnUse::Of(rule));
  ARROW_ASSIGN_OR_RAISE(projection.input, DeclareInput(use, checkpoint));
  bool is_plain = rule.projection.empty() && rule.filter.empty();
  std::vector<std::string> all;
  std::set<std::string> taken;
  for (const Column& column : checkpoint.columns) {
    const std::string name = StoredName(column);
    if (!taken.insert(absl::AsciiStrToLower(name)).second)
      return Status::Invalid("two columns would be stored as `", name,
                             "`; list the columns in a transform's projection");
    is_plain &= name == column.name;
    all.push_back(BackQuoted(column.name) + " AS " + BackQuoted(name));
  }
  std::string list = use.Expand(absl::StrJoin(all, ", "));
  if (checkpoint.is_keyless || checkpoint.has_shard_key)
    absl::StrAppend(&list, ", ", BackQuoted(projection.input.columns.back()->name()));
  ARROW_RETURN_NOT_OK(At(Compile(mirror, rule, list, is_plain, projection), "the transform"));
  ARROW_ASSIGN_OR_RAISE(projection.partition,
                        FindColumns(rule.partition, projection.output->fields()));
  ARROW_ASSIGN_OR_RAISE(projection.key,
                        rule.key.empty() ? InheritKey(checkpoint, projection) : rule.key);
  ARROW_ASSIGN_OR_RAISE(projection.key, FindColumns(projection.key, projection.output->fields()));

  // A record key is text, and not just any.
  std::string spelled;
  for (std::string& name : projection.key) {
    const arrow::Type::type type = projection.output->GetFieldByName(name)->type()->id();
    const bool is_spelled = checkpoint.spells_key && name != kShardColumn &&
                            (arrow::is_binary_like(type) || !rule.key.empty());
    if ((type != arrow::Type::BINARY && !is_spelled) || !projection.transform->IsCopy(name))
      continue;
    const FieldPtr& source =
        projection.input.columns[*projection.transform->SourcesOf(name)->begin()];
    name += "_hex";
    if (FindField(projection.output->fields(), name) >= 0)
      return Status::Invalid("the column `", name, "` is needed for the key; give primary-keys");
    const std::string column = BackQuoted(source->name());
    const std::string hex = absl::StrCat(
        "HEX(", type == arrow::Type::BINARY ? column : "CAST(" + column + " AS STRING)", ")");
    absl::StrAppend(&spelled, ", ",
                    is_spelled ? absl::StrCat("CASE WHEN ", column,
                                              " IS NULL THEN 'null' ELSE 'x' || ", hex, " END")
                               : hex,
                    " AS ", BackQuoted(name));
  }
  if (!spelled.empty())
    ARROW_RETURN_NOT_OK(Compile(mirror, rule, list + spelled, false, projection));
  return projection;
}

}  // namespace cowl::mirror
