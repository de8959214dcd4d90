_target_: drivegen.evaluators.metrics.PDMS
name: pdms  # NAVSIM v1.1
threads: ${threads}
