import com.fasterxml.jackson.databind.ObjectMapper;
import java.util.ArrayList;
import java.util.Map;
import org.apache.hadoop.hive.conf.HiveConf;
import org.apache.hadoop.hive.ql.Driver;
import org.apache.hadoop.hive.ql.session.SessionState;

/** Hive 2's own query engine, in process. It answers a query with its lines, or with an error. */
final class HiveQueries {
  public static void main(String[] arguments) {
    Commands.serve(HiveQueries::start);
  }

  private static Commands start() {
    var settings = new HiveConf(SessionState.class);
    SessionState.start(new SessionState(settings));
    return words -> new ObjectMapper().writeValueAsString(answer(settings, words[0]));
  }

  private static Object answer(HiveConf settings, String query) {
    var driver = new Driver(settings);
    try {
      var response = driver.run(query);
      if (response.getResponseCode() != 0) return Map.of("error", response.getErrorMessage());
      var lines = new ArrayList<String>();
      while (driver.getResults(lines)) {}
      return Map.of("lines", lines);
    } catch (Exception error) {
      error.printStackTrace();
      return Map.of("error", error.toString());
    } finally {
      driver.close();
    }
  }
}
