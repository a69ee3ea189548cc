import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.function.Supplier;

/** Many drivers in one process, for tests/bed/src/fleet.rs. */
final class Fleet {
  private final List<Commands> pods = new ArrayList<>();

  /** Takes a number of pods, and the script that they all run at once. */
  List<String> run(Supplier<Commands> newPod, List<String> args) throws Exception {
    List<Callable<String>> runs = new ArrayList<>();
    for (int number = 0; number < Integer.parseInt(args.get(0)); number++) {
      if (number == pods.size()) {
        pods.add(newPod.get());
      }
      Commands pod = pods.get(number);
      String script = String.join("\t", args.subList(1, args.size())).replace("{pod}", "" + number);
      runs.add(() -> follow(pod, script));
    }
    ExecutorService threads = Executors.newCachedThreadPool();
    List<String> reports = new ArrayList<>();
    for (Future<String> report : threads.invokeAll(runs)) {
      reports.add(report.get());
    }
    threads.shutdown();
    return reports;
  }

  private static String follow(Commands pod, String script) {
    long began = System.nanoTime();
    String error = "";
    try {
      for (String step : script.split("\t&&\t")) {
        List<String> words = List.of(step.split("\t"));
        pod.run(words.get(0), words.subList(1, words.size()));
      }
    } catch (Exception e) {
      error = " " + e.toString().replaceAll("\\s+", " ");
    }
    return TimeUnit.NANOSECONDS.toMillis(System.nanoTime() - began) + error;
  }
}
