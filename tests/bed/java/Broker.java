import java.io.OutputStream;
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
    Thread lifeline = new Thread(Broker::haltWhenInputEnds);
    lifeline.setDaemon(true);
    lifeline.start();
    Kafka.main(new String[] {args[0]});
  }

  /** Standard input ends when the tests do, however they end, so no broker outlives them. */
  private static void haltWhenInputEnds() {
    try {
      System.in.transferTo(OutputStream.nullOutputStream());
    } catch (java.io.IOException e) {
      e.printStackTrace();
    }
    Runtime.getRuntime().halt(0);
  }
}
