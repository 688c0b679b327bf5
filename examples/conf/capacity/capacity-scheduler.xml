<?xml version="1.0" encoding="UTF-8"?>
<configuration>
  <!-- Count vcores as well as memory. -->
  <property>
    <name>yarn.scheduler.capacity.resource-calculator</name>
    <value>org.apache.hadoop.yarn.util.resource.DominantResourceCalculator</value>
  </property>

  <!-- Let one user borrow idle room, and masters hold up to half of a queue. YARN's defaults are 1 and 0.1. -->
  <property>
    <name>yarn.scheduler.capacity.user-limit-factor</name>
    <value>-1</value>
  </property>
  <property>
    <name>yarn.scheduler.capacity.maximum-am-resource-percent</name>
    <value>0.5</value>
  </property>

  <!-- The capacities of a parent's queues add up to 100. -->
  <property>
    <name>yarn.scheduler.capacity.root.queues</name>
    <value>prod,default</value>
  </property>
  <property>
    <name>yarn.scheduler.capacity.root.prod.capacity</name>
    <value>70</value>
  </property>
  <property>
    <name>yarn.scheduler.capacity.root.default.capacity</name>
    <value>30</value>
  </property>
  <property>
    <name>yarn.scheduler.capacity.root.prod.queues</name>
    <value>etl,reports</value>
  </property>
  <property>
    <name>yarn.scheduler.capacity.root.prod.etl.capacity</name>
    <value>62.5</value>
  </property>
  <property>
    <name>yarn.scheduler.capacity.root.prod.reports.capacity</name>
    <value>37.5</value>
  </property>

  <!-- Work that names no queue shares alike, may grow to 80% of the cluster, and ends within a day. -->
  <property>
    <name>yarn.scheduler.capacity.root.default.ordering-policy</name>
    <value>fair</value>
  </property>
  <property>
    <name>yarn.scheduler.capacity.root.default.maximum-capacity</name>
    <value>80</value>
  </property>
  <property>
    <name>yarn.scheduler.capacity.root.default.maximum-application-lifetime</name>
    <value>86400</value>
  </property>

  <!-- The group ops may kill and move applications under prod. The blank in front means: no users. -->
  <property>
    <name>yarn.scheduler.capacity.root.prod.acl_administer_queue</name>
    <value> ops</value>
  </property>

  <!-- Where applications go that name no queue. -->
  <property>
    <name>yarn.scheduler.capacity.queue-mappings</name>
    <value>u:airflow:etl,g:analysts:reports</value>
  </property>
</configuration>
