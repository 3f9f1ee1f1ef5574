#include "bindings/calls.h"

#include <unistd.h>

#include <csignal>

#include <arrow/c/abi.h>
#include <arrow/c/bridge.h>

namespace cowl::python {
namespace {

// While it lives on the main thread, SIGINT cancels the runtime and then goes on to Python.
class CancelOnInterrupt {
 public:
  explicit CancelOnInterrupt(Runtime& runtime) : runtime_(runtime) {
    if (gettid() != getpid()) return;
    outer_ = current.exchange(this);
    if (outer_ != nullptr) return;
    sigaction(SIGINT, nullptr, &pythons);
    is_installed_ = (pythons.sa_flags & SA_SIGINFO) == 0 && pythons.sa_handler != SIG_DFL &&
                    pythons.sa_handler != SIG_IGN;
    struct sigaction ours = pythons;
    ours.sa_handler = Handle;
    if (is_installed_) sigaction(SIGINT, &ours, nullptr);
  }

  ~CancelOnInterrupt() {
    if (is_installed_) sigaction(SIGINT, &pythons, nullptr);
    if (current == this) current = outer_;
    if (has_fired_) runtime_.Resume();
  }

  bool has_fired() const { return has_fired_; }

 private:
  static void Handle(int signal) {
    if (CancelOnInterrupt* self = current) {
      self->runtime_.Cancel();
      self->has_fired_ = true;
    }
    pythons.sa_handler(signal);
  }

  static inline std::atomic<CancelOnInterrupt*> current = nullptr;
  static inline struct sigaction pythons = {};

  Runtime& runtime_;
  CancelOnInterrupt* outer_ = nullptr;
  bool is_installed_ = false;
  std::atomic<bool> has_fired_ = false;
};

const char* ExceptionOf(const Status& status) {
  if (IsCommitConflict(status)) return "CommitConflictError";
  if (IsCommitOutcomeUnknown(status)) return "CommitOutcomeUnknownError";
  if (IsPositionMismatch(status)) return "PositionMismatchError";
  if (IsUnavailable(status)) return "UnavailableError";
  if (status.IsCancelled()) return "CancelledError";
  if (status.IsNotImplemented()) return "UnsupportedError";
  if (status.IsAlreadyExists()) return "AlreadyExistsError";
  if (status.IsOutOfMemory()) return "OutOfMemoryError";
  return status.IsIOError() ? "StorageError" : "InvalidError";
}

// A message may quote bytes of the input.
nb::object AsText(const std::string& text) {
  return nb::steal(
      PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "replace"));
}

template <typename T>
T* Unwrap(nb::handle capsule, const char* name) {
  void* pointer = PyCapsule_GetPointer(capsule.ptr(), name);
  if (pointer == nullptr) throw nb::python_error();
  return static_cast<T*>(pointer);
}

nb::capsule ExportRows(Rows& rows, nb::handle /*requested_schema*/) {
  if (!rows.reader) RaiseIfError(Status::Invalid("these rows have already been read"));
  auto stream = std::make_unique<ArrowArrayStream>();
  RaiseIfError(arrow::ExportRecordBatchReader(std::move(rows.reader), stream.get()));
  return {stream.release(), "arrow_array_stream", [](void* pointer) noexcept {
            const std::unique_ptr<ArrowArrayStream> unused(static_cast<ArrowArrayStream*>(pointer));
            if (unused->release != nullptr) unused->release(unused.get());
          }};
}

}  // namespace

void RaiseIfError(const Status& status) {
  if (status.ok()) return;
  const nb::object kind = nb::module_::import_("cowl.errors").attr(ExceptionOf(status));
  const auto row = RowOfError(status);
  const nb::object error =
      kind(AsText((row ? "row " + std::to_string(*row) + ": " : "") + status.message()));
  error.attr("row") = row;
  PyErr_SetObject(kind.ptr(), error.ptr());
  throw nb::python_error();
}

Host::Host(RuntimeOptions options) {
  options.on_notice = [notices = notices_](std::string_view text) {
    constexpr size_t kMostWaiting = 1000;
    const std::lock_guard lock(notices->mutex);
    notices->texts.emplace_back(text);
    if (notices->texts.size() > kMostWaiting) notices->texts.pop_front();
  };
  runtime = OrRaise(Runtime::Make(std::move(options)));
}

void Host::Run(const std::function<Status()>& work) const {
  Status status;
  bool was_interrupted = false;
  std::deque<std::string> texts;
  {
    const nb::gil_scoped_release released;
    const CancelOnInterrupt interrupt(*runtime);
    status = work();
    was_interrupted = interrupt.has_fired();
    const std::lock_guard lock(notices_->mutex);
    texts.swap(notices_->texts);
  }
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
  for (const std::string& text : texts)
    nb::module_::import_("logging").attr("getLogger")("cowl").attr("warning")("%s", AsText(text));
  // Python code that supplies rows may have taken the signal, and failed the write with it.
  if (was_interrupted && !status.ok() && !status.IsCancelled() && !IsCommitOutcomeUnknown(status)) {
    PyErr_SetNone(PyExc_KeyboardInterrupt);
    throw nb::python_error();
  }
  RaiseIfError(status);
}

Rows Rows::Of(const std::shared_ptr<arrow::Table>& table) {
  return {std::make_shared<arrow::TableBatchReader>(table)};
}

Rows Rows::Of(const std::shared_ptr<arrow::RecordBatch>& batch) {
  return {OrRaise(arrow::RecordBatchReader::Make({batch}))};
}

Reader ImportRows(nb::handle source) {
  const nb::object capsule = source.attr("__arrow_c_stream__")();
  return OrRaise(
      arrow::ImportRecordBatchReader(Unwrap<ArrowArrayStream>(capsule, "arrow_array_stream")));
}

std::shared_ptr<arrow::Schema> ImportSchema(nb::handle source) {
  const nb::object capsule = source.attr("__arrow_c_schema__")();
  return OrRaise(arrow::ImportSchema(Unwrap<ArrowSchema>(capsule, "arrow_schema")));
}

std::shared_ptr<arrow::Array> ImportArray(nb::handle source) {
  const nb::object pair = source.attr("__arrow_c_array__")();
  return OrRaise(arrow::ImportArray(Unwrap<ArrowArray>(pair[1], "arrow_array"),
                                    Unwrap<ArrowSchema>(pair[0], "arrow_schema")));
}

nb::tuple ToPython(const CommitResult& result) {
  return nb::make_tuple(result.instant.time, result.rows_received, result.rows_inserted,
                        result.rows_updated, result.rows_deleted, result.files_written,
                        result.bytes_written);
}

void BindCalls(nb::module_& module) {
  nb::class_<Host>(module, "Runtime")
      .def("__init__",
           [](Host* self, int threads, int64_t memory_limit, std::string spill_dir) {
             new (self) Host({threads, memory_limit, std::move(spill_dir)});
           })
      .def("cancel", [](const Host& self) { self.runtime->Cancel(); });
  nb::class_<Rows>(module, "Rows")
      .def("__arrow_c_stream__", ExportRows, nb::arg("requested_schema") = nb::none());
}

}  // namespace cowl::python

NB_MODULE(_core, module) {
  using namespace cowl::python;
  nb::set_leak_warnings(false);
  module.attr("version") = COWL_VERSION;
  BindCalls(module);
  BindTables(module);
  BindJobs(module);
  BindCluster(module);
}
