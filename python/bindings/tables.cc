#include "bindings/calls.h"
#include "cowl/files.h"

namespace cowl::python {
namespace {

using std::string;
using Names = std::vector<string>;

struct HostedScan {
  Host host;
  std::shared_ptr<Scan> scan;
};

// `supply` gives the rows. If it can do so again, a conflict is retried.
nb::tuple WriteSupplied(const HostedTable& self, Operation operation, const nb::callable& supply,
                        bool repeats, const Position& position) {
  std::exception_ptr failure;
  const auto stage = [&](Transaction& transaction) {
    Reader rows;
    try {
      const nb::gil_scoped_acquire held;
      rows = ImportRows(supply());
    } catch (...) {
      failure = std::current_exception();
      return Status::Cancelled("the rows could not be had");
    }
    if (position)
      std::apply([&](const auto&... parts) { transaction.SetPosition(parts...); }, *position);
    return transaction.Write(operation, *rows);
  };
  const auto once = [&]() -> Result<CommitResult> {
    ARROW_ASSIGN_OR_RAISE(const auto transaction, Transaction::Begin(*self.table));
    ARROW_RETURN_NOT_OK(stage(*transaction));
    return transaction->Commit();
  };
  CommitResult result;
  self.host.Run([&] {
    const Status status = (repeats ? Transaction::Run(*self.table, stage) : once()).Value(&result);
    return failure ? Status::OK() : status;
  });
  if (failure) std::rethrow_exception(failure);
  return ToPython(result);
}

void BindOptions(nb::module_& module) {
  nb::enum_<Operation>(module, "Operation")
      .value("upsert", Operation::kUpsert)
      .value("insert", Operation::kInsert)
      .value("bulk_insert", Operation::kBulkInsert)
      .value("delete", Operation::kDelete)
      .value("overwrite", Operation::kOverwrite)
      .value("overwrite_table", Operation::kOverwriteTable);
  nb::class_<HostedOptions>(module, "Options")
      .def("__init__", [](HostedOptions* self, const Host& host, Names key, Names ordering,
                          Names partition, std::map<string, string> properties) {
        new (self) HostedOptions{{std::move(key),
                                  std::move(ordering),
                                  std::move(partition),
                                  {},
                                  std::move(properties),
                                  host.runtime},
                                 host};
      });
}

void BindScans(nb::module_& module) {
  nb::enum_<Filter::Op>(module, "Comparison")
      .value("among", Filter::kIn)
      .value("less", Filter::kLess)
      .value("less_equal", Filter::kLessEqual)
      .value("greater", Filter::kGreater)
      .value("greater_equal", Filter::kGreaterEqual)
      .value("null", Filter::kIsNull)
      .value("not_null", Filter::kIsNotNull);
  nb::class_<ScanRequest>(module, "Request")
      .def(nb::init<>())
      .def_rw("columns", &ScanRequest::columns)
      .def("add_filter", [](ScanRequest& self, string column, Filter::Op op, nb::handle values) {
        self.filters.push_back({std::move(column), op, ImportArray(values)});
      });
  nb::class_<HostedScan>(module, "Scan")
      .def("empty",
           [](const HostedScan& self) {
             return Rows::Of(OrRaise(arrow::Table::MakeEmpty(self.scan->schema())));
           })
      .def("stream",
           [](const HostedScan& self, const ScanRequest& request) {
             return Rows{self.host.Get([&] { return self.scan->Read(request); })};
           })
      .def("read_all",
           [](const HostedScan& self, const ScanRequest& request) {
             return Rows::Of(
                 self.host.Get([&] { return self.scan->ReadAll(request, *self.host.runtime); }));
           })
      .def("split", [](const HostedScan& self, const ScanRequest& request) {
        return self.host.Get([&] { return self.scan->Split(request); });
      });
}

template <auto kCreate>
HostedTable CreateHosted(const string& path, nb::handle schema, const HostedOptions& options) {
  const auto columns = ImportSchema(schema);
  return {options.host, options.host.Get([&] { return kCreate(path, *columns, options); })};
}

}  // namespace

void BindTables(nb::module_& module) {
  BindOptions(module);
  BindScans(module);
  module.def("write_files", [](const string& path, const Names& files, Operation operation,
                               const HostedOptions& options) {
    return ToPython(options.host.Get([&] { return WriteFiles(path, files, operation, options); }));
  });
  using Self = const HostedTable&;
  nb::class_<HostedTable> table(module, "Table");
  table.def_static("create", CreateHosted<Table::Create>)
      .def_static("create_for", CreateHosted<Table::CreateFor>)
      .def_static("open",
                  [](const string& path, const HostedOptions& options) {
                    return HostedTable{
                        options.host, options.host.Get([&] { return Table::Open(path, options); })};
                  })
      .def_static("exists",
                  [](const string& path, const HostedOptions& options) {
                    return options.host.Get([&] { return Table::Exists(path, options); });
                  })
      .def_prop_ro("path", [](Self self) { return self.table->path(); })
      .def_prop_ro("merge_on_read",
                   [](Self self) { return self.table->type() == TableType::kMergeOnRead; })
      .def_prop_ro("version", [](Self self) { return self.table->version(); })
      .def_prop_ro("key", [](Self self) { return self.table->key(); })
      .def_prop_ro("ordering", [](Self self) { return self.table->ordering(); })
      .def_prop_ro("partition", [](Self self) { return self.table->partition(); })
      .def("empty",
           [](Self self) {
             return Rows::Of(OrRaise(
                 arrow::Table::MakeEmpty(self.host.Get([&] { return self.table->ReadSchema(); }))));
           })
      .def("positions",
           [](Self self) { return self.host.Get([&] { return self.table->ReadPositions(); }); })
      .def("timeline",
           [](Self self) {
             return Rows::Of(self.host.Get([&] { return self.table->ReadTimeline(); }));
           })
      .def("files",
           [](Self self) {
             return Rows::Of(self.host.Get([&] { return self.table->ReadFiles(); }));
           })
      .def("remove_if_never_written",
           [](Self self) {
             return self.host.Get([&] { return self.table->RemoveIfNeverWritten(); });
           })
      .def("write", WriteSupplied, nb::arg(), nb::arg(), nb::arg(), nb::arg().none())
      .def("drop_partitions",
           [](Self self, const Names& paths) {
             const auto stage = [&](Transaction& transaction) {
               return transaction.DropPartitions(paths);
             };
             return ToPython(self.host.Get([&] { return Transaction::Run(*self.table, stage); }));
           })
      .def("scan",
           [](Self self, bool read_optimized, const string& as_of) {
             const QueryType type =
                 read_optimized ? QueryType::kReadOptimized : QueryType::kSnapshot;
             return HostedScan{self.host,
                               self.host.Get([&] { return Scan::Make(*self.table, type, as_of); })};
           })
      .def("changes",
           [](Self self, const string& begin, const string& end) {
             return HostedScan{
                 self.host, self.host.Get([&] { return Scan::Changes(*self.table, begin, end); })};
           })
      .def("scan_of_split", [](Self self, const string& split) {
        return HostedScan{self.host,
                          self.host.Get([&] { return Scan::OfSplit(*self.table, split); })};
      });
  BindServices(table);
}

}  // namespace cowl::python
