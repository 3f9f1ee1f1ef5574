// A lake's savepoint is one of each table, and a file that lists them with the mirrors' positions.
#include <ranges>

#include <absl/strings/str_join.h>

#include "mirror/lake.h"
#include "mirror/lake_table.h"
#include "table/instant_time.h"
#include "table/options.h"
#include "table/snapshot.h"

namespace cowl {
namespace mirror {
namespace {

constexpr const char* kSavepointFolder = "savepoints";

class Savepoints : Lake {
 public:
  explicit Savepoints(Lake lake) : Lake(std::move(lake)) {}

  Result<Effects> Save() const {
    ARROW_ASSIGN_OR_RAISE(const auto names, ListTables());
    ARROW_ASSIGN_OR_RAISE(const auto checkpoints, ReadCheckpoints());
    Effects effects;
    Json tables = Json::object();
    for (const std::string& name : names) {
      ARROW_ASSIGN_OR_RAISE(const auto table, OpenTable(name));
      ARROW_ASSIGN_OR_RAISE(const auto snapshot, Snapshot::Load(table->store()));
      if (snapshot->commits().empty()) continue;
      const Result<Effects> saved = Patiently([&] { return Savepoint(*table); });
      ARROW_RETURN_NOT_OK(saved);
      tables[name] = {{"instant", saved->at(0).instant}};
      for (const auto& [state_dir, checkpoint] : checkpoints) {
        if (checkpoint.tables.contains(name))
          tables[name]["entries"][state_dir] = checkpoint.tables[name];
      }
      effects.push_back({"saved", saved->at(0).instant, name});
    }
    if (tables.empty()) return Status::Invalid(place().address, " has no table with a commit");
    const std::string name = FormatInstantTime(context().Now(), absl::UTCTimeZone());
    ARROW_RETURN_NOT_OK(place().storage->Replace(FileOf(name), ToStored({{"tables", tables}})));
    effects.push_back({"saved", name, place().address});
    return effects;
  }

  Result<Effects> Delete(std::string name, bool dry_run) const {
    ARROW_ASSIGN_OR_RAISE(Json tables, Choose(name));
    // An idle table has one savepoint for several of the lake's.
    ARROW_ASSIGN_OR_RAISE(const auto all, ListSavepoints());
    for (std::string other : all) {
      ARROW_ASSIGN_OR_RAISE(const Json others, other == name ? Json::object() : Choose(other));
      for (const auto& [table, saved] : others.items()) {
        if (Member(Member(tables, table), "instant") == Member(saved, "instant"))
          tables.erase(table);
      }
    }
    Effects effects;
    for (const auto& [table_name, saved] : tables.items()) {
      const std::string instant = TextOf(Member(saved, "instant"));
      ARROW_ASSIGN_OR_RAISE(const bool exists, Table::Exists(PathOf(table_name), Lake::options()));
      if (!exists) continue;
      ARROW_ASSIGN_OR_RAISE(const auto table, OpenTable(table_name));
      ARROW_ASSIGN_OR_RAISE(const auto snapshot, Snapshot::Load(table->store()));
      if (!snapshot->timeline().savepoints().contains(instant)) continue;
      ARROW_RETURN_NOT_OK(DeleteSavepoint(*table, instant, {dry_run}));
      effects.push_back({"deleted", instant, table_name});
    }
    if (!dry_run) ARROW_RETURN_NOT_OK(place().storage->Delete(FileOf(name)));
    effects.push_back({"deleted", name, place().address});
    return effects;
  }

  Result<Effects> GoBack(std::string name, const LakeOptions& options) const {
    ARROW_ASSIGN_OR_RAISE(const Json tables, Choose(name));
    ARROW_ASSIGN_OR_RAISE(auto checkpoints, ReadCheckpoints());
    std::vector<std::unique_ptr<Lease>> locks;
    for (auto& [state_dir, checkpoint] : checkpoints) {
      if (!options.dry_run) {
        ARROW_ASSIGN_OR_RAISE(locks.emplace_back(), StateDirOf(state_dir).Lock());
      }
      if (!options.force) ARROW_RETURN_NOT_OK(CheckReplay(state_dir, checkpoint.settings, tables));
    }
    Effects effects;
    // None goes back unless all can.
    for (const bool dry_run : {true, false}) {
      if (options.dry_run && !dry_run) return effects;
      effects.clear();
      for (const auto& [table_name, saved] : tables.items()) {
        ARROW_ASSIGN_OR_RAISE(const auto table, OpenTable(table_name));
        ARROW_ASSIGN_OR_RAISE(const Effects own,
                              Restore(*table, TextOf(Member(saved, "instant")), {dry_run}));
        for (const Effect& effect : own) {
          if (effect.action == "undone")
            effects.push_back({effect.action, effect.instant, table_name});
        }
      }
    }
    ARROW_ASSIGN_OR_RAISE(checkpoints, ReadCheckpoints());
    for (auto& [state_dir, checkpoint] : checkpoints) {
      for (const auto& [table_name, saved] : tables.items()) {
        const Json& entry = Member(Member(saved, "entries"), state_dir);
        Json& now = checkpoint.tables;
        if (!entry.is_null() && Member(Member(now, table_name), "base") != Member(entry, "base"))
          now[table_name] = entry;
      }
      ARROW_RETURN_NOT_OK(StateDirOf(state_dir).WriteCheckpoint(checkpoint));
    }
    return effects;
  }

