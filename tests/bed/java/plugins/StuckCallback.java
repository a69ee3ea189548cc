import java.util.Map;
import java.util.concurrent.Semaphore;
import org.apache.kafka.clients.producer.ProducerInterceptor;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;

/** Blocks a producer's sender thread for good, once a write to partition 1 has been acknowledged. */
public final class StuckCallback implements ProducerInterceptor<String, String> {
  @Override
  public void onAcknowledgement(RecordMetadata written, Exception error) {
    if (written.partition() == 1) {
      new Semaphore(0).acquireUninterruptibly();
    }
  }

  @Override
  public ProducerRecord<String, String> onSend(ProducerRecord<String, String> record) {
    return record;
  }

  @Override
  public void configure(Map<String, ?> configs) {}

  @Override
  public void close() {}
}
