#include "bindings/calls.h"
#include "cowl/mirror.h"

namespace cowl::python {
namespace {

using Pairs = std::map<std::string, std::string>;

struct HostedStream {
  Host host;
  std::shared_ptr<Stream> stream;
};

nb::tuple StatusToPython(const StreamStatus& status) {
  constexpr std::array kStates = {"starting", "running", "retrying", "ended", "failed"};
  nb::list tables;
  for (const auto& table : status.tables)
    tables.append(nb::make_tuple(table.name, table.source, table.phase, table.rows,
                                 table.lag_seconds, table.error));
  return nb::make_tuple(status.source, status.table, kStates[status.state], status.commits,
                        status.messages, status.rows, status.rejected_messages,
                        status.pending_messages, status.lag, status.retries, tables);
}

void BindSessions(nb::module_& module) {
  nb::class_<HostedSession>(module, "Session")
      .def("__init__",
           [](HostedSession* self, const Host& host, const std::string& catalog,
              const Pairs& variables, bool drain, const std::string& reject_path,
              const std::string& dialect) {
             new (self) HostedSession{host, host.Get([&] {
                                        return Session::Make({host.runtime, catalog, variables,
                                                              drain, reject_path, dialect});
                                      })};
           })
      .def("execute",
           [](const HostedSession& self, const std::string& script) {
             return Rows::Of(self.host.Get([&] { return self.session->Collect(script); }));
           })
      .def("wait", [](const HostedSession& self) {
        self.host.Run([&] { return self.session->AwaitStreams(); });
      });
  module.def("list_streams", [](const Host& host) {
    nb::list all;
    for (const StreamStatus& status : host.Get([&] { return Result(ListStreams(*host.runtime)); }))
      all.append(StatusToPython(status));
    return all;
  });
}

}  // namespace

void BindJobs(nb::module_& module) {
  using std::string;
  BindSessions(module);
  nb::class_<StreamOptions>(module, "StreamOptions")
      .def("__init__", [](StreamOptions* self, int64_t interval_ms, bool drain, string reject_path,
                          Operation operation) {
        new (self) StreamOptions{std::chrono::milliseconds(interval_ms), drain,
                                 std::move(reject_path), operation};
      });
  nb::class_<HostedStream>(module, "Stream")
      .def_static(
          "from_kafka",
          [](const Pairs& source, const nb::list& schemas, const std::vector<string>& upsert_key,
             const string& path, const HostedOptions& table, const StreamOptions& options) {
            const KafkaOptions kafka{schemas.empty() ? nullptr : ImportSchema(schemas[0]), source,
                                     upsert_key};
            return HostedStream{table.host, table.host.Get([&] {
                                  return Stream::FromKafka(kafka, path, table, options);
                                })};
          })
      .def_static("from_table",
                  [](const string& source, const string& after, const string& path,
                     const HostedOptions& table, const StreamOptions& options) {
                    return HostedStream{table.host, table.host.Get([&] {
                                          return Stream::FromTable(source, after, path, table,
                                                                   options);
                                        })};
                  })
      .def_static(
          "mirror",
          [](const Host& host, const string& url, const string& lake, const string& tables,
             const string& config, const string& catalog, const Pairs& properties, bool drain) {
            const MirrorOptions options{.url = url,
                                        .lake = lake,
                                        .tables = tables,
                                        .config_file = config,
                                        .catalog = catalog,
                                        .properties = properties,
                                        .drain = drain,
                                        .runtime = host.runtime};
            return HostedStream{host, host.Get([&] { return StartMirror(options); })};
          })
      .def("status",
           [](const HostedStream& self) {
             return StatusToPython(self.host.Get([&] { return Result(self.stream->status()); }));
           })
      .def("stop", [](const HostedStream& self) { self.stream->Stop(); })
      .def("wait",
           [](const HostedStream& self) { self.host.Run([&] { return self.stream->Wait(); }); });
}

}  // namespace cowl::python
