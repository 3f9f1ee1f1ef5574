// Flink's Table API program in C++: `first_table PATH` declares a table, upserts a row and prints
// it.
#include <iostream>

#include "cowl/sql.h"

namespace {

constexpr const char* kScript = R"(
  CREATE TABLE t1 (id INT PRIMARY KEY NOT ENFORCED, name STRING, price DOUBLE, ts BIGINT, dt STRING)
  PARTITIONED BY (dt)
  WITH ('connector' = 'hudi', 'path' = '${path}');
  INSERT INTO t1 VALUES (1, 'hudi', 10, 100, '2023-05-28');
  SELECT * FROM t1;
)";

arrow::Status Run(const std::string& path) {
  ARROW_ASSIGN_OR_RAISE(const auto session, cowl::Session::Make({.variables = {{"path", path}}}));
  return session->Run(kScript, "first_table", cowl::OutputFormat::kCsv, std::cout);
}

}  // namespace

int main(int argc, char** argv) {
  const arrow::Status status = Run(argc > 1 ? argv[1] : "t1");
  if (!status.ok()) std::cerr << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
