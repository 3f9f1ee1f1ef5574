#pragma once

#include "cdc/postgres/catalog.h"

// The publication that a job reads. Each refusal gives the statement that mends it.
namespace cowl::postgres {

/// Checks that the publication has all changes of the tables. With `may_change`, it is made or
/// added to if need be; it then has only those tables, so that no other needs a replica identity.
Status EnsurePublication(const DatabaseConfig& config, Connection& connection,
                         const std::string& name, const std::vector<CatalogTable>& tables,
                         bool may_change, Context& context);

/// Whether Cowl named or made the publication, so that no other reader depends on it.
Result<bool> OwnsPublication(const DatabaseConfig& config, Connection& connection,
                             const std::string& name);

/// The statement that makes a publication log stored generated columns, from PostgreSQL 18.
std::string PublishGeneratedColumns(const std::string& name);

/// A publication for a reader that stores no position, dropped when this is destroyed. One that a
/// killed process left is dropped when the next is made.
class TemporaryPublication {
 public:
  /// `connection` must last as long.
  static Result<std::unique_ptr<TemporaryPublication>> Make(const DatabaseConfig& config,
                                                            Connection& connection,
                                                            const std::vector<CatalogTable>& tables,
                                                            Context& context);
  TemporaryPublication(const DatabaseConfig& config, std::string name)
      : config_(config), name_(std::move(name)) {}
  ~TemporaryPublication();

  const std::string& name() const { return name_; }

 private:
  const DatabaseConfig& config_;
  const std::string name_;
};

struct PublicationState {
  bool operator==(const PublicationState&) const = default;

  /// Empty if there is no such publication.
  std::string oid;
  std::string settings;
  bool has_generated_columns = false;
  /// By table, the oid of its entry, which is new each time that it is added.
  std::map<Oid, std::string> entries;
};

/// Reads the catalog without a lock.
Result<PublicationState> ReadPublication(Connection& connection, const std::string& name);

}  // namespace cowl::postgres
