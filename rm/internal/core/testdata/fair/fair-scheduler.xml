<allocations>
  <defaultFairSharePreemptionTimeout>1</defaultFairSharePreemptionTimeout>
  <queueMaxAMShareDefault>-1</queueMaxAMShareDefault>
  <queue name="a"/>
  <queue name="b"><weight>2</weight><maxRunningApps>2</maxRunningApps></queue>
</allocations>
