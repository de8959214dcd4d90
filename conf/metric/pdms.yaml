_target_: drivegen.evaluators.metrics.PDMS
threads: ${threads}
