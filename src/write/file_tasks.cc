#include "write/file_tasks.h"

#include <arrow/api.h>

#include "format/meta_columns.h"

#include "read/slice_reader.h"
#include "write/log_writer.h"

namespace cowl {
namespace {

constexpr int kKeptMeta = 3;

int64_t TotalBytes(const Pieces& pieces) {
  int64_t bytes = 0;
  for (const Piece& piece : pieces) bytes += piece.bytes;
  return bytes;
}

Status AddStaged(WriteContext& context, Pieces& pieces, RowGroupWriter& writer) {
  Stamper stamper(context);
  for (Piece& piece : pieces) {
    ARROW_ASSIGN_OR_RAISE(const BatchPtr staged, std::exchange(piece, {}).Load());
    ARROW_RETURN_NOT_OK(writer.Add(stamper.Stamp(staged)));
  }
  return Status::OK();
}

Status CopyKept(WriteContext& context, const GroupPlan& group, int part, RowGroupWriter& writer) {
  const SliceRequest request{.columns = CopiedColumns(context),
                             .part = part,
                             .parts = group.slice.Parts(),
                             .with_positions = !group.dropped.empty(),
                             .lossless = true};
  return VisitSlice(context.snapshot, group.slice, request, [&](const SliceBatch& batch) {
    RowRuns kept;
    if (group.dropped.empty()) kept = {{0, 0, static_cast<int32_t>(batch.rows->num_rows())}};
    for (int32_t row = 0; row < batch.positions.size(); ++row) {
      const int64_t position = batch.positions[row];
      if (position >= group.dropped.size() || !group.dropped[position]) AddRow(kept, 0, row);
    }
    if (kept.empty()) return Status::OK();
    ARROW_ASSIGN_OR_RAISE(const BatchPtr rows, Gather(batch.rows, kept));
    return writer.Add(AsCopied(context, *rows));
  });
}

WriteStat StatOf(const GroupPlan& group) {
  WriteStat stat{.partition = group.slice.partition,
                 .file_id = group.slice.file_id,
                 .inserts = -group.updates,
                 .updates = group.updates,
                 .deletes = group.deletes};
  for (const Piece& piece : group.rows) stat.inserts += piece.rows;
  return stat;
}

bool IsRewrittenAnyway(const TableConfig& config, const GroupPlan& group) {
  return config.merge_on_read ? group.needs_rewrite : !group.dropped.empty();
}

Result<bool> CanFill(const Snapshot& snapshot, const GroupPlan& group, int64_t new_bytes) {
  const TableConfig& config = snapshot.config();
  const int64_t bytes = group.slice.bytes();
  if (group.slice.planned || group.is_foreign) return false;
  if (IsEmptied(group.slice)) return true;
  if (bytes >= config.small_file_bytes) return false;
  // Where the rows that it loses lie is not known.
  if (group.blind && group.updates + group.deletes > 0) return false;
  if (IsRewrittenAnyway(config, group)) return true;
  if (FillsOnlyTinyGroups(snapshot) && bytes > kTinyGroupBytes + new_bytes) return false;
  if (!config.merge_on_read || config.merge.ordering.empty()) return true;
  ARROW_ASSIGN_OR_RAISE(const bool holds_off, HoldsOffLateEvents(snapshot, group.slice));
  return !holds_off && group.tombstones.empty();
}

// A group's new base file is its slice, less the dropped rows, plus the new ones.
Tasks RewriteTasks(WriteContext& context, GroupPlan& group) {
  WriteStat stat = StatOf(group);
  stat.previous_commit = group.slice.base ? group.slice.base->instant : group.slice.log_instant;
  const auto sink = BaseSink::ForGroup(context, std::move(stat));
  const int parts = group.slice.Parts();
  // A few new rows join the last row group rather than start one.
  const bool joins = TotalBytes(group.rows) < context.RowGroupBytes() / 8;
  Tasks tasks;
  for (int part = 0; part < parts; ++part) {
    const bool with_new = joins && part == parts - 1;
    tasks.emplace_back([&context, &group, sink, part, with_new] {
      RowGroupWriter writer(context, *sink, /*mixed=*/with_new || !group.slice.logs.empty());
      ARROW_RETURN_NOT_OK(CopyKept(context, group, part, writer));
      if (with_new) ARROW_RETURN_NOT_OK(AddStaged(context, group.rows, writer));
      return writer.Flush();
    });
  }
  if (!joins) {
    std::ranges::move(AppendTasks(context, sink, std::move(group.rows)), std::back_inserter(tasks));
  }
  return ThenFinish(std::move(tasks), sink);
}

}  // namespace

Status RunTasks(Context& context, std::string_view stage, Tasks tasks) {
  return ParallelFor(context, stage, tasks.size(),
                     [&](size_t i) { return std::exchange(tasks[i], nullptr)(); });
}

SchemaPtr CopiedColumns(const WriteContext& context) {
  arrow::FieldVector fields = context.snapshot->schema().full->fields();
  fields.resize(kKeptMeta);
  std::ranges::copy(context.data_schema->fields(), std::back_inserter(fields));
  return arrow::schema(fields);
}

StampedRows AsCopied(const WriteContext& context, const arrow::RecordBatch& rows) {
  const arrow::ArrayVector& columns = rows.columns();
  return {columns[0], columns[1], columns[2],
          arrow::RecordBatch::Make(context.data_schema, rows.num_rows(),
                                   arrow::ArrayVector(columns.begin() + kKeptMeta, columns.end()))};
}

Tasks AppendTasks(WriteContext& context, const std::shared_ptr<BaseSink>& sink, Pieces rows) {
  Tasks tasks;
  const int64_t total = TotalBytes(rows);
  const int64_t share = total / (1 + total / context.RowGroupBytes());
  for (auto next = rows.begin(); next != rows.end();) {
    auto pieces = std::make_shared<Pieces>();
    for (int64_t bytes = 0; next != rows.end() && bytes <= share; ++next) {
      bytes += next->bytes;
      pieces->push_back(std::move(*next));
    }
    tasks.emplace_back([&context, sink, pieces] {
      RowGroupWriter writer(context, *sink, /*mixed=*/false);
      ARROW_RETURN_NOT_OK(AddStaged(context, *pieces, writer));
      return writer.Flush();
    });
  }
  return tasks;
}

Tasks ThenFinish(Tasks tasks, const std::shared_ptr<BaseSink>& sink) {
  if (tasks.empty()) return {[sink] { return sink->Finish(); }};
  const auto left = std::make_shared<std::atomic<size_t>>(tasks.size());
  for (TaskGroup::Task& task : tasks) {
    task = [inner = std::move(task), left, sink] {
      ARROW_RETURN_NOT_OK(inner());
      return --*left == 0 ? sink->Finish() : Status::OK();
    };
  }
  return tasks;
}

Status RewriteGroups(PendingCommit& commit, std::deque<GroupPlan>& groups, std::string_view stage) {
  const Snapshot& snapshot = *commit.snapshot();
  ARROW_ASSIGN_OR_RAISE(BaseFileLayout layout, LayoutOf(snapshot, snapshot.schema()));
  WriteContext context{commit.snapshot(), commit, std::move(layout), snapshot.schema().data};
  Tasks tasks;
  for (GroupPlan& group : groups) {
    std::ranges::move(RewriteTasks(context, group), std::back_inserter(tasks));
  }
  return RunTasks(snapshot.store().context(), stage, std::move(tasks));
}

Tasks GroupTasks(WriteContext& context, GroupPlan& group) {
  if (group.rows.empty() && group.tombstones.empty() && group.deletes == 0) return {};
  if (group.needs_rewrite || !context.snapshot->config().merge_on_read) {
    return RewriteTasks(context, group);
  }
  return {[&context, &group, stat = StatOf(group)] { return WriteLogFile(context, group, stat); }};
}

Status FillGroups(GroupPlans& groups, const PartitionBucket& partition_bucket, Pieces& inserts) {
  const TableConfig& config = groups.snapshot()->config();
  auto next = inserts.begin();
  if (config.index == IndexType::kBucket) {
    const int32_t group = groups.OfBucket(partition_bucket);
    for (; group >= 0 && next != inserts.end(); ++next)
      groups[group].rows.push_back(std::move(*next));
    inserts.erase(inserts.begin(), next);
    return Status::OK();
  }
  // First the groups that are being rewritten anyway, then the smallest, and last the empty ones.
  std::vector<int32_t> order = groups.InPartition(partition_bucket.partition);
  std::ranges::sort(order, {}, [&](int32_t id) {
    const GroupPlan& group = groups[id];
    return std::tuple(!IsRewrittenAnyway(config, group), IsEmptied(group.slice),
                      group.slice.bytes());
  });
  int64_t new_bytes = TotalBytes(inserts);
  for (const int32_t id : order) {
    if (next == inserts.end()) break;
    GroupPlan& group = groups[id];
    ARROW_ASSIGN_OR_RAISE(const bool can_fill, CanFill(*groups.snapshot(), group, new_bytes));
    // Plain sizes stand in for stored ones: compression and the meta columns about cancel.
    int64_t room = config.max_file_bytes - group.slice.bytes();
    for (; can_fill && next != inserts.end() && next->bytes <= room; ++next) {
      room -= next->bytes;
      new_bytes -= next->bytes;
      group.rows.push_back(std::move(*next));
      group.needs_rewrite = true;  // Java's indexes find new keys only in base files.
    }
  }
  inserts.erase(inserts.begin(), next);
  return Status::OK();
}

}  // namespace cowl
