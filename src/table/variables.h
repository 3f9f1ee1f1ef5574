#pragma once

#include <string>
#include <string_view>

#include "base/status.h"
#include "format/properties.h"

namespace cowl {

/// Replaces `${name}`, `${env:NAME}` and `${file:PATH}`. A name that is not among `variables` stays
/// as it is and sets `any_unset`. What is put in is not looked at again.
Result<std::string> ExpandVariables(std::string_view text, const Properties& variables,
                                    bool& any_unset);

}  // namespace cowl
