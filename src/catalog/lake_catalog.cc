#include "catalog/lake_catalog.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <arrow/type.h>

#include "base/context.h"
#include "catalog/lake_manifest.h"
#include "cdc/table_checkpoint.h"
#include "cowl/table.h"
#include "storage/location.h"
#include "table/positions.h"
#include "table/snapshot.h"

namespace cowl {
namespace {

Result<std::string> CheckpointBefore(const Timeline& timeline, const std::string& time) {
  ARROW_ASSIGN_OR_RAISE(const Positions positions, ReadPositions(timeline, time));
  return positions.contains(kCheckpointName) ? positions.at(kCheckpointName) : "";
}

// The latest instant at which the table had that checkpoint, or empty. Later commits that keep a
// checkpoint, such as a purge's, count.
Result<std::string> FindInstant(const Timeline& timeline, const std::string& digest) {
  std::vector<std::string> times;
  for (const TimelineEntry& entry : timeline.entries()) {
    // A write that ends later would become part of any instant after its own.
    if (entry.is_pending() && entry.instant.action == "deltacommit" && !times.empty()) {
      ARROW_ASSIGN_OR_RAISE(const std::string before,
                            CheckpointBefore(timeline, entry.instant.time));
      ARROW_ASSIGN_OR_RAISE(const std::string latest, CheckpointBefore(timeline, ""));
      if (before == latest) break;
    }
    if (entry.metadata) times.push_back(entry.instant.time);
  }
  for (const std::string& time : times | std::views::reverse) {
    ARROW_ASSIGN_OR_RAISE(const std::string checkpoint, CheckpointBefore(timeline, time + "0"));
    if (DigestOfCheckpoint(checkpoint) == digest) return time;
  }
  return "";
}

class LakeCatalog : public Catalog {
 public:
  LakeCatalog(Location lake, std::shared_ptr<Runtime> runtime, std::unique_ptr<Catalog> others,
              std::function<std::string(const arrow::DataType&)> name_of)
      : lake_(std::move(lake)),
        runtime_(std::move(runtime)),
        others_(std::move(others)),
        name_of_(std::move(name_of)) {}

  void BeginStatement() override { view_.reset(); }

  Result<std::vector<std::string>> ListDatabases() override { return others_->ListDatabases(); }
  Result<bool> CreateDatabase(const std::string& database) override {
    return others_->CreateDatabase(database);
  }
  Status DropDatabase(const std::string& database) override {
    return others_->DropDatabase(database);
  }
  Result<std::string> LocationFor(const std::string& database, const std::string& name) override {
    return others_->LocationFor(database, name);
  }

  Result<std::vector<std::string>> ListTables(const std::string& database) override {
    ARROW_ASSIGN_OR_RAISE(const auto others, others_->ListTables(database));
    std::set<std::string> names(others.begin(), others.end());
    if (absl::EqualsIgnoreCase(database, kDefaultDatabase)) {
      ARROW_RETURN_NOT_OK(Look());
      for (const std::string& name : view_->tables) names.insert(absl::AsciiStrToLower(name));
    }
    return std::vector(names.begin(), names.end());
  }

  Result<Entry> Get(const std::string& database, const std::string& name) override {
    ARROW_ASSIGN_OR_RAISE(Entry other, others_->Get(database, name));
    ARROW_ASSIGN_OR_RAISE(const std::string own, FindOwn(database, name));
    if (other || own.empty()) return other;
    Entry& entry = view_->defined[own];
    if (!entry) ARROW_RETURN_NOT_OK(Define(own).Value(&entry));
    return entry;
  }

  Status Update(const std::string& database, const std::string& name,
                const std::function<Status(Entry&)>& change) override {
    ARROW_ASSIGN_OR_RAISE(const Entry other, others_->Get(database, name));
    ARROW_ASSIGN_OR_RAISE(const std::string own, FindOwn(database, name));
    if (other || own.empty()) return others_->Update(database, name, change);
    return Status::Invalid(own, " is a mirror's table, whose definition follows its source");
  }

 private:
  /// The lake as one statement sees it.
  struct View {
    Manifest manifest;
    LakeComments comments;
    std::set<std::string> tables;
    std::map<std::string, Entry> defined;
  };

  template <typename Map>
  Status ReadInto(const std::string& path, Map& all) const {
    ARROW_ASSIGN_OR_RAISE(const auto text, lake_.storage->ReadIfPresent(path));
    if (!text) return Status::OK();
    ARROW_ASSIGN_OR_RAISE(const Json json, ParseStored(*text, path));
    const auto merge = [&] {
      all.merge(json.at("tables").get<Map>());
      return Status::OK();
    };
    return At(Catching(merge), path);
  }

  Status Look() {
    if (view_) return Status::OK();
    View view;
    const std::string own = JoinPath(lake_.path, kOwnFolder);
    ARROW_ASSIGN_OR_RAISE(const auto mirrors, lake_.storage->List(own));
    for (const FileEntry& mirror : mirrors) {
      if (!mirror.is_directory) continue;
      const std::string folder = JoinPath(own, mirror.name);
      ARROW_RETURN_NOT_OK(ReadInto(JoinPath(folder, kManifestFile), view.manifest));
      ARROW_RETURN_NOT_OK(ReadInto(JoinPath(folder, kCommentsFile), view.comments));
    }
    for (const std::string& name : std::views::keys(view.manifest)) view.tables.insert(name);
    ARROW_ASSIGN_OR_RAISE(const auto entries, lake_.storage->List(lake_.path));
    for (const FileEntry& entry : entries) {
      if (!entry.is_directory || entry.name.starts_with('.') || view.tables.contains(entry.name))
        continue;
      ARROW_ASSIGN_OR_RAISE(const bool is_table, IsTable(entry.name));
      if (is_table) view.tables.insert(entry.name);
    }
    view_ = std::move(view);
    return Status::OK();
  }

