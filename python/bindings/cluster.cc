#include "bindings/calls.h"
#include "cowl/distributed.h"

namespace cowl::python {
namespace {

// It has no write if there was nothing to compact, or once it has ended.
struct HostedLeader {
  static HostedLeader Of(const HostedTable& table,
                         const std::function<Result<std::unique_ptr<DistributedWrite>>()>& begin) {
    return {table.host, table.host.Get(begin)};
  }

  DistributedWrite& Write() const {
    if (!write) RaiseIfError(Status::Invalid("the write has ended"));
    return *write;
  }

  Host host;
  std::unique_ptr<DistributedWrite> write;
};

}  // namespace

void BindCluster(nb::module_& module) {
  using std::string;
  using Of = const HostedTable&;
  nb::class_<HostedLeader>(module, "Leader")
      .def_static("begin",
                  [](Of table, Operation operation, nb::handle schema, int slots) {
                    const auto input = ImportSchema(schema);
                    return HostedLeader::Of(table, [&] {
                      return DistributedWrite::Begin(*table.table, operation, *input, slots);
                    });
                  })
      .def_static("resume",
                  [](Of table, const string& plan) {
                    return HostedLeader::Of(
                        table, [&] { return DistributedWrite::Resume(*table.table, plan); });
                  })
      .def_static("begin_compaction",
                  [](Of table, bool only_due) {
                    return HostedLeader::Of(table, [&] {
                      return DistributedWrite::BeginCompaction(*table.table, only_due);
                    });
                  })
      .def_prop_ro("is_open", [](const HostedLeader& self) { return self.write != nullptr; })
      .def_prop_ro("plan", [](const HostedLeader& self) { return self.Write().plan(); })
      .def_prop_ro("needs_routing",
                   [](const HostedLeader& self) { return self.Write().needs_routing(); })
      .def_prop_ro("slots", [](const HostedLeader& self) { return self.Write().slots(); })
      .def(
          "set_position",
          [](const HostedLeader& self, const string& name, std::optional<string> expected,
             string value) {
            self.Write().SetPosition(name, std::move(expected), std::move(value));
          },
          nb::arg(), nb::arg().none(), nb::arg())
      .def("commit",
           [](const HostedLeader& self, const std::vector<string>& reports) {
             DistributedWrite& write = self.Write();
             return ToPython(self.host.Get([&] { return write.Commit(reports); }));
           })
      .def("close", [](HostedLeader& self) {
        self.host.Run([&] {
          self.write.reset();
          return Status::OK();
        });
      });
  module.def("begin_detached", [](Of table, Operation operation, nb::handle schema) {
    const auto input = ImportSchema(schema);
    return table.host.Get(
        [&] { return DistributedWrite::BeginDetached(*table.table, operation, *input); });
  });
  module.def("route_rows", [](Of table, const string& plan, int task, nb::handle source) {
    const Reader rows = ImportRows(source);
    return Rows{table.host.Get([&] { return RouteRows(*table.table, plan, task, rows); })};
  });
  module.def("write_rows", [](Of table, const string& plan, int task, nb::handle source) {
    const Reader rows = ImportRows(source);
    return table.host.Get([&] { return WriteRows(*table.table, plan, task, *rows); });
  });
  module.def("compact_group", [](Of table, const string& plan, int task) {
    return table.host.Get([&] { return CompactGroup(*table.table, plan, task); });
  });
  module.def("part_options", [](std::map<string, string> properties) {
    auto taken = OrRaise(TakeStatementOptions(properties));
    return std::tuple(std::move(properties), std::move(taken));
  });
}

}  // namespace cowl::python
