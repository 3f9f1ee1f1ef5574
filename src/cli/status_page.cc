#include "cli/status_page.h"

#include <algorithm>
#include <ranges>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_replace.h>
#include <absl/time/time.h>

namespace cowl::cli {
namespace {

constexpr const char* kPageHead = R"(<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="refresh" content="5"><link rel="icon" href="data:,"><title>Cowl</title>
<style>
:root { color-scheme: light dark; --faint: #8884; --dim: light-dark(#59636e, #9aa4af); }
body { font: 14px/1.4 system-ui, sans-serif; max-width: 64em; margin: 1.5em auto; padding: 0 1em; }
section { border: 1px solid var(--faint); border-radius: 8px; padding: 0 1.2em 1.2em; margin: 1em 0; }
h2, .words, .events td:last-child { overflow-wrap: anywhere; } td:not(.words) { white-space: nowrap; }
h2 { font-size: 1.15em; } h3 { font-size: 1em; margin: 1.2em 0 .3em; }
.state { color: #fff; background: #59636e; border-radius: 1em; padding: .1em .7em; font-size: .8em; white-space: nowrap; }
.running, .streaming { background: #1a7f37; } .retrying, .snapshot, .waiting, .mending { background: #9a6700; } .failed, .paused { background: #cf222e; }
dl, .charts { display: flex; flex-wrap: wrap; gap: .8em 1.6em; }
dt, th, figcaption, .none { color: var(--dim); font-weight: normal; }
dd { margin: 0; font-size: 1.4em; }
figure { margin: 0; flex: 1 1 20em; }
svg { width: 100%; height: 6em; border-bottom: 1px solid var(--faint); }
polygon { fill: #2f81f730; } polyline { fill: none; stroke: #2f81f7; stroke-width: 2; vector-effect: non-scaling-stroke; }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums; }
th, td { text-align: right; padding: .2em .6em; border-bottom: 1px solid var(--faint); vertical-align: top; }
th:first-child, td:first-child, .events td, .words { text-align: left; }
.events td:last-child { width: 100%; white-space: normal; }
</style>
<h1>Cowl</h1>
)";

constexpr std::array kStateNames = {"starting", "running", "retrying", "ended", "failed"};
constexpr size_t kShownCommits = 8;

std::string AsHtml(std::string_view text) {
  return absl::StrReplaceAll(
      text, {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}, {"'", "&#39;"}});
}

std::string Grouped(int64_t number) {
  std::string digits = std::to_string(number);
  for (auto at = std::ssize(digits) - 3; at > (number < 0 ? 1 : 0); at -= 3) digits.insert(at, ",");
  return digits;
}

std::string Clock(StreamStatus::Time time) {
  return absl::FormatTime("%Y-%m-%d %H:%M:%S UTC", absl::FromChrono(time), absl::UTCTimeZone());
}

std::string Chart(std::string_view title, const std::vector<int64_t>& values) {
  const int64_t most = values.empty() ? 0 : std::ranges::max(values);
  const auto width = std::max<int64_t>(std::ssize(values) - 1, 1);
  std::string points;
  for (size_t i = 0; i < values.size(); ++i)
    absl::StrAppend(&points, i, ",", 100 - values[i] * 96 / std::max<int64_t>(most, 1), " ");
  return absl::StrFormat(
      R"(<figure><figcaption>%s, over the last %d s: now %s, at most %s</figcaption>)"
      R"(<svg role="img" aria-label="%s" viewBox="0 0 %d 101" preserveAspectRatio="none">)"
      R"(<polygon points="0,101 %s%d,101"/><polyline points="%s"/></svg></figure>)",
      title, values.size(), Grouped(values.empty() ? 0 : values.back()), Grouped(most), title,
      width, points, width, points);
}

std::string TablesOf(const StreamStatus& stream) {
  if (stream.tables.empty()) return "";
  std::vector<StreamStatus::TableProgress> tables = stream.tables;
  std::ranges::stable_partition(tables, [](const auto& one) { return one.phase != "streaming"; });
  std::string html =
      R"(<h3>Tables</h3><table><tr><th>Table<th class="words">Phase<th>Rows written)"
      R"(<th>Seconds behind<th>Log bytes held<th>Proved equal<th>Rows repaired<th class="words">Last error)";
  for (const auto& table : tables) {
    absl::StrAppendFormat(
        &html,
        R"(<tr><td title="%s">%s<td class="words"><span class="state %s">%s</span>)"
        R"(<td>%s<td>%s<td>%s<td>%s<td>%s<td class="words">%s)",
        AsHtml(table.source), AsHtml(table.name), table.phase, table.phase, Grouped(table.rows),
        Grouped(table.lag_seconds), Grouped(table.held_log_bytes),
        table.proved_at == 0 ? "not yet"
                             : Clock(StreamStatus::Time(std::chrono::seconds(table.proved_at))),
        Grouped(table.repaired_rows), AsHtml(table.error));
  }
  return html + "</table>";
}

std::string Section(const StreamStatus& stream, const std::deque<StreamSample>& samples) {
  const char* state = kStateNames[stream.state];
  std::string html =
      absl::StrFormat(R"(<section><h2>%s &rarr; %s <span class="state %s">%s</span></h2><dl>)",
                      AsHtml(stream.source),
                      stream.table.empty() ? "the terminal" : AsHtml(stream.table), state, state);
  const std::string unread = absl::StrCat("Not read yet, in ", stream.lag_unit);
  for (const auto& [name, value] :
       {std::pair<std::string_view, int64_t>("Rows committed", stream.rows),
        {"Commits", stream.commits},
        {unread, stream.lag},
        {"Messages not committed yet", stream.pending_messages},
        {"Commits not compacted", stream.uncompacted_commits},
        {"Messages rejected", stream.rejected_messages},
        {"Messages without a row", stream.empty_messages}}) {
    absl::StrAppend(&html, "<div><dt>", name, "<dd>", Grouped(value), "</div>");
  }
  if (stream.state_bytes > 0)
    absl::StrAppend(&html, "<div><dt>Bytes of state<dd>", Grouped(stream.state_bytes), "</div>");
  if (stream.watermark_ms != 0) {
    absl::StrAppend(&html, "<div><dt>Watermark<dd>",
                    Clock(StreamStatus::Time(std::chrono::milliseconds(stream.watermark_ms))),
                    "</div><div><dt>Late rows<dd>", Grouped(stream.late_rows), "</div>");
  }
  if (stream.is_hive_sync_behind)
    html += R"(<div><dt>Hive sync<dd><span class="state failed">behind</span></div>)";
  if (stream.is_iceberg_behind)
    html += R"(<div><dt>Iceberg view<dd><span class="state failed">behind</span></div>)";
  if (!stream.upkeep_errors.empty())
    html += R"(<div><dt>Upkeep<dd><span class="state failed">failing</span></div>)";
  std::vector<int64_t> rates;
  std::vector<int64_t> lags;
  for (size_t i = 1; i < samples.size(); ++i) {
    rates.push_back(samples[i].rows_read - samples[i - 1].rows_read);
    lags.push_back(samples[i].lag);
  }
  absl::StrAppend(&html, R"(</dl><div class="charts">)", Chart("Rows a second", rates),
                  Chart(unread, lags), "</div>", TablesOf(stream), "<h3>Recent commits</h3>",
                  R"(<table><tr><th>Time<th class="words">Table<th>Instant<th>Messages)"
                  "<th>Rows written<th>Bytes written<th>Seconds taken");
  for (const auto& commit :
       stream.recent_commits | std::views::reverse | std::views::take(kShownCommits)) {
    absl::StrAppendFormat(
        &html, R"(<tr><td>%s<td class="words">%s<td>%s<td>%s<td>%s<td>%s<td>%.2f)",
        Clock(commit.time), AsHtml(commit.table.substr(commit.table.rfind('/') + 1)),
        commit.instant, Grouped(commit.messages), Grouped(commit.rows), Grouped(commit.bytes),
        commit.seconds);
  }
  html += R"(</table><h3>Errors and notices</h3><table class="events">)";
  for (const std::string& error : stream.upkeep_errors)
    absl::StrAppend(&html, "<tr><td>Now<td>", AsHtml(error));
  for (const auto& event : stream.events | std::views::reverse)
    absl::StrAppend(&html, "<tr><td>", Clock(event.time), "<td>", AsHtml(event.text));
  return html + (stream.events.empty() && stream.upkeep_errors.empty()
                     ? R"(<tr><td class="none">None<td></table></section>)"
                     : "</table></section>");
}

}  // namespace

std::string RenderPage(const std::vector<StreamStatus>& streams, const History& history) {
  std::string html = kPageHead;
  for (const StreamStatus& stream : streams)
    html += Section(stream,
                    history.contains(stream.id) ? history.at(stream.id) : History::mapped_type());
  return streams.empty() ? html + R"(<p class="none">No stream is running.)" : html;
}

}  // namespace cowl::cli
