#pragma once

#include "sql/incremental/planner.h"

namespace cowl::incremental {

/// What becomes of a query's result.
struct ResultShape {
  /// Its changes are shown, and not stored.
  bool is_shown = false;
  /// The result's columns that make the table's key. Unset if the table can only be added to.
  std::optional<std::vector<size_t>> key;
};

/// The operators of one query, and the order in which they run. It is for one thread at a time.
class Dataflow {
 public:
  Dataflow(Flow flow, const std::string& sql, std::vector<SourceTraits> streams,
           const ResultShape& shape);

  Flow& flow() { return flow_; }
  /// As in Planner.
  const std::vector<InputRows*>& inputs() const { return planner_.inputs; }
  std::optional<int64_t> limit() const { return planner_.limit; }
  const SchemaPtr& schema() const { return schema_; }
  bool updates() const { return updates_; }

  /// Start, Take and Settle run within this.
  void Step(const std::function<void()>& work);
  /// Does nothing the second time.
  void Start();
  /// Takes rows with the columns that InputRows::Take names.
  void Take(InputRows& input, const BatchPtr& held);
  /// Brings the result up to the rows and the watermarks that the inputs have.
  void Settle();
  /// Drops what the operators hold in memory.
  void Clear();

  /// The steps that keep state, from the result down.
  std::string Explain() const;
  /// It is the same for two plans whose stored states have the same form.
  std::string Layout() const;

  bool has_started = false;
  /// Takes the result's changes. It may throw.
  std::function<void(Changes)> deliver;

 private:
  Relation PlanResult(const ResultShape& shape);

  Flow flow_;
  Planner planner_;
  SchemaPtr schema_;
  bool updates_ = false;
};

}  // namespace cowl::incremental
