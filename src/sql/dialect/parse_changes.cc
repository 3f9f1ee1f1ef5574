// INSERT, UPDATE, DELETE and MERGE.
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include "sql/dialect/parser.h"

namespace cowl {

Result<Insert> StatementParser::ParseInsert() {
  Insert insert{.text = statement_.text};
  const Tokens with = in_.TakeUntil("INSERT INTO|INSERT OVERWRITE");
  insert.overwrite = in_.Accept("INSERT OVERWRITE");
  in_.Accept("INSERT INTO");
  in_.Accept("TABLE");
  ARROW_ASSIGN_OR_RAISE(insert.table, Name());
  if (in_.SeesKind(Token::kHint)) {
    in_.Take(1);
    ARROW_RETURN_NOT_OK(Options(insert.options));
  }
  if (in_.Accept("PARTITION")) {
    ARROW_ASSIGN_OR_RAISE(insert.partition, Partition());
  }
  TokenCursor with_columns = in_;
  if (const auto columns = with_columns.NameList(); columns.ok() && !with_columns.AtEnd()) {
    insert.columns = *columns;
    in_ = with_columns;
  }
  if (in_.AtEnd()) return in_.Unexpected("VALUES or a query");
  if (with.empty()) {
    ARROW_ASSIGN_OR_RAISE(insert.query, QueryPart(in_.Take(in_.rest().size())));
    return insert;
  }
  std::vector<Token> query(with.begin(), with.end());
  std::ranges::copy(in_.Take(in_.rest().size()), std::back_inserter(query));
  query[with.size()].follows_space = true;
  ARROW_ASSIGN_OR_RAISE(insert.query, QueryPart(query));
  return insert;
}

Status StatementParser::ParseTarget(ChangeRows& change) {
  ARROW_ASSIGN_OR_RAISE(change.table, Name());
  if (in_.SeesKind(Token::kHint))
    return in_.Unsupported("an OPTIONS hint on a table whose rows are changed");
  change.alias = change.table.table;
  if (in_.Accept("AS") || (in_.SeesName() && !in_.SeesAny("SET|WHERE|USING"))) {
    ARROW_ASSIGN_OR_RAISE(change.alias, in_.Name());
  }
  return Status::OK();
}

Status StatementParser::ParseAssignments(const ChangeRows& change, std::string_view until,
                                         ChangeRows::Clause& clause) {
  do {
    const TokenCursor at = in_;
    ARROW_ASSIGN_OR_RAISE(const auto name, in_.DottedName());
    if (name.size() > 2 || (name.size() == 2 && !absl::EqualsIgnoreCase(name[0], change.alias))) {
      return at.Unsupported("setting a member of a struct, or a column of another table,");
    }
    ARROW_RETURN_NOT_OK(in_.Expect("="));
    ARROW_ASSIGN_OR_RAISE(const std::string value, Part(in_.TakeUntil(absl::StrCat(",|", until))));
    clause.values.emplace_back(name.back(), value);
  } while (in_.Accept(","));
  return Status::OK();
}

Result<ChangeRows> StatementParser::ParseUpdateOrDelete(bool deletes) {
  ChangeRows change;
  ARROW_RETURN_NOT_OK(ParseTarget(change));
  ChangeRows::Clause clause{.deletes = deletes};
  if (!deletes) {
    ARROW_RETURN_NOT_OK(in_.Expect("SET"));
    ARROW_RETURN_NOT_OK(ParseAssignments(change, "WHERE", clause));
  }
  if (in_.Accept("WHERE")) {
    ARROW_ASSIGN_OR_RAISE(clause.condition, Part(in_.Take(in_.rest().size()), "SELECT 1 WHERE "));
  }
  change.clauses = {std::move(clause)};
  return change;
}

Status StatementParser::ParseMergeClause(ChangeRows& merge) {
  using Clause = ChangeRows::Clause;
  Clause clause;
  if (in_.Accept("WHEN NOT MATCHED BY SOURCE")) {
    clause.when = Clause::kNotMatchedBySource;
  } else if (in_.AcceptAny("WHEN NOT MATCHED BY TARGET|WHEN NOT MATCHED")) {
    clause.when = Clause::kNotMatched;
  } else {
    ARROW_RETURN_NOT_OK(in_.Expect("WHEN MATCHED"));
  }
  if (in_.Accept("AND")) {
    ARROW_ASSIGN_OR_RAISE(clause.condition, Part(in_.TakeUntil("THEN")));
  }
  ARROW_RETURN_NOT_OK(in_.Expect("THEN"));
  if (clause.when != Clause::kNotMatched) {
    clause.deletes = in_.Accept("DELETE");
    clause.takes_all =
        !clause.deletes && clause.when == Clause::kMatched && in_.Accept("UPDATE SET *");
    if (!clause.deletes && !clause.takes_all) {
      ARROW_RETURN_NOT_OK(in_.Expect("UPDATE SET"));
      ARROW_RETURN_NOT_OK(ParseAssignments(merge, "WHEN", clause));
    }
  } else if (in_.Accept("INSERT *")) {
    clause.takes_all = true;
  } else {
    ARROW_RETURN_NOT_OK(in_.Expect("INSERT"));
    ARROW_ASSIGN_OR_RAISE(TokenCursor names, in_.Sees("(") ? in_.Parenthesized() : TokenCursor({}));
    const bool named = !names.AtEnd();
    ARROW_RETURN_NOT_OK(in_.Expect("VALUES"));
    ARROW_ASSIGN_OR_RAISE(TokenCursor values, in_.Parenthesized());
    do {
      auto& [column, value] = clause.values.emplace_back();
      ARROW_ASSIGN_OR_RAISE(const auto name,
                            named ? names.DottedName() : std::vector<std::string>(1));
      column = name.back();
      names.Accept(",");
      ARROW_ASSIGN_OR_RAISE(value, Part(values.TakeUntil(",")));
    } while (values.Accept(","));
    if (!names.AtEnd()) return values.Unexpected("a value for each column");
  }
  merge.clauses.push_back(std::move(clause));
  return Status::OK();
}

Result<ChangeRows> StatementParser::ParseMerge() {
  ChangeRows merge;
  ARROW_RETURN_NOT_OK(ParseTarget(merge));
  ARROW_RETURN_NOT_OK(in_.Expect("USING"));
  Tokens source = in_.TakeUntil("ON");
  ARROW_ASSIGN_OR_RAISE(merge.source, Part(source, "FROM "));
  // The alias is the last name, or the one before a list of columns.
  for (TokenCursor parts(source); !parts.AtEnd(); parts.Take(1 + parts.rest()[0].span)) {
    if (parts.SeesName()) merge.source_alias = parts.rest()[0].value;
  }
  if (merge.source_alias.empty()) merge.source_alias = "source";
  ARROW_RETURN_NOT_OK(in_.Expect("ON"));
  ARROW_ASSIGN_OR_RAISE(merge.condition, Part(in_.TakeUntil("WHEN")));
  do {
    ARROW_RETURN_NOT_OK(ParseMergeClause(merge));
  } while (!in_.AtEnd());
  return merge;
}

}  // namespace cowl
