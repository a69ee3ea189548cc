import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Properties;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewTopic;

/** The benchmark's commands. Every route's clients share this JVM, and so its compiled code. */
public final class Load implements Commands {
  private final Map<String, Properties> routes = new HashMap<>();
  private final Map<String, Crowd> crowds = new HashMap<>();

  private Load() {}

  public static void main(String[] args) throws IOException {
    Commands.serve(new Load());
  }

  /** Each command's first word is a route. */
  @Override
  public List<String> run(String command, List<String> args) throws Exception {
    String route = args.get(0);
    switch (command) {
      case "route" -> routes.put(route, settings(args.get(1), args.get(2)));
      case "brokers" -> {
        return brokers(route);
      }
      case "create" -> create(route, args.get(1));
      case "fill" -> Worker.fill(routes.get(route), args.get(1), Integer.parseInt(args.get(2)));
      case "delete" -> delete(route, args.get(1));
      case "open" -> crowds.put(route, open(route, args.subList(1, args.size())));
      case "begin" -> crowds.get(route).each(Worker::begin);
      case "run" -> {
        Duration length = Duration.ofMillis(Long.parseLong(args.get(2)));
        return crowds.get(route).run(Double.parseDouble(args.get(1)), length);
      }
      case "end" -> crowds.get(route).each(Worker::end);
      case "close" -> crowds.remove(route).close();
      default -> throw new IllegalArgumentException("unknown command " + command);
    }
    return List.of();
  }

  /** Reads the file as Kafka's own tools do. */
  private static Properties settings(String bootstrap, String file) throws IOException {
    Properties settings = new Properties();
    if (!file.isEmpty()) {
      try (InputStream in = Files.newInputStream(Path.of(file))) {
        settings.load(in);
      }
    }
    settings.put("bootstrap.servers", bootstrap);
    settings.put("enable.metrics.push", "false");
    settings.put("metric.reporters", "");
    return settings;
  }

  private Admin admin(String route) {
    Properties settings = (Properties) routes.get(route).clone();
    settings.put("request.timeout.ms", "15000");
    settings.put("default.api.timeout.ms", "15000");
    return Admin.create(settings);
  }

  private List<String> brokers(String route) throws Exception {
    try (Admin admin = admin(route)) {
      return admin.describeCluster().nodes().get().stream()
          .map(node -> node.host() + ":" + node.port())
          .toList();
    }
  }

  private void create(String route, String name) throws Exception {
    NewTopic topic =
        new NewTopic(name, Optional.of(Worker.PARTITIONS), Optional.empty())
            .configs(
                Map.of(
                    "cleanup.policy", "delete",
                    "compression.type", "producer",
                    "max.message.bytes", "2097152",
                    "segment.bytes", "67108864",
                    "retention.bytes", "134217728",
                    "retention.ms", "3600000"));
    try (Admin admin = admin(route)) {
      admin.createTopics(List.of(topic)).all().get();
    }
  }

  private void delete(String route, String name) throws Exception {
    try (Admin admin = admin(route)) {
      admin.deleteTopics(List.of(name)).all().get();
    }
  }

  /** Takes the work, a topic, a request's size, how many clients, and the start of their ids. */
  private Crowd open(String route, List<String> args) throws Exception {
    List<Worker> workers = new ArrayList<>();
    for (int n = 0; n < Integer.parseInt(args.get(3)); n++) {
      int bytes = Integer.parseInt(args.get(2));
      workers.add(Worker.of(args.get(0), routes.get(route), args.get(1), bytes, args.get(4), n));
    }
    Crowd crowd = new Crowd(workers);
    crowd.each(Worker::start);
    return crowd;
  }
}
