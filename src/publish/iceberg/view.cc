// A table's file groups are dealt among shards. Each shard has manifests of its own, and a state
// file that says how its slices are shown. An update rewrites the shards whose digest has changed.
#include "publish/iceberg/view.h"

#include <bit>

#include <absl/strings/str_cat.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/tasks.h"
#include "publish/iceberg/viewed_slice.h"

namespace cowl::iceberg {
namespace {

constexpr size_t kSlicesInAShard = 32;
// Metadata files that stay beside the latest, for a reader that has just been told of one.
constexpr int64_t kEarlierVersions = 10;

struct Shard {
  uint64_t digest = 0;
  /// The name of its state file, or empty if it has no slice.
  std::string state;
  /// Their records in the manifest list.
  std::vector<Json> manifests;
  /// The names of all of the view's own files that it needs.
  std::vector<std::string> files;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Shard, digest, state, manifests, files)

// What Cowl remembers of a version.
struct ViewState {
  /// Empty unless Cowl made the version's current snapshot, and its state is whole.
  static Result<ViewState> Read(const TableStore& store, const ViewVersion& version);

  std::set<std::string> CurrentFiles() const {
    std::set<std::string> names = {manifest_list};
    for (const Shard& shard : shards) names.insert(shard.files.begin(), shard.files.end());
    return names;
  }

  int64_t snapshot_id = 0;
  std::string manifest_list;
  std::vector<Shard> shards;
  /// The files that only earlier snapshots need, each with the last sequence number that does.
  std::map<std::string, int64_t> retired;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ViewState, snapshot_id, manifest_list, shards, retired)

Result<ViewState> ViewState::Read(const TableStore& store, const ViewVersion& version) {
  if (version.metadata.is_null()) return ViewState();
  const Result<Json> stored =
      ReadState(store, TextOf(version.metadata["properties"][kStateProperty]));
  if (IsDamaged(stored.status())) return ViewState();
  ARROW_RETURN_NOT_OK(stored);
  auto state = stored->get<ViewState>();
  return Member(version.metadata, "current-snapshot-id") == state.snapshot_id ? std::move(state)
                                                                              : ViewState();
}

using ViewedSlices = std::map<std::string, ViewedSlice>;

std::string NameOf(const FileSlice& slice) { return JoinPath(slice.partition, slice.file_id); }

// The slices of one shard.
struct Hand {
  std::vector<const FileSlice*> slices;
  uint64_t digest = 0;
};

std::vector<Hand> Deal(const Snapshot& snapshot, const std::vector<FileSlice>& slices,
                       size_t shards) {
  std::vector<Hand> hands(shards);
  for (const FileSlice& slice : slices) {
    const std::string name = NameOf(slice);
    Hand& hand = hands[XXH3_64bits(name.data(), name.size()) % shards];
    hand.slices.push_back(&slice);
    hand.digest += DigestOfSlice(snapshot, slice);
  }
  return hands;
}

bool IsSame(const std::vector<Hand>& hands, const std::vector<Shard>& shards) {
  return std::ranges::equal(hands, shards, {}, &Hand::digest, &Shard::digest);
}

class ViewUpdater {
 public:
  ViewUpdater(const ViewUpdate& update, const std::vector<Shard>& before)
      : update_(update), store_(update.snapshot->store()), before_(before) {}

  Result<std::vector<Shard>> Run(const std::vector<Hand>& hands) {
    const bool is_dealt_anew = hands.size() != before_.size();
    if (is_dealt_anew) {
      for (const Shard& shard : before_) ARROW_RETURN_NOT_OK(Recall(shard));
    }
    std::vector<Shard> shards(hands.size());
    for (size_t i = 0; i < hands.size(); ++i) {
      if (!is_dealt_anew && hands[i].digest == before_[i].digest) {
        shards[i] = before_[i];
        continue;
      }
      if (!is_dealt_anew) {
        known_.clear();
        ARROW_RETURN_NOT_OK(Recall(before_[i]));
      }
      ARROW_ASSIGN_OR_RAISE(shards[i], WriteShard(hands[i]));
    }
    return shards;
  }

