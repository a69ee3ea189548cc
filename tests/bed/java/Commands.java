import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;

/** The line protocol of tests/bed/src/process.rs. */
interface Commands {
  List<String> run(String command, List<String> args) throws Exception;

  static void serve(Commands commands) throws IOException {
    BufferedReader in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    PrintStream out = new PrintStream(System.out, true, StandardCharsets.UTF_8);
    for (String line = in.readLine(); line != null; line = in.readLine()) {
      List<String> words = List.of(line.split("\t", -1));
      List<String> reply = new ArrayList<>(List.of("ok"));
      try {
        reply.addAll(commands.run(words.get(0), words.subList(1, words.size())));
      } catch (Exception e) {
        reply = new ArrayList<>(List.of("error"));
        for (Throwable cause = e; cause != null; cause = cause.getCause()) {
          reply.add(cause.toString().replaceAll("\\s+", " "));
        }
      }
      out.println(String.join("\t", reply));
    }
    Runtime.getRuntime().halt(0);
  }
}
