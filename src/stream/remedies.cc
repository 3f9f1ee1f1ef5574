#include "stream/remedies.h"

#include <absl/strings/str_cat.h>

#include "table/options.h"

namespace cowl {

std::string RemedyText(Remedy remedy, JobKind job) {
  const bool is_sql = job == JobKind::kSql;
  switch (remedy) {
    case Remedy::kNone:
      return "";
    case Remedy::kNewSnapshot:
      return is_sql ? absl::StrCat("to read the source anew, give it '", option::kResnapshot,
                                   "' with a new value")
                    : "to read the table anew, run `cowl mirror resync` for it, or give "
                      "--on-lost-position resync";
    case Remedy::kWiderType:
      return absl::StrCat(is_sql ? "declare a wider type or STRING" : "name it with --text",
                          ", or set '", option::kUnholdable, "' = 'null'");
    case Remedy::kFullReplicaIdentity:
      return absl::StrCat("leave the column out ",
                          is_sql ? "of the source's declaration" : "by a transform",
                          ", or set REPLICA IDENTITY FULL on its table and read it anew");
  }
  return "";
}

Status SpellRemedy(const Status& status, JobKind job) {
  const Remedy remedy = RemedyOf(status);
  if (remedy == Remedy::kNone) return status;
  return WithRemedy(status.WithMessage(status.message(), "; ", RemedyText(remedy, job)),
                    Remedy::kNone);
}

}  // namespace cowl
