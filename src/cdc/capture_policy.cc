#include "cdc/capture_policy.h"

namespace cowl {

Result<SourceSchemas> SourceSchemas::Describe(Database& database,
                                              const std::vector<SourceName>& sources) {
  SourceSchemas schemas;
  for (const SourceName& name : sources) {
    ARROW_ASSIGN_OR_RAISE(schemas.sources[name], database.Describe(name));
  }
  return schemas;
}

bool SourceSchemas::HasSameTables(const SourceSchemas& other) const {
  return std::ranges::equal(sources, other.sources, [](const auto& a, const auto& b) {
    return a.first == b.first && a.second.fingerprint == b.second.fingerprint &&
           a.second.definition == b.second.definition && a.second.cascades == b.second.cascades;
  });
}

bool SourceSchemas::AwaitDdl(const Database& database, const AwaitedSources& passed,
                             TableCheckpoint& checkpoint) {
  bool awaits = false;
  for (auto& [name, source] : checkpoint.sources) {
    const auto described = sources.find(name);
    if (described == sources.end() || !source.position) continue;
    // A snapshot cannot go on in a table that is known to be another.
    if (!source.is_loaded && source.unlogged.lost_rows) continue;
    Json& fingerprint = described->second.fingerprint;
    if (!database.Compare(source.fingerprint, fingerprint).awaits_ddl) continue;
    if (source.unlogged.is_altered) {
      source.fingerprint = fingerprint;
    } else if (!passed.contains(name) || passed.at(name) != fingerprint) {
      fingerprint = source.fingerprint;
      awaits = true;
    }
  }
  return awaits;
}

Status AddCommit(Committer& committer, const TablePolicy& policy, RowPipeline& pipeline,
                 TableCheckpoint next, StoredCheckpoint& stored,
                 std::function<Status(const Result<CommitResult>&)> on_done) {
  ARROW_ASSIGN_OR_RAISE(WriteBatch batch, pipeline.Take());
  next.rebuilds = false;
  next.rows += batch.counts.rows;
  StoredCheckpoint committed{policy.Encode(next), std::move(next)};
  committer.Add({pipeline.sink(), std::move(batch), stored.positions, committed.positions,
                 [&stored, committed, on_done = std::move(on_done)](const auto& result) {
                   if (result.ok()) stored = committed;
                   return on_done(result);
                 }});
  return Status::OK();
}

Result<bool> MayShareKeys(const TablePolicy& policy, const TableCheckpoint& checkpoint,
                          const RowDecoder& decoder) {
  if (!policy.IsComparable() || decoder.is_keyless()) return false;
  const auto is_covered = [&](const SourceState& source) {
    return decoder.KeyCovers(source.key, /*and_source=*/checkpoint.sources.size() > 1);
  };
  if (std::ranges::all_of(std::views::values(checkpoint.sources), is_covered)) return false;
  ARROW_ASSIGN_OR_RAISE(const Tolerance tolerance, policy.ToleranceOf(checkpoint));
  return !tolerance.shares_keys;
}

UnloggedChange TruncationOf(const RowBlock& block) {
  return {.lost_rows = true, .origin = block.origin, .cause = UnloggedChange::kTruncate};
}

}  // namespace cowl