 private:
  // What cannot be recalled is written again.
  Status Recall(const Shard& shard) {
    if (shard.state.empty()) return Status::OK();
    const Result<Json> stored = ReadState(store_, shard.state);
    if (stored.ok()) known_.merge(stored->get<ViewedSlices>());
    return IsDamaged(stored.status()) ? Status::OK() : stored.status();
  }

  Result<Shard> WriteShard(const Hand& hand) {
    Shard shard{.digest = hand.digest};
    if (hand.slices.empty()) return shard;
    ViewedSlices viewed;
    std::vector<const FileSlice*> changed;
    for (const FileSlice* slice : hand.slices) {
      const ViewedSlice& old = viewed[NameOf(*slice)] = std::move(known_[NameOf(*slice)]);
      if (old.digest != DigestOfSlice(*update_.snapshot, *slice)) changed.push_back(slice);
    }
    ARROW_RETURN_NOT_OK(ParallelFor(store_.context(), "", changed.size(), [&](size_t i) {
      ViewedSlice& one = viewed.at(NameOf(*changed[i]));
      return Catching([&] { return ViewSlice(update_, *changed[i], std::move(one)); }).Value(&one);
    }));

    const auto need = [&](const std::string& path) {
      if (std::string name = OwnNameOf(path); !name.empty()) shard.files.push_back(std::move(name));
    };
    std::map<std::pair<Content, Spec>, std::vector<Json>> by_kind;
    for (const auto& [name, slice] : viewed) {
      for (Json& entry : slice.Entries()) {
        need(PathOfEntry(entry));
        by_kind[KindOfEntry(entry)].push_back(std::move(entry));
      }
    }
    for (const auto& [kind, entries] : by_kind) {
      ARROW_ASSIGN_OR_RAISE(const std::string content,
                            EncodeManifest(update_.made, update_.schema, entries));
      ARROW_ASSIGN_OR_RAISE(const std::string path, update_.files.Put("manifest.avro", content));
      shard.manifests.push_back(ManifestRecord(update_.made, entries, path, std::ssize(content)));
      need(path);
    }
    ARROW_ASSIGN_OR_RAISE(const std::string path, update_.files.PutState(viewed));
    shard.state = OwnNameOf(path);
    need(path);
    return shard;
  }

