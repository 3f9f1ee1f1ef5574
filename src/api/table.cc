#include "cowl/table.h"

#include <arrow/type.h>

#include "base/columns.h"
#include "format/meta_columns.h"
#include "table/new_table.h"
#include "table/positions.h"
#include "table/snapshot.h"
#include "table/table_lock.h"
#include "write/table_types.h"

namespace cowl {

Result<std::shared_ptr<Table>> Table::Create(const std::string& path, const arrow::Schema& schema,
                                             const TableOptions& options) {
  ARROW_ASSIGN_OR_RAISE(auto store, TableStore::Make(path, options));
  ARROW_ASSIGN_OR_RAISE(const SchemaPtr columns, ToTableSchema(schema, /*all_nullable=*/false));
  if (columns->num_fields() == 0) return Status::Invalid("a table needs at least one column");
  ARROW_ASSIGN_OR_RAISE(const Properties properties, NewTableProperties(*store, *columns));
  ARROW_RETURN_NOT_OK(CreateTableFolder(*store, properties));
  ARROW_ASSIGN_OR_RAISE(store->opened, store->ReadConfig());
  return std::shared_ptr<Table>(new Table(std::move(store)));
}

Result<std::shared_ptr<Table>> Table::CreateFor(const std::string& path, const arrow::Schema& rows,
                                                const TableOptions& options) {
  arrow::FieldVector columns = rows.fields();
  if (const int flag = FindField(columns, kIsDeleted); flag >= 0)
    columns.erase(columns.begin() + flag);
  ARROW_ASSIGN_OR_RAISE(const SchemaPtr schema,
                        ToTableSchema(arrow::Schema(columns), /*all_nullable=*/true));
  return Create(path, *schema, options);
}

Result<std::shared_ptr<Table>> Table::Open(const std::string& path, const TableOptions& options) {
  ARROW_ASSIGN_OR_RAISE(auto store, TableStore::Make(path, options));
  ARROW_ASSIGN_OR_RAISE(store->opened, store->ReadConfig());
  return std::shared_ptr<Table>(new Table(std::move(store)));
}

Result<bool> Table::Exists(const std::string& path, const TableOptions& options) {
  ARROW_ASSIGN_OR_RAISE(const auto store, TableStore::Make(path, options));
  return store->Exists();
}

const std::string& Table::path() const { return store_->address(); }

TableType Table::type() const {
  return store_->opened.merge_on_read ? TableType::kMergeOnRead : TableType::kCopyOnWrite;
}

int Table::version() const { return store_->opened.version; }

const std::vector<std::string>& Table::key() const { return store_->opened.key_fields; }

const std::vector<std::string>& Table::ordering() const { return store_->opened.ordering_fields; }

const std::vector<std::string>& Table::partition() const { return store_->opened.partition_fields; }

Result<SchemaPtr> Table::ReadSchema() const {
  ARROW_ASSIGN_OR_RAISE(const auto snapshot, Snapshot::Load(store_));
  return snapshot->schema().data;
}

Result<Positions> Table::ReadPositions() const {
  ARROW_ASSIGN_OR_RAISE(const auto snapshot, Snapshot::Load(store_));
  return cowl::ReadPositions(snapshot->timeline());
}

Result<bool> Table::RemoveIfNeverWritten() {
  Storage& storage = store_->storage();
  ARROW_ASSIGN_OR_RAISE(const auto lock, TableLock::Acquire(*store_));
  ARROW_ASSIGN_OR_RAISE(const auto snapshot, Snapshot::Load(store_));
  ARROW_ASSIGN_OR_RAISE(const auto partitions, snapshot->Partitions());
  if (!snapshot->timeline().entries().empty() || !partitions.empty()) return false;
  ARROW_RETURN_NOT_OK(storage.Delete(store_->PathOf(kPropertiesFile)));
  ARROW_RETURN_NOT_OK(storage.DeleteTree(store_->PathOf(".hoodie")));
  return true;
}

}  // namespace cowl
