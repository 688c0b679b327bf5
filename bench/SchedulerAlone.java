import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.PrivilegedExceptionAction;
import java.util.*;
import java.util.function.BooleanSupplier;
import java.util.stream.*;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.yarn.api.protocolrecords.*;
import org.apache.hadoop.yarn.api.records.*;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.security.AMRMTokenIdentifier;
import org.apache.hadoop.yarn.server.api.protocolrecords.RegisterNodeManagerRequest;
import org.apache.hadoop.yarn.server.resourcemanager.ResourceManager;
import org.apache.hadoop.yarn.server.resourcemanager.rmapp.attempt.*;
import org.apache.hadoop.yarn.server.resourcemanager.rmcontainer.*;
import org.apache.hadoop.yarn.server.resourcemanager.rmnode.RMNode;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.AbstractYarnScheduler;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.event.NodeUpdateSchedulerEvent;

/**
 * Times one of YARN's schedulers on the workload of clew's BenchmarkPlacement, in a ResourceManager with no store and no
 * network. Only heartbeats are timed, and they go straight to the scheduler. Ending containers, telling masters and all
 * that the manager does on other threads are free.
 *
 * <p>Arguments: capacity or fair, the number of leaf queues, that of applications, and a file for the result.
 */
public class SchedulerAlone {
  static final int NODES = 10_000, PARENTS = 10, USERS = 200, PER_HEARTBEAT = 10;
  static final int ROUND = 50_000, LIVE = 200_000, BATCH = 100;
  static final int[] GIGABYTES = {1, 1, 2, 2, 3, 4, 4, 8}, VCORES = {1, 1, 1, 2, 2, 4};

  final Random random = new Random(1);
  final ResourceManager manager = new ResourceManager();
  final List<Master> masters = new ArrayList<>();
  final List<RMNode> nodes = new ArrayList<>();
  final List<RMContainer> live = new ArrayList<>();
  final AbstractYarnScheduler<?, ?> scheduler;
  int nextNode;

  public static void main(String[] args) {
    try {
      var run = new SchedulerAlone(args[0].equals("fair"), Integer.parseInt(args[1]));
      run.submit(Integer.parseInt(args[1]), Integer.parseInt(args[2]));
      Files.writeString(Path.of(args[3]), run.measure());
    } catch (Throwable failure) {
      failure.printStackTrace();
      Runtime.getRuntime().halt(1);
    }
    Runtime.getRuntime().halt(0); // The manager would take long to stop.
  }

  /** Each new node costs a walk over all queues, so most of those come after the nodes. */
  SchedulerAlone(boolean fair, int leaves) throws Exception {
    manager.init(configuration(fair, PARENTS));
    manager.start();
    scheduler = (AbstractYarnScheduler<?, ?>) manager.getResourceScheduler();
    for (int n = 0; n < NODES; n++) {
      var id = NodeId.newInstance("127.1." + n / 250 + "." + (1 + n % 250), 1); // Never dialled, and needs no look-up.
      manager.getResourceTrackerService().registerNodeManager(
          RegisterNodeManagerRequest.newInstance(id, 2, Resource.newInstance(65_536, 40), "3.4.2", List.of(), List.of()));
      nodes.add(manager.getRMContext().getRMNodes().get(id));
    }
    await(() -> scheduler.getNumClusterNodes() == NODES);
    new Master("u0", "root.p0.q0").register(); // It asks for nothing, and comes after all the events about the nodes.
    scheduler.reinitialize(configuration(fair, leaves), manager.getRMContext());
  }