  const ViewUpdate& update_;
  const TableStore& store_;
  const std::vector<Shard>& before_;
  ViewedSlices known_;
};

// Notes which files the earlier snapshots, from the `earliest` sequence number on, still need.
void Retire(const ViewState& before, int64_t sequence, int64_t earliest, ViewState& after) {
  after.retired = before.retired;
  const std::set<std::string> current = after.CurrentFiles();
  for (const std::string& name : before.CurrentFiles()) {
    if (!current.contains(name) && !name.ends_with(".state")) after.retired[name] = sequence - 1;
  }
  std::erase_if(after.retired, [&](const auto& file) { return file.second < earliest; });
}

Status SweepFor(const TableStore& store, const ViewState& state, const Json& metadata) {
  std::set<std::string> kept = state.CurrentFiles();
  for (const auto& [name, sequence] : state.retired) kept.insert(name);
  kept.insert(TextOf(metadata["properties"][kStateProperty]));
  const int64_t latest = IntegerOf(metadata["last-sequence-number"]);
  const int64_t earliest = IntegerOf(metadata["snapshots"][0]["sequence-number"]);
  return Sweep(store, std::max(earliest, latest - kEarlierVersions), latest, kept);
}

Result<Effects> UpdateFrom(const std::shared_ptr<const Snapshot>& snapshot,
                           const ViewVersion& latest, const Retention& retention) {
  const TableStore& store = snapshot->store();
  ARROW_ASSIGN_OR_RAISE(const ViewSchema schema, ViewSchema::Of(*snapshot));
  if (!HasView(snapshot->config())) ARROW_RETURN_NOT_OK(SetHasView(snapshot->shared_store(), true));
  ARROW_ASSIGN_OR_RAISE(const ViewState before, ViewState::Read(store, latest));
  TableMetadata next(*snapshot, schema, latest, /*can_build_on=*/!before.shards.empty());
  const std::vector<Shard> reusable = next.keeps_files() ? before.shards : std::vector<Shard>();

  ARROW_ASSIGN_OR_RAISE(const auto slices, snapshot->AllSlices());
  const bool fits = !reusable.empty() && slices.size() <= 2 * kSlicesInAShard * reusable.size();
  const std::vector<Hand> hands = Deal(
      *snapshot, slices, fits ? reusable.size() : std::bit_ceil(slices.size() / kSlicesInAShard));
  const bool has_changed = !IsSame(hands, reusable);
  if (!next.Expire(retention, has_changed) && !has_changed) {
    // A kill may have cut the last update short after its commit.
    ARROW_RETURN_NOT_OK(MendHint(snapshot->shared_store(), latest.number));
    ARROW_RETURN_NOT_OK(SweepFor(store, before, latest.metadata));
    return Effects();
  }

  NewFiles files(store, next.made().sequence);
  const ViewUpdate update{snapshot, schema, next.made(), files};
  ViewState after{.snapshot_id = next.made().id};
  ARROW_ASSIGN_OR_RAISE(after.shards, ViewUpdater(update, reusable).Run(hands));
  std::vector<Json> manifests;
  for (const Shard& shard : after.shards)
    manifests.insert(manifests.end(), shard.manifests.begin(), shard.manifests.end());
  ARROW_ASSIGN_OR_RAISE(const std::string list, EncodeManifestList(next.made(), manifests));
  ARROW_ASSIGN_OR_RAISE(const std::string list_path, files.Put("list.avro", list));
  after.manifest_list = OwnNameOf(list_path);
  Retire(before, next.made().sequence, next.EarliestSequence(), after);
  ARROW_ASSIGN_OR_RAISE(const std::string state_path, files.PutState(after));
  const Json metadata = next.Finish(list_path, TotalsOf(manifests), OwnNameOf(state_path));
  {
    ARROW_ASSIGN_OR_RAISE(LockedTable table, LockedTable::Acquire(snapshot->shared_store()));
    ARROW_ASSIGN_OR_RAISE(const bool is_overtaken, snapshot->IsOvertaken(table.timeline()));
    if (is_overtaken) return CommitConflict("the table was cleaned or rolled back meanwhile");
    ARROW_RETURN_NOT_OK(files.Publish(table, metadata));
  }
  ARROW_RETURN_NOT_OK(SweepFor(store, after, metadata));
  return Effects{{"wrote", TextOf(metadata["snapshots"].back()["summary"][kShownInstant]),
                  absl::StrCat("metadata/v", next.made().sequence, ".metadata.json")}};
}

}  // namespace

Result<Effects> UpdateView(const std::shared_ptr<const TableStore>& store,
                           const RetentionOf& retention_of) {
  constexpr int kMostTries = 5;
  for (int tries = 1;; ++tries) {
    // The view is read before the table, so that it never goes back to an earlier snapshot.
    ARROW_ASSIGN_OR_RAISE(const ViewVersion latest, ViewVersion::Read(*store));
    ARROW_ASSIGN_OR_RAISE(const auto snapshot, Snapshot::Load(store));
    ARROW_ASSIGN_OR_RAISE(const Retention retention, retention_of(*snapshot));
    Result<Effects> effects = Catching([&] { return UpdateFrom(snapshot, latest, retention); });
    if (effects.ok() || effects.status().IsCancelled() || tries == kMostTries) return effects;
    if (IsCommitConflict(effects.status())) continue;
    // A rival's sweep may have taken this try's files.
    ARROW_ASSIGN_OR_RAISE(const ViewVersion now, ViewVersion::Read(*store));
    if (now.number == latest.number) return effects;
  }
}

Result<bool> IsViewCurrent(const Snapshot& snapshot, const ViewVersion& version) {
  ARROW_ASSIGN_OR_RAISE(const ViewSchema schema, ViewSchema::Of(snapshot));
  ARROW_ASSIGN_OR_RAISE(const ViewState state, ViewState::Read(snapshot.store(), version));
  if (!TableMetadata(snapshot, schema, version, !state.shards.empty()).keeps_files()) return false;
  ARROW_ASSIGN_OR_RAISE(const auto slices, snapshot.AllSlices());
  return IsSame(Deal(snapshot, slices, state.shards.size()), state.shards);
}

}  // namespace cowl::iceberg
