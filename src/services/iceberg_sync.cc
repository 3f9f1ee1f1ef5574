#include "services/iceberg_sync.h"

#include <absl/strings/str_cat.h>

#include "publish/hive/hive_sync.h"
#include "publish/iceberg/view.h"
#include "services/cleaning.h"

namespace cowl {

bool HasViewToKeep(const TableConfig& config) {
  return config.IsSet(option::kIceberg) || iceberg::HasView(config);
}

Status CheckViewOptions(const Snapshot& snapshot) {
  if (!snapshot.config().IsSet(option::kIceberg) || iceberg::HasView(snapshot.config()))
    return Status::OK();
  ARROW_RETURN_NOT_OK(iceberg::ViewVersion::Read(snapshot.store()));
  return iceberg::CheckViewable(snapshot);
}

Result<Effects> KeepView(const std::shared_ptr<const TableStore>& store, ViewHistory history) {
  constexpr absl::Duration kLongQuery = absl::Minutes(5);
  if (GetOr(store->options(), option::kIceberg) == "false") {
    ARROW_ASSIGN_OR_RAISE(const TableConfig config, store->ReadConfig());
    if (!iceberg::HasView(config)) return Effects();
    ARROW_RETURN_NOT_OK(iceberg::SetHasView(store, false));
    return Effects{{"dropped", "", "the Iceberg view"}};
  }
  return iceberg::UpdateView(store, [&](const Snapshot& snapshot) -> Result<iceberg::Retention> {
    ARROW_ASSIGN_OR_RAISE(std::string since, RetainedSince(snapshot));
    return iceberg::Retention{
        .since = std::move(since),
        .grace = history == ViewHistory::kForReaders ? kLongQuery : absl::ZeroDuration(),
        .erases = history == ViewHistory::kErased};
  });
}

void KeepAnyView(const std::shared_ptr<const TableStore>& store, ViewHistory history) {
  if (!HasViewToKeep(store->opened)) return;
  const Status status = KeepView(store, history).status();
  if (status.ok()) return SyncIfOn(store);
  store->context().Notice(absl::StrCat("the Iceberg view of ", store->path(),
                                       " is behind, until the next commit or `cowl table ",
                                       "sync-iceberg`: ", status.message()));
}

Result<Effects> SyncIceberg(const Table& table) {
  ARROW_ASSIGN_OR_RAISE(Effects effects, KeepView(table.store(), ViewHistory::kForReaders));
  SyncIfOn(table.store());
  return effects;
}

}  // namespace cowl
