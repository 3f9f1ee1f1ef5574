import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import org.apache.hadoop.hive.metastore.api.GetTableRequest;
import org.apache.hadoop.hive.metastore.api.NoSuchObjectException;
import org.apache.hadoop.hive.metastore.api.SerDeInfo;
import org.apache.hadoop.hive.metastore.api.StorageDescriptor;
import org.apache.hadoop.hive.metastore.api.Table;
import org.apache.hadoop.hive.metastore.api.ThriftHiveMetastore;
import org.apache.thrift.TBase;
import org.apache.thrift.TException;
import org.apache.thrift.protocol.TList;
import org.apache.thrift.protocol.TProtocol;
import org.apache.thrift.protocol.TSimpleJSONProtocol;
import org.apache.thrift.protocol.TType;
import org.apache.thrift.transport.TMemoryBuffer;

/** Shows what a metastore holds, or changes it. Every answer is a list, which is empty for a missing table. */
record Catalog(ThriftHiveMetastore.Iface handler) implements Commands {
  @Override
  public String answer(String[] words) throws TException {
    List<?> items = find(words);
    var buffer = new TMemoryBuffer(1024);
    TProtocol json = new TSimpleJSONProtocol(buffer);
    json.writeListBegin(new TList(TType.STRUCT, items.size()));
    for (Object item : items) {
      if (item instanceof TBase<?, ?> struct) {
        struct.write(json);
      } else {
        json.writeString((String) item);
      }
    }
    json.writeListEnd();
    return new String(buffer.getArray(), 0, buffer.length(), StandardCharsets.UTF_8);
  }

  private List<?> create(String[] words) throws TException {
    var storage = new StorageDescriptor();
    storage.setCols(new ArrayList<>());
    storage.setSerdeInfo(new SerDeInfo());
    var table = new Table();
    table.setDbName(words[1]);
    table.setTableName(words[2]);
    table.setSd(storage);
    table.setPartitionKeys(new ArrayList<>());
    for (int i = 3; i < words.length; i += 2) {
      table.putToParameters(words[i], words[i + 1]);
    }
    handler.create_table(table);
    return List.of();
  }

  private List<?> movePartitions(String[] words) throws TException {
    for (var partition : handler.get_partitions(words[1], words[2], (short) -1)) {
      partition.getSd().setLocation(words[3]);
      handler.alter_partition(words[1], words[2], partition);
    }
    return List.of();
  }

  private List<?> find(String[] words) throws TException {
    try {
      return switch (words[0]) {
        case "databases" -> handler.get_all_databases();
        case "tables" -> handler.get_all_tables(words[1]);
        case "table" ->
            List.of(handler.get_table_req(new GetTableRequest(words[1], words[2])).getTable());
        case "partitions" -> handler.get_partitions(words[1], words[2], (short) -1);
        case "create" -> create(words);
        case "move" -> movePartitions(words);
        default -> throw new IllegalArgumentException(words[0]);
      };
    } catch (NoSuchObjectException missing) {
      return List.of();
    }
  }
}
