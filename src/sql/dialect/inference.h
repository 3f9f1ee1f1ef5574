#pragma once

#include "sql/dialect/statements.h"

// A statement's dialect follows its script; see docs/dialects.md.
namespace cowl {

/// The tables that a statement names, as far as its tokens tell.
struct NamedTables {
  static NamedTables In(Tokens tokens);

  /// The one that it writes comes first.
  std::vector<TableName> all;
  bool writes = false;
  /// For a CREATE TABLE: the dialect that its own form says.
  std::optional<Dialect> form;
};

/// Unset for a table that no engine's statement made.
std::optional<Dialect> DialectOf(const TableDefinition& table);

/// The engine whose setting this is, if any.
std::optional<Dialect> DialectOfSetting(std::string_view key);

/// Unset for a type that is no time.
std::optional<int> DeclaredTimeDigits(const std::string& type);

Result<Dialect> DialectNamed(std::string_view name);
std::string_view NameOf(Dialect dialect);

}  // namespace cowl
