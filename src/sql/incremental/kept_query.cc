#include "sql/incremental/kept_query.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>
#include <arrow/api.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "table/options.h"

namespace cowl::incremental {
namespace {

constexpr int kQueryFormat = 1;

class ResultMessages : public Messages {
 public:
  explicit ResultMessages(Changes changes) : all_(std::move(changes)) {}

  int64_t size() const { return all_.rows->num_rows(); }

  Result<Changes> Decode(int64_t begin, int64_t end) override {
    return Changes{all_.rows->Slice(begin, end - begin),
                   {all_.kinds.begin() + begin, all_.kinds.begin() + end}};
  }

  Json Describe(int64_t message) const override {
    Json row = Json::object();
    for (int column = 0; column < all_.rows->num_columns(); ++column) {
      const auto value = all_.rows->column(column)->GetScalar(message).ValueOr(nullptr);
      row[all_.rows->column_name(column)] =
          value && value->is_valid ? Json(value->ToString()) : Json();
    }
    return {{"place", "a row of the result"}, {"op", ShortName(all_.kinds[message])}, {"row", row}};
  }

 private:
  const Changes all_;
};

QueryInput::Stored ParseInput(const Json& json) {
  QueryInput::Stored stored;
  if (json.is_null()) return stored;
  stored.positions = json.at("positions");
  if (json.contains("first")) stored.first = json.at("first").get<Positions>();
  stored.messages = json.at("messages");
  stored.watermark = Member(json, "watermark");
  return stored;
}

// Null if there is none.
Result<Json> QueryIn(const Positions& positions, const std::string& owner) {
  return positions.contains(owner) ? ParseJson(positions.at(owner)) : Json();
}

std::string StateIn(const Json& stored) {
  return stored.contains("state") ? ToText(stored.at("state")) : "";
}

std::string DigestOf(const std::string& text) {
  return absl::StrFormat("%016x", XXH3_64bits(text.data(), text.size()));
}

}  // namespace

bool HasRead(const Positions& positions, const std::string& owner, const DeclaredSource& source) {
  const Json stored = QueryIn(positions, owner).ValueOr(Json());
  return std::ranges::any_of(Member(stored, "inputs"), [&](const Json& input) {
    return !source.Own(input.value("positions", Positions())).empty();
  });
}

KeptQuery::KeptQuery(StreamJob& job, std::unique_ptr<Dataflow> dataflow,
                     std::shared_ptr<Sink> result, Options options)
    : job_(job),
      options_(std::move(options)),
      dataflow_(std::move(dataflow)),
      flow_(dataflow_->flow()),
      zone_(ZoneOf(*flow_.engine)),
      signature_(
          DigestOf(absl::StrCat(options_.definition, zone_.ToString(), dataflow_->Layout()))),
      result_(job.context(), std::move(result), {job.options().reject_path}),
      settled_(flow_.store) {
  for (InputRows* rows : dataflow_->inputs()) {
    const QueryInput::Options& given = options_.inputs.at(inputs_.size());
    inputs_.push_back(rows != nullptr ? std::make_shared<QueryInput>(*this, *rows, given)
                                      : nullptr);
    if (rows != nullptr) inputs_.back()->Reset({});
  }
  dataflow_->deliver = [this](Changes changes) {
    ResultMessages messages(std::move(changes));
    int64_t done = 0;
    ThrowIfError(result_.Write(messages, done, messages.size()));
  };
}

std::string KeptQuery::name() const {
  return table() ? "the query of " + table()->path() : "the query";
}

std::unique_ptr<duckdb::Connection> KeptQuery::Connect() const {
  return incremental::Connect(*flow_.engine, zone_);
}

Status KeptQuery::Load(std::span<const std::unique_ptr<DeclaredSource>> sources) {
  const std::lock_guard running(running_);
  // Rows that are only shown have their state in memory alone.
  if (!table()) return failure();
  dataflow_->Clear();
  result_.Clear();
  rejects_.clear();
  on_settled_.clear();
  // A query that kept no state may have left its source's position.
  const auto own = [&](const Positions& all) {
    Positions some;
    if (all.contains(options_.owner)) some[options_.owner] = all.at(options_.owner);
    for (const auto& source : sources) some.merge(source ? source->Own(all) : Positions());
    return some;
  };
  ARROW_ASSIGN_OR_RAISE(const Positions all, result_.sink()->ReadPositions(own));
  own_ = own(all);
  ARROW_ASSIGN_OR_RAISE(const Json stored, QueryIn(own_, options_.owner));
  if (!stored.is_null() && IntegerOf(Member(stored, "format")) != kQueryFormat)
    return Status::NotImplemented(name(), " was kept by a later Cowl; upgrade this one");
  is_rebuilding_ = !own_.empty() && (TextOf(Member(stored, "query")) != signature_ ||
                                     IsResnapshotNew(stored, /*or_database=*/false));
  owed_.reset();
  resnapshots_ = stored.is_null() ? Json::object() : Member(stored, "resnapshots");
  if (!options_.resnapshot.empty()) resnapshots_[""] = options_.resnapshot;
  for (const QueryInput::Options& input : options_.inputs) {
    if (!input.resnapshot.empty()) resnapshots_[input.name] = input.resnapshot;
  }
  ARROW_RETURN_NOT_OK(Explained(
      Catching([&] { return is_rebuilding_ ? Rebuild(stored, all, sources) : Resume(stored); })));
  NoteSettled();
  const std::lock_guard lock(mutex_);
  failure_ = Status::OK();
  has_finished_ = false;
  return Status::OK();
}

Status KeptQuery::Resume(const Json& stored) {
  flow_.last_arrival = IntegerOf(Member(stored, "arrival"));
  flow_.late_rows = IntegerOf(Member(stored, "late"));
  flow_.next_due = stored.contains("due") ? IntegerOf(stored.at("due")) : Watermark::kEnd;
  flow_.clock = kNoTime;
  dataflow_->has_started = Member(stored, "started") == true;
  for (const auto& input : inputs_) {
    if (input) input->Reset(ParseInput(Member(Member(stored, "inputs"), input->options().name)));
  }
  return flow_.store.Load(StateIn(stored));
}

bool KeptQuery::IsResnapshotNew(const Json& stored, bool or_database) const {
  const auto is_new = [&](const std::string& name, const std::string& value) {
    return !value.empty() && value != TextOf(Member(Member(stored, "resnapshots"), name));
  };
  return is_new("", options_.resnapshot) || std::ranges::any_of(inputs_, [&](const auto& input) {
           return input && (or_database || !input->rows().traits.is_log) &&
                  is_new(input->options().name, input->options().resnapshot);
         });
}

Status KeptQuery::Rebuild(const Json& stored, const Positions& all,
                          std::span<const std::unique_ptr<DeclaredSource>> sources) {
  const bool is_asked = IsResnapshotNew(stored, /*or_database=*/true);
  if (!is_asked) owed_.emplace();
  if (!is_asked && stored.is_null())
    return LostPosition("it kept no state, and it is not known where it began");
  ARROW_RETURN_NOT_OK(Resume({}));
  ARROW_RETURN_NOT_OK(flow_.store.Replace(StateIn(stored)));
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (!inputs_[i]) continue;
    // A table may have been given another name.
    QueryInput::Stored old{.positions = sources[i]->Own(all)};
    for (const auto& [name, json] : Member(stored, "inputs").items()) {
      if (!sources[i]->Own(ParseInput(json).positions).empty()) old = ParseInput(json);
      if (name == inputs_[i]->options().name &&
          !sources[i]->Own(ParseInput(json).positions).empty())
        break;
    }
    if (old.positions.empty()) continue;
    // A rebuild that is asked for starts where the table's options say.
    const Positions first = is_asked ? Positions() : old.first.value_or(Positions());
    ARROW_ASSIGN_OR_RAISE(Positions start, sources[i]->Rewind(first, old.positions, !is_asked));
    inputs_[i]->Reset({.positions = std::move(start)});
    if (owed_)
      (*owed_)[inputs_[i].get()] = inputs_[i]->rows().traits.has_changes ? 0 : old.messages;
  }
  const auto has_read = [](const Json& input) { return !input.at("positions").empty(); };
  if (owed_ && owed_->empty() && std::ranges::any_of(stored.at("inputs"), has_read))
    return LostPosition("it reads none of the sources that it did");
  context().Announce(name() + (is_asked ? " is" : " has changed, and is") +
                     " built anew; until then, readers see the table as it was");
  return Status::OK();
}

