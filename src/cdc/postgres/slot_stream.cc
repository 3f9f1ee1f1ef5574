#include "cdc/postgres/slot_stream.h"

#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>

namespace cowl::postgres {

SlotStream::~SlotStream() {
  if (is_streaming_ && Report().ok()) connection->EndCopy();
}

Status SlotStream::Start(const std::string& slot, const std::string& publication) {
  ARROW_RETURN_NOT_OK(connection->Query(absl::StrCat(
      "START_REPLICATION SLOT ", QuoteName(slot), " LOGICAL ", LsnText(decoder.position()),
      " (proto_version '1', publication_names ", QuoteText(QuoteName(publication)), ")")));
  is_streaming_ = true;
  return Status::OK();
}

Result<LogStep> SlotStream::Read(RowChanges& changes) {
  if (confirmed_ != reported_ || (++reads_ % 64 == 0 && absl::Now() >= next_report_))
    ARROW_RETURN_NOT_OK(Report());
  constexpr int kWaitMs = 20;
  constexpr const char* kNoSuchPublication = "42704";
  const auto copied = connection->ReadCopy(kWaitMs);
  if (!copied.ok() && connection->error() == kNoSuchPublication)
    return AsLostPosition(copied.status());
  ARROW_ASSIGN_OR_RAISE(const auto message, copied);
  if (!message) return Unavailable("PostgreSQL at " + address_ + " has stopped sending its log");
  silence_ = message->empty() ? silence_ + absl::Milliseconds(kWaitMs) : absl::ZeroDuration();
  ByteReader in(*message);
  const uint8_t kind = in.Byte();
  if (kind == 'w') {
    in.Take(24);
    ARROW_RETURN_NOT_OK(decoder.Read(in.Take(in.remaining()), changes));
  } else if (kind == 'k') {
    decoder.NoteSent(in.BigEndian<Lsn>());
    in.Take(8);
    // A server that is shutting down asks until its last position is confirmed.
    is_asked_ |= in.Byte() != 0;
  } else if (!message->empty()) {
    return Status::IOError("after ", LsnText(decoder.position()),
                           ": a replication message is not understood");
  } else if (absl::Now() >= next_report_) {
    ARROW_RETURN_NOT_OK(Report());
  }
  return LogStep{decoder.is_between_transactions()};
}

// Only what is committed is confirmed. The reply says how far the server has looked.
Status SlotStream::Report() {
  reported_ = confirmed_;
  next_report_ = absl::Now() + absl::Milliseconds(500);
  std::string message = "r";
  for (const Lsn lsn : {decoder.position(), reported_, reported_, Lsn{0}})
    PutBigEndian(message, lsn);
  return connection->WriteCopy(message + '\1');
}

}  // namespace cowl::postgres
