import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.LongStream;

/** The clients of one route, each on a thread of its own. */
final class Crowd {
  interface Step {
    void take(Worker worker) throws Exception;
  }

  private final List<Worker> workers;
  private final ExecutorService threads;

  Crowd(List<Worker> workers) {
    this.workers = workers;
    threads = Executors.newFixedThreadPool(workers.size());
  }

  void each(Step step) throws Exception {
    List<Callable<Void>> tasks = new ArrayList<>();
    for (Worker worker : workers) {
      tasks.add(
          () -> {
            step.take(worker);
            return null;
          });
    }
    for (Future<Void> task : threads.invokeAll(tasks)) {
      task.get();
    }
  }

  /**
   * Offers this many operations a second, or with 0 as many as are taken. Latency counts from when
   * an operation was due, so one that waits behind a stall is late too.
   *
   * @return operations, requests, their bytes, and in nanoseconds the length and each latency
   */
  List<String> run(double rate, Duration length) throws Exception {
    long[] latencies = new long[(int) Math.ceil(rate * length.toNanos() / 1e9)];
    AtomicInteger operations = new AtomicInteger();
    AtomicLong finished = new AtomicLong();
    double requests = -total("request-total");
    double bytes = -total("outgoing-byte-total") - total("incoming-byte-total");
    // Time for every thread to wake.
    long start = System.nanoTime() + 2_000_000 + 100_000L * workers.size();
    long end = start + length.toNanos();
    each(
        worker -> {
          awaitTime(start);
          for (int n = worker.number; ; n += workers.size()) {
            if (rate == 0 ? System.nanoTime() >= end : n >= latencies.length) {
              break;
            }
            int index = n;
            long due = rate == 0 ? start : awaitTime(start + (long) (n * 1e9 / rate));
            worker.operate(
                () -> {
                  operations.incrementAndGet();
                  if (rate > 0) {
                    latencies[index] = System.nanoTime() - due;
                  }
                });
          }
          worker.settle();
          finished.accumulateAndGet(System.nanoTime() - start, Math::max);
        });
    requests += total("request-total");
    bytes += total("outgoing-byte-total") + total("incoming-byte-total");
    LongStream totals = LongStream.of(operations.get(), (long) requests, (long) bytes, finished.get());
    return LongStream.concat(totals, LongStream.of(latencies)).mapToObj(String::valueOf).toList();
  }

  void close() throws Exception {
    each(Worker::close);
    threads.shutdown();
  }

  private double total(String metric) {
    return workers.stream().mapToDouble(worker -> worker.metric(metric)).sum();
  }

  private static long awaitTime(long time) {
    for (long left = time - System.nanoTime(); left > 0; left = time - System.nanoTime()) {
      LockSupport.parkNanos(left);
    }
    return time;
  }
}
