import java.net.InetAddress;
import java.net.ServerSocket;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import kafka.Kafka;
import kafka.tools.StorageTool;

/**
 * Runs a broker and one transaction, so that the JVM can archive the classes that they load: {@code
 * Warmup FOLDER}. A JVM that maps the archive starts with much less work.
 */
public final class Warmup {
  private Warmup() {}

  public static void main(String[] args) throws Exception {
    String broker = freeAddress();
    String controller = freeAddress();
    Path properties = Path.of(args[0], "server.properties");
    Files.write(
        properties,
        List.of(
            "node.id=0",
            "process.roles=broker,controller",
            "log.dirs=" + Path.of(args[0], "data"),
            "listeners=PLAINTEXT://" + broker + ",CONTROLLER://" + controller,
            "controller.listener.names=CONTROLLER",
            "controller.quorum.voters=0@" + controller,
            "offsets.topic.num.partitions=1",
            "offsets.topic.replication.factor=1",
            "transaction.state.log.num.partitions=1",
            "transaction.state.log.replication.factor=1",
            "transaction.state.log.min.isr=1",
            "group.initial.rebalance.delay.ms=0"));
    String[] format = {"format", "--config", properties.toString(), "-t", "ZmVuY2Vwb3N0LXRlc3RiZQ"};
    StorageTool.execute(format, System.out);
    Thread kafka = new Thread(() -> Kafka.main(new String[] {properties.toString()}));
    kafka.setDaemon(true);
    kafka.start();

    String bootstrap = "bootstrap.servers=" + broker;
    List<String> script =
        List.of(
            "producer transactional.id=warmup " + bootstrap,
            "init",
            "begin",
            "send warmup 0 value",
            "commit",
            "consumer group.id=warmup auto.offset.reset=earliest " + bootstrap,
            "subscribe warmup",
            "poll 1 60000");
    int status = 1;
    try {
      Commands driver = new Driver();
      for (String line : script) {
        List<String> words = List.of(line.split(" "));
        driver.run(words.get(0), words.subList(1, words.size()));
      }
      status = 0;
    } catch (Exception e) {
      e.printStackTrace();
    } finally {
      Runtime.getRuntime().halt(status);
    }
  }

  private static String freeAddress() throws Exception {
    try (ServerSocket socket = new ServerSocket(0, 1, InetAddress.getByName("127.0.0.1"))) {
      return "127.0.0.1:" + socket.getLocalPort();
    }
  }
}
