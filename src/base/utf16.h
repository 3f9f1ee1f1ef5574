#pragma once

#include <string>
#include <string_view>

// Java's strings are UTF-16, which shows in its hashes, its key order and its properties files.

namespace cowl {

std::u16string ToUtf16(std::string_view utf8);
std::string FromUtf16(std::u16string_view units);

/// Whether `a` sorts before `b` in Java, both being UTF-8.
bool LessAsUtf16(std::string_view a, std::string_view b);

}  // namespace cowl
