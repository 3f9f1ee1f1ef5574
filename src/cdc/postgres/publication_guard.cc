#include "cdc/postgres/publication_guard.h"

#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>

#include "cdc/postgres/publication.h"
#include "cdc/postgres/write_hazards.h"

namespace cowl::postgres {

Result<std::unique_ptr<SourceGuard>> PublicationGuard::Start(const DatabaseConfig& config,
                                                             Context& context) {
  auto self = std::make_unique<PublicationGuard>(config, context);
  if (Status status = self->Look(); !status.ok()) {
    self->connection_.reset();
    return status;
  }
  self->looks_.emplace(absl::Seconds(1), [guard = self.get()] { guard->LookIfDue(); });
  return self;
}

PublicationGuard::~PublicationGuard() {
  is_ending_ = true;
  looks_.reset();
  is_ending_ = false;
  // The job may be ending over the very DDL that calls for this.
  if (connection_) std::ignore = Look(absl::Seconds(3));
}

void PublicationGuard::LookIfDue() {
  const absl::Time start = absl::Now();
  if (start < next_look_) return;
  if (!Look().ok()) connection_.reset();
  // A catalog of many thousand tables is asked less often.
  next_look_ = start + std::min(20 * (absl::Now() - start), absl::Seconds(5));
}

Status PublicationGuard::Look(absl::Duration patience) {
  const auto is_overdue = [this, start = absl::Now(), patience] {
    return absl::Now() - start > (is_ending_ ? absl::Seconds(1) : patience);
  };
  if (!connection_) {
    ARROW_ASSIGN_OR_RAISE(connection_, Connection::Open(config_, is_overdue));
    // An autovacuum gives up its lock only to one that has waited for a second.
    ARROW_RETURN_NOT_OK(connection_->Query("SET lock_timeout = '2s'"));
  }
  connection_->StopWaitingIf(is_overdue);
  ARROW_ASSIGN_OR_RAISE(
      const auto hazards,
      FindWriteHazards(*connection_,
                       "SELECT prrelid FROM pg_publication_rel JOIN pg_publication "
                       "p ON p.oid = prpubid WHERE pubname = " +
                           QuoteText(publication_)));
  if (hazards.empty()) return Status::OK();
  ARROW_ASSIGN_OR_RAISE(const PublicationState state, ReadPublication(*connection_, publication_));
  ARROW_ASSIGN_OR_RAISE(const bool is_own, OwnsPublication(config_, *connection_, publication_));
  for (const WriteHazard& hazard : hazards) {
    const bool stays = hazard.kind == WriteHazard::kStoredColumn;
    if (stays && state.has_generated_columns) continue;
    const std::string sql = stays ? PublishGeneratedColumns(publication_)
                                  : absl::StrCat("ALTER PUBLICATION ", QuoteName(publication_),
                                                 " DROP TABLE ONLY ", hazard.table);
    if (!is_own || !connection_->Query(sql).ok()) {
      context_.Notice(absl::StrCat("the updates and deletes of ", hazard.leaf,
                                   " fail until the publication's owner runs ", sql, ", since ",
                                   hazard.ToText()));
    } else if (!stays) {
      context_.Announce(absl::StrCat(hazard.table, " has been taken out of the publication ",
                                     publication_, ", since ", hazard.ToText()));
    }
  }
  return Status::OK();
}

}  // namespace cowl::postgres
