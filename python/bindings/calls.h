#pragma once

#include <deque>
#include <mutex>

#include <arrow/record_batch.h>
#include <arrow/table.h>
#include <nanobind/nanobind.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>

#include "cowl/sql.h"
#include "cowl/transaction.h"

// What every binding needs. python/cowl/_core.pyi lists them all.
namespace cowl::python {

namespace nb = nanobind;
using arrow::Result;
using arrow::Status;
using Reader = std::shared_ptr<arrow::RecordBatchReader>;

/// Raises the status as the exception of its kind.
void RaiseIfError(const Status& status);

template <typename T>
T OrRaise(Result<T> result) {
  RaiseIfError(result.status());
  return std::move(result).ValueUnsafe();
}

/// A runtime, as Python calls into it. Cowl's threads never touch Python, so their notices wait
/// here for the end of a call.
class Host {
 public:
  explicit Host(RuntimeOptions options);

  /// Runs `work` without the GIL. Ctrl-C cancels it.
  void Run(const std::function<Status()>& work) const;

  template <typename Work>
  auto Get(const Work& work) const {
    std::optional<typename decltype(work())::ValueType> value;
    Run([&] { return work().Value(&value); });
    return *std::move(value);
  }

  std::shared_ptr<Runtime> runtime;

 private:
  struct Notices {
    std::mutex mutex;
    std::deque<std::string> texts;
  };

  std::shared_ptr<Notices> notices_ = std::make_shared<Notices>();
};

/// Rows on their way to Python, by Arrow's C stream interface. They can be read once.
struct Rows {
  static Rows Of(const std::shared_ptr<arrow::Table>& table);
  static Rows Of(const std::shared_ptr<arrow::RecordBatch>& batch);

  Reader reader;
};

/// These take any object of Arrow's PyCapsule interface.
Reader ImportRows(nb::handle source);
std::shared_ptr<arrow::Schema> ImportSchema(nb::handle source);
std::shared_ptr<arrow::Array> ImportArray(nb::handle source);

struct HostedOptions : TableOptions {
  Host host;
};

struct HostedTable {
  Host host;
  std::shared_ptr<Table> table;
};

struct HostedSession {
  Host host;
  std::unique_ptr<Session> session;
};

/// A position's name, expected value and new value.
using Position = std::optional<std::tuple<std::string, std::optional<std::string>, std::string>>;

nb::tuple ToPython(const CommitResult& result);

void BindCalls(nb::module_& module);
void BindTables(nb::module_& module);
void BindServices(nb::class_<HostedTable>& table);
void BindJobs(nb::module_& module);
void BindCluster(nb::module_& module);

}  // namespace cowl::python
