#include "connectors/jdbc/jdbc_table.h"

#include <absl/container/flat_hash_set.h>
#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <arrow/api.h>
#include <arrow/compute/cast.h>
#include <arrow/util/uri.h>

#include "base/columns.h"
#include "base/shuffle.h"
#include "cdc/mysql/database.h"
#include "cdc/postgres/database.h"
#include "cdc/row_decoder.h"
#include "table/options.h"

namespace cowl {
namespace {

struct JdbcAddress {
  DatabaseProduct product;
  DatabaseConfig config;
  SourceName table;
};

// A parameter that does not say who connects, or how safely, is the Java driver's own affair.
Status TakeParameter(const std::string& key, const std::string& value, Properties& options) {
  using namespace option;
  static const Properties tls_modes = {{"disable", "disable"},
                                       {"disabled", "disable"},
                                       {"false", "disable"},
                                       {"allow", "prefer"},
                                       {"prefer", "prefer"},
                                       {"preferred", "prefer"},
                                       {"require", "require"},
                                       {"required", "require"},
                                       {"true", "require"},
                                       {"trust", "require"},
                                       {"verify-ca", "verify-ca"},
                                       {"verify_ca", "verify-ca"},
                                       {"verify-full", "verify-full"},
                                       {"verify_identity", "verify-full"}};
  static const Properties plain = {{"user", kUser},
                                   {"password", kPassword},
                                   {"currentschema", kSchemaNames},
                                   {"sslrootcert", kTlsAuthority},
                                   {"sslcert", kTlsCertificate},
                                   {"sslkey", kTlsKey}};
  if (plain.contains(key)) options.emplace(plain.at(key), value);
  if (key != "sslmode" && key != "usessl" && key != "ssl") return Status::OK();
  const std::string mode = GetOr(tls_modes, absl::AsciiStrToLower(value));
  if (mode.empty()) return Status::Invalid("the URL's ", key, " cannot be \"", value, "\"");
  // PostgreSQL's driver takes `ssl=true` for a check of the server's name.
  options[key == "sslmode" ? kTlsMode : kUsesTls] =
      key == "ssl" && mode == "require" ? "verify-full" : mode;
  return Status::OK();
}

Result<JdbcAddress> ParseAddress(Properties options) {
  using namespace option;
  const std::string url = GetOr(options, kJdbcUrl);
  arrow::util::Uri uri;
  const bool is_parsed = url.starts_with("jdbc:") && uri.Parse(url.substr(5)).ok();
  const std::string scheme = is_parsed ? uri.scheme() : "";
  if ((scheme != "mysql" && scheme != "mariadb" && scheme != "postgresql") ||
      uri.path().size() < 2) {
    return Status::NotImplemented(
        "a jdbc table needs a '", kJdbcUrl,
        "' such as jdbc:mysql://HOST:PORT/DATABASE or "
        "jdbc:postgresql://HOST:PORT/DATABASE; no other database is read");
  }
  JdbcAddress address{scheme == "postgresql" ? postgres::Product() : mysql::Product()};
  ARROW_ASSIGN_OR_RAISE(const auto parameters, uri.query_items());
  for (const auto& [key, value] : parameters)
    ARROW_RETURN_NOT_OK(TakeParameter(absl::AsciiStrToLower(key), value, options));
  const std::string database = uri.path().substr(1);
  const std::string name =
      absl::StrReplaceAll(GetOr(options, kTableNames), {{"`", ""}, {"\"", ""}});
  if (name.empty()) return Status::Invalid("the table needs a '", kTableNames, "' option");
  const size_t dot = name.find('.');
  const std::string usual = address.product.has_schemas ? GetOr(options, kSchemaNames) : database;
  address.table = {dot == std::string::npos ? usual : name.substr(0, dot), name.substr(dot + 1)};
  options.erase(kSchemaNames);
  options[kHost] = uri.host();
  if (uri.port() >= 0) options[kPort] = uri.port_text();
  // These are patterns, which no reader of one table looks at.
  options[kDatabaseNames] = address.product.has_schemas ? database : ".*";
  options[kTableNames] = ".*";
  ARROW_ASSIGN_OR_RAISE(address.config, DatabaseConfig::Parse(options, address.product.default_port,
                                                              address.product.has_schemas));
  return address;
}

class JdbcScan : public Scan {
 public:
  JdbcScan(JdbcAddress address, RowDecoder decoder, absl::TimeZone zone,
           std::shared_ptr<Runtime> runtime)
      : address_(std::move(address)), runtime_(std::move(runtime)), decoder_(std::move(decoder)) {
    decoder_.Start(nullptr, {zone}, runtime_->context());
  }

