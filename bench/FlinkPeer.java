import java.io.BufferedReader;
import java.io.InputStreamReader;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.table.api.TableEnvironment;
import org.apache.flink.table.api.TableResult;

/**
 * Runs each line of its input as statements parted by semicolons, and then prints "done". A SELECT
 * prints its first row, and is then done. Each SET must come before all other statements.
 */
public class FlinkPeer {
  public static void main(String[] arguments) throws Exception {
    var lines = new BufferedReader(new InputStreamReader(System.in));
    for (String line; (line = lines.readLine()) != null; System.out.println("done")) {
      var settings = new Configuration();
      for (String key :
          "rest.address rest.bind-address jobmanager.bind-host jobmanager.rpc.address"
              .concat(" taskmanager.bind-host taskmanager.host")
              .split(" ")) {
        settings.setString(key, "127.0.0.1");
      }
      settings.setString("parallelism.default", "2");
      settings.setString("restart-strategy.type", "none");
      settings.setString("execution.checkpointing.mode", "AT_LEAST_ONCE");
      settings.setString("execution.checkpointing.interval", "1s");
      TableEnvironment tables = null;
      for (String sql : line.split(";")) {
        if (sql.startsWith("SET ")) {
          String[] words = sql.split("'");
          settings.setString(words[1], words[3]);
          continue;
        }
        if (tables == null) tables = TableEnvironment.create(settings);
        TableResult result = tables.executeSql(sql);
        if (!sql.startsWith("SELECT")) {
          result.await();
          continue;
        }
        try (var rows = result.collect()) {
          System.out.println(rows.next());
        }
      }
    }
    System.exit(0);
  }
}
