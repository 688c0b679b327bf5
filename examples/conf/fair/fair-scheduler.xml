<?xml version="1.0" encoding="UTF-8"?>
<allocations>
  <!-- Share vcores as well as memory, and preempt for a share that is under half for 10 seconds. -->
  <defaultQueueSchedulingPolicy>drf</defaultQueueSchedulingPolicy>
  <defaultFairSharePreemptionTimeout>10</defaultFairSharePreemptionTimeout>
  <userMaxAppsDefault>20</userMaxAppsDefault>

  <!-- Three times the share of each other queue, and never less than 2 GB. -->
  <queue name="prod">
    <weight>3</weight>
    <minResources>2048 mb,2 vcores</minResources>
    <minSharePreemptionTimeout>5</minSharePreemptionTimeout>
    <aclAdministerApps> ops</aclAdministerApps>
  </queue>

  <!-- One application after another, in at most half of the cluster. -->
  <queue name="batch">
    <schedulingPolicy>fifo</schedulingPolicy>
    <maxResources>50%</maxResources>
    <maxRunningApps>5</maxRunningApps>
  </queue>

  <!-- Each user gets a queue here, made on demand. -->
  <queue name="users" type="parent"/>

  <queuePlacementPolicy>
    <rule name="specified" create="false"/>
    <rule name="nestedUserQueue">
      <rule name="default" queue="users"/>
    </rule>
    <rule name="reject"/>
  </queuePlacementPolicy>
</allocations>