  static YarnConfiguration configuration(boolean fair, int leaves) throws IOException {
    var conf = new YarnConfiguration();
    conf.set("hadoop.security.group.mapping", "org.apache.hadoop.security.NullGroupsMapping");
    conf.setInt("yarn.scheduler.maximum-allocation-vcores", 40);
    for (var expiry : List.of("nm.liveness-monitor.expiry-interval-ms", "am.liveness-monitor.expiry-interval-ms")) {
      conf.setInt("yarn." + expiry, 3_600_000);
    }
    var capacity = new HashMap<>(Map.of(
        "resource-calculator", "org.apache.hadoop.yarn.util.resource.DominantResourceCalculator",
        "maximum-applications", "1000000", "user-limit-factor", "4", "minimum-user-limit-percent", "25", "node-locality-delay", "-1",
        "per-node-heartbeat.maximum-container-assignments", "" + PER_HEARTBEAT,
        "per-node-heartbeat.maximum-offswitch-assignments", "" + PER_HEARTBEAT,
        "root.queues", names("p", PARENTS)));
    var allocations = new StringBuilder("<allocations><defaultQueueSchedulingPolicy>drf</defaultQueueSchedulingPolicy>");
    for (int p = 0; p < PARENTS; p++) {
      capacity.put("root.p" + p + ".capacity", 1 + p % 3 + "w");
      capacity.put("root.p" + p + ".queues", names("q", leaves / PARENTS));
      allocations.append("<queue name='p%d'><weight>%d</weight>".formatted(p, 1 + p % 3));
      for (int q = 0; q < leaves / PARENTS; q++) {
        capacity.put("root.p" + p + ".q" + q + ".capacity", 1 + q % 4 + "w");
        allocations.append("<queue name='q%d'><weight>%d</weight></queue>".formatted(q, 1 + q % 4));
      }
      allocations.append("</queue>");
    }
    if (fair) {
      var file = Files.writeString(Path.of("allocations.xml"), allocations + "</allocations>");
      conf.set("yarn.resourcemanager.scheduler.class", "org.apache.hadoop.yarn.server.resourcemanager.scheduler.fair.FairScheduler");
      conf.set("yarn.scheduler.fair.allocation.file", file.toAbsolutePath().toString());
      conf.setBoolean("yarn.scheduler.fair.assignmultiple", true);
      conf.setBoolean("yarn.scheduler.fair.dynamic.max.assign", false);
      conf.setInt("yarn.scheduler.fair.max.assign", PER_HEARTBEAT);
    } else {
      capacity.forEach((key, value) -> conf.set("yarn.scheduler.capacity." + key, value));
    }
    return conf;
  }

  static String names(String prefix, int count) {
    return IntStream.range(0, count).mapToObj(n -> prefix + n).collect(Collectors.joining(","));
  }

  /** Every application asks for more containers than it will get, all of one size. */
  void submit(int leaves, int applications) throws Exception {
    for (int a = 0; a < applications; a++) {
      int leaf = a % leaves, perParent = leaves / PARENTS;
      masters.add(new Master("u" + random.nextInt(USERS), "root.p" + leaf / perParent + ".q" + leaf % perParent));
    }
    for (var master : masters) {
      master.register();
      var size = Resource.newInstance(1024 * GIGABYTES[random.nextInt(GIGABYTES.length)], VCORES[random.nextInt(VCORES.length)]);
      master.allocate(List.of(ResourceRequest.newInstance(Priority.newInstance(1), ResourceRequest.ANY, size, 100_000_000 / applications)));
    }
    Thread.sleep(1000); // Fair learns of demand on a timer.
  }

  /** An unmanaged master, which calls the manager's services as methods. */
  class Master {
    final UserGroupInformation user;
    final ApplicationId id;
    int responseId;

    Master(String name, String queue) throws Exception {
      var service = manager.getClientRMService();
      user = UserGroupInformation.createRemoteUser(name);
      id = service.getNewApplication(GetNewApplicationRequest.newInstance()).getApplicationId();
      var launch = ContainerLaunchContext.newInstance(null, null, null, null, null, null);
      var submission = ApplicationSubmissionContext.newInstance(id, "bench", queue, Priority.newInstance(0), launch, true, true, 1, null);
      call(() -> service.submitApplication(SubmitApplicationRequest.newInstance(submission)));
    }

    <T> T call(PrivilegedExceptionAction<T> action) throws Exception {
      return user.doAs(action);
    }

    void register() throws Exception {
      var app = manager.getRMContext().getRMApps().get(id);
      await(() -> {
        if (app.isAppInCompletedStates()) {
          throw new IllegalStateException(id + " was refused: " + app.getDiagnostics());
        }
        return app.getCurrentAppAttempt() != null && app.getCurrentAppAttempt().getAppAttemptState() == RMAppAttemptState.LAUNCHED;
      });
      RMAppAttempt attempt = app.getCurrentAppAttempt();
      user.addTokenIdentifier(new AMRMTokenIdentifier(attempt.getAppAttemptId(), 0));
      call(() -> manager.getApplicationMasterService().registerApplicationMaster(RegisterApplicationMasterRequest.newInstance("", 0, "")));
    }

