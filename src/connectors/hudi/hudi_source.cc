#include "connectors/hudi/hudi_source.h"

#include <deque>
#include <ranges>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <arrow/api.h>

#include "base/columns.h"
#include "format/meta_columns.h"
#include "read/changes.h"
#include "table/instant_time.h"
#include "table/snapshot.h"

namespace cowl {
namespace {

constexpr const char* kEarliest = "earliest";

// A range must not pass a write that is still running, whose rows would then never be read.
std::vector<const TimelineEntry*> SettledCommits(const Timeline& timeline,
                                                 Context* to_tell = nullptr) {
  std::vector<const TimelineEntry*> commits;
  for (const TimelineEntry& entry : timeline.entries()) {
    const std::string& action = entry.instant.action;
    const bool may_change_rows =
        action == "commit" || action == "deltacommit" || action == "replacecommit";
    if (entry.is_pending() && may_change_rows) {
      const Json plan =
          action == "replacecommit" ? timeline.ReadPlan(entry.instant).ValueOr(Json()) : Json();
      if (!Member(plan, "clusteringPlan").is_null()) continue;
      if (to_tell != nullptr && entry.instant.time < timeline.entries().back().instant.time)
        to_tell->Notice("the commits after " + entry.instant.time +
                        " are not read until that write ends or is rolled back");
      break;
    }
    if (entry.metadata) commits.push_back(&entry);
  }
  return commits;
}

class HudiSource : public MessageSource {
 public:
  HudiSource(std::shared_ptr<Table> table, HudiSourceOptions options, const Snapshot& first)
      : table_(std::move(table)),
        options_(std::move(options)),
        name_("hudi:" + absl::StrReplaceAll(table_->store()->path(),
                                            {{"s3a://", "s3://"}, {"s3n://", "s3://"}})),
        schema_(first.schema()) {
    for (const TimelineEntry& entry : first.timeline().entries()) {
      if (entry.metadata) schema_time_ = entry.instant.time;
    }
    traits_ = {.name = table_->path(),
               .schema = schema_.full,
               .key = table_->key(),
               .has_changes = options_.gives_deletes,
               .has_optional_deletes = !options_.gives_each_commit,
               .lag_unit = "commits",
               .identity = {kRecordKey, kPartitionPath},
               .is_unordered = true};
  }

  Result<bool> Start(const SourceStart& start, Context& context) override {
    context_ = &context;
    ARROW_ASSIGN_OR_RAISE(const auto snapshot, Snapshot::Load(table_->store()));
    const auto commits = SettledCommits(snapshot->timeline());
    readers_.clear();
    ahead_ = nullptr;
    next_look_ = absl::InfinitePast();
    is_caught_up_ = false;
    if (start.drains && !last_) last_ = commits.empty() ? "" : commits.back()->instant.time;
    is_stored_ = start.stored.contains(name_);
    position_ = is_stored_ ? start.stored.at(name_) : options_.after;
    if (position_.empty()) {
      ARROW_ASSIGN_OR_RAISE(position_, BeforeLatest(snapshot->timeline(), commits));
      return is_stored_ = true;
    }
    if (position_ != kEarliest) {
      ARROW_ASSIGN_OR_RAISE(position_, ParseTimeBound(position_, snapshot->timeline().zone()));
    }
    return false;
  }

  Result<int64_t> Poll(int64_t most) override {
    held_ = nullptr;
    if (!ahead_ && context_->Now() >= next_look_) ARROW_RETURN_NOT_OK(OpenRange());
    if (!ahead_) {
      if (!HasEnded())
        context_->clock->SleepFor(std::min(next_look_ - context_->Now(), absl::Milliseconds(50)));
      return 0;
    }
    held_ = ahead_->Slice(0, most);
    ahead_ = ahead_->Slice(held_->num_rows());
    ARROW_RETURN_NOT_OK(ReadAhead());
    return held_->num_rows();
  }

  Result<Changes> Decode(int64_t begin, int64_t end) override {
    const BatchPtr rows = held_->Slice(begin, end - begin);
    Changes changes;
    for (const auto name : AsStrings(rows->GetColumnByName(kOperation))) {
      using enum RowKind;
      changes.kinds.push_back(name == "I"   ? kInsert
                              : name == "U" ? kAfter
                              : name == "D" ? kDelete
                                            : kBefore);
    }
    // Columns that were added since the stream began are left out.
    arrow::ArrayVector columns;
    for (const FieldPtr& field : traits_.schema->fields()) {
      const ArrayPtr column = rows->GetColumnByName(field->name());
      if (!column || !column->type()->Equals(field->type())) {
        return Status::TypeError("the column `", field->name(), "` of ", table_->path(),
                                 " has been dropped or changed; start the stream again");
      }
      columns.push_back(column);
    }
    changes.rows = arrow::RecordBatch::Make(traits_.schema, rows->num_rows(), std::move(columns));
    return changes;
  }

