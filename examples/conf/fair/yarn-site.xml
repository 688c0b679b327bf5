<?xml version="1.0" encoding="UTF-8"?>
<configuration>
  <!-- The queues are in fair-scheduler.xml. -->
  <property>
    <name>yarn.resourcemanager.scheduler.class</name>
    <value>org.apache.hadoop.yarn.server.resourcemanager.scheduler.fair.FairScheduler</value>
  </property>

  <!-- Containers small enough for a laptop. YARN's defaults are 1024. -->
  <property>
    <name>yarn.scheduler.minimum-allocation-mb</name>
    <value>128</value>
  </property>
  <property>
    <name>yarn.scheduler.increment-allocation-mb</name>
    <value>128</value>
  </property>

  <!-- A starved queue takes back its share, 5 seconds after warning the others. -->
  <property>
    <name>yarn.scheduler.fair.preemption</name>
    <value>true</value>
  </property>
  <property>
    <name>yarn.scheduler.fair.waitTimeBeforeKill</name>
    <value>5000</value>
  </property>
</configuration>
