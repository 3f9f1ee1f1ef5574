#include "bindings/calls.h"

namespace cowl::python {
namespace {

Rows Serve(const HostedTable& self, const std::function<Result<Effects>()>& service) {
  return Rows::Of(OrRaise(ToRows(self.host.Get(service))));
}

template <auto kService>
Rows ServeInstant(const HostedTable& self, const std::string& instant, bool dry_run) {
  return Serve(self, [&] { return kService(*self.table, instant, {dry_run}); });
}

template <auto kService>
Rows ServeDeleting(const HostedTable& self, bool dry_run) {
  return Serve(self, [&] { return kService(*self.table, {dry_run}); });
}

template <auto kView>
Rows ServeView(const HostedTable& self) {
  return Rows::Of(self.host.Get([&] { return kView(*self.table); }));
}

}  // namespace

void BindServices(nb::class_<HostedTable>& table) {
  using Self = const HostedTable&;
  using Texts = std::vector<std::string>;
  table.def("describe", ServeView<Describe>)
      .def("check", ServeView<Check>)
      .def("indexes", ServeView<ListIndexes>)
      .def("clean", ServeDeleting<Clean>)
      .def("archive", ServeDeleting<Archive>)
      .def("delete_savepoint", ServeInstant<DeleteSavepoint>)
      .def("restore", ServeInstant<Restore>)
      .def("rollback", ServeInstant<Rollback>)
      .def("repair",
           [](Self self, bool drop_damaged, bool dry_run) {
             return Serve(self, [&] { return Repair(*self.table, {drop_damaged, dry_run}); });
           })
      .def("savepoint",
           [](Self self, const std::string& instant) {
             return Serve(self, [&] { return Savepoint(*self.table, instant); });
           })
      .def("compact",
           [](Self self, bool plan_only) {
             return Serve(self, [&] { return Compact(*self.table, {plan_only}); });
           })
      .def("cluster",
           [](Self self, const Texts& sort_by) {
             return Serve(self, [&] { return Cluster(*self.table, {sort_by}); });
           })
      .def("change_indexes",
           [](Self self, const Texts& add, const Texts& drop, bool rebuild) {
             return Serve(self, [&] { return ChangeIndexes(*self.table, {add, drop, rebuild}); });
           })
      .def("upgrade",
           [](Self self, int version) {
             return Serve(self, [&] { return Upgrade(*self.table, version); });
           })
      .def("sync_hive",
           [](Self self) { return Serve(self, [&] { return SyncHive(*self.table); }); })
      .def("purge", [](Self self, const std::string& condition, bool dry_run) {
        return Serve(self, [&]() -> Result<Effects> {
          ARROW_ASSIGN_OR_RAISE(const auto session, Session::Make({self.host.runtime}));
          return Purge(*self.table, session->Where(condition), {dry_run});
        });
      });
}

}  // namespace cowl::python
