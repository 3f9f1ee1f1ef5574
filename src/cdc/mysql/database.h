#pragma once

#include "cdc/database.h"

namespace cowl::mysql {

/// MySQL 5.7 and later, by its binary log.
DatabaseProduct Product();

}  // namespace cowl::mysql
