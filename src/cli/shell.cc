#include "cli/shell.h"

#include <histedit.h>

#include <atomic>
#include <clocale>
#include <csignal>
#include <iostream>

#include <absl/cleanup/cleanup.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>
#include <absl/strings/strip.h>
#include <absl/time/clock.h>

namespace cowl::cli {
namespace {

// Enter is bound to our own function, which presses this key when the statement is whole.
constexpr const char* kAcceptKey = "\x1E";

std::atomic<Runtime*> shell_runtime = nullptr;

void CancelStatement(int) { shell_runtime.load()->Cancel(); }

Session& SessionOf(EditLine* editor) {
  void* session = nullptr;
  el_get(editor, EL_CLIENTDATA, &session);
  return *static_cast<Session*>(session);
}

bool IsQuit(std::string_view text) {
  const std::string word =
      absl::AsciiStrToLower(absl::StripSuffix(absl::StripAsciiWhitespace(text), ";"));
  return word == "quit" || word == "exit" || word == "\\q";
}

const char* Prompt(EditLine*) { return "cowl> "; }

// The whole statement stays in one buffer, so the cursor moves through its lines.
unsigned char Enter(EditLine* editor, int) {
  const LineInfo* line = el_line(editor);
  const std::string text(line->buffer, line->lastchar);
  if (IsQuit(text) || SessionOf(editor).IsComplete(text)) {
    el_push(editor, kAcceptKey);
  } else {
    el_insertstr(editor, "\n");
  }
  return CC_REFRESH;
}

unsigned char Complete(EditLine* editor, int) {
  const LineInfo* line = el_line(editor);
  const char* start = line->cursor;
  while (start > line->buffer && (absl::ascii_isalnum(start[-1]) || start[-1] == '_')) --start;
  const std::string typed(start, line->cursor);
  // A pasted tab is indentation.
  const std::vector<std::string> names =
      typed.empty() ? std::vector<std::string>{"  "} : SessionOf(editor).Completions(typed);
  if (names.empty()) return CC_REFRESH_BEEP;
  std::string shared = names[0];
  const auto alike = [](char a, char b) {
    return absl::ascii_tolower(a) == absl::ascii_tolower(b);
  };
  for (const std::string& name : names)
    shared.erase(std::ranges::mismatch(shared, name, alike).in1, shared.end());
  if (shared.size() == typed.size() && names.size() > 1) {
    std::cerr << "\n" << WithoutControls(absl::StrJoin(names, "  ")) << "\n";
    return CC_REDISPLAY;
  }
  el_deletestr(editor, static_cast<int>(typed.size()));
  el_insertstr(editor, shared.c_str());
  return CC_REFRESH;
}

}  // namespace

void RunShell(Session& session, OutputFormat format, Runtime& runtime, Console& console) {
  std::setlocale(LC_CTYPE, "C.UTF-8");
  const char* home = std::getenv("HOME");
  const std::string history_file = std::string(home != nullptr ? home : ".") + "/.cowl_history";
  History* past = history_init();
  EditLine* editor = el_init("cowl", stdin, stderr, stderr);
  const absl::Cleanup release = [&] {
    el_end(editor);
    history_end(past);
  };
  HistEvent event;
  history(past, &event, H_SETSIZE, 1000);
  history(past, &event, H_SETUNIQUE, 1);
  history(past, &event, H_LOAD, history_file.c_str());
  el_set(editor, EL_CLIENTDATA, &session);
  el_set(editor, EL_EDITOR, "emacs");
  el_set(editor, EL_PROMPT, Prompt);
  el_set(editor, EL_HIST, history, past);
  el_set(editor, EL_ADDFN, "cowl-enter", "Run the statement if it is whole", Enter);
  el_set(editor, EL_ADDFN, "cowl-complete", "Complete a name", Complete);
  for (const auto& [key, function] : {std::pair("\n", "cowl-enter"),
                                      {"\r", "cowl-enter"},
                                      {"\t", "cowl-complete"},
                                      {kAcceptKey, "ed-newline"},
                                      {"^R", "em-inc-search-prev"}}) {
    el_set(editor, EL_BIND, key, function, nullptr);
  }

  // Without SA_RESTART, so that Ctrl-C also ends the wait for a line.
  shell_runtime = &runtime;
  struct sigaction action{};
  action.sa_handler = CancelStatement;
  sigaction(SIGINT, &action, nullptr);
  std::signal(SIGTERM, SIG_DFL);

  console.Log("info",
              "End a statement with a semicolon. Tab completes, Ctrl-C cancels, quit leaves.");
  while (true) {
    for (const arrow::Status& failure : session.TakeFailures())
      console.Log("error", failure.message());
    int length = 0;
    const char* line = el_gets(editor, &length);
    if (line == nullptr) {
      const bool interrupted = length < 0 && errno == EINTR;
      std::cerr << "\n";
      if (interrupted) continue;
      return;
    }
    const std::string text(absl::StripAsciiWhitespace(line));
    if (IsQuit(text)) return;
    if (text.empty()) continue;
    if (!MentionsSecret(text)) {
      history(past, &event, H_ENTER, text.c_str());
      history(past, &event, H_SAVE, history_file.c_str());
    }
    runtime.Resume();
    const absl::Time start = absl::Now();
    const arrow::Status status = session.Run(text, "input", format, std::cout);
    if (!status.ok()) console.Log("error", status.message());
    console.Log("info", absl::StrFormat("%.3f s", absl::ToDoubleSeconds(absl::Now() - start)));
  }
}

}  // namespace cowl::cli
