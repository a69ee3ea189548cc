import java.util.List;
import java.util.Map;
import java.util.concurrent.CopyOnWriteArrayList;

/** An application that copies a topic, behind the commands of tests/bed/src/frameworks/application.rs. */
abstract class Copier implements Commands {
  /** Their stack traces. */
  final List<String> failures = new CopyOnWriteArrayList<>();

  /** Starts it, and returns while it runs. */
  abstract void copy(String input, String output, Map<String, Object> settings) throws Exception;

  @Override
  public List<String> run(String command, List<String> args) throws Exception {
    switch (command) {
      case "copy" -> copy(args.get(0), args.get(1), Driver.settings(args.subList(2, args.size())));
      case "failures" -> {
        return failures.stream().map(trace -> trace.replaceAll("\\s+", " ")).toList();
      }
      default -> throw new IllegalArgumentException("unknown command " + command);
    }
    return List.of();
  }
}
