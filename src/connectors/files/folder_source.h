#pragma once

#include "connectors/files/input_files.h"
#include "stream/message_source.h"
#include "stream/source_definition.h"

namespace cowl {

/// What a file table's canonical options say of its text.
Result<InputOptions> InputOptionsOf(const Properties& options);

/// Gives the rows of each file that appears under `folder.location`, once. With `evolves`, the
/// columns grow by the files' own.
Result<std::unique_ptr<MessageSource>> MakeFolderSource(const SourceDefinition& folder,
                                                        InputFiles::Options reading, bool evolves,
                                                        const std::shared_ptr<Runtime>& runtime);

}  // namespace cowl
