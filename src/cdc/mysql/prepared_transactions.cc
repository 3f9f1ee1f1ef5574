#include "cdc/mysql/prepared_transactions.h"

#include <ranges>

#include <arrow/buffer.h>

namespace cowl::mysql {

Status HeldEvents::Add(const Event& event) {
  constexpr size_t kMostHeldBytes = 256 << 10;
  latest_ += {static_cast<char>(event.type), event.is_ignorable ? '\1' : '\0'};
  PutSized(latest_, event.body);
  if (latest_.size() < kMostHeldBytes) return Status::OK();
  if (!file_) {
    ARROW_ASSIGN_OR_RAISE(file_, SpillFile::Make(spill_dir_));
  }
  ARROW_ASSIGN_OR_RAISE(const int64_t offset, file_->Append(latest_));
  spilled_.emplace_back(offset, latest_.size());
  latest_.clear();
  return Status::OK();
}

Result<std::optional<Event>> HeldEvents::Next() {
  if (in_.remaining() == 0) {
    if (spilled_.empty() && latest_.empty()) return std::nullopt;
    ARROW_ASSIGN_OR_RAISE(reading_, spilled_.empty()
                                        ? arrow::Buffer::FromString(std::exchange(latest_, ""))
                                        : file_->Read(spilled_[0].first, spilled_[0].second));
    if (!spilled_.empty()) spilled_.pop_front();
    in_ = ByteReader(std::string_view(*reading_));
  }
  return Event{.type = static_cast<Event::Type>(in_.Byte()),
               .is_ignorable = in_.Byte() != 0,
               .body = in_.Take(in_.Zigzag())};
}

Result<HeldEvents> FindPrepared(Server& server, const std::string& id, const BinlogPlace& before,
                                const std::string& spill_dir) {
  ARROW_ASSIGN_OR_RAISE(const auto logs, server.ListLogs());
  for (const BinlogPlace& log : logs | std::views::reverse) {
    // An id can be used again, so the last one counts.
    std::optional<HeldEvents> found;
    bool is_within = false;
    ARROW_RETURN_NOT_OK(server.Scan(
        {log.file, 4}, std::min(log, before),
        [&](const Event& event, const BinlogPlace&) -> Result<bool> {
          is_within &= event.type != Event::kXaPrepare;
          if (is_within) ARROW_RETURN_NOT_OK(found->Add(event));
          if (event.type == Event::kMariadbGtid) {
            ARROW_ASSIGN_OR_RAISE(const TransactionStart start, TransactionStart::Parse(event));
            is_within = start.xa_id == id;
            if (is_within) found.emplace(spill_dir);
          }
          if (event.type != Event::kQuery) return true;
          ARROW_ASSIGN_OR_RAISE(const Query query, Query::Parse(event));
          if (!query.sql.starts_with("XA START") || Statement::Read(query.sql, "", {}).id != id)
            return true;
          found.emplace(spill_dir);
          return is_within = true;
        }));
    if (found) return *std::move(found);
  }
  return LostPosition("an XA transaction commits whose rows were in a binlog that has been purged");
}

}  // namespace cowl::mysql
