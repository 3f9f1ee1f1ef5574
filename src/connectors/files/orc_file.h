#pragma once

#include "format/batch_file.h"

namespace cowl {

Result<std::unique_ptr<BatchFile>> OpenOrcFile(FilePtr file);

}  // namespace cowl
