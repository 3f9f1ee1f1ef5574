#pragma once

#include "sql/dialect/diagnostics.h"
#include "sql/dialect/statements.h"

namespace cowl {

/// A type on one line, without comments, and with keywords in capitals unless members' names are
/// among them.
std::string TypeText(Tokens tokens);

/// Reads one statement's frame. The methods begin after its first keywords.
class StatementParser {
 public:
  StatementParser(Tokens tokens, Statement& statement, Translation translation,
                  const ReadingState& state)
      : in_(tokens), statement_(statement), translation_(std::move(translation)), state_(state) {}

  Status Parse();

 private:
  Status ParseFrame();
  Result<TableName> Name();
  Status Options(OptionList& options);
  Result<PartitionSpec> Partition();
  Result<Sql> QueryPart(Tokens tokens);
  /// `before` makes a query of it.
  Result<std::string> Part(Tokens tokens, const std::string& before = "SELECT ");

  Result<Set> ParseSet(bool resets);
  Result<Show> ParseShow();
  Result<Call> ParseCall();
  Result<IndexCommand> ParseIndex(IndexCommand::Action action);
  Result<DatabaseCommand> ParseDatabase(DatabaseCommand::Action action);

  Result<CatalogCommand> ParseCatalog(CatalogCommand::Action action);
  Result<TableName> DatabaseName();

  // Definitions.
  Status ParseCreate();
  Status ParseView(CreateTable& create);
  Status ParseClause(CreateTable& create);
  Status ParseLike(CreateTable& create);
  Status ParseDelimiters(CreateTable& create);
  Status ParseStorage(CreateTable& create);
  Status ParseElements(TokenCursor list, TableDefinition& table);
  Status ParseColumn(TokenCursor& list, TableDefinition& table);
  Status ParsePartitioning(TableDefinition& table);
  Result<AlterTable> ParseAlter();
  bool SeesColumnEdits() const;
  Status ParseColumnEdits(AlterTable& alter);
  Status ParsePartitionList(AlterTable& alter);
  Result<DropTable> ParseDrop(bool is_view);

  // Changes to rows.
  Result<Insert> ParseInsert();
  Status ParseTarget(ChangeRows& change);
  Status ParseAssignments(const ChangeRows& change, std::string_view until,
                          ChangeRows::Clause& clause);
  Result<ChangeRows> ParseUpdateOrDelete(bool deletes);
  Result<ChangeRows> ParseMerge();
  Status ParseMergeClause(ChangeRows& merge);

  TokenCursor in_;
  Statement& statement_;
  Translation translation_;
  const ReadingState& state_;
};

}  // namespace cowl