  const SchemaPtr& schema() const override { return decoder_.schema(); }
  Result<int64_t> EstimateRows() const override { return 100'000; }

  // All rows are fetched first, so that a slow query does not hold the server's table.
  Result<std::vector<ScanTask>> Plan(const ScanRequest& request) const override {
    const std::lock_guard lock(mutex_);
    const bool was_connected = reader_ != nullptr;
    Result<Pieces> pieces = Fetch(request);
    if (!pieces.ok()) reader_.reset();
    // The server may have closed an idle connection.
    if (was_connected && IsUnavailable(pieces.status())) pieces = Fetch(request);
    if (!pieces.ok()) reader_.reset();
    ARROW_RETURN_NOT_OK(pieces);
    std::vector<ScanTask> tasks;
    for (const Piece& piece : *pieces) {
      tasks.emplace_back([piece]() -> Result<std::shared_ptr<arrow::RecordBatchReader>> {
        ARROW_ASSIGN_OR_RAISE(BatchPtr rows, piece.Load());
        return arrow::RecordBatchReader::Make({std::move(rows)});
      });
    }
    return tasks;
  }

 private:
  Status Connect() const {
    Context& context = runtime_->context();
    const auto is_stopping = [&context] { return context.cancelled || *context.is_stopping; };
    return address_.product
        .open_table({address_.config, std::nullopt, context, is_stopping}, address_.table,
                    decoder_.StoredColumns())
        .Value(&reader_);
  }

  // The server's column that a filter lists values of, if their texts mean the same to both.
  const SourceColumn* ListedColumn(const Filter& filter) const {
    for (const SourceColumn& column : reader_->layout().columns) {
      if (filter.op != Filter::kIn || !absl::EqualsIgnoreCase(column.name, filter.column)) continue;
      const auto declared = schema()->GetFieldByName(filter.column)->type()->id();
      if (arrow::is_integer(declared)
              ? arrow::is_integer(column.type->id())
              : declared == arrow::Type::STRING && column.type->id() == declared)
        return &column;
    }
    return nullptr;
  }

  Result<BatchPtr> Decode(const std::shared_ptr<RowBlock>& block) const {
    ARROW_RETURN_NOT_OK(decoder_.Bind(block->layout));
    std::deque<RowChange> rows;
    for (int32_t row = 0; row < block->rows(); ++row)
      rows.push_back({.block = block, .after = row});
    ARROW_ASSIGN_OR_RAISE(const cowl::Changes changes,
                          At(decoder_.Decode({rows.cbegin(), rows.cend()}), block->layout->Name()));
    return changes.rows;
  }

  Result<Pieces> Fetch(const ScanRequest& request) const {
    if (!reader_) ARROW_RETURN_NOT_OK(Connect());
    Context& context = runtime_->context();
    std::vector<int> columns;
    for (const std::string& name : request.columns.value_or(schema()->field_names()))
      columns.push_back(schema()->GetFieldIndex(name));
    const auto filter = std::ranges::find_if(
        request.filters, [this](const Filter& one) { return ListedColumn(one) != nullptr; });
    Shuffle found(context, context.working_bytes / 8);
    // The server's collation may match more than was asked for, and so give a row twice.
    absl::flat_hash_set<std::string_view> asked;
    const auto take = [&](const std::shared_ptr<RowBlock>& block) -> Status {
      ARROW_ASSIGN_OR_RAISE(const BatchPtr all, Decode(block));
      ARROW_ASSIGN_OR_RAISE(const BatchPtr rows, all->SelectColumns(columns));
      if (filter == request.filters.end()) return found.Add(rows, 0);
      ARROW_ASSIGN_OR_RAISE(
          const ArrayPtr texts,
          arrow::compute::Cast(*all->GetColumnByName(filter->column), arrow::utf8()));
      std::vector<int32_t> targets;
      targets.reserve(texts->length());
      for (const auto text : AsStrings(texts))
        targets.push_back(text && asked.contains(*text) ? 0 : -1);
      return found.Add(rows, targets);
    };
    if (filter == request.filters.end()) {
      ARROW_RETURN_NOT_OK(reader_->Read(nullptr, {}, take));
      return found.Take(0);
    }
    ARROW_ASSIGN_OR_RAISE(const ArrayPtr texts,
                          arrow::compute::Cast(*filter->values, arrow::utf8()));
    std::set<std::string> distinct;
    for (const auto text : AsStrings(texts)) {
      if (text) distinct.emplace(*text);
    }
    const std::vector<std::string> values(distinct.begin(), distinct.end());
    constexpr size_t kKeysAtOnce = 1000;
    for (size_t first = 0; first < values.size(); first += kKeysAtOnce) {
      const auto some =
          std::span(values).subspan(first, std::min(kKeysAtOnce, values.size() - first));
      asked = {some.begin(), some.end()};
      ARROW_RETURN_NOT_OK(reader_->Read(ListedColumn(*filter), some, take));
    }
    return found.Take(0);
  }

  const JdbcAddress address_;
  const std::shared_ptr<Runtime> runtime_;
  mutable std::mutex mutex_;
  mutable RowDecoder decoder_;
  mutable std::unique_ptr<TableReader> reader_;
};

}  // namespace

Result<std::shared_ptr<Scan>> ScanJdbcTable(const SourceDefinition& table,
                                            std::shared_ptr<Runtime> runtime) {
  ARROW_ASSIGN_OR_RAISE(JdbcAddress address, ParseAddress(table.options));
  ARROW_ASSIGN_OR_RAISE(RowDecoder decoder,
                        RowDecoder::Make({table.columns}, address.config.database));
  return std::make_shared<JdbcScan>(std::move(address), std::move(decoder), table.zone,
                                    std::move(runtime));
}

}  // namespace cowl
