package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/clew/clew/eventlog"
)

// compareTrivial times one /bin/true under a master, from the start of the command that submits it to that command's end.
func compareTrivial(ctx context.Context, r *report) error {
	const bareRuns, wanted = 60, 30
	var bare, sync, inManager time.Duration
	measure := func(c *contender) (took time.Duration, err error) {
		run := func() error { return complete(c.shell(1)) }
		if c.isYARN {
			if took, err = warmMedian(2, 5, run); err == nil {
				inManager, err = c.medianElapsed(ctx)
			}
			return took, err
		}
		if bare, err = median(trivialRuns, bareTrue); err != nil {
			return 0, err
		}
		if sync, err = median(trivialRuns, func() error { return syncOnce(c.site.Dir) }); err != nil {
			return 0, err
		}
		return warmMedian(5, trivialRuns, run)
	}
	clew, yarn, err := onEach(ctx, setup{slots: 8}, measure)
	if err != nil {
		return err
	}
	inBare, ratio := clew.Seconds()/bare.Seconds(), yarn.Seconds()/clew.Seconds()
	r.add(finding{measure: "a trivial application, against the machine", clew: fmt.Sprintf("%s, or %.0f bare commands", ms(clew), inBare),
		target: fmt.Sprint(bareRuns), margin: bareRuns / inBare, beside: fmt.Sprintf("bash -c /bin/true %s, one fsync %s", ms(bare), ms(sync))})
	r.add(finding{measure: "a trivial application, against YARN", clew: fmt.Sprintf("%s, %s as fast", ms(clew), factor(ratio)),
		target: factor(wanted), margin: ratio / wanted, beside: fmt.Sprintf("YARN %s, of which %s by its manager's clock", seconds(yarn), seconds(inManager))})

	l, err := newLab(ctx, "")
	if err != nil {
		return err
	}
	defer l.close()
	trip, err := kafkaRoundTrip(ctx, l.brokers)
	if err != nil {
		return err
	}
	if clew, err = on(ctx, startClew, setup{slots: 8, brokers: l.brokers}, measure); err != nil {
		return fmt.Errorf("on Kafka: %w", err)
	}
	r.add(finding{measure: "a trivial application, with the log on Kafka", clew: ms(clew), beside: fmt.Sprintf("one Kafka round trip %.2f ms", trip.Seconds()*1000)})
	return nil
}

// kafkaRoundTrip times the append of one small record. Its first thousands warm the broker up.
func kafkaRoundTrip(ctx context.Context, brokers string) (time.Duration, error) {
	log, err := eventlog.OpenKafka(ctx, eventlog.KafkaOptions{Brokers: strings.Split(brokers, ","), Topic: "round-trip", Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return 0, err
	}
	defer func() { _ = log.Close() }()
	var next eventlog.Offset
	return warmMedian(5000, 201, func() error {
		at, err := log.Append(ctx, next, make([]byte, 200))
		next = at + 1
		return err
	})
}

// compareShort runs 1,000 containers of /bin/true in one application. The distributed shell's master calls its manager once
// a second, and no setting changes that. So on a small node it fills each slot once a second, and only a large
// one shows how fast YARN can launch.
func compareShort(ctx context.Context, r *report) error {
	const wanted = 50
	for _, atOnce := range []int{8, 128} {
		var bare time.Duration
		clew, yarn, err := onEach(ctx, setup{slots: atOnce + 1}, func(c *contender) (_ time.Duration, err error) {
			run := func() error { return complete(c.shell(tasks)) }
			if c.isYARN {
				if err := complete(c.shell(4 * atOnce)); err != nil {
					return 0, err
				}
				return median(1, run)
			}
			if bare, err = median(taskRuns, manyBareTrue); err != nil {
				return 0, err
			}
			return warmMedian(1, taskRuns, run)
		})
		if err != nil {
			return err
		}
		name, rate := fmt.Sprintf("1,000 short containers, %d at once", atOnce), fmt.Sprintf("%.0f a second", tasks/clew.Seconds())
		ofBare, ratio := bare.Seconds()/clew.Seconds(), yarn.Seconds()/clew.Seconds()
		r.add(finding{measure: name + ", against the machine", clew: fmt.Sprintf("%s, %.0f%% of the bare rate", rate, 100*ofBare),
			target: "50%", margin: ofBare / 0.5, beside: fmt.Sprintf("bash -c /bin/true %.0f a second", tasks/bare.Seconds())})
		r.add(finding{measure: name + ", against YARN", clew: fmt.Sprintf("%s, %s as many", rate, factor(ratio)),
			target: factor(wanted), margin: ratio / wanted, beside: fmt.Sprintf("YARN %.1f a second", tasks/yarn.Seconds())})
	}
	return nil
}

// sparkJob shuffles a million numbers between two executors, and fails unless the sums are right.
const sparkJob = `
from pyspark import SparkContext

with SparkContext() as spark:
    sums = spark.range(10**6, numSlices=4).map(lambda n: (n % 1000, n)).reduceByKey(lambda a, b: a + b, 4).collectAsMap()
    assert sums == {key: sum(range(key, 10**6, 1000)) for key in range(1000)}
`

// compareSpark gives both clusters the same spark-submit. Most of its time is Spark's own, so it has no target.
func compareSpark(ctx context.Context, r *report) error {
	clew, yarn, err := onEach(ctx, setup{slots: 8}, func(c *contender) (time.Duration, error) {
		home, job := c.site.Peer("spark", "home"), c.path("sums.py")
		if err := os.WriteFile(job, []byte(sparkJob), 0o644); err != nil {
			return 0, err
		}
		args := []string{"--master", "yarn", "--deploy-mode", "cluster"}
		for _, setting := range []string{
			"driver.memory=600m", "executor.memory=600m", "executor.instances=2", "scheduler.minRegisteredResourcesRatio=1", "ui.enabled=false",
			"yarn.jars=local:" + home + "/jars/*", "yarn.stagingDir=file://" + c.path("staging"), "yarn.maxAppAttempts=1",
			"yarn.report.interval=50ms", "yarn.scheduler.initial-allocation.interval=50ms", "yarn.scheduler.heartbeat.interval-ms=100ms",
		} {
			args = append(args, "--conf", "spark."+setting)
		}
		return median(3, func() error { // The cold first run is the slowest, and so is left out.
			submit := c.command(ctx, home+"/bin/spark-submit", append(args, job)...)
			submit.Env = append(submit.Env, "SPARK_HOME="+home)
			return complete(submit)
		})
	})
	if err == nil {
		r.add(finding{measure: "a Spark job with two executors", clew: fmt.Sprintf("%.1f s, %.2f times as fast", clew.Seconds(), yarn.Seconds()/clew.Seconds()),
			beside: fmt.Sprintf("YARN %.1f s", yarn.Seconds())})
	}
	return err
}
