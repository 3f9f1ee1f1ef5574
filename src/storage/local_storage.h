#pragma once

#include "storage/storage.h"

namespace cowl {

std::shared_ptr<Storage> MakeLocalStorage();

}  // namespace cowl
