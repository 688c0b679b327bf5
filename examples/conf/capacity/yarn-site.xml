<?xml version="1.0" encoding="UTF-8"?>
<configuration>
  <!-- The queues are in capacity-scheduler.xml. -->
  <property>
    <name>yarn.resourcemanager.scheduler.class</name>
    <value>org.apache.hadoop.yarn.server.resourcemanager.scheduler.capacity.CapacityScheduler</value>
  </property>

  <!-- Containers small enough for a laptop. YARN's default is 1024. -->
  <property>
    <name>yarn.scheduler.minimum-allocation-mb</name>
    <value>128</value>
  </property>

  <!-- Let applications have priorities from 0 to 10. -->
  <property>
    <name>yarn.cluster.max-application-priority</name>
    <value>10</value>
  </property>

  <!-- A queue takes back what it lent, 5 seconds after warning the borrower. -->
  <property>
    <name>yarn.resourcemanager.scheduler.monitor.enable</name>
    <value>true</value>
  </property>
  <property>
    <name>yarn.resourcemanager.monitor.capacity.preemption.max_wait_before_kill</name>
    <value>5000</value>
  </property>
</configuration>
