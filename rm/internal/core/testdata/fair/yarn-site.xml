<configuration>
  <property><name>yarn.scheduler.fair.preemption</name><value>true</value></property>
  <property><name>yarn.scheduler.fair.waitTimeBeforeKill</name><value>1000</value></property>
  <property><name>yarn.am.liveness-monitor.expiry-interval-ms</name><value>20000</value></property>
</configuration>
