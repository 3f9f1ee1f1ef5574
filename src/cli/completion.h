#pragma once

#include <span>

#include "cli/commands.h"

namespace cowl::cli {

/// The first argument by which a shell's script asks for completions.
constexpr std::string_view kCompleteWord = "__complete";

Command AddCompletionCommand(CLI::App& app);

/// Prints what the last of the words may become; nothing where it is a file's name or free text.
void PrintCompletions(const CLI::App& app, std::span<char* const> words);

}  // namespace cowl::cli
