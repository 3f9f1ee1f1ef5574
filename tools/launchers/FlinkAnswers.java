import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.Base64;
import java.util.StringJoiner;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.table.api.TableEnvironment;
import org.apache.flink.types.Row;

/**
 * Answers a statement for each line, in batch mode. A line is `run` or `check`, a space, and the
 * statement in base64. The reply is `error` and its text, or `rows` and the rows, separated by
 * semicolons. Their cells are separated by commas, and are in base64, or `-` for null.
 */
public class FlinkAnswers {
  public static void main(String[] arguments) throws Exception {
    var settings = new Configuration();
    for (String key :
        "rest.address rest.bind-address jobmanager.bind-host jobmanager.rpc.address"
            .concat(" taskmanager.bind-host taskmanager.host")
            .split(" ")) {
      settings.setString(key, "127.0.0.1");
    }
    settings.setString("parallelism.default", "1");
    settings.setString("restart-strategy.type", "none");
    settings.setString("execution.runtime-mode", "batch");
    settings.setString("table.local-time-zone", arguments[0]);
    var tables = TableEnvironment.create(settings);
    var replies = System.out;
    System.setOut(System.err);
    var lines = new BufferedReader(new InputStreamReader(System.in));
    for (String line; (line = lines.readLine()) != null; ) {
      var sql = new String(Base64.getDecoder().decode(line.split(" ")[1]), UTF_8);
      try {
        if (line.startsWith("check")) tables.sqlQuery(sql);
        replies.println("rows " + (line.startsWith("check") ? "" : rows(tables, sql)));
      } catch (Throwable error) {
        while (error.getCause() != null) error = error.getCause();
        replies.println("error " + encoded(error));
      }
    }
    System.exit(0);
  }

  private static String rows(TableEnvironment tables, String sql) throws Exception {
    var all = new StringJoiner(";");
    try (var rows = tables.executeSql(sql).collect()) {
      while (rows.hasNext()) {
        Row row = rows.next();
        var cells = new StringJoiner(",");
        for (int i = 0; i < row.getArity(); ++i) cells.add(encoded(row.getField(i)));
        all.add(cells.toString());
      }
    }
    return all.toString();
  }

  private static String encoded(Object value) {
    if (value == null) return "-";
    return Base64.getEncoder().encodeToString(value.toString().getBytes(UTF_8));
  }
}
