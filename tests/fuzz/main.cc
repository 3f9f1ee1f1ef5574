// libFuzzer's entry points. With no target chosen, the program lists the targets.

#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <iostream>

#include "fuzz/targets.h"

namespace {
bool (*run)(std::string_view) = nullptr;
}

extern "C" int LLVMFuzzerInitialize(int*, char***) {
  const auto targets = cowl::testing::FuzzTargets();
  const char* name = std::getenv("COWL_FUZZ_TARGET");
  if (name == nullptr) {
    for (const auto& target : targets) std::cout << target.first << "\n";
    std::exit(0);
  }
  run = targets.at(name).run;
  if (const char* corpus = std::getenv("COWL_FUZZ_CORPUS")) {
    int number = 0;
    for (const std::string& seed : targets.at(name).seeds) {
      std::ofstream(std::string(corpus) + "/seed" + std::to_string(number++)) << seed;
    }
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  run({reinterpret_cast<const char*>(data), size});
  return 0;
}
