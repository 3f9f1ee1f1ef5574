#pragma once

#include <absl/time/time.h>

#include "cowl/table.h"
#include "stream/message_source.h"

namespace cowl {

struct HudiSourceOptions {
  /// An instant or `earliest`. Empty begins with the latest commit.
  std::string after;
  absl::Duration check_interval = absl::Seconds(1);
  bool gives_deletes = true;
  bool gives_before_images = false;
  /// Otherwise each key's net change over all the new commits.
  bool gives_each_commit = false;
};

/// The changes that are committed to a table, with its meta columns. A row is a message.
Result<std::unique_ptr<MessageSource>> MakeHudiSource(std::shared_ptr<Table> table,
                                                      HudiSourceOptions options);

}  // namespace cowl
