// Sorts fixed-width binary records with Spark, from each host's own $DSORT_INPUT to its own $DSORT_OUTPUT.
// The records are compared whole, so their key must come first. spark.sh submits the job.

import java.io.*;
import java.util.*;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.spark.TaskContext;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.api.java.function.ForeachPartitionFunction;
import org.apache.spark.sql.Encoders;
import org.apache.spark.sql.SparkSession;
import scala.Tuple2;
import scala.collection.immutable.Seq;
import scala.jdk.javaapi.CollectionConverters;
import scala.reflect.ClassTag;

public class SparkSort {
  static final int BUFFER = 1 << 20;
  // Counts the files that this executor has written, which go to its disks in turn.
  static final AtomicInteger written = new AtomicInteger();

  public static void main(String[] args) {
    String input = System.getenv("DSORT_INPUT");
    String[] outputs = System.getenv("DSORT_OUTPUTS").split(":");
    String[] hosts = System.getenv("DSORT_HOSTS").split(",");
    int size = Integer.parseInt(System.getenv("DSORT_RECORD_SIZE"));
    SparkSession spark = SparkSession.builder().appName("sort").getOrCreate();
    long start = System.nanoTime();

    // Each host gets some tasks, each of which reads one slice of that host's files.
    int slices = Math.max(Integer.parseInt(spark.conf().get("spark.sql.shuffle.partitions")) / hosts.length, 1);
    List<Tuple2<Integer, Seq<String>>> tasks = new ArrayList<>();
    for (int slice = 0; slice < slices; slice++) {
      for (String host : hosts) {
        tasks.add(new Tuple2<>(slice, CollectionConverters.asScala(List.of(host)).toSeq()));
      }
    }
    ClassTag<Integer> tag = ClassTag.apply(Integer.class);
    JavaRDD<byte[]> records = spark.sparkContext().makeRDD(CollectionConverters.asScala(tasks).toSeq(), tag).toJavaRDD()
        .flatMap(slice -> Arrays.stream(new File(input).listFiles()).map(f -> new Tuple2<>(f, slice)).iterator())
        .flatMap(part -> read(part._1(), part._2(), slices, size));

    // A Dataset is sorted in Spark's own binary format, with no Java object for each record.
    spark.createDataset(records.rdd(), Encoders.BINARY()).sort("value")
        .foreachPartition((ForeachPartitionFunction<byte[]>) sorted -> write(sorted, outputs));
    System.out.printf(Locale.ROOT, "sorted in %.3f s%n", (System.nanoTime() - start) / 1e9);
    spark.stop();
  }

  static Iterator<byte[]> read(File file, int slice, int slices, int size) throws IOException {
    long all = file.length() / size, first = all * slice / slices, end = all * (slice + 1) / slices;
    FileInputStream stream = new FileInputStream(file);
    stream.getChannel().position(first * size);
    DataInputStream in = new DataInputStream(new BufferedInputStream(stream, BUFFER));
    return new Iterator<>() {
      long next = first;

      public boolean hasNext() {
        return next < end;
      }

      public byte[] next() {
        byte[] record = new byte[size];
        try {
          in.readFully(record);
          if (++next == end) in.close();
        } catch (IOException e) {
          throw new UncheckedIOException(e);
        }
        return record;
      }
    };
  }

  // Each task syncs its own file, so that the disks work while other tasks still sort.
  static void write(Iterator<byte[]> sorted, String[] outputs) throws IOException {
    int partition = TaskContext.getPartitionId();
    String dir = outputs[written.getAndIncrement() % outputs.length];
    try (FileOutputStream file = new FileOutputStream(new File(dir, String.format("part-%06d", partition)))) {
      BufferedOutputStream out = new BufferedOutputStream(file, BUFFER);
      while (sorted.hasNext()) out.write(sorted.next());
      out.flush();
      file.getFD().sync();
    }
  }
}
