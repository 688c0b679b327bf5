import java.nio.file.Files;
import java.nio.file.Path;
import org.apache.hadoop.streaming.StreamJob;
import org.apache.hadoop.util.ToolRunner;

/** Runs Hadoop Streaming jobs in one JVM. Each file that is named holds one job's arguments, with NULs between. */
public class StreamingJobs {
  public static void main(String[] files) throws Exception {
    for (String file : files) {
      if (ToolRunner.run(new StreamJob(), Files.readString(Path.of(file)).split("\0")) != 0) {
        System.out.println("failed: " + file);
      }
    }
    System.exit(0);
  }
}
