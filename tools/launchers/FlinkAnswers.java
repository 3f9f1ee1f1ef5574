import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.ArrayList;
import java.util.Base64;
import java.util.List;
import java.util.StringJoiner;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.table.api.DataTypes;
import org.apache.flink.table.api.TableEnvironment;
import org.apache.flink.table.functions.FunctionContext;
import org.apache.flink.table.functions.ScalarFunction;
import org.apache.flink.table.functions.SpecializedFunction;
import org.apache.flink.table.functions.UserDefinedFunction;
import org.apache.flink.types.Row;
import org.apache.flink.types.RowKind;

/**
 * Answers a statement for each line, in the zone and the mode that it is given. A line is `run`, `check` or `evaluate`, a space,
 * and the statement in base64; the last takes an expression over the table `v`. The reply is `error` and its text, or `rows` and the rows, separated by
 * semicolons. Their cells are separated by commas, and are in base64, or `-` for null.
 */
public class FlinkAnswers {
  /** A job takes a second, so expressions are compiled by the planner and then run here. */
  public static class Evaluator extends ScalarFunction implements SpecializedFunction {
    static SpecializedContext planner;
    static List<Row> rows = new ArrayList<>();

    public int eval(Integer id) {
      return 0;
    }

    @Override
    public UserDefinedFunction specialize(SpecializedContext context) {
      planner = context;
      return this;
    }

    static String values(TableEnvironment tables, String expression) throws Throwable {
      if (planner == null) {
        tables.createTemporaryFunction("evaluator", Evaluator.class);
        tables.explainSql("SELECT evaluator(id) FROM v");
        tables.executeSql("SELECT * FROM v ORDER BY id").collect().forEachRemaining(rows::add);
      }
      var columns =
          tables.from("v").getResolvedSchema().getColumns().stream()
              .map(column -> DataTypes.FIELD(column.getName(), column.getDataType()))
              .toArray(DataTypes.Field[]::new);
      var evaluator = planner.createEvaluator(expression, DataTypes.STRING(), columns);
      var code = evaluator.open(new FunctionContext(null, Evaluator.class.getClassLoader(), null));
      var all = new StringJoiner(";");
      for (Row row : rows) {
        var cells = new Object[row.getArity()];
        for (int i = 0; i < cells.length; ++i) cells[i] = row.getField(i);
        all.add(encoded(cells[0]) + "," + encoded(code.invokeWithArguments(cells)));
      }
      return all.toString();
    }
  }

  public static void main(String[] arguments) throws Exception {
    var replies = System.out;
    System.setOut(System.err);
    var settings = new Configuration();
    for (String key :
        "rest.address rest.bind-address jobmanager.bind-host jobmanager.rpc.address"
            .concat(" taskmanager.bind-host taskmanager.host")
            .split(" ")) {
      settings.setString(key, "127.0.0.1");
    }
    settings.setString("parallelism.default", "1");
    settings.setString("restart-strategy.type", "none");
    settings.setString("execution.runtime-mode", arguments[1]);
    settings.setString("table.local-time-zone", arguments[0]);
    var tables = TableEnvironment.create(settings);
    var lines = new BufferedReader(new InputStreamReader(System.in));
    for (String line; (line = lines.readLine()) != null; ) {
      var sql = new String(Base64.getDecoder().decode(line.split(" ")[1]), UTF_8);
      try {
        if (line.startsWith("check")) tables.sqlQuery(sql);
        var reply = line.startsWith("run") ? rows(tables, sql) : "";
        if (line.startsWith("evaluate")) reply = Evaluator.values(tables, sql);
        replies.println("rows " + reply);
      } catch (Throwable error) {
        while (error.getCause() != null) error = error.getCause();
        replies.println("error " + encoded(error));
      }
    }
    System.exit(0);
  }

  private static String rows(TableEnvironment tables, String sql) throws Exception {
    var all = new ArrayList<String>();
    try (var rows = tables.executeSql(sql).collect()) {
      while (rows.hasNext()) {
        Row row = rows.next();
        var cells = new StringJoiner(",");
        for (int i = 0; i < row.getArity(); ++i) cells.add(encoded(row.getField(i)));
        if (row.getKind() == RowKind.DELETE || row.getKind() == RowKind.UPDATE_BEFORE) {
          all.remove(cells.toString());
        } else {
          all.add(cells.toString());
        }
      }
    }
    return String.join(";", all);
  }

  private static String encoded(Object value) {
    if (value == null) return "-";
    return Base64.getEncoder().encodeToString(value.toString().getBytes(UTF_8));
  }
}
