import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.lang.management.ManagementFactory;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import javax.management.JMException;
import javax.management.ObjectName;
import kafka.Kafka;
import kafka.tools.StorageTool;

/** Formats and runs one Apache Kafka node: {@code Broker PROPERTIES [FORMAT-OPTION...]}. */
public final class Broker {
  private Broker() {}

  public static void main(String[] args) {
    String[] format = new String[args.length + 2];
    format[0] = "format";
    format[1] = "--config";
    System.arraycopy(args, 0, format, 2, args.length);
    if (StorageTool.execute(format, System.out) != 0) {
      System.exit(1);
    }
    Thread lifeline = new Thread(Broker::serveUntilInputEnds);
    lifeline.setDaemon(true);
    lifeline.start();
    Kafka.main(new String[] {args[0]});
  }

  /**
   * Each line names a JMX gauge, and a file to write its value to. Standard input ends when the tests
   * do, however they end, so no broker outlives them.
   */
  private static void serveUntilInputEnds() {
    BufferedReader in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    try {
      for (String line = in.readLine(); line != null; line = in.readLine()) {
        String[] words = line.split("\t");
        Files.writeString(Path.of(words[1]), gauge(words[0]) + "\n");
      }
    } catch (IOException e) {
      e.printStackTrace();
    }
    Runtime.getRuntime().halt(0);
  }

  private static Object gauge(String bean) {
    try {
      return ManagementFactory.getPlatformMBeanServer().getAttribute(new ObjectName(bean), "Value");
    } catch (JMException e) {
      return e;
    }
  }
}
