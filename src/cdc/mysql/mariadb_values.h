#pragma once

#include <string>

#include "base/status.h"

// What only MariaDB packs.

namespace cowl::mysql {

/// The rows or the statement of a compressed event: a head that gives their size, and zlib's
/// stream.
Status InflateEvent(std::string_view bytes, std::string& out);

/// A value of a COMPRESSED column.
Status InflateValue(std::string_view cell, std::string& out);

/// A UUID, INET4 or INET6, as a SELECT shows it. The binlog leaves its trailing zeros out.
void PutPluginValue(const std::string& type, std::string_view cell, std::string& out);

}  // namespace cowl::mysql