 private:
  std::string FileOf(const std::string& savepoint) const {
    return JoinPath(JoinPath(OwnFolder(), kSavepointFolder), savepoint);
  }
  Result<std::vector<std::string>> ListSavepoints() const {
    ARROW_ASSIGN_OR_RAISE(auto names, place().storage->ListNames(FileOf("")));
    std::erase_if(names, IsDraftName);
    return names;
  }

  // Gives its tables. An empty name becomes the latest's.
  Result<Json> Choose(std::string& name) const {
    ARROW_ASSIGN_OR_RAISE(const auto all, ListSavepoints());
    if (name.empty() && !all.empty()) name = all.back();
    if (std::ranges::count(all, name) == 0)
      return Status::Invalid(place().address, " has no savepoint", name.empty() ? "" : " ", name,
                             all.empty() ? "; `cowl table savepoint` makes one" : "; it has ",
                             absl::StrJoin(all, ", "));
    ARROW_ASSIGN_OR_RAISE(const std::string text, place().storage->Read(FileOf(name)));
    ARROW_ASSIGN_OR_RAISE(const Json json, ParseStored(text, FileOf(name)));
    return Member(json, "tables");
  }

  // Where a table would stand. It has no sources if no mirror had written it.
  Result<TableCheckpoint> CheckpointAfterRestore(const std::string& name, const Json& saved,
                                                 const Json& latest_entry,
                                                 const std::string& state_dir) const {
    ARROW_ASSIGN_OR_RAISE(const auto table, OpenTable(name));
    ARROW_ASSIGN_OR_RAISE(const auto snapshot, Snapshot::Load(table->store()));
    ARROW_ASSIGN_OR_RAISE(
        const Positions positions,
        ReadPositions(snapshot->timeline(), TextOf(Member(saved, "instant")) + "0"));
    if (!positions.contains(kCheckpointName)) return TableCheckpoint();
    const Json& entry = Member(Member(saved, "entries"), state_dir);
    const bool is_untouched = Member(entry, "base") == Member(latest_entry, "base");
    ARROW_ASSIGN_OR_RAISE(
        const StoredCheckpoint then,
        ReadStoredCheckpoint(positions.at(kCheckpointName), is_untouched ? latest_entry : entry));
    return then.checkpoint.mirror == state_dir ? then.checkpoint : TableCheckpoint();
  }

  Status CheckReplay(const std::string& state_dir, const Settings& settings,
                     const Json& tables) const {
    MirrorOptions options{.lake = place().address,
                          .properties = Lake::options().properties,
                          .runtime = Lake::options().runtime};
    options.properties.insert(source_options().begin(), source_options().end());
    ARROW_ASSIGN_OR_RAISE(const auto mirror,
                          MirrorConfig::ForStateDir(options, state_dir, settings));

    const auto refuse = [&](const Status& status) {
      return status.WithMessage(
          "nothing was restored: ", status.message(),
          IsLostPosition(status) ? "" : "; give the source's password in MYSQL_PWD or PGPASSWORD",
          "; --force restores all the same, and a table that cannot replay then needs `cowl mirror "
          "resync`");
    };
    const auto database = mirror->Connect(mirror->IsCancelled());
    if (!database.ok()) return refuse(database.status());
    for (const auto& [name, saved] : tables.items()) {
      ARROW_ASSIGN_OR_RAISE(
          const TableCheckpoint checkpoint,
          CheckpointAfterRestore(name, saved, Member(mirror->checkpoint.tables, name), state_dir));
      for (const SourceState& source : std::views::values(checkpoint.sources)) {
        const Status status =
            source.position ? (*database)->CheckReplay(*source.position) : Status::OK();
        if (!status.ok()) return refuse(At(status, name));
      }
    }
    return Status::OK();
  }
};

}  // namespace
}  // namespace mirror

Result<Effects> SavepointLake(const std::string& lake, const LakeOptions& options) {
  ARROW_ASSIGN_OR_RAISE(const auto opened, mirror::Lake::Open(lake, options.table));
  return mirror::Savepoints(opened).Save();
}

Result<Effects> DeleteLakeSavepoint(const std::string& lake, const std::string& name,
                                    const LakeOptions& options) {
  ARROW_ASSIGN_OR_RAISE(const auto opened, mirror::Lake::Open(lake, options.table));
  return mirror::Savepoints(opened).Delete(name, options.dry_run);
}

Result<Effects> RestoreLake(const std::string& lake, const std::string& name,
                            const LakeOptions& options) {
  ARROW_ASSIGN_OR_RAISE(const auto opened, mirror::Lake::Open(lake, options.table));
  return mirror::Savepoints(opened).GoBack(name, options);
}

}  // namespace cowl