  Result<bool> IsTable(const std::string& name) const {
    return Table::Exists(JoinPath(lake_.address, name), {.runtime = runtime_});
  }

  // The lake's spelling of the name, or empty.
  Result<std::string> FindOwn(const std::string& database, const std::string& name) {
    if (!absl::EqualsIgnoreCase(database, kDefaultDatabase)) return "";
    ARROW_RETURN_NOT_OK(Look());
    if (view_->tables.contains(name)) return name;
    const auto found = std::ranges::find_if(
        view_->tables, [&](const std::string& one) { return absl::EqualsIgnoreCase(one, name); });
    return found == view_->tables.end() ? "" : *found;
  }

  // Says whether the table can be read with the others, and as of when.
  Status Pin(const Timeline& timeline, const std::string& checkpoint,
             TableDefinition& table) const {
    const auto found = view_->manifest.find(table.name);
    ManifestEntry entry = found != view_->manifest.end()
                              ? found->second
                              : ManifestEntry{.trouble = "is not being mirrored"};
    if (!entry.checkpoint.empty()) {
      ARROW_ASSIGN_OR_RAISE(table.as_of, FindInstant(timeline, entry.checkpoint));
      if (table.as_of.empty()) entry.trouble = "has been rebuilt or restored";
    }
    if (!entry.trouble.empty() && !checkpoint.empty())
      table.warning =
          absl::StrCat(table.name, " ", entry.trouble,
                       ", so it may not be at the same transaction as the other tables");
    return Status::OK();
  }

  Result<Entry> Define(const std::string& name) const {
    TableDefinition table{.database = kDefaultDatabase,
                          .name = name,
                          .connector = "hudi",
                          .location = JoinPath(lake_.address, name),
                          .is_mirrored = true};
    const bool is_mirrored = view_->manifest.contains(name);
    const std::string trouble = is_mirrored ? view_->manifest.at(name).trouble : "";
    const std::string incomplete =
        absl::StrCat(name, " ", trouble.empty() ? "is being loaded" : trouble,
                     ", and does not have all its rows yet; see `cowl mirror status`");
    ARROW_ASSIGN_OR_RAISE(const bool exists, IsTable(name));
    if (!exists) {
      table.refusal = incomplete;
      return table;
    }
    ARROW_ASSIGN_OR_RAISE(const auto opened, Table::Open(table.location, {.runtime = runtime_}));
    ARROW_ASSIGN_OR_RAISE(auto snapshot, Snapshot::Load(opened->store()));
    ARROW_ASSIGN_OR_RAISE(const std::string latest, CheckpointBefore(snapshot->timeline(), ""));
    ARROW_RETURN_NOT_OK(Pin(snapshot->timeline(), latest, table));
    ARROW_ASSIGN_OR_RAISE(
        const std::string text,
        CheckpointBefore(snapshot->timeline(), table.as_of.empty() ? "" : table.as_of + "0"));
    TableCheckpoint checkpoint;
    if (!text.empty()) {
      ARROW_ASSIGN_OR_RAISE(const Json json, ParseStored(text, "the mirror's position"));
      ARROW_ASSIGN_OR_RAISE(checkpoint, TableCheckpoint::FromJson(json));
    }
    if (checkpoint.NeedsLoad() || (is_mirrored && text.empty())) table.refusal = incomplete;
    if (!table.as_of.empty()) ARROW_RETURN_NOT_OK(snapshot->AsOf(table.as_of).Value(&snapshot));
    TableComments comments =
        view_->comments.contains(name) ? view_->comments.at(name) : TableComments();
    table.comment = comments.table;
    if (!checkpoint.is_keyless) table.key = opened->key();
    table.partition = opened->partition();
    for (const FieldPtr& column : snapshot->schema().data->fields()) {
      if (checkpoint.is_keyless && opened->key() == std::vector{column->name()}) continue;
      table.columns.push_back({.name = column->name(),
                               .type = name_of_(*column->type()),
                               .comment = comments.columns[column->name()]});
    }
    return table;
  }

  const Location lake_;
  const std::shared_ptr<Runtime> runtime_;
  const std::unique_ptr<Catalog> others_;
  const std::function<std::string(const arrow::DataType&)> name_of_;
  std::optional<View> view_;
};

}  // namespace

Result<std::unique_ptr<Catalog>> OpenLakeCatalog(
    const std::string& lake, std::shared_ptr<Runtime> runtime, std::unique_ptr<Catalog> others,
    std::function<std::string(const arrow::DataType&)> name_of) {
  ARROW_ASSIGN_OR_RAISE(Location location, Locate(lake, runtime->context()));
  return std::make_unique<LakeCatalog>(std::move(location), std::move(runtime), std::move(others),
                                       std::move(name_of));
}

Result<bool> HasMirror(const std::string& folder, Context& context) {
  ARROW_ASSIGN_OR_RAISE(const Location location, Locate(folder, context));
  const auto names = location.storage->ListNames(JoinPath(location.path, kOwnFolder));
  return IsUnavailable(names.status()) ? Result<bool>(names.status())
                                       : names.ok() && !names->empty();
}

}  // namespace cowl