  Json Describe(int64_t message) const override {
    const auto text = [&](const char* column) {
      return AsStrings(held_->GetColumnByName(column)).GetString(message);
    };
    return {{"place", absl::StrCat(table_->path(), ", commit ", text(kCommitTime), ", key ",
                                   text(kRecordKey))},
            {"table", table_->path()},
            {"commit", text(kCommitTime)},
            {"partition", text(kPartitionPath)},
            {"key", text(kRecordKey)}};
  }

  bool CanResumeAfter(int64_t count) const override {
    return !ahead_ && (!held_ || count == held_->num_rows());
  }

  Positions PositionsAfter(int64_t) const override {
    return is_stored_ ? Positions{{name_, position_}} : Positions();
  }

  bool HasEnded() const override { return last_ && is_caught_up_ && !ahead_; }
  int64_t Lag() const override { return waiting_commits_; }

  Positions Own(const Positions& stored) const override {
    return stored.contains(name_) ? Positions{{name_, stored.at(name_)}} : Positions();
  }

  void Acknowledge(const Positions&) override {}

 private:
  static Result<std::string> BeforeLatest(const Timeline& timeline,
                                          std::vector<const TimelineEntry*> commits) {
    while (!commits.empty() && commits.back()->metadata->is_service()) commits.pop_back();
    if (commits.size() > 1) return commits[commits.size() - 2]->instant.time;
    ARROW_ASSIGN_OR_RAISE(
        const auto archived,
        timeline.LatestArchivedWrites("9", [](const CommitMetadata&) { return true; }));
    return archived.empty() ? kEarliest : archived.back().instant.time;
  }

  Status OpenRange() {
    ARROW_ASSIGN_OR_RAISE(const auto snapshot, Snapshot::Load(table_->store()));
    const Timeline& timeline = snapshot->timeline();
    const bool is_first = position_ == kEarliest;
    if (is_stored_ && !is_first && !timeline.IsCommitted(position_)) {
      return Status::Invalid("the commit ", position_, " of ", table_->path(),
                             " was read, and has ",
                             "since been undone; copy the table afresh into a new one");
    }
    auto commits = SettledCommits(timeline, context_);
    std::erase_if(commits, [&](const TimelineEntry* commit) {
      return (!is_first && commit->instant.time <= position_) ||
             (last_ && commit->instant.time > *last_);
    });
    waiting_commits_ = std::ssize(commits);
    // Cleaning may have taken the first commits' files.
    const bool steps =
        options_.gives_each_commit && !(is_first && timeline.LatestClean() != nullptr);
    is_caught_up_ = !steps || commits.size() <= 1;
    if (is_caught_up_) next_look_ = context_->Now() + options_.check_interval;
    if (commits.empty()) return Status::OK();
    range_end_ = (steps ? commits.front() : commits.back())->instant.time;
    range_commits_ = steps ? 1 : waiting_commits_;
    // Old rows go first, since a row that has moved is a delete and an insert of one key.
    std::vector<ChangePart> parts = {ChangePart::kNewRows};
    if (options_.gives_deletes)
      parts.insert(parts.begin(),
                   options_.gives_before_images ? ChangePart::kOldRows : ChangePart::kDeletes);
    for (const ChangePart part : parts) {
      ARROW_ASSIGN_OR_RAISE(const auto scan,
                            ScanChanges(*table_, position_, range_end_, part, std::nullopt,
                                        range_end_ <= schema_time_ ? &schema_ : nullptr));
      ARROW_ASSIGN_OR_RAISE(readers_.emplace_back(), scan->Read());
    }
    return ReadAhead();
  }

  // The position moves with the range's last row, which is known only by looking past it.
  Status ReadAhead() {
    while (!ahead_ || ahead_->num_rows() == 0) {
      if (readers_.empty()) {
        ahead_ = nullptr;
        position_ = range_end_;
        is_stored_ = true;
        waiting_commits_ -= range_commits_;
        break;
      }
      ARROW_ASSIGN_OR_RAISE(ahead_, readers_.front()->Next());
      if (!ahead_) readers_.pop_front();
    }
    return Status::OK();
  }

  const std::shared_ptr<Table> table_;
  const HudiSourceOptions options_;
  const std::string name_;
  /// The stream's columns. Commits up to that time are read in them, whatever they had themselves.
  const TableSchema schema_;
  std::string schema_time_;
  Context* context_ = nullptr;

  std::string position_;
  /// The position is a commit's time, rather than a bound that the user gave.
  bool is_stored_ = false;
  /// When draining.
  std::optional<std::string> last_;
  absl::Time next_look_;
  bool is_caught_up_ = false;
  int64_t waiting_commits_ = 0;

  std::string range_end_;
  int64_t range_commits_ = 0;
  std::deque<std::shared_ptr<arrow::RecordBatchReader>> readers_;
  BatchPtr ahead_;
  BatchPtr held_;
};

}  // namespace

Result<std::unique_ptr<MessageSource>> MakeHudiSource(std::shared_ptr<Table> table,
                                                      HudiSourceOptions options) {
  ARROW_ASSIGN_OR_RAISE(const auto snapshot, Snapshot::Load(table->store()));
  return std::make_unique<HudiSource>(std::move(table), std::move(options), *snapshot);
}

}  // namespace cowl
