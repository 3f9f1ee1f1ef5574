#pragma once

#include <functional>

#include "sql/dialect/statements.h"

namespace cowl {

/// Finds a table that a statement names. One that cannot be found says nothing of a dialect.
using TableLookup = std::function<Catalog::Entry(const TableName&)>;

/// Reads a script a statement at a time, each in its own dialect. Errors carry their place.
class ScriptReader {
 public:
  /// `state` is changed as running each statement changes it.
  ScriptReader(std::string_view script, ReadingState& state, TableLookup lookup)
      : script_(script), tokenizer_(script), state_(state), lookup_(std::move(lookup)) {}

  bool AtEnd() const { return tokenizer_.AtEnd(); }
  /// Hive's multi-insert is several statements, and a line of comments none.
  Result<std::vector<Statement>> Next();
  /// All that are left, for checking before any has run. The tables that they create are taken to
  /// exist.
  Result<std::vector<Statement>> Rest();

 private:
  struct Read {
    std::vector<Token> tokens;
    Translation translation;
    std::vector<TableName> tables;
  };

  Result<Read> ReadTokens();
  Result<Read> Infer(std::vector<Token> tokens);
  Catalog::Entry Find(const TableName& name);
  Result<Statement> Parse(Tokens tokens, const Read& read);
  Status Note(const Statement& statement);
  bool IsVariable(const std::string& key) const;

  std::string_view script_;
  Tokenizer tokenizer_;
  ReadingState& state_;
  TableLookup lookup_;
  const char* open_set_ = nullptr;
  /// By name in lower case, while Rest reads.
  std::optional<std::map<std::string, TableDefinition>> created_;
};

/// Whether a statement set has begun and not ended.
bool HasOpenStatementSet(std::string_view script, const ReadingState& state);

/// Does to `state` what running the statement does.
Status ApplyToReading(const Set& set, ReadingState& state);
void ApplyToReading(const CatalogCommand& command, ReadingState& state);

}  // namespace cowl
