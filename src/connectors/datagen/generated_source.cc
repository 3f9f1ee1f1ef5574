#include "connectors/datagen/generated_source.h"

#include <absl/strings/numbers.h>
#include <arrow/api.h>

#include "connectors/datagen/datagen.h"
#include "stream/message_source.h"
#include "stream/row_values.h"
#include "table/options.h"

namespace cowl {
namespace {

// Its position counts the rows that it has given.
class GeneratedSource : public MessageSource {
 public:
  GeneratedSource(const std::string& name, const SourceDefinition& table, RunQuery run)
      : position_name_("datagen:" + name),
        options_(table.options),
        rate_(NumberOr(table.options, option::kGeneratedRate, 10'000)),
        run_(std::move(run)) {
    traits_ = {.name = name, .schema = arrow::schema(table.columns), .key = table.key};
  }

  Result<bool> Start(const SourceStart& start, Context& context) override {
    context_ = &context;
    is_draining_ = start.drains;
    const auto stored = start.stored.find(position_name_);
    if (!absl::SimpleAtoi(stored == start.stored.end() ? "0" : stored->second, &first_))
      return Status::Invalid("the position ", position_name_, " is not a number");
    started_at_ = context.Now();
    given_ = at_hand_ = 0;
    return false;
  }

  Result<int64_t> Poll(int64_t most) override {
    given_ += std::exchange(at_hand_, 0);
    if (Lag() < most && !is_draining_) context_->clock->SleepFor(absl::Milliseconds(20));
    const int64_t count = std::min(most, Lag());
    if (count == 0) return 0;
    options_[option::kGeneratedRows] = std::to_string(count);
    ARROW_ASSIGN_OR_RAISE(const std::string query,
                          GeneratedRows(traits_.name, traits_.schema->fields(), options_));
    ARROW_ASSIGN_OR_RAISE(rows_, run_(query));
    ARROW_ASSIGN_OR_RAISE(rows_, WithColumnsOf(*rows_, traits_.schema));
    return at_hand_ = count;
  }

  Result<Changes> Decode(int64_t begin, int64_t end) override {
    return Changes{rows_->Slice(begin, end - begin), std::vector(end - begin, RowKind::kInsert)};
  }

  Json Describe(int64_t message) const override {
    return {{"place", traits_.name + ", row " + std::to_string(first_ + given_ + message + 1)}};
  }

  Positions PositionsAfter(int64_t count) const override {
    return {{position_name_, std::to_string(first_ + given_ + count)}};
  }

  bool HasEnded() const override { return is_draining_ && Lag() == 0; }

  int64_t Lag() const override {
    const double seconds = is_draining_ ? 1 : absl::ToDoubleSeconds(context_->Now() - started_at_);
    constexpr double kMostRows = 1e18;
    const double due = std::min(std::ceil(seconds * static_cast<double>(rate_)), kMostRows);
    return std::max<int64_t>(static_cast<int64_t>(due) - given_ - at_hand_, 0);
  }

  Positions Own(const Positions& stored) const override {
    return stored.contains(position_name_) ? Positions{{position_name_, stored.at(position_name_)}}
                                           : Positions();
  }

  Result<Positions> Rewind(const Positions&, const Positions&, bool needs_all) override {
    if (needs_all) return LostPosition(traits_.name, " never gives the same rows again");
    return Positions();
  }

  void Acknowledge(const Positions&) override {}

 private:
  const std::string position_name_;
  Properties options_;
  const int64_t rate_;
  const RunQuery run_;
  Context* context_ = nullptr;
  bool is_draining_ = false;
  absl::Time started_at_;
  /// The rows before this start, those since then but for the ones at hand, and those.
  int64_t first_ = 0;
  int64_t given_ = 0;
  int64_t at_hand_ = 0;
  BatchPtr rows_;
};

}  // namespace

Result<std::unique_ptr<DeclaredSource>> MakeGeneratedSource(const std::string& name,
                                                            const SourceDefinition& table,
                                                            RunQuery run) {
  ARROW_RETURN_NOT_OK(GeneratedRows(name, table.columns, table.options));
  return std::make_unique<GeneratedSource>(name, table, std::move(run));
}

}  // namespace cowl