// A compacted topic has all its offsets, but not all its messages.
Status KeptQuery::CheckRebuilt() const {
  for (const auto& [input, messages] : owed_.value_or(std::map<const QueryInput*, int64_t>())) {
    if (input->stored().messages < messages) {
      return LostPosition(input->options().name, " has ", input->stored().messages, " of the ",
                          messages, " messages that it had");
    }
  }
  return Status::OK();
}

Status KeptQuery::Explained(const Status& error) const {
  if (!IsLostPosition(error) || !is_rebuilding_ || !owed_) return error;
  const std::string& message = error.message();
  return Status::Invalid(name(), " has changed, and cannot be built again exactly: ",
                         message.substr(0, message.find(';')),
                         "; go back to the old query or, to replace the table by what the sources "
                         "hold now, give it a new '",
                         option::kResnapshot, "'");
}

Status KeptQuery::failure() const {
  const std::lock_guard lock(mutex_);
  return failure_;
}

StateStore KeptQuery::settled_state() const {
  const std::lock_guard lock(mutex_);
  return settled_;
}

// The state in memory is past the last commit, so whatever may pass needs a new start.
Status KeptQuery::Fail(const Status& error) {
  if (error.ok()) return error;
  const bool may_pass = IsCommitConflict(error) || IsUnavailable(error) ||
                        IsCommitOutcomeUnknown(error) || IsDiskFull(error);
  const std::lock_guard lock(mutex_);
  failure_ &= !table()                    ? Status::IOError(error.message())
              : IsPositionMismatch(error) ? Restart()
              : may_pass                  ? Restart(error.message())
                                          : error;
  return IsDiskFull(error) ? error : failure_;
}

