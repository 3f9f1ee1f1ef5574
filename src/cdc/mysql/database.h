#pragma once

#include "cdc/database.h"

namespace cowl::mysql {

/// MySQL from 5.7 on and MariaDB from 10.6, by the binary log.
DatabaseProduct Product();

}  // namespace cowl::mysql
