#include "sql/engine/row_queries.h"

#include <mutex>

#include <absl/strings/str_cat.h>
#include <arrow/record_batch.h>

#include "base/columns.h"
#include "cowl/sql.h"
#include "sql/engine/functions.h"
#include "sql/engine/scan_function.h"
#include "sql/engine/stream_query.h"

namespace cowl {
namespace {

struct SharedEngine {
  std::mutex mutex;
  std::shared_ptr<Engine> engine;
  std::shared_ptr<Scan> offered;
};

class RowQuery : public Transform {
 public:
  RowQuery(std::shared_ptr<SharedEngine> shared, std::unique_ptr<StreamQuery> query)
      : shared_(std::move(shared)), query_(std::move(query)) {
    for (int place = 0; place < query_->schema()->num_fields(); ++place) {
      const int twin = FindField(columns_, query_->schema()->field(place)->name());
      if (twin >= 0) {
        places_[twin] = place;
      } else {
        columns_.push_back(query_->schema()->field(place));
        places_.push_back(place);
      }
    }
  }

  Result<Output> Apply(const BatchPtr& rows) override {
    const std::lock_guard lock(shared_->mutex);
    ARROW_ASSIGN_OR_RAISE(Output output, query_->Apply(rows));
    ARROW_ASSIGN_OR_RAISE(output.rows, output.rows->SelectColumns(places_));
    return output;
  }

  std::optional<std::set<int>> SourcesOf(const std::string& column) const override {
    const int index = FindField(columns_, column);
    return index < 0 ? std::nullopt : query_->SourcesOf(places_[index]);
  }

  bool KeepsEveryRow() const override { return query_->keeps_every_row(); }

  bool IsCopy(const std::string& column) const override {
    const int index = FindField(columns_, column);
    return index >= 0 && query_->AreCopies({places_[index]});
  }

  Result<BatchPtr> ApplyToAll(const BatchPtr& rows,
                              const std::vector<std::string>& columns) override {
    std::vector<int> wanted(columns.size());
    std::ranges::transform(columns, wanted.begin(), [this](const auto& name) {
      return places_.at(FindField(columns_, name));
    });
    const std::lock_guard lock(shared_->mutex);
    return query_->ApplyToAll(rows, wanted);
  }

 private:
  const std::shared_ptr<SharedEngine> shared_;
  const std::unique_ptr<StreamQuery> query_;
  arrow::FieldVector columns_;
  std::vector<int> places_;
};

class DuckDbRowQueries : public RowQueries {
 public:
  DuckDbRowQueries(std::shared_ptr<Runtime> runtime, std::string zone)
      : runtime_(std::move(runtime)), zone_(std::move(zone)) {}

  Result<std::unique_ptr<Transform>> Compile(const SchemaPtr& input, const std::string& list,
                                             const std::string& condition) override {
    const ReadingState state{.dialect = Dialect::kFlink, .only_respells = true};
    ARROW_ASSIGN_OR_RAISE(const std::string columns,
                          TranslateText("SELECT " + list, Fragment::kStatement, state));
    ARROW_ASSIGN_OR_RAISE(
        const std::string filter,
        condition.empty() ? "" : TranslateText(condition, Fragment::kExpression, state));
    const std::string sql =
        absl::StrCat(columns, "\nFROM (SELECT * EXCLUDE (", kStreamRow, ") FROM ", kStreamFunction,
                     "())", filter.empty() ? "" : " WHERE ", filter);
    const std::lock_guard lock(shared_->mutex);
    if (!shared_->engine) ARROW_RETURN_NOT_OK(StartEngine());
    ARROW_ASSIGN_OR_RAISE(auto query,
                          StreamQuery::Make(shared_->engine, sql, input,
                                            [shared = shared_.get()](std::shared_ptr<Scan> rows) {
                                              shared->offered = std::move(rows);
                                            }));
    if (query->limit()) return Status::NotImplemented("LIMIT is not supported");
    return std::make_unique<RowQuery>(shared_, std::move(query));
  }

 private:
  Status StartEngine() {
    ARROW_ASSIGN_OR_RAISE(const auto engine, Engine::Make(runtime_, 1, 64 * kMiB));
    ARROW_RETURN_NOT_OK(CatchingDuckDb([&] {
      RegisterDialectFunctions(*engine);
      duckdb::ExtensionLoader(engine->instance(), "cowl")
          .RegisterFunction(
              MakeScanFunction(kStreamFunction, {}, runtime_,
                               [shared = shared_.get()](const auto&) { return shared->offered; }));
      return engine->Start("SET TimeZone = " + SqlLiteral(zone_)).status();
    }));
    shared_->engine = engine;
    return Status::OK();
  }

  const std::shared_ptr<Runtime> runtime_;
  const std::string zone_;
  const std::shared_ptr<SharedEngine> shared_ = std::make_shared<SharedEngine>();
};

}  // namespace

std::shared_ptr<RowQueries> RowQueries::Make(std::shared_ptr<Runtime> runtime, std::string zone) {
  return std::make_shared<DuckDbRowQueries>(std::move(runtime), std::move(zone));
}

}  // namespace cowl
