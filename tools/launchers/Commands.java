import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.concurrent.Callable;

/** Answers each line of tab-separated words on standard input with a line of JSON. */
interface Commands {
  String answer(String[] words) throws Exception;

  /** Halts on any error, and when the input ends, so that no server outlives its test. */
  static void serve(Callable<Commands> start) {
    var output = new PrintStream(System.out, true, StandardCharsets.UTF_8);
    var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    System.setOut(System.err);
    try {
      Commands commands = start.call();
      output.println("\"ready\"");
      for (String line; (line = input.readLine()) != null; ) {
        output.println(commands.answer(line.split("\t", -1)));
      }
    } catch (Throwable error) {
      error.printStackTrace();
      Runtime.getRuntime().halt(1);
    }
    Runtime.getRuntime().halt(0);
  }
}
