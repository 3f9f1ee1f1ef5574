#pragma once

#include <map>
#include <string>

#include "cdc/database.h"

// What a mirror tells the readers of its lake. docs/stored-formats.md has the files.

namespace cowl {

/// The lake's folder for its mirrors' own files.
constexpr const char* kOwnFolder = ".cowl";
/// The name of the position that holds a mirrored table's checkpoint.
constexpr const char* kCheckpointName = "mirror";
constexpr const char* kManifestFile = "transaction.json";
constexpr const char* kCommentsFile = "comments.json";

/// Refuses a file or checkpoint that a later release wrote.
Result<Json> ParseStored(std::string_view text, std::string_view what);
std::string ToStored(Json json);

/// Tells one of a table's checkpoints from its others.
std::string DigestOfCheckpoint(const std::string& text);

/// Where one table stood when the mirror's tables were last at one transaction of their source.
struct ManifestEntry {
  bool operator==(const ManifestEntry&) const = default;

  /// The digest of its checkpoint then. Empty if its latest commit is to be read.
  std::string checkpoint;
  /// Why it was not at that transaction, as in "is paused"; or empty.
  std::string trouble;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(ManifestEntry, checkpoint, trouble)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(TableComments, table, columns)

/// Both are by the lake's names.
using Manifest = std::map<std::string, ManifestEntry>;
using LakeComments = std::map<std::string, TableComments>;

}  // namespace cowl
