#pragma once

#include <string>
#include <string_view>

#include "base/bytes.h"
#include "base/status.h"

// MySQL's binary forms of values, turned into the text that a SELECT gives.
namespace cowl::mysql {

uint64_t LittleEndianOf(std::string_view bytes);
uint64_t BigEndianOf(std::string_view bytes);
/// The protocol's integer of one, three, four or nine bytes.
uint64_t TakePacked(ByteReader& in);

/// Negative if there is no such type.
int DecimalBytes(int precision, int scale);
/// `bytes` must be of that size.
void PutDecimal(std::string_view bytes, int precision, int scale, std::string& out);

/// These take the server's packed form, which has microseconds in its low 24 bits.
void PutDate(int64_t packed, std::string& out);
void PutDateTime(int64_t packed, int digits, std::string& out);
void PutTime(int64_t packed, int digits, std::string& out);
int64_t PackDateTime(int64_t year, int64_t month, int64_t day, int64_t hour, int64_t minute,
                     int64_t second);

/// Nesting is limited as in the server, to 100.
Status PutJson(std::string_view bytes, bool is_mysql_5, std::string& out);

}  // namespace cowl::mysql
