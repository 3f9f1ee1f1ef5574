// The numbers are those of fields and exceptions in Hive's hive_metastore.thrift.
#include "publish/hive/metastore.h"

#include <absl/strings/ascii.h>

#include "storage/name_nodes.h"

namespace cowl {
namespace {

using V = ThriftValue;

constexpr size_t kPartitionsPerCall = 200;

namespace table_field {
enum : int16_t {
  kName = 1,
  kDatabase = 2,
  kOwner = 3,
  kStorage = 7,
  kPartitionKeys = 8,
  kParameters = 9,
  kOriginalText = 10,
  kExpandedText = 11,
  kType = 12
};
}
namespace storage_field {
enum : int16_t {
  kColumns = 1,
  kLocation = 2,
  kInputFormat = 3,
  kOutputFormat = 4,
  kBuckets = 6,
  kSerde = 7,
  kBucketColumns = 8,
  kSortColumns = 9,
  kParameters = 10
};
}
namespace serde_field {
enum : int16_t { kLibrary = 2, kParameters = 3 };
}
namespace partition_field {
enum : int16_t { kValues = 1, kDatabase = 2, kTable = 3, kStorage = 6, kParameters = 7 };
}

// Or the metastore would list every file to count them.
constexpr const char* kNoStatistics = "DO_NOT_UPDATE_STATS";

std::vector<HiveColumn> HiveColumnsOf(const V& list) {
  std::vector<HiveColumn> columns;
  for (const V& column : list.items())
    columns.push_back({column[1].text(), column[2].text(), column[3].text()});
  return columns;
}

V Encoded(const std::vector<HiveColumn>& columns) {
  std::vector<V> list;
  for (const HiveColumn& column : columns) {
    list.push_back(V::Struct({{1, V::Text(column.name)}, {2, V::Text(column.type)}}));
    if (!column.comment.empty()) list.back().Set(3, V::Text(column.comment));
  }
  return V::List(std::move(list));
}

HiveTable DecodedTable(const V& table) {
  const V& storage = table[table_field::kStorage];
  const V& serde = storage[storage_field::kSerde];
  return {.database = table[table_field::kDatabase].text(),
          .name = table[table_field::kName].text(),
          .type = table[table_field::kType].text(),
          .location = storage[storage_field::kLocation].text(),
          .input_format = storage[storage_field::kInputFormat].text(),
          .output_format = storage[storage_field::kOutputFormat].text(),
          .serde = serde[serde_field::kLibrary].text(),
          .columns = HiveColumnsOf(storage[storage_field::kColumns]),
          .partition_keys = HiveColumnsOf(table[table_field::kPartitionKeys]),
          .parameters = table[table_field::kParameters].AsMap(),
          .serde_parameters = serde[serde_field::kParameters].AsMap(),
          .view_text = table[table_field::kExpandedText].text()};
}

void SetUnlessEmpty(V& value, int16_t id, const std::string& text) {
  if (!text.empty()) value.Set(id, V::Text(text));
}

V NewStorage() {
  using namespace storage_field;
  return V::Struct({{kBuckets, V::Int(-1)},
                    {kBucketColumns, V::Texts({})},
                    {kSortColumns, V::List({})},
                    {kParameters, V::Map({})}});
}

V EncodedStorage(const HiveTable& table, V storage) {
  using namespace storage_field;
  V serde = storage[kSerde];
  SetUnlessEmpty(serde, serde_field::kLibrary, table.serde);
  serde.Set(serde_field::kParameters, V::Map(table.serde_parameters));
  storage.Set(kSerde, std::move(serde));
  storage.Set(kColumns, Encoded(table.columns));
  SetUnlessEmpty(storage, kLocation, table.location);
  SetUnlessEmpty(storage, kInputFormat, table.input_format);
  SetUnlessEmpty(storage, kOutputFormat, table.output_format);
  return storage;
}

V EncodedTable(const HiveTable& table, V whole) {
  using namespace table_field;
  whole.Set(kName, V::Text(table.name));
  whole.Set(kDatabase, V::Text(table.database));
  whole.Set(kType, V::Text(table.type));
  whole.Set(kStorage, EncodedStorage(table, whole[kStorage]));
  whole.Set(kPartitionKeys, Encoded(table.partition_keys));
  whole.Set(kParameters, V::Map(table.parameters));
  for (const int16_t id : {kOriginalText, kExpandedText})
    SetUnlessEmpty(whole, id, table.view_text);
  return whole;
}

// The first two arguments of most calls.
V About(const std::string& database, const std::string& table,
        std::vector<std::pair<int16_t, V>> others = {}) {
  others.insert(others.begin(), {{1, V::Text(absl::AsciiStrToLower(database))},
                                 {2, V::Text(absl::AsciiStrToLower(table))}});
  return V::Struct(others);
}

void TakePartitions(const V& list, HivePartitions& partitions) {
  using namespace partition_field;
  for (const V& one : list.items())
    partitions[one[kValues].AsTexts()] = one[kStorage][storage_field::kLocation].text();
}

Result<bool> DidNotThrow(const Result<std::optional<V>>& reply) {
  ARROW_RETURN_NOT_OK(reply);
  return reply->has_value();
}

}  // namespace

Result<V> Metastore::Ask(const std::string& method, const V& arguments) {
  ARROW_ASSIGN_OR_RAISE(auto reply, connection_.Call(method, arguments));
  return std::move(reply).value_or(V());
}

Result<std::vector<std::string>> Metastore::AskNames(const std::string& method,
                                                     const V& arguments) {
  ARROW_ASSIGN_OR_RAISE(const V list, Ask(method, arguments));
  std::vector<std::string> names = list.AsTexts();
  std::ranges::sort(names);
  return names;
}

Result<std::vector<std::string>> Metastore::ListDatabases() {
  return AskNames("get_all_databases", V());
}

Result<std::optional<std::string>> Metastore::DatabaseLocation(const std::string& database) {
  ARROW_ASSIGN_OR_RAISE(const auto found,
                        connection_.Call("get_database", V::Struct({{1, V::Text(database)}}), 1));
  return found ? std::optional((*found)[3].text()) : std::nullopt;
}

Result<bool> Metastore::CreateDatabase(const std::string& database, const std::string& location) {
  constexpr int32_t kOwnerIsUser = 1;
  V whole = V::Struct({{1, V::Text(absl::AsciiStrToLower(database))},
                       {4, V::Map({})},
                       {6, V::Text(HadoopUser())},
                       {7, V::Int(kOwnerIsUser)}});
  SetUnlessEmpty(whole, 3, location);
  return DidNotThrow(connection_.Call("create_database", V::Struct({{1, whole}}), 1));
}

Status Metastore::DropDatabase(const std::string& database) {
  return connection_
      .Call("drop_database",
            V::Struct({{1, V::Text(database)}, {2, V::Flag(false)}, {3, V::Flag(false)}}), 1)
      .status();
}

Result<std::vector<std::string>> Metastore::ListTables(const std::string& database) {
  return AskNames("get_all_tables", V::Struct({{1, V::Text(database)}}));
}

// Version 4 has only the first call, and those before 2.3 only the second.
Result<std::optional<V>> Metastore::FetchTable(const std::string& database,
                                               const std::string& name) {
  constexpr int32_t kSeesInsertOnlyTables = 2;
  const V capabilities = V::Struct({{1, V::List({V::Int(kSeesInsertOnlyTables)}, V::Type::T_I32)}});
  const auto reply = connection_.Call(
      "get_table_req", V::Struct({{1, About(database, name, {{3, capabilities}})}}), 2);
  if (reply.status().IsNotImplemented())
    return connection_.Call("get_table", About(database, name), 2);
  ARROW_ASSIGN_OR_RAISE(const auto found, reply);
  return found ? std::optional((*found)[1]) : std::nullopt;
}

Result<std::optional<HiveTable>> Metastore::GetTable(const std::string& database,
                                                     const std::string& name) {
  ARROW_ASSIGN_OR_RAISE(const auto whole, FetchTable(database, name));
  return whole ? std::optional(DecodedTable(*whole)) : std::nullopt;
}

Result<bool> Metastore::CreateTable(const HiveTable& table) {
  HiveTable marked = table;
  marked.parameters[kNoStatistics] = "true";
  // Without this it would be managed, and a drop in Hive would delete its files.
  if (table.type == "EXTERNAL_TABLE") marked.parameters["EXTERNAL"] = "TRUE";
  const V start = V::Struct(
      {{table_field::kOwner, V::Text(HadoopUser())}, {table_field::kStorage, NewStorage()}});
  return DidNotThrow(
      connection_.Call("create_table", V::Struct({{1, EncodedTable(marked, start)}}), 1));
}

Result<bool> Metastore::AlterTable(const std::string& database, const std::string& name,
                                   const std::function<void(HiveTable&)>& change) {
  ARROW_ASSIGN_OR_RAISE(const auto whole, FetchTable(database, name));
  if (!whole)
    return Status::IOError(database, ".", name, " has just been dropped from the metastore");
  const HiveTable before = DecodedTable(*whole);
  HiveTable table = before;
  change(table);
  if (table == before) return false;
  Properties manner = {{kNoStatistics, "true"}};
  if (table.columns != before.columns && !table.partition_keys.empty()) manner["CASCADE"] = "true";
  ARROW_RETURN_NOT_OK(
      Ask("alter_table_with_environment_context",
          About(database, name,
                {{3, EncodedTable(table, *whole)}, {4, V::Struct({{1, V::Map(manner)}})}})));
  return true;
}

Status Metastore::DropTable(const std::string& database, const std::string& name) {
  return connection_.Call("drop_table", About(database, name, {{3, V::Flag(false)}}), 1).status();
}

Result<HivePartitions> Metastore::GetPartitions(const HiveTable& table) {
  HivePartitions partitions;
  if (table.partition_keys.empty()) return partitions;
  ARROW_ASSIGN_OR_RAISE(
      const auto names,
      AskNames("get_partition_names", About(table.database, table.name, {{3, V::Short(-1)}})));
  for (size_t at = 0; at < names.size(); at += kPartitionsPerCall) {
    const std::vector some(names.begin() + at,
                           names.begin() + std::min(names.size(), at + kPartitionsPerCall));
    ARROW_ASSIGN_OR_RAISE(
        const V list,
        Ask("get_partitions_by_names", About(table.database, table.name, {{3, V::Texts(some)}})));
    TakePartitions(list, partitions);
  }
  return partitions;
}

Result<HivePartitions> Metastore::AddPartitions(const HiveTable& table,
                                                const HivePartitions& partitions) {
  using namespace partition_field;
  V storage = EncodedStorage(table, NewStorage());
  HivePartitions added;
  std::vector<V> some;
  size_t left = partitions.size();
  for (const auto& [values, location] : partitions) {
    storage.Set(storage_field::kLocation, V::Text(location));
    some.push_back(V::Struct({{kValues, V::Texts(values)},
                              {kDatabase, V::Text(absl::AsciiStrToLower(table.database))},
                              {kTable, V::Text(absl::AsciiStrToLower(table.name))},
                              {kStorage, storage},
                              {kParameters, V::Map({})}}));
    if (--left > 0 && some.size() < kPartitionsPerCall) continue;
    const V request =
        About(table.database, table.name,
              {{3, V::List(std::exchange(some, {}))}, {4, V::Flag(true)}, {5, V::Flag(true)}});
    ARROW_ASSIGN_OR_RAISE(const V reply, Ask("add_partitions_req", V::Struct({{1, request}})));
    TakePartitions(reply[1], added);
  }
  return added;
}

Result<bool> Metastore::DropPartition(const HiveTable& table,
                                      const std::vector<std::string>& values) {
  return DidNotThrow(connection_.Call(
      "drop_partition",
      About(table.database, table.name, {{3, V::Texts(values)}, {4, V::Flag(false)}}), 1));
}

}  // namespace cowl
