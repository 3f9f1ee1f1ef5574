#include "services/rekeying.h"

#include "table/locked_table.h"
#include "table/new_table.h"
#include "table/options.h"

namespace cowl {

Result<std::shared_ptr<Table>> ChangeKey(const Table& table, const arrow::Schema& columns,
                                         const TableOptions& as_new, const TableOptions& options) {
  const TableStore& store = *table.store();
  TableOptions alike = as_new;
  alike.properties[option::kVersion] = std::to_string(table.version());
  ARROW_ASSIGN_OR_RAISE(const auto model, TableStore::Make(store.address(), alike));
  ARROW_ASSIGN_OR_RAISE(const Properties wanted, NewTableProperties(*model, columns));
  ARROW_ASSIGN_OR_RAISE(const LockedTable locked, LockedTable::Acquire(table.store()));
  ARROW_ASSIGN_OR_RAISE(Properties properties, store.ReadProperties());
  for (const char* key :
       {option::kKey, option::kKeyGenerator, option::kBareComplexKey, option::kBucketFields,
        "hoodie.table.keygenerator.class", "hoodie.datasource.write.recordkey.field"}) {
    properties.erase(key);
    if (wanted.contains(key)) properties[key] = wanted.at(key);
  }
  properties[option::kKeyChangedAfter] = locked.timeline().latest_time();
  ARROW_RETURN_NOT_OK(store.ReplaceProperties(std::move(properties)));
  return Table::Open(store.address(), options);
}

}  // namespace cowl