    /** Also marks the containers that it is given as running. */
    void allocate(List<ResourceRequest> asks) throws Exception {
      var response = call(() -> manager.getApplicationMasterService().allocate(AllocateRequest.newInstance(responseId, 0, asks, List.of(), null)));
      responseId = response.getResponseId();
      for (var granted : response.getAllocatedContainers()) {
        var container = scheduler.getRMContainer(granted.getId());
        container.handle(new RMContainerEvent(granted.getId(), RMContainerEventType.LAUNCHED));
        live.add(container);
      }
    }
  }

  /**
   * Fills the cluster in rounds, and then empties and refills a quarter of it, for the best rate that a warm scheduler
   * has with room to spare. Last comes BenchmarkPlacement's full cluster. A scheduler that is too slow to fill the
   * cluster in its time gives only the first.
   */
  String measure() throws Exception {
    double roomy = 0, full = 0, heapMiB = 0;
    for (var time = new Deadline(60); live.size() < LIVE && !time.passed(); ) {
      roomy = Math.max(roomy, round(Math.min(ROUND, LIVE - live.size())));
    }
    if (live.size() >= LIVE) {
      heapMiB = liveHeapMiB();
      for (var time = new Deadline(12); !time.passed(); ) {
        end(ROUND);
        roomy = Math.max(roomy, round(ROUND));
      }
      full = whenFull();
    }
    return "{\"Roomy\": " + roomy + ", \"Full\": " + full + ", \"LiveHeapMiB\": " + heapMiB + "}";
  }

  /** Lets the nodes beat in turn until there are so many more containers, or for ten seconds, and returns the rate. */
  double round(int containers) throws Exception {
    long before = granted(), began = System.nanoTime();
    for (var time = new Deadline(10); granted() - before < containers && !time.passed(); ) {
      heartbeat(nodes.get(nextNode++ % NODES));
    }
    double rate = (granted() - before) * 1e9 / (System.nanoTime() - began);
    tellMasters();
    return granted() - before < ROUND / 10 ? 0 : rate; // A few containers are no sample.
  }

  /** Containers end a hundred at a time, and only their nodes beat, each until it is given nothing more. */
  double whenFull() throws Exception {
    var time = new Deadline(10);
    for (int n = 0; n < NODES && !time.passed(); n++) {
      fill(nodes.get(n));
    }
    tellMasters();
    long before = granted(), nanos = 0;
    for (time = new Deadline(4); !time.passed() && live.size() > LIVE / 2; ) {
      var freed = end(BATCH);
      long began = System.nanoTime();
      freed.forEach(this::fill);
      nanos += System.nanoTime() - began;
    }
    return (granted() - before) * 1e9 / nanos;
  }

  void fill(RMNode node) {
    for (long before = -1; before != granted(); heartbeat(node)) {
      before = granted();
    }
  }

  void heartbeat(RMNode node) {
    scheduler.handle(new NodeUpdateSchedulerEvent(node));
  }

  long granted() {
    return scheduler.getRootQueueMetrics().getAggregateAllocatedContainers();
  }

  void tellMasters() throws Exception {
    for (var master : masters) {
      master.allocate(List.of());
    }
  }

  /** Ends containers at random, and returns their nodes. */
  Set<RMNode> end(int count) {
    var freed = new LinkedHashSet<RMNode>();
    for (int i = 0; i < count; i++) {
      Collections.swap(live, random.nextInt(live.size()), live.size() - 1);
      var container = live.remove(live.size() - 1);
      scheduler.completedContainer(container, ContainerStatus.newInstance(container.getContainerId(), ContainerState.COMPLETE, "", 0),
          RMContainerEventType.FINISHED);
      freed.add(manager.getRMContext().getRMNodes().get(container.getAllocatedNode()));
    }
    return freed;
  }

  /** The least of some readings, as the manager's queues of events take a moment to empty. */
  static double liveHeapMiB() throws InterruptedException {
    long least = Long.MAX_VALUE;
    for (int i = 0; i < 2; i++) {
      Thread.sleep(500);
      System.gc();
      least = Math.min(least, ManagementFactory.getMemoryMXBean().getHeapMemoryUsage().getUsed());
    }
    return least / 1048576.0;
  }

  static void await(BooleanSupplier condition) throws InterruptedException {
    for (var time = new Deadline(300); !condition.getAsBoolean(); Thread.sleep(1)) {
      if (time.passed()) {
        throw new IllegalStateException("the manager is stuck");
      }
    }
  }

  static class Deadline {
    final long nanos;

    Deadline(int seconds) {
      nanos = System.nanoTime() + seconds * 1_000_000_000L;
    }

    boolean passed() {
      return System.nanoTime() - nanos > 0;
    }
  }
}
