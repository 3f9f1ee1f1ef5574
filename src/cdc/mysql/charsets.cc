#include "cdc/mysql/charsets.h"

#include <absl/strings/ascii.h>

namespace cowl::mysql {

Charset::Charset(std::string name, Ask ask) : name_(std::move(name)), ask_(std::move(ask)) {
  static const std::map<std::string, Form> forms = {
      {"utf8", kUtf8},       {"utf8mb3", kUtf8},   {"utf8mb4", kUtf8},    {"binary", kUtf8},
      {"big5", kTwoBytes},   {"euckr", kTwoBytes}, {"gb2312", kTwoBytes}, {"gbk", kTwoBytes},
      {"sjis", kShiftJis},   {"cp932", kShiftJis}, {"ujis", kEucJp},      {"eucjpms", kEucJp},
      {"gb18030", kGb18030}, {"ucs2", kUcs2},      {"utf16", kUtf16},     {"utf16le", kUtf16Le},
      {"utf32", kUtf32}};
  if (forms.contains(name_)) form_ = forms.at(name_);
  extends_ascii_ = form_ < kUcs2 && name_ != "swe7";
}

size_t Charset::CharacterSize(std::string_view bytes) const {
  const auto first = static_cast<uint8_t>(bytes[0]);
  const auto second = static_cast<uint8_t>(bytes.size() > 1 ? bytes[1] : 0);
  switch (form_) {
    case kTwoBytes:
      return first > 0x80 ? 2 : 1;
    case kShiftJis:
      return (first > 0x80 && first < 0xA0) || first >= 0xE0 ? 2 : 1;
    case kEucJp:
      return first == 0x8F ? 3 : first > 0x80 ? 2 : 1;
    case kGb18030:
      return first <= 0x80 ? 1 : absl::ascii_isdigit(second) ? 4 : 2;
    case kUcs2:
      return 2;
    case kUtf16:
    case kUtf16Le:
      return ((form_ == kUtf16 ? first : second) & 0xFC) == 0xD8 ? 4 : 2;
    case kUtf32:
      return 4;
    default:
      return 1;
  }
}

Result<std::string_view> Charset::ToUtf8(std::string_view bytes) {
  if (form_ == kUtf8 || (extends_ascii_ && std::ranges::all_of(bytes, absl::ascii_isprint)))
    return bytes;
  text_.clear();
  while (!bytes.empty()) {
    const std::string_view character = bytes.substr(0, CharacterSize(bytes));
    bytes.remove_prefix(character.size());
    auto found = known_.find(character);
    if (found == known_.end()) {
      ARROW_ASSIGN_OR_RAISE(std::string converted, ask_(name_, character));
      found = known_.emplace(character, std::move(converted)).first;
    }
    text_ += found->second;
  }
  return std::string_view(text_);
}

std::shared_ptr<Charset> Charsets::Named(const std::string& name) {
  std::shared_ptr<Charset>& charset = made[name];
  if (!charset) charset = std::make_shared<Charset>(name, ask);
  return charset;
}

}  // namespace cowl::mysql
