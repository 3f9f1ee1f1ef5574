#include "stream/log_order.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "cowl/services.h"
#include "table/locked_table.h"
#include "table/new_table.h"
#include "table/positions.h"

namespace cowl {

Result<std::shared_ptr<Table>> InLogOrder(std::shared_ptr<Table> table) {
  const TableStore& store = *table->store();
  const Properties& given = store.options();
  if (store.opened.merge.ordering.empty() || given.contains(option::kMergeMode) ||
      given.contains(option::kPayload) || store.opened.merge.partial != MergeConfig::kWholeRows)
    return table;
  // Another source's rows may depend on the ordering.
  ARROW_ASSIGN_OR_RAISE(const Positions positions, table->ReadPositions());
  const auto is_logs = [](const std::string& name) {
    return name == "mirror" || IsQueryPosition(name) || name.starts_with("mysql:") ||
           name.starts_with("postgresql:");
  };
  if (!std::ranges::all_of(std::views::keys(positions), is_logs)) return table;
  // Logs that were written under the ordering must be merged under it.
  if (table->type() == TableType::kMergeOnRead) ARROW_RETURN_NOT_OK(Compact(*table));
  ARROW_ASSIGN_OR_RAISE(const LockedTable locked, LockedTable::Acquire(table->store()));
  const TableConfig& config = locked.snapshot()->config();
  if (config.merge.ordering.empty()) return Table::Open(store.address(), OptionsToReopen(store));
  ARROW_ASSIGN_OR_RAISE(Properties properties, store.ReadProperties());
  SpellMergeRule(config.version, config.merge.ordering, /*event_time=*/false, properties);
  ARROW_RETURN_NOT_OK(store.ReplaceProperties(std::move(properties)));
  store.context().Notice(absl::StrCat(
      store.path(), " follows the order of its source's changes, so it is not ordered by ",
      absl::StrJoin(config.merge.ordering, ", ")));
  return Table::Open(store.address(), OptionsToReopen(store));
}

}  // namespace cowl
