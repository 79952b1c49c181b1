#!/bin/sh
# Spark, on a standalone cluster with one worker on each host. Workers must have the names that --hosts gives them.
#
#     javac -cp "$SPARK_HOME/jars/*" -d classes examples/sorters/SparkSort.java && jar cf sort.jar -C classes .
#     dsort bench --hosts 'node[1-4]' --sorter 'examples/sorters/spark.sh spark://node1:7077 sort.jar CORES MEMORY'
#
# CORES is the workers' cores in all, and MEMORY is each executor's heap, such as 3g.
set -eu
master=$1 jar=$2 cores=$3 memory=$4

# Spark's tuning guide advises Kryo and 2 or 3 tasks for each core. The larger buffers save system calls and seeks.
# The input lies on the hosts' own disks, so the job waits for all executors, and no task may leave its host.
exec spark-submit --master "$master" --class SparkSort --total-executor-cores "$cores" --executor-memory "$memory" \
	--conf spark.serializer=org.apache.spark.serializer.KryoSerializer \
	--conf spark.sql.shuffle.partitions=$((3 * cores)) \
	--conf spark.sql.adaptive.enabled=false \
	--conf spark.shuffle.file.buffer=1m \
	--conf spark.executor.extraJavaOptions=-XX:+UseParallelGC \
	--conf spark.scheduler.minRegisteredResourcesRatio=1 \
	--conf spark.scheduler.maxRegisteredResourcesWaitingTime=10min \
	--conf spark.locality.wait=24h \
	--conf spark.shuffle.reduceLocality.enabled=false \
	--conf spark.ui.enabled=false \
	--conf spark.log.level=WARN \
	"$jar"
