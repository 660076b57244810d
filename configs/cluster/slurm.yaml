# A Slurm cluster: one array task for each model, dataset and fold.
defaults:
  - local
  - _self_

kind: slurm
partition: null # null leaves a setting to the site's default
cpu_partition: null # for tasks that ask for no GPU; by default `partition`
account: null
qos: null
gpus: auto # per task of a model that can use one; auto is 1 if the partition has any
cpus: null # per task; by default `threads`, or else 2
mem_gb: null # per task
timeout_min: 240 # a task that needs longer is requeued, and goes on where it stopped
requeues: 3 # how often a task may run out of time
max_array_size: null # by default the site's limit
max_parallel: 256 # tasks of one array that may run at once
setup: [] # shell lines to run first in each task, such as "module load cuda"
sbatch: {} # more options for sbatch, as in +cluster.sbatch.constraint=a100
wait: true # false returns once the tasks are queued
