import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.atomic.AtomicLong;
import java.util.regex.Pattern;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.table.api.EnvironmentSettings;
import org.apache.flink.table.api.TableEnvironment;
import org.apache.flink.table.functions.ScalarFunction;

/**
 * Runs a job on an in-process cluster, once to warm the JVM and once timed. Prints the seconds from the first order read
 * to the end of the job, which leaves out the JVM, the planner and the cluster's start.
 *
 * <p>Arguments: a work folder with job.sql and stores.csv, warm-up events, events, and any settings as name=value.
 */
public class Baseline {
  private static final String[] HOST_SETTINGS = {
    "rest.address", "rest.bind-address", "jobmanager.rpc.address", "jobmanager.bind-host",
    "taskmanager.host", "taskmanager.bind-host"
  };
  private static final Map<String, String> JOB_SETTINGS = new HashMap<>();
  private static final Map<String, String> TENANTS = new HashMap<>();
  private static final AtomicLong FIRST_ORDER_NANOS = new AtomicLong();

  /** A map in memory, which spares Flink a third join. */
  public static class TenantOf extends ScalarFunction {
    public String eval(String store) {
      if (FIRST_ORDER_NANOS.get() == 0) FIRST_ORDER_NANOS.compareAndSet(0, System.nanoTime());
      return TENANTS.get(store);
    }
  }

  public static void main(String[] args) throws Exception {
    for (String line : Files.readAllLines(Path.of(args[0], "stores.csv"))) {
      TENANTS.put(line.split(",")[0], line.split(",")[1]);
    }
    for (int at = 3; at < args.length; at++) JOB_SETTINGS.put(args[at].split("=")[0], args[at].split("=")[1]);
    String sql = Files.readString(Path.of(args[0], "job.sql"));
    run(sql, args[1], Path.of(args[0], "warm_up"));
    System.out.println(run(sql, args[2], Path.of(args[0], "timed")));
    System.exit(0);
  }

  private static double run(String sql, String events, Path work) throws Exception {
    TableEnvironment tables =
        TableEnvironment.create(
            EnvironmentSettings.newInstance().inStreamingMode().withConfiguration(settings(work)).build());
    tables.createTemporarySystemFunction("tenant_of", TenantOf.class);
    FIRST_ORDER_NANOS.set(0);
    String script =
        sql.replace("{events}", events)
            .replace("{out}", work.resolve("out").toString())
            .replace("{run}", work.getFileName().toString());
    for (String statement : script.split(";\n\n")) {
      if (statement.startsWith("EXECUTE")) checkPlan(tables, statement, count(sql, "{events}"));
      tables.executeSql(statement).await();
    }
    return (System.nanoTime() - FIRST_ORDER_NANOS.get()) / 1e9;
  }

  /** A plan that does more than it must would flatter the other side. */
  private static void checkPlan(TableEnvironment tables, String job, int inputs) {
    String explained = tables.executeSql(job.replace("EXECUTE", "EXPLAIN")).collect().next().getFieldAs(0);
    String plan = explained.substring(explained.indexOf("Optimized Execution Plan"));
    int needless = count(plan, "ChangelogNormalize") + count(plan, "upsertMaterialize");
    if (count(plan, "TableSourceScan(") != inputs || count(plan, "Join(") != 2 || needless > 0) {
      throw new IllegalStateException("expected one scan of each input, two joins and no other state:\n" + plan);
    }
  }

  private static int count(String text, String part) {
    return text.split(Pattern.quote(part), -1).length - 1;
  }

  private static Configuration settings(Path work) throws IOException {
    Map<String, String> all = new HashMap<>();
    for (String key : HOST_SETTINGS) all.put(key, "127.0.0.1");
    all.put("io.tmp.dirs", Files.createDirectories(work.resolve("tmp")).toString());
    all.put("restart-strategy.type", "none");
    all.put("parallelism.default", String.valueOf(Runtime.getRuntime().availableProcessors()));
    all.put("pipeline.object-reuse", "true");
    // Without this the planner reads and parses the files four times, and does the first join twice.
    all.put("table.optimizer.reuse-optimize-block-with-digest-enabled", "true");
    all.put("state.backend.rocksdb.use-bloom-filter", "true");
    all.put("state.backend.rocksdb.compression.per.level", "NO_COMPRESSION");
    all.put("taskmanager.memory.managed.size", "1g");
    all.put("taskmanager.memory.managed.consumer-weights", "OPERATOR:0,STATE_BACKEND:100,PYTHON:0");
    all.put("execution.checkpointing.dir", work.resolve("checkpoints").toUri().toString());
    all.put("execution.checkpointing.interval", "10s");
    all.put("execution.checkpointing.incremental", "true");
    all.putAll(JOB_SETTINGS);
    return Configuration.fromMap(all);
  }
}
