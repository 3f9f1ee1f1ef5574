#include "cli/status_server.h"

#define CPPHTTPLIB_LISTEN_BACKLOG 128
#include <httplib.h>

#include <future>

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>

#include "cli/status_metrics.h"
#include "cli/status_page.h"

namespace cowl::cli {
namespace {

constexpr size_t kMostSamples = 300;

// A request that is half sent holds its thread until it times out, so none may queue behind one.
class ThreadForEachRequest : public httplib::TaskQueue {
 public:
  bool enqueue(std::function<void()> serve) override {
    constexpr size_t kMostThreads = 256;
    std::erase_if(serving_, [](const std::future<void>& request) {
      return request.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
    });
    if (serving_.size() == kMostThreads) return false;
    serving_.push_back(std::async(std::launch::async, std::move(serve)));
    return true;
  }

  void shutdown() override { serving_.clear(); }

 private:
  std::vector<std::future<void>> serving_;
};

class HttpStatusServer : public StatusServer {
 public:
  explicit HttpStatusServer(std::shared_ptr<Runtime> runtime) : runtime_(std::move(runtime)) {
    server_.new_task_queue = [] { return new ThreadForEachRequest(); };
    // The library would let a second process share the port.
    server_.set_socket_options([](socket_t socket) {
      const int yes = 1;
      setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof(yes));
    });
    server_.set_keep_alive_max_count(1);
    server_.set_keep_alive_timeout(1);
    server_.set_payload_max_length(0);
    server_.set_default_headers({{"Content-Security-Policy",
                                  "default-src 'none'; style-src 'unsafe-inline'; img-src data:"},
                                 {"X-Content-Type-Options", "nosniff"},
                                 {"Cache-Control", "no-store"}});
    server_.Get("/", [this](const auto&, httplib::Response& reply) {
      const std::lock_guard lock(mutex_);
      reply.set_content(RenderPage(ListStreams(*runtime_), history_), "text/html; charset=utf-8");
    });
    server_.Get("/metrics", [this](const auto&, httplib::Response& reply) {
      reply.set_content(RenderMetrics(ListStreams(*runtime_)),
                        "text/plain; version=0.0.4; charset=utf-8");
    });
    server_.Get("/healthz", [this](const auto&, httplib::Response& reply) {
      const std::vector<StreamStatus> streams = ListStreams(*runtime_);
      Answer(std::ranges::count(streams, StreamStatus::kFailed, &StreamStatus::state) == 0, reply);
      // A restart would not mend these, so they leave the status as it is.
      for (const StreamStatus& stream : streams) {
        for (const std::string& error : stream.upkeep_errors) reply.body += error + "\n";
        for (const auto& table : stream.tables) {
          if (table.phase != "paused" && table.phase != "gone" && table.phase != "left out")
            continue;
          absl::StrAppend(&reply.body, table.name, " is ", table.phase,
                          table.error.empty() ? "" : ": ", table.error, "\n");
        }
      }
    });
    server_.Get("/readyz", [this](const auto&, httplib::Response& reply) {
      const std::vector<StreamStatus> streams = ListStreams(*runtime_);
      Answer(!streams.empty() && std::ranges::all_of(streams,
                                                     [](const StreamStatus& stream) {
                                                       return stream.state ==
                                                                  StreamStatus::kRunning ||
                                                              stream.state == StreamStatus::kEnded;
                                                     }),
             reply);
    });
  }

  ~HttpStatusServer() override {
    if (!listener_.joinable()) return;
    server_.wait_until_ready();
    server_.stop();
    listener_.join();
  }

  /// Returns the port, which for 0 is a free one, or -1.
  int Listen(const std::string& host, int port) {
    if (port == 0) {
      port = server_.bind_to_any_port(host);
    } else if (!server_.bind_to_port(host, port)) {
      port = -1;
    }
    if (port < 0) return port;
    listener_ = std::thread([this] { server_.listen_after_bind(); });
    sampler_ = std::jthread([this](const std::stop_token& stop) { Sample(stop); });
    return port;
  }

 private:
  static void Answer(bool is_well, httplib::Response& reply) {
    reply.status = is_well ? httplib::OK_200 : httplib::ServiceUnavailable_503;
    reply.set_content(is_well ? "ok\n" : "not ok; the status page says why\n", "text/plain");
  }

  void Sample(const std::stop_token& stop) {
    std::condition_variable_any never;
    std::unique_lock lock(mutex_);
    while (!never.wait_for(lock, stop, std::chrono::seconds(1),
                           [&] { return stop.stop_requested(); })) {
      History kept;
      for (const StreamStatus& stream : ListStreams(*runtime_)) {
        auto& samples = kept[stream.id] = std::move(history_[stream.id]);
        if (samples.size() > kMostSamples) samples.pop_front();
        samples.push_back({stream.rows_read, stream.lag});
      }
      history_ = std::move(kept);
    }
  }

  std::shared_ptr<Runtime> runtime_;
  std::mutex mutex_;
  History history_;
  httplib::Server server_;
  std::thread listener_;
  std::jthread sampler_;
};

}  // namespace

arrow::Result<std::unique_ptr<StatusServer>> ServeStatus(const std::string& address,
                                                         Environment& environment) {
  if (address.empty()) return nullptr;
  const size_t colon = address.rfind(':');
  int port = 0;
  if (!absl::SimpleAtoi(address.substr(colon + 1), &port) || port < 0 || port > 65535) {
    return arrow::Status::Invalid("--http takes HOST:PORT, such as 127.0.0.1:9090");
  }
  const std::string shown =
      colon == 0 || colon == std::string::npos ? "127.0.0.1" : address.substr(0, colon);
  auto server = std::make_unique<HttpStatusServer>(environment.runtime);
  port = server->Listen(std::string(absl::StripSuffix(absl::StripPrefix(shown, "["), "]")), port);
  if (port < 0)
    return arrow::Status::IOError("cannot listen on ", address,
                                  "; it is in use, or is not this machine's");
  environment.console.Log("info",
                          absl::StrCat("the status page is at http://", shown, ":", port, "/"));
  return server;
}

}  // namespace cowl::cli
