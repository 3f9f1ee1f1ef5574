#pragma once

#include "base/context.h"
#include "storage/hadoop_config.h"
#include "storage/storage.h"

namespace cowl {

struct Location {
  std::shared_ptr<Storage> storage;
  /// An absolute path on local disk, or else a URI. It has no trailing slash.
  std::string path;
  /// What Locate takes back to this place: the same, unless a bare path would mean HDFS.
  std::string address;
  HadoopConfig config;
};

/// Takes a URI, or a path on the default file system. `given` overrides the runtime's settings.
/// It makes no request.
Result<Location> Locate(std::string_view name, Context& context,
                        const Remotes::Settings& given = {});

/// Whether it has a scheme other than `file:`.
bool IsRemoteUri(std::string_view name);
/// The absolute form of a path or a `file:` URI, whatever the default file system.
Result<std::string> LocalPathOf(std::string_view name);

/// The content of the file that Locate finds.
Result<std::string> ReadLocated(std::string_view name, Context& context);

}  // namespace cowl
