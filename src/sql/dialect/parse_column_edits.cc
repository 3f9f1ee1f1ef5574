// ALTER TABLE's changes of columns, as Spark, Hive and Flink spell them.
#include "sql/dialect/parser.h"
#include "sql/dialect/types.h"

namespace cowl {
namespace {

using ParsedEdit = AlterTable::ColumnEdit;

Status ParseColumnPath(TokenCursor& in, ParsedEdit& edit) {
  do {
    ARROW_ASSIGN_OR_RAISE(edit.path.emplace_back(), in.Name());
  } while (in.Accept("."));
  return Status::OK();
}

Status ParseEditedType(TokenCursor& in, ParsedEdit& edit) {
  const Tokens from = in.rest();
  ARROW_RETURN_NOT_OK(ParseType(in, PlainTimestamp::kInstant));
  edit.type = TypeText(from.first(from.size() - in.rest().size()));
  return Status::OK();
}

constexpr const char* kColumnClauses = "COMMENT|FIRST|AFTER|NOT NULL|SET NOT NULL|DROP NOT NULL";

Status ParseColumnClauses(TokenCursor& in, ParsedEdit& edit) {
  while (in.SeesAny(kColumnClauses)) {
    if (in.Accept("COMMENT")) {
      ARROW_ASSIGN_OR_RAISE(edit.comment, in.Value());
    } else if (in.SeesAny("FIRST|AFTER")) {
      ARROW_ASSIGN_OR_RAISE(edit.after,
                            in.Accept("AFTER") ? in.Name() : (in.Take(1), std::string()));
    } else {
      edit.is_nullable = in.Sees("DROP");
      in.AcceptAny(kColumnClauses);
    }
  }
  return Status::OK();
}

// Hive's CHANGE has the new name before the type.
Status ParseAlteredColumn(TokenCursor& in, bool may_rename, ParsedEdit& edit) {
  if (in.SeesAny(kColumnClauses)) return Status::OK();
  if (in.AcceptAny("SET DATA TYPE|TYPE") || !may_rename) return ParseEditedType(in, edit);
  ARROW_ASSIGN_OR_RAISE(edit.new_name, in.Name());
  if (edit.new_name == edit.path.back()) edit.new_name.clear();
  return ParseEditedType(in, edit);
}

}  // namespace

bool StatementParser::SeesColumnEdits() const {
  if (!in_.Sees("ADD")) return in_.SeesAny("RENAME|DROP|ALTER|CHANGE|MODIFY");
  TokenCursor list = in_;
  list.AcceptAny("ADD COLUMNS|ADD COLUMN|ADD");
  if (list.Sees("(")) list = list.Parenthesized().ValueOr(list);
  // New columns that go last in the table need no edit of its others.
  do {
    TokenCursor column(list.TakeUntil(","));
    if (!column.AtEnd()) column.Take(1);
    if (column.Sees(".") ||
        (!column.Sees("AS") && (column.TakeUntil("FIRST|AFTER"), !column.AtEnd())))
      return true;
  } while (list.Accept(","));
  return false;
}

Status StatementParser::ParseColumnEdits(AlterTable& alter) {
  alter.action = AlterTable::kEditColumns;
  const ParsedEdit model{.adds = in_.Sees("ADD"), .drops = in_.Sees("DROP")};
  const bool renames = in_.Sees("RENAME");
  const bool may_rename = in_.Sees("CHANGE");
  in_.Take(1);
  if (in_.SeesAny("PRIMARY KEY|WATERMARK|CONSTRAINT|PARTITION ("))
    return in_.Unsupported("changing a key, a watermark or a partition");
  in_.AcceptAny("COLUMNS|COLUMN");
  ARROW_ASSIGN_OR_RAISE(TokenCursor list, in_.Sees("(") ? in_.Parenthesized()
                                                        : TokenCursor(in_.Take(in_.rest().size())));
  do {
    ParsedEdit& edit = alter.edits.emplace_back(model);
    ARROW_RETURN_NOT_OK(ParseColumnPath(list, edit));
    if (renames) {
      if (!list.Accept("TO")) return list.Unexpected("TO");
      ARROW_ASSIGN_OR_RAISE(edit.new_name, list.Name());
    } else if (!edit.drops) {
      ARROW_RETURN_NOT_OK(edit.adds ? ParseEditedType(list, edit)
                                    : ParseAlteredColumn(list, may_rename, edit));
      ARROW_RETURN_NOT_OK(ParseColumnClauses(list, edit));
    }
  } while (list.Accept(","));
  return list.ExpectEnd();
}

}  // namespace cowl
