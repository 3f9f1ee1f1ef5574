#pragma once

#include "base/bytes.h"
#include "format/delete_block.h"

namespace cowl {

/// The payload of a delete block from before Hudi 0.14: a Kryo 4 array of HoodieKey or of
/// DeleteRecord.
Result<std::vector<DeleteRecord>> ReadKryoDeletes(ByteReader& in);

}  // namespace cowl