Status KeptQuery::Run(const std::function<void()>& work) {
  ARROW_RETURN_NOT_OK(failure());
  return Fail(CatchingDuckDb([&] {
    dataflow_->Step(work);
    return Status::OK();
  }));
}

void KeptQuery::Apply(QueryInput& input, const WriteBatch& batch) {
  if (batch.replaces || batch.truncates) input.rows().Truncate();
  // A database's writes may each be one row.
  constexpr int64_t kManyRows = 2048;
  arrow::RecordBatchVector gathered;
  int64_t count = 0;
  const auto take = [&] {
    if (gathered.size() > 1) gathered = {OrThrow(arrow::ConcatenateRecordBatches(gathered))};
    if (!gathered.empty()) dataflow_->Take(input.rows(), gathered[0]);
    gathered.clear();
    count = 0;
  };
  for (const auto& [operation, pieces] : batch.writes) {
    for (const Piece& piece : pieces) {
      gathered.push_back(OrThrow(piece.Load()));
      count += piece.rows + piece.bytes / 1024;
      if (count >= kManyRows) take();
    }
  }
  take();
}

void KeptQuery::Stage(QueryInput& input, const WriteBatch& batch) {
  const std::lock_guard running(running_);
  std::ignore = Run([&] { Apply(input, batch); });
}

Status KeptQuery::Add(QueryInput& input, const WriteBatch& batch, const Positions& after,
                      std::function<void()> on_settled) {
  const std::lock_guard running(running_);
  ARROW_RETURN_NOT_OK(Run([&] { Apply(input, batch); }));
  if (table() && !job_.options().reject_path.empty()) {
    const std::string start =
        absl::StrJoin(input.stored().positions, "\n", absl::PairFormatter("="));
    rejects_.emplace_back(absl::StrCat(table()->path(), input.options().name, "\n", start),
                          batch.rejects);
  }
  input.NoteJoined(batch, after);
  input.is_staged = false;
  on_settled_.push_back(std::move(on_settled));
  return Status::OK();
}

bool KeptQuery::BeginRound(const Round& round) {
  const std::lock_guard lock(mutex_);
  round_ = round;
  return (round.is_last && !has_finished_) ||
         next_due_ <= absl::ToUnixMicros(round.time) - kTickMicros;
}

