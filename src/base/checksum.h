#pragma once

#include <cstdint>
#include <string>
#include <string_view>

// Checksums stand where Hudi's readers pass over them and its writers do not copy them. A file
// without one is another writer's or an earlier release's, and is taken as it is.
namespace cowl {

/// It precedes the digits in every kind of file.
constexpr std::string_view kChecksumKey = "cowl.checksum";
constexpr size_t kChecksumDigits = 8;

/// CRC-32, which may go on from that of the earlier bytes.
uint32_t Checksum(std::string_view bytes, uint32_t earlier = 0);
std::string ChecksumDigits(uint32_t checksum);

/// Overwrites the digits at `at` with the checksum of all the other bytes.
void Seal(std::string& content, size_t at);
bool IsSealed(std::string_view content, size_t at);
/// The byte in which one changed bit explains the broken seal, or npos. An edit seldom does.
size_t FindChangedBit(std::string_view content, size_t at);

}  // namespace cowl
