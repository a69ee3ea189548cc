import java.io.IOException;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.ExecutionException;
import org.apache.kafka.connect.cli.ConnectDistributed;
import org.apache.kafka.connect.runtime.Connect;
import org.apache.kafka.connect.runtime.Herder;
import org.apache.kafka.connect.runtime.rest.entities.ConnectorInfo;
import org.apache.kafka.connect.util.ConnectorTaskId;
import org.apache.kafka.connect.util.FutureCallback;

/**
 * A distributed Kafka Connect worker, behind the commands of tests/bed/src/frameworks/connect.rs.
 * They call the herder as its REST routes do.
 */
public final class ConnectWorker implements Commands {
  private Connect<?> connect;
  private Herder herder;

  private ConnectWorker() {}

  public static void main(String[] args) throws IOException {
    Commands.serve(new ConnectWorker());
  }

  @Override
  public List<String> run(String command, List<String> args)
      throws ExecutionException, InterruptedException {
    switch (command) {
      case "join" -> {
        connect = new ConnectDistributed().startConnect(settings(args));
        herder = connect.herder();
      }
      case "stop" -> connect.stop();
      case "configure" -> {
        Map<String, String> config = settings(args);
        FutureCallback<Herder.Created<ConnectorInfo>> done = new FutureCallback<>();
        herder.putConnectorConfig(config.get("name"), config, true, done);
        done.get();
      }
      case "restart" -> {
        FutureCallback<Void> done = new FutureCallback<>();
        herder.restartTask(new ConnectorTaskId(args.get(0), Integer.parseInt(args.get(1))), done);
        done.get();
      }
      case "failures" -> {
        return herder.connectors().stream()
            .flatMap(connector -> herder.connectorStatus(connector).tasks().stream())
            .map(task -> task.trace())
            .filter(Objects::nonNull)
            .map(trace -> trace.replaceAll("\\s+", " "))
            .toList();
      }
      default -> throw new IllegalArgumentException("unknown command " + command);
    }
    return List.of();
  }

  private static Map<String, String> settings(List<String> pairs) {
    Map<String, String> settings = new HashMap<>();
    Driver.settings(pairs).forEach((key, value) -> settings.put(key, value.toString()));
    return settings;
  }
}
