#pragma once

#include <algorithm>
#include <array>
#include <utility>

namespace cowl {

/// Where one of a job's tables stands. docs/architecture.md draws the same machine.
enum class TableState {
  /// It needs a snapshot, or the plan that says whether it does.
  kWaiting,
  /// The loader has it.
  kSnapshot,
  /// It has a position, and waits for the log to be opened there.
  kJoining,
  /// The log's changes reach its pipeline.
  kStreaming,
  /// It has an error of its own.
  kPaused,
  /// It has no source left.
  kGone,
};

constexpr bool CanBecome(TableState from, TableState to) {
  using enum TableState;
  constexpr auto kTransitions = std::to_array<std::pair<TableState, TableState>>({
      {kWaiting, kSnapshot},   // The loader is free.
      {kWaiting, kJoining},    // Its checkpoint needs no snapshot.
      {kWaiting, kGone},       // Its sources were dropped before it was loaded.
      {kSnapshot, kJoining},   // The snapshot is committed.
      {kSnapshot, kWaiting},   // The snapshot was cut short, or its sources changed.
      {kJoining, kStreaming},  // The log has been opened again.
      {kStreaming, kJoining},  // It must read the changes since its last commit again.
      {kJoining, kWaiting},    // A schema change or a resync needs a new snapshot.
      {kStreaming, kWaiting},
      {kJoining, kGone},  // The log has been read past the end of its last source.
      {kGone, kWaiting},  // A source has been made anew.
      {kGone, kJoining},
      {kPaused, kWaiting},  // A resync was asked for.
  });
  const bool can_fail = to == kPaused && from != kSnapshot;
  return from == to || can_fail || std::ranges::count(kTransitions, std::pair(from, to)) > 0;
}

}  // namespace cowl
