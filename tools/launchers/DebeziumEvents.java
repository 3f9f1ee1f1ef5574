import io.debezium.engine.DebeziumEngine;
import io.debezium.engine.format.Json;
import java.io.FileReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.Properties;

/** Prints each change of a Debezium connector as Kafka Connect's converter makes it, one a line. */
public class DebeziumEvents {
  public static void main(String[] arguments) throws Exception {
    var settings = new Properties();
    settings.load(new FileReader(arguments[0]));
    var out = new PrintStream(System.out, true, StandardCharsets.UTF_8);
    System.setOut(System.err);
    DebeziumEngine.create(Json.class)
        .using(settings)
        .notifying(event -> out.println(event.value()))
        .build()
        .run();
    System.exit(1);
  }
}
