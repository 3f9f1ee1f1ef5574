import java.nio.charset.StandardCharsets;
import java.util.List;
import org.apache.hadoop.hive.metastore.api.GetTableRequest;
import org.apache.hadoop.hive.metastore.api.NoSuchObjectException;
import org.apache.hadoop.hive.metastore.api.ThriftHiveMetastore;
import org.apache.thrift.TBase;
import org.apache.thrift.TException;
import org.apache.thrift.protocol.TList;
import org.apache.thrift.protocol.TProtocol;
import org.apache.thrift.protocol.TSimpleJSONProtocol;
import org.apache.thrift.protocol.TType;
import org.apache.thrift.transport.TMemoryBuffer;

/** Shows what a metastore holds. Every answer is a list, which is empty for a missing table. */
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

  private List<?> find(String[] words) throws TException {
    try {
      return switch (words[0]) {
        case "databases" -> handler.get_all_databases();
        case "tables" -> handler.get_all_tables(words[1]);
        case "table" ->
            List.of(handler.get_table_req(new GetTableRequest(words[1], words[2])).getTable());
        case "partitions" -> handler.get_partitions(words[1], words[2], (short) -1);
        default -> throw new IllegalArgumentException(words[0]);
      };
    } catch (NoSuchObjectException missing) {
      return List.of();
    }
  }
}