Result<CommitResult> KeptQuery::Publish() {
  const std::lock_guard running(running_);
  return Finish({.time = absl::InfinitePast()});
}

Result<CommitResult> KeptQuery::Commit(const WriteBatch&, const Positions&, const Positions&) {
  const std::lock_guard running(running_);
  for (const auto& input : inputs_) {
    if (input) input->NoteJoined({}, {});
  }
  std::unique_lock lock(mutex_);
  const Round round = round_;
  has_finished_ = round.is_last;
  lock.unlock();
  return Finish(round);
}

Result<CommitResult> KeptQuery::Finish(const Round& round) {
  if (std::ranges::any_of(inputs_, [](const auto& input) { return input && input->is_staged; }))
    return Fail(Restart());
  ARROW_RETURN_NOT_OK(Run([&] {
    if (round.time != absl::InfinitePast()) {
      flow_.clock = round.is_final ? Watermark::kEnd : absl::ToUnixMicros(round.time) - kTickMicros;
      flow_.least_arrival = absl::ToUnixNanos(round.time);
    }
    if (round.is_last) dataflow_->Start();
    dataflow_->Settle();
  }));
  Result<CommitResult> result = CommitResult();
  if (is_rebuilding_ && round.is_last) {
    ARROW_RETURN_NOT_OK(Fail(Explained(CheckRebuilt())));
    result_.sink()->Replace();
  }
  if (!is_rebuilding_ || round.is_last) result = CommitResultRows();
  ARROW_RETURN_NOT_OK(Fail(result.status()));
  if (round.is_last) is_rebuilding_ = false;
  NoteSettled();
  return result;
}

Result<CommitResult> KeptQuery::CommitResultRows() {
  ARROW_ASSIGN_OR_RAISE(const WriteBatch batch, result_.Take());
  if (!table()) return CommitResult();
  ARROW_ASSIGN_OR_RAISE(const std::string state, flow_.store.Keep());
  const Positions after = {{options_.owner, ToText(ToJson(state))}};
  if (std::ranges::includes(own_, after) && batch.counts.messages == 0 && !batch.replaces)
    return CommitResult();
  for (const auto& [identity, rejects] : std::exchange(rejects_, {}))
    ARROW_RETURN_NOT_OK(rejects.Keep(context(), job_.options().reject_path, identity));
  ARROW_ASSIGN_OR_RAISE(CommitResult result, result_.sink()->Commit(batch, own_, after));
  own_[options_.owner] = after.begin()->second;
  job_.Report(
      [&](StreamStatus& status) { status.rejected_messages += batch.counts.rejected_messages; });
  return result;
}

Json KeptQuery::ToJson(const std::string& state) const {
  Json json = {{"format", kQueryFormat},
               {"query", signature_},
               {"resnapshots", resnapshots_},
               {"state", Json::parse(state)},
               {"started", dataflow_->has_started},
               {"arrival", flow_.last_arrival},
               {"late", flow_.late_rows}};
  if (flow_.next_due != Watermark::kEnd) json["due"] = flow_.next_due;
  for (const auto& input : inputs_) {
    if (!input) continue;
    const QueryInput::Stored stored = input->stored();
    Json& entry = json["inputs"][input->options().name];
    entry = {{"positions", stored.positions}, {"messages", stored.messages}};
    if (stored.first) entry["first"] = *stored.first;
    if (!stored.watermark.is_null()) entry["watermark"] = stored.watermark;
  }
  return json;
}

void KeptQuery::NoteSettled() {
  {
    const std::lock_guard lock(mutex_);
    settled_ = flow_.store;
    next_due_ = flow_.next_due;
  }
  for (const auto& notify : std::exchange(on_settled_, {})) notify();
  Watermark least{Watermark::kEnd};
  for (const InputRows* rows : dataflow_->inputs()) {
    if (rows != nullptr && rows->watermark_expression) least = least.With(rows->watermark);
  }
  job_.Report([&](StreamStatus& status) {
    status.state_bytes = flow_.store.bytes();
    status.late_rows = flow_.late_rows;
    if (least.time != kNoTime && least.time != Watermark::kEnd)
      status.watermark_ms = least.time / kTickMicros;
  });
}

}  // namespace cowl::incremental
